//! Takes one module through a session: build, supply, warm up, time.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::prepare::Prepared;
use super::profile::{self, Profile};
use super::report::{self, Stage};
use super::residency::{Arguments, Resident, Traffic, Value};
use super::run::RunOptions;
use super::session::{Built, Session};
use super::timing::{Sampling, Spread, Timing, timed};
use super::worker::{self, Event};
use super::{determinism, host_channels};
use crate::backends::pjrt::{Buffer, Profiler};
use crate::customcall;
use crate::error::Result;
use crate::tensor::Tensor;

/// The results stay on the devices.
pub(super) fn stage<'s>(
    session: &'s Session<'s>,
    prepared: &Prepared<'_>,
    values: Vec<Value<'s>>,
    options: &RunOptions,
) -> Result<(Vec<Value<'s>>, Stage)> {
    let outline = &prepared.program.outline;
    let (mut timing, mut traffic) = (Timing::default(), Traffic::default());
    timed(&mut timing.load_ms, || session.register(prepared, &options.build.kernels))?;
    let built = timed(&mut timing.compile_ms, || session.build(prepared, &options.build))?;

    worker::stage(format!("sending arguments to {}", session.backend.device));
    let mut arguments = timed(&mut timing.load_ms, || Arguments::new(session, &built, &values))?;
    let repeats = options.warmup > 0
        || options.profile
        || options.determinism_runs > 1
        || !matches!(options.sampling, Sampling::Exactly(1));
    timed(timing.to_device_ms.insert(0.0), || arguments.supply(session, outline, values, repeats, &mut traffic))?;
    let mut parameters = report::arrays(&outline.parameters, &built.interface.parameters, outline.grid);
    parameters.iter_mut().zip(arguments.residencies()).for_each(|(array, residency)| array.residency = Some(residency));

    timing.to_host_ms = Some(0.0);

    let mut runner = Runner { session, prepared, built: &built, arguments, outputs: None };
    worker::stage(format!("running {}", outline.name));
    (0..options.warmup).try_for_each(|_| runner.execute().map(drop))?;
    timing.execute_ms = Spread::of(&runner.sample(options.sampling)?);
    let kernels = customcall::kernel_times();
    let profile = options.profile.then(|| runner.profile(timing.execute_ms.samples)).transpose()?;
    determinism::check(&outline.name, options.determinism_runs, || runner.fetch_again())?;
    let report = Stage {
        module: outline.name.clone(),
        device: session.backend.device.to_string(),
        hardware: session.machine.device.clone(),
        plugin: session.machine.plugin.clone(),
        replicas: outline.grid.replicas,
        partitions: outline.grid.partitions,
        cached: built.loaded_from.is_some(),
        warmup: options.warmup,
        timing,
        transfers: traffic,
        parameters,
        outputs: report::arrays(&outline.results, &built.interface.results, outline.grid),
        kernels,
        profile,
    };
    Ok((runner.take_results(), report))
}

struct Runner<'a, 's> {
    session: &'s Session<'s>,
    prepared: &'a Prepared<'a>,
    built: &'a Built<'s>,
    arguments: Arguments<'a, 's>,
    /// Of the latest execution, by device; `None` before the first.
    outputs: Option<Vec<Vec<Buffer<'s>>>>,
}

impl<'s> Runner<'_, 's> {
    /// The milliseconds from the call until every device has finished.
    fn execute(&mut self) -> Result<f64> {
        /// A card leaves the host's cores free to poll; the CPU backend needs them all.
        const GPU_PATIENCE: Duration = Duration::from_millis(50);
        if self.outputs.take().is_some() {
            self.arguments.replace_donated()?;
        }
        host_channels::rewind();
        let patience = if self.session.backend.capabilities.is_gpu { GPU_PATIENCE } else { Duration::ZERO };
        let (arguments, mut elapsed_ms) = (self.arguments.by_device(), 0.0);
        let outputs = timed(&mut elapsed_ms, || self.built.executable.execute(&arguments, patience));
        self.outputs =
            Some(outputs.map_err(|error| error.context("the run failed").in_source(&self.prepared.program.source))?);
        Ok(elapsed_ms)
    }

    fn sample(&mut self, sampling: Sampling) -> Result<Vec<f64>> {
        const BETWEEN_REPORTS: Duration = Duration::from_millis(250);
        let (mut samples, start, mut reported) = (Vec::new(), Instant::now(), Instant::now());
        while !sampling.is_enough(&samples, start.elapsed().as_secs_f64() * 1e3) {
            samples.push(self.execute()?);
            if let (Sampling::Exactly(total), true) = (sampling, reported.elapsed() > BETWEEN_REPORTS) {
                worker::tell(&Event::Progress { done: samples.len() as u64, total: total as u64 });
                reported = Instant::now();
            }
        }
        Ok(samples)
    }

    /// Records further executions, since recording slows them.
    fn profile(&mut self, timed_executions: usize) -> Result<Profile> {
        const MOST_EXECUTIONS: usize = 10;
        worker::stage("profiling");
        let executions = timed_executions.min(MOST_EXECUTIONS);
        let profiler = Profiler::start(self.session.client.plugin(), &profile::options())?;
        (0..executions).try_for_each(|_| self.execute().map(drop))?;
        Profile::read(&profiler.finish()?, executions)
    }

    fn fetch_again(&mut self) -> Result<Vec<Tensor>> {
        let kept = self.outputs.replace(Vec::new());
        self.execute()?;
        let results = self.take_results().iter().map(|value| value.to_host(&mut Traffic::default())).collect();
        self.outputs = kept;
        results
    }

    fn take_results(&mut self) -> Vec<Value<'s>> {
        let outline = &self.prepared.program.outline;
        let mut by_device: Vec<_> = self.outputs.iter_mut().flat_map(std::mem::take).map(Vec::into_iter).collect();
        let resident = |(port, slot): (&super::program::Port, &super::interface::Slot)| {
            let shards = by_device.iter_mut().filter_map(Iterator::next).collect();
            Value::Device(Rc::new(Resident {
                session: self.session,
                shards,
                slot: slot.clone(),
                port: port.clone(),
                grid: outline.grid,
            }))
        };
        outline.results.iter().zip(&self.built.interface.results).map(resident).collect()
    }
}

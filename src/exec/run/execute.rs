//! Takes one module through a session: build, supply, warm up, time.

use std::time::{Duration, Instant};

use super::profile::ProfileReport;
use super::report::{self, HloPasses, ModuleReport};
use super::timing::{Sampling, TimeStatistics, Timing, timed};
use super::{RunOptions, determinism, nodes};
use crate::backends::cluster::Deployment;
use crate::backends::{Argument, Compiler, Executable, Traffic};
use crate::customcall;
use crate::exec::compile::Session;
use crate::exec::feed::host_channels;
use crate::exec::plan::{BuildOptions, Plan};
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;
use crate::worker::{self, Event};

/// The first executions differ from the rest: they start libraries and record CUDA graphs.
const EXECUTIONS_THAT_CONFIRM: usize = 3;

/// The results stay on the devices.
pub(super) fn stage(
    session: &Session<'_>,
    plan: &Plan<'_>,
    arguments: Vec<Argument>,
    options: &RunOptions,
) -> Result<(Vec<Argument>, ModuleReport)> {
    let signature = &plan.program.signature;
    let compiler = session.backend.describe();
    let mut timing = Timing::default();
    let mut traffic = Traffic::default();
    let mut supply_ms = 0.0;
    let node = session.backend.node();
    if let Some(node) = node {
        let executions = format!(
            "{} + {:?} + {}",
            options.warmup, options.sampling, options.determinism_runs
        );
        nodes::refuse_differences(node, plan, compiler, executions)?;
        nodes::refuse_other_inputs(node, &arguments)?;
    }
    timed(&mut timing.load_ms, || {
        session.register(plan, &options.build)
    })?;
    let mut built = timed(&mut timing.compile_ms, || {
        session.build(plan, &options.build)
    })?;

    worker::stage(format!("sending arguments to {}", compiler.device));
    timed(&mut timing.load_ms, || built.executable.reserve(&arguments))?;
    let residencies = timed(&mut supply_ms, || {
        built
            .executable
            .supply(arguments, options.repeats(), &mut traffic)
    })?;
    if compiler.compiler != Compiler::Iree {
        (timing.to_device_ms, timing.to_host_ms) = (Some(supply_ms), Some(0.0));
    }

    worker::stage(format!("running {}", signature.name));
    // Otherwise the first execution would include the slowest node's compiling.
    node.map(|node| node.exchange("ready", &())).transpose()?;
    let mut runner = Runner {
        session,
        plan,
        executable: &mut *built.executable,
        executions: 0,
    };
    (0..options.warmup).try_for_each(|_| runner.step(|executable| executable.warm_up()))?;
    let samples = runner.sample(options.sampling)?;
    let (samples, nodes) = match node {
        Some(node) => nodes::slowest(node, &session.machine, samples)?,
        None => (samples, Vec::new()),
    };
    timing.execute_ms = TimeStatistics::of(&samples);
    let kernels = customcall::kernel_times();
    let profile = options
        .profile
        .then(|| runner.profile(timing.execute_ms))
        .transpose()?;
    let results = runner.executable.take_results()?;
    session.shortcuts.confirm();
    determinism::check(&signature.name, options.determinism_runs, || {
        runner.fetch_again()
    })?;

    let interface = built.executable.interface();
    let mut parameters =
        report::arrays(&signature.parameters, &interface.parameters, signature.grid);
    parameters
        .iter_mut()
        .zip(residencies)
        .for_each(|(array, residency)| array.residency = Some(residency));
    let report = ModuleReport {
        module: signature.name.clone(),
        device: compiler.device.clone(),
        hardware: session.machine.device.clone(),
        plugin: session.machine.plugin.clone(),
        route: plan.route.clone(),
        replicas: signature.grid.replicas,
        partitions: signature.grid.partitions,
        cached: built.loaded_from.is_some(),
        hlo_passes: if built.skipped_passes {
            HloPasses::Skipped
        } else {
            HloPasses::Ran
        },
        warmup: options.warmup,
        timing,
        transfers: traffic,
        memory_bytes: built.memory_bytes,
        parameters,
        outputs: report::arrays(&signature.results, &interface.results, signature.grid),
        simulated: matches!(compiler.deployment, Deployment::Simulated),
        nodes,
        kernels,
        profile,
    };
    Ok((results, report))
}

/// Executes the program with these arguments, and fetches its results.
pub type Call<'a> = &'a mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>;

/// Builds once, for `job` to call as often as it needs.
pub(super) fn calls<T>(
    session: &Session<'_>,
    plan: &Plan<'_>,
    build: &BuildOptions,
    job: impl FnOnce(Call<'_>) -> Result<T>,
) -> Result<T> {
    session.register(plan, build)?;
    let mut built = session.build(plan, build)?;
    let mut runner = Runner {
        session,
        plan,
        executable: &mut *built.executable,
        executions: 0,
    };
    job(&mut |arguments| {
        let arguments = arguments.iter().cloned().map(Argument::Host).collect();
        let traffic = &mut Traffic::default();
        runner.executable.supply(arguments, true, traffic)?;
        runner.fetch_again()
    })
}

impl RunOptions {
    fn repeats(&self) -> bool {
        self.warmup > 0
            || self.profile
            || self.determinism_runs > 1
            || !matches!(self.sampling, Sampling::Exactly(1))
    }
}

struct Runner<'a> {
    session: &'a Session<'a>,
    plan: &'a Plan<'a>,
    executable: &'a mut dyn Executable,
    executions: usize,
}

impl Runner<'_> {
    fn step<T>(&mut self, execute: impl FnOnce(&mut dyn Executable) -> Result<T>) -> Result<T> {
        host_channels::rewind();
        let failed = |error: Error| {
            let explained = self.plan.lowered.needs.reached_callback(&error);
            explained
                .unwrap_or_else(|| error.context("the run failed"))
                .in_source(&self.plan.program.source)
        };
        let outcome = execute(self.executable).map_err(failed)?;
        self.executions += 1;
        if self.executions == EXECUTIONS_THAT_CONFIRM {
            self.session.shortcuts.confirm();
        }
        Ok(outcome)
    }

    fn sample(&mut self, sampling: Sampling) -> Result<Vec<f64>> {
        const BETWEEN_REPORTS: Duration = Duration::from_millis(250);
        let mut samples = Vec::new();
        let start = Instant::now();
        let mut reported = Instant::now();
        while !sampling.is_enough(&samples, start.elapsed().as_secs_f64() * 1e3) {
            let most = match sampling {
                Sampling::Exactly(total) => total - samples.len(),
                Sampling::UntilStable { .. } => samples.len().max(Sampling::FEWEST),
            };
            samples.extend(self.step(|executable| executable.execute(most))?);
            if let (Sampling::Exactly(total), true) =
                (sampling, reported.elapsed() > BETWEEN_REPORTS)
            {
                worker::tell(&Event::Progress {
                    done: samples.len() as u64,
                    total: total as u64,
                });
                reported = Instant::now();
            }
        }
        Ok(samples)
    }

    /// Records further executions, since recording slows them.
    fn profile(&mut self, untraced: TimeStatistics) -> Result<ProfileReport> {
        const MOST_EXECUTIONS: usize = 10;
        worker::stage("profiling");
        let executions = untraced.samples.min(MOST_EXECUTIONS);
        let recorded = self
            .executable
            .profile(executions, &host_channels::rewind)?;
        Ok(ProfileReport::new(
            recorded,
            &self.executable.optimized_module()?,
            untraced.median,
            self.session.backend.describe().is_gpu,
        ))
    }

    fn fetch_again(&mut self) -> Result<Vec<Tensor>> {
        self.step(|executable| executable.execute(1))?;
        self.executable
            .take_results()?
            .iter()
            .map(|result| result.to_host(&mut Traffic::default()))
            .collect()
    }
}

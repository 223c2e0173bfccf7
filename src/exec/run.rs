//! Runs a chain of modules, each one's results feeding the next.

use std::time::Duration;

use super::backend::Backend;
use super::host_channels::{self, Feeds};
use super::prepare::{Prepared, prepare};
use super::program::Program;
use super::report::{Outcome, Stage};
use super::residency::Value;
use super::session::{BuildOptions, Session};
use super::timing::{Sampling, timed};
use super::{execute, iree, worker};
use crate::backends::device::{Device, DeviceKind};
use crate::error::{Error, Result};
use crate::tensor::{self, Tensor};

#[derive(Clone)]
pub struct RunOptions {
    pub build: BuildOptions,
    pub warmup: usize,
    pub sampling: Sampling,
    pub timeout: Option<Duration>,
    pub profile: bool,
    /// With two or more, that many executions must give the same bits.
    pub determinism_runs: usize,
    pub feeds: Feeds,
}

/// One execution.
impl Default for RunOptions {
    fn default() -> Self {
        let (build, feeds) = Default::default();
        Self {
            build,
            warmup: 0,
            sampling: Sampling::Exactly(1),
            timeout: None,
            profile: false,
            determinism_runs: 0,
            feeds,
        }
    }
}

impl RunOptions {
    /// The same program and limits, for one execution that is only wanted for its results.
    pub fn once(&self) -> Self {
        Self { build: self.build.clone(), timeout: self.timeout, feeds: self.feeds.clone(), ..Self::default() }
    }
}

/// `devices` has one for each module, and `inputs` is what [`super::inputs::Inputs::resolve`] gives.
pub fn run(chain: &[Program], devices: &[Device], inputs: &[Tensor], options: &RunOptions) -> Result<Outcome> {
    check_chain(chain, options)?;
    let steps: Vec<(&Program, &Device)> = chain.iter().zip(devices).collect();
    let is_iree = |device: &Device| matches!(device.kind, DeviceKind::Iree(_));
    let mut outcome = Outcome { results: Vec::new(), stages: Vec::new(), sent: Vec::new() };
    let mut inputs = inputs.iter().cloned();
    // Neighbours on PJRT share a worker, so that arrays can stay on a device.
    for group in steps.chunk_by(|(_, a), (_, b)| !is_iree(a) && !is_iree(b)) {
        let mut fed = outcome.results.len();
        let mut open = |program: &Program| {
            let count = program.outline.parameters.len() - std::mem::replace(&mut fed, program.outline.results.len());
            inputs.by_ref().take(count).collect()
        };
        let mut arguments: Vec<Vec<Tensor>> = group.iter().map(|(program, _)| open(program)).collect();
        arguments[0].splice(..0, outcome.results);
        let part = match group[0] {
            (program, Device { kind: DeviceKind::Iree(driver), .. }) => {
                iree::run(program, *driver, &arguments[0], options)?
            }
            _ => run_on_pjrt(group, arguments, options)?,
        };
        outcome.results = part.results;
        outcome.stages.extend(part.stages);
        outcome.sent.extend(part.sent);
    }
    Ok(outcome)
}

fn check_chain(chain: &[Program], options: &RunOptions) -> Result<()> {
    for program in chain {
        let bytes = program
            .outline
            .results
            .iter()
            .map(|port| port.whole(program.outline.grid).bytes())
            .fold(0, u64::saturating_add);
        tensor::check_allocation(bytes, "the results").map_err(|error| error.in_source(&program.source))?;
    }
    options.feeds.check(chain)?;
    for [before, after] in chain.array_windows() {
        let (given, taken) = (&before.outline, &after.outline);
        let types = |ports: &[super::program::Port], grid| {
            ports.iter().map(|port| port.whole(grid).ty().to_string()).collect::<Vec<_>>()
        };
        let (results, parameters) = (types(&given.results, given.grid), types(&taken.parameters, taken.grid));
        if !parameters.starts_with(&results) {
            let (first, second) = (before.source.name(), after.source.name());
            return Err(Error::input(format!(
                "{first} gives ({}), and {second} takes ({})",
                results.join(", "),
                parameters.join(", ")
            ))
            .with_help("a module's results must be the first parameters of the next"));
        }
    }
    Ok(())
}

fn run_on_pjrt(steps: &[(&Program, &Device)], arguments: Vec<Vec<Tensor>>, options: &RunOptions) -> Result<Outcome> {
    let mut load_ms = 0.0;
    let mut backends: Vec<Backend> = Vec::new();
    let mut plan: Vec<(usize, Prepared<'_>)> = Vec::new();
    for &(program, device) in steps {
        let index = backends.iter().position(|backend| backend.device == *device).unwrap_or(backends.len());
        if index == backends.len() {
            backends.push(timed(&mut load_ms, || Backend::find(device))?);
        }
        plan.push((index, timed(&mut load_ms, || prepare(program, &backends[index], &options.build.kernels))?));
    }
    worker::isolate(options.timeout, || {
        let open = |(index, backend)| {
            let spans =
                plan.iter().filter(|(on, _)| *on == index).map(|(_, prepared)| prepared.program.outline.grid.devices());
            Session::open(backend, spans.max().unwrap_or(1))
        };
        // The worker's end frees a client much faster than its plugin would.
        let sessions =
            &*timed(&mut load_ms, || backends.iter().enumerate().map(open).collect::<Result<Vec<_>>>())?.leak();
        let (mut values, mut stages, mut sent) = (Vec::new(), Vec::<Stage>::new(), Vec::new());
        for ((index, prepared), given) in plan.iter().zip(arguments) {
            values.extend(given.into_iter().map(Value::Host));
            host_channels::open(&options.feeds);
            let (results, stage) = execute::stage(&sessions[*index], prepared, values, options)?;
            sent.extend(host_channels::take_sent());
            values = results;
            stages.push(stage);
        }
        stages[0].timing.load_ms += load_ms;
        worker::stage("fetching results");
        let Stage { timing, transfers, .. } = &mut stages[plan.len() - 1];
        let results = timed(timing.to_host_ms.insert(0.0), || {
            values.iter().map(|value| value.to_host(transfers)).collect::<Result<_>>()
        })?;
        Ok(Outcome { results, stages, sent })
    })
}

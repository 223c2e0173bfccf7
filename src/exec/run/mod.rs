//! Runs a chain of modules, each one's results feeding the next.

mod determinism;
mod execute;
mod nodes;
pub(super) mod profile;
pub(super) mod report;
pub mod timing;

use std::time::Duration;

use super::compile::{BuildOptions, Session, Shortcuts, check_pass_names, with_fallbacks};
use super::feed::host_channels::{self, Feeds};
use super::lower::Lowered;
use super::read::Program;
use crate::backends::cluster::Reach;
use crate::backends::device::Device;
use crate::backends::{self, Argument, Backend, Port};
use crate::support::error::{Error, Result};
use crate::tensor::{self, Tensor};
use crate::worker;
use report::{ModuleReport, Outcome};
use timing::{Sampling, timed};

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
    pub reach: Reach,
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
            reach: Reach::Here,
        }
    }
}

impl RunOptions {
    /// The same program and limits, for one execution that is only wanted for its results.
    pub fn once(&self) -> Self {
        Self {
            build: self.build.clone(),
            timeout: self.timeout,
            feeds: self.feeds.clone(),
            ..Self::default()
        }
    }
}

/// `devices` has one for each module, and `inputs` is what [`super::Inputs::resolve`] gives.
pub fn run(
    chain: &[Program],
    devices: &[Device],
    inputs: &[Tensor],
    options: &RunOptions,
) -> Result<Outcome> {
    check_chain(chain, options)?;
    let steps: Vec<(&Program, &Device)> = chain.iter().zip(devices).collect();

    let mut outcome = Outcome {
        results: Vec::new(),
        stages: Vec::new(),
        sent: Vec::new(),
    };
    let mut inputs = inputs.iter().cloned();
    // Neighbours share a worker where they can, so that arrays can stay on a device.
    for group in steps.chunk_by(|(_, a), (_, b)| a.shares_worker_with(b)) {
        let mut fed = outcome.results.len();
        let mut arguments: Vec<Vec<Tensor>> = Vec::new();
        for (program, _) in group {
            let open = program.outline.parameters.len() - fed;
            arguments.push(inputs.by_ref().take(open).collect());
            fed = program.outline.results.len();
        }
        arguments[0].splice(..0, outcome.results);
        let attempt = |build: &BuildOptions, shortcuts: &Shortcuts| {
            run_together(
                group,
                &arguments,
                &RunOptions {
                    build: build.clone(),
                    ..options.clone()
                },
                shortcuts,
            )
        };
        let part = with_fallbacks(&options.build, &attempt)?;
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
        tensor::check_allocation(bytes, "the results")
            .map_err(|error| error.in_source(&program.source))?;
    }
    options.feeds.check(chain)?;
    if chain.len() > 1 && !matches!(options.reach, Reach::Here) {
        return Err(Error::usage(
            "a cluster or a simulation takes one module at a time",
        ));
    }
    for [before, after] in chain.array_windows() {
        let given = &before.outline;
        let taken = &after.outline;
        let types = |ports: &[Port], grid| {
            ports
                .iter()
                .map(|port| port.whole(grid).ty().to_string())
                .collect::<Vec<_>>()
        };
        let results = types(&given.results, given.grid);
        let parameters = types(&taken.parameters, taken.grid);
        if !parameters.starts_with(&results) {
            let first = before.source.name();
            let second = after.source.name();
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

/// Runs modules in one worker. `arguments` has those of each that the one before does not feed.
fn run_together(
    steps: &[(&Program, &Device)],
    arguments: &[Vec<Tensor>],
    options: &RunOptions,
    shortcuts: &Shortcuts,
) -> Result<Outcome> {
    let mut load_ms = 0.0;
    let mut backends: Vec<(&Device, Box<dyn Backend>)> = Vec::new();
    let mut plan: Vec<(usize, Lowered<'_>)> = Vec::new();
    for &(program, device) in steps {
        let index = backends
            .iter()
            .position(|(known, _)| *known == device)
            .unwrap_or(backends.len());
        if index == backends.len() {
            backends.push((
                device,
                timed(&mut load_ms, || {
                    backends::find_reaching(device, &options.reach)
                })?,
            ));
        }
        plan.push((
            index,
            timed(&mut load_ms, || {
                options.build.lower(program, backends[index].1.describe())
            })?,
        ));
    }
    if matches!(options.reach, Reach::Here) {
        backends
            .iter()
            .try_for_each(|(_, backend)| check_pass_names(&**backend, &options.build.flags))?;
    }
    let mut run_all = || {
        let mut sessions = Vec::new();
        for (index, (_, backend)) in backends.iter().enumerate() {
            let programs = plan
                .iter()
                .filter(|(on, _)| *on == index)
                .map(|(_, lowered)| lowered.program);
            let widest = programs
                .map(|program| program.outline.grid.devices())
                .max()
                .unwrap_or(1);
            sessions.push(timed(&mut load_ms, || {
                Session::open(&**backend, widest, shortcuts)
            })?);
        }
        let mut values = Vec::new();
        let mut stages = Vec::<ModuleReport>::new();
        let mut sent = Vec::new();
        for ((index, lowered), given) in plan.iter().zip(arguments) {
            values.extend(given.iter().cloned().map(Argument::Host));
            host_channels::open(&options.feeds);
            let (results, stage) = execute::stage(&sessions[*index], lowered, values, options)?;
            sent.extend(host_channels::take_sent());
            values = results;
            stages.push(stage);
        }
        stages[0].timing.load_ms += load_ms;
        worker::stage("fetching results");
        let (
            ModuleReport {
                timing, transfers, ..
            },
            mut fetch_ms,
        ) = (&mut stages[plan.len() - 1], 0.0);
        let results = timed(&mut fetch_ms, || {
            values
                .iter()
                .map(|value| value.to_host(transfers))
                .collect::<Result<_>>()
        })?;
        timing.to_host_ms = timing.to_host_ms.and(Some(fetch_ms));
        Ok(Outcome {
            results,
            stages,
            sent,
        })
    };
    let Reach::Cluster(cluster) = &options.reach else {
        return worker::isolate(options.timeout, run_all);
    };
    let as_node = || {
        let outcome = run_all();
        match backends[0].1.node() {
            Some(node) => node.leave(outcome),
            None => outcome,
        }
    };
    let outcome = worker::isolate_explaining(options.timeout, &|log| cluster.blame(log), as_node);
    outcome.map_err(|error| cluster.blame(error.message()).unwrap_or(error))
}

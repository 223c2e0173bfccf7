//! Runs a chain of modules, each one's results feeding the next.

pub mod accounting;
mod determinism;
mod execute;
mod nodes;
pub(super) mod profile;
pub(super) mod report;
pub mod timing;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::compile::{
    Session, Shortcuts, check_pass_names, explain_abort, warnings_in, with_retries,
};
use super::feed::host_channels::{self, Feeds};
use super::plan::{BuildOptions, Plan};
use super::read::Program;
use crate::backends::cluster::Deployment;
use crate::backends::{Argument, Compiler, Port};
use crate::support::error::{Error, Result};
use crate::tensor::{self, Tensor};
use crate::worker;
pub use execute::Call;
use report::Outcome;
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
    pub deployment: Deployment,
}

/// One execution.
impl Default for RunOptions {
    fn default() -> Self {
        Self {
            build: BuildOptions::default(),
            warmup: 0,
            sampling: Sampling::Exactly(1),
            timeout: None,
            profile: false,
            determinism_runs: 0,
            feeds: Feeds::default(),
            deployment: Deployment::Here,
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

/// `inputs` is what [`super::Inputs::resolve`] gives.
pub(super) fn run_plans(
    plans: &[Plan<'_>],
    inputs: &[Tensor],
    options: &RunOptions,
) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    let mut inputs = inputs.iter().cloned();
    // Plugins share a worker, so that arrays can stay on a device between neighbours.
    let is_plugin = |plan: &Plan<'_>| plan.compiler().compiler == Compiler::Pjrt;
    for group in plans.chunk_by(|a, b| is_plugin(a) && is_plugin(b)) {
        let mut fed = outcome.results.len();
        let mut arguments: Vec<Vec<Tensor>> = Vec::new();
        for Plan { program, .. } in group {
            let open = program.signature.parameters.len() - fed;
            arguments.push(inputs.by_ref().take(open).collect());
            fed = program.signature.results.len();
        }
        arguments[0].splice(..0, outcome.results);
        let part = with_retries(group, &options.build, &|plans, build, shortcuts| {
            let options = RunOptions {
                build: build.clone(),
                ..options.clone()
            };
            run_together(plans, &arguments, &options, shortcuts)
        })?;
        outcome.results = part.results;
        outcome.stages.extend(part.stages);
        outcome.sent.extend(part.sent);
    }
    Ok(outcome)
}

/// `job` runs in the worker that holds the executable.
pub(super) fn call_plan<T: Serialize + DeserializeOwned>(
    plan: Plan<'_>,
    options: &RunOptions,
    job: impl Fn(Call<'_>) -> Result<T>,
) -> Result<T> {
    with_retries(&[plan], &options.build, &|plans, build, shortcuts| {
        let watch = worker::Watch {
            timeout: options.timeout,
            explain: &explain_abort,
            ..Default::default()
        };
        worker::isolate_watching(watch, || {
            let session = Session::open(&[&plans[0]], build, 0, shortcuts)?;
            host_channels::open(&options.feeds);
            execute::calls(&session, &plans[0], build, &job)
        })
    })
}

pub(super) fn check_chain(chain: &[Program], options: &RunOptions) -> Result<()> {
    for program in chain {
        let bytes = program
            .signature
            .results
            .iter()
            .map(|port| port.whole(program.signature.grid).bytes())
            .fold(0, u64::saturating_add);
        tensor::check_allocation(bytes, "the results")
            .map_err(|error| error.in_source(&program.source))?;
    }
    options.feeds.check(chain)?;
    if chain.len() > 1 && !matches!(options.deployment, Deployment::Here) {
        return Err(Error::usage(
            "a cluster or a simulation takes one module at a time",
        ));
    }
    for [before, after] in chain.array_windows() {
        let given = &before.signature;
        let taken = &after.signature;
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
    plans: &[Plan<'_>],
    arguments: &[Vec<Tensor>],
    options: &RunOptions,
    shortcuts: &Shortcuts,
) -> Result<Outcome> {
    let job = || in_worker(plans, arguments, options, shortcuts);
    let Deployment::Cluster(cluster) = &options.deployment else {
        if matches!(options.deployment, Deployment::Here) {
            plans
                .iter()
                .try_for_each(|plan| check_pass_names(plan, &options.build.flags))?;
        }
        let warn = |log: &str| {
            warnings_in(log, plans[0].program)
                .into_iter()
                .for_each(worker::note)
        };
        let watch = worker::Watch {
            timeout: options.timeout,
            explain: &explain_abort,
            read_log: &warn,
            ..Default::default()
        };
        return worker::isolate_watching(watch, job);
    };
    let as_node = || {
        let outcome = job();
        match plans[0].backend.node() {
            Some(node) => node.leave(outcome),
            None => outcome,
        }
    };
    let explain = |log: &str| cluster.blame(log).or_else(|| explain_abort(log));
    let watch = worker::Watch {
        timeout: options.timeout,
        explain: &explain,
        ..Default::default()
    };
    let outcome = worker::isolate_watching(watch, as_node);
    outcome.map_err(|error| cluster.blame(error.message()).unwrap_or(error))
}

fn in_worker(
    plans: &[Plan<'_>],
    arguments: &[Vec<Tensor>],
    options: &RunOptions,
    shortcuts: &Shortcuts,
) -> Result<Outcome> {
    let argument_bytes = arguments
        .iter()
        .flatten()
        .map(|array| array.bytes().len() as u64)
        .sum();
    let mut sessions: BTreeMap<&str, Session<'_>> = BTreeMap::new();
    let mut outcome = Outcome::default();
    let mut values = Vec::new();
    for (plan, given) in plans.iter().zip(arguments) {
        let device = plan.compiler().device.as_str();
        let mut load_ms = 0.0;
        if !sessions.contains_key(device) {
            let on_device: Vec<&Plan<'_>> = plans
                .iter()
                .filter(|other| other.compiler().device == device)
                .collect();
            let open = || Session::open(&on_device, &options.build, argument_bytes, shortcuts);
            sessions.insert(device, timed(&mut load_ms, open)?);
        }
        values.extend(given.iter().cloned().map(Argument::Host));
        host_channels::open(&options.feeds);
        let (results, mut stage) = execute::stage(&sessions[device], plan, values, options)?;
        stage.timing.load_ms += load_ms;
        values = results;
        outcome.sent.extend(host_channels::take_sent());
        outcome.stages.push(stage);
    }
    worker::stage("fetching results");
    let last = &mut outcome.stages[plans.len() - 1];
    let mut fetch_ms = 0.0;
    let fetch = || {
        values
            .iter()
            .map(|value| value.to_host(&mut last.transfers))
            .collect::<Result<_>>()
    };
    outcome.results = timed(&mut fetch_ms, fetch)?;
    last.timing.to_host_ms = last.timing.to_host_ms.and(Some(fetch_ms));
    Ok(outcome)
}

//! Runs programs, a folder a step: `read`, `feed`, `lower`, `plan`, `compile` (with the cache) and `run`
//! (with timing).
//!
//! Invariant: a step imports only from those before it.
//! Invariant: writes nothing to the terminal. Notes and progress go through [`crate::worker`].

mod compile;
mod emit;
mod feed;
mod lower;
pub mod placement;
mod plan;
mod read;
mod run;
mod xla_pass;

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backends::cluster::Deployment;
use crate::backends::device::Device;
use crate::hlo::Module;
use crate::source::Source;
use crate::support::error::Result;
use crate::tensor::Tensor;
pub use compile::pass_log::{PassTimes, Running};
pub use compile::{cache, disabled_passes, inherited_xla_flags};
pub use emit::{Compilation, CompileReport, own_module};
pub use feed::host_channels::Feeds;
pub use feed::{Inputs, generate};
pub use lower::DISABLED_PASSES;
use placement::Placement;
pub use plan::{BuildOptions, Destination, Route};
pub use read::{Arguments, Code, Program, ReadOptions};
pub use run::accounting::Accounts;
pub use run::profile::{Bound, InstructionTime, ProfileReport};
pub use run::report::{Array, HloPasses, ModuleReport, Outcome};
pub use run::{Call, RunOptions, timing};
pub use xla_pass::{IMPORT, XlaPasses};

/// Runs a chain of modules, each one's results feeding the next. `devices` has one for each module,
/// and `inputs` is what [`Inputs::resolve`] gives.
pub fn run(
    chain: &[Program],
    devices: &[Device],
    inputs: &[Tensor],
    options: &RunOptions,
) -> Result<Outcome> {
    run_placed(chain, devices, inputs, options).map(|placed| placed.outcome)
}

/// Compiles a program once, for `job` to call with many arguments. `job` runs in a worker, and the
/// timeout covers all of it.
pub fn with_executable<T: Serialize + DeserializeOwned>(
    program: &Program,
    device: &Device,
    options: &RunOptions,
    job: impl Fn(Call<'_>) -> Result<T>,
) -> Result<T> {
    run::check_chain(std::slice::from_ref(program), options)?;
    let destination = Destination::Device(device, &Deployment::Here);
    let plan = plan::plan(program, destination, &options.build)?;
    run::call_plan(plan, options, job)
}

pub struct PlacedRun {
    pub outcome: Outcome,
    /// With no `auto` among them.
    pub devices: Vec<Device>,
    /// How each `auto` was decided.
    pub placements: Vec<Placement>,
}

/// As [`run`], and says where each module went.
pub fn run_placed(
    chain: &[Program],
    devices: &[Device],
    inputs: &[Tensor],
    options: &RunOptions,
) -> Result<PlacedRun> {
    run::check_chain(chain, options)?;
    let mut plan_ms = 0.0;
    let placed = timing::timed(&mut plan_ms, || placement::place(chain, devices, options))?;
    let mut outcome = run::run_plans(&placed.plans, inputs, options)?;
    outcome.stages[0].timing.load_ms += plan_ms;
    Ok(PlacedRun {
        outcome,
        devices: placed.devices,
        placements: placed.placements,
    })
}

/// StableHLO text that the JAX of `device` can compile in place of `original`, which `module` was
/// made of. It keeps the signature, donations, shardings and custom calls.
pub fn replacement_text(module: &Module, original: &Source, device: &Device) -> Result<String> {
    let text = crate::stablehlo::from_hlo_like(module, original)?;
    let backend = crate::backends::find(device, &Deployment::Here)?;
    match backend.describe().stablehlo_version {
        Some(version) => Ok(lower::for_version(&text, version)?.into_owned()),
        None => Ok(text),
    }
}

/// Runs modules that were made a moment ago, once each and past the cache.
#[derive(Clone)]
pub struct Evaluator {
    pub device: Device,
    pub build: BuildOptions,
    pub timeout: Option<Duration>,
}

impl Evaluator {
    /// Tuples are flattened on both sides.
    pub fn module(&self, module: &Module, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut evaluator = self.clone();
        evaluator.build.reoptimize |= module.header.is_scheduled;
        evaluator.program(&Program::from_module(module.clone())?, inputs)
    }

    /// Reads a file as `run` does.
    pub fn read(&self, source: Source) -> Result<Program> {
        self.read_for(source, &Inputs::default())
    }

    /// The inputs fix its symbolic and bounded shapes.
    pub fn read_for(&self, source: Source, inputs: &Inputs) -> Result<Program> {
        let options = ReadOptions {
            arguments: inputs.given.clone(),
            platform: self.device.jax_platform(),
            ..Default::default()
        };
        Program::read(source, &options)
    }

    pub fn program(&self, program: &Program, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let options = RunOptions {
            build: BuildOptions {
                no_cache: true,
                ..self.build.clone()
            },
            timeout: self.timeout,
            ..Default::default()
        };
        Ok(run(
            std::slice::from_ref(program),
            std::slice::from_ref(&self.device),
            inputs,
            &options,
        )?
        .results)
    }
}

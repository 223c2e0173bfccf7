//! Runs programs, a folder a step: `read`, `feed`, `lower`, `compile` (with the cache) and `run`
//! (with timing).
//!
//! Invariant: a step imports only from those before it.
//! Invariant: writes nothing to the terminal. Notes and progress go through [`crate::worker`].

mod compile;
mod emit;
mod feed;
mod lower;
pub mod placement;
mod read;
mod run;

use std::time::Duration;

use crate::backends::device::Device;
use crate::customcall::Kernels;
use crate::hlo::Module;
use crate::source::Source;
use crate::support::error::Result;
use crate::tensor::Tensor;
pub use compile::pass_log::PassTimes;
pub use compile::{BuildOptions, cache};
pub use emit::{Compilation, CompileReport, compiler_for, own_module};
pub use feed::host_channels::Feeds;
pub use feed::{Inputs, generate};
pub use read::{Code, Program, ReadOptions};
pub use run::profile::{Bound, InstructionTime, ProfileReport};
pub use run::report::{Array, HloPasses, ModuleReport, Outcome};
pub use run::{RunOptions, run, timing};

/// Runs a module once, past the cache. Tuples are flattened on both sides.
pub fn evaluate(
    module: &Module,
    inputs: &[Tensor],
    device: &Device,
    timeout: Option<Duration>,
) -> Result<Vec<Tensor>> {
    let build = BuildOptions {
        no_cache: true,
        reoptimize: module.header.is_scheduled,
        ..Default::default()
    };
    let options = RunOptions {
        timeout,
        build,
        ..Default::default()
    };
    Ok(run(
        &[Program::from_module(module.clone())?],
        std::slice::from_ref(device),
        inputs,
        &options,
    )?
    .results)
}

/// Runs a file once, past the cache.
pub fn run_once(
    source: Source,
    kernels: &Kernels,
    device: &Device,
    inputs: &Inputs,
    timeout: Option<Duration>,
) -> Result<Vec<Tensor>> {
    let chain = [Program::read(
        source,
        &ReadOptions {
            platform: device.jax_platform(),
            ..Default::default()
        },
    )?];
    let build = BuildOptions {
        kernels: kernels.clone(),
        no_cache: true,
        ..Default::default()
    };
    let options = RunOptions {
        build,
        timeout,
        ..Default::default()
    };
    Ok(run(
        &chain,
        std::slice::from_ref(device),
        &inputs.resolve(&chain)?,
        &options,
    )?
    .results)
}

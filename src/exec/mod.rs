//! Prepares, compiles, caches, places, runs and times programs.
//!
//! A [`Program`] is read once. `prepare` lowers it for a plugin. Inside a [`worker`], a session
//! builds it and `execute` times it.
//!
//! Invariant: writes nothing to the terminal. Notes and progress go through [`worker`].

mod backend;
pub mod bench;
pub mod cache;
mod determinism;
mod diagnose;
mod dump;
mod emit;
mod execute;
mod host_channels;
pub mod inputs;
mod interface;
pub mod inventory;
mod iree;
mod options;
pub mod placement;
mod prepare;
mod profile;
mod program;
mod read_stablehlo;
mod refusal;
mod report;
mod residency;
mod run;
mod session;
mod signature_proto;
mod stored;
pub mod timing;
pub mod worker;

use std::time::Duration;

use crate::backends::device::Device;
use crate::customcall::Kernels;
use crate::error::Result;
use crate::hlo::Module;
use crate::source::Source;
use crate::tensor::Tensor;
pub use diagnose::Probe;
pub use emit::{Compilation, CompileReport};
pub use host_channels::Feeds;
pub use iree::compile as compile_with_iree;
pub use options::XlaFlag;
pub use profile::Profile;
pub use program::{Program, ReadOptions};
pub use report::{Outcome, Stage};
pub use run::{RunOptions, run};
pub use session::BuildOptions;

/// Runs a module once, past the cache. Tuples are flattened on both sides.
pub fn evaluate(module: &Module, inputs: &[Tensor], device: &Device, timeout: Option<Duration>) -> Result<Vec<Tensor>> {
    let options =
        RunOptions { timeout, build: BuildOptions { no_cache: true, ..Default::default() }, ..Default::default() };
    Ok(run(&[Program::from_module(module.clone())?], std::slice::from_ref(device), inputs, &options)?.results)
}

/// Runs a file once, past the cache.
pub fn run_once(
    source: Source,
    kernels: &Kernels,
    device: &Device,
    inputs: &inputs::Inputs,
    timeout: Option<Duration>,
) -> Result<Vec<Tensor>> {
    let chain = [Program::read(source, &ReadOptions { platform: device.jax_platform(), ..Default::default() })?];
    let build = BuildOptions { kernels: kernels.clone(), no_cache: true, ..Default::default() };
    let options = RunOptions { build, timeout, ..Default::default() };
    Ok(run(&chain, std::slice::from_ref(device), &inputs.resolve(&chain)?, &options)?.results)
}

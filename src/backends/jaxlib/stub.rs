//! A module that computes nothing, with the signature of an optimized one.
//!
//! jaxlib compiles only MLIR, which cannot hold an optimized module. So it is given a stub, and the
//! real module takes the stub's place once the passes have run.

use crate::backends::contract::Job;
use crate::backends::options::CompileOptions;
use crate::hlo::{self, Computation, Instruction, Module};
use crate::support::error::Result;

pub(super) fn of(job: &Job) -> Result<Job> {
    let real = hlo::proto::decode(&job.code)?;
    let signature = real.entry_signature();
    let mut entry = Computation::new("main");
    for (number, shape) in signature.parameters.iter().enumerate() {
        entry.add(Instruction::parameter(number, shape.clone()));
    }
    let root = entry.add_zeros(&signature.result);
    entry.set_root(root);

    let mut stub = Module::new(real.name);
    let entry = stub.add(entry);
    stub.set_entry(entry);
    stub.header.entry_layout = Some(signature);
    stub.header.aliases = real.header.aliases;
    stub.header.donors = real.header.donors;
    let options = CompileOptions {
        skips_passes: false,
        uses_spmd: true,
        propagate_to_parameters: Vec::new(),
        propagate_to_output: Vec::new(),
        ..job.options.clone()
    };
    Ok(Job {
        format: job.format,
        code: hlo::proto::encode(&stub)?,
        options,
    })
}

//! Upstream's StableHLO dialect, in the MLIR library: parsing, verifying, passes and printing.
//!
//! A build with the feature `mlir` calls the library through melior. Any other build declares the
//! few C functions that it needs. Both bindings have the same types, and give the same answers.
//!
//! Invariant: the library is loaded only in a worker, and only plain data leaves it.

#[cfg_attr(feature = "mlir", path = "with_melior/mod.rs")]
#[cfg_attr(not(feature = "mlir"), path = "without_melior.rs")]
mod binding;
mod diagnostics;
mod library;

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::input::Input;
use super::{newer, sdy, tree};
use crate::components::{self, Component};
use crate::support::error::{Error, Result};
use crate::worker;
use binding::{Context, Module, Passes};

/// The dialects that JAX writes and the library lacks. Their ops are kept without being checked.
const UNCHECKED_DIALECTS: [&str; 2] = ["sdy.", "mhlo."];

pub fn verify(input: &Input) -> Result<()> {
    input
        .placing_errors(|input| process(input, "", |module| Error::all(unknown_ops(module, input))))
}

/// Runs `pipeline`, which may be empty, and prints in the dialects' own syntax.
pub fn print(input: &Input, pipeline: &str) -> Result<String> {
    process(input, pipeline, |module| {
        let text = module.text(input.has_locations());
        warn_of_unknown_ops(module, input);
        Ok(newer::from_stand_ins(sdy::forms::to_custom(text.trim_end())) + "\n")
    })
}

pub fn read(input: &Input, pipeline: &str) -> Result<tree::MlirModule> {
    process(input, pipeline, |module| module.to_tree(input))
}

pub fn bytecode(input: &Input) -> Result<Vec<u8>> {
    /// Later formats record the builtin dialect's version, and JAX's older MLIR refuses the
    /// library's.
    const FORMAT: i64 = 0;
    process(input, "", |module| {
        module
            .bytecode(FORMAT)
            .ok_or_else(|| Error::input("MLIR cannot write this module as bytecode"))
    })
}

fn process<T: Serialize + DeserializeOwned>(
    input: &Input,
    pipeline: &str,
    finish: impl FnOnce(&Module) -> Result<T>,
) -> Result<T> {
    let path = components::locate(Component::Mlir)?.path;
    worker::isolate(None, || {
        let context = Context::new(library::Library::load(&path)?)?;
        let passes = parse_pipeline(&context, pipeline)?;
        let failure =
            |input: &Input, otherwise| diagnostics::error(context.take_errors(), input, otherwise);
        let attempt = |input: &Input| {
            let mut module = context
                .parse(input.bytes())
                .ok_or_else(|| failure(input, "is not valid"))?;
            if !pipeline.is_empty() && !module.run(&passes) {
                return Err(explain(failure(input, "made a pass fail")));
            }
            Ok(module)
        };
        finish(&input.placing_errors(attempt)?)
    })
}

/// MLIR finds out only while running that a pass is anchored wrongly, and blames the module.
fn explain(error: Error) -> Error {
    if !error.message().contains("trying to schedule pass") {
        return error;
    }
    Error::usage(format!("--mlir-pipeline: {}", error.message()))
        .with_help("a pass over functions is written inside `func.func(...)`")
}

fn parse_pipeline(context: &Context, pipeline: &str) -> Result<Passes> {
    let anchored = pipeline
        .trim()
        .strip_prefix("builtin.module(")
        .and_then(|inside| inside.strip_suffix(')'));
    context
        .passes(anchored.unwrap_or(pipeline))
        .map_err(|complaint| {
            let reason = complaint.lines().next().unwrap_or_default();
            Error::usage(format!(
                "cannot read --mlir-pipeline: {}",
                reason.split_once("error: ").map_or(reason, |(_, why)| why)
            ))
            .with_help(
                "write it like `inline,func.func(chlo-legalize-to-stablehlo),canonicalize,cse`",
            )
        })
}

fn unknown_ops(module: &Module, input: &Input) -> Vec<Error> {
    let mut errors = Vec::new();
    module.walk(&mut |op| {
        let name = newer::own_name(&op.name);
        let is_ours = name.starts_with("stablehlo.") || name.starts_with("chlo.");
        let is_container = matches!(name, "func.func" | "builtin.module");
        // Beside the functions, another project's op has no meaning for the computation.
        if op.is_top_level && !is_ours && !op.has_results && !is_container {
            return false;
        }
        let is_unchecked = UNCHECKED_DIALECTS
            .iter()
            .any(|prefix| name.starts_with(prefix));
        if !op.is_registered && !is_unchecked && !newer::is_known(name) {
            let unknown = tree::Op {
                name: name.to_owned(),
                offset: op.position.and_then(|position| input.offset(position)),
                ..Default::default()
            };
            errors.push(unknown.error("is not an op of any known dialect"));
        }
        true
    });
    errors
}

fn warn_of_unknown_ops(module: &Module, input: &Input) {
    let messages: BTreeSet<String> = unknown_ops(module, input)
        .iter()
        .map(|error| error.message().into())
        .collect();
    for message in messages {
        worker::note(format!("warning: {message}; it is carried along unchecked"));
    }
}

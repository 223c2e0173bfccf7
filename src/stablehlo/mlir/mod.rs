//! Upstream's StableHLO dialect, through melior: parsing, verifying, passes and printing.
//!
//! Invariant: the library is loaded only in a worker, and only plain data leaves it.

mod copy;
mod diagnostics;
mod library;
mod raw;

use std::collections::BTreeSet;

use melior::Context;
use melior::ir::Module;
use melior::ir::operation::{OperationLike, WalkOrder, WalkResult};
use melior::pass::PassManager;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::input::Input;
use super::{newer, sdy, tree};
use crate::components::{self, Component};
use crate::support::error::{Error, Result};
use crate::worker;
use diagnostics::Diagnostics;

/// The dialects that JAX writes and the library lacks. Their ops are kept without being checked.
const UNCHECKED_DIALECTS: [&str; 2] = ["sdy.", "mhlo."];

pub fn verify(input: &Input) -> Result<()> {
    input.placing_errors(|input| {
        process(input, "", |context, module| {
            Error::all(unknown_ops(context, module, input))
        })
    })
}

/// Runs `pipeline`, which may be empty, and prints in the dialects' own syntax.
pub fn print(input: &Input, pipeline: &str) -> Result<String> {
    process(input, pipeline, |context, module| {
        let text = raw::module_text(module, input.has_locations());
        warn_of_unknown_ops(context, module, input);
        Ok(newer::from_stand_ins(sdy::forms::to_custom(text.trim_end())) + "\n")
    })
}

pub fn read(input: &Input, pipeline: &str) -> Result<tree::MlirModule> {
    process(input, pipeline, |_, module| copy::copy(module, input))
}

pub fn bytecode(input: &Input) -> Result<Vec<u8>> {
    /// Later formats record the builtin dialect's version, and JAX's older MLIR refuses the
    /// library's.
    const FORMAT: i64 = 0;
    process(input, "", |_, module| {
        raw::bytecode(module, FORMAT)
            .ok_or_else(|| Error::input("MLIR cannot write this module as bytecode"))
    })
}

fn process<T: Serialize + DeserializeOwned>(
    input: &Input,
    pipeline: &str,
    finish: impl FnOnce(&Context, &Module) -> Result<T>,
) -> Result<T> {
    let path = components::locate(Component::Mlir)?.path;
    worker::isolate(None, || {
        // The worker's exit frees all of MLIR at once.
        let context: &Context = Box::leak(Box::new(library::context(&path)?));
        context.set_allow_unregistered_dialects(true);
        let diagnostics = Diagnostics::attach(context);
        let passes = pass_manager(context, pipeline)?;
        let attempt = |input: &Input| {
            let mut module = raw::parse(context, input.bytes())
                .ok_or_else(|| diagnostics.error(input, "is not valid"))?;
            if !pipeline.is_empty() {
                passes
                    .run(&mut module)
                    .map_err(|_| explain(diagnostics.error(input, "made a pass fail")))?;
            }
            Ok(std::mem::ManuallyDrop::new(module))
        };
        finish(context, &*input.placing_errors(attempt)?)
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

fn pass_manager<'c>(context: &'c Context, pipeline: &str) -> Result<PassManager<'c>> {
    let manager = PassManager::new(context);
    let anchored = pipeline
        .trim()
        .strip_prefix("builtin.module(")
        .and_then(|inside| inside.strip_suffix(')'));
    raw::add_pipeline(&manager, anchored.unwrap_or(pipeline)).map_err(|complaint| {
        let reason = complaint.lines().next().unwrap_or_default();
        Error::usage(format!(
            "cannot read --mlir-pipeline: {}",
            reason.split_once("error: ").map_or(reason, |(_, why)| why)
        ))
        .with_help("write it like `inline,func.func(chlo-legalize-to-stablehlo),canonicalize,cse`")
    })?;
    Ok(manager)
}

fn unknown_ops(context: &Context, module: &Module, input: &Input) -> Vec<Error> {
    let mut errors = Vec::new();
    module.as_operation().walk(WalkOrder::PreOrder, |op| {
        let written = raw::identifier_text(op.name());
        let name = newer::own_name(&written).to_owned();
        let is_ours = name.starts_with("stablehlo.") || name.starts_with("chlo.");
        let is_top_level = op
            .parent_operation()
            .is_some_and(|parent| parent.parent_operation().is_none());
        // Beside the functions, another project's op has no meaning for the computation.
        if is_top_level
            && !is_ours
            && op.result_count() == 0
            && name != "func.func"
            && name != "builtin.module"
        {
            return WalkResult::Skip;
        }
        let is_unchecked = UNCHECKED_DIALECTS
            .iter()
            .any(|prefix| name.starts_with(prefix));
        if !context.is_registered_operation(&written) && !is_unchecked && !newer::is_known(&name) {
            let offset =
                diagnostics::position(op.location()).and_then(|position| input.offset(position));
            errors.push(
                tree::Op {
                    name,
                    offset,
                    ..Default::default()
                }
                .error("is not an op of any known dialect"),
            );
        }
        WalkResult::Advance
    });
    errors
}

fn warn_of_unknown_ops(context: &Context, module: &Module, input: &Input) {
    let messages: BTreeSet<String> = unknown_ops(context, module, input)
        .iter()
        .map(|error| error.message().into())
        .collect();
    for message in messages {
        worker::note(format!("warning: {message}; it is carried along unchecked"));
    }
}

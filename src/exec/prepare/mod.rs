//! Lowers a program to what one plugin understands, or refuses it.
//!
//! Invariant: a plugin is never handed a field that it would silently drop.

pub(super) mod devices;
pub(super) mod elided;
pub(super) mod entry;
pub(super) mod host_transfers;
mod opcodes;
mod optimized;

use std::borrow::Cow;

use super::backend::Backend;
use super::program::{Code, Program};
use super::stored::Stored;
use crate::backends::capabilities::Schema;
use crate::backends::pjrt::CodeFormat;
use crate::customcall::{Kernels, Needs};
use crate::error::{Error, Result};
use crate::hlo::{self, Module};
use crate::stablehlo::{self, scan};

pub(super) struct Prepared<'p> {
    pub program: &'p Program,
    pub input: Input<'p>,
    /// The kernels to register first.
    pub needs: Needs,
}

pub(super) enum Input<'p> {
    Code { format: CodeFormat, bytes: Vec<u8>, uses_shardy: bool },
    Compiled(&'p Stored),
}

pub(super) fn prepare<'p>(program: &'p Program, backend: &Backend, kernels: &Kernels) -> Result<Prepared<'p>> {
    let lowered = match &program.code {
        Code::Hlo(module) => lower_hlo(Module::clone(module), program, backend, kernels),
        Code::Stablehlo => lower_stablehlo(program.source.text()?, backend, kernels),
        Code::Executable(stored) => Ok((Input::Compiled(stored), stored.header.needs.clone())),
        Code::Vmfb => Err(Error::usage(format!("it was compiled by IREE, which {} does not run", backend.device))
            .with_help("name the driver that it was built for, such as --device iree:local-task")),
    };
    let (input, needs) = lowered.map_err(|error| error.in_source(&program.source))?;
    Ok(Prepared { program, input, needs })
}

fn lower_hlo<'p>(
    mut module: Module,
    program: &Program,
    backend: &Backend,
    kernels: &Kernels,
) -> Result<(Input<'p>, Needs)> {
    let schema = &backend.capabilities.schema;
    optimized::undo(&mut module, backend)?;
    let needs = kernels.prepare_hlo(&mut module, backend.platform())?;
    host_transfers::replace(&mut module, program.outline.grid)?;
    opcodes::expand_unknown(&mut module, schema)?;
    let uses_shardy = devices::spell_out(&mut module, program.outline.grid)?;
    let bytes = hlo::proto::encode(&module)?;
    refuse_dropped_fields(&bytes, schema)?;
    Ok((Input::Code { format: CodeFormat::Hlo, bytes, uses_shardy }, needs))
}

fn lower_stablehlo<'p>(text: &str, backend: &Backend, kernels: &Kernels) -> Result<(Input<'p>, Needs)> {
    let (text, needs) = kernels.prepare_mlir(text, backend.platform())?;
    let text = match backend.capabilities.stablehlo_version {
        Some(version) => stablehlo::lower(&text, version, &|_| Ok(()))?,
        None => Cow::Borrowed(text.as_ref()),
    };
    let uses_shardy = scan::find_outside_strings(&text, "sdy.").next().is_some();
    // XLA starts at `main`, and our entry may be the only function under another name.
    let (entry, mut edits) = (scan::entry_function(&text)?, scan::Edits::default());
    if entry.name != "main" {
        edits.replace(
            entry.name_piece.span(),
            if entry.name_piece.text.starts_with('@') { "@main" } else { "\"main\"" },
        );
    }
    Ok((Input::Code { format: CodeFormat::Mlir, bytes: edits.apply(&text).into_bytes(), uses_shardy }, needs))
}

fn refuse_dropped_fields(module: &[u8], schema: &Schema) -> Result<()> {
    /// Messages and fields that only describe a program, so that losing them changes no result.
    const DESCRIPTIONS: [&str; 6] =
        ["OpMetadata", "StackFrameIndexProto", "OriginalValue", "OriginalArray", "Statistic", "HloModuleProto.Profile"];
    const DESCRIBING_FIELDS: [(&str, &[u32]); 2] =
        [("HloModuleProto", &[17, 20, 21, 23, 24]), ("HloInstructionProto", &[82, 88])];
    let matters = |&(message, number): &(&str, u32)| {
        !DESCRIPTIONS.iter().any(|description| message.starts_with(description))
            && !DESCRIBING_FIELDS.iter().any(|(owner, numbers)| *owner == message && numbers.contains(&number))
    };
    let dropped: Vec<String> = schema
        .unknown_fields(module)
        .into_iter()
        .filter(matters)
        .map(|(message, number)| format!("{message} field {number}"))
        .collect();
    if dropped.is_empty() {
        return Ok(());
    }
    Err(Error::input(format!(
        "the module is newer than the plugin, which would silently ignore {}",
        dropped.join(", ")
    ))
    .with_code("prepare::newer_than_plugin")
    .with_help("use a newer plugin with --plugin"))
}

//! The one door between files and HLO modules, whatever the format on the other side.
//!
//! Invariant: an error from a function that takes a [`Source`] is already tied to it.

pub mod capture;
pub mod container;
pub mod dump;
mod form;
mod saved_model;
pub mod several;
pub mod speedups;
pub mod walk;

use std::collections::BTreeSet;

use crate::hlo::{self, Module};
use crate::source::{Format, Source};
use crate::stablehlo::{self, Specialization};
use crate::support::error::{Error, Result};
pub use form::{is_export, map_export, verified_export, write_like};

/// A form in which a program can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    /// HLO text.
    Hlo,
    /// A binary HloModuleProto.
    Proto,
    /// HLO as JSON, for scripts.
    Json,
    /// StableHLO text.
    Stablehlo,
    /// MLIR bytecode, as a StableHLO portable artifact.
    Bytecode,
    /// A file that `jax.export.deserialize` loads.
    Export,
}

impl Language {
    /// The language that is closest to how `source` is stored. An export's module is bytecode.
    pub fn of(source: &Source) -> Result<Self> {
        match source.format()? {
            Format::HloText | Format::HloProtoText => Ok(Self::Hlo),
            Format::HloProto => Ok(Self::Proto),
            Format::HloJson => Ok(Self::Json),
            Format::MlirText => Ok(Self::Stablehlo),
            Format::MlirBytecode | Format::JaxExport => Ok(Self::Bytecode),
            Format::Executable | Format::Vmfb => Err(Error::input(
                "this is a compiled program, which can only be run",
            )
            .with_help("name the module that it was compiled from")
            .in_source(source)),
        }
    }

    pub fn is_hlo(self) -> bool {
        matches!(self, Self::Hlo | Self::Proto | Self::Json)
    }

    /// The usual ending of its files.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Hlo => "hlo",
            Self::Proto => "pb",
            Self::Stablehlo => "mlir",
            Self::Bytecode => "mlirbc",
            Self::Json => "json",
            Self::Export => "export",
        }
    }

    /// Itself if it is text, else the text form of the same IR.
    pub fn as_text(self) -> Self {
        match self {
            Self::Hlo | Self::Proto => Self::Hlo,
            Self::Json => Self::Json,
            Self::Stablehlo | Self::Bytecode | Self::Export => Self::Stablehlo,
        }
    }
}

/// Reads HLO without verifying it, or verifies StableHLO and converts it.
pub fn read_hlo(source: &Source) -> Result<Module> {
    read_quietly(source)
        .map_err(|error| several::explain(source, error))
        .inspect(warn_of_unknown_ops)
}

/// [`read_hlo`], and HLO's verifier.
pub fn read_verified(source: &Source, options: hlo::verify::Options) -> Result<Module> {
    let module = read_hlo(source)?;
    Error::all(hlo::verify::verify_with(&module, options))
        .map_err(|error| error.in_source(source))?;
    Ok(module)
}

fn warn_of_unknown_ops(module: &Module) {
    let unknown = module
        .instructions()
        .filter(|instruction| instruction.opcode == hlo::Opcode::Unknown);
    for name in BTreeSet::from_iter(unknown.map(hlo::Instruction::opcode_name)) {
        let hint = hlo::verify::unknown_opcode(name)
            .help()
            .map_or(String::new(), |hint| format!(" ({hint})"));
        crate::worker::note(format!(
            "warning: the op `{name}` is unknown{hint}; it is carried along unchecked"
        ));
    }
}

fn read_quietly(source: &Source) -> Result<Module> {
    if !Language::of(source)?.is_hlo() {
        return stablehlo::to_hlo(source, &Specialization::default());
    }
    match source.format()? {
        Format::HloProto => hlo::proto::decode(source.bytes()),
        Format::HloProtoText => hlo::proto::decode_text(source.text()?).map(|file| file.module),
        Format::HloJson => hlo::json::from_json(source.text()?),
        _ => hlo::text::parse(hlo_text(source)?),
    }
    .map_err(|error| error.in_source(source))
}

/// Like [`read_hlo`], but goes on after errors in HLO text, which are not yet tied to the source.
pub fn read_hlo_recovering(source: &Source) -> Result<(Option<Module>, Vec<Error>)> {
    Ok(match source.format()? {
        Format::HloText => hlo::text::parse_recovering(hlo_text(source)?),
        _ => (Some(read_quietly(source)?), Vec::new()),
    })
}

fn hlo_text(source: &Source) -> Result<&str> {
    /// A module takes at least this many times its text.
    const GROWTH: usize = 2;
    source
        .text()
        .inspect(|text| crate::support::heap::expect(GROWTH * text.len()))
}

/// Labels on an error refer to the text that `module` was read from.
pub fn write(module: &Module, language: Language) -> Result<Vec<u8>> {
    if let Some(field) = module
        .opaque_fields()
        .find(|field| field.unknown && !matches!(language, Language::Proto | Language::Json))
    {
        return Err(Error::input(format!(
            "the output has no place for the unknown {}",
            field.name
        ))
        .with_code("proto::unknown_field")
        .with_help("write a proto, or remove the field first with `xlatool parse --allow-lossy`"));
    }
    if language == Language::Proto
        && let lost @ [_, ..] = &hlo::proto::losses(module)[..]
    {
        crate::worker::note(format!(
            "warning: the output has no place for {}",
            lost.join(", ")
        ));
    }
    match language {
        Language::Hlo => Ok(hlo::text::print(module).into_bytes()),
        Language::Proto => hlo::proto::encode(module),
        Language::Stablehlo => stablehlo::from_hlo(module).map(String::into_bytes),
        Language::Bytecode => stablehlo::bytecode_from_hlo(module),
        Language::Json => Ok(hlo::json::to_json(module, &Default::default()).into_bytes()),
        Language::Export => stablehlo::export_from_hlo(module),
    }
}

/// StableHLO goes to its other form directly, so it keeps what HLO could not hold.
pub fn convert(source: &Source, language: Language) -> Result<Vec<u8>> {
    match (Language::of(source)?.is_hlo(), language) {
        (false, Language::Stablehlo) => stablehlo::print(source).map(String::into_bytes),
        (false, Language::Bytecode) => stablehlo::bytecode(source),
        (false, Language::Export) if is_export(source) => verified_export(source),
        (false, Language::Export) => stablehlo::export(source),
        _ => write(&read_hlo(source)?, language).map_err(|error| error.in_source(source)),
    }
}

/// Hands `job` the module as StableHLO, which HLO is converted to.
pub fn with_stablehlo<T>(source: &Source, job: impl FnOnce(&Source) -> Result<T>) -> Result<T> {
    if !Language::of(source)?.is_hlo() {
        return job(source);
    }
    let name = format!("{} (as StableHLO)", source.name());
    job(&Source::from_bytes(
        &name,
        convert(source, Language::Stablehlo)?,
    )?)
}

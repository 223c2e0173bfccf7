//! Gives a changed module back in the form that it came in.

use super::container::{Container, Part};
use super::{Language, write};
use crate::hlo::Module;
use crate::source::Source;
use crate::stablehlo;
use crate::support::error::{Error, Result};

/// As [`write`], for a module that was read from `original`. StableHLO keeps the names of its
/// parameters and results.
pub fn write_like(module: &Module, original: &Source, language: Language) -> Result<Vec<u8>> {
    if language.is_hlo() || Language::of(original)?.is_hlo() {
        return write(module, language);
    }
    let text = stablehlo::from_hlo_like(module, original)?;
    match language {
        Language::Bytecode => stablehlo::bytecode(&Source::from_text(original.name(), text)),
        Language::Export => stablehlo::export(&Source::from_text(original.name(), text)),
        _ => Ok(text.into_bytes()),
    }
}

pub fn is_export(source: &Source) -> bool {
    Container::of(source) == Some(Container::Export)
}

/// The export as it is, once its function and each VJP have verified.
pub fn verified_export(export: &Source) -> Result<Vec<u8>> {
    for part in Container::Export.parts(export)? {
        stablehlo::verify(&part.source)?;
    }
    Ok(export.bytes().to_vec())
}

/// The export with its function and each VJP replaced by the bytecode that `change` makes of it.
pub fn map_export(
    export: &Source,
    mut change: impl FnMut(&Part) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let mut modules = Vec::new();
    for part in Container::Export.parts(export)? {
        let changed = Source::from_bytes(part.source.name(), change(&part)?)?;
        if !stablehlo::has_same_signature(&part.source, &changed)? {
            return Err(Error::input(format!(
                "{} would take other types or devices than its export states",
                part.source.name()
            ))
            .with_help("write the module alone, with --to bytecode or --to stablehlo"));
        }
        modules.push(Some(changed.bytes().to_vec()));
    }
    Container::Export.with_modules(export, modules)
}

//! Writes `register.py` and `jax_calls.py`.

use std::path::Path;

use super::{Folder, Identifiers, PlacedKernel, identifier, seen_from};
use crate::customcall::manifest::{FilePath, KernelInterface, KernelOrigin};
use crate::customcall::record::TUPLES_ATTRIBUTE;
use crate::hlo::ApiVersion;

pub const LOADER: &str = include_str!("../python/xlatool_loader.py");
const REGISTER: &str = include_str!("../python/register.py");
const CALLS: &str = include_str!("../python/jax_calls.py");

/// Python's keywords, and the names that `jax_calls.py` uses itself.
const TAKEN: &str = "False None True and as assert async await break class continue def del elif else except finally \
    for from global if import in is lambda nonlocal not or pass raise return try while with yield \
    Any Mapping Sequence TypeError annotations bool bytes dataclass dict enumerate field getattr int isinstance jax \
    len list range reversed str";

pub fn register(entries: &[PlacedKernel<'_>], place: &Path) -> String {
    let optional = |text: Option<String>| text.map_or("None".to_owned(), |text| string(&text));
    let path = |file: &Option<FilePath>| optional(file.as_ref().map(|file| seen_from(place, file)));
    let row = |entry: &PlacedKernel<'_>| {
        let (kind, fields) = match &entry.origin {
            KernelOrigin::Symbol { library, symbol } => (
                "Symbol",
                vec![("library", path(library)), ("symbol", string(symbol))],
            ),
            KernelOrigin::Python(origin) => (
                "Capsule",
                vec![
                    ("module", string(&origin.module)),
                    ("path", path(&origin.path)),
                    ("init", optional(origin.init.clone())),
                    ("capsule", string(&origin.capsule)),
                    ("key", string(&origin.key)),
                ],
            ),
            KernelOrigin::Cuda(_) => return String::new(),
        };
        let fields: String = fields
            .iter()
            .map(|(name, value)| format!("        {name}={value},\n"))
            .collect();
        format!(
            "    ({}, \"{}\"): {kind}(\n{fields}    ),\n",
            string(entry.name),
            entry.platform
        )
    };
    match entries.iter().map(row).collect::<String>() {
        none if none.is_empty() => REGISTER.to_owned(),
        rows => REGISTER.replacen("Capsule] = {}", &format!("Capsule] = {{\n{rows}}}"), 1),
    }
}

pub fn calls(folder: &Folder<'_>) -> String {
    let mut text = CALLS.to_owned();
    let mut names = Identifiers(TAKEN.split_whitespace().map(str::to_owned).collect());
    for (name, _) in folder
        .targets
        .keys()
        .filter(|(_, version)| *version == ApiVersion::TypedFfi)
    {
        let kernel = &folder.kernels[name];
        // What the manifest says comes first, and modules add the other ways that they call it.
        let declared = folder
            .manifest
            .target(name)
            .map(|target| target.interface.clone())
            .unwrap_or_default();
        let mut calls: Vec<_> = kernel.calls.iter().cloned().collect();
        if calls.is_empty()
            || declared != KernelInterface::default()
                && !calls.iter().any(|(seen, _)| *seen == declared)
        {
            calls.push((declared.clone(), String::new()));
        }
        calls.sort_by_key(|(interface, _)| *interface != declared);
        for (interface, tuples) in &calls {
            let stem = identifier(name);
            let function = names.fresh(if stem.starts_with(char::is_alphabetic) {
                stem
            } else {
                format!("call_{stem}")
            });
            let (parameter, attributes) = match kernel.version {
                ApiVersion::TypedFfi => (
                    "vmap_method: str | None = None,\n    **attributes: Any",
                    "attributes",
                ),
                _ => (
                    "opaque: bytes = b\"\",\n    vmap_method: str | None = None",
                    "{\"opaque\": opaque}",
                ),
            };
            text += &format!(
                "\n\ndef {function}(\n    result_shapes: Any,\n    *operands: Any,\n    {parameter},\n) -> Any:\n    \
                 target = _Target(\n{}    )\n    return target.call(result_shapes, operands, vmap_method, {attributes})\n",
                target_fields(name, interface, tuples)
            );
        }
    }
    text
}

fn target_fields(name: &str, interface: &KernelInterface, tuples: &str) -> String {
    let KernelInterface {
        operand_layouts,
        result_layouts,
        aliases,
        has_side_effect,
    } = interface;
    let fields = [
        Some(string(name)),
        (!operand_layouts.is_empty()).then(|| format!("operand_layouts={operand_layouts:?}")),
        (!result_layouts.is_empty()).then(|| format!("result_layouts={result_layouts:?}")),
        (!aliases.is_empty()).then(|| format!("aliases={aliases:?}")),
        has_side_effect.then(|| "has_side_effect=True".to_owned()),
        (!tuples.is_empty()).then(|| format!("reserved={{\"{TUPLES_ATTRIBUTE}\": \"{tuples}\"}}")),
    ];
    fields
        .into_iter()
        .flatten()
        .map(|field| format!("        {field},\n"))
        .collect()
}

/// A literal in ASCII that Python and YAML read alike.
pub fn string(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        '\0'..='\u{ffff}' => format!("\\u{:04x}", u32::from(character)),
        _ => format!("\\U{:08x}", u32::from(character)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

//! Writes `register.py` and `jax_calls.py`.

use super::listing::{ListedKernel, Listing, Place};
use super::{Identifiers, identifier};
use crate::customcall::descriptor::Descriptor;
use crate::customcall::manifest::KernelInterface;
use crate::customcall::record::{FIELDS_ATTRIBUTE, TUPLES_ATTRIBUTE};
use crate::hlo::{ApiVersion, ElementType};

pub const LOADER: &str = include_str!("../python/xlatool_loader.py");
const REGISTER: &str = include_str!("../python/register.py");
const CALLS: &str = include_str!("../python/jax_calls.py");

/// Python's keywords, and the names that `jax_calls.py` uses itself.
const TAKEN: &str = "False None True and as assert async await break class continue def del elif \
                     else except finally for from global if import in is lambda nonlocal not or \
                     pass raise return try while with yield Any Mapping Sequence TypeError \
                     annotations bool bytes dataclass dict enumerate field getattr int isinstance \
                     jax len list np range reversed str any functools hasattr hash map type";

pub fn register(listing: &Listing) -> String {
    let optional = |text: &Option<String>| text.as_deref().map_or("None".to_owned(), string);
    let mut rows = String::new();
    for (name, kernel) in &listing.kernels {
        for (platform, place) in &kernel.places {
            let (kind, fields) = match place {
                Place::Symbol { library, symbol } => (
                    "Symbol",
                    vec![("library", optional(library)), ("symbol", string(symbol))],
                ),
                Place::Capsule {
                    module,
                    path,
                    init,
                    capsule,
                    key,
                } => (
                    "Capsule",
                    vec![
                        ("module", string(module)),
                        ("path", optional(path)),
                        ("init", optional(init)),
                        ("capsule", string(capsule)),
                        ("key", string(key)),
                    ],
                ),
            };
            let field = |(name, value): &(&str, String)| format!("        {name}={value},\n");
            let fields: String = fields.iter().map(field).collect();
            rows += &format!(
                "    ({}, \"{platform}\"): {kind}(\n{fields}    ),\n",
                string(name)
            );
        }
    }
    match rows.is_empty() {
        true => REGISTER.to_owned(),
        false => REGISTER.replacen("Capsule] = {}", &format!("Capsule] = {{\n{rows}}}"), 1),
    }
}

pub fn calls(listing: &Listing) -> String {
    let typed = ApiVersion::TypedFfi.number();
    let mut text = CALLS.to_owned();
    let mut names = Identifiers(
        TAKEN
            .split_whitespace()
            .map(|name| (name.to_owned(), 1))
            .collect(),
    );
    for (name, kernel) in &listing.kernels {
        if !kernel
            .targets
            .iter()
            .any(|target| target.api_version == typed)
        {
            continue;
        }
        let (parameter, attributes) = match (&kernel.descriptor, kernel.api_version == typed) {
            (None, false) => (
                "opaque: bytes = b\"\",\n    vmap_method: str | None = None",
                "{\"opaque\": opaque}",
            ),
            _ => (
                "vmap_method: str | None = None,\n    **attributes: Any",
                "attributes",
            ),
        };
        for (interface, tuples) in ways_to_call(kernel) {
            let stem = identifier(name);
            let is_word = stem.starts_with(char::is_alphabetic);
            let function = names.fresh(if is_word {
                stem
            } else {
                format!("call_{stem}")
            });
            text += &format!(
                "\n\ndef {function}(\n    result_shapes: Any,\n    *operands: Any,\n    {parameter},\n) -> Any:\n    \
                 target = _Target(\n{}    )\n    return target.call(result_shapes, operands, vmap_method, {attributes})\n",
                target_fields(name, kernel, &interface, tuples)
            );
        }
    }
    text
}

/// The manifest's keys come first, and what it leaves out is as modules have it.
fn ways_to_call(kernel: &ListedKernel) -> Vec<(KernelInterface, &str)> {
    let declared = &kernel.declared;
    let seen = kernel
        .calls
        .iter()
        .map(|(seen, tuples)| (seen.clone(), tuples.as_str()));
    let mut ways: Vec<_> = seen.collect();
    ways.sort_by_key(|(seen, _)| seen.overridden_by(declared) != *seen);
    let (first, tuples) = ways.first().cloned().unwrap_or_default();
    let wanted = (first.overridden_by(declared), tuples);
    if ways.first() != Some(&wanted) {
        ways.insert(0, wanted);
    }
    ways
}

fn numpy_types(descriptor: &Descriptor) -> String {
    let name = |element: ElementType| match element {
        ElementType::Pred => "bool".to_owned(),
        _ if element.is_float() => format!("float{}", element.bit_width()),
        _ if element.is_signed() => format!("int{}", element.bit_width()),
        _ => format!("uint{}", element.bit_width()),
    };
    let fields = descriptor.fields.iter();
    let entries = fields.map(|field| format!("\"{}\": \"{}\"", field.name, name(field.element())));
    format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
}

fn target_fields(
    name: &str,
    kernel: &ListedKernel,
    interface: &KernelInterface,
    tuples: &str,
) -> String {
    let KernelInterface {
        operand_layouts,
        result_layouts,
        aliases,
        has_side_effect,
    } = interface;
    let is_typed = kernel.api_version == ApiVersion::TypedFfi.number();
    let packed = if is_typed {
        None
    } else {
        kernel.descriptor.as_ref()
    };
    let reserved = [
        (!tuples.is_empty()).then(|| format!("\"{TUPLES_ATTRIBUTE}\": \"{tuples}\"")),
        packed.map(|fields| format!("\"{FIELDS_ATTRIBUTE}\": \"{}\"", fields.record())),
    ];
    let reserved = Vec::from_iter(reserved.into_iter().flatten()).join(", ");
    let fields = [
        Some(string(name)),
        (!operand_layouts.is_empty()).then(|| format!("operand_layouts={operand_layouts:?}")),
        (!result_layouts.is_empty()).then(|| format!("result_layouts={result_layouts:?}")),
        (!aliases.is_empty()).then(|| format!("aliases={aliases:?}")),
        has_side_effect.then(|| "has_side_effect=True".to_owned()),
        (kernel.api_version == ApiVersion::TypedFfi.number()).then(|| "is_native=True".to_owned()),
        kernel
            .descriptor
            .as_ref()
            .map(|fields| format!("types={}", numpy_types(fields))),
        (!reserved.is_empty()).then(|| format!("reserved={{{reserved}}}")),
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

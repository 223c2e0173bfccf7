//! Writes `trampolines.cc`: the kernels, a short function for each target, and their list.

use super::listing::{ListedKernel, Listing, Place};
use super::{Identifiers, MARK, identifier};
use crate::customcall::Platform;
use crate::customcall::attributes::{FfiAttributes, FfiValue};
use crate::customcall::migrate::{CallLayout, Route};
use crate::hlo::numeric;
use crate::hlo::{ApiVersion, ElementType, Joined, Shape};

const TYPED: i32 = 4;

pub fn trampolines(listing: &Listing) -> String {
    let mut names = Identifiers::default();
    let mut body = String::new();
    let mut rows = String::new();
    for (name, listed) in &listing.kernels {
        for (&platform, place) in &listed.places {
            let stem = format!("{platform}_{}", identifier(name));
            let kernel = names.fresh(format!("{stem}_kernel"));
            let fields = kernel_fields(name, listed, platform, place);
            body += &format!("\nXlatoolKernel {kernel} = {fields};\n");
            for target in &listed.targets {
                let version = target.api_version;
                let is_direct = target.baked.is_none()
                    && (version == 1 || listed.api_version == TYPED && !listed.command_buffer);
                let mut function = "nullptr".to_owned();
                if !is_direct {
                    let trampoline = names.fresh(format!("{stem}_v{version}"));
                    body += &match &target.baked {
                        Some(baked) => {
                            let call = names.fresh(format!("{trampoline}_call"));
                            format!("\nconst BakedCall {call} = {{\n    {kernel}, {baked}}};\n")
                                + &legacy_entry(&trampoline, &call, version, platform)
                        }
                        None if version == TYPED => format!(
                            "\nabi::Error* {trampoline}(abi::CallFrame* frame) {{ return \
                             FromTyped({kernel}, frame); }}\n"
                        ),
                        None => relay(&trampoline, &kernel, version, platform),
                    };
                    function = format!("reinterpret_cast<void*>({trampoline})");
                }
                let name = literal(target.name.as_bytes());
                rows += &format!("    {{{name}, {version}, {function}, &{kernel}}},\n");
            }
        }
    }
    format!(
        "// The targets of this folder. {MARK}: migrate again rather than edit.
#include \"from_legacy.h\"
#include \"from_typed.h\"

namespace xlatool {{
namespace {{

using namespace std::string_view_literals;
{body}
const XlatoolTarget targets[] = {{
{rows}    {{}},
}};

}}  // namespace
}}  // namespace xlatool

const XlatoolTarget* XlatoolTargets() {{ return xlatool::targets; }}
"
    )
}

fn kernel_fields(name: &str, kernel: &ListedKernel, platform: Platform, place: &Place) -> String {
    let (library, symbol) = match place {
        Place::Symbol { library, symbol } => (library.as_ref(), Some(symbol)),
        Place::Capsule { .. } => (None, None),
    };
    let [library, symbol] = [library, symbol]
        .map(|text| text.map_or("nullptr".to_owned(), |text| literal(text.as_bytes())));
    format!(
        "{{\n    {}, XLATOOL_{}, /*api_version=*/{}, /*flat_tuples=*/{}, /*command_buffer=*/{},\n    \
         /*library=*/{library}, /*symbol=*/{symbol}, /*function=*/nullptr}}",
        literal(name.as_bytes()),
        platform.name().to_uppercase(),
        kernel.api_version,
        kernel.flat_tuples,
        kernel.command_buffer && platform == Platform::Gpu,
    )
}

/// Those of a `BakedCall` that follow its kernel.
pub fn baked_fields(route: &Route, frame: &CallLayout) -> String {
    let signature = &frame.signature;
    let is_typed = route.binding.version == ApiVersion::TypedFfi;
    let leaves = signature
        .operands
        .leaves()
        .into_iter()
        .chain(signature.result.leaves());
    let shapes: Vec<_> = if is_typed {
        leaves.map(shape).collect()
    } else {
        Vec::new()
    };
    format!(
        "/*tuples=*/\"{}\", /*kernel_tuples=*/\"{}\", /*opaque=*/{}sv,\n    \
         /*shapes=*/{{{}}},\n    /*attributes=*/{}",
        signature.tuples(),
        frame.tuples,
        literal(if is_typed {
            &[]
        } else {
            &route.binding.payload
        }),
        shapes.join(", "),
        dictionary(&frame.attributes, 2),
    )
}

fn legacy_entry(name: &str, call: &str, version: i32, platform: Platform) -> String {
    let (buffers, forward) = match platform {
        Platform::Cpu => (
            "void* out, void** in",
            format!("FromLegacyCpu({call}, out, in"),
        ),
        Platform::Gpu => (
            "void* stream, void** buffers",
            format!("FromLegacyGpu({call}, stream, buffers"),
        ),
    };
    let opaque = if platform == Platform::Gpu || version == 3 {
        ", const char*, size_t"
    } else {
        ""
    };
    let (parameter, status) = if version == 1 {
        ("", "nullptr")
    } else {
        (", XlaCustomCallStatus* status", "status")
    };
    format!("void {name}({buffers}{opaque}{parameter}) {{\n  {forward}, {status});\n}}\n")
}

/// For a call at its kernel's own version, whose status may need translating.
fn relay(name: &str, kernel: &str, version: i32, platform: Platform) -> String {
    let has_opaque = platform == Platform::Gpu || version == 3;
    let (declared, passed) = if has_opaque {
        (", const char* opaque, size_t size", ", opaque, size")
    } else {
        ("", "")
    };
    format!(
        "\nvoid {name}(void* first, void** second{declared}, XlaCustomCallStatus* status) {{\n  \
         Relay({kernel}, status, first, second{passed});\n}}\n"
    )
}

fn shape(leaf: &Shape) -> String {
    const LAST_NAMED: ElementType = ElementType::F8E8M0FNU;
    let dtype = match leaf.element_type() {
        element if element.number() > LAST_NAMED.number() => {
            format!("DataType({})", element.number())
        }
        element => element.name().to_uppercase(),
    };
    format!("{{abi::{dtype}, {{{}}}}}", Joined(leaf.dimensions(), ", "))
}

fn dictionary(attributes: &FfiAttributes, depth: usize) -> String {
    let entry = |(name, value): (&String, &FfiValue)| {
        let (maker, value) = match value {
            FfiValue::Scalar(element, bits) => (
                format!("Scalar<{}>", type_name(*element)),
                number(*element, *bits),
            ),
            FfiValue::Array(element, items) => {
                let items: Vec<_> = items.iter().map(|&bits| number(*element, bits)).collect();
                (
                    format!("Array<{}>", type_name(*element)),
                    format!("{{{}}}", items.join(", ")),
                )
            }
            FfiValue::String(bytes) => ("String".to_owned(), literal(bytes) + "sv"),
            FfiValue::Dictionary(inner) => ("Dictionary".to_owned(), dictionary(inner, depth + 1)),
        };
        format!(
            "\n{}{maker}({}sv, {value}),",
            "    ".repeat(depth),
            literal(name.as_bytes())
        )
    };
    match attributes.iter().map(entry).collect::<String>() {
        none if none.is_empty() => "{}".to_owned(),
        entries => format!("{{{entries}\n{}}}", "    ".repeat(depth - 1)),
    }
}

pub(super) fn type_name(element: ElementType) -> String {
    match element {
        ElementType::Pred => "bool".to_owned(),
        ElementType::F32 => "float".to_owned(),
        ElementType::F64 => "double".to_owned(),
        _ => format!(
            "{}int{}_t",
            if element.is_signed() { "" } else { "u" },
            element.bit_width()
        ),
    }
}

fn number(element: ElementType, bits: u64) -> String {
    match element {
        ElementType::Pred => (bits != 0).to_string(),
        ElementType::F32 if f32::from_bits(bits as u32).is_finite() => {
            format!("{:?}f", f32::from_bits(bits as u32))
        }
        ElementType::F64 if f64::from_bits(bits).is_finite() => {
            format!("{:?}", f64::from_bits(bits))
        }
        ElementType::F32 | ElementType::F64 => {
            format!("FromBits<{}>({bits:#x})", type_name(element))
        }
        ElementType::S64 if bits as i64 == i64::MIN => "INT64_MIN".to_owned(),
        ElementType::U64 => format!("{bits}u"),
        _ => numeric::integer(element, bits).to_string(),
    }
}

/// An octal escape ends after three digits, so nothing after it can join it. `?` could start a
/// trigraph.
pub(super) fn literal(bytes: &[u8]) -> String {
    let escaped = bytes.iter().map(|&byte| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

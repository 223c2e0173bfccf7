//! Writes `trampolines.cc`: the kernels, a short function for each target, and their list.

use std::path::Path;

use super::{Folder, Identifiers, MARK, PlacedKernel, identifier, seen_from};
use crate::customcall::Platform;
use crate::customcall::attributes::{FfiAttributes, FfiValue};
use crate::customcall::manifest::KernelOrigin;
use crate::customcall::migrate::{CallLayout, Route};
use crate::hlo::numeric;
use crate::hlo::{ApiVersion, ElementType, Joined, Shape};

pub fn trampolines(folder: &Folder<'_>, entries: &[PlacedKernel<'_>], place: &Path) -> String {
    let mut names = Identifiers::default();
    let mut body = String::new();
    let mut rows = String::new();
    for entry in entries {
        let stem = format!("{}_{}", entry.platform, identifier(entry.name));
        let kernel = names.fresh(format!("{stem}_kernel"));
        body += &format!(
            "\nXlatoolKernel {kernel} = {};\n",
            kernel_fields(folder, entry, place)
        );
        for ((name, version), target) in folder
            .targets
            .iter()
            .filter(|(_, target)| target.kernel == entry.name)
        {
            let mut function = "nullptr".to_owned();
            if target.baked.is_some() || *version != ApiVersion::Original {
                let trampoline = names.fresh(format!("{stem}_v{}", version.number()));
                body += &match &target.baked {
                    Some(
                        route @ Route {
                            frame: Some(frame), ..
                        },
                    ) => {
                        let call = names.fresh(format!("{trampoline}_call"));
                        baked_call(&call, &kernel, route, frame)
                            + &legacy_entry(&trampoline, &call, *version, entry.platform)
                    }
                    _ if *version != ApiVersion::TypedFfi => {
                        relay(&trampoline, &kernel, *version, entry.platform)
                    }
                    _ => format!(
                        "\nabi::Error* {trampoline}(abi::CallFrame* frame) {{ return FromTyped({kernel}, frame); }}\n"
                    ),
                };
                function = format!("reinterpret_cast<void*>({trampoline})");
            }
            rows += &format!(
                "    {{{}, {}, {function}, &{kernel}}},\n",
                literal(name.as_bytes()),
                version.number()
            );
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

fn kernel_fields(folder: &Folder<'_>, entry: &PlacedKernel<'_>, place: &Path) -> String {
    let target = folder.manifest.target(entry.name);
    let (library, symbol) = match &entry.origin {
        KernelOrigin::Symbol { library, symbol } => (
            library.as_ref().map(|file| seen_from(place, file)),
            Some(symbol.clone()),
        ),
        _ => (None, None),
    };
    let [library, symbol] = [library, symbol]
        .map(|text| text.map_or("nullptr".to_owned(), |text| literal(text.as_bytes())));
    format!(
        "{{\n    {}, XLATOOL_{}, /*api_version=*/{}, /*flat_tuples=*/{}, /*command_buffer=*/{},\n    \
         /*library=*/{library}, /*symbol=*/{symbol}, /*function=*/nullptr}}",
        literal(entry.name.as_bytes()),
        entry.platform.name().to_uppercase(),
        entry.kernel.version.number(),
        target.is_some_and(|target| target.flat_tuples),
        target.is_some_and(|target| target.command_buffer) && entry.platform == Platform::Gpu,
    )
}

fn baked_call(name: &str, kernel: &str, route: &Route, frame: &CallLayout) -> String {
    let signature = &frame.signature;
    let is_typed = route.binding.version == ApiVersion::TypedFfi;
    let leaves = signature
        .operands
        .leaves()
        .into_iter()
        .chain(signature.result.leaves());
    let shapes: Vec<_> = leaves.filter(|_| is_typed).map(shape).collect();
    format!(
        "\nconst BakedCall {name} = {{\n    {kernel}, /*tuples=*/\"{}\", /*kernel_tuples=*/\"{}\", /*opaque=*/{}sv,\n    \
         /*shapes=*/{{{}}},\n    /*attributes=*/{}}};\n",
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

fn legacy_entry(name: &str, call: &str, version: ApiVersion, platform: Platform) -> String {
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
    let opaque = if platform == Platform::Gpu || version == ApiVersion::Unified {
        ", const char*, size_t"
    } else {
        ""
    };
    let (parameter, status) = if version == ApiVersion::Original {
        ("", "nullptr")
    } else {
        (", XlaCustomCallStatus* status", "status")
    };
    format!("void {name}({buffers}{opaque}{parameter}) {{\n  {forward}, {status});\n}}\n")
}

/// For a call at its kernel's own version, whose status may need translating.
fn relay(name: &str, kernel: &str, version: ApiVersion, platform: Platform) -> String {
    let has_opaque = platform == Platform::Gpu || version == ApiVersion::Unified;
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

fn type_name(element: ElementType) -> String {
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
fn literal(bytes: &[u8]) -> String {
    let escaped = bytes.iter().map(|&byte| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

//! Writes the typed handler that is to take a legacy kernel's place, for its owner to fill in.

use super::cpp::{literal, type_name};
use super::{Folder, identifier};
use crate::customcall::Platform;
use crate::customcall::descriptor::Field;
use crate::customcall::manifest::CallTarget;
use crate::hlo::{ElementType, Shape};
use crate::support::error::{Error, Result};

/// A parameter of the handler, and what binds it.
struct Parameter {
    declaration: String,
    binding: String,
}

fn parameter(of_type: &str, name: &str, binding: String) -> Parameter {
    Parameter {
        declaration: format!("{of_type} {name}"),
        binding,
    }
}

/// A buffer is typed if the calls that `folder` has seen agree on its type.
pub fn native_handler(folder: &Folder<'_>, name: &str, platform: Platform) -> Result<String> {
    let Some(target) = folder.manifest.target(name) else {
        let names = folder.manifest.targets().map(|(name, _)| name.as_str());
        return Err(
            Error::input(format!("the manifest has no target `{name}`")).suggesting(name, names)
        );
    };
    let platform = if target.origins.len() == 1 {
        target.platforms().next()
    } else {
        None
    }
    .unwrap_or(platform);
    let mut parameters = Vec::new();
    if platform == Platform::Gpu {
        let binding = "Ctx<ffi::PlatformStream<cudaStream_t>>()".to_owned();
        parameters.push(parameter("cudaStream_t", "stream", binding));
    }
    let signatures = folder
        .kernels
        .get(name)
        .map_or(&[][..], |kernel| &kernel.signatures);
    match buffer_types(signatures.iter().map(|signature| &signature.operands)) {
        Some(buffers) => parameters.extend(buffers.iter().enumerate().map(|(index, buffer)| {
            parameter(buffer, &format!("in{index}"), format!("Arg<{buffer}>()"))
        })),
        None => parameters.push(parameter(
            "ffi::RemainingArgs",
            "in",
            "RemainingArgs()".to_owned(),
        )),
    }
    match buffer_types(signatures.iter().map(|signature| &signature.result)) {
        Some(buffers) => parameters.extend(buffers.iter().enumerate().map(|(index, buffer)| {
            let result = format!("ffi::Result<{buffer}>");
            parameter(&result, &format!("out{index}"), format!("Ret<{buffer}>()"))
        })),
        None => parameters.push(parameter(
            "ffi::RemainingRets",
            "out",
            "RemainingRets()".to_owned(),
        )),
    }
    parameters.extend(attributes(target));

    let stem = identifier(name);
    let symbol = format!(
        "{}{stem}_ffi",
        if stem.starts_with(char::is_alphabetic) {
            ""
        } else {
            "call_"
        }
    );
    let declarations: Vec<&str> = parameters.iter().map(|each| &*each.declaration).collect();
    let bindings: String = parameters
        .iter()
        .map(|each| format!("\n        .{}", each.binding))
        .collect();
    let cuda = if platform == Platform::Gpu {
        "#include <cuda_runtime_api.h>\n\n"
    } else {
        ""
    };
    let hint = match target.descriptor {
        Some(_) => "",
        None => {
            "  // attributes.get<std::string_view>(\"opaque\") is the descriptor, if the call has \
             one.\n"
        }
    };
    Ok(format!(
        r#"// A typed FFI handler. Build it against the headers in jax.ffi.include_dir(), and tell the manifest:
//   api_version: 4
//   {platform}: {{library: LIBRARY, symbol: {symbol}}}
//   replaces: {{{platform}: WHERE THE OLD KERNEL IS}}
{cuda}#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

static ffi::Error Compute(
    {}) {{
{hint}  return ffi::Error(ffi::ErrorCode::kUnimplemented, {});  // The kernel goes here.
}}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    {symbol}, Compute,
    ffi::Ffi::Bind(){bindings});
"#,
        declarations.join(",\n    "),
        literal(format!("{name} is not written yet").as_bytes()),
    ))
}

/// For each buffer, a type that every call has. `None` with no call, or when their numbers differ.
fn buffer_types<'s>(mut calls: impl Iterator<Item = &'s Shape>) -> Option<Vec<String>> {
    let mut types = Vec::from_iter(calls.next()?.leaves().into_iter().map(buffer_type));
    for leaves in calls.map(Shape::leaves) {
        if leaves.len() != types.len() {
            return None;
        }
        for (known, leaf) in types.iter_mut().zip(leaves) {
            if *known != buffer_type(leaf) {
                *known = "ffi::AnyBuffer".to_owned();
            }
        }
    }
    Some(types)
}

fn buffer_type(leaf: &Shape) -> String {
    match leaf.element_type() {
        ElementType::Token => "ffi::Token".to_owned(),
        element => format!("ffi::Buffer<ffi::{}>", element.name().to_uppercase()),
    }
}

fn attributes(target: &CallTarget) -> Vec<Parameter> {
    let Some(descriptor) = &target.descriptor else {
        return vec![parameter(
            "ffi::Dictionary",
            "attributes",
            "Attrs()".to_owned(),
        )];
    };
    let attribute = |field: &Field| {
        let element = type_name(field.element());
        let of_type = if field.length.is_some() {
            format!("ffi::Span<const {element}>")
        } else {
            element
        };
        parameter(
            &of_type,
            &field.name,
            format!("Attr<{of_type}>(\"{}\")", field.name),
        )
    };
    descriptor.fields.iter().map(attribute).collect()
}

//! The operands of a proof: those that a run of the module gave the call, else generated ones.

use std::path::{Path, PathBuf};

use serde_bytes::ByteBuf;

use crate::customcall::Platform;
use crate::customcall::attributes::FfiValue;
use crate::customcall::call::CallSignature;
use crate::customcall::migrate::{CallLayout, Route};
use crate::customcall::runtime::recording::path;
use crate::hlo::{ApiVersion, Shape};
use crate::support::error::{Error, Result};
use crate::tensor::{self, Fill};

pub fn file(folder: &Path, route: &Route, frame: &CallLayout, platform: Platform) -> PathBuf {
    let opaque = match frame.attributes.get("opaque") {
        Some(FfiValue::String(bytes)) => bytes,
        _ if route.binding.version == ApiVersion::TypedFfi || route.binding.fields.is_some() => {
            &[][..]
        }
        _ => &route.binding.payload,
    };
    let leaves = frame
        .signature
        .operands
        .leaves()
        .into_iter()
        .chain(frame.signature.result.leaves());
    path(
        folder,
        &route.binding.kernel,
        platform,
        opaque,
        leaves.map(|leaf| (leaf.element_type(), leaf.dimensions())),
    )
}

/// Each operand leaf's bytes, and words for a message when they are made up.
pub fn get(recording: &Path, signature: &CallSignature) -> Result<(Vec<ByteBuf>, &'static str)> {
    let leaves = signature.operands.leaves();
    let all = || leaves.iter().copied().chain(signature.result.leaves());
    if !all().all(|leaf| leaf.is_token() || leaf.is_array() && !leaf.is_unbounded()) {
        return Err(Error::input(
            "the module does not give every buffer a static shape",
        ));
    }
    tensor::check_allocation(
        all().map(Shape::byte_size).fold(0, u64::saturating_add),
        "its buffers",
    )?;
    if let Some(operands) = std::fs::read(recording)
        .ok()
        .and_then(|bytes| rmp_serde::from_slice(&bytes).ok())
    {
        return Ok((operands, ""));
    }
    let generate = |(seed, leaf): (usize, &&Shape)| {
        // Legacy kernels take their sizes as integer operands, and 1 is the size most likely to
        // fit.
        let fill = if leaf.element_type().is_integer() {
            Fill::Constant(if leaf.is_scalar() { 1.0 } else { 0.0 })
        } else {
            Fill::Uniform(0.25, 1.0)
        };
        Ok(ByteBuf::from(
            tensor::generate(leaf.element_type(), &leaf.sizes(), fill, seed as u64)?.bytes(),
        ))
    };
    Ok((
        leaves
            .iter()
            .enumerate()
            .map(generate)
            .collect::<Result<_>>()?,
        " on generated operands",
    ))
}

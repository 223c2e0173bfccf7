//! The operands of a proof: those that a run of the module gave the call, else generated ones.

use std::path::{Path, PathBuf};

use serde_bytes::ByteBuf;

use crate::customcall::Platform;
use crate::customcall::attributes::Value;
use crate::customcall::call::Signature;
use crate::customcall::migrate::{Frame, Route};
use crate::customcall::runtime::frame;
use crate::hlo::{ApiVersion, ElementType, Shape};
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::tensor::{self, Fill};

/// Named by what both a module and a running handler know about a call.
fn path<'d>(
    folder: &Path,
    kernel: &str,
    platform: Platform,
    opaque: &[u8],
    leaves: impl Iterator<Item = (ElementType, &'d [i64])>,
) -> PathBuf {
    let facts = (kernel, platform, opaque, leaves.collect::<Vec<_>>());
    folder.join(blake3::hash(format!("{facts:?}").as_bytes()).to_hex().as_str())
}

pub fn file(folder: &Path, route: &Route, frame: &Frame, platform: Platform) -> PathBuf {
    let opaque = match frame.attributes.get("opaque") {
        Some(Value::String(bytes)) => bytes,
        _ if route.binding.version == ApiVersion::TypedFfi => &[][..],
        _ => &route.binding.payload,
    };
    let leaves = frame.signature.operands.leaves().into_iter().chain(frame.signature.result.leaves());
    path(folder, &route.binding.kernel, platform, opaque, leaves.map(|leaf| (leaf.element_type(), leaf.dimensions())))
}

/// Keeps the operands of the first call of its kind.
pub fn record(folder: &Path, kernel: &str, frame: &frame::Frame<'_>) -> Result<()> {
    let opaque = match frame.attributes().remove("opaque") {
        Some(Value::String(bytes)) => bytes,
        _ => Vec::new(),
    };
    let leaves = frame.operands().into_iter().chain(frame.results());
    let file = path(folder, kernel, frame.platform, &opaque, leaves.map(|leaf| (leaf.element, leaf.dims)));
    if file.exists() {
        return Ok(());
    }
    let operands = frame.operands().into_iter().map(|operand| frame.read(operand).map(ByteBuf::from));
    let operands: Vec<ByteBuf> = operands.collect::<Result<_>>()?;
    files::write_atomic(&file, &rmp_serde::to_vec(&operands).map_err(|error| Error::environment(error.to_string()))?)
}

/// Each operand leaf's bytes, and words for a message when they are made up.
pub fn get(recording: &Path, signature: &Signature) -> Result<(Vec<ByteBuf>, &'static str)> {
    let leaves = signature.operands.leaves();
    let all = || leaves.iter().copied().chain(signature.result.leaves());
    if !all().all(|leaf| leaf.is_token() || leaf.is_array() && !leaf.is_unbounded()) {
        return Err(Error::input("the module does not give every buffer a static shape"));
    }
    tensor::check_allocation(all().map(Shape::byte_size).fold(0, u64::saturating_add), "its buffers")?;
    if let Some(operands) = std::fs::read(recording).ok().and_then(|bytes| rmp_serde::from_slice(&bytes).ok()) {
        return Ok((operands, ""));
    }
    let generate = |(seed, leaf): (usize, &&Shape)| {
        // Legacy kernels take their sizes as integer operands, and 1 is the size most likely to fit.
        let fill = if leaf.element_type().is_integer() {
            Fill::Constant(if leaf.is_scalar() { 1.0 } else { 0.0 })
        } else {
            Fill::Uniform(0.25, 1.0)
        };
        Ok(ByteBuf::from(tensor::generate(leaf.element_type(), &leaf.sizes(), fill, seed as u64)?.bytes()))
    };
    Ok((leaves.iter().enumerate().map(generate).collect::<Result<_>>()?, " on generated operands"))
}

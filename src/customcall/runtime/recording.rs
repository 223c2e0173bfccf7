//! Keeps the operands that kernels get in a run, for proving a migration on them.

use std::path::{Path, PathBuf};

use serde_bytes::ByteBuf;

use crate::customcall::attributes::FfiValue;
use crate::customcall::call::Platform;
use crate::customcall::ffi::frame::Frame;
use crate::hlo::ElementType;
use crate::support::error::{Error, Result};
use crate::support::files;

/// Named by what both a module and a running handler know about a call.
pub fn path<'d>(
    folder: &Path,
    kernel: &str,
    platform: Platform,
    opaque: &[u8],
    leaves: impl Iterator<Item = (ElementType, &'d [i64])>,
) -> PathBuf {
    let facts = (kernel, platform, opaque, leaves.collect::<Vec<_>>());
    folder.join(
        blake3::hash(format!("{facts:?}").as_bytes())
            .to_hex()
            .as_str(),
    )
}

/// Keeps the operands of the first call of its kind.
pub(super) fn record(folder: &Path, kernel: &str, frame: &Frame<'_>) -> Result<()> {
    let opaque = match frame.attributes().remove("opaque") {
        Some(FfiValue::String(bytes)) => bytes,
        _ => Vec::new(),
    };
    let leaves = frame.operands().into_iter().chain(frame.results());
    let file = path(
        folder,
        kernel,
        frame.platform(),
        &opaque,
        leaves.map(|leaf| (leaf.element, leaf.dims)),
    );
    if file.exists() {
        return Ok(());
    }
    let operands = frame
        .operands()
        .into_iter()
        .map(|operand| operand.read().map(ByteBuf::from));
    let operands: Vec<ByteBuf> = operands.collect::<Result<_>>()?;
    files::write_atomic(
        &file,
        &rmp_serde::to_vec(&operands).map_err(|error| Error::environment(error.to_string()))?,
    )
}

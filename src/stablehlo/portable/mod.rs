//! Portable artifacts: MLIR bytecode that holds `vhlo`, StableHLO's versioned copy.
//!
//! They are decoded here and not by the MLIR library, which cannot decode the `sdy`
//! attributes that JAX puts in them and has no pass from `vhlo` to StableHLO. The
//! format is frozen by StableHLO's compatibility promise. The library verifies the
//! result, and encodes the `vhlo` text that [`downgrade`] makes.

mod attrs;
mod bytes;
mod downgrade;
mod ir;
mod opset;
mod sdy;
mod tables;
mod types;
mod upgrade;

use super::Version;
use super::tree::{MlirAttr, MlirModule};
use crate::support::error::{Error, Result};
use bytes::Reader;

pub use downgrade::{check_floats, downgrade};

const MAGIC: &[u8] = b"ML\xefR";
const PRODUCER: &str = "StableHLO_v";
const OLDEST: Version = [0, 9, 0];
/// The newest version whose ops [`opset`] lists.
pub const NEWEST: Version = [1, 25, 0];
/// The version that brought the comparison type `WEAKORDER`.
pub const WEAK_ORDER_SINCE: Version = [1, 22, 0];
/// The dialect of `vhlo` ops that the MLIR library lacks, until the bytecode is written. It is as
/// long as `vhlo`.
const NEWER_VHLO: &str = "vh1o";

/// The start of any MLIR bytecode.
struct Header<'b> {
    format: u64,
    producer: &'b [u8],
    sections: Reader<'b>,
}

impl<'b> Header<'b> {
    fn read(bytes: &'b [u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        reader.take(MAGIC.len())?;
        Ok(Self {
            format: reader.varint()?,
            producer: reader.until_nul()?,
            sections: reader,
        })
    }
}

/// The StableHLO version of a portable artifact; `None` for other bytecode.
pub fn version(bytes: &[u8]) -> Option<Version> {
    let producer = std::str::from_utf8(Header::read(bytes).ok()?.producer).ok()?;
    // Until mid-2023 an artifact named MLIR as its producer, and only its ops tell what it is.
    let has_vhlo = || memchr::memmem::rfind(bytes, b"\0vhlo\0").is_some();
    if producer.starts_with("MLIR") && has_vhlo() {
        return Some(OLDEST);
    }
    parse_version(producer.strip_prefix(PRODUCER)?)
}

fn parse_version(text: &str) -> Option<Version> {
    let numbers: Option<Vec<u32>> = text.split('.').map(|number| number.parse().ok()).collect();
    numbers?.try_into().ok()
}

/// The version to write an artifact at whose calls were edited. Typed calls may need a later one
/// than it has. The module then notes its own, and gets that back when they are gone.
pub fn version_after_edit(module: &mut MlirModule, stored: Version) -> Version {
    /// The first version in which a custom call's `backend_config` can be a dictionary.
    const TYPED_FFI_VERSION: Version = [1, 3, 0];
    const OWN_VERSION: &str = "xlatool.v1.artifact_version";
    let noted = module.attrs.remove(OWN_VERSION);
    let own = noted
        .and_then(|noted| parse_version(noted.as_text()?))
        .unwrap_or(stored);
    let has_dictionary =
        module.any(|op| matches!(op.attrs.get("backend_config"), Some(MlirAttr::Dict(_))));
    if !has_dictionary || own >= TYPED_FFI_VERSION {
        return own;
    }
    let [major, minor, patch] = own;
    module.attrs.set(
        OWN_VERSION,
        MlirAttr::string(format!("{major}.{minor}.{patch}")),
    );
    TYPED_FFI_VERSION
}

/// The version that brought a StableHLO op, named without its dialect.
pub fn since(kind: &str) -> Option<Version> {
    opset::Form::all(kind).first().map(|form| form.since)
}

/// Reads a portable artifact as StableHLO.
pub fn decode(bytes: &[u8]) -> Result<MlirModule> {
    ir::read(Header::read(bytes)?).map_err(|error| {
        match version(bytes).filter(|&version| version > NEWEST) {
            Some([major, minor, _]) => error.with_help(format!(
                "it is StableHLO {major}.{minor}, and xlatool knows up to {}.{}; write it for an \
                 older version or as text",
                NEWEST[0], NEWEST[1]
            )),
            None => error,
        }
    })
}

/// Marks the bytecode of a `vhlo` module as a portable artifact of `version`.
pub fn stamp(bytecode: &[u8], [major, minor, patch]: Version) -> Result<Vec<u8>> {
    let header = Header::read(bytecode)?;
    let producer_end = bytecode.len() - header.sections.remaining() - 1;
    let start = &bytecode[..producer_end - header.producer.len()];
    let producer = format!("{PRODUCER}{major}.{minor}.{patch}");
    let mut artifact = [start, producer.as_bytes(), &bytecode[producer_end..]].concat();
    // The table of strings comes after the constants, and ends each string with a NUL.
    if [major, minor, patch] > super::LIBRARY_VERSION
        && let Some(at) = memchr::memmem::rfind(&artifact, format!("\0{NEWER_VHLO}\0").as_bytes())
    {
        artifact[at + 1..][..NEWER_VHLO.len()].copy_from_slice(b"vhlo");
    }
    Ok(artifact)
}

fn damaged(what: impl std::fmt::Display) -> Error {
    Error::input(format!("cannot decode the MLIR bytecode: {what}")).with_code("mlir::bytecode")
}

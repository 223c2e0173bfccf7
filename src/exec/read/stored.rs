//! The file that holds an executable, for `compile -o` and for the cache.
//!
//! Version 1: the magic bytes, the version and the header's length as little-endian `u32`s, the
//! header in MessagePack, the plugin's own bytes, and a BLAKE3 hash of all that.

use serde::{Deserialize, Serialize};

use crate::backends::{Interface, Machine, ProgramSignature, XlaFlag};
use crate::customcall::Needs;
use crate::source::EXECUTABLE_MAGIC;
use crate::support::error::{Error, Result};
use crate::tensor::Fill;

const VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct StoredExecutable {
    pub header: ExecutableHeader,
    pub executable: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExecutableHeader {
    pub made_for: Machine,
    #[serde(rename = "outline")]
    pub signature: ProgramSignature,
    pub interface: Interface,
    pub needs: Needs,
    /// How to generate each parameter; empty where the defaults do.
    pub fills: Vec<Fill>,
    /// What it was compiled with. A GPU applies some flags only when it loads an executable.
    #[serde(default)]
    pub flags: Vec<XlaFlag>,
    /// It was made of an optimized module as it was.
    #[serde(default)]
    pub skipped_passes: bool,
    /// What the compiler said it needs, which a loaded executable does not tell.
    #[serde(default)]
    pub memory_bytes: Option<u64>,
}

impl StoredExecutable {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let header = rmp_serde::to_vec_named(&self.header)
            .map_err(|error| Error::input(format!("cannot store the executable: {error}")))?;
        let version = VERSION.to_le_bytes();
        let length = (header.len() as u32).to_le_bytes();
        let mut bytes = [
            EXECUTABLE_MAGIC,
            &version,
            &length,
            &header,
            &self.executable,
        ]
        .concat();
        bytes.extend_from_slice(blake3::hash(&bytes).as_bytes());
        Ok(bytes)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let damaged = || {
            Error::input("the executable is damaged or cut short")
                .with_help("compile the module again")
        };
        let (content, hash) = bytes
            .split_last_chunk::<{ blake3::OUT_LEN }>()
            .ok_or_else(damaged)?;
        let (version, rest) = content
            .strip_prefix(EXECUTABLE_MAGIC)
            .and_then(<[u8]>::split_first_chunk)
            .ok_or_else(damaged)?;
        let version = u32::from_le_bytes(*version);
        if version > VERSION {
            return Err(Error::input(format!(
                "the executable has format version {version}, and this xlatool reads up to \
                 {VERSION}"
            ))
            .with_help("upgrade xlatool, or compile the module again"));
        }
        if blake3::hash(content) != *hash {
            return Err(damaged());
        }
        let (length, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let (header, executable) = rest
            .split_at_checked(u32::from_le_bytes(*length) as usize)
            .ok_or_else(damaged)?;
        Ok(Self {
            header: rmp_serde::from_slice(header).map_err(|_| damaged())?,
            executable: executable.to_vec(),
        })
    }
}

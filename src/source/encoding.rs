//! Bytes to characters and back. Text is UTF-8, or UTF-16 with its byte order mark. The mark stays
//! in the text, as U+FEFF.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::detect;
use crate::support::error::{Error, Result};
use crate::support::mapping::{Bytes, Text};

/// `None` for a binary file.
pub(super) fn of(bytes: &[u8]) -> Option<&'static Encoding> {
    match Encoding::for_bom(bytes) {
        Some((marked, _)) => Some(marked),
        None if detect::is_binary(bytes) => None,
        None => Some(UTF_8),
    }
}

pub(super) fn decode(bytes: Bytes, encoding: &'static Encoding) -> Result<Text> {
    Text::decode(bytes, encoding).map_err(|bytes| {
        if encoding != UTF_8 {
            return Error::input("it starts as UTF-16 text, but is cut short or damaged")
                .with_help("save it as UTF-8; PowerShell's `>` also damages a binary module this way");
        }
        let valid = &bytes[..Encoding::utf8_valid_up_to(&bytes)];
        let line = 1 + memchr::memchr_iter(b'\n', valid).count();
        Error::input(format!("line {line} is not UTF-8")).with_help(
            r"save the file as UTF-8; in a backend_config, write other bytes as escapes: \377 in HLO, \FF in MLIR",
        )
    })
}

/// encoding_rs writes no UTF-16.
pub(super) fn encode(text: String, encoding: &'static Encoding) -> Vec<u8> {
    if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        text.into_bytes()
    }
}

//! Bytes to characters and back. A byte order mark stays in the text, as U+FEFF.

use std::borrow::Cow;

use super::format;
use crate::support::error::{Error, Result};
use crate::support::mapping::{Bytes, Text};

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Utf8,
    /// What is left when text is not UTF-8. It keeps the bytes of any Windows code page through an
    /// edit.
    Latin1,
    /// UTF-16 or UTF-32.
    Wide {
        width: usize,
        big_endian: bool,
    },
}

impl Encoding {
    /// `None` for a binary file. UTF-8 is only a guess until the text is decoded.
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        const SAMPLE: usize = 32;
        let wide = |width, big_endian| Some(Self::Wide { width, big_endian });
        let is_utf16 = |low: usize| {
            let is_ascii = |unit: &[u8]| {
                unit[1 - low] == 0 && matches!(unit[low], b'\t' | b'\n' | b'\r' | b' '..=b'~')
            };
            let units = bytes.chunks_exact(2).take(SAMPLE);
            // A flatbuffer's table of small offsets looks much the same, but has zeros.
            bytes.len() >= 8
                && units.clone().all(|unit| unit != [0, 0])
                && units.clone().filter(|unit| is_ascii(unit)).count() * 4 >= units.len() * 3
        };
        match bytes {
            [0xff, 0xfe, 0, 0, ..] => wide(4, false),
            [0, 0, 0xfe, 0xff, ..] => wide(4, true),
            [0xff, 0xfe, low, high, ..] if *high == 0 || *low < 0x80 => wide(2, false),
            [0xff, 0xfe] => wide(2, false),
            [0xfe, 0xff, ..] => wide(2, true),
            _ if is_utf16(0) => wide(2, false),
            _ if is_utf16(1) => wide(2, true),
            _ if format::is_binary(bytes) => None,
            _ => Some(Self::Utf8),
        }
    }

    pub(super) fn decode(self, bytes: Bytes) -> Result<(Text, Self)> {
        let Self::Wide { width, big_endian } = self else {
            return match Text::new(bytes) {
                Ok(text) => Ok((text, Self::Utf8)),
                Err(bytes) => Ok((latin1(&bytes)?.into(), Self::Latin1)),
            };
        };
        let text = if width == 2 {
            let encoding = if big_endian {
                encoding_rs::UTF_16BE
            } else {
                encoding_rs::UTF_16LE
            };
            encoding
                .decode_without_bom_handling_and_without_replacement(&bytes)
                .map(Cow::into_owned)
        } else {
            let number = if big_endian {
                u32::from_be_bytes
            } else {
                u32::from_le_bytes
            };
            let (units, rest) = bytes.as_chunks();
            units
                .iter()
                .map(|&unit| char::from_u32(number(unit)))
                .collect::<Option<String>>()
                .filter(|_| rest.is_empty())
        };
        let damaged = || {
            Error::input(format!(
                "it starts as UTF-{} text, but is cut short or damaged",
                width * 8
            ))
            .with_help("save it as UTF-8; PowerShell's `>` also damages a binary module this way")
        };
        Ok((text.ok_or_else(damaged)?.into(), self))
    }

    pub(super) fn encode(self, text: String) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Utf8 => text.into_bytes(),
            Self::Latin1 => text
                .chars()
                .map(u8::try_from)
                .collect::<Result<_, _>>()
                .map_err(|_| {
                    Error::input("the new text does not fit the file's 8-bit encoding")
                        .with_help("save the file as UTF-8")
                })?,
            Self::Wide {
                width: 2,
                big_endian: true,
            } => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Wide { width: 2, .. } => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Wide {
                big_endian: true, ..
            } => text
                .chars()
                .flat_map(|c| u32::from(c).to_be_bytes())
                .collect(),
            Self::Wide { .. } => text
                .chars()
                .flat_map(|c| u32::from(c).to_le_bytes())
                .collect(),
        })
    }
}

fn latin1(bytes: &[u8]) -> Result<String> {
    const NO_BREAK_SPACE: u8 = 0xa0;
    // A descriptor's bytes go to a kernel, so no guess may change them.
    let is_in_doubt = |line: &[u8]| {
        memchr::memmem::find(line, b"backend_config").is_some_and(|at| {
            let mut quoted = line[at..].split(|&byte| byte == b'"').enumerate();
            quoted.any(|(index, part)| {
                part.iter()
                    .any(|&byte| byte > 0x7f && (index % 2 == 1 || byte != NO_BREAK_SPACE))
            })
        })
    };
    match bytes.split(|&byte| byte == b'\n').position(is_in_doubt) {
        Some(line) => Err(Error::input(format!(
            "the backend_config on line {} holds bytes that are not UTF-8",
            line + 1
        ))
        .with_help(r"write them as escapes: \377 in HLO, \FF in MLIR")),
        None => Ok(encoding_rs::mem::decode_latin1(bytes).into_owned()),
    }
}

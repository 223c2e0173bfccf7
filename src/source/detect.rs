//! Tells a format from content alone.

use super::format::{BYTECODE_MAGIC, EXECUTABLE_MAGIC, Format};
use super::opening;
use crate::support::error::{Error, Result};

const ACCEPTED: &str = "xlatool reads HLO (text, proto or JSON), StableHLO (text or bytecode) and \
                        serialized JAX exports";

/// Files that people mistake for modules: where the mark lies, the mark, what they are, and the way
/// out.
const STRANGERS: [(usize, &[u8], &str, &str); 9] = [
    (
        0,
        b"\x93NUMPY",
        "an npy array",
        "an array goes after --input @",
    ),
    (
        0,
        b"PK\x03\x04",
        "a zip archive",
        "unpack it; an npz file goes after --inputs",
    ),
    (
        0,
        b"\xfd7zXZ\0",
        "compressed with xz",
        "pipe it in: xz -dc FILE | xlatool COMMAND -",
    ),
    (
        4,
        b"1AY&SY",
        "compressed with bzip2",
        "pipe it in: bzip2 -dc FILE | xlatool COMMAND -",
    ),
    (0, b"\x1f\x8b", "compressed twice", "decompress it once"),
    (257, b"ustar", "a tar archive", "unpack it"),
    (
        0,
        b"\x7fELF",
        "a program or a library",
        "a library of kernels goes after --load",
    ),
    (
        0,
        b"version https://git-lfs",
        "a Git LFS pointer",
        "fetch its content with `git lfs pull`",
    ),
    (0, b"<!DOCTYPE html", "a web page", "download the raw file"),
];

/// Small protos are often valid UTF-8, so control bytes decide.
pub(super) fn is_binary(bytes: &[u8]) -> bool {
    const SAMPLE: usize = 1024;
    let head = &bytes[..bytes.len().min(SAMPLE)];
    if head.starts_with(EXECUTABLE_MAGIC) || head.starts_with(BYTECODE_MAGIC) {
        return true;
    }
    let Some(control) = head
        .iter()
        .position(|byte| matches!(byte, 0..=8 | 0x0e..=0x1a | 0x1c..=0x1f))
    else {
        // A long name keeps a proto's second tag out of the sample.
        return matches!(head, [0x0a, 0x80..=0xff, ..]) && is_whole_message(bytes);
    };
    // Text with a stray control byte deserves the parser's error, which has a place.
    is_whole_message(bytes) || opening::format(&String::from_utf8_lossy(&head[..control])).is_none()
}

pub(super) fn of_binary(bytes: &[u8]) -> Result<Format> {
    let has_at =
        |at: usize, mark: &[u8]| bytes.get(at..).is_some_and(|rest| rest.starts_with(mark));
    let is_flatbuffer = matches!(bytes, [root, _, 0, 0, ..] if root % 4 == 0);
    Ok(match () {
        () if has_at(0, EXECUTABLE_MAGIC) => Format::Executable,
        () if has_at(0, BYTECODE_MAGIC) => Format::MlirBytecode,
        () if has_at(0, b"PK") && has_at(30, b"module.fb")
            || has_at(4, b"IREE")
            || has_at(8, b"IREE") =>
        {
            Format::Vmfb
        }
        () if is_flatbuffer && memchr::memmem::find(bytes, BYTECODE_MAGIC).is_some() => {
            Format::JaxExport
        }
        () if has_zeros_between_letters(bytes) => return Err(wide_text()),
        // Every HLO message starts with one of its first three fields. If it is broken, its decoder
        // says how.
        () if matches!(bytes, [0x0a | 0x12 | 0x1a, ..]) => Format::HloProto,
        () => match stranger(bytes) {
            Some(error) => return Err(error),
            None if is_whole_message(bytes) => Format::HloProto,
            None => {
                return Err(
                    Error::input("this is binary data of no known format").with_help(ACCEPTED)
                );
            }
        },
    })
}

pub(super) fn of_text(text: &str) -> Result<Format> {
    if let Some(format) = opening::format(text) {
        return Ok(format);
    }
    if has_zeros_between_letters(text.as_bytes()) {
        return Err(wide_text());
    }
    let rest = opening::skip_comments(text);
    if rest.is_empty() {
        let what = if text.trim().is_empty() {
            "is empty"
        } else {
            "holds only comments"
        };
        return Err(Error::input(format!("the file {what}")).with_help(ACCEPTED));
    }
    if let Some(error) = stranger(rest.as_bytes()) {
        return Err(error);
    }
    // A module whose start is misspelt goes to its parser, which says what it expected.
    let has = |mark: &str| memchr::memmem::find(rest.as_bytes(), mark.as_bytes()).is_some();
    let is_string = rest.starts_with(['"', '\'']) && has("\\n");
    match () {
        () if opening::is_json(rest) && has("\"computations\"") => return Ok(Format::HloJson),
        () if is_string || rest.starts_with('{') => {}
        () if has("computations {") => return Ok(Format::HloProtoText),
        () if has("ENTRY ") || has("ROOT ") || has("parameter(") => return Ok(Format::HloText),
        () if has("tensor<") || has("func.func") => return Ok(Format::MlirText),
        () => {}
    }
    let start = text.len() - rest.len();
    Err(Error::input("this is neither HLO nor StableHLO")
        .with_label(
            start..start + opening::word(rest).0.len(),
            "expected `HloModule`, `module` or `func.func`",
        )
        .with_help(if is_string {
            "it looks like a quoted string: print it, and save what is printed"
        } else {
            ACCEPTED
        }))
}

fn has_zeros_between_letters(bytes: &[u8]) -> bool {
    let head = &bytes[..bytes.len().min(4096)];
    head.iter().take(4).any(|&byte| byte == 0) && opening::starts_as_module(head)
}

fn wide_text() -> Error {
    Error::input("this is text in UTF-32, or in UTF-16 with no byte order mark")
        .with_help("save it as UTF-8")
}

fn stranger(bytes: &[u8]) -> Option<Error> {
    let matches = |at: usize, mark: &[u8]| {
        bytes
            .get(at..at + mark.len())
            .is_some_and(|part| part.eq_ignore_ascii_case(mark))
    };
    let (_, _, what, help) = STRANGERS.iter().find(|(at, mark, ..)| matches(*at, mark))?;
    Some(Error::input(format!("this is {what}, not a module")).with_help(*help))
}

/// Whether the bytes are protobuf fields from end to end, of the two wire types that an HLO module
/// has.
fn is_whole_message(mut bytes: &[u8]) -> bool {
    use prost::encoding::decode_varint;
    while !bytes.is_empty() {
        let (Ok(tag @ 8..1024), Ok(value)) = (decode_varint(&mut bytes), decode_varint(&mut bytes))
        else {
            return false;
        };
        match (tag & 7, bytes.get(value as usize..)) {
            (0, _) => {}
            (2, Some(rest)) => bytes = rest,
            _ => return false,
        }
    }
    true
}

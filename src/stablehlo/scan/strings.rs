//! MLIR's string literals, which hold any bytes.

use std::borrow::Cow;
use std::fmt::Write;

use super::Piece;
use super::lexer::is_word_byte;
use crate::support::error::{Error, Result};

/// The bytes that a literal, quotes included, stands for.
pub fn unquote(literal: Piece<'_>) -> Result<Cow<'_, [u8]>> {
    let inside = literal
        .text
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    let inside = inside.ok_or_else(|| {
        Error::input("expected a string").with_label(literal.span(), "found this")
    })?;
    let mut rest = inside.as_bytes();
    if !rest.contains(&b'\\') {
        return Ok(Cow::Borrowed(rest));
    }
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|value| value as u8);
    let mut bytes = Vec::with_capacity(rest.len());
    while !rest.is_empty() {
        let escape = match *rest {
            [b'\\', byte @ (b'\\' | b'"'), ..] => Some((byte, 2)),
            [b'\\', b'n', ..] => Some((b'\n', 2)),
            [b'\\', b't', ..] => Some((b'\t', 2)),
            [b'\\', high, low, ..] => digit(high)
                .zip(digit(low))
                .map(|(high, low)| (high << 4 | low, 3)),
            [b'\\', ..] | [] => None,
            [byte, ..] => Some((byte, 1)),
        };
        let (byte, length) = escape.ok_or_else(|| {
            let at = literal.end() - 1 - rest.len();
            Error::input("a string holds an unknown escape")
                .with_label(at..at + 1, "here")
                .with_help(r"MLIR writes a byte as two hexadecimal digits, such as \FF")
        })?;
        bytes.push(byte);
        rest = &rest[length..];
    }
    Ok(Cow::Owned(bytes))
}

/// The name that a word, a string or either one after `@` stands for.
pub(super) fn name(token: Piece<'_>) -> Result<Cow<'_, str>> {
    let bare = token.text.strip_prefix('@').map_or(token, |text| Piece {
        text,
        start: token.start + 1,
    });
    if !bare.text.starts_with('"') {
        return Ok(Cow::Borrowed(bare.text));
    }
    let name = match unquote(bare)? {
        Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
    };
    name.ok_or_else(|| Error::input("a name is not UTF-8").with_label(token.span(), "this one"))
}

/// A literal for any bytes, as MLIR prints it.
pub fn quote(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b'\\' => text.push_str(r"\\"),
            b' '..=b'~' if byte != b'"' => text.push(byte.into()),
            _ => drop(write!(text, "\\{byte:02X}")),
        }
    }
    text + "\""
}

/// A name as it is written after `@` or as a dictionary's key: quoted when it must be.
pub fn symbol(name: &str) -> String {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    if starts_well && name.bytes().all(is_word_byte) {
        name.to_owned()
    } else {
        quote(name.as_bytes())
    }
}

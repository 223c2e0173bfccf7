//! Strings with C's escapes, which HLO text and protobuf's text format share.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

/// Displays bytes in double quotes.
pub struct Quoted<'a>(pub &'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain =
            |byte: &u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\'' | b'\\');
        out.write_char('"')?;
        let mut rest = self.0;
        while !rest.is_empty() {
            let (plain, others) =
                rest.split_at(rest.iter().take_while(|byte| is_plain(byte)).count());
            out.write_str(&String::from_utf8_lossy(plain))?;
            let Some((&byte, others)) = others.split_first() else {
                break;
            };
            match byte {
                b'\n' | b'\r' | b'\t' | b'"' | b'\'' | b'\\' => {
                    write!(out, "{}", byte.escape_ascii())?
                }
                _ => write!(out, "\\{byte:03o}")?,
            }
            rest = others;
        }
        out.write_char('"')
    }
}

/// The length, with both quotes, of the string that `text` starts with.
pub(super) fn string_length(text: &[u8]) -> Option<usize> {
    let quote = *text.first()?;
    let mut at = 1;
    loop {
        at += memchr::memchr2(quote, b'\\', text.get(at..)?)?;
        if text[at] == quote {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// The length of the balanced `{...}` that `text` starts with. Braces in strings do not count.
pub(super) fn dictionary_length(text: &[u8]) -> Option<usize> {
    let mut depth = 1_usize;
    let mut at = 1;
    text.first().filter(|&&first| first == b'{')?;
    while depth > 0 {
        at += memchr::memchr3(b'{', b'}', b'"', &text[at..])?;
        match text[at] {
            b'{' => depth += 1,
            b'}' => depth -= 1,
            _ => at += string_length(&text[at..])? - 1,
        }
        at += 1;
    }
    Some(at)
}

/// The bytes that a string's inside stands for, or the offset of a bad escape.
pub fn unescape(raw: &[u8]) -> Result<Cow<'_, [u8]>, usize> {
    let mut bytes = Vec::new();
    let mut at = 0;
    while let Some(distance) = memchr::memchr(b'\\', &raw[at..]) {
        bytes.extend_from_slice(&raw[at..at + distance]);
        at += distance;
        at += 1 + read_escape(&raw[at + 1..], &mut bytes).ok_or(at)?;
    }
    if at == 0 {
        return Ok(Cow::Borrowed(raw));
    }
    bytes.extend_from_slice(&raw[at..]);
    Ok(Cow::Owned(bytes))
}

/// Appends what follows a backslash, and says how long it was.
fn read_escape(text: &[u8], bytes: &mut Vec<u8>) -> Option<usize> {
    let number = |from: usize, most: usize, radix: u32| {
        let digits = text[from..]
            .iter()
            .take(most)
            .map_while(|&byte| char::from(byte).to_digit(radix));
        let (value, count) = digits.fold((0, 0), |(value, count), digit| {
            (value * radix + digit, count + 1)
        });
        (count > 0).then_some((value, from + count))
    };
    let (value, length) = match *text.first()? {
        b'0'..=b'7' => number(0, 3, 8)?,
        b'x' | b'X' => number(1, 2, 16)?,
        letter @ (b'u' | b'U') => {
            let (code, length) = number(1, if letter == b'u' { 4 } else { 8 }, 16)?;
            bytes.extend_from_slice(char::from_u32(code)?.encode_utf8(&mut [0; 4]).as_bytes());
            return Some(length);
        }
        letter => (
            b"\n\r\t\x07\x08\x0c\x0b\\\"'?"[memchr::memchr(letter, b"nrtabfv\\\"'?")?].into(),
            1,
        ),
    };
    bytes.push(value.try_into().ok()?);
    Some(length)
}

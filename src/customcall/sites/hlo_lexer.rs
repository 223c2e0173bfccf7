//! Just enough of HLO's syntax to step over an instruction's parts without reading them.

use std::ops::Range;

use crate::support::error::{Error, Result};

#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    text: &'t str,
    /// The end of what was last taken.
    pub at: usize,
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'%')
}

/// The end of the string or comment that starts at `at`; one byte on when none does.
pub fn skip_quoted(bytes: &[u8], at: usize) -> usize {
    let after = |from: usize, end: &[u8]| {
        memchr::memmem::find(&bytes[from..], end).map_or(bytes.len(), |length| from + length + end.len())
    };
    match bytes[at..] {
        [b'/', b'/', ..] => after(at, b"\n"),
        [b'/', b'*', ..] => after(at + 2, b"*/"),
        [b'"', ..] => {
            let mut next = at + 1;
            while let Some(length) = bytes.get(next..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
                if bytes[next + length] == b'"' {
                    return next + length + 1;
                }
                next += length + 2;
            }
            bytes.len()
        }
        _ => at + 1,
    }
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t str, at: usize) -> Self {
        Self { text, at }
    }

    /// Where the next token starts.
    pub fn next(&self) -> usize {
        let (bytes, mut at) = (self.text.as_bytes(), self.at);
        loop {
            match bytes[at..] {
                [byte, ..] if byte.is_ascii_whitespace() => at += 1,
                [b'/', b'/' | b'*', ..] => at = skip_quoted(bytes, at),
                _ => return at,
            }
        }
    }

    pub fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.next()).copied()
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let next = self.next();
        let found = self.text.as_bytes().get(next) == Some(&byte);
        if found {
            self.at = next + 1;
        }
        found
    }

    pub fn expected(&self, what: &str) -> Error {
        Error::input(format!("expected {what} in this custom call")).with_label(self.next()..self.next(), "here")
    }

    /// Empty when no name comes next.
    pub fn name(&mut self) -> &'t str {
        let start = self.next();
        self.at = start + self.text.as_bytes()[start..].iter().take_while(|&&byte| is_name_byte(byte)).count();
        &self.text[start..self.at]
    }

    /// Takes the bracket that comes next, and all up to its partner.
    pub fn group(&mut self) -> Result<Range<usize>> {
        let (bytes, start) = (self.text.as_bytes(), self.next());
        let (mut depth, mut at) = (0_usize, start);
        while let Some(byte) = bytes.get(at) {
            match byte {
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' if depth <= 1 => {
                    self.at = at + 1;
                    return Ok(start..self.at);
                }
                b')' | b']' | b'}' => depth -= 1,
                b'"' | b'/' => at = skip_quoted(bytes, at) - 1,
                _ => {}
            }
            at += 1;
        }
        Err(Error::input("a bracket is never closed").with_label(start..start + 1, "opened here"))
    }

    /// Takes brackets, strings and other characters that follow one another with no space between.
    pub fn value(&mut self) -> Result<Range<usize>> {
        let (bytes, start) = (self.text.as_bytes(), self.next());
        self.at = start;
        loop {
            match bytes[self.at..] {
                [b'(' | b'[' | b'{', ..] => self.at = self.group()?.end,
                [b'"', ..] => self.at = skip_quoted(bytes, self.at),
                [] | [b',' | b')' | b']' | b'}' | b' ' | b'\t' | b'\r' | b'\n', ..] | [b'/', b'/' | b'*', ..] => break,
                _ => self.at += 1,
            }
        }
        if self.at == start { Err(self.expected("a value")) } else { Ok(start..self.at) }
    }
}

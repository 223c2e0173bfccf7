//! Words, numbers, strings and punctuation, read straight from the text without a token stream.
//!
//! Invariant: every method skips the space and comments before what it reads, and none after.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::ends::{is_word_byte, word_length};
use crate::hlo::quoting::{dictionary_length, string_length, unescape};
use crate::hlo::{Kind, MOST_NESTING, Shape, Value};
use crate::support::error::{Error, Result, clip};

pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
    pub depth: usize,
    /// The size of the constants so far whose elements the text leaves out.
    pub unwritten_bytes: u64,
    /// Shapes by their spelling, so that each is built once.
    pub shapes: FxHashMap<&'a [u8], Shape>,
    /// Likewise the values in braces that many instructions repeat.
    pub values: FxHashMap<(Kind, &'a [u8]), Value>,
}

#[cold]
pub(super) fn error(code: &str, span: Range<usize>, message: impl Into<String>) -> Error {
    Error::input(message)
        .with_code(format!("parse::{code}"))
        .with_label(span, "")
}

/// Quotes a piece of the input that may be of any length.
pub(super) fn quoted(text: &str) -> String {
    format!("`{}`", clip(text, 60).escape_debug())
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            at: 0,
            depth: 0,
            unwritten_bytes: 0,
            shapes: FxHashMap::default(),
            values: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The byte at an offset from here, space or not; 0 past the end.
    #[inline]
    pub fn byte(&self, ahead: usize) -> u8 {
        self.text
            .as_bytes()
            .get(self.at + ahead)
            .copied()
            .unwrap_or(0)
    }

    /// Moves to the next token and gives its first byte; 0 at the end.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        let starts_token = |byte: u8| byte > b' ' && byte != b'/';
        match self.text.as_bytes().get(self.at..) {
            Some(&[byte, ..]) if starts_token(byte) => byte,
            Some(&[b' ', byte, ..]) if starts_token(byte) => {
                self.at += 1;
                byte
            }
            _ => self.skip_space(),
        }
    }

    #[inline(never)]
    fn skip_space(&mut self) -> u8 {
        loop {
            match self.byte(0) {
                b' ' | b'\n' | b'\t' | b'\r' => self.at += 1,
                b'/' if self.skip_comment() => {}
                byte => return byte,
            }
        }
    }

    fn skip_comment(&mut self) -> bool {
        let rest = self.rest();
        let length = match self.byte(1) {
            b'/' => memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
            b'*' => match memchr::memchr_iter(b'/', rest)
                .find(|&slash| slash > 2 && rest[slash - 1] == b'*')
            {
                Some(slash) => slash + 1,
                None => return false,
            },
            _ => return false,
        };
        self.at += length;
        true
    }

    /// Moves to the next token and gives its offset.
    #[inline]
    pub fn start(&mut self) -> usize {
        self.peek();
        self.at
    }

    pub fn at_end(&mut self) -> bool {
        self.start() == self.text.len()
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        if self.peek() != byte {
            return false;
        }
        // Not `+= usize::from(found)`, which Rust 1.95 miscompiles once inlined
        // (rust-lang/rust#158206).
        self.at += 1;
        true
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) {
            Ok(())
        } else {
            Err(self.expected_byte(byte))
        }
    }

    #[cold]
    fn expected_byte(&mut self, byte: u8) -> Error {
        self.expected(&format!("`{}`", char::from(byte)))
    }

    /// Takes punctuation of several bytes.
    pub fn eat_symbol(&mut self, symbol: &str) -> bool {
        self.peek();
        let found = self.rest().starts_with(symbol.as_bytes());
        self.at += if found { symbol.len() } else { 0 };
        found
    }

    pub fn expect_symbol(&mut self, symbol: &str) -> Result<()> {
        if self.eat_symbol(symbol) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{symbol}`")))
        }
    }

    /// Looks ahead, then comes back.
    pub fn probe<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let at = self.at;
        let seen = look(self);
        self.at = at;
        seen
    }

    #[cold]
    pub fn expected(&mut self, what: &str) -> Error {
        let start = self.start();
        let word = self.probe(Self::word);
        let found = match self.text[start..].chars().next() {
            None => {
                let end = self.text.trim_end().len();
                return error(
                    "syntax",
                    end..end,
                    format!("expected {what}, found the end of the text"),
                );
            }
            Some(first) if word.is_empty() => &self.text[start..start + first.len_utf8()],
            Some(_) => word,
        };
        error(
            "syntax",
            start..start + found.len(),
            format!("expected {what}, found {}", quoted(found)),
        )
    }

    /// Bytes from here on that `accept`, which takes only ASCII.
    #[inline]
    pub fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        let rest = self.rest();
        self.at += rest
            .iter()
            .position(|&byte| !accept(byte))
            .unwrap_or(rest.len());
        &self.text[start..self.at]
    }

    /// Empty when no word is next.
    #[inline]
    pub fn word(&mut self) -> &'a str {
        self.peek();
        self.take_word()
    }

    #[inline]
    fn take_word(&mut self) -> &'a str {
        let start = self.at;
        self.at += word_length(self.rest());
        &self.text[start..self.at]
    }

    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.peek();
        let found =
            self.rest().starts_with(word.as_bytes()) && !is_word_byte(self.byte(word.len()));
        self.at += if found { word.len() } else { 0 };
        found
    }

    /// The span of a word that was just read.
    pub fn span_of(&self, word: &str) -> Range<usize> {
        self.at - word.len()..self.at
    }

    /// A name, with or without its `%`.
    #[inline(always)]
    pub fn name(&mut self, what: &str) -> Result<&'a str> {
        self.eat(b'%');
        match self.byte(0) {
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => Ok(self.take_word()),
            _ => Err(self.expected(what)),
        }
    }

    /// The `name` of `name=`.
    pub fn key(&mut self) -> Result<&'a str> {
        let key = self.word();
        if key.is_empty() {
            return Err(self.expected("an attribute, as in `name=value`"));
        }
        self.expect(b'=')?;
        Ok(key)
    }

    /// The error for a key that was just read and is none of `known`.
    #[cold]
    pub fn unknown_key(&self, key: &str, known: &[&str]) -> Error {
        let start = key.as_ptr().addr() - self.text.as_ptr().addr();
        let message = format!(
            "expected one of {}, found {}",
            known.join(", "),
            quoted(key)
        );
        error("syntax", start..start + key.len(), message).suggesting(key, known.iter().copied())
    }

    /// One word out of a fixed list.
    pub fn choice<T>(
        &mut self,
        names: &[&str],
        from_name: impl Fn(&str) -> Option<T>,
    ) -> Result<T> {
        let word = self.word();
        from_name(word).ok_or_else(|| self.unknown_key(word, names))
    }

    pub fn boolean(&mut self) -> Result<bool> {
        self.choice(&["true", "false"], |word| word.parse().ok())
    }

    pub fn integer(&mut self) -> Result<i64> {
        let start = self.start();
        self.at += usize::from(self.byte(0) == b'-');
        if self.take_while(|byte| byte.is_ascii_digit()).is_empty() {
            self.at = start;
            return Err(self.expected("an integer"));
        }
        self.text[start..self.at].parse().map_err(|_| {
            error(
                "range",
                start..self.at,
                "the integer needs more than 64 bits",
            )
        })
    }

    pub fn small_integer(&mut self) -> Result<i32> {
        let start = self.start();
        self.integer()?.try_into().map_err(|_| {
            error(
                "range",
                start..self.at,
                "the integer needs more than 32 bits",
            )
        })
    }

    /// The text of a number of any form, `inf` and `nan` included.
    pub fn number(&mut self) -> &'a str {
        self.peek();
        self.take_while(|byte| is_word_byte(byte) || byte == b'+')
    }

    pub fn real(&mut self) -> Result<f64> {
        let start = self.start();
        self.number().parse().map_err(|_| {
            self.at = start;
            self.expected("a number")
        })
    }

    /// Items between brackets, with commas between them.
    pub fn list<T>(
        &mut self,
        [open, close]: &[u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(*open)?;
        let mut items = Vec::new();
        while self.more(*close, items.is_empty())? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Takes the comma before another item, or the bracket that closes the list.
    #[inline]
    pub fn more(&mut self, close: u8, is_first: bool) -> Result<bool> {
        match self.peek() {
            next if next == close => self.at += 1,
            _ if is_first => return Ok(true),
            b',' => {
                self.at += 1;
                return Ok(true);
            }
            _ => return Err(self.expected_more(close)),
        }
        Ok(false)
    }

    #[cold]
    fn expected_more(&mut self, close: u8) -> Error {
        self.expected(&format!("`,` or `{}`", char::from(close)))
    }

    pub fn integers(&mut self, brackets: &[u8; 2]) -> Result<Vec<i64>> {
        self.list(brackets, Self::integer)
    }

    /// Items joined by one byte and no space, as in `3x3`.
    pub fn joined<T>(
        &mut self,
        separator: u8,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.byte(0) == separator {
            self.at += 1;
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `{key=value key=value}`, with or without commas. `field` reads each value.
    pub fn fields(
        &mut self,
        mut field: impl FnMut(&mut Self, &'a str) -> Result<()>,
    ) -> Result<()> {
        self.expect(b'{')?;
        while !self.eat(b'}') {
            let key = self.key()?;
            field(self, key)?;
            self.eat(b',');
        }
        Ok(())
    }

    /// Enters something that may hold its own kind. The caller lowers `depth` again.
    pub fn descend(&mut self) -> Result<()> {
        if self.depth >= MOST_NESTING {
            return Err(error(
                "nesting",
                self.at..self.at,
                format!("nested more than {MOST_NESTING} levels deep"),
            ));
        }
        self.depth += 1;
        Ok(())
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.descend()?;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// A quoted string, with C's escapes.
    pub fn bytes(&mut self) -> Result<Cow<'a, [u8]>> {
        let start = self.start();
        if !matches!(self.byte(0), b'"' | b'\'') {
            return Err(self.expected("a quoted string"));
        }
        let length = string_length(self.rest())
            .ok_or_else(|| error("syntax", start..start + 1, "the string never ends"))?;
        let raw = &self.rest()[1..length - 1];
        self.at += length;
        unescape(raw).map_err(|at| {
            error(
                "syntax",
                start + 1 + at..start + 3 + at,
                "the string has an invalid escape",
            )
        })
    }

    pub fn string(&mut self) -> Result<String> {
        let start = self.start();
        String::from_utf8(self.bytes()?.into_owned())
            .map_err(|_| error("syntax", start..self.at, "the string is not UTF-8"))
    }

    /// A dictionary in braces, JSON or MLIR, as it is written.
    pub fn dictionary(&mut self) -> Result<&'a str> {
        let start = self.start();
        self.at += dictionary_length(self.rest())
            .ok_or_else(|| error("syntax", start..start + 1, "the `{` is never closed"))?;
        Ok(&self.text[start..self.at])
    }

    /// A value of unknown type, as it is written: up to a space or a comma outside brackets.
    pub fn raw_value(&mut self) -> Result<&'a str> {
        let start = self.start();
        loop {
            match self.rest() {
                [b'{' | b'(' | b'[', ..] => _ = self.group()?,
                []
                | [b'}' | b')' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n', ..]
                | [b'/', b'/' | b'*', ..] => break,
                _ => self.skip_one(),
            }
        }
        if start == self.at {
            return Err(self.expected("a value"));
        }
        Ok(&self.text[start..self.at])
    }

    /// Takes the bracket that comes next, and all up to its partner.
    pub fn group(&mut self) -> Result<Range<usize>> {
        let start = self.start();
        let mut depth = 0_usize;
        while let Some(byte) = self.rest().first() {
            match byte {
                b'{' | b'(' | b'[' => depth += 1,
                b'}' | b')' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            self.skip_one();
            if depth == 0 {
                return Ok(start..self.at);
            }
        }
        Err(error(
            "syntax",
            start..start + 1,
            "the bracket is never closed",
        ))
    }

    /// Steps over a string, a comment or else one byte.
    pub fn skip_one(&mut self) {
        match self.byte(0) {
            b'"' | b'\'' => self.at += string_length(self.rest()).unwrap_or(1),
            b'/' if self.skip_comment() => {}
            _ => self.at += 1,
        }
    }
}

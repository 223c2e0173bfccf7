//! Splits MLIR text into tokens. White space and comments are what lies between them.

use super::Piece;
use crate::support::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword, an op's name or a number.
    Word,
    /// With its quotes.
    String,
    /// `%name`, `%name#1`, `^block`, `#attribute` or `!type`.
    Sigil,
    /// `@name` or `@"name"`.
    Symbol,
    /// `->`, or any other single character.
    Punctuation,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'t> {
    pub kind: Kind,
    pub piece: Piece<'t>,
}

/// A position in a piece of text. Copy it to look ahead.
#[derive(Clone, Copy, Debug)]
pub struct Lexer<'t> {
    whole: Piece<'t>,
    /// The end of the last token taken, counted from the piece's start.
    at: usize,
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

/// The offset after the string that opens at `quote`; `None` when its line ends first.
pub(super) fn string_end(bytes: &[u8], quote: usize) -> Option<usize> {
    let mut at = quote + 1;
    loop {
        at += memchr::memchr3(b'"', b'\\', b'\n', bytes.get(at..)?)?;
        match bytes[at] {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => return None,
        }
    }
}

fn line_end(bytes: &[u8], at: usize) -> usize {
    memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length)
}

impl<'t> Lexer<'t> {
    pub fn new(whole: Piece<'t>) -> Self {
        Self { whole, at: 0 }
    }

    /// Starts at a byte offset into a file's text.
    pub fn at(text: &'t str, offset: usize) -> Self {
        Self {
            whole: Piece { text, start: 0 },
            at: offset,
        }
    }

    /// Where the last token taken ends.
    pub fn offset(&self) -> usize {
        self.whole.start + self.at
    }

    /// From `start` to the end of the last token taken.
    pub fn since(&self, start: usize) -> Piece<'t> {
        self.piece((start - self.whole.start).min(self.at), self.at)
    }

    fn piece(&self, from: usize, to: usize) -> Piece<'t> {
        Piece {
            text: &self.whole.text[from..to],
            start: self.whole.start + from,
        }
    }

    fn after_trivia(&self) -> usize {
        let bytes = self.whole.text.as_bytes();
        let mut at = self.at;
        loop {
            match bytes.get(at) {
                Some(byte) if byte.is_ascii_whitespace() => at += 1,
                Some(b'/') if bytes.get(at + 1) == Some(&b'/') => at = line_end(bytes, at),
                _ => return at,
            }
        }
    }

    /// Where the next token starts.
    pub fn next_offset(&self) -> usize {
        self.whole.start + self.after_trivia()
    }

    pub fn take(&mut self) -> Result<Token<'t>> {
        let bytes = self.whole.text.as_bytes();
        let start = self.after_trivia();
        let run = |from: usize, of: fn(u8) -> bool| {
            from + bytes[from..].iter().take_while(|&&byte| of(byte)).count()
        };
        let (kind, end) = match bytes[start..] {
            [] => (Kind::End, start),
            [b'"', ..] => (Kind::String, self.string_end(start)?),
            [b'@', b'"', ..] => (Kind::Symbol, self.string_end(start + 1)?),
            [b'@', ..] => (Kind::Symbol, run(start + 1, is_word_byte)),
            [b'%' | b'^', ..] => (
                Kind::Sigil,
                run(start + 1, |byte| {
                    is_word_byte(byte) || b"#-".contains(&byte)
                }),
            ),
            [b'#' | b'!', ..] => (Kind::Sigil, run(start + 1, is_word_byte)),
            [b'-', b'>', ..] => (Kind::Punctuation, start + 2),
            [byte, ..] if is_word_byte(byte) => (Kind::Word, run(start, is_word_byte)),
            _ => (
                Kind::Punctuation,
                self.whole.text.ceil_char_boundary(start + 1),
            ),
        };
        self.at = end;
        Ok(Token {
            kind,
            piece: self.piece(start, end),
        })
    }

    fn string_end(&self, quote: usize) -> Result<usize> {
        string_end(self.whole.text.as_bytes(), quote).ok_or_else(|| {
            Error::input("a string has no closing quote")
                .with_label(self.piece(quote, quote + 1).span(), "opened here")
        })
    }

    pub fn peek(&self) -> Result<Token<'t>> {
        { *self }.take()
    }

    pub fn starts_with(&self, byte: u8) -> bool {
        self.whole.text.as_bytes().get(self.after_trivia()) == Some(&byte)
    }

    pub fn is_done(&self) -> bool {
        self.after_trivia() == self.whole.text.len()
    }

    /// Takes the next token if it is `token`.
    pub fn eat(&mut self, token: &str) -> bool {
        let start = self.after_trivia();
        let Some(rest) = self.whole.text.as_bytes()[start..].strip_prefix(token.as_bytes()) else {
            return false;
        };
        let goes_on = token.bytes().last().is_some_and(is_word_byte)
            && rest.first().copied().is_some_and(is_word_byte);
        if !goes_on {
            self.at = start + token.len();
        }
        !goes_on
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{token}`")))
        }
    }

    pub fn expected(&self, what: &str) -> Error {
        match self.peek() {
            Ok(found) if found.kind == Kind::End => {
                Error::input(format!("expected {what}, but the text ends"))
                    .with_label(self.offset()..self.offset(), "here")
            }
            Ok(found) => Error::input(format!("expected {what}"))
                .with_label(found.piece.span(), "found this"),
            Err(error) => error,
        }
    }

    /// Takes the next token, which opens a bracket, and all up to its partner.
    pub fn group(&mut self) -> Result<Piece<'t>> {
        let bytes = self.whole.text.as_bytes();
        let start = self.after_trivia();
        if !matches!(bytes.get(start), Some(b'(' | b'[' | b'{' | b'<')) {
            return Err(self.expected("a bracket"));
        }
        // Inside other brackets `<` and `>` may be comparisons, so they count only at the outermost
        // level.
        let mut brackets = 0_usize;
        let mut angles = 0_usize;
        let mut at = start;
        while let Some(&byte) = bytes.get(at) {
            at += 1;
            match byte {
                b'(' | b'[' | b'{' => brackets += 1,
                b'<' if brackets == 0 => angles += 1,
                b')' | b']' | b'}' if brackets == 0 => break,
                b')' | b']' | b'}' => brackets -= 1,
                b'>' if brackets == 0 && bytes[at - 2] != b'-' => angles -= 1,
                b'"' => at = self.string_end(at - 1)?,
                b'/' if bytes.get(at) == Some(&b'/') => at = line_end(bytes, at),
                _ => continue,
            }
            if brackets == 0 && angles == 0 {
                self.at = at;
                return Ok(self.piece(start, at));
            }
        }
        Err(Error::input("a bracket is never closed")
            .with_label(self.piece(start, start + 1).span(), "opened here"))
    }

    /// Takes everything up to the next comma or closing bracket at this level.
    pub fn item(&mut self) -> Result<Piece<'t>> {
        let start = self.next_offset();
        loop {
            match self.whole.text.as_bytes().get(self.after_trivia()) {
                None | Some(b',' | b')' | b']' | b'}' | b'>') => break,
                Some(b'(' | b'[' | b'{' | b'<') => self.group().map(drop)?,
                _ => self.take().map(drop)?,
            }
        }
        if self.offset() <= start {
            Err(self.expected("a value"))
        } else {
            Ok(self.since(start))
        }
    }

    /// Reads `open`, items with commas between them, and `close`.
    pub fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }
}

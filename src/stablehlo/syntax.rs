//! Terse reading of attributes and types, on the tokens of [`scan::Lexer`]. What does not fit gives
//! `None`.

use std::borrow::Cow;

use super::scan::{self, Kind, Lexer, Piece};

/// A position in MLIR text that steps over comments, strings and balanced brackets.
#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    text: &'t str,
    pub at: usize,
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t str, at: usize) -> Self {
        Self { text, at }
    }

    /// What follows any white space and comments, which are skipped.
    pub fn rest(&mut self) -> &'t str {
        self.at = Lexer::at(self.text, self.at).next_offset();
        &self.text[self.at..]
    }

    pub fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected);
        self.at += if found { expected.len() } else { 0 };
        found
    }

    pub fn expect(&mut self, expected: &str) -> Option<()> {
        self.eat(expected).then_some(())
    }

    /// A name, a number or a string, with its sigil; or a bracketed group; or one other character.
    pub fn item(&mut self) -> Option<&'t str> {
        let rest = self.rest();
        let length = match rest.as_bytes().first()? {
            b'(' | b'[' | b'{' | b'<' => group_length(rest)?,
            _ => token_length(rest)?,
        };
        self.at += length;
        Some(&rest[..length])
    }

    /// The inside of the group that opens here with `open`.
    pub fn group(&mut self, open: char) -> Option<&'t str> {
        let group = self.rest().starts_with(open).then(|| self.item())??;
        Some(&group[1..group.len() - 1])
    }

    /// A name with the `<...>` that may be attached to it, as types are written.
    pub fn term(&mut self) -> Option<&'t str> {
        self.rest();
        let start = self.at;
        self.item()?;
        if self.text[self.at..].starts_with('<') {
            self.item()?;
        }
        Some(&self.text[start..self.at])
    }
}

/// A sign stays with its number, and `<=` and `>=` are no brackets.
fn token_length(text: &str) -> Option<usize> {
    let mut lexer = Lexer::at(text, 0);
    let first = lexer
        .take()
        .ok()
        .filter(|token| token.kind != Kind::End)?
        .piece
        .text;
    let is_joined = match (first, text.as_bytes().get(first.len())) {
        ("-", Some(next)) => next.is_ascii_alphanumeric(),
        ("<" | ">", Some(next)) => *next == b'=',
        _ => false,
    };
    if is_joined {
        lexer.take().ok()?;
    }
    Some(lexer.offset())
}

/// Every token with its offset, brackets one by one. An unclosed string ends the list.
pub fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut cursor = Cursor::new(text, 0);
    std::iter::from_fn(move || {
        let rest = cursor.rest();
        let token = (cursor.at, &rest[..token_length(rest)?]);
        cursor.at += token.1.len();
        Some(token)
    })
}

/// How a token changes the depth of brackets.
pub fn nesting(token: &str) -> isize {
    match token {
        "(" | "[" | "{" | "<" => 1,
        ")" | "]" | "}" | ">" => -1,
        _ => 0,
    }
}

fn group_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    let mut closes = |token| {
        depth += nesting(token);
        depth == 0
    };
    tokens(text)
        .find(|(_, token)| closes(token))
        .map(|(at, token)| at + token.len())
}

/// Splits at the commas outside brackets and strings.
pub fn split(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    for (at, token) in tokens(text) {
        depth += nesting(token);
        if depth == 0 && token == "," {
            parts.push(text[start..at].trim());
            start = at + 1;
        }
    }
    parts.extend(Some(text[start..].trim()).filter(|last| !last.is_empty()));
    parts
}

/// The `name = value` pairs of a list. A name alone has an empty value.
pub fn entries(text: &str) -> Vec<(&str, &str)> {
    let entry = |part| {
        let mut cursor = Cursor::new(part, 0);
        let name = cursor.item()?;
        cursor.eat("=");
        Some((name, cursor.rest()))
    };
    split(text).into_iter().filter_map(entry).collect()
}

/// The bytes of a string literal; other text is kept as it is.
pub fn unquote(text: &str) -> Vec<u8> {
    scan::unquote(Piece { text, start: 0 }).map_or_else(|_| text.into(), Cow::into_owned)
}

pub fn unquote_text(text: &str) -> String {
    String::from_utf8_lossy(&unquote(text)).into_owned()
}

pub fn quote(bytes: impl AsRef<[u8]>) -> String {
    scan::quote(bytes.as_ref())
}

pub fn join<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

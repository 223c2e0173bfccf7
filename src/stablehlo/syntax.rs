//! The bracket and string structure of MLIR text.

use std::borrow::Cow;

use super::scan::{self, Piece};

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
        loop {
            let rest = self.text[self.at..].trim_start();
            self.at = self.text.len() - rest.len();
            if !rest.starts_with("//") {
                return rest;
            }
            self.at += rest.find('\n').unwrap_or(rest.len());
        }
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

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$".contains(&byte)
}

fn token_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let name_from = |start: usize| start + bytes[start..].iter().take_while(|&&byte| is_name_byte(byte)).count();
    Some(match bytes {
        [b'"', ..] => {
            let mut at = 1;
            loop {
                at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
                if bytes[at] == b'"' {
                    break at + 1;
                }
                at += 2;
            }
        }
        [b'@', b'"', ..] => 1 + token_length(&text[1..])?,
        [b'-', b'>', ..] | [b'<' | b'>', b'=', ..] => 2,
        [b'/', b'/', ..] => text.find('\n').unwrap_or(text.len()),
        [b'%', ..] => 1 + bytes[1..].iter().take_while(|&&byte| is_name_byte(byte) || b"#-".contains(&byte)).count(),
        [b'#' | b'@' | b'!' | b'^' | b'-', ..] => name_from(1),
        [first, ..] if is_name_byte(*first) => name_from(0),
        _ => text.chars().next()?.len_utf8(),
    })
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
    tokens(text).find(|(_, token)| closes(token)).map(|(at, token)| at + token.len())
}

/// Splits at the commas outside brackets and strings.
pub fn split(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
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
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

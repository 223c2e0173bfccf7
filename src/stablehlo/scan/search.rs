//! Finds words in a large text without reading every token.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::lexer::{is_word_byte, string_end};
use super::{DEEPEST_NESTING, Kind, Lexer, Piece};

/// Each offset at which `needle` is code. A string that starts with it counts, since
/// that is how the generic form names an op; one that merely mentions it does not.
pub fn find_outside_strings<'t>(
    text: &'t str,
    needle: &'t str,
) -> impl Iterator<Item = usize> + 't {
    let mut lines = Lines::new(text);
    memchr::memmem::find_iter(text.as_bytes(), needle.as_bytes())
        .filter(move |&at| lines.is_code(at))
}

/// Where each op whose name ends in `suffix` starts, in pretty or generic form.
pub(super) fn find_ops<'t>(text: &'t str, suffix: &'t str) -> impl Iterator<Item = usize> + 't {
    let bytes = text.as_bytes();
    let mut lines = Lines::new(text);
    let mut seen = 0;
    memchr::memmem::find_iter(bytes, suffix.as_bytes()).filter_map(move |at| {
        if at < seen {
            return None;
        }
        let start = at
            - bytes[..at]
                .iter()
                .rev()
                .take_while(|&&byte| is_word_byte(byte))
                .count();
        seen = at
            + bytes[at..]
                .iter()
                .take_while(|&&byte| is_word_byte(byte))
                .count();
        match bytes[..start].last() {
            _ if !lines.is_code(start) => None,
            Some(b'@' | b'%' | b'#' | b'!' | b'^') => None,
            Some(b'"') => Some(start - 1),
            _ => Some(start),
        }
    })
}

/// Strings and comments end with their line, so the start of a line tells all about it.
struct Lines<'t> {
    bytes: &'t [u8],
    /// Everything before this is classified, and it lies outside strings and comments.
    known: usize,
}

impl<'t> Lines<'t> {
    fn new(text: &'t str) -> Self {
        Self {
            bytes: text.as_bytes(),
            known: 0,
        }
    }

    /// Offsets must come in order.
    fn is_code(&mut self, at: usize) -> bool {
        let bytes = self.bytes;
        let Some(unknown) = bytes.get(self.known..at) else {
            return false;
        };
        self.known += memchr::memrchr(b'\n', unknown).unwrap_or(0);
        let line_end = |from: usize| {
            memchr::memchr(b'\n', &bytes[from..]).map_or(bytes.len(), |length| from + length)
        };
        while let Some(length) = memchr::memchr2(b'"', b'/', &bytes[self.known..at]) {
            let found = self.known + length;
            self.known = match bytes[found..] {
                [b'"', ..] => string_end(bytes, found).unwrap_or_else(|| line_end(found)),
                [b'/', b'/', ..] => line_end(found),
                _ => found + 1,
            };
            if self.known > at {
                return bytes[found] == b'"' && found + 1 == at;
            }
        }
        self.known = at;
        true
    }
}

/// The `#name = value` and `!name = type` lines of a file, read on first need.
pub struct Aliases<'t> {
    text: &'t str,
    definitions: OnceLock<FxHashMap<&'t str, Piece<'t>>>,
}

impl<'t> Aliases<'t> {
    pub fn new(text: &'t str) -> Self {
        Self {
            text,
            definitions: OnceLock::new(),
        }
    }

    /// What `piece` stands for: itself, unless it is the name of an alias.
    pub fn resolve(&self, mut piece: Piece<'t>) -> Piece<'t> {
        for _ in 0..DEEPEST_NESTING {
            let is_alias = piece.text.starts_with(['#', '!']) && !piece.text.contains(['.', '<']);
            match is_alias
                .then(|| self.definitions.get_or_init(|| self.read()).get(piece.text))
                .flatten()
            {
                Some(&definition) => piece = definition,
                None => break,
            }
        }
        piece
    }

    /// What an alias finally stands for.
    pub fn definition(&self, name: &str) -> Option<Piece<'t>> {
        self.definitions
            .get_or_init(|| self.read())
            .get(name)
            .map(|&piece| self.resolve(piece))
    }

    fn read(&self) -> FxHashMap<&'t str, Piece<'t>> {
        let definition = |line: &str| {
            let mut lexer = Lexer::at(self.text, line.as_ptr().addr() - self.text.as_ptr().addr());
            let name = lexer.take().ok()?.piece.text;
            lexer.eat("=").then_some(())?;
            let start = lexer.next_offset();
            loop {
                lexer.eat("-");
                let is_group =
                    |lexer: &Lexer<'_>| b"([{<".iter().any(|&open| lexer.starts_with(open));
                if !is_group(&lexer) && lexer.take().ok()?.kind == Kind::End {
                    return None;
                }
                if is_group(&lexer) {
                    lexer.group().ok()?;
                }
                if !lexer.eat(":") {
                    return Some((name, lexer.since(start)));
                }
            }
        };
        self.text
            .lines()
            .filter(|line| line.trim_start().starts_with(['#', '!']))
            .filter_map(definition)
            .collect()
    }
}

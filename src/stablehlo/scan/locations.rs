//! The files and lines in an op's location.

use std::borrow::Cow;

use super::{Aliases, Kind, Lexer, strings};

/// Those of the `loc(...)` that follows `offset`, the innermost call first.
pub fn places_after<'t>(
    text: &'t str,
    offset: usize,
    aliases: &Aliases<'t>,
) -> Vec<(Cow<'t, str>, i32)> {
    /// It ends a circle of aliases, and a tree of them that doubles at each step.
    const MOST_TOKENS: usize = 20_000;
    let mut after = Lexer::at(text, offset);
    let location = after.eat("loc").then(|| after.group().ok()).flatten();
    let mut open: Vec<Lexer<'t>> = location.map(Lexer::new).into_iter().collect();
    let mut places = Vec::new();
    for _ in 0..MOST_TOKENS {
        let Some(lexer) = open.last_mut() else { break };
        let Some(token) = lexer.take().ok().filter(|token| token.kind != Kind::End) else {
            open.pop();
            continue;
        };
        if token.piece.text.starts_with('#') {
            open.extend(aliases.definition(token.piece.text).map(Lexer::new));
        } else if token.piece.text.starts_with('"') && lexer.eat(":") {
            let line = lexer
                .take()
                .ok()
                .and_then(|line| line.piece.text.parse().ok());
            places.extend(strings::name(token.piece).ok().zip(line));
        }
    }
    places
}

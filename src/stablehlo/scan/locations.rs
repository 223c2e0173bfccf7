//! The files and lines in an op's location.

use std::borrow::Cow;

use super::{Aliases, Kind, Lexer, find_outside_strings, functions, strings};

type Place<'t> = (Cow<'t, str>, i32);

/// The call stack of the op that ends at `offset`, the innermost place first. A location has only
/// the frames inside the op's function, so that of a call to the function comes next.
pub fn call_stack<'t>(text: &'t str, mut offset: usize, aliases: &Aliases<'t>) -> Vec<Place<'t>> {
    let all: Vec<_> = functions(text).map_while(Result::ok).collect();
    let mut stack = Vec::new();
    // No chain of calls is longer, unless it is a circle.
    for _ in 0..all.len() {
        stack.extend(places_after(text, offset, aliases));
        let Some(function) = all.iter().rfind(|function| function.start < offset) else {
            break;
        };
        let call = format!("call {}(", function.name_piece.text);
        let line = find_outside_strings(text, &call).next().and_then(|at| {
            let line = text[at..].lines().next()?;
            Some(at + line.rfind(" loc(").unwrap_or(line.len()))
        });
        let Some(call_end) = line else { break };
        offset = call_end;
    }
    stack
}

/// Those of the `loc(...)` that follows `offset`.
fn places_after<'t>(text: &'t str, offset: usize, aliases: &Aliases<'t>) -> Vec<Place<'t>> {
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

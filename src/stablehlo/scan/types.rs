//! Steps over types. [`crate::stablehlo::Type`] reads them.

use super::{Kind, Lexer, Piece};
use crate::support::error::Result;

/// Takes one type without looking inside it.
pub(super) fn read<'t>(lexer: &mut Lexer<'t>) -> Result<Piece<'t>> {
    let before = *lexer;
    let name = lexer.take()?;
    if !matches!(name.kind, Kind::Word | Kind::Sigil) {
        return Err(before.expected("a type"));
    }
    if lexer.starts_with(b'<') {
        lexer.group()?;
    }
    Ok(lexer.since(name.piece.start))
}

/// Takes `(a, b) -> c`, and gives the two sides.
pub(super) fn read_function<'t>(lexer: &mut Lexer<'t>) -> Result<(Vec<Piece<'t>>, Vec<Piece<'t>>)> {
    let arguments = lexer.list("(", ")", read)?;
    lexer.expect("->")?;
    let results = if lexer.starts_with(b'(') {
        lexer.list("(", ")", read)?
    } else {
        vec![read(lexer)?]
    };
    Ok((arguments, results))
}

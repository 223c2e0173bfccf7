//! The types that cross a program's boundary: tensors, tokens and tuples.

use super::{DEEPEST_NESTING, Kind, Lexer, Piece};
use crate::support::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type<'t> {
    /// A ranked tensor, or a memref, which StableHLO uses for buffers.
    Tensor {
        /// `None` is a dynamic dimension.
        dimensions: Vec<Option<i64>>,
        /// As written: `f32`, `ui8`, `complex<f64>`, `!quant.uniform<...>`.
        element: &'t str,
        /// What follows the comma, such as `#stablehlo.bounds<4, ?>`.
        encoding: Option<Piece<'t>>,
    },
    Token,
    Tuple(Vec<Type<'t>>),
    /// An alias, an unranked tensor, or a type of another dialect.
    Other(Piece<'t>),
}

impl<'t> Type<'t> {
    pub fn parse(piece: Piece<'t>) -> Result<Self> {
        Self::nested(piece, 0)
    }

    fn nested(piece: Piece<'t>, depth: usize) -> Result<Self> {
        if depth > DEEPEST_NESTING {
            return Err(Error::input(format!("tuples are nested more than {DEEPEST_NESTING} deep"))
                .with_label(piece.start..piece.start, "the limit is passed here"));
        }
        let mut lexer = Lexer::new(piece);
        match lexer.take()?.piece.text {
            "!stablehlo.token" | "!mhlo.token" => Ok(Self::Token),
            "tuple" => lexer.list("<", ">", |lexer| Self::nested(read(lexer)?, depth + 1)).map(Self::Tuple),
            "tensor" | "memref" => match lexer.list("<", ">", Lexer::item)?[..] {
                [shape, ref rest @ ..] if !shape.text.starts_with('*') => Self::tensor(shape, rest.first().copied()),
                _ => Ok(Self::Other(piece)),
            },
            _ => Ok(Self::Other(piece)),
        }
    }

    fn tensor(shape: Piece<'t>, encoding: Option<Piece<'t>>) -> Result<Self> {
        let (mut dimensions, mut element) = (Vec::new(), shape.text);
        while element.starts_with(|first: char| first == '?' || first.is_ascii_digit()) {
            let malformed = || Error::input("a tensor's shape is malformed").with_label(shape.span(), "this one");
            let (size, rest) = element.split_once('x').ok_or_else(malformed)?;
            dimensions.push(match size.trim() {
                "?" => None,
                digits => Some(digits.parse().map_err(|_| malformed())?),
            });
            element = rest.trim_start();
        }
        Ok(Self::Tensor { dimensions, element, encoding })
    }
}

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
    let results = if lexer.starts_with(b'(') { lexer.list("(", ")", read)? } else { vec![read(lexer)?] };
    Ok((arguments, results))
}

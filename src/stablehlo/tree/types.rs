//! MLIR types, and their element types' names in HLO.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::hlo::ElementType;
use crate::stablehlo::scan::{DEEPEST_NESTING, Piece};
use crate::stablehlo::syntax::{self, Cursor, join};
use crate::support::error::{Error, Result};

/// The size of a `?` dimension.
pub const DYNAMIC: i64 = i64::MIN;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Tensor(TensorType),
    Tuple(Vec<Type>),
    Token,
    Function(Vec<Type>, Vec<Type>),
    /// A scalar, or a type whose structure does not matter here, as MLIR prints it.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorType {
    pub dims: Vec<i64>,
    pub element: String,
    /// Empty, or for each dimension its upper bound or [`DYNAMIC`].
    pub bounds: Vec<i64>,
}

impl TensorType {
    pub fn new(dims: impl Into<Vec<i64>>, element: &str) -> Self {
        Self {
            dims: dims.into(),
            element: element.to_owned(),
            bounds: Vec::new(),
        }
    }

    /// `None` when a dimension is dynamic or the product overflows.
    pub fn element_count(&self) -> Option<usize> {
        self.dims.iter().try_fold(1usize, |count, &size| {
            count.checked_mul(size.try_into().ok()?)
        })
    }

    /// The dimensions as they start a tensor type: `2x?x`.
    pub fn shape_prefix(&self) -> String {
        self.dims
            .iter()
            .map(|&size| size_text(size) + "x")
            .collect()
    }

    fn bounds_text(&self) -> String {
        join(self.bounds.iter().map(|&bound| size_text(bound)))
    }

    pub fn parse(inside: &str) -> Option<Self> {
        let parts = syntax::split(inside);
        let mut element = *parts.first()?;
        let mut dims = Vec::new();
        while let Some((size, rest)) = element
            .split_once('x')
            .and_then(|(size, rest)| Some((parse_size(size)?, rest)))
        {
            dims.push(size);
            element = rest.trim_start();
        }
        let bounds = match parts.get(1) {
            Some(encoding) => inside_of(encoding, "#stablehlo.bounds")?
                .split(',')
                .map(parse_size)
                .collect::<Option<_>>()?,
            None => Vec::new(),
        };
        (!element.starts_with('*')).then(|| Self {
            dims,
            element: element.to_owned(),
            bounds,
        })
    }
}

fn size_text(size: i64) -> String {
    if size == DYNAMIC {
        "?".to_owned()
    } else {
        size.to_string()
    }
}

fn parse_size(text: &str) -> Option<i64> {
    if text.trim() == "?" {
        Some(DYNAMIC)
    } else {
        text.trim().parse().ok()
    }
}

fn inside_of<'t>(text: &'t str, name: &str) -> Option<&'t str> {
    text.strip_prefix(name)?
        .trim_start()
        .strip_prefix('<')?
        .strip_suffix('>')
}

impl Type {
    /// Reads a type of the user's text, which may be nested without end.
    pub fn read(piece: Piece<'_>) -> Result<Self> {
        let mut depth = 0;
        for (at, token) in syntax::tokens(piece.text) {
            depth += syntax::nesting(token);
            if depth > DEEPEST_NESTING as isize {
                let error = Error::input(format!(
                    "tuples are nested more than {DEEPEST_NESTING} deep"
                ));
                return Err(error.with_label(
                    piece.start + at..piece.start + at,
                    "the limit is passed here",
                ));
            }
        }
        Ok(Self::parse(
            &piece.text.replace("!mhlo.token", "!stablehlo.token"),
        ))
    }

    /// Reads what MLIR prints.
    pub fn parse(text: &str) -> Self {
        let list = |text| {
            syntax::split(text)
                .into_iter()
                .map(Self::parse)
                .collect::<Vec<_>>()
        };
        let function = || {
            let mut cursor = Cursor::new(text, 0);
            let inputs = cursor.group('(')?;
            cursor.expect("->")?;
            Some(Self::Function(
                list(inputs),
                list(cursor.group('(').unwrap_or_else(|| cursor.rest())),
            ))
        };
        (inside_of(text, "tensor")
            .and_then(TensorType::parse)
            .map(Self::Tensor))
        .or_else(|| inside_of(text, "tuple").map(|inside| Self::Tuple(list(inside))))
        .or_else(|| (text == "!stablehlo.token").then_some(Self::Token))
        .or_else(function)
        .unwrap_or_else(|| Self::Other(text.to_owned()))
    }

    pub fn tensor(dims: impl Into<Vec<i64>>, element: &str) -> Self {
        Self::Tensor(TensorType::new(dims, element))
    }

    pub fn as_tensor(&self) -> Option<&TensorType> {
        if let Self::Tensor(tensor) = self {
            Some(tensor)
        } else {
            None
        }
    }

    /// Empty for what is no tensor.
    pub fn dims(&self) -> &[i64] {
        self.as_tensor().map_or(&[], |tensor| &tensor.dims)
    }

    /// Whether it has a `?` with no bound.
    pub fn is_symbolic(&self) -> bool {
        match self {
            Self::Tensor(TensorType { dims, bounds, .. }) => {
                let unbounded =
                    |index: usize| bounds.get(index).is_none_or(|&bound| bound == DYNAMIC);
                dims.iter()
                    .enumerate()
                    .any(|(index, &size)| size == DYNAMIC && unbounded(index))
            }
            Self::Tuple(types) => types.iter().any(Self::is_symbolic),
            _ => false,
        }
    }
}

impl Display for TensorType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "tensor<{}{}", self.shape_prefix(), self.element)?;
        if !self.bounds.is_empty() {
            write!(out, ", #stablehlo.bounds<{}>", self.bounds_text())?;
        }
        out.write_str(">")
    }
}

impl Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(tensor) => tensor.fmt(out),
            Self::Tuple(types) => write!(out, "tuple<{}>", join(types)),
            Self::Token => out.write_str("!stablehlo.token"),
            Self::Function(inputs, results) if results.len() == 1 => {
                write!(out, "({}) -> {}", join(inputs), results[0])
            }
            Self::Function(inputs, results) => {
                write!(out, "({}) -> ({})", join(inputs), join(results))
            }
            Self::Other(text) => out.write_str(text),
        }
    }
}

/// The HLO type that stores an MLIR element type; `index` is stored as `s64`.
pub fn element_type(name: &str) -> Option<ElementType> {
    ElementType::from_mlir_name(if name == "index" { "i64" } else { name })
}

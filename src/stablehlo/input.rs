//! What MLIR is given to parse, and the way from its positions back to the user's text.

use std::borrow::Cow;
use std::ops::Range;

use super::scan::Edits;
use super::syntax::{self, Cursor};
use super::tree::{Location, MlirModule, Op, Span};
use super::{check_nesting, dialects, masks, newer, sdy};
use crate::support::error::Result;

/// A line and a column in bytes, both from 1.
pub type Position = (usize, usize);

/// No parser gives this column, so it marks a line number that is really an offset.
const OFFSET_COLUMN: usize = 0;

pub enum Input<'s> {
    Text(Text<'s>),
    Bytecode(&'s [u8]),
}

pub struct Text<'s> {
    /// The user's text; `None` for text made here, into which no error can point.
    original: Option<Cow<'s, str>>,
    edits: Edits,
    edited: String,
    line_starts: Vec<usize>,
}

impl<'s> Input<'s> {
    pub fn text(text: impl Into<Cow<'s, str>>) -> Result<Self> {
        let text = text.into();
        check_nesting(&text)?;
        let edits = for_library(&text)?;
        let edited = edits.apply(&text);
        let line_starts = std::iter::once(0)
            .chain(memchr::memchr_iter(b'\n', edited.as_bytes()).map(|at| at + 1))
            .collect();
        Ok(Self::Text(Text {
            original: Some(text),
            edits,
            edited,
            line_starts,
        }))
    }

    pub fn generated(text: &str) -> Result<Self> {
        Ok(Self::verbatim(for_library(text)?.apply(text)))
    }

    /// Generated text that goes into a file as it is, so it must not get the stand-ins for `sdy`.
    pub fn verbatim(text: String) -> Self {
        Self::Text(Text {
            original: None,
            edits: Edits::default(),
            edited: text,
            line_starts: Vec::new(),
        })
    }

    /// Runs `job` on a module's text. If it fails, it runs again with each op's offset for
    /// its location, so that the error points into the text that the module was made from.
    pub fn with_module<T>(mut module: MlirModule, job: impl Fn(&Input) -> Result<T>) -> Result<T> {
        job(&Input::generated(&module.to_string())?).map_err(|error| {
            let mut ops = std::mem::take(&mut module.ops);
            locate_by_offset(&mut ops, &mut module);
            module.ops = ops;
            Input::generated(&module.to_string())
                .and_then(|input| job(&input))
                .err()
                .unwrap_or(error)
        })
    }

    /// Runs `job`. An op's own `loc(...)` hides its place in the file, so a job whose
    /// error has no place runs again on the text without them.
    pub fn placing_errors<T>(&self, job: impl Fn(&Input) -> Result<T>) -> Result<T> {
        job(self).map_err(|error| match self {
            Self::Text(Text {
                original: Some(text),
                ..
            }) if error.labels().is_empty() && self.has_locations() => {
                let placed = Input::text(blank_locations(text))
                    .and_then(|input| job(&input))
                    .err();
                placed
                    .filter(|placed| !placed.labels().is_empty())
                    .unwrap_or(error)
            }
            _ => error,
        })
    }

    pub fn has_locations(&self) -> bool {
        match self {
            Self::Text(text) => {
                text.edited.contains("loc(") && locations(&text.edited).next().is_some()
            }
            Self::Bytecode(_) => true,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.edited.as_bytes(),
            Self::Bytecode(bytes) => bytes,
        }
    }

    #[cfg(feature = "mlir")]
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(&text.edited),
            Self::Bytecode(_) => None,
        }
    }

    /// The offset in the user's text of a position in [`Input::bytes`].
    pub fn offset(&self, (line, column): Position) -> Option<usize> {
        let Self::Text(text) = self else { return None };
        if column == OFFSET_COLUMN && text.original.is_none() {
            return Some(line);
        }
        Some(
            text.edits.original_offset(
                text.line_starts.get(line.checked_sub(1)?)? + column.checked_sub(1)?,
            ),
        )
    }

    /// The token there.
    pub fn span(&self, position: Position) -> Option<Range<usize>> {
        let start = self.offset(position)?;
        let Self::Text(Text {
            original: Some(text),
            ..
        }) = self
        else {
            return Some(start..start + 1);
        };
        let token = text
            .get(start..)
            .and_then(|rest| syntax::tokens(rest).next())
            .filter(|&(at, _)| at == 0);
        Some(start..start + token.map_or(1, |(_, token)| token.len()))
    }
}

/// The edits that make text readable for the MLIR library.
fn for_library(text: &str) -> Result<Edits> {
    let mut edits = sdy::forms::to_generic(text)?;
    dialects::to_stablehlo(text, &mut edits);
    newer::to_stand_ins(text, &mut edits)?;
    masks::spell_out(text, true, &mut edits);
    Ok(edits)
}

/// The spans of `loc(...)` after ops and arguments; aliases' definitions follow an `=`.
fn locations(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut previous = "";
    syntax::tokens(text).filter_map(move |(at, token)| {
        let is_trailing = std::mem::replace(&mut previous, token) != "=" && token == "loc";
        let mut cursor = Cursor::new(text, at + token.len());
        is_trailing.then(|| cursor.group('(').map(|_| at..cursor.at))?
    })
}

fn blank_locations(text: &str) -> String {
    let mut edits = Edits::default();
    locations(text).for_each(|span| edits.replace(span.clone(), " ".repeat(span.len())));
    edits.apply(text)
}

fn locate_by_offset(ops: &mut [Op], module: &mut MlirModule) {
    for op in ops {
        let line = op.offset.map(|offset| offset as u32);
        let column = OFFSET_COLUMN as u32;
        let span = line.map(|line| Span {
            file: String::new(),
            line,
            column,
            end_line: line,
            end_column: column,
        });
        op.location = span.and_then(|span| module.add_location(Location::File(span)));
        op.regions
            .iter_mut()
            .for_each(|region| locate_by_offset(&mut region.ops, module));
    }
}

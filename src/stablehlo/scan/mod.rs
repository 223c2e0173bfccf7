//! A view of MLIR text that needs no MLIR: signatures, module attributes and custom calls.
//!
//! Invariant: nothing is copied or normalized. Everything found is a span of the
//! caller's text, so an edit changes those bytes only, in any mix of dialects.
//! Invariant: nesting costs no stack beyond [`DEEPEST_NESTING`].

mod attributes;
mod calls;
mod edits;
mod functions;
mod lexer;
mod locations;
mod search;
mod strings;
mod types;

pub use attributes::{Attribute, Dictionary, list_items};
pub use calls::{CustomCall, custom_calls};
pub use edits::Edits;
pub use functions::{
    Declaration, Function, entry_function, functions, module_attributes, module_name,
};
pub use lexer::{Kind, Lexer};
pub use locations::call_stack;
pub use search::{Aliases, find_outside_strings};
pub use strings::{quote, symbol, unquote};

/// The most tuples, or dictionaries, that may lie inside one another.
pub const DEEPEST_NESTING: usize = 100;

/// A piece of the scanned text, and where it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<'t> {
    pub text: &'t str,
    pub start: usize,
}

impl Piece<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn span(&self) -> std::ops::Range<usize> {
        self.start..self.end()
    }
}

#[cfg(test)]
mod tests;

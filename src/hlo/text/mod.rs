//! HLO text, in and out.
//!
//! Invariant: only syntax and names are checked here. Shapes are the
//! verifier's job, so an ill-typed module can still be printed.
//! Invariant: no file access; callers hand in the text.

mod read;
mod write;

pub use super::quoting::{Quoted, unescape};
pub use read::skim::{AttributeSpans, InstructionSpans, find_instructions};
pub use read::{parse, parse_literal, parse_recovering, parse_shape, parse_sharding};
pub(super) use read::{parse_header, parse_unknown_attribute, parse_value};
pub(super) use write::debug_tables_text;
pub use write::{PrintOptions, attribute_text, instruction_text, losses, print, print_with};

use super::Attr;

/// XLA's name for the computation that async sugar stands for.
const WRAPPED_NAME: &str = "async_wrapped";

/// What async sugar gives to both the start and the wrapped instruction.
const SHARED_WITH_WRAPPED: [Attr; 5] = [
    Attr::Metadata,
    Attr::Origin,
    Attr::BackendConfig,
    Attr::FrontendAttributes,
    Attr::Statistics,
];

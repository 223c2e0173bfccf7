//! A module as JSON, for scripts. Plain values are JSON's own; the others are strings of HLO text.
//! `docs/modules.md` has the schema.
//!
//! Invariant: reading what was written gives the same module, apart from names that clashed.
//! Invariant: as in text, only syntax and names are checked here.

mod read;
mod schema;
mod write;

pub use read::from_json;
pub use write::to_json;

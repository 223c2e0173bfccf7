//! Converts between StableHLO and HLO. One table of twins drives both directions.
//!
//! Invariant: what has no counterpart is an error that names it; nothing that changes a result is dropped.

mod attrs;
mod export;
mod import;
mod shapes;
mod twins;

pub use export::export;
pub use import::{import, needs_expanding};
pub use shapes::shape_of;

//! Converts between StableHLO and HLO. One table of counterparts drives both directions.
//!
//! Invariant: what has no counterpart is an error that names it; nothing that changes a result is
//! dropped.

mod attrs;
mod counterparts;
mod export;
mod import;
mod shapes;

pub(super) use counterparts::Counterpart;
pub use export::export;
pub use import::{import, needs_expanding};
pub use shapes::shape_of;

//! Follows a wrong result back to the instruction that causes it, into loops, branches and fusions.
//!
//! `frames` computes any value of a run, `search` decides which to look at, and `culprit` tells
//! what was found. `element`, `factorization`, `focus` and `masks` serve the search for a NaN or an
//! infinity.

mod culprit;
mod element;
mod factorization;
mod focus;
mod frames;
mod masks;
mod region;
mod search;
mod symptom;

pub use culprit::Culprit;
pub use frames::Tracer;
pub use symptom::Symptom;

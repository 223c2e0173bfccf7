//! Follows a wrong result back to the instruction that causes it, into loops, branches and fusions.
//!
//! `frames` computes any value of a run, `search` decides which to look at, and `culprit` tells
//! what was found.

mod culprit;
mod frames;
mod region;
mod search;
mod symptom;

pub use culprit::Culprit;
pub use frames::Tracer;
pub use symptom::Symptom;

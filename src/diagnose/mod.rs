//! What runs a program many times to answer a question about it.

pub mod bench;
pub mod bisect;
pub mod by_function;
pub mod checked_run;
pub mod checks;
pub mod compare;
mod equivalence;
mod evidence;
pub mod expected;
pub mod experiment;
pub mod largest;
pub mod memory;
pub mod pairing;
pub mod precision;
pub mod profile;
pub mod proof;
pub mod reduce;
mod reference;
pub mod speedup;
pub mod time;
pub mod trace;
pub mod transform;
pub mod trial;
pub mod tune;

use equivalence::Equivalence;
pub use evidence::require_evidence;
pub use reference::{Precision, Reference};

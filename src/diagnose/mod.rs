//! What runs a program many times to answer a question about it.

pub mod bench;
pub mod bisect;
pub mod checked_run;
pub mod checks;
pub mod compare;
mod equivalence;
pub mod expected;
pub mod memory;
pub mod profile;
pub mod proof;
pub mod reduce;
mod reference;
pub mod trace;
pub mod trial;
pub mod tune;

pub use equivalence::Equivalence;
pub use reference::{Precision, Reference};

use crate::tensor::Tensor;
use crate::worker;

/// NaNs match each other, so an agreement on nothing else shows nothing.
pub fn warn_if_all_nan(name: impl std::fmt::Display, agreed: &Tensor) {
    if agreed.is_all_nan() {
        worker::note(format!(
            "warning: {name} is all NaN on both sides, so their agreement shows nothing; try other inputs"
        ));
    }
}

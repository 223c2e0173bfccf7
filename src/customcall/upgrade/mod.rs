//! Moves the calls of kernels that jaxlib has dropped to today's targets, or to plain ops.
//!
//! `rules` says what a call becomes in any language, and `in_mlir` and `in_hlo` write that.
//!
//! Invariant: a result that today's kernel lacks is a workspace or a status of success, so it is 0.

mod in_hlo;
mod in_mlir;
mod rules;

pub use in_hlo::{upgrade_hlo_text, upgrade_module};
pub use in_mlir::upgrade_mlir;
pub use rules::{is_dropped, is_fft, is_trsm_with_factor, new_target};

/// Says whether a call of a dropped kernel is to move.
pub type Choice<'c> = &'c dyn Fn(&super::Call) -> bool;

//! The settings and services that a pass is given.

use std::time::Duration;

use crate::hlo::{CompId, InstrId, Module, verify};
use crate::support::error::Result;
use crate::tensor::Tensor;

/// Runs a module on inputs. Tuples are flattened on both sides.
pub type Evaluator<'a> = &'a dyn Fn(&Module, &[Tensor]) -> Result<Vec<Tensor>>;

/// What passes get from whoever runs them.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Rewrites may ignore NaNs, infinities, the sign of zero and rounding.
    pub fast_math: bool,
    /// The largest array, in bytes, that `constant-fold` computes.
    pub fold_limit: u64,
    pub verify: verify::Options,
    /// How long a program that is a pass may take.
    pub timeout: Option<Duration>,
    pub evaluate: Evaluator<'a>,
    /// Runs XLA's pass of this name, and gives the module if that changed it.
    pub run_xla: &'a dyn Fn(&str, &Module) -> Result<Option<Module>>,
    /// What `convert-type` is to leave alone.
    pub kept_types: &'a dyn Fn(&Module) -> Vec<(CompId, InstrId)>,
    /// Tells the user something.
    pub note: &'a dyn Fn(String),
}

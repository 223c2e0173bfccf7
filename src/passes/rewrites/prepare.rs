//! Brings a module to the form that rewrites match: no plain calls, no tuple that is only taken
//! apart again, and each expression once. Every step is exact.

use crate::hlo::Module;
use crate::passes::flatten_tuples::cancel_tuples;
use crate::passes::{algebraic, cse, dce, inline};
use crate::support::error::Result;

pub fn prepare(module: &mut Module) -> Result<()> {
    inline(module)?;
    tidy(module);
    Ok(())
}

pub(super) fn tidy(module: &mut Module) {
    while cancel_tuples(module)
        | algebraic::simplify(module, false)
        | cse::cse(module)
        | dce(module)
    {}
}

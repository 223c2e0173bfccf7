//! Rewrites that make a program faster than XLA leaves it. `speedup` measures them, and `lint`
//! reports where they fit.
//!
//! Invariant: a rewrite is valid for all finite inputs, within rounding, and never changes an
//! integer by its own logic. It never looks at what sample inputs hold.
//! Invariant: a rewrite takes a module that [`prepare`] has simplified, and keeps its signature.

mod attention;
mod cost;
mod prepare;
mod sites;

pub use attention::expand_attention;
pub use cost::{Processor, estimate};
pub use prepare::prepare;
pub use sites::{Site, Sites};

use crate::hlo::Module;

pub struct Rewrite {
    /// Its name as a pass, as a rule of `lint`, and in the report of `speedup`.
    pub name: &'static str,
    pub summary: &'static str,
    /// Where it can gain.
    pub processors: &'static [Processor],
    /// The values of [`Sites::setting`] that are worth measuring, the likeliest first. Empty when
    /// it has no setting.
    pub settings: &'static [u32],
    /// Whether its gain is sure enough for `lint` to report it unmeasured.
    pub is_lint: bool,
    run: fn(&mut Module, &mut Sites) -> bool,
}

/// In the order in which they are applied.
pub const REWRITES: &[Rewrite] = &[Rewrite {
    name: "attention",
    summary: "Compute attention in 16 bits, and its gradient, with cuDNN's fused kernels",
    processors: &[Processor::Cuda],
    settings: &[],
    is_lint: true,
    run: attention::run,
}];

impl Rewrite {
    /// Rewrites a prepared module, which stays prepared. `sites` gets what was done.
    pub fn apply(&self, module: &mut Module, sites: &mut Sites) -> bool {
        sites.start(self.name, module);
        let changed =
            super::rewrite::keeping_entry_layout(module, |module| (self.run)(module, sites));
        if changed {
            prepare::tidy(module);
        }
        changed
    }
}

//! Rewrites that make a program faster than XLA leaves it. `speedup` measures them, and `lint`
//! reports where they fit.
//!
//! Invariant: a rewrite is valid for all finite inputs, within rounding, and never changes an
//! integer by its own logic. It never looks at what sample inputs hold.
//! Invariant: a rewrite takes a module that [`prepare`] has simplified, and keeps its signature.

mod argmax;
mod attention;
mod axes;
mod barriers;
mod contractions;
mod convolutions;
mod cost;
mod demand;
mod emit;
mod loops;
mod pooling;
mod prepare;
mod sites;
mod slices;
mod small_matrices;
mod tiling;
mod top_k;

pub use attention::expand_attention;
pub use cost::{Processor, estimate, runs};
pub use prepare::prepare;
pub use sites::{Evaluate, Place, Site, Sites, places};

use crate::hlo::Module;
use crate::support::error::{Error, Result};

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

const ANY: &[Processor] = &[Processor::Cpu, Processor::Cuda];
const CPU: &[Processor] = &[Processor::Cpu];

/// In the order in which they are applied.
pub const REWRITES: &[Rewrite] = &[
    Rewrite {
        name: "attention",
        summary: "Compute attention in 16 bits, and its gradient, with cuDNN's fused kernels",
        processors: &[Processor::Cuda],
        settings: &[],
        is_lint: true,
        run: attention::run,
    },
    Rewrite {
        name: "slice-first",
        summary: "Compute only the part of a product that is used",
        processors: ANY,
        settings: &[],
        is_lint: true,
        run: slices::run,
    },
    Rewrite {
        name: "contraction-order",
        summary: "Order products, sums, gathers and one-hot arrays by cost",
        processors: ANY,
        settings: &[],
        is_lint: true,
        run: contractions::run,
    },
    Rewrite {
        name: "top-k",
        summary: "Replace a sort of which few elements are used (CPU)",
        processors: CPU,
        settings: &[],
        is_lint: true,
        run: top_k::run,
    },
    Rewrite {
        name: "loop-products",
        summary: "Move products out of loops, a weight's gradient too",
        processors: ANY,
        settings: &[],
        is_lint: false,
        run: loops::move_products,
    },
    Rewrite {
        name: "depthwise",
        summary: "Write depthwise convolutions as shifted products (CPU)",
        processors: CPU,
        settings: &[],
        is_lint: true,
        run: convolutions::expand_depthwise,
    },
    Rewrite {
        name: "convolution-groups",
        summary: "Compute a grouped convolution's gradient group by group (CPU)",
        processors: CPU,
        settings: &[],
        is_lint: true,
        run: convolutions::split_groups,
    },
    Rewrite {
        name: "convolution-axes",
        summary: "Order the axes of convolutions in loops (CPU)",
        processors: CPU,
        settings: &[],
        is_lint: true,
        run: convolutions::order_axes,
    },
    Rewrite {
        name: "pooling-gradient",
        summary: "Write max pooling's gradient as comparisons (CPU)",
        processors: CPU,
        settings: &[],
        is_lint: false,
        run: pooling::run,
    },
    Rewrite {
        name: "argmax",
        summary: "Find an extreme value first, and then its place (CPU)",
        processors: CPU,
        settings: &[],
        is_lint: false,
        run: argmax::run,
    },
    Rewrite {
        name: "small-matrices",
        summary: "Write out tiny solves (1) and products too (2) (CPU)",
        processors: CPU,
        settings: &[small_matrices::WITH_PRODUCTS, 1],
        is_lint: false,
        run: small_matrices::run,
    },
    Rewrite {
        name: "tile",
        summary: "Compute a large intermediate in tiles of N KiB (CPU)",
        processors: CPU,
        settings: &[4096, 1024],
        is_lint: false,
        run: tiling::run,
    },
    Rewrite {
        name: "store-once",
        summary: "Store a value that fusion would compute many times (CPU)",
        processors: CPU,
        settings: &[],
        is_lint: false,
        run: barriers::run,
    },
    Rewrite {
        name: "unroll",
        summary: "Run N steps of a loop in each trip",
        processors: ANY,
        settings: &[8, 32],
        is_lint: false,
        run: loops::unroll,
    },
];

impl Rewrite {
    pub fn named(name: &str) -> Result<&'static Self> {
        REWRITES
            .iter()
            .find(|each| each.name == name)
            .ok_or_else(|| {
                let names = Vec::from_iter(REWRITES.iter().map(|each| each.name));
                Error::usage(format!(
                    "there is no rewrite `{name}`; the rewrites are {}",
                    names.join(", ")
                ))
            })
    }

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

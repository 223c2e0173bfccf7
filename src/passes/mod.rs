//! Transformations of HLO modules, and the pipeline that runs them by name.
//!
//! Invariant: a pass takes a valid module, leaves it valid, and says whether it changed it.
//! Invariant: knows no format and no device; whoever runs a pipeline hands it an evaluator.

mod algebraic;
mod bound_loops;
mod build;
mod catalog;
mod constant_fold;
mod context;
mod convert_type;
mod cse;
mod dce;
mod effects;
mod external;
mod flatten_tuples;
mod inline;
mod kept_types;
pub mod lowering;
mod migrate_custom_calls;
mod names;
mod pattern;
mod pipeline;
pub mod reference;
mod rewrite;
pub mod rewrites;
mod strip;
mod stub_custom_calls;

pub(crate) use build::module_around;
pub use catalog::PASSES;
pub use context::Context;
pub use dce::dce;
pub use flatten_tuples::{flatten_entry, flatten_tuples};
pub use inline::{defuse, inline};
pub use pipeline::{Pipeline, Step, XLA_PREFIX};
pub use strip::{strip_metadata, strip_sharding};

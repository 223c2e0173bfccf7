//! Rewrites for one compiler: ops that it lacks, faults that it has, and modules
//! that were optimized before.
//!
//! Invariant: every rewrite keeps the module's results.

mod faults;
mod fma;
mod functions;
mod library_calls;
mod memory_order;
mod newer_ops;
mod onednn;
mod packed_collectives;
mod scan;
mod sharded_attention;
mod term;
mod tpu;
mod unoptimize;

pub use faults::avoid_conversion_faults;
pub use newer_ops::{expand_newer_ops, has_newer_ops};
pub use onednn::is_onednn_call;
pub use packed_collectives::widen_packed_collectives;
pub use sharded_attention::{PARTITIONED_IN_PYTHON, stand_in_for_attention};
pub use tpu::is_for_tpu;
pub use unoptimize::{CANNOT_UNOPTIMIZE, unoptimize};

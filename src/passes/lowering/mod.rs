//! Rewrites for one compiler: ops that it lacks or runs slowly, faults that it has, and modules
//! that were optimized before.
//!
//! Invariant: every rewrite keeps the module's results.

mod faults;
mod fma;
mod functions;
mod library_calls;
mod memory_order;
mod newer_ops;
mod scan;
mod speed;
mod term;
mod tpu;
mod unoptimize;

pub use faults::{FAULTY_PASSES, avoid_faults};
pub use newer_ops::{expand_newer_ops, has_newer_ops};
pub use speed::speed_up;
pub use tpu::is_for_tpu;
pub use unoptimize::{CANNOT_UNOPTIMIZE, unoptimize};

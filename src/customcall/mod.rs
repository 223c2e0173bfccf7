//! Custom calls: finding them, moving them between XLA's API versions, and loading their kernels.
//!
//! Invariant: knows no plugin. It hands out typed FFI handlers, and others register them.

mod builtin;

pub use builtin::Builtin;

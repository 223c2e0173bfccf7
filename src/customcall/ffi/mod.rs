//! The bindings: XLA's call frames, typed handlers, shared libraries and CUDA's driver.
//!
//! Invariant: no safe function here takes an address. One comes from a library, from XLA, or
//! through `unsafe`.

pub mod abi;
pub mod driver;
pub mod frame;
pub mod handler;
pub mod library;

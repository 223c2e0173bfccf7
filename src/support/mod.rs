//! What any program needs: the error type, files, limits, tables and threads.
//!
//! Invariant: knows nothing of XLA.

pub mod error;
pub mod files;
pub(crate) mod flatbuffer;
pub(crate) mod heap;
pub mod inputs;
pub mod interrupt;
pub(crate) mod mapping;
pub mod memo;
pub mod parallel;
pub mod settings;
pub mod table;

pub use mapping::report_shrinking;

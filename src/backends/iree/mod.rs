//! IREE, a second compiler and runtime for StableHLO, which also reaches AMD cards and Vulkan.
//!
//! Invariant: its library and its programs run only in a worker process, which these functions
//! start.

mod backend;
mod compile;
mod diagnostics;
mod driver;
mod embedding;
mod run;
mod vmfb;

pub use backend::{IreeBackend, signature};
pub use compile::compile;
pub use driver::Driver;
pub use run::{Execution, Repetitions, run};
pub use vmfb::{CodeObject, VmfbSignature, code_objects};

//! Finds legacy custom calls in a library's source: Python, Cython, C, C++ and CUDA.
//!
//! Invariant: none of the library's code runs here.

mod discovery;
mod file;
mod findings;
mod names;
mod native;
mod native_scan;
mod python;
mod python_uses;
mod signature;
mod tokens;
mod values;

pub use discovery::{Project, locate_package};
pub use file::Language;
pub(super) use file::SourceFile;
pub use findings::{Finding, Rule};
pub(super) use names::{Fix, Name, Role};
pub(super) use native::Native;
pub(super) use native_scan::{Capsule, Kernel, Usage};
pub(super) use python::{Binding, Python, PythonFile, ancestors, arguments, children, is_jaxs};
pub(super) use python_uses::Use;
pub(super) use signature::Convention;

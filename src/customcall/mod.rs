//! Custom calls: finding them, moving them between XLA's API versions, and loading their kernels.
//!
//! `sites` finds calls in any format, `migrate` decides what they become, and `trampolines` writes
//! the glue. The calling conventions are the C++ in `cpp/`, which `runtime` has compiled in.
//!
//! Invariant: knows no plugin. It hands out typed FFI handlers, and others register them.

pub mod adopt;
pub(crate) mod attributes;
mod batch;
mod builtin;
pub(crate) mod call;
pub(crate) mod config;
mod cuda;
mod descriptor;
pub(crate) mod ffi;
mod file;
pub(crate) mod manifest;
pub(crate) mod migrate;
pub mod port;
pub(crate) mod record;
pub(crate) mod runtime;
mod sites;
pub mod sources;
mod trampolines;
mod upgrade;

pub use batch::{Baseline, Batch, Listed, check_only_selects, list};
pub use builtin::Builtin;
pub use call::{Call, Platform, VERSIONS, parse_version, version_name};
pub use cuda::{KernelTime, kernel_times};
pub use file::ModuleFile;
pub use manifest::Manifest;
pub use migrate::{Migration, Route, migrate_module};
pub use runtime::{Handler, Kernels, Needs, Purpose, REACHED_CALLBACK};
pub use trampolines::{Folder, build as build_trampolines, native_handler, starter_manifest};

pub use crate::hlo::ApiVersion;

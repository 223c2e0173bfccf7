//! Custom calls: finding them, moving them between XLA's API versions, and loading their kernels.
//!
//! `sites` finds calls in any format, `migrate` decides what they become, and `trampolines` writes the
//! glue. The calling conventions are the C++ in `cpp/`, which `runtime` has compiled in.
//!
//! Invariant: knows no plugin. It hands out typed FFI handlers, and others register them.

mod attributes;
mod batch;
mod builtin;
mod call;
mod config;
mod cuda;
mod manifest;
mod migrate;
mod record;
mod runtime;
mod sites;
mod trampolines;
mod verify;

pub use batch::{Batch, Listed, list};
pub use builtin::Builtin;
pub use call::{Call, Platform, VERSIONS, parse_version, version_name};
pub use cuda::{KernelTime, kernel_times};
pub use manifest::{Manifest, starter_manifest};
pub use migrate::{Migration, Route, migrate_module};
pub(crate) use runtime::abi::handler;
pub(crate) use runtime::frame::Frame;
pub use runtime::{Handler, Kernels, Needs};
pub use sites::Stored;
pub use trampolines::Folder;
pub use verify::Verifier;

pub use crate::hlo::ApiVersion;

//! Compilers and runtimes that load at run time, each behind the trait [`Backend`].
//!
//! A new backend is a folder here, and a line in [`find`].
//!
//! Invariant: nothing outside this folder tells the kinds of device apart.

pub mod cluster;
mod contract;
pub mod cuda;
pub mod device;
mod ffi_handler;
pub mod host;
mod interface;
pub mod inventory;
pub mod iree;
mod jaxlib;
mod options;
pub mod pjrt;
mod profile;
mod registry;
mod schema;
mod signature;
mod signature_proto;
pub mod target;

pub use contract::{
    Argument, Backend, CodeFormat, Compiler, Description, Executable, Job, Kernel, Machine,
    MemoryUse, Properties, Property, Residency, Resident, Start, Traffic, has_literal,
};
pub use ffi_handler::FfiHandler;
pub use interface::{Interface, Slot};
pub use jaxlib::hlo_from_jaxlib;
pub use options::{CompileOptions, Effort, XlaFlag};
pub use profile::{KernelTime, Profile};
pub use registry::{find, for_cards, for_target};
pub use schema::{OptionType, PluginSchema};
pub use signature::{Grid, Port, ProgramSignature};

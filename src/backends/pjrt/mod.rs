//! A safe binding of PJRT, the C interface of XLA's compilers and runtimes.
//!
//! Invariant: each handle has one owner, which frees it once, and borrows the client that made it.
//! Invariant: a function that a plugin lacks is an error, never a jump.
//! Invariant: only a worker process comes here.
#![allow(unsafe_code)]

mod buffer;
mod client;
mod event;
mod executable;
mod plugin;
mod profiler;
mod sys;
mod value;

pub use buffer::Buffer;
pub use client::{Client, Device, DeviceDescription, Memory};
pub use executable::{CodeFormat, Executable, MemoryUse};
pub use plugin::Plugin;
pub use profiler::Profiler;
pub use value::{Attributes, Value};

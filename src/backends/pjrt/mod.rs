//! The backend for PJRT plugins, and a safe binding of PJRT, the C interface of XLA's compilers and
//! runtimes.
//!
//! Invariant: each handle has one owner, which frees it once, and borrows the client that made it.
//! Invariant: a function that a plugin lacks is an error, never a jump.
//! Invariant: only a worker process comes here.
#![allow(unsafe_code)]

mod arguments;
mod backend;
mod buffer;
mod capabilities;
mod client;
mod compiled;
mod deviceless;
mod event;
mod executable;
mod plugin;
mod profiler;
mod running;
mod staging;
mod store;
mod sys;
mod value;

pub use backend::PjrtBackend;
pub(super) use backend::{announce_mosaic_runtime, register_with_cuda};
use buffer::Buffer;
pub use client::DeviceDescription;
use client::{Client, Memory, PjrtDevice};
pub(super) use deviceless::DevicelessBackend;
use plugin::Plugin;
pub(super) use staging::pinned_copy_rate;

//! Compilers and runtimes that load at run time, and how they are found.

pub mod capabilities;
pub mod components;
pub mod cuda;
pub mod device;
pub mod host;
pub mod iree;
pub mod pjrt;
pub mod target;

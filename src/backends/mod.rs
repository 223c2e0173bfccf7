//! Compilers and runtimes that load at run time, and how they are found.

pub mod components;
pub mod iree;
pub mod target;

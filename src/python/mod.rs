//! The user's Python: what it has, and calls into it.
//!
//! `server.py` answers the calls over a socket. It runs in one of two places:
//!
//! - In a process of its own, forked from a [`fork_server`] that has done the slow imports once.
//!   That is the user's interpreter as they start it, so any Python serves.
//! - On a thread of the worker, where kernels and arrays must share an address space with ours.
//!   That needs a Python with a shared library.

mod embedded;
mod fork_server;
mod installation;
mod interpreter;
pub mod sites;

use std::path::PathBuf;

use crate::support::files::path_variable;
pub use fork_server::stop_all;
pub use installation::{Python, installed_commands, pip};
pub use interpreter::{Blob, Interpreter, Process, Setup};

const SERVER: &str = include_str!("server.py");

/// The active Python: `XLATOOL_PYTHON`, else `python3`.
pub fn command() -> PathBuf {
    path_variable("XLATOOL_PYTHON").unwrap_or_else(|| "python3".into())
}

/// Whether the user chose the active Python.
pub fn is_named() -> bool {
    path_variable("XLATOOL_PYTHON").is_some()
}

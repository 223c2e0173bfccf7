//! Runs a Python's own `main` on a thread of this worker, so that it starts as its program would.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, c_char, c_int};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::{Python, fork_server};

type Main = unsafe extern "C" fn(c_int, *const *const c_char) -> c_int;

/// Gives the server's control socket. `library` is the Python's `libpython`.
pub(super) fn start(python: &Python, library: &Path) -> Result<UnixStream, String> {
    const STACK_BYTES: usize = 16 << 20;
    // SAFETY: the library is Python's own and is never closed. It is global, since extension
    // modules expect its symbols in the process. The type is the one in Python's stable ABI.
    let main: Main = unsafe {
        let library = Library::open(Some(library), RTLD_NOW | RTLD_GLOBAL)
            .map_err(|error| error.to_string())?;
        let found = Box::leak(Box::new(library)).get::<Main>("Py_BytesMain");
        *found.map_err(|error| error.to_string())?
    };
    let (control, theirs) = fork_server::control_pair().map_err(|error| error.to_string())?;
    let descriptor = theirs.into_raw_fd().to_string();
    // The program's name leads Python to its virtual environment.
    let mut words = vec![python.executable.as_os_str()];
    if python.version >= [3, 11] {
        words.push(OsStr::new("-P"));
    }
    words.extend(["-u", "-c", super::SERVER, "serve", &descriptor].map(OsStr::new));
    words.extend(python.first_site.as_deref().map(Path::as_os_str));
    let words: Vec<CString> = words
        .iter()
        .map(|word| CString::new(word.as_bytes()).unwrap_or_default())
        .collect();
    let run = move || {
        let pointers: Vec<*const c_char> = words.iter().map(|word| word.as_ptr()).collect();
        // SAFETY: the arguments are C strings that outlive the call, which is made once.
        let status = unsafe { main(pointers.len() as c_int, pointers.as_ptr()) };
        // The server returns only when it has failed, and its traceback is in the worker's log.
        crate::worker::exit(status)
    };
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(run)
        .map_err(|error| error.to_string())?;
    Ok(control)
}

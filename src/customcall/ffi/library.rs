//! Shared libraries of kernels. Once loaded, they stay.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::abi::{Bundle, EARLIER_STAGES, Function};
use crate::support::error::{Error, Result};

pub struct Library {
    handle: *mut libc::c_void,
    path: PathBuf,
}

impl Library {
    /// Runs the library's initializers, so it belongs in a worker.
    pub fn open(path: &Path) -> Result<Self> {
        // dlopen would search for a bare name, and miss the working directory.
        let path = if path.exists() {
            std::path::absolute(path).unwrap_or_default()
        } else {
            path.to_owned()
        };
        let name = CString::new(path.as_os_str().as_bytes())
            .map_err(|_| Error::input("a library's path holds a NUL"))?;
        // SAFETY: the name is a C string; dlerror's text is read before any other call replaces it.
        let opened = unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
            if handle.is_null() {
                Err(CStr::from_ptr(libc::dlerror())
                    .to_string_lossy()
                    .into_owned())
            } else {
                Ok(handle)
            }
        };
        let handle = opened.map_err(|reason| {
            let reason = reason
                .strip_prefix(&format!("{}: ", path.display()))
                .unwrap_or(&reason);
            let help = match path.exists() {
                true => {
                    "it must be a shared library for this machine; `ldd -r` shows what it lacks"
                }
                false => "check the path, or build the library first",
            };
            Error::input(format!("cannot load {}: {reason}", path.display())).with_help(help)
        })?;
        Ok(Self { handle, path })
    }

    /// A symbol of the library, or of one that it links.
    pub fn symbol(&self, name: &str) -> Option<Function> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle is never closed, and the name is a C string.
        unsafe { Function::new(libc::dlsym(self.handle, name.as_ptr())) }
    }

    /// A symbol of the library itself, so that a target named `exp` is never bound to libm's.
    pub fn own_symbol(&self, name: &str) -> Option<Function> {
        let address = self.symbol(name)?;
        // SAFETY: dladdr fills the zeroed struct, and on success its file name is a C string.
        let file = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address.address(), &mut info) != 0)
                .then(|| Path::new(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes())))
        }?;
        let is_own = file.ends_with(&self.path)
            || file.canonicalize().ok() == Some(self.path.canonicalize().ok()?);
        is_own.then_some(address)
    }

    /// A kernel, with the stages that are named like `NAME_instantiate`.
    pub fn bundle(&self, name: &str, execute: Function) -> Bundle {
        let earlier = EARLIER_STAGES.map(|stage| self.own_symbol(&format!("{name}_{stage}")));
        Bundle { execute, earlier }
    }

    /// A function that must be there.
    ///
    /// # Safety
    /// `F` must be the function's pointer type.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        let address = self.symbol(name).ok_or_else(|| {
            Error::environment(format!("{} has no `{name}`", self.path.display()))
        })?;
        // SAFETY: as the caller promises.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }
}

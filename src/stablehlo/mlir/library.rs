//! Loads IREE's compiler library, which exports MLIR's C API and holds the StableHLO dialect.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::path::{Path, PathBuf};

use crate::stablehlo::input::Position;
use crate::support::error::{Error, Result};

/// It stays loaded for the rest of the process's life.
pub struct Library {
    loaded: &'static libloading::Library,
    path: PathBuf,
}

/// What a binding tells about each op of a module.
pub struct WalkedOp {
    pub name: String,
    pub position: Option<Position>,
    /// It lies directly in the outermost module.
    pub is_top_level: bool,
    pub has_results: bool,
    pub is_registered: bool,
}

impl Library {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: the library's initializers are foreign code, which is why this runs in a worker.
        let loaded = unsafe { libloading::Library::new(path) };
        Ok(Self {
            loaded: Box::leak(Box::new(loaded.map_err(|error| unusable(path, error))?)),
            path: path.to_owned(),
        })
    }

    /// # Safety
    /// `F` is a pointer to the function of this name.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller's promise; the library is never unloaded.
        let symbol = unsafe { self.loaded.get::<F>(name) };
        symbol
            .map(|symbol| *symbol)
            .map_err(|error| unusable(&self.path, error))
    }

    /// Registers the library's passes, and adds its dialects to `registry`.
    ///
    /// # Safety
    /// `registry` is the pointer in a live `MlirDialectRegistry`.
    pub unsafe fn register(&self, registry: *mut c_void) -> Result<()> {
        // SAFETY: the signatures are those of IREE's embedding API, which has to be initialized
        // first. A struct of one pointer is passed as that pointer.
        unsafe {
            self.function::<unsafe extern "C" fn()>("ireeCompilerGlobalInitialize")?();
            self.function::<unsafe extern "C" fn(*mut c_void)>("ireeCompilerRegisterDialects")?(
                registry,
            );
        }
        Ok(())
    }
}

fn unusable(path: &Path, error: libloading::Error) -> Error {
    let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
    Error::environment(format!(
        "cannot load {} as the MLIR library: {cause}",
        path.display()
    ))
    .with_help("`xlatool setup mlir` installs one that works")
}

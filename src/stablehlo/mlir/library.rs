//! Binds MLIR's C API to IREE's compiler library at run time.
//!
//! `build/mlir.rs` defines each function that melior calls as a jump through [`TABLE`].
//! Invariant: no MLIR function is called before [`context`] has filled that table.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};

use libloading::Library;
use melior::Context;
use melior::dialect::DialectRegistry;
use mlir_sys::MlirDialectRegistry;

use crate::support::error::{Error, Result};

include!(concat!(env!("OUT_DIR"), "/mlir_names.rs"));

static TABLE: [AtomicPtr<c_void>; SLOTS] = [const { AtomicPtr::new(std::ptr::null_mut()) }; SLOTS];

std::arch::global_asm!(include_str!(concat!(env!("OUT_DIR"), "/mlir_jumps.s")), table = sym TABLE, report = sym report);

unsafe extern "C" {
    /// Fills the slots that the library lacks. It calls [`report`] with the slot's index.
    fn xlatool_mlir_unfilled();
}

extern "C" fn report(slot: usize) -> ! {
    let name = NAMES.split(' ').nth(slot).unwrap_or_default();
    eprintln!(
        "the MLIR library lacks the function {name}; `xlatool setup mlir` installs one that has it"
    );
    std::process::abort()
}

/// Loads the library for the rest of the process's life, and makes a context that knows its
/// dialects.
pub fn context(path: &Path) -> Result<Context> {
    let unusable = |error: libloading::Error| {
        let cause =
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        Error::environment(format!(
            "cannot load {} as the MLIR library: {cause}",
            path.display()
        ))
        .with_help("`xlatool setup mlir` installs one that works")
    };
    // SAFETY: the library's initializers are foreign code, which is why this runs in a worker.
    let library: &Library = Box::leak(Box::new(unsafe { Library::new(path) }.map_err(unusable)?));
    for (slot, name) in TABLE.iter().zip(NAMES.split(' ')) {
        // SAFETY: only the address is taken; its callers have mlir-sys's declaration of it.
        let address = unsafe { library.get::<*mut c_void>(name) }.map(|symbol| *symbol);
        slot.store(
            address.unwrap_or(xlatool_mlir_unfilled as *mut c_void),
            Ordering::Relaxed,
        );
    }
    // SAFETY: the signatures are those of IREE's embedding API, which has to be initialized
    // first, and the registry is alive while it is filled.
    let registry = unsafe {
        let initialize = library
            .get::<unsafe extern "C" fn()>("ireeCompilerGlobalInitialize")
            .map_err(unusable)?;
        let register = library
            .get::<unsafe extern "C" fn(MlirDialectRegistry)>("ireeCompilerRegisterDialects");
        let register = register.map_err(unusable)?;
        initialize();
        let registry = DialectRegistry::new();
        register(registry.to_raw());
        registry
    };
    // Threads cost more to start than they save, and would reorder diagnostics.
    Ok(Context::new_with_registry(&registry, false))
}

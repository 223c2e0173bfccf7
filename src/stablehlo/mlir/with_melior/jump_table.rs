//! Points melior's calls at the MLIR library, at run time.
//!
//! `build/mlir.rs` defines each function that melior calls as a jump through [`TABLE`].
//! Invariant: no MLIR function is called before [`context`] has filled that table.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};

use melior::Context;
use melior::dialect::DialectRegistry;

use crate::stablehlo::mlir::library::Library;
use crate::support::error::Result;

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

/// Fills the table, and makes a context that knows the library's dialects.
pub fn context(library: &Library) -> Result<Context> {
    for (slot, name) in TABLE.iter().zip(NAMES.split(' ')) {
        // SAFETY: only the address is taken; its callers have mlir-sys's declaration of it.
        let address = unsafe { library.function::<*mut c_void>(name) };
        slot.store(
            address.unwrap_or(xlatool_mlir_unfilled as *mut c_void),
            Ordering::Relaxed,
        );
    }
    let registry = DialectRegistry::new();
    // SAFETY: the registry is alive while it is filled.
    unsafe { library.register(registry.to_raw().ptr)? };
    // Threads cost more to start than they save, and would reorder diagnostics.
    Ok(Context::new_with_registry(&registry, false))
}

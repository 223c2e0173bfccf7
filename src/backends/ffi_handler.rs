//! The address of a typed FFI handler, as a backend takes it.
#![allow(unsafe_code)]

use std::ffi::c_void;

#[derive(Clone, Copy)]
pub struct FfiHandler(*const c_void);

impl FfiHandler {
    /// # Safety
    /// `address` must be an `XLA_FFI_Handler` that stays valid for the life of the process.
    pub unsafe fn new(address: *const c_void) -> Self {
        Self(address)
    }

    pub fn address(self) -> *const c_void {
        self.0
    }
}

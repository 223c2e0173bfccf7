//! The structs of `cpp/trampolines.h` and `cpp/ffi_abi.h`.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{NonNull, null};

use crate::customcall::call::Platform;
use crate::hlo::ApiVersion;

/// The address of a kernel. Code stays loaded for the life of the process.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Function(NonNull<c_void>);

impl Function {
    /// `None` for a null address.
    ///
    /// # Safety
    /// Foreign code must have handed the address out as a symbol or a kernel, and never unload it.
    pub unsafe fn new(address: *mut c_void) -> Option<Self> {
        NonNull::new(address).map(Self)
    }

    pub fn address(self) -> *mut c_void {
        self.0.as_ptr()
    }
}

/// The stages that a typed handler may have before `execute`, in their order.
pub const EARLIER_STAGES: [&str; 3] = ["instantiate", "prepare", "initialize"];
pub type EarlierStages = [Option<Function>; EARLIER_STAGES.len()];

/// A kernel that was found.
#[derive(Clone, Copy)]
pub struct Bundle {
    pub execute: Function,
    pub earlier: EarlierStages,
}

pub const ARRAY: c_int = 1;
pub const DICTIONARY: c_int = 2;
pub const SCALAR: c_int = 3;
pub const STRING: c_int = 4;

/// `XlatoolKernel` of `cpp/trampolines.h`.
#[repr(C)]
pub struct RawKernel {
    name: *const c_char,
    pub platform: c_int,
    api_version: c_int,
    pub flat_tuples: bool,
    pub command_buffer: bool,
    library: *const c_char,
    symbol: *const c_char,
    pub function: Option<Function>,
}

impl RawKernel {
    pub fn new(name: &str, platform: Platform, version: ApiVersion, function: Function) -> Self {
        Self {
            name: CString::new(name.replace('\0', "\\0"))
                .unwrap_or_default()
                .into_raw(),
            platform: platform as c_int,
            api_version: version.number(),
            flat_tuples: false,
            command_buffer: false,
            library: null(),
            symbol: null(),
            function: Some(function),
        }
    }
}

// The rest mirrors `cpp/ffi_abi.h`.
#[repr(C)]
pub struct Header {
    struct_size: usize,
    extensions: *const c_void,
}

impl Header {
    pub fn of<T>() -> Self {
        Self {
            struct_size: size_of::<T>(),
            extensions: null(),
        }
    }
}

#[repr(C)]
pub struct RawBuffer {
    pub header: Header,
    pub dtype: c_int,
    pub data: *mut c_void,
    pub rank: i64,
    pub dims: *const i64,
}

#[repr(C)]
pub struct RawBuffers {
    pub header: Header,
    pub size: i64,
    pub kinds: *const c_int,
    pub items: *const *const RawBuffer,
}

#[repr(C)]
pub struct RawBytes(pub *const u8, pub usize);

#[repr(C)]
pub struct RawScalar(pub c_int, pub *const u8);

#[repr(C)]
pub struct RawArray(pub c_int, pub usize, pub *const u8);

#[repr(C)]
pub struct RawAttributes {
    pub header: Header,
    pub size: i64,
    pub types: *const c_int,
    pub names: *const *const RawBytes,
    pub values: *const *const c_void,
}

#[repr(C)]
pub(super) struct RawFrame {
    header: Header,
    api: *const c_void,
    context: *mut c_void,
    stage: c_int,
    pub operands: RawBuffers,
    pub results: RawBuffers,
    pub attributes: RawAttributes,
}

//! The binding to `cpp/embedded.cc`, which makes typed handlers.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

use super::frame::Frame;
use crate::customcall::Platform;
use crate::hlo::ApiVersion;
use crate::support::error::{Error, Result};

/// The address of a kernel or a handler. Code stays loaded for the life of the process.
pub type Function = *mut c_void;

pub const ARRAY: c_int = 1;
pub const DICTIONARY: c_int = 2;
pub const SCALAR: c_int = 3;
pub const STRING: c_int = 4;

/// `XlatoolKernel` of `cpp/trampolines.h`.
#[repr(C)]
pub struct RawKernel {
    pub name: *const c_char,
    pub platform: c_int,
    pub api_version: c_int,
    pub flat_tuples: bool,
    pub command_buffer: bool,
    pub library: *const c_char,
    pub symbol: *const c_char,
    pub function: Function,
}

// The rest mirrors `cpp/ffi_abi.h`.
#[repr(C)]
pub struct Header {
    struct_size: usize,
    extensions: *const c_void,
}

impl Header {
    pub fn of<T>() -> Self {
        Self { struct_size: size_of::<T>(), extensions: null() }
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

type XlaError = *mut c_void;

#[repr(C)]
struct Closure(unsafe extern "C" fn(*mut c_void, *mut RawFrame) -> XlaError, *mut c_void);

unsafe extern "C" {
    fn xlatool_make_handler(closure: Closure) -> Function;
    fn xlatool_from_typed(kernel: *mut c_void, frame: *mut RawFrame) -> XlaError;
    fn xlatool_answer_metadata(frame: *mut RawFrame, command_buffer: bool) -> bool;
    fn xlatool_fail(frame: *mut RawFrame, message: *const u8, size: usize) -> XlaError;
    fn xlatool_stream(frame: *mut RawFrame, stream: *mut *mut c_void) -> XlaError;
}

impl RawKernel {
    pub fn new(name: &str, platform: Platform, version: ApiVersion, function: Function) -> Self {
        Self {
            name: CString::new(name.replace('\0', "\\0")).unwrap_or_default().into_raw(),
            platform: platform as c_int,
            api_version: version.number(),
            flat_tuples: false,
            command_buffer: false,
            library: null(),
            symbol: null(),
            function,
        }
    }

    /// A typed handler that calls this kernel in its own convention.
    pub fn into_handler(self) -> Result<Function> {
        make_handler(Closure(xlatool_from_typed, Box::into_raw(Box::new(self)).cast()))
    }
}

fn make_handler(closure: Closure) -> Result<Function> {
    // SAFETY: the closure's context is leaked, so it outlives every call.
    let handler = unsafe { xlatool_make_handler(closure) };
    if handler.is_null() {
        return Err(Error::input("a process can hold 1024 custom call targets")
            .with_help("register the rest through `migrate --trampolines`"));
    }
    Ok(handler)
}

type Work = dyn Fn(&Frame<'_>) -> Result<()> + Sync;

struct Native {
    platform: Platform,
    command_buffer: bool,
    work: Box<Work>,
    /// A handler to run once `work` has succeeded.
    then: Option<Function>,
}

/// A typed handler written in Rust. It is registered for `platform` only.
pub fn handler(
    platform: Platform,
    command_buffer: bool,
    then: Option<Function>,
    work: impl Fn(&Frame<'_>) -> Result<()> + Sync + 'static,
) -> Result<Function> {
    let native = Box::new(Native { platform, command_buffer, work: Box::new(work), then });
    make_handler(Closure(enter, Box::into_raw(native).cast()))
}

unsafe extern "C" fn enter(native: *mut c_void, raw: *mut RawFrame) -> XlaError {
    // SAFETY: `handler` leaked `native`, and XLA's frame is valid during the call.
    unsafe {
        let (native, mut stream) = (&*native.cast::<Native>(), null_mut());
        if xlatool_answer_metadata(raw, native.command_buffer) {
            return null_mut();
        }
        let error = if native.platform == Platform::Gpu { xlatool_stream(raw, &mut stream) } else { null_mut() };
        if !error.is_null() {
            return error;
        }
        let frame = Frame { raw: &*raw, platform: native.platform, stream };
        let outcome = catch_unwind(AssertUnwindSafe(|| (native.work)(&frame)));
        match (outcome.unwrap_or_else(|_| Err(Error::input("a built-in handler failed"))), native.then) {
            (Ok(()), Some(next)) => {
                std::mem::transmute::<Function, unsafe extern "C" fn(*mut RawFrame) -> XlaError>(next)(raw)
            }
            (Ok(()), None) => null_mut(),
            (Err(error), _) => {
                let text = [Some(error.message()), error.help()].into_iter().flatten().collect::<Vec<_>>().join("; ");
                xlatool_fail(raw, text.as_ptr(), text.len())
            }
        }
    }
}

//! The binding to `cpp/embedded.cc`, which makes typed handlers.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use super::abi::{EarlierStages, RawFrame, RawKernel};
use super::frame::Frame;
use crate::backends::FfiHandler;
use crate::customcall::call::Platform;
use crate::support::error::{Error, Result};

type XlaError = *mut c_void;

#[repr(C)]
struct Closure(
    unsafe extern "C" fn(*mut c_void, *mut RawFrame) -> XlaError,
    *mut c_void,
);

unsafe extern "C" {
    fn xlatool_make_handler(closure: Closure) -> *const c_void;
    fn xlatool_from_typed(kernel: *mut c_void, frame: *mut RawFrame) -> XlaError;
    fn xlatool_new_staged(kernel: &RawKernel, earlier: &EarlierStages) -> *mut c_void;
    fn xlatool_call_staged(staged: *mut c_void, frame: *mut RawFrame) -> XlaError;
    fn xlatool_answer_metadata(frame: *mut RawFrame, command_buffer: bool) -> bool;
    fn xlatool_fail(frame: *mut RawFrame, message: *const u8, size: usize) -> XlaError;
    fn xlatool_stream(frame: *mut RawFrame, stream: *mut *mut c_void) -> XlaError;
}

/// A typed handler that calls a kernel in its own convention.
pub fn for_kernel(kernel: RawKernel, earlier: EarlierStages) -> Result<FfiHandler> {
    if earlier.iter().any(Option::is_some) {
        // SAFETY: both are copied, and an absent stage has the layout of a null pointer.
        let staged = unsafe { xlatool_new_staged(&kernel, &earlier) };
        return make_handler(Closure(xlatool_call_staged, staged));
    }
    make_handler(Closure(
        xlatool_from_typed,
        Box::into_raw(Box::new(kernel)).cast(),
    ))
}

fn make_handler(closure: Closure) -> Result<FfiHandler> {
    // SAFETY: the closure's context is leaked, so it outlives every call.
    let handler = unsafe { xlatool_make_handler(closure) };
    if handler.is_null() {
        return Err(Error::input("a process can hold 1024 custom call targets")
            .with_help("register the rest through `migrate --trampolines`"));
    }
    // SAFETY: it is a typed handler of our own, which lives as long as the process.
    Ok(unsafe { FfiHandler::new(handler) })
}

type Work = dyn Fn(&Frame<'_>) -> Result<()> + Sync;

struct Native {
    platform: Platform,
    command_buffer: bool,
    work: Box<Work>,
    /// A handler to run once `work` has succeeded.
    then: Option<FfiHandler>,
}

/// A typed handler written in Rust. It is registered for `platform` only.
pub fn native(
    platform: Platform,
    command_buffer: bool,
    then: Option<FfiHandler>,
    work: impl Fn(&Frame<'_>) -> Result<()> + Sync + 'static,
) -> Result<FfiHandler> {
    let native = Box::new(Native {
        platform,
        command_buffer,
        work: Box::new(work),
        then,
    });
    make_handler(Closure(enter, Box::into_raw(native).cast()))
}

unsafe extern "C" fn enter(native: *mut c_void, raw: *mut RawFrame) -> XlaError {
    // SAFETY: `native` leaked its context, and XLA's frame is valid during the call.
    unsafe {
        let native = &*native.cast::<Native>();
        let mut stream = null_mut();
        if xlatool_answer_metadata(raw, native.command_buffer) {
            return null_mut();
        }
        let error = if native.platform == Platform::Gpu {
            xlatool_stream(raw, &mut stream)
        } else {
            null_mut()
        };
        if !error.is_null() {
            return error;
        }
        let frame = Frame::new(&*raw, native.platform, stream);
        let outcome = catch_unwind(AssertUnwindSafe(|| (native.work)(&frame)));
        match (
            outcome.unwrap_or_else(|_| Err(Error::input("a built-in handler failed"))),
            native.then,
        ) {
            (Ok(()), Some(next)) => std::mem::transmute::<
                *const c_void,
                unsafe extern "C" fn(*mut RawFrame) -> XlaError,
            >(next.address())(raw),
            (Ok(()), None) => null_mut(),
            (Err(error), _) => {
                let text = [Some(error.message()), error.help()]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join("; ");
                xlatool_fail(raw, text.as_ptr(), text.len())
            }
        }
    }
}

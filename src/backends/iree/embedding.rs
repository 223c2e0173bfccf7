//! The C embedding API of IREE's compiler library.
//!
//! Invariant: called only in a worker, which ends right after, so no handle is freed and the
//! library stays loaded.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use libloading::Library;

use crate::support::error::{Error, Result};

/// What diagnostics call the text.
pub(super) const BUFFER_NAME: &str = "<module>";
const API_MAJOR_VERSION: c_int = 1;
const STANDARD_PIPELINE: c_int = 0;
const SEVERITY_ERROR: c_int = 2;

type Handle = *mut c_void;
type Callback = extern "C" fn(c_int, *const u8, usize, *const c_void);

/// Calls a function of the library. The types of the arguments and the result are its C signature.
macro_rules! call {
    ($library:expr, $name:ident($($value:expr => $kind:ty),*) $(-> $result:ty)?) => {
        $library.get::<unsafe extern "C" fn($($kind),*) $(-> $result)?>(stringify!($name)).map_err(unusable)?($($value),*)
    };
}

pub(super) struct Compiler(&'static Library);

impl Compiler {
    pub(super) fn load(path: &Path) -> Result<Self> {
        // SAFETY: loading runs the library's initializers, which is why this is a worker.
        // Both functions take nothing, and exist in every version of the API.
        unsafe {
            let library = &*Box::leak(Box::new(Library::new(path).map_err(unusable)?));
            let major = call!(library, ireeCompilerGetAPIVersion() -> c_int) >> 16;
            if major != API_MAJOR_VERSION {
                return Err(unusable(format_args!(
                    "its API has version {major}, not {API_MAJOR_VERSION}"
                )));
            }
            call!(library, ireeCompilerGlobalInitialize());
            Ok(Self(library))
        }
    }

    /// The vmfb, or the compiler's error messages.
    pub(super) fn compile(
        &self,
        text: &str,
        flags: &[String],
    ) -> Result<Result<Vec<u8>, Vec<String>>> {
        let c_string = |text: &str| {
            CString::new(text).map_err(|_| Error::input("the module's text holds a NUL byte"))
        };
        let text = c_string(text)?;
        let name = c_string(BUFFER_NAME)?;
        let flags = flags
            .iter()
            .map(|flag| c_string(flag))
            .collect::<Result<Vec<_>>>()?;
        let flags: Vec<_> = flags.iter().map(|flag| flag.as_ptr()).collect();
        let errors: &Mutex<Vec<String>> = Box::leak(Box::default());
        let library = self.0;
        let mut source = null_mut();
        let mut output = null_mut();
        let mut bytes = null_mut();
        let mut size = 0;

        // SAFETY: the signatures are those of embedding_api.h, version 1. Each handle comes from an
        // earlier call that succeeded. The strings outlive the calls that read them, and `errors`
        // lives for ever. The output's memory is `size` bytes long and is never freed.
        unsafe {
            let session = call!(library, ireeCompilerSessionCreate() -> Handle);
            self.check(call!(library, ireeCompilerSessionSetFlags(
                session => Handle, flags.len() as c_int => c_int, flags.as_ptr() => *const *const c_char) -> Handle))?;
            self.check(call!(library, ireeCompilerSourceWrapBuffer(
                session => Handle, name.as_ptr() => *const c_char, text.as_ptr() => *const c_char,
                text.count_bytes() + 1 => usize, true => bool, &raw mut source => *mut Handle) -> Handle))?;
            let invocation =
                call!(library, ireeCompilerInvocationCreate(session => Handle) -> Handle);
            call!(library, ireeCompilerInvocationEnableCallbackDiagnostics(
                invocation => Handle, 0 => c_int, collect => Callback, std::ptr::from_ref(errors).cast() => *const c_void));
            if !call!(library, ireeCompilerInvocationParseSource(invocation => Handle, source => Handle) -> bool)
                || !call!(library, ireeCompilerInvocationPipeline(invocation => Handle, STANDARD_PIPELINE => c_int) -> bool)
            {
                return Ok(Err(std::mem::take(
                    &mut errors.lock().unwrap_or_else(PoisonError::into_inner),
                )));
            }
            self.check(call!(library, ireeCompilerOutputOpenMembuffer(&raw mut output => *mut Handle) -> Handle))?;
            self.check(call!(library, ireeCompilerInvocationOutputVMBytecode(invocation => Handle, output => Handle) -> Handle))?;
            self.check(call!(library, ireeCompilerOutputMapMemory(
                output => Handle, &raw mut bytes => *mut *mut u8, &raw mut size => *mut u64) -> Handle))?;
            Ok(Ok(std::slice::from_raw_parts(bytes, size as usize).to_vec()))
        }
    }

    /// # Safety
    /// `error` must be null, or an error that the library returned.
    unsafe fn check(&self, error: Handle) -> Result<()> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: the error is live, so its message is a C string.
        let message = unsafe {
            CStr::from_ptr(
                call!(self.0, ireeCompilerErrorGetMessage(error => Handle) -> *const c_char),
            )
        };
        Err(Error::input(format!(
            "IREE's compiler says: {}",
            message.to_string_lossy()
        )))
    }
}

extern "C" fn collect(severity: c_int, message: *const u8, size: usize, errors: *const c_void) {
    // SAFETY: the library passes `size` bytes, and the pointer to the leaked list that it was
    // given.
    let (message, errors) = unsafe {
        (
            std::slice::from_raw_parts(message, size),
            &*errors.cast::<Mutex<Vec<String>>>(),
        )
    };
    let message = String::from_utf8_lossy(message).into_owned();
    if crate::support::settings::get().verbose {
        crate::worker::note(&message);
    }
    if severity == SEVERITY_ERROR {
        errors
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(message);
    }
}

fn unusable(why: impl std::fmt::Display) -> Error {
    Error::environment(format!("cannot use IREE's compiler library: {why}")).with_help(
        "unset XLATOOL_IREE_COMPILER, or install it again with `xlatool setup --force mlir`",
    )
}

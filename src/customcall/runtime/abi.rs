//! The binding to `cpp/embedded.cc`, and a safe view of XLA's call frames.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

use crate::customcall::Platform;
use crate::customcall::attributes::{Attributes, Value};
use crate::error::{Error, Result};
use crate::hlo::{ApiVersion, ElementType};
use crate::tensor::Tensor;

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
struct RawFrame {
    header: Header,
    api: *const c_void,
    context: *mut c_void,
    stage: c_int,
    operands: RawBuffers,
    results: RawBuffers,
    attributes: RawAttributes,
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

/// One call from XLA.
pub struct Frame<'f> {
    raw: &'f RawFrame,
    pub platform: Platform,
    /// Null on the CPU.
    pub stream: *mut c_void,
}

#[derive(Clone, Copy)]
pub struct Buffer<'f> {
    pub element: ElementType,
    pub dims: &'f [i64],
    data: *mut c_void,
}

/// # Safety
/// `size` items must be readable at `data`, unless there are none.
unsafe fn slice<'f, T>(data: *const T, size: usize) -> &'f [T] {
    // SAFETY: as the caller promises.
    if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, size) } }
}

impl<'f> Frame<'f> {
    pub fn operands(&self) -> Vec<Buffer<'f>> {
        Self::buffers(&self.raw.operands)
    }

    pub fn results(&self) -> Vec<Buffer<'f>> {
        Self::buffers(&self.raw.results)
    }

    fn buffers(raw: &'f RawBuffers) -> Vec<Buffer<'f>> {
        // SAFETY: XLA's lists and what they point at are valid while its frame is.
        unsafe {
            let view = |raw: &RawBuffer| Buffer {
                element: ElementType::from_number(raw.dtype).unwrap_or(ElementType::Opaque),
                dims: slice(raw.dims, raw.rank as usize),
                data: raw.data,
            };
            slice(raw.items, raw.size as usize).iter().map(|&item| view(&*item)).collect()
        }
    }

    /// The scalars and strings among the attributes.
    pub fn attributes(&self) -> Attributes {
        let raw = &self.raw.attributes;
        // SAFETY: the three lists have `size` entries, and each value is of the type listed for it.
        let read = |index: usize| unsafe {
            let (RawBytes(name, length), value) = (&**raw.names.add(index), *raw.values.add(index));
            let value = match *raw.types.add(index) {
                STRING => {
                    let RawBytes(data, size) = *value.cast();
                    Value::String(slice(data, size).to_vec())
                }
                SCALAR => {
                    let RawScalar(dtype, data) = *value.cast();
                    let element = ElementType::from_number(dtype)?;
                    Value::Scalar(
                        element,
                        slice(data, element.byte_width()).iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
                    )
                }
                _ => return None,
            };
            Some((String::from_utf8_lossy(slice(*name, *length)).into_owned(), value))
        };
        (0..raw.size as usize).filter_map(read).collect()
    }

    pub fn string(&self, attribute: &str) -> Option<String> {
        match self.attributes().remove(attribute)? {
            Value::String(bytes) => String::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// A buffer's bytes on the host. On a GPU this waits for the stream.
    pub fn read(&self, buffer: Buffer<'f>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; buffer.byte_size()];
        // SAFETY: the buffer is of this frame, so it has that size and lives on this platform.
        unsafe {
            match self.platform {
                Platform::Cpu => bytes.copy_from_slice(slice(buffer.data.cast(), buffer.byte_size())),
                Platform::Gpu => crate::customcall::cuda::download(self.stream, buffer.address(), &mut bytes)?,
            }
        }
        Ok(bytes)
    }

    /// A buffer in row-major layout, with a byte for each element of a packed type.
    pub fn tensor(&self, buffer: Buffer<'f>) -> Result<Tensor> {
        let (mut bytes, bits) = (self.read(buffer)?, stored_bits(buffer.element));
        if (1..8).contains(&bits) {
            let element = |index: usize| (bytes[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
            bytes = (0..buffer.count()).map(element).collect();
        }
        Tensor::from_bytes(buffer.element, &buffer.dims.iter().map(|&size| size as usize).collect::<Vec<_>>(), &bytes)
    }

    /// Fills a result. On a GPU this waits for the stream.
    pub fn write(&self, result: Buffer<'f>, bytes: &[u8]) -> Result<()> {
        if bytes.len() != result.byte_size() {
            return Err(Error::input(format!("a result of {} bytes cannot take {}", result.byte_size(), bytes.len())));
        }
        // SAFETY: the buffer is of this frame, and has room for the bytes.
        unsafe {
            match self.platform {
                _ if bytes.is_empty() => {}
                Platform::Cpu => result.data.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()),
                Platform::Gpu => crate::customcall::cuda::upload(self.stream, result.address(), bytes)?,
            }
        }
        Ok(())
    }
}

impl Buffer<'_> {
    pub fn address(&self) -> u64 {
        self.data.expose_provenance() as u64
    }

    pub fn count(&self) -> usize {
        self.dims.iter().product::<i64>() as usize
    }

    pub fn byte_size(&self) -> usize {
        (self.count() * stored_bits(self.element)).div_ceil(8)
    }
}

/// XLA packs the types that divide a byte, but for `pred`.
pub fn stored_bits(element: ElementType) -> usize {
    match element.bit_width() {
        bits @ (1 | 2 | 4) if element != ElementType::Pred => bits as usize,
        _ => 8 * element.byte_width(),
    }
}

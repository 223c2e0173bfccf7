//! The calls into NVIDIA's driver that kernels need, through cudarc.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use cudarc::driver::{DriverError, result, sys};

use crate::backends;
use crate::support::error::{Error, Result};

fn failed(error: DriverError) -> Error {
    Error::input(backends::cuda::reason(error))
}

/// A stream whose context is this thread's current one while the value lives.
pub struct Stream {
    raw: sys::CUstream,
    context: sys::CUcontext,
}

#[derive(Clone, Copy)]
pub struct Function(sys::CUfunction);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Function {}

pub struct Event(sys::CUevent);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Event {}

impl Stream {
    /// # Safety
    /// `raw` must be a stream that XLA gave a handler, or null for the current context's default
    /// one.
    pub(super) unsafe fn enter(raw: *mut c_void) -> Result<Self> {
        let raw = raw.cast();
        let mut context = null_mut();
        // SAFETY: the stream is live, and so is its context.
        unsafe {
            sys::cuStreamGetCtx(raw, &mut context)
                .result()
                .and_then(|()| sys::cuCtxPushCurrent_v2(context).result())
        }
        .map_err(failed)?;
        Ok(Self { raw, context })
    }

    pub fn context(&self) -> usize {
        self.context.addr()
    }

    pub fn architecture(&self) -> Result<String> {
        let mut device = 0;
        // SAFETY: a context is current, and the call writes one integer.
        unsafe { sys::cuCtxGetDevice(&mut device) }
            .result()
            .map_err(failed)?;
        Ok(backends::cuda::card(device as usize)?.architecture)
    }

    /// `code` is a cubin, or PTX that ends in a NUL. Its module stays loaded.
    pub fn load(&self, code: &[u8], entry: &str) -> Result<Function> {
        use sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        let mut module = null_mut();
        let mut log = vec![0_u8; 4096];
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [
            log.as_mut_ptr().cast(),
            std::ptr::without_provenance_mut(log.len()),
        ];
        // SAFETY: the code marks its own end, and the log has the size that the options give.
        let loaded = unsafe {
            sys::cuModuleLoadDataEx(
                &mut module,
                code.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        loaded.result().map_err(|error| {
            let log =
                String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or_default());
            Error::input(format!(
                "{}: {}",
                failed(error).message(),
                log.replace("ptxas application ptx input, ", "").trim()
            ))
        })?;
        // SAFETY: the module was just loaded.
        unsafe { result::module::get_function(module, CString::new(entry).unwrap_or_default()) }
            .map(Function)
            .map_err(failed)
    }

    /// `values` has a word for each of the function's parameters.
    pub fn launch(
        &self,
        function: Function,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        values: &mut [u64],
    ) -> Result<()> {
        let mut pointers: Vec<*mut c_void> = values
            .iter_mut()
            .map(|value| std::ptr::from_mut(value).cast())
            .collect();
        // SAFETY: the values were checked against the function's parameters; what the kernel does
        // is the user's.
        unsafe {
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // What a kernel may have without asking depends on its static shared memory.
            if shared_bytes > 0 {
                let allowed = result::function::get_function_attribute(function.0, limit);
                if shared_bytes as i32 > allowed.map_err(failed)? {
                    result::function::set_function_attribute(
                        function.0,
                        limit,
                        shared_bytes as i32,
                    )
                    .map_err(failed)?;
                }
            }
            result::launch_kernel(
                function.0,
                grid.into(),
                block.into(),
                shared_bytes,
                self.raw,
                &mut pointers,
            )
            .map_err(failed)
        }
    }

    /// Whether work goes into a CUDA graph, and does not run now.
    pub fn is_capturing(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        let status = unsafe { result::stream::is_capturing(self.raw) }.map_err(failed)?;
        Ok(status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    pub fn mark(&self) -> Result<Event> {
        let event =
            Event(result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT).map_err(failed)?);
        // SAFETY: both belong to the current context.
        unsafe { result::event::record(event.0, self.raw) }.map_err(failed)?;
        Ok(event)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: `enter` pushed a context.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

impl Event {
    pub fn has_passed(&self) -> bool {
        // SAFETY: the event is live.
        unsafe { result::event::query(self.0) }.is_ok()
    }

    /// Waits for this event.
    pub fn milliseconds_since(&self, start: &Self) -> Option<f64> {
        // SAFETY: both events are live and recorded.
        unsafe {
            result::event::synchronize(self.0)
                .and_then(|()| result::event::elapsed(start.0, self.0))
        }
        .ok()
        .map(f64::from)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: only this value destroys the event.
        let _ = unsafe { result::event::destroy(self.0) };
    }
}

/// Copies from the device once the stream's earlier work is done.
///
/// # Safety
/// As many bytes must be readable at `address`, and `stream` must be fit for [`Stream::enter`].
pub(super) unsafe fn download(stream: *mut c_void, address: u64, bytes: &mut [u8]) -> Result<()> {
    // SAFETY: as the caller promises.
    let stream = unsafe { Stream::enter(stream) }?;
    // SAFETY: as the caller promises; `bytes` is not touched until the copy is done.
    unsafe {
        if !bytes.is_empty() {
            result::memcpy_dtoh_async(bytes, address, stream.raw).map_err(failed)?;
        }
        result::stream::synchronize(stream.raw).map_err(failed)
    }
}

/// # Safety
/// As many bytes must be writable at `address`, and `stream` must be fit for [`Stream::enter`].
pub(super) unsafe fn upload(stream: *mut c_void, address: u64, bytes: &[u8]) -> Result<()> {
    // SAFETY: as the caller promises.
    let stream = unsafe { Stream::enter(stream) }?;
    // SAFETY: as the caller promises; `bytes` outlives the copy.
    unsafe {
        result::memcpy_htod_async(address, bytes, stream.raw)
            .and_then(|()| result::stream::synchronize(stream.raw))
    }
    .map_err(failed)
}

/// Makes the first card's primary context current, where there is no XLA to do so.
pub fn use_first_card() -> Result<()> {
    backends::cuda::card(0)?;
    // SAFETY: the driver is started and the card exists; the context is never released.
    unsafe {
        result::device::get(0)
            .and_then(|card| result::primary_ctx::retain(card))
            .and_then(|context| result::ctx::set_current(context))
    }
    .map_err(failed)
}

/// A copy of some bytes in the current context.
pub struct DeviceMemory {
    address: u64,
    size: usize,
}

impl DeviceMemory {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        // SAFETY: the allocation has room for the bytes, which fill it before anything reads it.
        unsafe {
            let memory = Self {
                address: result::malloc_sync(bytes.len()).map_err(failed)?,
                size: bytes.len(),
            };
            upload(null_mut(), memory.address, bytes).map(|()| memory)
        }
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Waits for all work in the context.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size];
        result::ctx::synchronize().map_err(failed)?;
        // SAFETY: this is the allocation's size.
        unsafe { download(null_mut(), self.address, &mut bytes) }.map(|()| bytes)
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: only this value frees the allocation.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

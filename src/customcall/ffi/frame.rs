//! A safe view of XLA's call frames.
#![allow(unsafe_code)]

use std::ffi::c_void;

use super::abi::{RawBuffer, RawBuffers, RawBytes, RawFrame, RawScalar, SCALAR, STRING};
use super::driver::{self, Stream};
use crate::customcall::Platform;
use crate::customcall::attributes::{FfiAttributes, FfiValue};
use crate::hlo::ElementType;
use crate::hlo::numeric::little_endian;
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

/// One call from XLA.
pub struct Frame<'f> {
    raw: &'f RawFrame,
    platform: Platform,
    /// Null on the CPU.
    stream: *mut c_void,
}

/// An operand or a result. Its memory is described by private fields alone, so no caller can widen
/// it.
#[derive(Clone, Copy)]
pub struct Buffer<'f> {
    pub element: ElementType,
    pub dims: &'f [i64],
    data: *mut c_void,
    byte_size: usize,
    is_result: bool,
    platform: Platform,
    stream: *mut c_void,
}

/// # Safety
/// `size` items must be readable at `data`, unless there are none.
unsafe fn slice<'f, T>(data: *const T, size: usize) -> &'f [T] {
    if size == 0 {
        &[]
    } else {
        // SAFETY: as the caller promises.
        unsafe { std::slice::from_raw_parts(data, size) }
    }
}

impl<'f> Frame<'f> {
    /// # Safety
    /// `raw` and `stream` must be those of a call that XLA makes on `platform`, and that outlasts
    /// `'f`.
    pub(super) unsafe fn new(raw: &'f RawFrame, platform: Platform, stream: *mut c_void) -> Self {
        Self {
            raw,
            platform,
            stream,
        }
    }

    pub fn platform(&self) -> Platform {
        self.platform
    }

    /// The call's stream on a GPU, with its context made current.
    pub fn stream(&self) -> Result<Stream> {
        // SAFETY: XLA gave this stream to the call, or it is null.
        unsafe { Stream::enter(self.stream) }
    }

    pub fn operands(&self) -> Vec<Buffer<'f>> {
        self.buffers(&self.raw.operands, false)
    }

    pub fn results(&self) -> Vec<Buffer<'f>> {
        self.buffers(&self.raw.results, true)
    }

    fn buffers(&self, raw: &'f RawBuffers, is_result: bool) -> Vec<Buffer<'f>> {
        let Self {
            platform, stream, ..
        } = *self;
        // SAFETY: XLA's lists and what they point at are valid while its frame is.
        unsafe {
            let view = |raw: &RawBuffer| {
                let element = ElementType::from_number(raw.dtype).unwrap_or(ElementType::Opaque);
                let dims = slice(raw.dims, raw.rank as usize);
                let byte_size =
                    (dims.iter().product::<i64>() as usize * stored_bits(element)).div_ceil(8);
                Buffer {
                    element,
                    dims,
                    data: raw.data,
                    byte_size,
                    is_result,
                    platform,
                    stream,
                }
            };
            slice(raw.items, raw.size as usize)
                .iter()
                .map(|&item| view(&*item))
                .collect()
        }
    }

    /// The scalars and strings among the attributes.
    pub fn attributes(&self) -> FfiAttributes {
        let raw = &self.raw.attributes;
        // SAFETY: the three lists have `size` entries, and each value is of the type listed for it.
        let read = |index: usize| unsafe {
            let (RawBytes(name, length), value) = (&**raw.names.add(index), *raw.values.add(index));
            let value = match *raw.types.add(index) {
                STRING => {
                    let RawBytes(data, size) = *value.cast();
                    FfiValue::String(slice(data, size).to_vec())
                }
                SCALAR => {
                    let RawScalar(dtype, data) = *value.cast();
                    let element = ElementType::from_number(dtype)?;
                    FfiValue::Scalar(element, little_endian(slice(data, element.byte_width())))
                }
                _ => return None,
            };
            Some((
                String::from_utf8_lossy(slice(*name, *length)).into_owned(),
                value,
            ))
        };
        (0..raw.size as usize).filter_map(read).collect()
    }

    pub fn string(&self, attribute: &str) -> Option<String> {
        match self.attributes().remove(attribute)? {
            FfiValue::String(bytes) => String::from_utf8(bytes).ok(),
            _ => None,
        }
    }
}

impl Buffer<'_> {
    /// Its bytes on the host. On a GPU this waits for the stream.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.byte_size];
        // SAFETY: XLA described the buffer, so it has that size and lives on this platform.
        unsafe {
            match self.platform {
                Platform::Cpu => bytes.copy_from_slice(slice(self.data.cast(), self.byte_size)),
                Platform::Gpu => driver::download(self.stream, self.address(), &mut bytes)?,
            }
        }
        Ok(bytes)
    }

    /// Its elements, if its layout is row-major, with a byte for each of a packed type.
    pub fn tensor(&self) -> Result<Tensor> {
        let mut bytes = self.read()?;
        let bits = stored_bits(self.element);
        if (1..8).contains(&bits) {
            let element =
                |index: usize| (bytes[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
            bytes = (0..self.count()).map(element).collect();
        }
        let dims: Vec<usize> = self.dims.iter().map(|&size| size as usize).collect();
        Tensor::from_bytes(self.element, &dims, &bytes)
    }

    /// Fills a result. On a GPU this waits for the stream.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        if !self.is_result {
            return Err(Error::input("an operand cannot be written"));
        }
        if bytes.len() != self.byte_size {
            return Err(Error::input(format!(
                "a result of {} bytes cannot take {}",
                self.byte_size,
                bytes.len()
            )));
        }
        // SAFETY: XLA gave the buffer to be written, and it has room for the bytes.
        unsafe {
            match self.platform {
                _ if bytes.is_empty() => {}
                Platform::Cpu => self
                    .data
                    .cast::<u8>()
                    .copy_from(bytes.as_ptr(), bytes.len()),
                Platform::Gpu => driver::upload(self.stream, self.address(), bytes)?,
            }
        }
        Ok(())
    }

    pub fn address(&self) -> u64 {
        self.data.expose_provenance() as u64
    }

    pub fn count(&self) -> usize {
        self.dims.iter().product::<i64>() as usize
    }

    pub fn byte_size(&self) -> usize {
        self.byte_size
    }
}

/// XLA packs the types that divide a byte, but for `pred`.
pub fn stored_bits(element: ElementType) -> usize {
    match element.bit_width() {
        bits @ (1 | 2 | 4) if element != ElementType::Pred => bits as usize,
        _ => 8 * element.byte_width(),
    }
}

//! A safe view of XLA's call frames.
#![allow(unsafe_code)]

use std::ffi::c_void;

use super::abi::{RawBuffer, RawBuffers, RawBytes, RawFrame, RawScalar, SCALAR, STRING};
use crate::customcall::Platform;
use crate::customcall::attributes::{Attributes, Value};
use crate::hlo::ElementType;
use crate::hlo::numeric::little_endian;
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

/// One call from XLA.
pub struct Frame<'f> {
    pub(super) raw: &'f RawFrame,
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
                    Value::Scalar(element, little_endian(slice(data, element.byte_width())))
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

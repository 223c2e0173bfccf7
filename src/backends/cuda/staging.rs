//! Copies pageable arrays to a card through a ring of pinned memory.
//!
//! One core cannot fill the link, so several each copy a chunk into pinned memory while the
//! card fetches their previous one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use cudarc::driver::{CudaContext, CudaStream, DriverError, result};

use super::{failed, start};
use crate::backends::pjrt::{Buffer, Memory};
use crate::error::Result;
use crate::hlo::ElementType;
use crate::tensor::Tensor;

const CHUNK_BYTES: usize = 2 << 20;
const MOST_LANES: usize = 10;

pub struct Staging {
    context: Arc<CudaContext>,
    /// Two for each lane: stream `i` owns chunk `i` of the pinned memory.
    streams: Vec<Arc<CudaStream>>,
    pinned: Pinned,
}

/// The address of page-locked host memory.
struct Pinned(usize);

impl Staging {
    /// Below this, pinning the ring costs more than the plugin's own pinned copies lose.
    pub const WORTHWHILE_BYTES: usize = 32 << 20;

    /// Does all that is slow only the first time: pins the ring, uses each stream once, and
    /// grows the plugin's pool in `memory` to hold `tensors`.
    pub fn new(ordinal: usize, memory: Memory<'_>, tensors: &[&Tensor]) -> Result<Self> {
        start()?;
        let context = CudaContext::new(ordinal).map_err(failed)?;
        let lanes = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_LANES);
        let streams = (0..2 * lanes).map(|_| context.new_stream()).collect::<Result<_, _>>().map_err(failed)?;
        let staging = Self { context, streams, pinned: Pinned::new(2 * lanes * CHUNK_BYTES).map_err(failed)? };
        allocate(memory, tensors)?;
        let filler = Tensor::zeros(ElementType::U8, &[CHUNK_BYTES])?;
        staging.upload(memory, &vec![&filler; 4 * lanes])?;
        Ok(staging)
    }

    /// Makes a row-major buffer of each tensor in `memory`, which must be this card's own.
    /// The elements must be whole bytes, since the card packs narrower ones.
    pub fn upload<'c>(&self, memory: Memory<'c>, tensors: &[&Tensor]) -> Result<Vec<Buffer<'c>>> {
        let buffers = allocate(memory, tensors)?;
        let mut chunks = Vec::new();
        for (buffer, tensor) in buffers.iter().zip(tensors) {
            assert!(tensor.element().bit_width() >= 8);
            buffer.wait()?;
            chunks.extend((buffer.address()?..).step_by(CHUNK_BYTES).zip(tensor.bytes().chunks(CHUNK_BYTES)));
        }
        let next = AtomicUsize::new(0);
        let lanes: Vec<usize> = (0..self.streams.len() / 2).collect();
        let copied = crate::parallel::map(&lanes, |lane| {
            let slots = [2 * lane, 2 * lane + 1];
            self.context.bind_to_thread()?;
            let claimed = std::iter::from_fn(|| chunks.get(next.fetch_add(1, Ordering::Relaxed)));
            let sent = claimed.zip(slots.iter().cycle()).try_for_each(|(&(address, bytes), &slot)| {
                // SAFETY: only this lane uses the slot, and the address lies in a buffer of the tensor's size.
                unsafe { self.send(slot, bytes, address) }
            });
            slots.iter().try_for_each(|&slot| self.streams[slot].synchronize()).and(sent)
        });
        copied.into_iter().collect::<Result<(), _>>().map_err(failed)?;
        Ok(buffers)
    }

    /// # Safety
    /// No other thread may use `slot`, and the card must have room for `bytes` at `address`.
    unsafe fn send(&self, slot: usize, bytes: &[u8], address: u64) -> Result<(), DriverError> {
        let stream = &self.streams[slot];
        stream.synchronize()?;
        // SAFETY: the slot's chunk is ours, and the card has finished reading it.
        unsafe {
            let chunk = std::slice::from_raw_parts_mut((self.pinned.0 + slot * CHUNK_BYTES) as *mut u8, bytes.len());
            chunk.copy_from_slice(bytes);
            result::memcpy_htod_async(address, chunk, stream.cu_stream())
        }
    }
}

fn allocate<'c>(memory: Memory<'c>, tensors: &[&Tensor]) -> Result<Vec<Buffer<'c>>> {
    tensors.iter().map(|tensor| memory.allocate(tensor.element(), tensor.dims())).collect()
}

impl Pinned {
    fn new(bytes: usize) -> Result<Self, DriverError> {
        // SAFETY: a context is current, and the memory is written before it is read.
        Ok(Self(unsafe { result::malloc_host(bytes, 0) }? as usize))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: only `self` frees the memory, and every copy from it was waited for.
        let _ = unsafe { result::free_host(self.0 as *mut _) };
    }
}

/// Bytes a second of a plain copy from pinned memory, the best of a few: what the link can do.
pub(super) fn pinned_copy_rate(ordinal: usize, bytes: usize) -> Result<f64> {
    start()?;
    let measure = || -> Result<f64, DriverError> {
        let stream = CudaContext::new(ordinal)?.default_stream();
        let (pinned, mut on_card) = (Pinned::new(bytes)?, stream.alloc_zeros::<u8>(bytes)?);
        // SAFETY: the memory has that size, and is initialized before it becomes a slice.
        let host = unsafe {
            std::ptr::write_bytes(pinned.0 as *mut u8, 1, bytes);
            std::slice::from_raw_parts(pinned.0 as *const u8, bytes)
        };
        (0..3).try_fold(0.0, |best, _| {
            stream.synchronize()?;
            let start = Instant::now();
            stream.memcpy_htod(host, &mut on_card)?;
            stream.synchronize()?;
            Ok(f64::max(best, bytes as f64 / start.elapsed().as_secs_f64()))
        })
    };
    measure().map_err(failed)
}

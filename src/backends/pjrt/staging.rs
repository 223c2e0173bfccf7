//! Copies pageable arrays to a card through a ring of pinned memory.
//!
//! One core cannot fill the link, so several fill a slot of the ring together while the card
//! fetches earlier ones. All copies go to one stream: a card that alternates between streams loses
//! a quarter of its rate.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;

use cudarc::driver::{CudaContext, CudaEvent, CudaStream, DriverError, result};

use super::{Buffer, Memory};
use crate::backends::cuda::{failed, start};
use crate::hlo::ElementType;
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

const SLOTS: usize = 4;
const SLOT_BYTES: usize = 8 << 20;
/// What one core copies at a time.
const PIECE_BYTES: usize = 512 << 10;
const MOST_FILLERS: usize = 12;

pub struct Staging<'c> {
    ring: Ring,
    memory: Memory<'c>,
    /// Room on the card for the arrays that are expected first.
    reserved: Vec<(Tensor, Buffer<'c>)>,
}

struct Ring {
    stream: Arc<CudaStream>,
    /// For each slot, the end of the last copy out of it.
    emptied: Vec<CudaEvent>,
    pinned: Pinned,
}

/// As much of an array as fits a slot. Load `i` of a transfer goes through slot `i % SLOTS`.
struct Load<'t> {
    bytes: &'t [u8],
    address: u64,
    missing_pieces: AtomicUsize,
}

/// What the fillers and the sender of one transfer share.
struct Transfer<'t> {
    loads: Vec<Load<'t>>,
    /// Each piece's load, and its offset there.
    pieces: Vec<(usize, usize)>,
    next_piece: AtomicUsize,
    /// The loads below this one have their slot, or are done with it.
    admitted: AtomicUsize,
    is_over: AtomicBool,
}

/// The address of page-locked host memory.
struct Pinned(usize);

impl<'c> Staging<'c> {
    /// Below this, pinning the ring costs more than the plugin's own pinned copies lose.
    pub const WORTHWHILE_BYTES: usize = 32 << 20;

    /// Does all that is slow only the first time: pins the ring, uses the stream once, and takes
    /// room for the tensors in `memory`, which must be this card's own.
    pub fn new(ordinal: usize, memory: Memory<'c>, tensors: &[&Tensor]) -> Result<Self> {
        start()?;
        let reserve = |&tensor: &&Tensor| {
            Ok((
                tensor.clone(),
                memory.allocate(tensor.element(), tensor.dims())?,
            ))
        };
        let reserved = tensors.iter().map(reserve).collect::<Result<Vec<_>>>()?;
        reserved.iter().try_for_each(|(_, buffer)| buffer.wait())?;
        let staging = Self {
            ring: Ring::new(ordinal).map_err(failed)?,
            memory,
            reserved,
        };
        let filler = Tensor::zeros(ElementType::U8, &[PIECE_BYTES])?;
        staging.ring.copy(
            &[&filler],
            &[memory.allocate(filler.element(), filler.dims())?],
        )?;
        Ok(staging)
    }

    /// Makes a row-major buffer of each tensor. The elements must be whole bytes, since the card
    /// packs narrower ones.
    pub fn upload(&mut self, tensors: &[&Tensor]) -> Result<Vec<Buffer<'c>>> {
        let room = |tensor: &&Tensor| {
            let fits = |(expected, _): &(Tensor, _)| {
                expected.element() == tensor.element() && expected.dims() == tensor.dims()
            };
            match self.reserved.iter().position(fits) {
                Some(index) => Ok(self.reserved.remove(index).1),
                None => self.memory.allocate(tensor.element(), tensor.dims()),
            }
        };
        let buffers = tensors.iter().map(room).collect::<Result<Vec<_>>>()?;
        self.ring.copy(tensors, &buffers)?;
        Ok(buffers)
    }
}

impl Ring {
    fn new(ordinal: usize) -> Result<Self, DriverError> {
        let context = CudaContext::new(ordinal)?;
        let emptied = (0..SLOTS)
            .map(|_| context.new_event(None))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            stream: context.new_stream()?,
            emptied,
            pinned: Pinned::new(SLOTS * SLOT_BYTES)?,
        })
    }

    /// Each buffer is of its tensor's type.
    fn copy(&self, tensors: &[&Tensor], buffers: &[Buffer<'_>]) -> Result<()> {
        let transfer = Transfer::new(tensors, buffers)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let sent = std::thread::scope(|scope| {
            let spawn = |_| {
                std::thread::Builder::new()
                    .spawn_scoped(scope, || self.fill(&transfer))
                    .ok()
            };
            let fillers = (0..(cores - 1).clamp(1, MOST_FILLERS))
                .filter_map(spawn)
                .count();
            let sent = match fillers {
                0 => Err(Error::environment(
                    "no thread could be started to copy arrays to the card",
                )),
                _ => self.send(&transfer).map_err(failed),
            };
            transfer.is_over.store(true, Ordering::Relaxed);
            sent
        });
        sent.and(self.stream.synchronize().map_err(failed))
    }

    fn slot(&self, load: usize) -> *mut u8 {
        (self.pinned.0 + load % SLOTS * SLOT_BYTES) as *mut u8
    }

    fn fill(&self, transfer: &Transfer<'_>) {
        while let Some(&(index, offset)) = transfer
            .pieces
            .get(transfer.next_piece.fetch_add(1, Ordering::Relaxed))
        {
            while index >= transfer.admitted.load(Ordering::Acquire) {
                if transfer.is_over.load(Ordering::Relaxed) {
                    return;
                }
                std::thread::yield_now();
            }
            let load = &transfer.loads[index];
            let piece = &load.bytes[offset..load.bytes.len().min(offset + PIECE_BYTES)];
            // SAFETY: the load fits the slot and has it now, and only this thread claimed the
            // piece.
            unsafe {
                std::ptr::copy_nonoverlapping(
                    piece.as_ptr(),
                    self.slot(index).add(offset),
                    piece.len(),
                )
            };
            load.missing_pieces.fetch_sub(1, Ordering::Release);
        }
    }

    fn send(&self, transfer: &Transfer<'_>) -> Result<(), DriverError> {
        /// With one copy waiting behind the running one, the link never idles.
        const QUEUED: usize = 2;
        self.stream.context().bind_to_thread()?;
        for (index, load) in transfer.loads.iter().enumerate() {
            while load.missing_pieces.load(Ordering::Acquire) > 0 {
                std::thread::yield_now();
            }
            // SAFETY: the slot is full and stays so until its event has passed. The card has room
            // at the address.
            unsafe {
                let filled = std::slice::from_raw_parts(self.slot(index), load.bytes.len());
                result::memcpy_htod_async(load.address, filled, self.stream.cu_stream())?;
            }
            self.emptied[index % SLOTS].record(&self.stream)?;
            if let Some(earlier) = index.checked_sub(QUEUED) {
                self.emptied[earlier % SLOTS].synchronize()?;
                transfer
                    .admitted
                    .store(earlier + 1 + SLOTS, Ordering::Release);
            }
        }
        Ok(())
    }
}

impl<'t> Transfer<'t> {
    fn new(tensors: &[&'t Tensor], buffers: &[Buffer<'_>]) -> Result<Self> {
        let mut loads = Vec::new();
        let mut pieces = Vec::new();
        for (buffer, tensor) in buffers.iter().zip(tensors) {
            assert!(tensor.element().bit_width() >= 8);
            buffer.wait()?;
            for (address, bytes) in (buffer.address()?..)
                .step_by(SLOT_BYTES)
                .zip(tensor.bytes().chunks(SLOT_BYTES))
            {
                pieces.extend(
                    (0..bytes.len())
                        .step_by(PIECE_BYTES)
                        .map(|offset| (loads.len(), offset)),
                );
                loads.push(Load {
                    bytes,
                    address,
                    missing_pieces: bytes.len().div_ceil(PIECE_BYTES).into(),
                });
            }
        }
        Ok(Self {
            loads,
            pieces,
            next_piece: 0.into(),
            admitted: SLOTS.into(),
            is_over: false.into(),
        })
    }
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
pub(in crate::backends) fn pinned_copy_rate(ordinal: usize, bytes: usize) -> Result<f64> {
    start()?;
    let measure = || -> Result<f64, DriverError> {
        let stream = CudaContext::new(ordinal)?.default_stream();
        let pinned = Pinned::new(bytes)?;
        let mut on_card = stream.alloc_zeros::<u8>(bytes)?;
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

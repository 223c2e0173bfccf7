//! A file's content, mapped into memory when that is cheaper than copying it.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;

use memmap2::{Mmap, MmapOptions};
use nix::sys::signal::{SigHandler, Signal, signal};

use super::error::Fault;

/// Below this size, a copy costs less than setting up a mapping.
const SMALLEST_MAPPED: u64 = 64 << 10;

pub(crate) enum Bytes {
    Owned(Vec<u8>),
    Mapped(Mmap),
}

impl Bytes {
    /// All of `file`, or `None` when it holds more than `limit` bytes. `eager` maps every page at
    /// once.
    pub(crate) fn of_file(file: &File, limit: u64, eager: bool) -> io::Result<Option<Self>> {
        let metadata = file.metadata()?;
        let size = if metadata.is_file() {
            metadata.len()
        } else {
            0
        };
        if size > limit {
            return Ok(None);
        }
        if size >= SMALLEST_MAPPED {
            let mut options = MmapOptions::new();
            if eager {
                options.populate();
            }
            // SAFETY: the mapping is read-only, and xlatool replaces files by renaming, never in
            // place. Like every program that maps its inputs, it relies on others not to change
            // them while it runs; `report_shrinking` catches those who cut them short.
            if let Ok(mapped) = unsafe { options.map(file) } {
                return Ok(Some(Self::Mapped(mapped)));
            }
        }
        Ok(read_limited(file, limit)?.map(Self::Owned))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Mapped(mapped) => mapped,
        }
    }
}

/// Reading past the new end of a mapped file raises SIGBUS. This makes that an error.
pub fn report_shrinking() {
    extern "C" fn report(_: libc::c_int) {
        const MESSAGE: &str = "  × an input file shrank while it was being read\n  \
                               help: wait until it is completely written, and run again\n";
        // SAFETY: both calls are allowed in a signal handler, and the message is static.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(Fault::Input as i32);
        }
    }
    // SAFETY: the handler touches no state of the process.
    let _ = unsafe { signal(Signal::SIGBUS, SigHandler::Handler(report)) };
}

/// All that `reader` gives, or `None` as soon as that is more than `limit` bytes.
pub(crate) fn read_limited(reader: impl Read, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let mut reader = reader.take(limit.saturating_add(1));
    let mut bytes = Vec::new();
    // Growing by hand keeps the buffer within the limit, where doubling would overshoot it.
    loop {
        let step = (bytes.len() as u64)
            .max(SMALLEST_MAPPED)
            .min(reader.limit());
        bytes.try_reserve_exact(step as usize)?;
        if (&mut reader).take(step).read_to_end(&mut bytes)? < step as usize || step == 0 {
            return Ok((bytes.len() as u64 <= limit).then_some(bytes));
        }
    }
}

/// Bytes that are known to be UTF-8.
pub(crate) struct Text(Bytes);

impl Text {
    /// Gives the bytes back when they are not UTF-8.
    pub(crate) fn new(bytes: Bytes) -> Result<Self, Bytes> {
        if simdutf8::basic::from_utf8(&bytes).is_ok() {
            Ok(Self(bytes))
        } else {
            Err(bytes)
        }
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(Bytes::Owned(text.into_bytes()))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        // SAFETY: both constructors ensure UTF-8, and the bytes never change.
        unsafe { std::str::from_utf8_unchecked(&self.0) }
    }
}

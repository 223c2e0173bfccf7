//! A file's content: mapped where any bytes will do, and copied where they must stay as they are.
//!
//! Invariant: no [`Text`] lies in a mapped file, which another process could make invalid UTF-8.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;

use encoding_rs::Encoding;
use memmap2::{Advice, Mmap, MmapMut, MmapOptions};
use nix::sys::signal::{SigHandler, Signal, signal};

use super::error::Fault;

/// Below this size, a copy costs less than setting up a mapping.
const SMALLEST_MAPPED: u64 = 64 << 10;

pub(crate) enum Bytes {
    Owned(Vec<u8>),
    /// Pages of our own.
    Copied(Mmap),
    /// The file's pages, which change when it does.
    Mapped(Mmap),
}

impl Bytes {
    /// A copy of all of `file`, or `None` when it holds more than `limit` bytes.
    pub(crate) fn copy_of_file(mut file: &File, limit: u64) -> io::Result<Option<Self>> {
        let before = file.metadata()?;
        if !before.is_file() || before.len() < SMALLEST_MAPPED {
            return Ok(read_limited(file, limit)?.map(Self::Owned));
        }
        if before.len() > limit {
            return Ok(None);
        }
        let mut pages = MmapMut::map_anon(before.len() as usize)?;
        // Page faults would cost more than the copy. Both are only hints.
        let _ = pages.advise(Advice::HugePage);
        let _ = pages.advise(Advice::PopulateWrite);
        let outcome = file.read_exact(&mut pages);
        let after = file.metadata()?;
        if (after.len(), after.modified()?) != (before.len(), before.modified()?) {
            return Err(io::Error::other(
                "it changed while it was being read; wait until it is completely written",
            ));
        }
        outcome?;
        Ok(Some(Self::Copied(pages.make_read_only()?)))
    }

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
            Self::Copied(pages) | Self::Mapped(pages) => pages,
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
    /// Gives the bytes back when they are not in this encoding. UTF-8 is not copied.
    pub(crate) fn decode(bytes: Bytes, encoding: &'static Encoding) -> Result<Self, Bytes> {
        let bytes = match bytes {
            Bytes::Mapped(pages) => Bytes::Owned(pages.to_vec()),
            ours => ours,
        };
        match encoding.decode_without_bom_handling_and_without_replacement(&bytes) {
            Some(Cow::Borrowed(_)) => Ok(Self(bytes)),
            Some(Cow::Owned(text)) => Ok(text.into()),
            None => Err(bytes),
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
        // SAFETY: both constructors ensure UTF-8, and the bytes are ours, so they never change.
        unsafe { std::str::from_utf8_unchecked(&self.0) }
    }
}

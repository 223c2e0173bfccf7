//! Shared bytes that never change or move: allocated here, or a region of a file.

use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use memmap2::{Advice, MmapMut};

use crate::support::error::{Error, Result};
use crate::support::files::{self, cannot_read};
use crate::support::mapping::Bytes;
use crate::support::settings::{self, Size};

/// What XLA's CPU backend needs to use an array in place.
pub(super) const ALIGNMENT: usize = 64;
/// From this size on, memory comes straight from the kernel, in huge pages where it has them.
const LARGE: usize = 2 << 20;

#[derive(Clone)]
pub(super) struct Storage {
    owner: Arc<Bytes>,
    range: Range<usize>,
    is_file: bool,
}

impl Storage {
    pub(super) fn allocate(
        size: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        if size < LARGE {
            let mut bytes = vec![0; size + ALIGNMENT];
            let start = bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
            fill(&mut bytes[start..start + size])?;
            return Ok(Self {
                owner: Arc::new(Bytes::Owned(bytes)),
                range: start..start + size,
                is_file: false,
            });
        }
        let refused = |error| {
            Error::input(format!(
                "cannot allocate {} for an array: {error}",
                Size(size as u64)
            ))
        };
        let mut pages = MmapMut::map_anon(size).map_err(refused)?;
        let _ = pages.advise(Advice::HugePage);
        fill(&mut pages)?;
        let owner = Arc::new(Bytes::Copied(pages.make_read_only().map_err(refused)?));
        Ok(Self {
            owner,
            range: 0..size,
            is_file: false,
        })
    }

    pub(super) fn of_file(path: &Path) -> Result<Self> {
        let file = files::open(path)?;
        let read = || {
            let file = file?;
            // A mapped file takes no memory of its own, so only a stream is limited.
            let limit = if file.metadata()?.is_file() {
                u64::MAX
            } else {
                settings::get().array_limit().0
            };
            Bytes::of_file(&file, limit, false)?
                .ok_or_else(|| std::io::Error::other("it is over --max-array-size"))
        };
        read()
            .map(Self::from)
            .map_err(|error| cannot_read(path, &error))
    }

    /// `None` when `range` reaches past the end.
    pub(super) fn part(&self, range: Range<usize>) -> Option<Self> {
        self.get(range.clone())?;
        Some(Self {
            range: self.range.start + range.start..self.range.start + range.end,
            ..self.clone()
        })
    }

    pub(super) fn is_mapped(&self) -> bool {
        self.is_file
    }
}

impl From<Bytes> for Storage {
    fn from(bytes: Bytes) -> Self {
        Self {
            range: 0..bytes.len(),
            is_file: matches!(bytes, Bytes::Mapped(_)),
            owner: Arc::new(bytes),
        }
    }
}

impl From<Vec<u8>> for Storage {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::Owned(bytes).into()
    }
}

impl Default for Storage {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.owner[self.range.clone()]
    }
}

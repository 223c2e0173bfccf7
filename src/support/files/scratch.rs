//! Temporary folders that Ctrl-C does not leave behind.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use super::cannot_write;
use crate::support::error::Result;
use crate::support::interrupt;

/// A new folder that is removed when it is dropped. A signal to end waits for that: workers and
/// other programs stop at once, and their callers unwind.
pub struct ScratchFolder {
    folder: tempfile::TempDir,
    /// Declared last, so that it outlasts the folder.
    _hold: interrupt::SignalGuard,
}

pub fn scratch_folder() -> Result<ScratchFolder> {
    let _hold = interrupt::SignalGuard::new();
    let folder =
        tempfile::tempdir().map_err(|error| cannot_write(&std::env::temp_dir(), &error))?;
    Ok(ScratchFolder { folder, _hold })
}

impl ScratchFolder {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Fails if the disk, a quota or a limit on file sizes may have cut its files short. XLA only
    /// logs such a failure, and goes on.
    pub fn check_is_complete(&self) -> Result<()> {
        self.try_growing().map_err(|error| {
            cannot_write(self.path(), &error)
                .context("the compiler's dump is cut short")
                .with_help("free some space, or set TMPDIR to a folder on another disk")
        })
    }

    /// Where a write has failed, no file can be added, or the largest cannot grow.
    fn try_growing(&self) -> io::Result<()> {
        /// More than the last block of a file can have left.
        const PROBE_BYTES: usize = 1 << 16;
        tempfile::tempfile_in(self.path())?;
        let mut largest = None;
        for entry in self.path().read_dir()? {
            let entry = entry?;
            let metadata = entry.metadata()?;
            if metadata.is_file() {
                largest = largest.max(Some((metadata.len(), entry.path())));
            }
        }
        let Some((length, path)) = largest else {
            return Ok(());
        };
        let mut file = File::options().append(true).open(path)?;
        let modified = file.metadata()?.modified()?;
        file.write_all(&vec![0; PROBE_BYTES])?;
        file.set_len(length)?;
        file.set_modified(modified)
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        if interrupt::is_pending() {
            // A compiler outlives its killed worker by a moment, and would make the folder again.
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

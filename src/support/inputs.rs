//! Keeps a command's outputs from replacing its inputs.
//!
//! Invariant: [`super::files`] reports every file that it opens, and asks before it replaces one.
//! Invariant: a file is known by its inode, so links and other spellings of a path are the same file.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::error::{Error, Result};

/// A device and an inode.
type FileId = (u64, u64);

#[derive(Default)]
struct Ledger {
    inputs: HashMap<FileId, PathBuf>,
    outputs: HashMap<FileId, PathBuf>,
    editable: HashSet<FileId>,
}

/// `None` for a user of the library, whose files are its own business.
static LEDGER: Mutex<Option<Ledger>> = Mutex::new(None);

/// Starts to keep track, for the rest of the process.
pub fn track() {
    *LEDGER.lock().unwrap_or_else(PoisonError::into_inner) = Some(Ledger::default());
}

/// Announces an output. It fails if the file is an input, and so does a later read of the file,
/// so a command that calls it first is refused before its long work.
pub fn reserve_output(path: &Path) -> Result<()> {
    with_ledger(path, |ledger, id| {
        ledger.outputs.insert(id, path.to_owned());
        ledger.check(id, path)
    })
}

/// Lets an output replace this input, where editing it is the command's job.
pub fn allow_replacing(path: &Path) {
    let _ = with_ledger(path, |ledger, id| {
        ledger.inputs.remove(&id);
        ledger.editable.insert(id);
        Ok(())
    });
}

/// Marks an input that a worker or a compiler will open. It overrides [`allow_replacing`].
pub fn protect(path: &Path) -> Result<()> {
    with_ledger(path, |ledger, id| {
        ledger.editable.remove(&id);
        ledger.add_input(id, path)
    })
}

/// Marks an input, unless it may be replaced.
pub(crate) fn record(path: &Path) -> Result<()> {
    with_ledger(path, |ledger, id| ledger.add_input(id, path))
}

pub(super) fn check_output(path: &Path) -> Result<()> {
    with_ledger(path, |ledger, id| ledger.check(id, path))
}

pub fn is_same_file(first: &Path, second: &Path) -> bool {
    file_id(first).is_some_and(|id| file_id(second) == Some(id))
}

/// Only a regular file that exists can be lost.
fn file_id(path: &Path) -> Option<FileId> {
    let metadata = path.metadata().ok()?;
    metadata.is_file().then(|| (metadata.dev(), metadata.ino()))
}

fn with_ledger(path: &Path, job: impl FnOnce(&mut Ledger, FileId) -> Result<()>) -> Result<()> {
    let id = file_id(path);
    let mut ledger = LEDGER.lock().unwrap_or_else(PoisonError::into_inner);
    match (ledger.as_mut(), id) {
        (Some(ledger), Some(id)) => job(ledger, id),
        _ => Ok(()),
    }
}

impl Ledger {
    fn add_input(&mut self, id: FileId, path: &Path) -> Result<()> {
        if self.editable.contains(&id) {
            return Ok(());
        }
        self.inputs.insert(id, path.to_owned());
        match self.outputs.get(&id) {
            Some(output) if is_same_file(output, path) => Err(conflict(output, path)),
            _ => Ok(()),
        }
    }

    fn check(&self, id: FileId, output: &Path) -> Result<()> {
        match self.inputs.get(&id) {
            // A file that has been removed since may have left its inode to another.
            Some(input) if is_same_file(input, output) => Err(conflict(output, input)),
            _ => Ok(()),
        }
    }
}

fn conflict(output: &Path, input: &Path) -> Error {
    Error::usage(format!(
        "writing {} would replace the input {}",
        output.display(),
        input.display()
    ))
    .with_code("files::replaces_input")
    .with_help("write the output somewhere else")
}

//! Writes files whole or not at all, and finds the user's cache.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, access, linkat};

use crate::support::error::{Error, Result};
use crate::support::interrupt;

/// Replaces `path` in one step, keeping its permissions and any symbolic link to it.
pub fn write_atomic(path: &Path, content: &[u8]) -> Result<()> {
    write_parts(path, &[content])
}

/// Like [`write_atomic`], for content that lies in several pieces.
pub fn write_parts(path: &Path, parts: &[&[u8]]) -> Result<()> {
    replace(path, parts).map_err(|error| cannot_write(path, &error))
}

fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let write = |mut file: &File| parts.iter().try_for_each(|part| file.write_all(part));
    let existing = path.metadata().ok();
    let names_open_file = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
        .iter()
        .any(|name| path.starts_with(name));
    if names_open_file
        || existing
            .as_ref()
            .is_some_and(|metadata| !metadata.is_file())
    {
        return match write(&File::options().append(true).open(path)?) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result,
        };
    }
    if existing.is_some() {
        // A rename would replace a read-only file too.
        access(path, AccessFlags::W_OK)?;
    }
    let fill = |file: &File| {
        write(file).and_then(|()| existing.as_ref().map_or(Ok(()), |old| inherit(file, old)))
    };
    let target = follow_links(path)?;
    let folder = target
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));

    // A file with no name vanishes however the process ends. Not every file system has them.
    if let Ok(file) = File::options()
        .write(true)
        .custom_flags(libc::O_TMPFILE)
        .open(folder)
    {
        fill(&file)?;
        let _hold = interrupt::Hold::new();
        let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
        let link = |name: &Path| {
            Ok(linkat(
                AT_FDCWD,
                unnamed.as_str(),
                AT_FDCWD,
                name,
                AtFlags::AT_SYMLINK_FOLLOW,
            )?)
        };
        if let Ok(named) = tempfile::Builder::new().make_in(folder, link) {
            return Ok(named.persist(&target)?);
        }
    }
    let hold = interrupt::Hold::new();
    let create = |name: &Path| File::options().write(true).create_new(true).open(name);
    let file = tempfile::Builder::new().make_in(folder, create)?;
    fill(file.as_file())?;
    hold.check()?;
    file.persist(&target)?;
    Ok(())
}

fn inherit(file: &File, old: &Metadata) -> io::Result<()> {
    // Only root may give a file away; anyone else's copy is their own.
    let _ = std::os::unix::fs::fchown(file, Some(old.uid()), Some(old.gid()));
    file.set_permissions(PermissionsExt::from_mode(old.mode()))
}

/// Where a chain of symbolic links ends, whether or not a file is there yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(next) = path.read_link() else {
            return Ok(path);
        };
        path.pop();
        path.push(next);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

pub fn create_folder(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path).map_err(|error| cannot_write(path, &error))
}

/// A new folder that is removed when it is dropped.
pub fn scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|error| cannot_write(&std::env::temp_dir(), &error))
}

pub fn cannot_write(path: &Path, error: &io::Error) -> Error {
    let help = match error.kind() {
        ErrorKind::NotFound => "create its folder first",
        ErrorKind::IsADirectory => "name a file, not a folder",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "free some space, or write to another disk"
        }
        _ => "check that the file and its folder are writable, or write somewhere else",
    };
    Error::environment(format!(
        "cannot write {}: {}",
        path.display(),
        reason(error)
    ))
    .with_help(help)
}

pub fn cannot_read(path: &Path, error: &io::Error) -> Error {
    Error::input(format!("cannot read {}: {}", path.display(), reason(error)))
}

/// The system's words for a failure, without its number.
fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// `XLATOOL_CACHE`, else `xlatool` in the user's cache folder. It may not exist yet.
pub fn cache_folder() -> Result<PathBuf> {
    path_variable("XLATOOL_CACHE")
        .or_else(|| Some(path_variable("XDG_CACHE_HOME")?.join("xlatool")))
        .or_else(|| Some(path_variable("HOME")?.join(".cache/xlatool")))
        .ok_or_else(|| {
            Error::environment("there is no cache folder").with_help("set XLATOOL_CACHE or HOME")
        })
}

/// An empty variable counts as unset.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// New contents for many files, all of which are on the disk before the first file is replaced.
#[derive(Default)]
pub struct Replacements {
    /// Each file as it was named, the file that this leads to, and its successor.
    prepared: Vec<(PathBuf, PathBuf, tempfile::TempPath)>,
    /// Declared last, so that it outlasts the temporary files.
    hold: Option<interrupt::Hold>,
}

impl Replacements {
    /// `path` must exist.
    pub fn prepare(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        let hold = self.hold.get_or_insert_with(interrupt::Hold::new);
        let prepare = || {
            hold.check()?;
            access(path, AccessFlags::W_OK)?;
            let target = std::path::absolute(follow_links(path)?)?;
            let mut file = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
            file.write_all(content)?;
            inherit(file.as_file(), &path.metadata()?)?;
            Ok((path.to_owned(), target, file.into_temp_path()))
        };
        let unchanged = |error| cannot_write(path, &error).context("no file was changed");
        self.prepared.push(prepare().map_err(unchanged)?);
        Ok(())
    }

    /// Ctrl-C waits until all are replaced. `tell` hears what has changed when that, or a failure,
    /// ends the process early.
    pub fn commit(mut self, tell: impl Fn(String)) -> Result<()> {
        let is_interrupted = || self.hold.as_ref().is_some_and(|hold| hold.check().is_err());
        if is_interrupted() {
            tell("interrupted: no file was changed".to_owned());
            return Err(Error::environment("interrupted"));
        }
        let mut changed = Vec::new();
        let mut outcome = Ok(());
        for (path, target, successor) in std::mem::take(&mut self.prepared) {
            outcome = successor
                .persist(target)
                .map_err(|failure| cannot_write(&path, &failure.error));
            if outcome.is_err() {
                break;
            }
            changed.push(path);
        }
        if outcome.is_err() || is_interrupted() {
            changed
                .iter()
                .for_each(|path| tell(format!("changed {}", path.display())));
        }
        outcome
    }
}

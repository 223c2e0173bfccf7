//! Opens inputs, writes files whole or not at all, and finds the user's cache.

mod scratch;

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, access, linkat};

use crate::support::error::{Error, Result};
use crate::support::{inputs, interrupt};
pub use scratch::{ScratchFolder, scratch_folder};

/// Opens an input, which no output may then replace. The inner error is the system's.
pub fn open(path: &Path) -> Result<io::Result<File>> {
    inputs::record(path)?;
    Ok(File::open(path))
}

/// All of a small input.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    inputs::record(path)?;
    std::fs::read(path).map_err(|error| cannot_read(path, &error))
}

/// Replaces `path` in one step, keeping its permissions and any symbolic link to it.
pub fn write_atomic(path: &Path, content: &[u8]) -> Result<()> {
    write_parts(path, &[content])
}

/// Like [`write_atomic`], for content that lies in several pieces.
pub fn write_parts(path: &Path, parts: &[&[u8]]) -> Result<()> {
    inputs::check_output(path)?;
    replace(path, parts).map_err(|error| cannot_write(path, &error))
}

fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let write = |mut file: &File| parts.iter().try_for_each(|part| file.write_all(part));
    let existing = path.metadata().ok();
    if is_stream(path) {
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
    let folder = folder_of(&target);

    // A file with no name vanishes however the process ends. Not every file system has them.
    if let Ok(file) = File::options()
        .write(true)
        .custom_flags(libc::O_TMPFILE)
        .open(folder)
    {
        fill(&file)?;
        let _hold = interrupt::SignalGuard::new();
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
    let hold = interrupt::SignalGuard::new();
    let file = temporary_in(folder)?;
    fill(file.as_file())?;
    hold.check()?;
    file.persist(&target)?;
    Ok(())
}

/// Whether it is written to, and cannot be replaced.
fn is_stream(path: &Path) -> bool {
    let names_open_file = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
        .iter()
        .any(|name| path.starts_with(name));
    names_open_file || path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

fn folder_of(file: &Path) -> &Path {
    match file.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

/// With the permissions of any new file.
fn temporary_in(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    let create = |name: &Path| File::options().write(true).create_new(true).open(name);
    tempfile::Builder::new().make_in(folder, create)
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

/// The names in a folder, sorted; none if it does not exist.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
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
    obsolete: Vec<PathBuf>,
    /// Declared last, so that it outlasts the temporary files.
    hold: Option<interrupt::SignalGuard>,
}

impl Replacements {
    pub fn prepare(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        self.prepare_parts(path, &[content])
    }

    pub fn prepare_parts(&mut self, path: &Path, parts: &[&[u8]]) -> Result<()> {
        if is_stream(path) {
            return write_parts(path, parts);
        }
        inputs::check_output(path)?;
        let hold = self.hold.get_or_insert_with(interrupt::SignalGuard::new);
        let prepare = || {
            hold.check()?;
            let target = std::path::absolute(follow_links(path)?)?;
            let mut file = temporary_in(folder_of(&target))?;
            if let Ok(old) = path.metadata() {
                access(path, AccessFlags::W_OK)?;
                inherit(file.as_file(), &old)?;
            }
            parts
                .iter()
                .try_for_each(|part| file.as_file_mut().write_all(part))?;
            Ok((path.to_owned(), target, file.into_temp_path()))
        };
        let unchanged = |error| cannot_write(path, &error).context("no file was changed");
        self.prepared.push(prepare().map_err(unchanged)?);
        Ok(())
    }

    /// An earlier output that has no successor. It goes once the others are replaced.
    pub fn remove(&mut self, path: &Path) -> Result<()> {
        inputs::check_output(path)?;
        self.obsolete.push(path.to_owned());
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
        outcome?;
        self.obsolete.iter().try_for_each(|path| {
            std::fs::remove_file(path).map_err(|error| cannot_write(path, &error))
        })
    }
}

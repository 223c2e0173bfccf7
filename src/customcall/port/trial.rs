//! Runs a library's tests in a copy of its folder, with the observer in each Python process.
//!
//! Invariant: no link in the copy leads back into the user's source.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use super::recording::Recording;
use crate::customcall::adopt::ImportReport;
use crate::customcall::sources::{Python, SourceFile};
use crate::support::error::{Error, Result};
use crate::support::table::shell_word;
use crate::support::{files, interrupt, settings};
use crate::worker;

/// A test command may set `PYTHONPATH` anew, so these put the hook back on it.
const LAUNCHERS: [&str; 3] = ["python", "python3", "pytest"];
const LOG: &str = "log";

pub struct Trial {
    pub status: ExitStatus,
    /// What the command printed. Empty if that went to the terminal.
    pub log: String,
    pub recording: Recording,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Help {
    /// What `adopt` gives.
    Adopted,
    None,
}

impl Trial {
    /// `sources` take the place of the files of their names, which start at `root`.
    pub fn run(root: &Path, command: &str, sources: &[SourceFile], help: Help) -> Result<Self> {
        let scratch = files::scratch_folder()?;
        let whole_root = root
            .canonicalize()
            .map_err(|error| files::cannot_read(root, &error))?;
        let copy = scratch
            .path()
            .join("copy")
            .join(whole_root.file_name().unwrap_or_default());
        let copier = Copier {
            from: &whole_root,
            to: &copy,
            scratch: scratch.path(),
        };
        copier.copy(Path::new("")).map_err(|error| {
            files::cannot_write(&copy, &error).context("cannot copy the library")
        })?;
        for file in sources.iter().filter(|file| file.is_utf8) {
            let path = copy.join(file.path.strip_prefix(root).unwrap_or(&file.path));
            let bytes = file.stored_text().into_bytes();
            if fs::read(&path).ok().as_ref() != Some(&bytes) {
                fs::write(&path, bytes).map_err(|error| files::cannot_write(&path, &error))?;
            }
        }
        let hook = crate::script::write_hook()?;
        let package = scratch.path().join("xlatool_port");
        write_observer(&package, sources, help)?;

        worker::stage(if help == Help::Adopted {
            "running the tests with adopt's help"
        } else {
            "running the tests on the port"
        });
        let status = run_command(command, &copy, &hook, scratch.path())
            .map_err(|error| Error::environment(format!("cannot run the tests: {error}")));
        worker::tell(&worker::Event::End);
        let log = String::from_utf8_lossy(&fs::read(scratch.path().join(LOG)).unwrap_or_default())
            .replace(&*copy.to_string_lossy(), &root.to_string_lossy());
        Ok(Self {
            status: status?,
            log,
            recording: Recording::read(&package, sources),
        })
    }
}

fn write_observer(package: &Path, sources: &[SourceFile], help: Help) -> Result<()> {
    if help == Help::Adopted {
        ImportReport::default().write_package(package)?;
    }
    let python = Python::read(sources);
    let names = python
        .files
        .iter()
        .flat_map(|file| file.names_relied_on())
        .map(|(_, name)| name);
    let names =
        serde_json::Value::from_iter(std::collections::BTreeSet::from_iter(names)).to_string();
    files::create_folder(package)?;
    let contents = [
        ("__init__.py", ""),
        ("observer.py", include_str!("observer.py")),
        ("names.json", &names),
    ];
    for (name, text) in contents {
        let path = package.join(name);
        fs::write(&path, text).map_err(|error| files::cannot_write(&path, &error))?;
    }
    Ok(())
}

fn run_command(
    command: &str,
    folder: &Path,
    hook: &Path,
    scratch: &Path,
) -> io::Result<ExitStatus> {
    let after = |first: &Path, variable: &str| {
        let inherited = std::env::var_os(variable).filter(|paths| !paths.is_empty());
        let paths = [first.to_owned()]
            .into_iter()
            .chain(inherited.iter().flat_map(std::env::split_paths));
        std::env::join_paths(Vec::from_iter(paths)).map_err(io::Error::other)
    };
    let launchers = scratch.join("bin");
    write_launchers(&launchers, hook)?;
    let mut shell = worker::command("sh");
    shell
        .args(["-c", command])
        .current_dir(folder)
        .env("PWD", folder)
        .env("XLATOOL_PORT", scratch)
        .stdin(Stdio::null());
    shell
        .env("PYTHONPATH", after(hook, "PYTHONPATH")?)
        .env("PATH", after(&launchers, "PATH")?);
    match settings::get().verbose {
        true => shell.stdout(io::stderr()),
        false => {
            let log = File::create(scratch.join(LOG))?;
            shell.stdout(log.try_clone()?).stderr(log)
        }
    };
    worker::wait(&mut shell, None, &interrupt::SignalGuard::new())?
        .ok_or(io::ErrorKind::TimedOut.into())
}

fn write_launchers(folder: &Path, hook: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    let paths = std::env::var_os("PATH").unwrap_or_default();
    let quoted = |path: &Path| shell_word(&path.to_string_lossy()).into_owned();
    for name in LAUNCHERS {
        let mut candidates = std::env::split_paths(&paths).map(|folder| folder.join(name));
        if let Some(program) = candidates.find(|path| path.is_file()) {
            let (hook, program) = (quoted(hook), quoted(&std::path::absolute(program)?));
            let script = format!(
                "#!/bin/sh\nPYTHONPATH={hook}${{PYTHONPATH:+:$PYTHONPATH}} exec {program} \"$@\"\n"
            );
            fs::write(folder.join(name), script)?;
            fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

struct Copier<'p> {
    from: &'p Path,
    to: &'p Path,
    /// It may lie inside the library.
    scratch: &'p Path,
}

impl Copier<'_> {
    /// Times are kept, so that a build sees what the port has changed.
    fn copy(&self, relative: &Path) -> io::Result<()> {
        let (from, to): (PathBuf, PathBuf) = (
            self.from.join(relative).components().collect(),
            self.to.join(relative),
        );
        let metadata = from.symlink_metadata()?;
        let is_top = relative.as_os_str().is_empty();
        if metadata.is_symlink() {
            let Ok(target) = from.canonicalize() else {
                return symlink(from.read_link()?, to);
            };
            return symlink(
                target
                    .strip_prefix(self.from)
                    .map_or(target.clone(), |inside| self.to.join(inside)),
                to,
            );
        }
        if metadata.is_file() {
            fs::copy(&from, &to)?;
            fs::set_permissions(
                &to,
                fs::Permissions::from_mode(metadata.permissions().mode() | 0o600),
            )?;
            return File::options()
                .write(true)
                .open(to)?
                .set_modified(metadata.modified()?);
        }
        // An environment cannot be moved, and CMake's folder would build the original's source.
        if !is_top
            && ["pyvenv.cfg", "conda-meta"]
                .iter()
                .any(|mark| from.join(mark).exists())
        {
            return symlink(from, to);
        }
        let is_built = from.ends_with("__pycache__") || from.join("CMakeCache.txt").exists();
        if metadata.is_dir() && (is_top || !is_built) && from != self.scratch {
            fs::create_dir_all(to)?;
            for entry in from.read_dir()? {
                self.copy(&relative.join(entry?.file_name()))?;
            }
        }
        Ok(())
    }
}

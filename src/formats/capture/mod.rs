//! A folder that `xlatool capture` wrote: a dump with a record beside each module.
//!
//! Invariant: all that is read is data, and lies inside the folder.

mod record;

use std::fs::{DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::support::error::{Error, Result};
use crate::support::files;
pub use record::{Call, Cause, Constant, Key, Loop, NonFinite, Recompile, Record, RecordedArray};

const MANIFEST: &str = "capture.json";
const VERSION: u32 = 1;
const FOLDERS: [&str; 2] = ["arrays", "calls"];
const PROBLEMS: &str = "problems.jsonl";

/// What the hook is to record.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub command: Vec<String>,
    pub arrays: bool,
    pub on_nan: bool,
    pub max_bytes: u64,
}

#[derive(Serialize)]
struct Manifest<'a> {
    version: u32,
    #[serde(flatten)]
    settings: &'a Settings,
}

pub struct Capture {
    pub folder: PathBuf,
    /// In the order of their compilation.
    pub programs: Vec<Record>,
    /// What the hook could not record.
    pub problems: Vec<String>,
}

pub fn is_capture(folder: &Path) -> bool {
    folder.join(MANIFEST).is_file()
}

impl Capture {
    /// A capture with no program is an error, so that no check passes on nothing.
    pub fn read(folder: &Path) -> Result<Self> {
        if !is_capture(folder) {
            return Err(
                Error::usage(format!("{} is not a capture", folder.display()))
                    .with_help("make one with `xlatool capture -o DIR -- python SCRIPT`"),
            );
        }
        check_version(folder)?;
        let mut programs = Vec::new();
        for name in entries(folder)? {
            programs.extend(Record::read(folder, &name)?);
        }
        programs.sort_by_key(|record| record.number);
        let problems = std::fs::read_to_string(folder.join(PROBLEMS)).unwrap_or_default();
        let mut problems: Vec<String> = problems
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect();
        problems.sort();
        problems.dedup();
        if programs.is_empty() {
            let help = match problems.is_empty() {
                true => "the command compiled none, or ran Python without the PYTHONPATH that it \
                         was given"
                    .to_owned(),
                false => problems.join("\n"),
            };
            let message = format!("the capture {} holds no JAX program", folder.display());
            return Err(Error::input(message).with_help(help));
        }
        Ok(Self {
            folder: folder.to_owned(),
            programs,
            problems,
        })
    }

    /// Each function's modules, in the order in which the functions were first compiled.
    pub fn functions(&self) -> Vec<Vec<&Record>> {
        let mut places = rustc_hash::FxHashMap::default();
        let mut functions: Vec<Vec<&Record>> = Vec::new();
        for record in &self.programs {
            let key = (record.function(), record.eager);
            let place = *places.entry(key).or_insert(functions.len());
            functions.resize_with(functions.len().max(place + 1), Vec::new);
            functions[place].push(record);
        }
        functions
    }
}

/// Makes a folder that only its owner can read. An earlier capture in it is removed.
pub fn create(folder: &Path, settings: &Settings) -> Result<()> {
    let failed = |error| files::cannot_write(folder, &error);
    if is_capture(folder) {
        remove_own_files(folder)?;
    } else if folder.exists() && !entries(folder)?.is_empty() {
        let message = format!("{} is not empty, and holds no capture", folder.display());
        return Err(Error::usage(message).with_help("give -o a new folder"));
    }
    files::create_folder(folder)?;
    std::fs::set_permissions(folder, Permissions::from_mode(0o700)).map_err(failed)?;
    for name in FOLDERS {
        let made = DirBuilder::new().mode(0o700).create(folder.join(name));
        made.map_err(failed)?;
    }
    let manifest = Manifest {
        version: VERSION,
        settings,
    };
    let text = serde_json::to_vec_pretty(&manifest).map_err(|error| failed(error.into()))?;
    files::write_atomic(&folder.join(MANIFEST), &text)
}

fn remove_own_files(folder: &Path) -> Result<()> {
    check_version(folder)?;
    for name in entries(folder)? {
        let path = folder.join(&name);
        let is_own = [PROBLEMS, "ledger"].contains(&&*name)
            || FOLDERS.contains(&&*name)
            || name.starts_with(".partial-")
            || record::number_and_name(&name).is_some();
        let removed = match (is_own, path.is_dir()) {
            (false, _) => Ok(()),
            (true, true) => std::fs::remove_dir_all(&path),
            (true, false) => std::fs::remove_file(&path),
        };
        removed.map_err(|error| files::cannot_write(&path, &error))?;
    }
    Ok(())
}

fn entries(folder: &Path) -> Result<Vec<String>> {
    let listed = std::fs::read_dir(folder).map_err(|error| files::cannot_read(folder, &error))?;
    let names = listed.flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.into_string().ok()).collect())
}

fn check_version(folder: &Path) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = read_json(&folder.join(MANIFEST))?;
    if version > VERSION {
        let message = format!(
            "{} is a capture of version {version}, and this xlatool reads up to {VERSION}",
            folder.display()
        );
        return Err(Error::input(message).with_help("use a newer xlatool"));
    }
    read_json::<Settings>(&folder.join(MANIFEST)).map(drop)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|error| files::cannot_read(path, &error))?;
    serde_json::from_slice(&bytes).map_err(|error| {
        Error::input(format!("{} is damaged: {error}", path.display()))
            .with_help("capture the command again, into a new folder")
    })
}

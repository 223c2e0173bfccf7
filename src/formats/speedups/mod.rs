//! A folder of faster programs, which `speedup` writes for a capture and `apply` hands to JAX.
//!
//! Invariant: a module's file is named by its content and the manifest is replaced last, so the
//! folder holds the earlier result or the new one, whenever the process ends.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::capture::{Key, Record};
use crate::script;
use crate::support::error::{Error, Result};
use crate::support::files::{self, Replacements};

const MANIFEST: &str = "speedups.json";
const IMPORTABLE: &str = "speedups.py";
const VERSION: u32 = 1;

/// What is to take the place of one module of a capture.
pub struct Replacement<'r> {
    pub record: &'r Record,
    /// StableHLO text with the original's signature. `None` when only the options change.
    pub module: Option<String>,
    /// As `jax.jit` takes them. They go on top of the script's own.
    pub compiler_options: Map<String, Value>,
    pub speedup: f64,
    /// Where it was measured, as a report's `hardware` has it: `cuda (NVIDIA H200)`.
    pub device: String,
    /// As a report's `plugin` has it: `jaxlib 0.12.2`.
    pub compiler: String,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    replacements: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    function: String,
    key: Key,
    /// The name of a file in the folder.
    module: Option<String>,
    compiler_options: Map<String, Value>,
    speedup: f64,
    device: String,
    compiler: String,
}

pub struct Writer {
    folder: PathBuf,
    /// The modules' files of the result that this one replaces.
    earlier: Vec<String>,
    entries: Vec<(Entry, Option<String>)>,
}

impl Writer {
    /// Takes a new or empty folder, or an earlier result. Writes nothing, so call it before the
    /// search.
    pub fn new(folder: &Path) -> Result<Self> {
        let is_free = match folder.read_dir() {
            Ok(mut entries) => entries.next().is_none(),
            Err(_) => !folder.exists(),
        };
        let earlier = if is_free {
            Vec::new()
        } else if folder.join(MANIFEST).is_file() {
            let entries = read_manifest(folder)?.replacements.into_iter();
            entries.filter_map(|entry| entry.module).collect()
        } else {
            let message = format!(
                "{} is neither an empty folder nor an earlier result of `speedup`",
                folder.display()
            );
            return Err(Error::usage(message).with_help("give -o a new folder"));
        };
        Ok(Self {
            folder: folder.to_owned(),
            earlier,
            entries: Vec::new(),
        })
    }

    /// Of two for the same module, as two processes compile it, the faster stays.
    pub fn add(&mut self, replacement: Replacement<'_>) -> Result<()> {
        let function = replacement.record.function();
        let Some(key) = replacement.record.key.clone() else {
            let message = format!("the capture lacks the key by which `apply` knows {function}");
            return Err(Error::input(message).with_help("capture the command again"));
        };
        if !replacement.device.ends_with(')') {
            let message = format!("`{}` names no processor or card", replacement.device);
            return Err(Error::environment(message).with_help("this is a fault of xlatool"));
        }
        let file_name = |text: &String| {
            let digest = blake3::hash(text.as_bytes()).to_hex();
            format!("{function}.{}.mlir", &digest[..12])
        };
        let entry = Entry {
            function: function.to_owned(),
            key,
            module: replacement.module.as_ref().map(file_name),
            compiler_options: replacement.compiler_options,
            speedup: replacement.speedup,
            device: replacement.device,
            compiler: replacement.compiler,
        };
        match self.entries.iter_mut().find(|old| old.0.key == entry.key) {
            Some(old) if old.0.speedup >= entry.speedup => {}
            Some(old) => *old = (entry, replacement.module),
            None => self.entries.push((entry, replacement.module)),
        }
        Ok(())
    }

    /// Also works while Ctrl-C is held back. A folder with no replacement is valid.
    pub fn finish(self) -> Result<()> {
        let folder = &self.folder;
        if !folder.join(MANIFEST).is_file() {
            // Modules hold the script's constants, which are as private as the capture.
            let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
            made.map_err(|error| files::cannot_write(folder, &error))?;
            // From here on, a later run knows the folder as ours.
            write_manifest(folder, Vec::new())?;
        }
        let mut obsolete = Replacements::default();
        for name in &self.earlier {
            let mut kept = self.entries.iter().map(|(entry, _)| &entry.module);
            if !kept.any(|kept| kept.as_ref() == Some(name)) && folder.join(name).is_file() {
                obsolete.remove(&folder.join(name))?;
            }
        }
        let mut entries = Vec::new();
        for (entry, text) in self.entries {
            if let Some((name, text)) = entry.module.as_ref().zip(text) {
                files::write_atomic(&folder.join(name), text.as_bytes())?;
            }
            entries.push(entry);
        }
        let hook = script::importable_hook();
        files::write_atomic(&folder.join(IMPORTABLE), hook.as_bytes())?;
        write_manifest(folder, entries)?;
        obsolete.commit(drop)
    }
}

/// Checks that the hook can use the folder, and gives the number of its replacements.
pub fn check(folder: &Path) -> Result<usize> {
    const HELP: &str = "make one with `xlatool speedup CAPTURE -o DIR`";
    if !folder.join(MANIFEST).is_file() {
        let message = format!("{} is not a folder that `speedup` wrote", folder.display());
        return Err(Error::usage(message).with_help(HELP));
    }
    let entries = read_manifest(folder)?.replacements;
    let mut modules = entries.iter().filter_map(|entry| entry.module.as_ref());
    match modules.find(|name| !folder.join(name).is_file()) {
        Some(name) => Err(Error::input(format!("{} lacks {name}", folder.display()))
            .with_help("copy the whole folder, or run `xlatool speedup` again")),
        None => Ok(entries.len()),
    }
}

fn write_manifest(folder: &Path, replacements: Vec<Entry>) -> Result<()> {
    let manifest = Manifest {
        version: VERSION,
        replacements,
    };
    let text = format!("{:#}\n", serde_json::json!(manifest));
    files::write_atomic(&folder.join(MANIFEST), text.as_bytes())
}

fn read_manifest(folder: &Path) -> Result<Manifest> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let path = folder.join(MANIFEST);
    let damaged = |why: String| {
        Error::input(format!("{} is damaged: {why}", path.display()))
            .with_help("run `xlatool speedup` again, into a new folder")
    };
    let bytes = std::fs::read(&path).map_err(|error| files::cannot_read(&path, &error))?;
    let Versioned { version } =
        serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
    if version > VERSION {
        let message = format!(
            "{} has version {version}, and this xlatool reads up to {VERSION}",
            path.display()
        );
        return Err(Error::input(message).with_help("use a newer xlatool"));
    }
    let manifest: Manifest =
        serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
    let mut modules = manifest.replacements.iter().flat_map(|entry| &entry.module);
    if let Some(name) = modules.find(|name| name.contains('/') || !name.ends_with(".mlir")) {
        return Err(damaged(format!("{name:?} is not a module of this folder")));
    }
    Ok(manifest)
}

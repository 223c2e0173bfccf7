//! What `--xla_dump_to` leaves beside a module.

use std::path::{Path, PathBuf};

use super::program::ReadOptions;
use crate::error::{Error, Result};
use crate::source::Source;

const BEFORE_OPTIMIZATIONS: [&str; 3] =
    [".before_optimizations.txt", ".before_optimizations.hlo.pb", ".before_optimizations.hlo.pbtxt"];

/// The modules of a dump folder as the compiler received them, each in one form.
pub fn modules(folder: &Path) -> Vec<PathBuf> {
    let names: Vec<PathBuf> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    let ending_in =
        |ending: &str| names.iter().filter(|path| path.to_string_lossy().ends_with(ending)).cloned().collect();
    let mut found: Vec<PathBuf> =
        BEFORE_OPTIMIZATIONS.into_iter().map(ending_in).find(|found: &Vec<_>| !found.is_empty()).unwrap_or_default();
    found.sort();
    found
}

/// The one module of a dump folder, or an error that lists them.
pub(super) fn only_module(folder: &Path) -> Result<PathBuf> {
    const MOST_LISTED: usize = 25;
    let own = folder.join("module.mlir");
    match modules(folder).as_slice() {
        [] if own.is_file() => Ok(own),
        [] => Err(Error::input(format!("{} is a folder with no dumped module in it", folder.display()))
            .with_help("name a module's file")),
        [only] => Ok(only.clone()),
        many => {
            // A program's own modules come after those that set it up.
            let skipped = many.len().saturating_sub(MOST_LISTED);
            let lines: Vec<String> = many[skipped..]
                .iter()
                .map(|path| format!("\n  {}", path.file_name().unwrap_or_default().display()))
                .collect();
            let which = if skipped > 0 { format!("; the last {MOST_LISTED} are") } else { String::new() };
            Err(Error::input(format!("{} holds {} modules{which}:{}", folder.display(), many.len(), lines.concat()))
                .with_help("name one of them, or time them all with `xlatool bench`"))
        }
    }
}

/// The folder in which JAX keeps what it handed to the compiler for this file.
fn companion_folder(source: &Source) -> Option<PathBuf> {
    let path = source.path()?;
    let name = path.file_name()?.to_str()?;
    match name {
        "module.mlir" => Some(path.parent()?.to_owned()),
        _ => Some(path.with_file_name(BEFORE_OPTIMIZATIONS.iter().find_map(|ending| name.strip_suffix(ending))?)),
    }
}

/// The StableHLO that a dumped module was made of, which has its constants in full.
pub(super) fn original_stablehlo(source: &Source) -> Option<PathBuf> {
    Some(companion_folder(source)?.join("module.mlir"))
        .filter(|path| path.is_file() && Some(path.as_path()) != source.path())
}

/// Takes the device counts that the user left open from the dump's compile options.
pub(super) fn complete(source: &Source, options: &ReadOptions) -> ReadOptions {
    let dumped = companion_folder(source)
        .and_then(|folder| std::fs::read_to_string(folder.join("compile_options.textproto")).ok());
    let count =
        |key: &str| dumped.as_ref()?.lines().find_map(|line| line.trim().strip_prefix(key)?.trim().parse().ok());
    ReadOptions {
        replicas: options.replicas.or_else(|| count("num_replicas:")),
        partitions: options.partitions.or_else(|| count("num_partitions:")),
        ..options.clone()
    }
}

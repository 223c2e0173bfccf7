//! Finds the program files among the paths that a user names.

use std::path::{Path, PathBuf};

use crate::source;
use crate::support::error::{Error, Result};
use crate::support::files;

/// Endings that mark a program, with or without a further `.gz` or `.zst`.
const PROGRAM_ENDINGS: &[&str] = &[
    ".hlo",
    ".mlir",
    ".mlirbc",
    ".stablehlo",
    ".hlo.pb",
    ".hlo.pbtxt",
    ".hlo.txt",
];

/// Each named file as it is, and the programs under each named folder, sorted and listed once.
///
/// Hidden entries and links to folders are not followed. A folder with no program is an error,
/// so that a check which looked at nothing never passes.
pub fn programs(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        if path == Path::new("-") || !path.is_dir() {
            found.push(path.clone());
            continue;
        }
        let inside = programs_under(path)?;
        if inside.is_empty() {
            return Err(Error::input(format!("{} holds no HLO or StableHLO file", path.display())).with_help(format!(
                "a folder is searched for {} and for modules in .txt; name any other file itself",
                PROGRAM_ENDINGS.join(", ")
            )));
        }
        found.extend(inside);
    }
    let mut seen = rustc_hash::FxHashSet::default();
    found.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    Ok(found)
}

fn programs_under(root: &Path) -> Result<Vec<PathBuf>> {
    let mut folders = vec![root.to_owned()];
    let mut found = Vec::new();
    while let Some(folder) = folders.pop() {
        let failed = |error| files::cannot_read(&folder, &error);
        for entry in std::fs::read_dir(&folder).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let path = entry.path();
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if name.starts_with('.') {
                continue;
            }
            if entry.file_type().map_err(failed)?.is_dir() {
                folders.push(path);
            } else if path.is_file() && is_program(&path, &name) {
                found.push(path);
            }
        }
    }
    found.sort();
    Ok(found)
}

fn is_program(path: &Path, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let plain_name = [".gz", ".zst"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(&name);
    PROGRAM_ENDINGS.iter().any(|ending| plain_name.ends_with(ending))
        // XLA's dumps keep modules, buffer assignments and reports side by side, all as `.txt`.
        // A file that cannot be read is kept, so that reading it reports why.
        || plain_name.ends_with(".txt") && source::starts_as_module(path).unwrap_or(true)
}

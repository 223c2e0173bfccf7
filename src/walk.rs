//! Finds the program files among the paths that a user names.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// Endings that mark a program, with or without a further `.gz`.
const PROGRAM_ENDINGS: &[&str] = &[".hlo", ".mlir", ".mlirbc", ".stablehlo", ".hlo.pb", ".hlo.pbtxt", ".hlo.txt"];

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
    let (mut folders, mut found) = (vec![root.to_owned()], Vec::new());
    while let Some(folder) = folders.pop() {
        let failed = |error| Error::input(format!("cannot read {}: {error}", folder.display()));
        for entry in std::fs::read_dir(&folder).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let (path, name) = (entry.path(), entry.file_name());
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
    let plain_name = name.strip_suffix(".gz").unwrap_or(name);
    PROGRAM_ENDINGS.iter().any(|ending| plain_name.ends_with(ending))
        // XLA's dumps keep modules, buffer assignments and reports side by side, all as `.txt`.
        || plain_name.ends_with(".txt") && starts_like_a_module(path, plain_name != name)
}

fn starts_like_a_module(path: &Path, gzipped: bool) -> bool {
    const HEAD_BYTES: u64 = 16 << 10;
    // A file that cannot be opened is kept, so that reading it reports why.
    let Ok(file) = std::fs::File::open(path) else { return true };
    let reader: Box<dyn Read> = if gzipped { Box::new(flate2::read::GzDecoder::new(file)) } else { Box::new(file) };
    let mut head = Vec::new();
    if reader.take(HEAD_BYTES).read_to_end(&mut head).is_err() {
        return true;
    }
    String::from_utf8_lossy(&head)
        .lines()
        .map(|line| line.trim_start_matches('\u{feff}').trim_start())
        .find(|line| !line.is_empty() && !line.starts_with("//") && !line.starts_with('#'))
        .is_some_and(|line| {
            ["HloModule ", "module @", "module {", "module attributes", "func.func "]
                .iter()
                .any(|start| line.starts_with(start))
        })
}

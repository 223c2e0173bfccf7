//! The files that `run` writes its results to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use xlatool::exec::Outcome;
use xlatool::support::error::Result;
use xlatool::support::files;
use xlatool::tensor::{Archive, npy};

use crate::terminal;

#[derive(clap::Args)]
pub struct Outputs {
    /// Write all results into one npz file, under JAX's names where they have them.
    #[arg(short, long, value_name = "FILE.npz", value_parser = npz_path, help_heading = "Arrays")]
    output: Option<PathBuf>,
    /// Write out0.npy, out1.npy, ..., and all that `outfeed` and `send` give, into this folder.
    #[arg(long, value_name = "DIR", help_heading = "Arrays")]
    output_dir: Option<PathBuf>,
}

impl Outputs {
    /// `kept` files are left alone: were a wrong result written over its expected value, the next
    /// run would pass.
    pub fn write(&self, outcome: &Outcome, kept: &[&Path]) -> Result<()> {
        let kept: Vec<PathBuf> = kept
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        let may_write = |path: &Path| {
            let is_kept = path.canonicalize().is_ok_and(|path| kept.contains(&path));
            if is_kept {
                terminal::note(format_args!(
                    "note: {} holds expected values, so it is left as it was",
                    path.display()
                ));
            }
            !is_kept
        };
        if let Some(path) = self.output.as_deref().filter(|path| may_write(path)) {
            let arrays = outcome
                .arrays()
                .filter(|(_, array)| array.element().is_array());
            files::write_atomic(
                path,
                &Archive::encode(arrays.map(|(name, array)| (name.to_string(), array)))?,
            )?;
        }
        let Some(folder) = &self.output_dir else {
            return Ok(());
        };
        files::create_folder(folder)?;
        let mut written = HashSet::new();
        for (name, array) in outcome.arrays() {
            let file = format!("{}.npy", name.own);
            let path = folder.join(&file);
            if may_write(&path) {
                npy::write(&path, array)?;
            }
            written.insert(file);
        }
        name_older_results(folder, &written);
        Ok(())
    }
}

/// They would pass for results of this run, and they are the user's to delete.
fn name_older_results(folder: &Path, written: &HashSet<String>) {
    const MOST_NAMED: usize = 10;
    let is_result = |file: &str| {
        let numbered = ["outfeed", "out", "send"]
            .into_iter()
            .find_map(|kind| file.strip_suffix(".npy")?.strip_prefix(kind));
        numbered.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut older: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|file| is_result(file) && !written.contains(file))
        .collect();
    if older.is_empty() {
        return;
    }
    older.sort();
    if older.len() > MOST_NAMED {
        let others = older.split_off(MOST_NAMED).len();
        older.push(format!("and {others} more"));
    }
    terminal::note(format_args!(
        "warning: {} also holds results of an earlier run: {}",
        folder.display(),
        older.join(", ")
    ));
}

fn npz_path(text: &str) -> Result<PathBuf, &'static str> {
    text.ends_with(".npz")
        .then(|| text.into())
        .ok_or("expected a file name that ends in .npz; --output-dir writes npy files")
}

//! The files that `run` writes its results to.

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
        let paths = outcome
            .arrays()
            .map(|(name, array)| (folder.join(format!("{}.npy", name.own)), array));
        paths
            .filter(|(path, _)| may_write(path))
            .try_for_each(|(path, array)| npy::write(&path, array))
    }
}

fn npz_path(text: &str) -> Result<PathBuf, &'static str> {
    text.ends_with(".npz")
        .then(|| text.into())
        .ok_or("expected a file name that ends in .npz; --output-dir writes npy files")
}

//! The files that `run` writes its results to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use xlatool::exec::Outcome;
use xlatool::support::error::Result;
use xlatool::support::{files, inputs};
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
    /// Announces the results of an earlier run, which this one replaces or removes.
    pub fn reserve(&self) -> Result<()> {
        self.earlier_results()
            .iter()
            .try_for_each(|path| inputs::reserve_output(path))
    }

    /// `kept` files are left alone: were a wrong result written over its expected value, the next
    /// run would pass.
    pub fn write(&self, outcome: &Outcome, kept: &[&Path]) -> Result<()> {
        let holds_kept = |outputs: &[PathBuf]| {
            let is_kept =
                |path: &&PathBuf| kept.iter().any(|kept| inputs::is_same_file(kept, path));
            let found = outputs.iter().find(is_kept);
            if let Some(path) = found {
                terminal::note(format_args!(
                    "note: {} holds expected values, so it is left as it was",
                    path.display()
                ));
            }
            found.is_some()
        };
        let mut replacements = files::Replacements::default();
        if let Some(path) = &self.output
            && !holds_kept(std::slice::from_ref(path))
        {
            let arrays = outcome
                .arrays()
                .filter(|(_, array)| array.element().is_array());
            let archive = Archive::encode(arrays.map(|(name, array)| (name.to_string(), array)))?;
            replacements.prepare(path, &archive)?;
        }
        // The folder holds the results of one run, so it changes as a whole or not at all.
        let mut earlier = self.earlier_results();
        if let Some(folder) = &self.output_dir
            && !holds_kept(&earlier)
        {
            files::create_folder(folder)?;
            let mut written = HashSet::new();
            for (name, array) in outcome.arrays() {
                let path = folder.join(format!("{}.npy", name.own));
                npy::prepare(&mut replacements, &path, array)?;
                written.insert(path);
            }
            earlier.retain(|path| !written.contains(path));
            earlier
                .iter()
                .try_for_each(|path| replacements.remove(path))?;
        }
        replacements.commit(terminal::note)
    }

    fn earlier_results(&self) -> Vec<PathBuf> {
        let Some(folder) = &self.output_dir else {
            return Vec::new();
        };
        let names = files::names_in(folder)
            .into_iter()
            .filter(|name| is_result(name));
        names.map(|name| folder.join(name)).collect()
    }
}

/// Whether it is named as `out0.npy`, `outfeed_0.npy` or `send1_0.npy` is.
fn is_result(file: &str) -> bool {
    let is_number = |text: &str| {
        text.parse::<u64>()
            .is_ok_and(|number| number.to_string() == text)
    };
    let Some(stem) = file.strip_suffix(".npy") else {
        return false;
    };
    match stem.split_once('_') {
        None => stem.strip_prefix("out").is_some_and(is_number),
        Some((channel, index)) => {
            is_number(index)
                && (channel == "outfeed" || channel.strip_prefix("send").is_some_and(is_number))
        }
    }
}

fn npz_path(text: &str) -> Result<PathBuf, &'static str> {
    text.ends_with(".npz")
        .then(|| text.into())
        .ok_or("expected a file name that ends in .npz; --output-dir writes npy files")
}

//! The flags that give a module its arrays, in every command that runs one.

use std::path::{Path, PathBuf};

use xlatool::exec::{Arguments, Inputs};
use xlatool::support::error::Result;
use xlatool::tensor::{Archive, NamedSpec};

#[derive(clap::Args)]
pub struct InputArgs {
    /// An array: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random. Without NAME=, it goes to the
    /// next parameter that has none.
    #[arg(short, long, value_name = "[NAME=]SPEC", help_heading = "Arrays")]
    input: Vec<NamedSpec>,
    /// Take arrays from an npz or safetensors file, by their names, such as p['w'] or p/w. Repeat it
    /// for several files.
    #[arg(long, value_name = "FILE", help_heading = "Arrays")]
    inputs: Vec<PathBuf>,
    /// Generate the parameters that were given no array, and JAX's captured constants.
    #[arg(long, help_heading = "Arrays")]
    fill_missing: bool,
}

impl InputArgs {
    pub fn read(&self, seed: u64) -> Result<Inputs> {
        let archives = self.inputs.iter().map(|path| Archive::read(path));
        Ok(Inputs {
            given: Arguments::new(self.input.clone(), archives.collect::<Result<_>>()?)?,
            seed,
            fills_missing: self.fill_missing,
            ..Inputs::default()
        })
    }

    pub fn is_empty(&self) -> bool {
        self.input.is_empty() && self.inputs.is_empty() && !self.fill_missing
    }

    /// All files that it reads.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let single = self.input.iter().filter_map(|each| each.spec.file());
        single.chain(self.inputs.iter().map(PathBuf::as_path))
    }
}

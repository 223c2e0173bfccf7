//! What the commands that turn one module into another share.

use std::path::PathBuf;

use xlatool::formats::{self, Language};
use xlatool::hlo::{Module, verify};
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};

#[derive(clap::Args)]
pub struct ModuleOptions {
    /// Write here instead of stdout.
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// The language to write [default: that of the input; as text on stdout].
    #[arg(long, value_enum, value_name = "LANGUAGE")]
    to: Option<Language>,
    /// Let floating-point types stand in for each other, as XLA does for a TPU.
    #[arg(long)]
    allow_mixed_precision: bool,
}

impl ModuleOptions {
    /// Unknown opcodes and attributes are carried along, and their instructions are left as they
    /// are.
    pub fn verify_options(&self) -> verify::Options {
        verify::Options {
            mixed_precision: self.allow_mixed_precision,
            unknown_attributes: true,
            unknown_opcodes: true,
        }
    }

    pub fn read_verified(&self, source: &Source) -> Result<Module> {
        let module = formats::read_hlo(source)?;
        Error::all(verify::verify_with(&module, self.verify_options()))
            .map_err(|error| error.in_source(source))?;
        Ok(module)
    }

    /// A binary input gives a binary file, but text on stdout.
    pub fn language(&self, source: &Source) -> Result<Language> {
        let is_file = self
            .output
            .as_ref()
            .is_some_and(|path| path.as_os_str() != "-");
        let same = Language::of(source)?;
        Ok(self
            .to
            .unwrap_or(if is_file { same } else { same.as_text() }))
    }
}

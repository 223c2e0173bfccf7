//! The flags that choose among a dump's files, in every command that reads a module.

use std::path::Path;

use xlatool::formats::dump::{Selection, Stage};
use xlatool::source::Source;
use xlatool::support::error::Result;

#[derive(clap::Args)]
#[group(id = "dump")]
pub struct DumpArgs {
    /// A module of a dump folder, or of a file that holds several, by name or number.
    #[arg(
        long = "module",
        id = "dumped_module",
        value_name = "NAME",
        help_heading = "Dump folders"
    )]
    module: Option<String>,
    /// Which stage of compilation to take [default: before].
    #[arg(long, help_heading = "Dump folders")]
    stage: Option<Stage>,
}

impl DumpArgs {
    pub fn selection(&self) -> Selection {
        Selection {
            module: self.module.clone(),
            stage: self.stage,
            prefers_largest: false,
        }
    }

    pub fn read(&self, path: &Path) -> Result<Source> {
        self.selection().read(path)
    }
}

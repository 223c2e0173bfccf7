//! `xlatool apply`

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::formats::speedups;
use xlatool::script::Script;
use xlatool::support::error::Result;

use crate::terminal;

/// Run a command with the faster programs that `speedup` found for it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xlatool capture -o run1 -- python train.py --steps 10
  xlatool speedup run1 -o fast
  xlatool apply fast -- python train.py --steps 100000")]
pub struct Apply {
    /// A folder that `speedup` wrote for a capture.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The command and its arguments.
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Apply {
    pub fn run(self) -> Result<ExitCode> {
        let replacements = speedups::check(&self.folder)?;
        let script = Script::new(&self.command[0], &self.command[1..])?;
        if replacements == 0 {
            terminal::note(format!(
                "xlatool apply: nothing is replaced: {} holds no faster program",
                self.folder.display()
            ));
        }
        Err(script.apply_from(&self.folder))
    }
}

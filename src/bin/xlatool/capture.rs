//! `xlatool capture`

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::formats::capture::{self, Settings};
use xlatool::script::Script;
use xlatool::support::error::Result;
use xlatool::support::settings::Size;

/// Run a command, and record the JAX programs of its Python processes with their arrays.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xlatool capture -o run1 -- python train.py --steps 100
  xlatool inspect run1                       where the start-up time went, and why it recompiled
  xlatool run run1 --module train_step       replay a function, and check its results
  xlatool capture -o run2 --on-nan -- python train.py && xlatool run run2 --find-nan")]
pub struct Capture {
    /// A new folder, or an earlier capture to replace. Only you can read it.
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Check every call, and keep the first that makes a NaN or an infinity. This slows each call.
    #[arg(long)]
    on_nan: bool,
    /// Record no arguments, results or large constants.
    #[arg(long, conflicts_with_all = ["on_nan", "max_size"])]
    no_arrays: bool,
    /// Record no more arrays than this.
    #[arg(long, value_name = "SIZE", default_value = "4G")]
    max_size: Size,
    /// The command and its arguments.
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Capture {
    pub fn run(self) -> Result<ExitCode> {
        let script = Script::new(&self.command[0], &self.command[1..])?;
        let words = self.command.iter().map(|word| word.to_string_lossy());
        let settings = Settings {
            command: words.map(String::from).collect(),
            arrays: !self.no_arrays,
            on_nan: self.on_nan,
            max_bytes: self.max_size.0,
        };
        capture::create(&self.output, &settings)?;
        Err(script.capture_into(&self.output))
    }
}

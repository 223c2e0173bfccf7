//! `xlatool cache`: shows and clears the compilation cache.

use std::process::ExitCode;

use xlatool::exec::cache;
use xlatool::support::error::Result;
use xlatool::support::settings::Size;

use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  xlatool cache
  xlatool cache clear
  XLATOOL_CACHE_MIB=512 xlatool run model.hlo    keep the cache under 512 MiB";

/// Show or clear the compilation cache.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Cache {
    #[arg(default_value = "show")]
    action: Action,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Its place, its size and its limit.
    Show,
    /// Remove every executable and CUDA kernel, and the rates measured for `--device auto`. Plugins
    /// stay.
    Clear,
}

impl Cache {
    pub fn run(self) -> Result<ExitCode> {
        let cache = cache::Cache::open()?;
        if self.action == Action::Clear {
            cache.clear()?;
            xlatool::support::memo::forget_all()?;
        }
        let usage = cache.usage();
        let used = Size(usage.bytes);
        let limit = Size(usage.limit_bytes);
        match self.json {
            true => terminal::print_json(&usage)?,
            false => terminal::print(format!(
                "{}: {} executables, {used} of at most {limit}\n",
                usage.folder.display(),
                usage.executables
            ))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

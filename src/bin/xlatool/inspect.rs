//! `xlatool inspect`

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::analysis::inspect::inspect;
use xlatool::formats;
use xlatool::support::error::Result;

use crate::dump_args::DumpArgs;
use crate::shape_args::ShapeArgs;
use crate::terminal;

/// Show a module's signature, opcodes, flops, bytes, custom calls, collectives and fingerprint.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xlatool inspect model.hlo
  xlatool inspect model.mlir --json | jq .flops")]
pub struct Inspect {
    /// The module in any format, or `-` for standard input.
    file: PathBuf,
    /// Print one JSON object, with every list in full.
    #[arg(long)]
    json: bool,
    /// How many of the costliest instructions to show.
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

impl Inspect {
    pub fn run(self) -> Result<ExitCode> {
        let source = self.shapes.apply(self.dump.read(&self.file)?)?;
        let inspection = inspect(&formats::read_hlo(&source)?, self.top);
        if self.json {
            terminal::print_json(&inspection)?
        } else {
            terminal::print(inspection.to_string())?
        }
        Ok(ExitCode::SUCCESS)
    }
}

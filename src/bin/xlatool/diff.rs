//! `xlatool diff`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use xlatool::analysis::diff::diff;
use xlatool::formats;
use xlatool::support::error::{Error, Result};

use crate::dump_args::DumpArgs;
use crate::shape_args::ShapeArgs;
use crate::terminal;

/// Show what changed between two modules, whatever their names, order and metadata.
///
/// Exits with 0 when they are the same, and with 1 when they are not.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xlatool diff before.hlo after.hlo
  xlatool opt model.hlo --passes simplify | xlatool diff model.hlo -")]
pub struct Diff {
    /// A module in any format, or `-` for standard input.
    old: PathBuf,
    /// The module to compare it with.
    new: PathBuf,
    /// Print the changes as one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        if [&self.old, &self.new] == [Path::new("-"); 2] {
            return Err(Error::usage(
                "only one of the two modules can come from standard input",
            ));
        }
        let files = self.dump.selection().each(&[self.old, self.new])?;
        let files = self.shapes.apply_to_some(files)?;
        let read = formats::read_hlo;
        // The process ends next, and freeing large modules is slow.
        let modules = std::mem::ManuallyDrop::new((read(&files[0])?, read(&files[1])?));
        let diff = diff(&modules.0, &modules.1);
        if self.json {
            terminal::print_json(&diff)?
        } else {
            terminal::print(diff.to_string())?
        }
        Ok(if diff.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

//! `xlatool extract`: cuts a part out of a module.

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::analysis::extract;
use xlatool::formats;
use xlatool::hlo::verify;
use xlatool::support::error::{Error, Result};

use crate::dump_args::DumpArgs;
use crate::module_io::ModuleOptions;
use crate::shape_args::ShapeArgs;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  xlatool extract model.hlo --instruction dot.7               dot.7 and all that it needs
  xlatool extract model.hlo --instruction dot.7 --height 0    dot.7 alone
  xlatool extract model.hlo --computation body.12 | xlatool run -";

/// Cut an instruction or a computation out of a module, as a module that runs by itself.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Extract {
    /// An HLO or StableHLO file, or - for stdin.
    file: PathBuf,
    /// The instruction whose result the new module gives; several give a tuple.
    #[arg(
        short,
        long,
        value_name = "NAME",
        value_delimiter = ',',
        required_unless_present = "computation"
    )]
    instruction: Vec<String>,
    /// Keep operands up to this many steps away, and make parameters of the rest [default: keep
    /// all].
    #[arg(long, value_name = "N", requires = "instruction")]
    height: Option<usize>,
    /// The computation that becomes the entry; with --instruction, the one to look in.
    #[arg(short, long, value_name = "NAME")]
    computation: Option<String>,
    #[command(flatten)]
    module: ModuleOptions,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

impl Extract {
    pub fn run(self) -> Result<ExitCode> {
        let source = self.shapes.apply(self.dump.read(&self.file)?)?;
        let module = self.module.read_verified(&source)?;
        let part = match (self.computation.as_deref(), &self.instruction[..]) {
            (Some(name), []) => extract::computation(&module, name)?,
            (within, names) => extract::instructions(&module, within, names, self.height)?,
        };
        let errors = verify::verify_with(&part, self.module.verify_options());
        Error::all(errors).map_err(|error| {
            error
                .context("this part is not valid by itself")
                .in_source(&source)
        })?;
        terminal::emit(
            self.module.output.as_deref(),
            &formats::write(&part, self.module.language(&source)?)?,
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

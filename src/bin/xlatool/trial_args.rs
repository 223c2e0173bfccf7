//! What `compare`, `bisect` and `tune` share: a module's inputs, and when results are the same.

use std::path::Path;

use xlatool::backends::device::Device;
use xlatool::diagnose::trial::Trial;
use xlatool::exec::{Inputs, Program, RunOptions};
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::tensor::{Tensor, Tolerance};

use crate::dump_args::DumpArgs;
use crate::input_args::InputArgs;
use crate::runtime_args::{CompilerArgs, ProgramArgs, not_negative};

#[derive(clap::Args)]
pub struct TrialArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// The relative tolerance of results [default: by element type].
    #[arg(long, value_parser = not_negative, help_heading = "Arrays")]
    rtol: Option<f64>,
    /// The absolute tolerance of results [default: by element type].
    #[arg(long, value_parser = not_negative, help_heading = "Arrays")]
    atol: Option<f64>,
    /// Accept a result that is all NaN on both sides.
    #[arg(long, help_heading = "Arrays")]
    allow_nan: bool,
    #[command(flatten)]
    program: ProgramArgs,
    #[command(flatten)]
    compiler: CompilerArgs,
    #[command(flatten)]
    pub dump: DumpArgs,
}

impl TrialArgs {
    pub fn tolerance(&self) -> Tolerance {
        Tolerance {
            rtol: self.rtol,
            atol: self.atol,
            allows_all_nan: self.allow_nan,
        }
    }

    pub fn inputs(&self) -> Result<Inputs> {
        Ok(Inputs {
            is_checked: true,
            ..self.program.inputs(&self.input)?
        })
    }

    pub fn program(&self, source: Source, device: &Device, inputs: &Inputs) -> Result<Program> {
        let mut options = self.program.read_options(device);
        options.arguments.clone_from(&inputs.given);
        let program = Program::read(source, &options)?;
        self.program.check_shapes(&program).map(|()| program)
    }

    /// A file's program, and its arguments.
    pub fn open(&self, file: &Path, device: &Device) -> Result<(Program, Vec<Tensor>)> {
        self.open_source(self.dump.read(file)?, device)
    }

    pub fn open_source(&self, source: Source, device: &Device) -> Result<(Program, Vec<Tensor>)> {
        let inputs = self.inputs()?;
        let program = self.program(source, device, &inputs)?;
        ProgramArgs::refuse_unused_shapes(&[&program])?;
        let arguments = inputs.resolve(std::slice::from_ref(&program))?;
        Ok((program, arguments))
    }

    /// A file's program, for a command that does not run it.
    pub fn open_alone(&self, file: &Path, device: &Device) -> Result<Program> {
        let program = self.program(self.dump.read(file)?, device, &self.inputs()?)?;
        ProgramArgs::refuse_unused_shapes(&[&program]).map(|()| program)
    }

    pub fn trial<'a>(
        &self,
        program: &'a Program,
        arguments: &'a [Tensor],
        device: &Device,
    ) -> Result<Trial<'a>> {
        if device.is_auto() {
            return Err(Error::usage("this needs one device, which `auto` is not")
                .with_help("use cpu or cuda:N"));
        }
        let build = self.compiler.build_options(self.program.kernels.read()?);
        let device = self.compiler.route.device(Some(device))?;
        let options = RunOptions {
            build,
            timeout: self.compiler.timeout,
            ..RunOptions::default()
        };
        Ok(Trial {
            program,
            arguments,
            device,
            options,
        })
    }
}

//! What `compare`, `bisect` and `tune` share: a module's inputs, and when results are the same.

use std::path::{Path, PathBuf};

use xlatool::backends::device::Device;
use xlatool::diagnose::trial::Trial;
use xlatool::exec::{Inputs, Program, RunOptions};
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::tensor::{Archive, InputSpec, Tensor, Tolerance};

use crate::dump_args::DumpArgs;
use crate::runtime_args::{CompilerArgs, ProgramArgs, not_negative};

#[derive(clap::Args)]
pub struct TrialArgs {
    /// One for each parameter, in order, as `run` takes them. Missing ones are generated.
    #[arg(short, long, value_name = "SPEC", help_heading = "Arrays")]
    input: Vec<InputSpec>,
    /// Take the arguments from an npz or safetensors file.
    #[arg(long, value_name = "FILE", help_heading = "Arrays")]
    inputs: Option<PathBuf>,
    /// The relative tolerance of results [default: by element type].
    #[arg(long, value_parser = not_negative, help_heading = "Arrays")]
    rtol: Option<f64>,
    /// The absolute tolerance of results [default: by element type].
    #[arg(long, value_parser = not_negative, help_heading = "Arrays")]
    atol: Option<f64>,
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
        }
    }

    pub fn inputs(&self) -> Result<Inputs> {
        let archive = self.inputs.as_deref().map(Archive::read).transpose()?;
        Ok(Inputs {
            specs: self.input.clone(),
            archive,
            seed: self.program.seed,
        })
    }

    pub fn program(&self, source: Source, device: &Device, inputs: &Inputs) -> Result<Program> {
        let mut options = self.program.read_options(device, inputs.dims()?);
        options.archive.clone_from(&inputs.archive);
        let program = Program::read(source, &options)?;
        self.program.check_shapes(&program).map(|()| program)
    }

    /// A file's program, and its arguments.
    pub fn open(&self, file: &Path, device: &Device) -> Result<(Program, Vec<Tensor>)> {
        let inputs = self.inputs()?;
        let program = self.program(self.dump.read(file)?, device, &inputs)?;
        let arguments = inputs.resolve(std::slice::from_ref(&program))?;
        Ok((program, arguments))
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

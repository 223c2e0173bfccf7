//! `xlatool reduce`: shrinks a module that shows a bug.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use xlatool::backends::device::Device;
use xlatool::diagnose::Reference;
use xlatool::diagnose::reduce::{Bug, ModuleSize, Reduction};
use xlatool::formats;
use xlatool::support::error::{Error, Result};
use xlatool::tensor::Tolerance;

use crate::dump_args::DumpArgs;
use crate::input_args::InputArgs;
use crate::module_io::{ModuleOptions, arrays_beside};
use crate::runtime_args::{KernelArgs, RouteArgs, not_negative, seconds};
use crate::shape_args::ShapeArgs;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  xlatool reduce model.hlo --crash -o small.hlo
  xlatool reduce model.hlo --mismatch cuda:0,cpu -o small.hlo
  xlatool reduce model.hlo --nan --inputs args.npz -o small.hlo
  xlatool reduce model.hlo --test 'my-compiler \"$1\" 2>&1 | grep -q \"Check failed\"' -o small.hlo";

/// Shrink a module for as long as it still shows a bug.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("interest").required(true))]
#[command(mut_group("InputArgs", |group| group.conflicts_with("test")))]
pub struct Reduce {
    /// An HLO or StableHLO file, or - for stdin.
    file: PathBuf,
    /// A shell command that gets a candidate's path as $1, and exits 0 while it is interesting.
    #[arg(long, value_name = "COMMAND", group = "interest", conflicts_with_all = ["RouteArgs", "KernelArgs"])]
    test: Option<String>,
    /// Keep the crash that compiling or running the module causes; with --timeout, a hang too.
    #[arg(long, group = "interest")]
    crash: bool,
    /// Keep a NaN in a result, where the inputs have none.
    #[arg(long, group = "interest")]
    nan: bool,
    /// Keep a difference between two devices' results. The second may be `unoptimized` or `exact`.
    #[arg(
        long,
        value_name = "DEVICE,REFERENCE",
        value_delimiter = ',',
        group = "interest"
    )]
    mismatch: Vec<Reference>,
    /// Where --crash and --nan run the module [default: XLATOOL_DEVICE, else cpu].
    #[arg(long, conflicts_with_all = ["test", "mismatch"])]
    device: Option<Device>,
    #[command(flatten)]
    input: InputArgs,
    /// The seed of the generated inputs.
    #[arg(long, default_value_t = 0, conflicts_with = "test")]
    seed: u64,
    /// Relative tolerance of --mismatch [default: by element type].
    #[arg(long, value_parser = not_negative, conflicts_with_all = ["test", "crash", "nan"])]
    rtol: Option<f64>,
    /// Absolute tolerance of --mismatch [default: by element type].
    #[arg(long, value_parser = not_negative, conflicts_with_all = ["test", "crash", "nan"])]
    atol: Option<f64>,
    /// Give up on a candidate after this long [default: 10 s more than five times the first test].
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    module: ModuleOptions,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    dump: DumpArgs,
    #[command(flatten, next_help_heading = "Compiler")]
    route: RouteArgs,
    #[command(flatten)]
    kernels: KernelArgs,
}

impl Reduce {
    pub fn run(self) -> Result<ExitCode> {
        let source = self.shapes.apply(self.dump.read(&self.file)?)?;
        let module = self.module.read_verified(&source)?;
        let real_inputs = match self.input.is_empty() {
            true => None,
            false => Some(self.input.read(self.seed)?),
        };
        let inputs_file = match (self.module.file(), &real_inputs) {
            (Some(file), Some(_)) => Some(arrays_beside(file)?),
            _ => None,
        };
        let tested = match self.mismatch.first() {
            Some(Reference::Device(device)) => Some(device),
            _ => self.device.as_ref(),
        };
        let reduction = Reduction {
            bug: self.bug()?,
            evaluator: self.route.evaluator(tested, &self.kernels, None)?,
            real_inputs,
            seed: self.seed,
            language: self.module.language(&source)?,
            verify: self.module.verify_options(),
            timeout: self.timeout,
            module_file: self.module.file(),
            inputs_file: inputs_file.as_deref(),
        };
        let before = ModuleSize::of(&module).instructions;
        let (best, tests) = reduction.run(&source, module)?;
        if self.module.file().is_none() {
            terminal::print(formats::write(&best, reduction.language)?)?;
        }
        let after = ModuleSize::of(&best).instructions;
        terminal::note(format_args!(
            "Reduced {before} instructions to {after} in {tests} tests."
        ));
        Ok(ExitCode::SUCCESS)
    }

    fn bug(&self) -> Result<Bug<'_>> {
        let tolerance = Tolerance {
            rtol: self.rtol,
            atol: self.atol,
            ..Tolerance::default()
        };
        match (&self.test, &self.mismatch[..]) {
            (Some(command), _) => Ok(Bug::Test(command)),
            (None, []) if self.nan => Ok(Bug::Nan),
            (None, []) => Ok(Bug::Crash),
            (None, [Reference::Device(_), reference]) => Ok(Bug::Mismatch(reference, tolerance)),
            _ => Err(Error::usage(
                "--mismatch takes two devices, such as cuda:0,cpu, or a device and a reference, \
                 such as cpu,unoptimized",
            )),
        }
    }
}

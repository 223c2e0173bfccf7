//! `xlatool reduce`: shrinks a module that shows a bug.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use xlatool::backends::device::Device;
use xlatool::diagnose::Reference;
use xlatool::diagnose::reduce::{
    CandidateInputs, Crash, MakesNan, Mismatch, ModuleSize, Progress, Reducer, ShellTest, Test,
    reference_runner, runner,
};
use xlatool::diagnose::trace::Tracer;
use xlatool::exec::{Evaluator, Program, ReadOptions};
use xlatool::formats::{self, Language};
use xlatool::hlo::Module;
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::support::files;
use xlatool::tensor::{Archive, Tolerance};
use xlatool::worker;

use crate::dump_args::DumpArgs;
use crate::input_args::InputArgs;
use crate::module_io::ModuleOptions;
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
    /// Keep a NaN in a result that no input has.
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
        let language = self.module.language(&source)?;
        let before = ModuleSize::of(&module);
        let output = self
            .module
            .output
            .as_deref()
            .filter(|path| path.as_os_str() != "-");
        if output
            .and_then(|path| path.canonicalize().ok())
            .is_some_and(|path| Some(path) == source.path().and_then(|own| own.canonicalize().ok()))
        {
            return Err(Error::usage("the output would replace the module itself")
                .with_help("give -o another path"));
        }
        let encode = |module: &Module| formats::write(module, language);
        let has_real_inputs = !self.input.is_empty();
        let saved_inputs = output
            .filter(|_| has_real_inputs)
            .map(|path| path.with_extension("npz"));
        saved_inputs
            .iter()
            .try_for_each(|saved| crate::extract::keep_inputs(saved, &self.input))?;
        let real_run = has_real_inputs
            .then(|| self.real_run(&source))
            .transpose()?;
        let tracer = real_run
            .as_ref()
            .map(|(program, arguments)| Tracer::new(program, arguments))
            .transpose()?;
        let evaluators = self.evaluators()?;
        let trusted = evaluators[evaluators.len() - 1].clone();
        let inputs =
            CandidateInputs::new(self.seed, tracer.as_ref().map(|tracer| (tracer, trusted)));
        let mut test = self.interest(language, &evaluators, &encode, &inputs)?;
        let mut observe = |progress: Progress| {
            let tests = progress.tests;
            let instructions = progress.size.instructions;
            if progress.improved {
                // Saved at once, so that Ctrl-C loses nothing.
                output.map_or(Ok(()), |path| {
                    files::write_atomic(path, &encode(progress.best)?)
                })?;
                if let Some(path) = &saved_inputs {
                    files::write_atomic(
                        path,
                        &Archive::encode_in_order(&inputs.of(progress.best)?)?,
                    )?;
                }
                worker::note(format!("test {tests}: {instructions} instructions"));
            }
            worker::stage(format!(
                "reducing: {instructions} instructions after {tests} tests"
            ));
            Ok(())
        };
        let reduced = Reducer::new(
            module,
            self.module.verify_options(),
            test.as_mut(),
            &mut observe,
        )
        .run();
        worker::tell(&worker::Event::End);
        let (best, tests) = reduced?;
        if output.is_none() {
            terminal::print(encode(&best)?)?;
        }
        let before = before.instructions;
        let after = ModuleSize::of(&best).instructions;
        terminal::note(format_args!(
            "Reduced {before} instructions to {after} in {tests} tests."
        ));
        Ok(ExitCode::SUCCESS)
    }

    /// The device under test, and for --mismatch the reference, which has none of the flags.
    fn evaluators(&self) -> Result<Vec<Evaluator>> {
        let (named, reference) = match &self.mismatch[..] {
            [] => (self.device.as_ref(), None),
            [Reference::Device(device), reference] => (Some(device), Some(reference)),
            _ => {
                return Err(Error::usage(
                    "--mismatch takes two devices, such as cuda:0,cpu, or a device and a reference, such as cpu,unoptimized",
                ));
            }
        };
        let tested = self.route.evaluator(named, &self.kernels, None)?;
        let Some(reference) = reference else {
            return Ok(vec![tested]);
        };
        let mut plain = tested.clone();
        plain.device = reference.device(&tested.device);
        plain.build.flags.clear();
        Ok(vec![tested, plain])
    }

    fn real_run(&self, source: &Source) -> Result<(Program, Vec<xlatool::tensor::Tensor>)> {
        let inputs = self.input.read(self.seed)?;
        let copy = Source::from_bytes(source.name(), source.bytes().to_vec())?;
        let chain = [Program::read(copy, &ReadOptions::default())?];
        let arguments = inputs.resolve(&chain)?;
        let [program] = chain;
        Ok((program, arguments))
    }

    fn interest<'a>(
        &'a self,
        language: Language,
        evaluators: &'a [Evaluator],
        encode: &'a dyn Fn(&Module) -> Result<Vec<u8>>,
        inputs: &'a CandidateInputs<'a>,
    ) -> Result<Box<dyn Test + 'a>> {
        let on = |evaluator: &'a Evaluator| runner(evaluator, language, inputs);
        let extension = match language {
            Language::Hlo => "hlo",
            Language::Proto => "pb",
            Language::Stablehlo => "mlir",
            Language::Bytecode => "mlirbc",
        };
        let tolerance = Tolerance {
            rtol: self.rtol,
            atol: self.atol,
            ..Tolerance::default()
        };
        Ok(match (&self.test, evaluators) {
            (Some(command), _) => {
                Box::new(ShellTest::new(command, extension, encode, self.timeout))
            }
            (None, [tested, plain]) => {
                let wanted = match &self.mismatch[1] {
                    Reference::Device(_) => on(plain),
                    op_by_op => reference_runner(op_by_op, tested, inputs),
                };
                Box::new(Mismatch::new([on(tested), wanted], tolerance, self.timeout))
            }
            _ if self.nan => Box::new(MakesNan::new(on(&evaluators[0]), inputs, self.timeout)),
            _ => Box::new(Crash::new(on(&evaluators[0]), self.timeout)),
        })
    }
}

//! `xlatool opt`: runs passes over a module.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use xlatool::backends::device::Device;
use xlatool::diagnose::transform::Transform;
use xlatool::formats::{self, Language, several};
use xlatool::hlo::text;
use xlatool::passes::{PASSES, Pipeline, Step};
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::support::settings::Size;
use xlatool::tensor::Tolerance;

use crate::dump_args::DumpArgs;
use crate::given_flags::{self, COMPILER, KERNELS};
use crate::input_args::InputArgs;
use crate::module_io::{Editable, ModuleOptions, export_with_fixed_shapes};
use crate::runtime_args::{KernelArgs, RouteArgs, not_negative, seconds};
use crate::shape_args::ShapeArgs;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  xlatool opt model.hlo --passes simplify
  xlatool opt model.hlo --passes convert-type=f32:bf16,dce --check-equivalence --rtol 0.05
  xlatool opt dump.txt --passes stub-custom-calls,bound-loops=10 | xlatool run -
  xlatool opt model.mlir --mlir-pipeline canonicalize,cse";

/// Run passes over a module.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_group("InputArgs", |group| group.requires("check_equivalence")))]
pub struct Opt {
    /// An HLO or StableHLO file, or - for stdin.
    #[arg(required_unless_present = "list_passes")]
    file: Option<PathBuf>,
    /// The passes to run, in order; NAME=ARGUMENT for those that take one.
    #[arg(short, long, value_delimiter = ',', value_name = "PASS")]
    passes: Vec<String>,
    /// Show every pass.
    #[arg(long, exclusive = true)]
    list_passes: bool,
    /// Run MLIR's own passes on StableHLO, before --passes.
    #[arg(long, value_name = "PIPELINE")]
    mlir_pipeline: Option<String>,
    /// Let rewrites ignore NaNs, infinities, the sign of zero and rounding.
    #[arg(long, requires = "passes")]
    fast_math: bool,
    /// The largest array that constant-fold computes.
    #[arg(long, value_name = "SIZE", default_value = "1M", requires = "passes")]
    fold_limit: Size,
    /// Print the module on stderr after each pass that changes it.
    #[arg(long, requires = "passes")]
    print_after_all: bool,
    /// Print how long each pass took on stderr.
    #[arg(long, requires = "passes")]
    time_passes: bool,
    /// Treat the parts between lines of `// -----` as modules of their own.
    #[arg(long)]
    split_input_file: bool,
    /// Run the input and the output, and name the first pass that changes a result.
    #[arg(long, requires = "passes", help_heading = "Equivalence")]
    check_equivalence: bool,
    /// The seed of the generated inputs.
    #[arg(
        long,
        default_value_t = 0,
        requires = "check_equivalence",
        help_heading = "Equivalence"
    )]
    seed: u64,
    /// Relative tolerance [default: by element type].
    #[arg(long, value_parser = not_negative, requires = "check_equivalence", help_heading = "Equivalence")]
    rtol: Option<f64>,
    /// Absolute tolerance [default: by element type].
    #[arg(long, value_parser = not_negative, requires = "check_equivalence", help_heading = "Equivalence")]
    atol: Option<f64>,
    /// Accept a result that is all NaN on both sides.
    #[arg(long, requires = "check_equivalence", help_heading = "Equivalence")]
    allow_nan: bool,
    #[command(flatten)]
    input: InputArgs,
    /// Where constant-fold and --check-equivalence run [default: XLATOOL_DEVICE, else cpu].
    #[arg(short, long, requires = "passes")]
    device: Option<Device>,
    /// Give up on such a run after this long.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "passes")]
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

impl Opt {
    pub fn run(self) -> Result<ExitCode> {
        let Some(file) = &self.file else {
            return list_passes();
        };
        let transform = self.transform()?;
        let input = Editable::read(file, &self.dump)?;
        let specialized = self.shapes.specialize(&input.source)?;
        let source = specialized.as_ref().unwrap_or(&input.source);
        let language = self.module.language(&input.source)?;
        let is_export = formats::is_export(&input.source);
        let keeps_export = is_export && self.module.keeps_form();
        if keeps_export && specialized.is_some() {
            return Err(export_with_fixed_shapes());
        }
        if language != Language::of(&input.source)? || is_export != keeps_export {
            input.protect()?;
        }
        if self.passes.is_empty() && !Language::of(source)?.is_hlo() {
            given_flags::refuse(&["allow_mixed_precision"], "on StableHLO without --passes")?;
        }
        let mut times = Times::default();
        let observe = &mut |step: &Step| self.show(step, &mut times);
        let (output, failures) = if self.split_input_file {
            each_part(&transform, source, &self.module, observe)?
        } else if keeps_export {
            (transform.export(source, observe)?, Vec::new())
        } else {
            (transform.module(source, language, observe)?, Vec::new())
        };
        if self.time_passes {
            times.print();
        }
        // The parts that worked are still shown, but no file is left incomplete.
        if failures.is_empty() || self.module.file().is_none() {
            input.write(self.module.file(), output)?;
        }
        Error::all(failures).map(|()| ExitCode::SUCCESS)
    }

    fn transform(&self) -> Result<Transform<'_>> {
        let pipeline = Pipeline::from_names(&self.passes)?;
        self.refuse_unused_flags(&pipeline)?;
        let tolerance = Tolerance {
            rtol: self.rtol,
            atol: self.atol,
            allows_all_nan: self.allow_nan,
        };
        Ok(Transform {
            mlir_pipeline: self.mlir_pipeline.as_deref(),
            pipeline,
            fast_math: self.fast_math,
            fold_limit: self.fold_limit.0,
            verify: self.module.verify_options(),
            evaluator: self
                .route
                .evaluator(self.device.as_ref(), &self.kernels, self.timeout)?,
            equivalence: self
                .check_equivalence
                .then_some((self.input.read(self.seed)?, tolerance)),
        })
    }

    fn refuse_unused_flags(&self, pipeline: &Pipeline) -> Result<()> {
        let folds = pipeline.has("constant-fold");
        if !pipeline.has("algebraic-simplify") {
            given_flags::refuse(
                &["fast_math"],
                "without the pass simplify or algebraic-simplify",
            )?;
        }
        if !folds {
            given_flags::refuse(&["fold_limit"], "without the pass constant-fold")?;
        }
        if !self.check_equivalence {
            given_flags::refuse(KERNELS, "without --check-equivalence")?;
        }
        if !self.check_equivalence && !folds && !pipeline.has("contraction-order") {
            let flags = [COMPILER, &["explain", "timeout"]].concat();
            given_flags::refuse(
                &flags,
                "without --check-equivalence or the pass constant-fold",
            )?;
        }
        Ok(())
    }

    fn show(&self, step: &Step, times: &mut Times) {
        times.add(step);
        match (self.print_after_all, step.changed) {
            (true, true) => terminal::note(format_args!(
                "// After {}\n{}",
                step.pass,
                text::print(step.module)
            )),
            (true, false) => terminal::note(format_args!("// After {}: no change", step.pass)),
            (false, _) => {}
        }
    }
}

fn list_passes() -> Result<ExitCode> {
    let spell = |name, argument: Option<&str>| {
        argument.map_or(String::from(name), |argument| {
            format!("{name}[={argument}]")
        })
    };
    let lines = PASSES
        .iter()
        .map(|pass| format!("{:34} {}\n", spell(pass.name, pass.argument), pass.summary));
    terminal::print(lines.collect::<String>()).map(|()| ExitCode::SUCCESS)
}

/// The text of all parts, in which one that failed is empty, and their errors.
fn each_part(
    transform: &Transform<'_>,
    source: &Source,
    options: &ModuleOptions,
    observe: &mut dyn FnMut(&Step),
) -> Result<(Vec<u8>, Vec<Error>)> {
    let mut outputs = Vec::new();
    let mut failures = Vec::new();
    for part in several::split(source)? {
        let output = options.language(&part).and_then(|language| {
            if language != language.as_text() {
                return Err(Error::usage("--split-input-file writes text only"));
            }
            transform.module(&part, language, observe)
        });
        outputs.push(
            output
                .map_err(|error| failures.push(error))
                .unwrap_or_default(),
        );
    }
    Ok((
        outputs.join(format!("{}\n", several::SEPARATOR).as_bytes()),
        failures,
    ))
}

/// For each pass in the order of its first run: its runs, how many changed the module, and their
/// time.
#[derive(Default)]
struct Times {
    passes: Vec<(&'static str, usize, usize, Duration)>,
    verifying: Duration,
}

impl Times {
    fn add(&mut self, step: &Step) {
        let index = self
            .passes
            .iter()
            .position(|(pass, ..)| *pass == step.pass)
            .unwrap_or_else(|| {
                self.passes.push((step.pass, 0, 0, Duration::ZERO));
                self.passes.len() - 1
            });
        let (_, runs, changes, time) = &mut self.passes[index];
        (*runs, *changes, *time) = (
            *runs + 1,
            *changes + usize::from(step.changed),
            *time + step.running,
        );
        self.verifying += step.verifying;
    }

    fn print(&self) {
        let row = |name: &str,
                   runs: &dyn std::fmt::Display,
                   changes: &dyn std::fmt::Display,
                   time: Duration| {
            terminal::note(format_args!(
                "{name:22} {runs:>5} {changes:>8} {:>10.3}",
                time.as_secs_f64() * 1e3
            ));
        };
        terminal::note(format_args!(
            "{:22} {:>5} {:>8} {:>10}",
            "pass", "runs", "changed", "ms"
        ));
        self.passes
            .iter()
            .for_each(|(pass, runs, changes, time)| row(pass, runs, changes, *time));
        row("(verifier)", &"", &"", self.verifying);
        row(
            "total",
            &"",
            &"",
            self.verifying + self.passes.iter().map(|(.., time)| time).sum(),
        );
    }
}

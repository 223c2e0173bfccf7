//! `xlatool opt`: runs passes over a module.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use xlatool::backends::device::Device;
use xlatool::diagnose::Equivalence;
use xlatool::formats::{self, Language};
use xlatool::hlo::text;
use xlatool::passes::{Context, PASSES, Pipeline, Step};
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::support::settings::Size;
use xlatool::tensor::Tolerance;

use crate::dump_args::DumpArgs;
use crate::input_args::InputArgs;
use crate::module_io::ModuleOptions;
use crate::runtime_args::{KernelArgs, RouteArgs, not_negative, seconds};
use crate::shape_args::ShapeArgs;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  xlatool opt model.hlo --passes simplify
  xlatool opt model.hlo --passes convert-type=f32:bf16,dce --check-equivalence --rtol 0.05
  xlatool opt dump.txt --passes stub-custom-calls,bound-loops=10 | xlatool run -
  xlatool opt model.mlir --mlir-pipeline canonicalize,cse";

/// The line between two modules in one file, as in MLIR's tools.
const SEPARATOR: &str = "// -----";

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
    #[arg(long, conflicts_with = "file")]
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
        let pipeline = Pipeline::from_names(&self.passes)?;
        let source = self.shapes.apply(self.dump.read(file)?)?;
        let mut times = Times::default();
        let mut transform = |source: &Source| self.transform(source, &pipeline, &mut times);
        let (output, failures) = if self.split_input_file {
            let mut outputs = Vec::new();
            let mut failures = Vec::new();
            for part in parts(&source)? {
                outputs.push(
                    transform(&part)
                        .map_err(|error| failures.push(error))
                        .unwrap_or_default(),
                );
            }
            (outputs.join(format!("{SEPARATOR}\n").as_bytes()), failures)
        } else {
            (transform(&source)?, Vec::new())
        };
        if self.time_passes {
            times.print();
        }
        // The parts that worked are still shown, but no file is left incomplete.
        if failures.is_empty() || self.module.output.is_none() {
            terminal::emit(self.module.output.as_deref(), &output)?;
        }
        Error::all(failures).map(|()| ExitCode::SUCCESS)
    }

    fn transform(
        &self,
        source: &Source,
        pipeline: &Pipeline,
        times: &mut Times,
    ) -> Result<Vec<u8>> {
        let language = self.module.language(source)?;
        if self.split_input_file && language != language.as_text() {
            return Err(Error::usage("--split-input-file writes text only"));
        }
        let piped = self
            .mlir_pipeline
            .as_ref()
            .map(|passes| formats::run_mlir_pipeline(source, passes))
            .transpose()?;
        let piped = piped.map(|text| {
            Source::from_text(&format!("{} after --mlir-pipeline", source.name()), text)
        });
        let given = source;
        let source = piped.as_ref().unwrap_or(source);
        if self.passes.is_empty() && !Language::of(source)?.is_hlo() {
            return formats::convert(source, language);
        }
        let mut module = self.module.read_verified(source)?;
        let evaluator = self
            .route
            .evaluator(self.device.as_ref(), &self.kernels, self.timeout)?;
        let context = Context {
            fast_math: self.fast_math,
            fold_limit: self.fold_limit.0,
            verify: self.module.verify_options(),
            evaluate: &|module, inputs| evaluator.module(module, inputs),
            note: &|line| terminal::note(line),
        };
        let tolerance = Tolerance {
            rtol: self.rtol,
            atol: self.atol,
            allows_all_nan: self.allow_nan,
        };
        let record = || {
            Equivalence::record(given, &self.input.read(self.seed)?, tolerance, &evaluator)
                .map(|recorded| (recorded, module.clone()))
        };
        let before = self.check_equivalence.then(record).transpose()?;
        let placed = |error: Error| error.in_source(source);
        pipeline
            .run(&mut module, &context, |step| {
                self.show(&step, times);
                Ok(())
            })
            .map_err(placed)?;
        let written = formats::write(&module, language)?;
        if let Some((equivalence, original)) = before {
            equivalence
                .check(&written, original, pipeline, &context)
                .map_err(placed)?;
            terminal::note("The results before and after the passes agree.");
        }
        Ok(written)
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

/// Each part after as many empty lines as come before it, so that errors have the file's line
/// numbers.
fn parts(source: &Source) -> Result<Vec<Source>> {
    let mut parts = vec![String::new()];
    let mut offset = 0;
    for line in source.text()?.split_inclusive('\n') {
        if line.trim() == SEPARATOR {
            parts.push("\n".repeat(source.place(offset).line));
        } else if let Some(part) = parts.last_mut() {
            part.push_str(line);
        }
        offset += line.len();
    }
    let has_code = |part: &String| {
        part.lines()
            .map(str::trim)
            .any(|line| !line.is_empty() && !line.starts_with("//"))
    };
    Ok(parts
        .into_iter()
        .filter(has_code)
        .map(|part| Source::from_text(source.name(), part))
        .collect())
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

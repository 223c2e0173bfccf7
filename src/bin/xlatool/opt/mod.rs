//! `xlatool opt`: runs passes over a module.

mod folder;
mod times;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use xlatool::analysis::selection::Selector;
use xlatool::backends::device::Device;
use xlatool::backends::target::gpu::GpuTarget;
use xlatool::diagnose::experiment::Experiment;
use xlatool::diagnose::transform::{Form, Transform, Transformed};
use xlatool::exec::{Evaluator, IMPORT, XlaPasses};
use xlatool::formats::{self, Language, several};
use xlatool::hlo::text;
use xlatool::passes::{PASSES, Pipeline, Step, XLA_PREFIX};
use xlatool::source::Source;
use xlatool::stablehlo::Patterns;
use xlatool::support::error::{Error, Result};
use xlatool::support::settings::Size;
use xlatool::tensor::Tolerance;

use crate::dump_args::DumpArgs;
use crate::given_flags::{self, COMPILER, KERNELS};
use crate::input_args::InputArgs;
use crate::module_io::{Editable, ModuleOptions, export_with_fixed_shapes};
use crate::runtime_args::{KernelArgs, RouteArgs, count, not_negative, seconds};
use crate::shape_args::ShapeArgs;
use crate::terminal;
use folder::FolderArgs;
use times::Times;

const EXAMPLES: &str = "\
Examples:
  xlatool opt model.hlo --passes simplify
  xlatool opt model.hlo --passes convert-type=f32:bf16,dce --check-equivalence --rtol 0.05
  xlatool opt dump.txt --passes stub-custom-calls,bound-loops=10 | xlatool run -
  xlatool opt model.mlir --mlir-pipeline canonicalize,cse
  xlatool opt model.hlo --passes xla:algsimp,dce,xla:priority-fusion --target h100
  xlatool opt model.export --patterns mine.mlir --check-equivalence -o new.export
  xlatool opt corpus/ --passes 'exec=python3 my_pass.py' --time -o out/";

/// Run passes and patterns over a module, or over every module of a folder.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_group("InputArgs", |group| group.requires("check_equivalence")))]
pub struct Opt {
    /// An HLO or StableHLO file, a folder of them, or - for stdin.
    #[arg(required_unless_present = "list_passes")]
    file: Option<PathBuf>,
    /// The passes to run, in order and with commas between them; NAME=ARGUMENT for those that take
    /// one, xla:NAME for XLA's own, and exec=COMMAND for a program.
    #[arg(short, long, value_name = "PASS")]
    passes: Vec<String>,
    /// Apply the PDL patterns of this file, before --passes.
    #[arg(long, value_name = "FILE")]
    patterns: Vec<PathBuf>,
    /// Show every pass, with those of the compiler of --device or --target.
    #[arg(long, conflicts_with_all = [
        "file", "passes", "patterns", "mlir_pipeline", "output", "to", "partitions",
        "check_equivalence", "split_input_file", "FolderArgs", "ShapeArgs", "dump",
    ])]
    list_passes: bool,
    /// Run MLIR's own passes on StableHLO, before all else.
    #[arg(long, value_name = "PIPELINE")]
    mlir_pipeline: Option<String>,
    /// Let rewrites ignore NaNs, infinities, the sign of zero and rounding.
    #[arg(long, requires = "passes")]
    fast_math: bool,
    /// The largest array that constant-fold computes.
    #[arg(long, value_name = "SIZE", default_value = "1M", requires = "passes")]
    fold_limit: Size,
    /// An opcode that convert-type leaves in its type.
    #[arg(
        long,
        value_name = "OPCODE",
        value_delimiter = ',',
        requires = "passes"
    )]
    keep_op: Vec<String>,
    /// A named scope that convert-type leaves in its type, such as '*/LayerNorm*'.
    #[arg(long, value_name = "GLOB", requires = "passes")]
    keep_scope: Vec<String>,
    /// Lines of source that convert-type leaves in their type, such as model.py:12 or model.py:12-20.
    #[arg(long, value_name = "FILE:LINE", requires = "passes")]
    keep_line: Vec<String>,
    /// Have XLA's passes split the module into this many partitions, whatever it says.
    #[arg(long, value_name = "N", value_parser = count)]
    partitions: Option<usize>,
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
    #[arg(long, help_heading = "Equivalence")]
    check_equivalence: bool,
    /// The seed of the generated inputs.
    #[arg(long, default_value_t = 0, help_heading = "Equivalence")]
    seed: u64,
    /// Relative tolerance [default: by element type].
    #[arg(long, value_parser = not_negative, help_heading = "Equivalence")]
    rtol: Option<f64>,
    /// Absolute tolerance [default: by element type].
    #[arg(long, value_parser = not_negative, help_heading = "Equivalence")]
    atol: Option<f64>,
    /// Accept a result that is all NaN on both sides.
    #[arg(long, help_heading = "Equivalence")]
    allow_nan: bool,
    #[command(flatten)]
    input: InputArgs,
    /// Whose xla: passes run, and where constant-fold and --check-equivalence run [default:
    /// XLATOOL_DEVICE, else cpu, whose passes are those of pjrt:cpu].
    #[arg(short, long)]
    device: Option<Device>,
    /// Take the xla: passes from the compiler for a card that need not be here, such as h100.
    #[arg(short, long, value_name = "CARD")]
    target: Option<GpuTarget>,
    /// Give up on a run, a pass of XLA's, a program or patterns after this long.
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    module: ModuleOptions,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    dump: DumpArgs,
    #[command(flatten)]
    folder: FolderArgs,
    #[command(flatten, next_help_heading = "Compiler")]
    route: RouteArgs,
    #[command(flatten)]
    kernels: KernelArgs,
}

impl Opt {
    pub fn run(self) -> Result<ExitCode> {
        let Some(file) = &self.file else {
            return self.list_passes().map(|()| ExitCode::SUCCESS);
        };
        match self.folder.applies_to(file, self.module.file()) {
            true => self.each_module(file)?,
            false => self.one_module(file)?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn one_module(&self, file: &Path) -> Result<()> {
        given_flags::refuse(FolderArgs::FLAGS, "on one module")?;
        let transform = self.transform(self.check_equivalence)?;
        let input = Editable::read(file, &self.dump)?;
        let specialized = self.shapes.specialize(&input.source)?;
        let source = specialized.as_ref().unwrap_or(&input.source);
        let is_export = formats::is_export(&input.source);
        let keeps_export = is_export && self.module.keeps_export();
        if keeps_export && specialized.is_some() {
            return Err(export_with_fixed_shapes());
        }
        if self.passes.is_empty() && !Language::of(source)?.is_hlo() {
            given_flags::refuse(&["allow_mixed_precision"], "on StableHLO without --passes")?;
        }
        if (self.print_after_all || self.time_passes)
            && !self.split_input_file
            && transform.meets_symbolic_shapes(source)?
        {
            given_flags::refuse(&["print_after_all", "time_passes"], "on symbolic shapes")?;
        }
        let form = match (keeps_export, self.module.stated_language()) {
            (true, _) => Form::SameExport,
            (_, Some(language)) => Form::Stated(language),
            (_, None) => Form::Preferred(self.module.language(&input.source)?),
        };
        let own = if is_export {
            Language::Export
        } else {
            Language::of(&input.source)?
        };
        if !keeps_export && self.module.language(&input.source)? != own {
            input.protect()?;
        }
        let mut times = Times::default();
        let observe = &mut |step: &Step| self.show(step, &mut times);
        let (output, failures) = if self.split_input_file {
            each_part(&transform, source, &self.module, observe)?
        } else {
            let done = transform.apply(source, form, observe)?;
            (transform.require_matches([&done.matched[..]].into_iter()))
                .map_err(|error| error.in_source(source))?;
            if done.language != own {
                input.protect()?;
            }
            (checked(done)?, Vec::new())
        };
        if self.time_passes {
            times.print();
        }
        // The parts that worked are still shown, but no file is left incomplete.
        if failures.is_empty() || self.module.file().is_none() {
            input.write(self.module.file(), output)?;
        }
        Error::all(failures)
    }

    fn each_module(&self, folder: &Path) -> Result<()> {
        const FOR_ONE: &[&str] = &[
            "print_after_all",
            "time_passes",
            "split_input_file",
            "shape",
        ];
        given_flags::refuse(FOR_ONE, "on a folder")?;
        if self.module.file().is_none() {
            given_flags::refuse(&["output", "to"], "on a folder without -o FOLDER")?;
        }
        if self.passes.is_empty() && self.patterns.is_empty() && self.mlir_pipeline.is_none() {
            return Err(
                Error::usage("there is nothing to do to the folder's modules")
                    .with_help("give --passes or --patterns"),
            );
        }
        let transform = self.transform(!self.folder.no_check)?;
        let modules = folder::modules(folder, &self.dump.selection(), self.module.file())?;
        // Each process would take most of a card's memory.
        let usual_jobs = match transform.evaluator.device.jax_platform() {
            "cpu" => std::thread::available_parallelism().map_or(1, usize::from),
            _ => 1,
        };
        let experiment = Experiment {
            transform: &transform,
            folder,
            output: self.module.file(),
            language: self.module.stated_language(),
            jobs: self.folder.jobs.unwrap_or(usual_jobs),
            is_timed: self.folder.time,
        };
        let report = experiment.run(&modules)?;
        self.folder.print(&report.rows)?;
        report.verdict
    }

    fn transform(&self, checks: bool) -> Result<Transform<'_>> {
        let names = Vec::from_iter(self.passes.iter().flat_map(|list| split_passes(list)));
        let pipeline = Pipeline::from_names(&names)?;
        self.refuse_unused_flags(&pipeline, checks)?;
        let tolerance = Tolerance {
            rtol: self.rtol,
            atol: self.atol,
            allows_all_nan: self.allow_nan,
        };
        let mut evaluator =
            (self.route).evaluator(self.device.as_ref(), &self.kernels, self.timeout)?;
        let xla = self.xla_passes(&evaluator, pipeline.has(&format!("{XLA_PREFIX}{IMPORT}")))?;
        if self.target.is_some() {
            // The plugin and its flags are for a card that is not here.
            evaluator.device = Device::or_default(self.device.as_ref())?;
            evaluator.build.flags.clear();
        }
        for name in pipeline
            .names()
            .filter_map(|name| name.strip_prefix(XLA_PREFIX))
        {
            let own = xla.resolve(name)?;
            terminal::note(format_args!(
                "{XLA_PREFIX}{name} is `{own}` of {}",
                xla.catalog()?.compiler
            ));
        }
        let ops = self.keep_op.iter().map(|name| Selector::op(name));
        let scopes = self.keep_scope.iter().map(|glob| Selector::scope(glob));
        let lines = self.keep_line.iter().map(|place| Selector::lines(place));
        Ok(Transform {
            mlir_pipeline: self.mlir_pipeline.as_deref(),
            patterns: (self.patterns.iter().map(|path| Patterns::read(path)))
                .collect::<Result<_>>()?,
            pipeline,
            xla,
            kept: ops.chain(scopes).chain(lines).collect::<Result<_>>()?,
            partitions: self.partitions,
            fast_math: self.fast_math,
            fold_limit: self.fold_limit.0,
            verify: self.module.verify_options(),
            evaluator,
            equivalence: checks.then_some((self.input.read(self.seed)?, tolerance)),
        })
    }

    fn xla_passes(&self, evaluator: &Evaluator, accepts_import: bool) -> Result<XlaPasses> {
        let device = match self.target {
            Some(_) => self.route.device(Some(&Device::CUDA))?,
            None => evaluator.device.clone(),
        };
        Ok(XlaPasses::new(
            &device,
            self.target.clone(),
            &evaluator.build,
            self.timeout,
            accepts_import,
        ))
    }

    fn refuse_unused_flags(&self, pipeline: &Pipeline, checks: bool) -> Result<()> {
        let folds = pipeline.has("constant-fold");
        let uses_xla = pipeline.names().any(|name| name.starts_with(XLA_PREFIX));
        let compiles = checks || folds || uses_xla || pipeline.has("contraction-order");
        let waits = compiles || pipeline.has("exec") || !self.patterns.is_empty();
        let checking = [KERNELS, &["seed", "rtol", "atol", "allow_nan"]].concat();
        let compiling = [COMPILER, &["explain"]].concat();
        let no_run = "without --check-equivalence, a pass of XLA's or the pass constant-fold";
        let needs: [(bool, &[&str], &str); 8] = [
            (
                !pipeline.is_empty() || !self.patterns.is_empty() || self.mlir_pipeline.is_some(),
                &["check_equivalence"],
                "without --passes or --patterns",
            ),
            (
                pipeline.has("algebraic-simplify"),
                &["fast_math"],
                "without the pass simplify or algebraic-simplify",
            ),
            (folds, &["fold_limit"], "without the pass constant-fold"),
            (
                pipeline.has("convert-type"),
                &["keep_op", "keep_scope", "keep_line"],
                "without the pass convert-type",
            ),
            (
                uses_xla,
                &["target", "partitions"],
                "without a pass of XLA's",
            ),
            (checks, &checking, "without --check-equivalence"),
            (compiles, &compiling, no_run),
            (waits, &["timeout"], no_run),
        ];
        let mut unmet = needs.into_iter().filter(|(is_met, ..)| !is_met);
        unmet.try_for_each(|(_, flags, when)| given_flags::refuse(flags, when))
    }

    /// Ours, and then the compiler's in the order in which it first runs them.
    fn list_passes(&self) -> Result<()> {
        let line = |name: &str, argument: Option<&str>, summary: &str| {
            let spelled = argument.map_or(name.to_owned(), |it| format!("{name}[={it}]"));
            format!("{spelled:34} {summary}\n")
        };
        let ours = PASSES
            .iter()
            .map(|it| line(it.name, it.argument, it.summary));
        terminal::print(ours.collect::<String>())?;
        let evaluator =
            (self.route).evaluator(self.device.as_ref(), &self.kernels, self.timeout)?;
        let xla = self.xla_passes(&evaluator, false)?;
        let is_named =
            self.device.is_some() || self.target.is_some() || self.route.plugin.is_some();
        let catalog = match xla.catalog() {
            Err(error) if !is_named => {
                terminal::note(format_args!(
                    "note: XLA's passes are not listed: {}",
                    error.message()
                ));
                return Ok(());
            }
            catalog => catalog?,
        };
        let import = "Only bring the module into XLA, and accept what that changes";
        let import = line(&format!("{XLA_PREFIX}{IMPORT}"), None, import);
        let theirs = catalog.passes.iter();
        let theirs =
            theirs.map(|name| line(&format!("{XLA_PREFIX}{name}"), None, &catalog.compiler));
        terminal::print(import + &theirs.collect::<String>())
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

/// Splits at commas, but not at those that a command has in quotes or brackets.
fn split_passes(list: &str) -> Vec<&str> {
    let (mut quote, mut depth) = (None, 0);
    let is_separator = |character: char| {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"') => quote = Some(character),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            _ => {}
        }
        character == ',' && quote.is_none() && depth <= 0
    };
    list.split(is_separator).collect()
}

/// The output, unless its results differ.
fn checked(done: Transformed) -> Result<Vec<u8>> {
    if done.agreement.transpose()?.is_some() {
        terminal::note("The results before and after the passes agree.");
    }
    Ok(done.bytes)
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
    let mut matches = Vec::new();
    for part in several::split(source)? {
        let output = options.language(&part).and_then(|language| {
            if language != language.as_text() {
                return Err(Error::usage("--split-input-file writes text only"));
            }
            let done = transform.apply(&part, Form::Stated(language), observe)?;
            matches.push(done.matched.clone());
            checked(done)
        });
        outputs.push(
            output
                .map_err(|error| failures.push(error))
                .unwrap_or_default(),
        );
    }
    failures.extend(
        transform
            .require_matches(matches.iter().map(Vec::as_slice))
            .err(),
    );
    Ok((
        outputs.join(format!("{}\n", several::SEPARATOR).as_bytes()),
        failures,
    ))
}

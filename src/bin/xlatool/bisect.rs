//! `xlatool bisect`: names the pass, flag or release that makes a check change.

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::backends::device::Device;
use xlatool::diagnose::Reference;
use xlatool::diagnose::bisect::{self, Candidates, Check, Wanted};
use xlatool::diagnose::expected::{Expectation, Expected};
use xlatool::diagnose::trial::Trial;
use xlatool::support::error::{Error, Result};
use xlatool::support::settings::Size;

use crate::trial_args::TrialArgs;
use crate::{bisect_report, terminal};

/// The flags that only a check of results uses, and those that only an execution uses.
const TOLERANCES: [&str; 3] = ["rtol", "atol", "allow_nan"];
const INPUTS: [&str; 3] = ["input", "inputs", "fill_missing"];
/// Those that a test's command cannot be handed.
const COMPILING: [&str; 4] = ["no_cache", "load", "manifest", "skip_callbacks"];

/// Find the pass, flag or jaxlib release that changes a check's result.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("check").required(true), after_help = "Examples:
  xlatool bisect model.hlo --over passes --device cuda:0 --reference cpu
  xlatool bisect model.mlir --over releases --from 0.10.0 --to 0.12.1 --slower-than 15ms
  xlatool bisect model.hlo --over flags --flags-from tuned.json --inputs in.npz --expect @want.npz")]
pub struct Bisect {
    /// A module, a capture or a dump.
    file: PathBuf,
    /// What to search.
    #[arg(long)]
    over: Over,
    /// The release at which the search starts.
    #[arg(long, value_name = "RELEASE", required_if_eq("over", "releases"))]
    from: Option<String>,
    /// The release at which it ends.
    #[arg(long, value_name = "RELEASE", required_if_eq("over", "releases"))]
    to: Option<String>,
    /// Where to run. Over releases, it chooses between the CPU and a card [default: XLATOOL_DEVICE, else cpu].
    #[arg(short, long)]
    device: Option<Device>,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    /// The results must be these, as `run` takes them.
    #[arg(long, value_name = "SPEC", group = "check", help_heading = "The check")]
    expect: Vec<Expectation>,
    /// Leave the results that --expect has no array for unchecked.
    #[arg(long, requires = "expect", help_heading = "The check")]
    #[arg(conflicts_with_all = ["reference", "crash", "slower_than", "compile_slower_than", "memory_above", "test"])]
    expect_partial: bool,
    /// The results must be those of this device, or of `unoptimized` or `exact` as `run` takes them.
    #[arg(
        long,
        value_name = "DEVICE",
        group = "check",
        help_heading = "The check"
    )]
    reference: Option<Reference>,
    /// It must compile and run without a crash or an error.
    #[arg(long, group = "check", help_heading = "The check")]
    #[arg(conflicts_with_all = TOLERANCES)]
    crash: bool,
    /// An execution must not take longer than this, such as 250us, 15ms or 2s.
    #[arg(long, value_name = "TIME", value_parser = milliseconds, group = "check", help_heading = "The check")]
    #[arg(conflicts_with_all = TOLERANCES)]
    slower_than: Option<f64>,
    /// Compiling must not take longer than this. Nothing runs.
    #[arg(long, value_name = "TIME", value_parser = milliseconds, group = "check", help_heading = "The check")]
    #[arg(conflicts_with_all = TOLERANCES, conflicts_with_all = INPUTS)]
    compile_slower_than: Option<f64>,
    /// The peak memory must not be above this, such as 512M or 8G. Nothing runs.
    #[arg(long, value_name = "SIZE", group = "check", help_heading = "The check")]
    #[arg(conflicts_with_all = TOLERANCES, conflicts_with_all = INPUTS)]
    memory_above: Option<Size>,
    /// This shell command must exit with 0, or with 125 to skip. It gets the module as $1, and the
    /// candidate in XLA_FLAGS and XLATOOL_DEVICE.
    #[arg(
        long,
        value_name = "COMMAND",
        group = "check",
        help_heading = "The check"
    )]
    #[arg(conflicts_with_all = TOLERANCES, conflicts_with_all = INPUTS, conflicts_with_all = COMPILING)]
    test: Option<String>,
    #[command(flatten)]
    trial: TrialArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Over {
    /// XLA's passes, by leaving them out.
    Passes,
    /// Those of --xla-flag and --flags-from.
    Flags,
    /// Those of jaxlib, from --from to --to.
    Releases,
}

/// A bare number counts milliseconds.
fn milliseconds(text: &str) -> Result<f64, &'static str> {
    let units = [
        ("us", 1e-3),
        ("µs", 1e-3),
        ("ms", 1.0),
        ("s", 1e3),
        ("", 1.0),
    ];
    let read = |(unit, factor): (&str, f64)| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * factor)
    };
    units
        .into_iter()
        .find_map(read)
        .filter(|ms| ms.is_finite() && *ms > 0.0)
        .ok_or("expected a time such as 250us, 15ms or 2s")
}

impl Bisect {
    pub fn run(self) -> Result<ExitCode> {
        let over = self.candidates()?;
        let device = Device::or_default(self.device.as_ref())?;
        let (program, arguments) = match self.executes() {
            true => self.trial.open(&self.file, &device)?,
            false => (self.trial.open_alone(&self.file, &device)?, Vec::new()),
        };
        let trial = self.trial.trial(&program, &arguments, &device)?;
        self.refuse_idle_flags(&trial)?;
        let check = self.check(&trial)?;
        let bisection = bisect::bisect(&trial, &check, over)?;
        match self.json {
            true => terminal::print_json(&bisect_report::json(&bisection, &check))?,
            false => terminal::print(bisect_report::text(&bisection, &check, over))?,
        }
        bisection.failure.map_or(Ok(ExitCode::SUCCESS), Err)
    }

    fn candidates(&self) -> Result<Candidates<'_>> {
        match (self.over, &self.from, &self.to) {
            (Over::Releases, Some(from), Some(to)) => Ok(Candidates::Releases { from, to }),
            (Over::Passes, None, None) => Ok(Candidates::Passes),
            (Over::Flags, None, None) => Ok(Candidates::Flags),
            _ => Err(Error::usage("--from and --to go with --over releases")),
        }
    }

    fn executes(&self) -> bool {
        self.test.is_none() && self.memory_above.is_none() && self.compile_slower_than.is_none()
    }

    fn refuse_idle_flags(&self, trial: &Trial<'_>) -> Result<()> {
        if self.test.is_some() && trial.options.build.reoptimize && self.over != Over::Passes {
            return Err(Error::usage("--reoptimize has no effect on a --test")
                .with_help("put it in the test's own command"));
        }
        let is_named = self.device.is_some() || trial.device.plugin.is_some();
        match self.over {
            Over::Releases if is_named => bisect::check_takes_releases(&trial.device),
            _ => Ok(()),
        }
    }

    fn check(&self, trial: &Trial<'_>) -> Result<Check<'_>> {
        let tolerance = self.trial.tolerance();
        Ok(if let Some(command) = &self.test {
            Check::Command(command, &self.file)
        } else if let Some(limit) = self.slower_than {
            Check::ExecutesWithinMs(limit)
        } else if let Some(limit) = self.compile_slower_than {
            Check::CompilesWithinMs(limit)
        } else if let Some(limit) = self.memory_above {
            Check::FitsIn(limit)
        } else if let Some(reference) = &self.reference {
            Check::Results(Wanted::of_reference(trial, reference)?, tolerance)
        } else if self.crash {
            Check::Runs
        } else {
            let expected = Expected::read(&self.expect, self.expect_partial, tolerance)?;
            Check::Results(Wanted::Expected(expected), tolerance)
        })
    }
}

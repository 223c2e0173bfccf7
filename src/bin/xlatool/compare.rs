//! `xlatool compare`: two modules, devices, releases or sets of flags on the same inputs.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use xlatool::backends::XlaFlag;
use xlatool::backends::device::Device;
use xlatool::diagnose::by_function::{self, Function, Status};
use xlatool::diagnose::compare::{self, Comparison, Costs, Rounds, Verdict};
use xlatool::diagnose::pairing;
use xlatool::exec::timing::show_ms;
use xlatool::formats::capture::is_capture;
use xlatool::source::Source;
use xlatool::support::error::{Error, Result, clip};
use xlatool::support::settings::Size;
use xlatool::support::table::{Table, printable};

use crate::runtime_args::{ProgramArgs, not_negative, seconds};
use crate::terminal;
use crate::trial_args::TrialArgs;

/// Say whether two modules, devices, releases or sets of flags agree, and which is faster and why.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xlatool compare before.mlir after.mlir --max-ratio 1.05
  xlatool compare model.mlir --old-device jax:cpu@0.11.2 --new-device jax:cpu@0.12.1
  xlatool compare model.hlo --device cuda:0 --new-flag xla_gpu_enable_triton_gemm=false
  xlatool compare run1 --new-device jax:cpu@0.12.2")]
pub struct Compare {
    /// A module, a dump folder, or a capture, of which every function is compared.
    old: PathBuf,
    /// A second one with the same parameters [default: OLD].
    new: Option<PathBuf>,
    /// The device of both sides [default: XLATOOL_DEVICE, else cpu].
    #[arg(short, long)]
    device: Option<Device>,
    /// The device of the old side.
    #[arg(long, value_name = "DEVICE")]
    old_device: Option<Device>,
    /// The device of the new side.
    #[arg(long, value_name = "DEVICE")]
    new_device: Option<Device>,
    /// One of XLA's debug options, for the old side alone.
    #[arg(long, value_name = "NAME=VALUE", allow_hyphen_values = true)]
    old_flag: Vec<XlaFlag>,
    /// One of XLA's debug options, for the new side alone.
    #[arg(long, value_name = "NAME=VALUE", allow_hyphen_values = true)]
    new_flag: Vec<XlaFlag>,
    /// Exit with 1 when the new side takes more than this many times as long, beyond noise.
    #[arg(long, value_name = "R", value_parser = not_negative)]
    max_ratio: Option<f64>,
    /// Run exactly this many rounds [default: from 6 to 40, until the ratio is sure].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..), conflicts_with = "max_time")]
    rounds: Option<u32>,
    /// Stop after this long, once six rounds are done.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "30")]
    max_time: Duration,
    /// Do not profile the two sides to explain a difference.
    #[arg(long)]
    no_profile: bool,
    /// Pass even if the new capture lacks some of the old one's functions.
    #[arg(long)]
    allow_missing: bool,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trial: TrialArgs,
}

impl Compare {
    pub fn run(self) -> Result<ExitCode> {
        if self.old_device.is_some() && self.new_device.is_some() {
            crate::given_flags::refuse(&["device"], "when each side has its own")?;
        }
        if self.is_by_function() {
            return self.each_function().map(|()| ExitCode::SUCCESS);
        }
        crate::given_flags::refuse(&["allow_missing"], "unless two captures are compared")?;
        let comparison = self.compare(self.sources()?, !self.no_profile)?;
        match self.json {
            true => terminal::print_json(&comparison)?,
            false => terminal::print(describe(&comparison))?,
        }
        comparison.check(self.max_ratio).map(|()| ExitCode::SUCCESS)
    }

    fn is_by_function(&self) -> bool {
        let mut paths = std::iter::once(&self.old).chain(&self.new);
        self.trial.dump.selection().module.is_none() && paths.all(|path| is_capture(path))
    }

    fn compare(&self, [old, new]: [Source; 2], explains: bool) -> Result<Comparison> {
        let device = Device::or_default(self.device.as_ref())?;
        let devices =
            [&self.old_device, &self.new_device].map(|own| own.as_ref().unwrap_or(&device));
        let inputs = self.trial.inputs()?;
        let old = self.trial.program(old, devices[0], &inputs)?;
        let new = self.trial.program(new, devices[1], &inputs)?;
        ProgramArgs::refuse_unused_shapes(&[&old, &new])?;
        let arguments = pairing::shared_arguments(&old, &new, &inputs)?;
        let old = self.trial.trial(&old, &arguments[0], devices[0])?;
        let new = self.trial.trial(&new, &arguments[1], devices[1])?;
        compare::compare(
            [
                &old.with_flags(&self.old_flag),
                &new.with_flags(&self.new_flag),
            ],
            self.trial.tolerance(),
            Rounds::new(self.rounds.map(|count| count as usize), self.max_time),
            explains,
        )
    }

    fn each_function(&self) -> Result<()> {
        crate::given_flags::refuse(&["input", "inputs"], "without --module")?;
        if self.new.is_none() {
            crate::given_flags::refuse(&["allow_missing"], "with one capture")?;
        }
        let new = self.new.as_ref().unwrap_or(&self.old);
        let pairs = by_function::pairs(&self.old, new, &self.trial.dump.selection())?;
        // Only JSON has room for the profiles.
        let explains = self.json && !self.no_profile;
        let compare = |old: &Path, new: &Path| {
            self.compare([Source::read(old)?, Source::read(new)?], explains)
        };
        let report = by_function::compare_all(pairs, &compare, self.max_ratio, self.allow_missing)?;
        match self.json {
            true => terminal::print_json(&report)?,
            false => terminal::print(function_table(&report.functions).to_string())?,
        }
        Error::all(report.failures)
    }

    fn sources(&self) -> Result<[Source; 2]> {
        let paths = Vec::from_iter(std::iter::once(&self.old).chain(&self.new).cloned());
        let mut sources = self.trial.dump.selection().each(&paths)?;
        let old = sources.remove(0);
        let new = match (sources.pop(), old.path()) {
            (Some(new), _) => new,
            (None, Some(_)) => self.trial.dump.read(&self.old)?,
            (None, None) => Source::from_bytes(old.name(), old.bytes().to_vec())?,
        };
        Ok([old, new])
    }
}

fn function_table(functions: &[Function]) -> Table {
    let heading = [
        "function",
        "results",
        "time",
        "old",
        "new",
        "ratio",
        "compile ratio",
        "memory ratio",
    ];
    let mut table = Table::new(&heading).numbers_from(3);
    for Function {
        name,
        status,
        comparison,
    } in functions
    {
        let status = match status {
            Status::Agrees => "agree",
            Status::Differs => "DIFFER",
            Status::Failed => "FAILED",
            Status::Missing => "missing",
            Status::New => "new",
        };
        let figures = comparison.iter().flat_map(|each| {
            let verdict = match each.verdict {
                Verdict::Faster => "faster",
                Verdict::Slower => "slower",
                Verdict::NoDifference => "same",
            };
            [
                verdict.to_owned(),
                show_ms(each.old.execute_ms),
                show_ms(each.new.execute_ms),
                format!("{:.2}", each.time.ratio),
                format!("{:.2}", each.compile_ratio),
                each.memory_ratio
                    .map_or("-".to_owned(), |ratio| format!("{ratio:.2}")),
            ]
        });
        table.row([name.clone(), status.to_owned()].into_iter().chain(figures));
    }
    table
}

fn describe(comparison: &Comparison) -> String {
    const MOST_SHIFTS: usize = 8;
    let Comparison { old, new, time, .. } = comparison;
    let side = |side: &Costs| {
        printable(
            format!(
                "{} on {}, by {} {}",
                side.module,
                side.device,
                side.plugin,
                side.flags.join(" ")
            )
            .trim_end(),
        )
        .into_owned()
    };
    let mut costs = Table::new(&["", "old", "new", "ratio"]).numbers_from(1);
    let [low, high] = time.ratio_interval;
    costs.row([
        "time".to_owned(),
        show_ms(old.execute_ms),
        show_ms(new.execute_ms),
        format!("{:.2}", time.ratio),
    ]);
    costs.row([
        "compile".to_owned(),
        show_ms(old.compile_ms),
        show_ms(new.compile_ms),
        format!("{:.2}", comparison.compile_ratio),
    ]);
    if let (Some(before), Some(after), Some(ratio)) =
        (old.memory_bytes, new.memory_bytes, comparison.memory_ratio)
    {
        costs.row([
            "memory".to_owned(),
            Size(before).to_string(),
            Size(after).to_string(),
            format!("{ratio:.2}"),
        ]);
    }
    let agreement = if comparison.results_agree {
        "agree"
    } else {
        "differ"
    };
    let verdict = match comparison.verdict {
        Verdict::Faster => "The new side is faster",
        Verdict::Slower => "The new side is slower",
        Verdict::NoDifference => "No difference in time shows",
    };
    let mut text = format!(
        "old: {}\nnew: {}\n\n{costs}\nThe results {agreement}. {verdict}: it takes {low:.2} to \
         {high:.2} times as long, over {} rounds.\n",
        side(old),
        side(new),
        time.rounds
    );
    let mut shifts = Table::new(&[
        "source",
        "old instructions",
        "new instructions",
        "old",
        "new",
    ])
    .numbers_from(3);
    for shift in comparison.instructions.iter().take(MOST_SHIFTS) {
        let names = |names: &[String]| clip(&names.join(", "), 40);
        let time = |ms: f64| {
            if ms > 0.0 {
                show_ms(ms)
            } else {
                "-".to_owned()
            }
        };
        shifts.row([
            shift.provenance.brief(),
            names(&shift.old_instructions),
            names(&shift.new_instructions),
            time(shift.old_ms),
            time(shift.new_ms),
        ]);
    }
    if !comparison.instructions.is_empty() {
        text += &format!("\n{shifts}");
    }
    text
}

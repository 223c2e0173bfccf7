//! `xlatool bisect`: names the pass, flag or release that makes a check change.

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::backends::device::Device;
use xlatool::diagnose::bisect::{Bisection, Bisector, Check, Witness};
use xlatool::diagnose::expected::{Expectation, Expected};
use xlatool::exec::Outcome;
use xlatool::support::error::{Error, Result};
use xlatool::support::table::shell_word;
use xlatool::tensor;

use crate::terminal;
use crate::trial_args::TrialArgs;

/// Name the pass, the flag or the release of jaxlib that makes a check change.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("check").required(true), after_help = "Examples:
  xlatool bisect model.hlo --over passes --device cuda:0 --reference cpu
  xlatool bisect model.mlir --over releases --from 0.10.0 --to 0.12.1 --slower-than 15ms
  xlatool bisect model.hlo --over flags --flags-from tuned.json --inputs in.npz --expect @want.npz")]
pub struct Bisect {
    /// A module or a dump folder.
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
    expect_partial: bool,
    /// The results must be those of this device.
    #[arg(
        long,
        value_name = "DEVICE",
        group = "check",
        help_heading = "The check"
    )]
    reference: Option<Device>,
    /// It must compile and run without a crash or an error.
    #[arg(long, group = "check", help_heading = "The check")]
    crash: bool,
    /// An execution must not take longer than this, such as 250us, 15ms or 2s.
    #[arg(long, value_name = "TIME", value_parser = milliseconds, group = "check", help_heading = "The check")]
    slower_than: Option<f64>,
    /// This shell command must exit with 0, or with 125 to skip. It gets the module as $1, and the
    /// candidate in XLA_FLAGS and XLATOOL_DEVICE.
    #[arg(
        long,
        value_name = "COMMAND",
        group = "check",
        help_heading = "The check"
    )]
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
        let device = Device::or_default(self.device.as_ref())?;
        if self.over != Over::Releases && (self.from.is_some() || self.to.is_some()) {
            return Err(Error::usage("--from and --to go with --over releases"));
        }
        let (program, arguments) = self.trial.open(&self.file, &device)?;
        let trial = self.trial.trial(&program, &arguments, &device)?;
        let expected = Expected::read(&self.expect, self.expect_partial, self.trial.tolerance())?;
        let reference = self.reference.as_ref().map(|device| {
            let mut plain = self.trial.trial(&program, &arguments, device)?;
            plain.options.build.flags.clear();
            plain
                .run(0, 1)
                .map_err(|error| error.context(format!("on the reference {device}")))
        });
        let reference = reference.transpose()?;
        let first_fault = |outcome: &Outcome| {
            let arrays: Vec<_> = outcome.arrays().collect();
            let wanted = match &reference {
                Some(reference) => reference.results.iter().cloned().enumerate().collect(),
                None => expected.arrays(&arrays)?,
            };
            for (index, want) in wanted {
                let (name, got) = arrays[index];
                let comparison = tensor::compare(got, &want, self.trial.tolerance())?;
                if !comparison.agrees() {
                    return Ok(Some(format!("{name}: {comparison}")));
                }
            }
            Ok(None)
        };
        let check = match (&self.test, self.slower_than) {
            (Some(command), _) => Check::Command(command, &self.file),
            (_, Some(limit)) => Check::FasterThanMs(limit),
            _ if self.crash => Check::Runs,
            _ => Check::Results(&first_fault),
        };
        let bisector = Bisector::new(trial, &check);
        let bisection = match (self.over, self.from.as_deref().zip(self.to.as_deref())) {
            (_, Some((from, to))) => bisector.over_releases(from, to),
            (Over::Flags, _) => bisector.over_flags(),
            _ => bisector.over_passes(),
        }?;
        let commands = [&bisection.before, &bisection.after].map(|witness| self.command(witness));
        if !self.json {
            return terminal::print(self.describe(&bisection, &commands))
                .map(|()| ExitCode::SUCCESS);
        }
        let mut report = serde_json::json!(bisection);
        for (side, command) in ["before", "after"].into_iter().zip(commands) {
            report[side]["command"] = command.into();
        }
        terminal::print_json(&report).map(|()| ExitCode::SUCCESS)
    }

    /// The user's own command, turned into a run of one candidate.
    fn command(&self, witness: &Witness) -> String {
        const OURS: [&str; 8] = [
            "--over",
            "--from",
            "--to",
            "--slower-than",
            "--device",
            "-d",
            "--xla-flag",
            "--flags-from",
        ];
        if let Some(test) = &self.test {
            let flags: Vec<String> = witness
                .flags
                .iter()
                .map(|flag| format!("--{flag}"))
                .collect();
            let words = [
                &flags.join(" "),
                &witness.device,
                test,
                &*self.file.to_string_lossy(),
            ]
            .map(|word: &str| shell_word(word).into_owned());
            return format!(
                "XLA_FLAGS={} XLATOOL_DEVICE={} sh -c {} test {}",
                words[0], words[1], words[2], words[3]
            );
        }
        let mut words = vec!["xlatool".to_owned(), "run".to_owned()];
        let mut given = std::env::args_os()
            .map(|word| word.to_string_lossy().into_owned())
            .skip_while(|word| word != "bisect")
            .skip(1);
        while let Some(word) = given.next() {
            let name = word.split('=').next().unwrap_or_default();
            if OURS.contains(&&*word) {
                given.next();
            } else if !OURS.contains(&name)
                && !word.starts_with("-d")
                && !["--json", "--crash"].contains(&name)
            {
                words.push(word);
            }
        }
        words.extend(["--device".to_owned(), witness.device.clone()]);
        words.extend(
            witness
                .flags
                .iter()
                .flat_map(|flag| ["--xla-flag".to_owned(), flag.clone()]),
        );
        words.extend(self.slower_than.map(|_| "--repeat=20".to_owned()));
        words
            .iter()
            .map(|word| shell_word(word))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn describe(&self, bisection: &Bisection, commands: &[String; 2]) -> String {
        let Bisection {
            culprit,
            together_with,
            skipped,
            before,
            after,
            ..
        } = bisection;
        let now = if after.finding.holds == Some(true) {
            "holds"
        } else {
            "fails"
        };
        let others: String = together_with
            .iter()
            .map(|other| format!(" and {other}"))
            .collect();
        let mut text = match self.over {
            Over::Passes => format!("The check {now} without the pass {culprit}{others}.\n"),
            Over::Flags => format!("The check {now} with the flag {culprit}{others}.\n"),
            Over::Releases => format!("The check {now} from jaxlib {culprit} on.\n"),
        };
        if !skipped.is_empty() {
            text += &format!(
                "It could not be made on {}, so the change may be there.\n",
                skipped.join(", ")
            );
        }
        for (witness, command) in [before, after].into_iter().zip(commands) {
            text += &format!("\nIt {}:\n  {command}\n", witness.finding);
        }
        text
    }
}

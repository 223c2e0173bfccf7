//! `xlatool tune`: searches XLA's flags for a faster executable.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use xlatool::backends::XlaFlag;
use xlatool::backends::device::Device;
use xlatool::diagnose::tune::{self, TuneOptions, Tuning};
use xlatool::exec::timing::show_ms;
use xlatool::support::error::Result;
use xlatool::support::interrupt;
use xlatool::support::settings::Size;
use xlatool::support::table::shell_word;

use crate::runtime_args::seconds;
use crate::terminal::{self, count};
use crate::trial_args::TrialArgs;

/// Search XLA's flags for a faster executable with the same results.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xlatool tune model.hlo --device cuda:0 --budget 180 -o tuned.json
  xlatool run model.hlo --device cuda:0 --flags-from tuned.json")]
pub struct Tune {
    /// A module, a capture or a dump.
    file: PathBuf,
    /// The device to tune for [default: XLATOOL_DEVICE, else cpu].
    #[arg(short, long)]
    device: Option<Device>,
    /// About how long to take, the last comparison included. Ctrl-C shows the best so far.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "120")]
    budget: Duration,
    /// Try this setting in place of the built-in list. Repeat it for more settings.
    #[arg(long = "try", value_name = "NAME=VALUE", allow_hyphen_values = true)]
    candidates: Vec<XlaFlag>,
    /// Write the flags to this file, for --flags-from. After Ctrl-C, a file that exists stays, and
    /// they go to FILE.partial.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trial: TrialArgs,
}

impl Tune {
    pub fn run(self) -> Result<ExitCode> {
        let device = Device::or_default(self.device.as_ref())?;
        let (program, arguments) = self.trial.open(&self.file, &device)?;
        let trial = self.trial.trial(&program, &arguments, &device)?;
        let _hold = interrupt::SignalGuard::new();
        let options = TuneOptions {
            tolerance: self.trial.tolerance(),
            budget: self.budget,
            candidates: &self.candidates,
        };
        let tuning = tune::tune(&trial, &options)?;
        // The search has kept the user's own flags as they were.
        let flags = [&trial.options.build.flags[..], &tuning.flags].concat();
        match self.json {
            true => terminal::print_json(&tuning)?,
            false => terminal::print(describe(&tuning, &flags))?,
        }
        if let Some(path) = &self.output {
            let purpose = format!(
                "{} on {}, by {}",
                program.signature.name, tuning.device, tuning.plugin
            );
            terminal::emit_result(path, tune::write_flags(&flags, &purpose).as_bytes())?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(tuning: &Tuning, flags: &[XlaFlag]) -> String {
    let left = if tuning.untried > 0 {
        format!("; {} more need a larger --budget", tuning.untried)
    } else {
        String::new()
    };
    let tried = format!(
        "Tried {} of {} on {}{left}.",
        count(tuning.tried.len(), "setting"),
        tuning.plugin,
        tuning.device
    );
    let peak = match (tuning.baseline_peak_bytes, tuning.tuned_peak_bytes) {
        (Some(old), Some(new)) if Size(old).to_string() == Size(new).to_string() => {
            format!("The peak memory is {}.\n", Size(old))
        }
        (Some(old), Some(new)) => format!(
            "The peak memory is {} in place of {}.\n",
            Size(new),
            Size(old)
        ),
        _ => String::new(),
    };
    if tuning.flags.is_empty() {
        return format!(
            "{tried}\nNone gives a real gain over {}.\n{peak}",
            show_ms(tuning.baseline_ms)
        );
    }
    let [low, high] = tuning.speedup_interval;
    let caveat = if tuning.interrupted {
        ", not confirmed"
    } else {
        ""
    };
    let words: Vec<String> = flags.iter().map(|flag| format!("--{flag}")).collect();
    let options = tune::compiler_options(flags);
    format!(
        "{tried}\n{:.2} times as fast ({low:.2} to {high:.2}{caveat}): {} in place of \
         {}.\n{peak}\nXLA_FLAGS={}\njax.jit(f, compiler_options={})\n",
        tuning.speedup,
        show_ms(tuning.tuned_ms),
        show_ms(tuning.baseline_ms),
        shell_word(&words.join(" ")),
        terminal::python_dict(&options),
    )
}

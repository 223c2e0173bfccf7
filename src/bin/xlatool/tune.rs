//! `xlatool tune`: searches XLA's flags for a faster executable.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use xlatool::backends::XlaFlag;
use xlatool::backends::device::Device;
use xlatool::diagnose::tune::{self, Tuning};
use xlatool::exec::timing::show_ms;
use xlatool::support::error::Result;
use xlatool::support::interrupt;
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
    /// A module or a dump folder.
    file: PathBuf,
    /// The device to tune for [default: XLATOOL_DEVICE, else cpu].
    #[arg(short, long)]
    device: Option<Device>,
    /// About how long to take, the last comparison included. Ctrl-C keeps the best so far.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "120")]
    budget: Duration,
    /// Write the flags to this file, for --flags-from.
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
        let _hold = interrupt::Hold::new();
        let tuning = tune::tune(&trial, self.trial.tolerance(), self.budget)?;
        // The search has kept the user's own flags as they were.
        let flags = [&trial.options.build.flags[..], &tuning.flags].concat();
        match self.json {
            true => terminal::print_json(&tuning)?,
            false => terminal::print(describe(&tuning, &flags))?,
        }
        if let Some(path) = &self.output {
            let purpose = format!(
                "{} on {}, by {}",
                program.outline.name, tuning.device, tuning.plugin
            );
            terminal::emit(Some(path), tune::write_flags(&flags, &purpose).as_bytes())?;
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
    if tuning.flags.is_empty() {
        return format!(
            "{tried}\nNone gives a real gain over {}.\n",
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
    let entry = |flag: &XlaFlag| match tune::typed_value(flag) {
        serde_json::Value::Bool(_) => format!("\"{}\": {}", flag.name, flag.value),
        value => format!("\"{}\": {value}", flag.name),
    };
    format!(
        "{tried}\n{:.2} times as fast ({low:.2} to {high:.2}{caveat}): {} in place of {}.\n\nXLA_FLAGS={}\njax.jit(f, compiler_options={{{}}})\n",
        tuning.speedup,
        show_ms(tuning.tuned_ms),
        show_ms(tuning.baseline_ms),
        shell_word(&words.join(" ")),
        flags.iter().map(entry).collect::<Vec<_>>().join(", "),
    )
}

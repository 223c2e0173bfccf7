//! `xlatool speedup`: rewrites a program and searches flags until it is faster.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use xlatool::backends::device::{DEFAULT_VARIABLE, Device};
use xlatool::diagnose::speedup::{self as search, Kept, SpeedupOptions, capture};
use xlatool::exec::timing::show_ms;
use xlatool::formats::capture::is_capture;
use xlatool::passes::rewrites::Rewrite;
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::support::interrupt;
use xlatool::support::settings::Size;
use xlatool::support::table::{printable, shell_word};

use crate::given_flags;
use crate::runtime_args::seconds;
use crate::terminal::{self, count};
use crate::trial_args::TrialArgs;

/// Make a program faster with rewrites and XLA's flags, and keep only what measures faster.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xlatool capture -o run1 -- python train.py
  xlatool speedup run1 -o fast
  xlatool apply fast -- python train.py

  xlatool speedup model.mlir --inputs weights.npz --device cuda:0 -o fast.mlir")]
pub struct Speedup {
    /// A capture, a module or a dump folder.
    file: PathBuf,
    /// The fastest module, in the form of the input. For a capture, a folder for `apply`.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The device to measure on [default: XLATOOL_DEVICE, else as captured, else cpu].
    #[arg(short, long)]
    device: Option<Device>,
    /// About how long to take, the last comparison included. Ctrl-C keeps the best so far.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "120")]
    budget: Duration,
    /// Leave these rewrites out.
    #[arg(long, value_name = "REWRITE", value_delimiter = ',', value_parser = Rewrite::named)]
    ignore: Vec<&'static Rewrite>,
    /// Leave out the rewrites that change how far a NaN or an infinity spreads.
    #[arg(long)]
    keep_nans: bool,
    /// Try only rewrites, and none of XLA's flags.
    #[arg(long)]
    no_flags: bool,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trial: TrialArgs,
}

impl Speedup {
    pub fn run(self) -> Result<ExitCode> {
        given_flags::refuse(
            &["fill_elided"],
            "here, since the result would hold made-up constants",
        )?;
        if self.output == Path::new("-") {
            return Err(
                Error::usage("standard output is for the report").with_help("give -o a file")
            );
        }
        let _hold = interrupt::SignalGuard::new();
        match is_capture(&self.file) {
            true => self.on_capture()?,
            false => self.on_module()?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn search(&self, source: Source, device: &Device, budget: Duration) -> Result<search::Speedup> {
        let given = Source::from_bytes(source.name(), source.bytes().to_vec())?;
        let (program, arguments) = self.trial.open_source(source, device)?;
        if xlatool::formats::is_export(&given) {
            search::in_form_of(&given, &program.source)?;
        }
        let options = SpeedupOptions {
            tolerance: self.trial.tolerance(),
            budget,
            ignored: &self.ignore,
            keeps_nans: self.keep_nans,
            tries_flags: !self.no_flags,
        };
        search::speedup(&self.trial.trial(&program, &arguments, device)?, &options)
    }

    fn on_module(&self) -> Result<()> {
        terminal::require_writable(&self.output)?;
        let source = self.trial.dump.read(&self.file)?;
        let given = Source::from_bytes(source.name(), source.bytes().to_vec())?;
        let found = self.search(
            source,
            &Device::or_default(self.device.as_ref())?,
            self.budget,
        )?;
        let content = match &found.program {
            Some(program) => search::in_form_of(&given, &program.source)?,
            None => given.bytes().to_vec(),
        };
        terminal::emit_result(&self.output, &content)?;
        match self.json {
            true => terminal::print_json(&found),
            false => terminal::print(describe(&found.module, &found)),
        }
    }

    fn on_capture(&self) -> Result<()> {
        given_flags::refuse(
            &["stage"],
            "on a capture, whose programs are replaced before XLA sees them",
        )?;
        let functions = capture::functions(&self.file, &self.trial.dump.selection())?;
        if functions.len() > 1 {
            given_flags::refuse(&["input", "inputs"], "without --module")?;
        }
        let is_chosen = self.device.is_some()
            || std::env::var_os(DEFAULT_VARIABLE).is_some_and(|name| !name.is_empty());
        let search = |function: &capture::Function, budget| {
            let device = match &*function.record.platform {
                "cuda" | "gpu" if !is_chosen => "jax:cuda:0".parse()?,
                _ => Device::or_default(self.device.as_ref())?,
            };
            self.search(Source::read(&function.file)?, &device, budget)
        };
        let report = capture::speed_up_all(&functions, &self.output, self.budget, search)?;
        if self.json {
            terminal::print_json(&report)?;
            return Error::all(report.failures);
        }
        let mut text = String::new();
        for function in &report.functions {
            let title = format!(
                "{} ({})",
                function.name,
                count(function.calls as usize, "call")
            );
            text += &(describe(&title, &function.result) + "\n");
        }
        for skipped in &report.skipped {
            text += &format!(
                "Skipped {}: {}.\n",
                printable(&skipped.name),
                skipped.reason
            );
        }
        if report.speedup > 1.0 {
            let folder = self.output.to_string_lossy();
            text += &format!(
                "To use the result: xlatool apply {} -- COMMAND\n",
                shell_word(&folder)
            );
        }
        terminal::print(text)?;
        Error::all(report.failures)
    }
}

fn describe(title: &str, found: &search::Speedup) -> String {
    let left = match found.untried {
        0 => String::new(),
        untried => format!("; {untried} more need a larger --budget"),
    };
    let tried = format!(
        "Tried {} with {} on {}{left}.\n",
        count(found.tried.len(), "change"),
        found.plugin,
        found.device
    );
    let title = printable(title);
    if found.speedup <= 1.0 {
        return format!(
            "{title}: no change gives a real gain over {}.\n{tried}",
            show_ms(found.baseline_ms)
        );
    }
    let [low, high] = found.speedup_interval;
    let interval = if found.interrupted {
        "not confirmed".to_owned()
    } else {
        format!("{low:.2} to {high:.2}")
    };
    let mut text = format!(
        "{title}: {:.2} times as fast ({interval}): {} in place of {}{}.\n",
        found.speedup,
        show_ms(found.best_ms),
        show_ms(found.baseline_ms),
        peak(found.baseline_peak_bytes, found.best_peak_bytes)
    );
    text.extend(found.rewrites.iter().map(describe_rewrite));
    if !found.compiler_options.is_empty() {
        text += &format!(
            "  with compiler_options={}\n",
            terminal::python_dict(&found.compiler_options)
        );
    }
    text + &tried
}

fn describe_rewrite(kept: &Kept) -> String {
    const MOST_PLACES: usize = 5;
    let setting = kept
        .setting
        .map(|setting| format!("={setting}"))
        .unwrap_or_default();
    let peak = peak(kept.peak_bytes_before, kept.peak_bytes_after);
    let mut text = format!("  {}{setting}: {:.2}x{peak}\n", kept.rule, kept.gain);
    for place in kept.places.iter().take(MOST_PLACES) {
        let source = place.source.as_deref().unwrap_or("(no source line)");
        text += &format!("    {}: {}\n", printable(source), place.message);
    }
    if kept.places.len() > MOST_PLACES {
        text += &format!(
            "    and {}\n",
            count(kept.places.len() - MOST_PLACES, "more line")
        );
    }
    if kept.changes_nan_spread {
        text += "    A NaN or an infinity may reach other elements than before; --keep-nans \
                 leaves this out.\n";
    }
    text
}

fn peak(before: Option<u64>, after: Option<u64>) -> String {
    match before
        .zip(after)
        .map(|(before, after)| (Size(before).to_string(), Size(after).to_string()))
    {
        Some((before, after)) if before == after => format!(", peak memory {after} as before"),
        Some((before, after)) => format!(", peak memory {after} in place of {before}"),
        None => String::new(),
    }
}

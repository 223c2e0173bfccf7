//! `xlatool bench`: times a suite of modules against a baseline.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use xlatool::backends::device::Device;
use xlatool::diagnose::bench::{Measurement, Results, formats, suite};
use xlatool::exec::RunOptions;
use xlatool::exec::timing::{Sampling, show_ms};
use xlatool::support::error::{Error, Result};
use xlatool::support::interrupt;
use xlatool::support::table::printable;

use crate::dump_args::DumpArgs;
use crate::runtime_args::{CompilerArgs, not_negative, seconds};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  xlatool bench suite.yaml -o results.json
  xlatool bench suite.yaml --baseline results.json --max-ratio 1.05
  xlatool bench modules/ --device cpu,cuda:0 --format svg > chart.svg

A suite:
  benchmarks:
    - {name: dot, module: dot.hlo, devices: [cpu, \"cuda:0\"]}";

/// Time many modules on many devices, against a baseline.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Bench {
    /// A YAML suite, or a folder of modules.
    suite: PathBuf,
    /// Store the results as JSON, for a later --baseline.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Use these devices in place of the suite's.
    #[arg(short, long, value_delimiter = ',')]
    device: Vec<Device>,
    /// Earlier results to compare with.
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Exit 1 when a benchmark takes more than this many times its baseline, beyond noise.
    #[arg(long, value_name = "R", value_parser = not_negative, requires = "baseline")]
    max_ratio: Option<f64>,
    /// What to print.
    #[arg(long, default_value = "table")]
    format: Format,
    /// Sample until the median is known to within this many percent.
    #[arg(long, value_name = "PERCENT", value_parser = not_negative, default_value = "1")]
    precision: f64,
    /// Stop sampling a benchmark after this long.
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "5")]
    max_time: Duration,
    /// Untimed executions of each benchmark.
    #[arg(long, value_name = "N", default_value_t = 3)]
    warmup: usize,
    #[command(flatten)]
    compiler: CompilerArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Markdown,
    Csv,
    /// What -o stores.
    Json,
    /// For github-action-benchmark's customSmallerIsBetter.
    #[value(alias = "github")]
    GithubActionBenchmark,
    /// A bar chart.
    Svg,
}

impl Bench {
    pub fn run(self) -> Result<ExitCode> {
        let mut cases = suite::read(&self.suite, &self.dump.selection(), &self.device)?;
        cases.iter_mut().try_for_each(|case| {
            self.compiler
                .route
                .device(Some(&case.device))
                .map(|device| case.device = device)
        })?;
        let baseline = self.baseline.as_deref().map(Results::read).transpose()?;
        let options = RunOptions {
            build: self.compiler.build_options(Default::default()),
            warmup: self.warmup,
            sampling: Sampling::UntilStable {
                precision: self.precision / 100.0,
                budget_ms: self.max_time.as_secs_f64() * 1e3,
            },
            timeout: self.compiler.timeout,
            ..RunOptions::default()
        };
        let mut measurements = Vec::new();
        let mut failures = Vec::new();
        let _hold = interrupt::Hold::new();
        for (index, case) in cases.iter().enumerate() {
            let (measurement, failure) = Measurement::take(case, &options, baseline.as_ref());
            if interrupt::is_pending() {
                terminal::note(format!(
                    "interrupted: these are the first {index} of {} benchmarks",
                    cases.len()
                ));
                break;
            }
            let title = format!("{} on {}", printable(&case.name), case.device);
            if std::io::stderr().is_terminal() {
                let time = measurement
                    .timing
                    .as_ref()
                    .map_or("failed".to_owned(), |timing| {
                        show_ms(timing.execute_ms.median)
                    });
                terminal::note(format!("[{}/{}] {title}: {time}", index + 1, cases.len()));
            }
            match measurement
                .counterpart(baseline.as_ref())
                .and_then(|old| old.hardware.as_ref())
            {
                Some(old) if measurement.hardware.as_ref().is_some_and(|new| new != old) => {
                    terminal::note(format!("note: the baseline of {title} is from {old}"))
                }
                None if baseline.is_some() => {
                    terminal::note(format!("note: the baseline has no time for {title}"))
                }
                _ => {}
            }
            let old_compiler = measurement
                .counterpart(baseline.as_ref())
                .and_then(|old| old.plugin.as_ref());
            if let Some((old, new)) = old_compiler
                .zip(measurement.plugin.as_ref())
                .filter(|(old, new)| old != new)
            {
                terminal::note(format!(
                    "note: the baseline of {title} was compiled by {old}, and this run by {new}"
                ));
            }
            failures.extend(
                failure
                    .or_else(|| self.regression(&measurement))
                    .map(|error| error.context(title)),
            );
            measurements.push(measurement);
        }
        let results = Results::new(measurements);
        terminal::print(self.render(&results)?)?;
        // A part of the suite must not replace a whole baseline.
        let partial = |path: &PathBuf| match interrupt::is_pending() && path.is_file() {
            true => path.with_added_extension("partial"),
            false => path.clone(),
        };
        if let Some(path) = &self.output.as_ref().map(partial) {
            if interrupt::is_pending() {
                terminal::note(format!("they are saved in {}", path.display()));
            }
            terminal::emit(Some(path), terminal::json(&results)?.as_bytes())?;
        }
        Error::all(failures).map(|()| ExitCode::SUCCESS)
    }

    fn regression(&self, measurement: &Measurement) -> Option<Error> {
        let change = measurement.baseline?;
        let limit = self.max_ratio?;
        let message = format!(
            "it takes {:.2} times the baseline's {}, and --max-ratio is {limit}",
            change.ratio,
            show_ms(change.previous_ms)
        );
        (change.least_ratio > limit).then(|| Error::input(message).with_code("bench::regression"))
    }

    fn render(&self, results: &Results) -> Result<String> {
        Ok(match self.format {
            Format::Table => formats::table(results).to_string(),
            Format::Markdown => formats::table(results).markdown(),
            Format::Csv => formats::csv(results)?,
            Format::Json => terminal::json(results)?,
            Format::GithubActionBenchmark => terminal::json(&formats::github_action(results))?,
            Format::Svg => formats::svg(results),
        })
    }
}

//! `xlatool bench`: times a suite of modules against a baseline.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use xlatool::backends::device::Device;
use xlatool::diagnose::bench::{self, Gate, Measurement, Results, formats, suite};
use xlatool::exec::RunOptions;
use xlatool::exec::timing::{Sampling, show_ms};
use xlatool::support::error::{Error, Result};
use xlatool::support::{inputs, interrupt};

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
    /// Pass even if the suite lacks some of the baseline's benchmarks.
    #[arg(long, requires = "baseline")]
    allow_missing: bool,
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
        for case in &mut cases {
            // They are read one case at a time, which is too late to refuse -o.
            case.files().try_for_each(inputs::protect)?;
            case.device = self.compiler.route.device(Some(&case.device))?;
        }
        if let Some(baseline) = &self.baseline {
            inputs::allow_replacing(baseline);
        }
        let gate = self.baseline.as_deref().map(|baseline| Gate {
            baseline,
            max_ratio: self.max_ratio,
            allows_missing: self.allow_missing,
        });
        let _hold = interrupt::SignalGuard::new();
        let report = bench::measure(&cases, &self.options(), gate, &|index, measurement| {
            show_progress(index, cases.len(), measurement)
        })?;
        terminal::print(self.render(&report.results)?)?;
        if let Some(asked) = &self.output {
            let path = report.destination(asked);
            terminal::emit(Some(&path), terminal::json(&report.results)?.as_bytes())?;
            if path != *asked {
                let (asked, path) = (asked.display(), path.display());
                terminal::note(format!(
                    "{asked} is left as it was; the times are saved in {path}"
                ));
            }
        }
        Error::all(report.failures).map(|()| ExitCode::SUCCESS)
    }

    fn options(&self) -> RunOptions {
        RunOptions {
            build: self.compiler.build_options(Default::default()),
            warmup: self.warmup,
            sampling: Sampling::UntilStable {
                precision: self.precision / 100.0,
                budget_ms: self.max_time.as_secs_f64() * 1e3,
            },
            timeout: self.compiler.timeout,
            ..RunOptions::default()
        }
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

fn show_progress(index: usize, total: usize, measurement: &Measurement) {
    if !std::io::stderr().is_terminal() {
        return;
    }
    let time = match &measurement.timing {
        Some(timing) => show_ms(timing.execute_ms.median),
        None => "failed".to_owned(),
    };
    let title = measurement.title();
    terminal::note(format!("[{}/{total}] {title}: {time}", index + 1));
}

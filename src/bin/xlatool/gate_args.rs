//! `xlatool inspect CAPTURE --baseline FILE`

use std::path::PathBuf;

use indicatif::HumanBytes;
use xlatool::analysis::capture::gate::{Baseline, Change, Figure, Status, Verdict};
use xlatool::analysis::inspect::metric;
use xlatool::formats::capture::Capture;
use xlatool::support::error::{Error, Result};
use xlatool::support::table::Table;

use crate::capture_report::near;
use crate::runtime_args::not_negative;
use crate::{findings, terminal};

#[derive(clap::Args)]
#[command(next_help_heading = "Checking a capture")]
pub struct GateArgs {
    /// Exit 1 when a function of this file is missing, or its peak memory, flops, collective bytes
    /// or compilations grew.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["top", "collectives", "by", "dumped_module", "stage"])]
    pub baseline: Option<PathBuf>,
    /// Write the baseline, and check nothing.
    #[arg(long, requires = "baseline", conflicts_with_all = ["tolerance", "format", "json"])]
    update_baseline: bool,
    /// How many percent memory, flops and bytes may grow [default: 0].
    #[arg(long, value_name = "PERCENT", value_parser = not_negative, requires = "baseline")]
    tolerance: Option<f64>,
    /// How to print the check [default: table].
    #[arg(long, requires = "baseline", conflicts_with = "json")]
    format: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Markdown,
    /// Workflow commands that annotate a pull request.
    Github,
}

impl GateArgs {
    pub fn run(&self, capture: &Capture, path: &std::path::Path, json: bool) -> Result<()> {
        if self.update_baseline {
            Baseline::refuse_to_replace_other(path)?;
            return terminal::emit(
                Some(path),
                terminal::json(&Baseline::of(capture)?)?.as_bytes(),
            );
        }
        let tolerance = self.tolerance.unwrap_or(0.0) / 100.0;
        let verdicts = Baseline::read(path)?.judge(capture, tolerance)?;
        let failures = Vec::from_iter(
            verdicts
                .iter()
                .filter_map(|each| Some((each, failure(each)?))),
        );
        terminal::print(match self.format.unwrap_or(Format::Table) {
            _ if json => terminal::json(
                &serde_json::json!({"version": 1, "passed": failures.is_empty(), "functions": verdicts}),
            )?,
            Format::Table => table(&verdicts).to_string(),
            Format::Markdown => table(&verdicts).markdown(),
            Format::Github => failures
                .iter()
                .map(|(each, message)| annotation(each, message))
                .collect(),
        })?;
        Error::all(failures.into_iter().map(|(_, message)| {
            Error::input(message)
                .with_code(CODE)
                .with_help("if that is intended, run this again with --update-baseline")
        }))
    }
}

const CODE: &str = "inspect::baseline";

fn failure(verdict: &Verdict) -> Option<String> {
    let name = &verdict.name;
    match verdict.status {
        Status::Missing => Some(format!(
            "`{name}` is in the baseline, and not in the capture"
        )),
        Status::Grew => {
            let grown = verdict.changes.iter().filter(|change| change.fails);
            Some(format!("`{name}` grew: {}", describe(grown)))
        }
        Status::Passed | Status::New => None,
    }
}

fn describe<'c>(changes: impl Iterator<Item = &'c Change>) -> String {
    let one = |&Change {
                   figure, old, new, ..
               }: &Change| {
        let bytes = |bytes| HumanBytes(bytes).to_string();
        let (what, [from, to]) = match figure {
            Figure::Compiles => return format!("compilations from {old} to {new}"),
            Figure::PeakBytes => ("peak memory", [old, new].map(bytes)),
            Figure::Flops => ("flops", [old, new].map(metric)),
            Figure::CollectiveBytes => ("collective bytes", [old, new].map(bytes)),
        };
        match old {
            0 => format!("{what} from 0 to {to}"),
            _ => format!(
                "{what} from {from} to {to} ({:+.2}%)",
                100.0 * (new as f64 / old as f64 - 1.0)
            ),
        }
    };
    Vec::from_iter(changes.map(one)).join(", ")
}

fn table(verdicts: &[Verdict]) -> Table {
    let mut table = Table::new(&["function", "status", "changes"]);
    for verdict in verdicts {
        let status = match verdict.status {
            Status::Passed => "passed",
            Status::New => "new",
            Status::Grew => "GREW",
            Status::Missing => "MISSING",
        };
        table.row([
            verdict.name.clone(),
            status.to_owned(),
            describe(verdict.changes.iter()),
        ]);
    }
    table
}

fn annotation(verdict: &Verdict, message: &str) -> String {
    let source = verdict.source.as_deref().map(near);
    let (file, line) = source.and_then(|source| source.rsplit_once(':')).unzip();
    let place = line.and_then(|line| Some((line.parse().ok()?, 1)));
    findings::annotation(file, place, Some(CODE), message)
}

//! `xlatool lint`: names the lines that make a program slow, without running it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use xlatool::analysis::lint::{self, Finding, LintOptions, Rule};
use xlatool::formats::capture::is_capture;
use xlatool::formats::dump::DumpedModule;
use xlatool::formats::{self, walk};
use xlatool::hlo::verify;
use xlatool::passes::rewrites::Processor;
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::support::settings::Size;
use xlatool::support::table::printable;

use crate::dump_args::DumpArgs;
use crate::findings::{self, Located};
use crate::shape_args::ShapeArgs;
use crate::terminal::{self, count};

/// Name the lines that make a program slow or large, and what to write there.
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if there is a finding.

Examples:
  xlatool lint run1                            every function of a capture
  xlatool lint model.mlir --processor cuda --format github
  xlatool lint model.mlir --ignore donation")]
pub struct Lint {
    /// Modules, captures or folders; `-` is standard input.
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// What the program will run on [default: as captured, else cpu].
    #[arg(long)]
    processor: Option<Processor>,
    /// Switch these rules off.
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    ignore: Vec<Rule>,
    /// Report a rule when following it would make a module at least this many times as fast.
    #[arg(long, value_name = "FACTOR", default_value_t = 1.2, value_parser = factor)]
    min_gain: f64,
    /// How to show the findings.
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The same as --format json.
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    /// One object with `findings`.
    Json,
    /// Workflow commands that annotate a pull request.
    Github,
    /// SARIF 2.1.0, for code scanning.
    Sarif,
}

fn factor(text: &str) -> Result<f64, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 1.0);
    number.ok_or_else(|| "expected a number of at least 1, such as 1.2".to_owned())
}

impl Lint {
    pub fn run(self) -> Result<ExitCode> {
        if Rule::all().all(|rule| self.ignore.iter().any(|each| each.name == rule.name)) {
            return Err(Error::usage(
                "--ignore switches every rule off, so nothing would be checked",
            ));
        }
        let (mut found, mut errors, files) = (Vec::new(), Vec::new(), self.modules()?);
        for file in &files {
            match self.findings(file) {
                Ok(findings) => found.extend(
                    findings
                        .into_iter()
                        .map(|finding| (file.as_path(), finding)),
                ),
                Err(error) => errors.push(error),
            }
        }
        // A function that was compiled for several shapes has the same finding in each module.
        let mut seen = BTreeSet::new();
        found.retain(|(_, finding)| match &finding.source {
            Some(source) => seen.insert((
                finding.rule,
                source.clone(),
                finding.module.clone(),
                finding.message.clone(),
            )),
            None => true,
        });
        let located = Vec::from_iter(found.iter().map(|(file, finding)| located(file, finding)));
        match if self.json { Format::Json } else { self.format } {
            Format::Text => terminal::print(String::from_iter(found.iter().map(describe)))?,
            Format::Json => {
                let findings = Vec::from_iter(found.iter().map(|(_, finding)| finding));
                terminal::print_json(&serde_json::json!({"findings": findings}))?;
            }
            Format::Github => {
                terminal::print(String::from_iter(located.iter().map(Located::annotation)))?
            }
            Format::Sarif => {
                let rules = Vec::from_iter(Rule::all().map(|rule| {
                    [
                        rule.name,
                        rule.summary,
                        "The message says what to write. `xlatool speedup` measures the gain.",
                    ]
                }));
                terminal::print_json(&findings::sarif(&rules, &located, errors.is_empty()))?;
            }
        }
        Error::all(errors)?;
        terminal::note(format!(
            "{} in {}",
            count(found.len(), "finding"),
            count(files.len(), "module")
        ));
        Ok(ExitCode::from(u8::from(!found.is_empty())))
    }

    fn modules(&self) -> Result<Vec<PathBuf>> {
        let (selection, mut files) = (self.dump.selection(), Vec::new());
        for path in &self.files {
            // The module is chosen from such a file as it is read.
            if selection.module.is_some() && !path.is_dir() && DumpedModule::around(path).is_none()
            {
                files.push(path.clone());
                continue;
            }
            files.extend(
                match is_capture(path) || path.is_dir() && !formats::dump::modules(path).is_empty()
                {
                    true => selection.in_folder(path)?,
                    false => selection.all(std::slice::from_ref(path), &walk::Filter::default())?,
                },
            );
        }
        Ok(files)
    }

    fn findings(&self, file: &Path) -> Result<Vec<Finding>> {
        let dumped = DumpedModule::around(file).map(|(dumped, _)| dumped);
        let source = match dumped {
            Some(_) => Source::read(file)?,
            None => self.dump.read(file)?,
        };
        let source = self.shapes.apply(source)?;
        let record = dumped.map(|dumped| dumped.record()).transpose()?.flatten();
        let captured = match record {
            Some(record) if record.platform != "cpu" => Processor::Cuda,
            _ => Processor::Cpu,
        };
        let options = LintOptions {
            processor: self.processor.unwrap_or(captured),
            least_gain: self.min_gain,
            ignored: &self.ignore,
        };
        let lenient = verify::Options {
            unknown_attributes: true,
            unknown_opcodes: true,
            ..Default::default()
        };
        lint::lint(formats::read_verified(&source, lenient)?, &options)
            .map_err(|error| error.in_source(&source))
    }
}

fn effect(finding: &Finding) -> String {
    match finding.saved_bytes {
        0 => format!(
            "{} would be about {:.1} times as fast",
            finding.module, finding.estimated_gain
        ),
        bytes => format!("{} would need {} less", finding.module, Size(bytes)),
    }
}

fn describe((file, finding): &(&Path, Finding)) -> String {
    let place = finding
        .source
        .clone()
        .unwrap_or_else(|| file.display().to_string());
    let caveat = match finding.changes_nan_spread {
        true => "  note: a NaN or an infinity may then reach other elements\n",
        false => "",
    };
    format!(
        "{}: {}: {}\n  gain: {}\n  help: {}\n{caveat}\n",
        printable(&place),
        finding.rule,
        printable(&finding.message),
        printable(&effect(finding)),
        finding.advice
    )
}

/// Code scanning and pull requests know a file by its path in the checkout.
fn located(module: &Path, finding: &Finding) -> Located {
    let place = finding
        .source
        .as_deref()
        .and_then(|source| source.rsplit_once(':'));
    let file = place.map_or(module, |(file, _)| Path::new(file));
    let here = std::env::current_dir().unwrap_or_default();
    Located {
        rule: finding.rule,
        file: file
            .strip_prefix(here)
            .unwrap_or(file)
            .display()
            .to_string(),
        place: place.and_then(|(_, line)| Some((line.parse().ok().filter(|&line| line > 0)?, 1))),
        message: format!(
            "{}: {}.\nhelp: {}",
            finding.message,
            effect(finding),
            finding.advice
        ),
    }
}

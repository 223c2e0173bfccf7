//! Holds a capture against a baseline, by figures that do not vary from run to run.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::analysis::inspect;
use crate::formats;
use crate::formats::capture::{Capture, Record};
use crate::formats::dump::{self, Stage};
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::support::parallel;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    capture_baseline: u32,
    platform: String,
    jaxlib: String,
    functions: BTreeMap<String, Figures>,
}

/// A list has a value for each compilation, the largest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Figures {
    compiles: u64,
    peak_bytes: Vec<u64>,
    flops: Vec<u64>,
    collective_bytes: Vec<u64>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    pub status: Status,
    /// The line that defines the function.
    pub source: Option<String>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    New,
    Grew,
    Missing,
}

#[derive(Serialize)]
pub struct Change {
    pub figure: Figure,
    pub old: u64,
    pub new: u64,
    /// It grew by more than the tolerance.
    pub fails: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Compiles,
    PeakBytes,
    Flops,
    CollectiveBytes,
}

impl Baseline {
    /// Eager ops are left out: they come and go with every change to a script's set-up.
    pub fn of(capture: &Capture) -> Result<Self> {
        let records = Vec::from_iter(capture.programs.iter().filter(|record| !record.eager));
        let Some(last) = records.last() else {
            let message = format!("{} holds only eager ops", capture.folder.display());
            return Err(Error::input(message).with_help("a baseline is of functions under jax.jit"));
        };
        let dumped = dump::modules(&capture.folder);
        let optimized: BTreeMap<_, _> = dumped
            .iter()
            .filter_map(|module| Some((module.number()?, module.file(Stage::Optimized)?)))
            .collect();
        let measured = parallel::map(&records, |record| {
            measure(record, optimized.get(&record.number).copied())
        });
        let mut functions: BTreeMap<String, Figures> = BTreeMap::new();
        for (record, measured) in records.iter().zip(measured) {
            let figures = functions.entry(record.function().to_owned()).or_default();
            figures.compiles += 1;
            let lists = [
                &mut figures.peak_bytes,
                &mut figures.flops,
                &mut figures.collective_bytes,
            ];
            for (list, value) in lists.into_iter().zip(measured?) {
                list.insert(list.partition_point(|&other| other >= value), value);
            }
        }
        Ok(Self {
            capture_baseline: VERSION,
            platform: last.platform.clone(),
            jaxlib: last.jaxlib.clone(),
            functions,
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            capture_baseline: u32,
        }
        const MAKE_ONE: &str = "write one with --update-baseline";
        let source = Source::read(path).map_err(|error| error.with_help(MAKE_ONE))?;
        let wrong = |error| {
            Error::input(format!(
                "{} is not a baseline of a capture: {error}",
                path.display()
            ))
            .with_help(MAKE_ONE)
        };
        let Versioned { capture_baseline } = serde_json::from_str(source.text()?).map_err(wrong)?;
        if capture_baseline > VERSION {
            let message = format!(
                "{} has version {capture_baseline}, and this xlatool reads up to {VERSION}",
                path.display()
            );
            return Err(Error::input(message).with_help("use a newer xlatool"));
        }
        let baseline: Self = serde_json::from_str(source.text()?).map_err(wrong)?;
        if baseline.functions.is_empty() {
            let message = format!("{} lists no function", path.display());
            return Err(Error::input(message).with_help(MAKE_ONE));
        }
        Ok(baseline)
    }

    /// A baseline in a merge conflict may be replaced, so the file need not be JSON.
    pub fn refuse_to_replace_other(path: &Path) -> Result<()> {
        let held = if path.is_file() {
            std::fs::read(path).unwrap_or_default()
        } else {
            Vec::new()
        };
        if held.is_empty() || memchr::memmem::find(&held, b"\"capture_baseline\"").is_some() {
            return Ok(());
        }
        let message = format!(
            "{} is not a baseline of a capture, and would be lost",
            path.display()
        );
        Err(Error::usage(message).with_help("give --baseline another name"))
    }

    /// `tolerance` is the fraction by which a figure may grow. It does not apply to compilations.
    pub fn judge(&self, capture: &Capture, tolerance: f64) -> Result<Vec<Verdict>> {
        let new = Self::of(capture)?;
        if new.platform != self.platform {
            let (old, new) = (&self.platform, &new.platform);
            let message = format!(
                "the baseline is of a run on the {old}, and the capture of one on the {new}"
            );
            return Err(Error::input(message).with_help("keep a baseline for each platform"));
        }
        if new.jaxlib != self.jaxlib {
            let (old, new) = (&self.jaxlib, &new.jaxlib);
            crate::worker::note(format!(
                "note: the baseline is of jaxlib {old}, and the capture of {new}"
            ));
        }
        let sources: BTreeMap<&str, &String> = capture
            .programs
            .iter()
            .filter_map(|record| Some((record.function(), record.defined.as_ref()?)))
            .collect();
        let added = new
            .functions
            .keys()
            .filter(|name| !self.functions.contains_key(*name));
        let verdict = |name: &String| {
            let (status, changes) = match (self.functions.get(name), new.functions.get(name)) {
                (Some(old), Some(new)) => compare(old, new, tolerance),
                (None, _) => (Status::New, Vec::new()),
                (_, None) => (Status::Missing, Vec::new()),
            };
            Verdict {
                name: name.clone(),
                status,
                source: sources.get(name.as_str()).map(|&source| source.clone()),
                changes,
            }
        };
        Ok(self.functions.keys().chain(added).map(verdict).collect())
    }
}

/// The peak, the flops and the collectives' bytes.
fn measure(record: &Record, optimized: Option<&Path>) -> Result<[u64; 3]> {
    let Some((file, peak_bytes)) = optimized.zip(record.peak_bytes) else {
        let message = format!("the capture has no compiled form of {}", record.stem);
        return Err(Error::input(message).with_help(
            "its compilation failed, or the command ended first; capture a run that succeeds",
        ));
    };
    let module = formats::read_hlo(&Source::read(file)?)?;
    let collectives = inspect::collective_instructions(&module, &[], None);
    let sent = collectives
        .iter()
        .map(|each| each.bytes.saturating_mul(each.executions));
    Ok([
        peak_bytes,
        inspect::total_cost(&module).flops,
        sent.fold(0, u64::saturating_add),
    ])
}

fn compare(old: &Figures, new: &Figures, tolerance: f64) -> (Status, Vec<Change>) {
    let lists: [(Figure, &[u64], &[u64], f64); 4] = [
        (Figure::Compiles, &[old.compiles], &[new.compiles], 0.0),
        (
            Figure::PeakBytes,
            &old.peak_bytes,
            &new.peak_bytes,
            tolerance,
        ),
        (Figure::Flops, &old.flops, &new.flops, tolerance),
        (
            Figure::CollectiveBytes,
            &old.collective_bytes,
            &new.collective_bytes,
            tolerance,
        ),
    ];
    let mut changes = Vec::new();
    for (figure, old, new, tolerance) in lists {
        let changed = old.iter().zip(new).filter(|(old, new)| old != new);
        let each = changed.map(|(&old, &new)| Change {
            figure,
            old,
            new,
            fails: new > old && (new - old) as f64 > old as f64 * tolerance,
        });
        changes.extend(each.min_by_key(|change| !change.fails));
    }
    match changes.iter().any(|change| change.fails) {
        true => (Status::Grew, changes),
        false => (Status::Passed, changes),
    }
}

//! Speeds up the functions of a capture, and writes the folder that `apply` takes.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Speedup;
use crate::formats::capture::Record;
use crate::formats::dump::Selection;
use crate::formats::read_hlo;
use crate::formats::speedups::{Replacement, Writer};
use crate::passes::rewrites::{Processor, estimate};
use crate::source::Source;
use crate::support::error::{Error, Fault, Result};
use crate::support::interrupt;

/// A function with less of the script's estimated time than this is passed over.
const LEAST_SHARE: f64 = 0.01;

pub struct Function {
    pub record: Record,
    pub file: PathBuf,
    /// Its estimated time in all of its calls.
    seconds: f64,
}

/// The field names are those of `speedup CAPTURE --json`.
#[derive(Serialize)]
pub struct Report {
    /// Of the time in the functions that were measured, each with its number of calls.
    pub speedup: f64,
    pub functions: Vec<Measured>,
    pub skipped: Vec<Skipped>,
    #[serde(skip)]
    pub failures: Vec<Error>,
}

#[derive(Serialize)]
pub struct Measured {
    pub name: String,
    pub calls: u64,
    #[serde(flatten)]
    pub result: Speedup,
}

#[derive(Serialize)]
pub struct Skipped {
    pub name: String,
    pub reason: &'static str,
}

/// The costliest first.
pub fn functions(folder: &Path, selection: &Selection) -> Result<Vec<Function>> {
    let mut functions = Vec::new();
    for module in selection.modules_in(folder)? {
        let (Some(record), Some(file)) = (module.record()?, module.stablehlo()) else {
            continue;
        };
        let processor = if record.platform == "cpu" {
            Processor::Cpu
        } else {
            Processor::Cuda
        };
        let once = estimate(&read_hlo(&Source::read(file)?)?, processor);
        functions.push(Function {
            seconds: once * record.calls()? as f64,
            record,
            file: file.to_owned(),
        });
    }
    if functions
        .iter()
        .all(|function| function.record.call.is_none())
    {
        return Err(Error::input(format!(
            "{} has no function that was called",
            folder.display()
        ))
        .with_help("`xlatool inspect` lists a capture's functions"));
    }
    functions.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    Ok(functions)
}

/// Shares the budget among the functions. Goes on after one that fails.
pub fn speed_up_all(
    functions: &[Function],
    output: &Path,
    budget: Duration,
    search: impl Fn(&Function, Duration) -> Result<Speedup>,
) -> Result<Report> {
    let (start, mut writer) = (Instant::now(), Writer::new(output)?);
    let total: f64 = functions.iter().map(|function| function.seconds).sum();
    let is_notable = |function: &&Function| {
        function.record.call.is_some() && function.seconds >= LEAST_SHARE * total
    };
    // The estimates are rough, so the shares differ less than they do.
    let weight = |function: &Function| function.seconds.sqrt().max(f64::MIN_POSITIVE);
    let (mut measured, mut skipped, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for (at, function) in functions.iter().enumerate() {
        let (name, left) = (
            function.record.function().to_owned(),
            budget.saturating_sub(start.elapsed()),
        );
        let reason = match () {
            () if function.record.call.is_none() => Some("it was never called"),
            () if !is_notable(&function) => {
                Some("it takes under 1% of the script's time; --module includes it")
            }
            () if interrupt::is_pending() => Some("the search was interrupted"),
            () if at > 0 && left.is_zero() => Some("the budget was spent"),
            () => None,
        };
        if let Some(reason) = reason {
            skipped.push(Skipped { name, reason });
            continue;
        }
        let share = weight(function)
            / functions[at..]
                .iter()
                .filter(is_notable)
                .map(weight)
                .sum::<f64>();
        let result = match search(function, left.mul_f64(share)) {
            Ok(result) => result,
            Err(error) if error.fault() == Fault::Usage => return Err(error),
            Err(error) => {
                failures.push(error.context(&name));
                continue;
            }
        };
        if result.speedup > 1.0 {
            let text = result
                .program
                .as_ref()
                .map(|program| program.source.text())
                .transpose()?;
            writer.add(Replacement {
                record: &function.record,
                module: text.map(str::to_owned),
                compiler_options: result.compiler_options.clone(),
                speedup: result.speedup,
                device: result.device.clone(),
                compiler: result.plugin.clone(),
            })?;
        }
        measured.push(Measured {
            name,
            calls: function.record.calls()?,
            result,
        });
    }
    if measured.is_empty() {
        Error::all(std::mem::take(&mut failures))?;
        return Err(Error::input("no function was measured").with_help("let the search run longer"));
    }
    writer.finish()?;
    let before = |each: &Measured| each.calls as f64 * each.result.baseline_ms;
    let after: f64 = measured
        .iter()
        .map(|each| before(each) / each.result.speedup)
        .sum();
    let speedup = measured.iter().map(before).sum::<f64>() / after;
    Ok(Report {
        speedup,
        functions: measured,
        skipped,
        failures,
    })
}

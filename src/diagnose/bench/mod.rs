//! Times many modules on many devices, and holds the times against a baseline.

mod baseline;
mod chart;
pub mod formats;
mod names;
mod results;
pub mod suite;

use std::path::{Path, PathBuf};

use crate::customcall::Kernels;
use crate::exec::{BuildOptions, ModuleReport, Program, ReadOptions, RunOptions, run};
use crate::support::error::{Error, Result};
use crate::support::interrupt;
use crate::worker;
use baseline::Baseline;
pub use results::{Change, Measurement, Results};
use suite::Case;

/// What the times are held against.
pub struct Gate<'a> {
    pub baseline: &'a Path,
    pub max_ratio: Option<f64>,
    /// The suite may lack some of the baseline's benchmarks.
    pub allows_missing: bool,
}

pub struct Report {
    pub results: Results,
    pub failures: Vec<Error>,
    /// Every case has a time.
    is_complete: bool,
    baseline: Option<PathBuf>,
}

/// Goes on after a failure, and ends early on Ctrl-C. `observe` sees each measurement with its index.
pub fn measure(
    cases: &[Case],
    options: &RunOptions,
    gate: Option<Gate<'_>>,
    observe: &dyn Fn(usize, &Measurement),
) -> Result<Report> {
    let mut failures = Vec::new();
    let mut baseline = None;
    if let Some(gate) = &gate {
        let read = Baseline::read(gate.baseline, cases, gate.max_ratio)?;
        failures.extend(read.check_coverage(cases, gate.allows_missing).err());
        baseline = Some(read);
    }
    let mut measurements = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let timed = time(case, options);
        if interrupt::is_pending() {
            worker::note(format!(
                "interrupted: these are the first {index} of {} benchmarks",
                cases.len()
            ));
            break;
        }
        let mut measurement = record(case, &timed);
        observe(index, &measurement);
        let verdict = match (timed, &baseline) {
            (Ok(_), Some(baseline)) => baseline.judge(&mut measurement),
            (timed, _) => timed.map(drop),
        };
        failures.extend(
            verdict
                .map_err(|error| error.context(measurement.title()))
                .err(),
        );
        measurements.push(measurement);
    }
    let timed = measurements.iter().filter(|each| each.timing.is_some());
    Ok(Report {
        is_complete: timed.count() == cases.len(),
        results: Results::new(measurements),
        failures,
        baseline: gate.and_then(|gate| gate.baseline.canonicalize().ok()),
    })
}

impl Report {
    /// Where to store it. A part of a suite replaces no earlier results, and times that failed
    /// against a baseline do not become that baseline: the next run would pass.
    pub fn destination(&self, asked: &Path) -> PathBuf {
        let is_baseline = self.baseline.is_some() && asked.canonicalize().ok() == self.baseline;
        if asked.is_file() && (!self.is_complete || is_baseline && !self.failures.is_empty()) {
            return asked.with_added_extension("partial");
        }
        asked.to_owned()
    }
}

fn record(case: &Case, timed: &Result<ModuleReport>) -> Measurement {
    let stage = timed.as_ref().ok();
    Measurement {
        name: case.name.clone(),
        device: case.device.to_string(),
        hardware: stage.map(|stage| stage.hardware.clone()),
        plugin: stage.map(|stage| stage.plugin.clone()),
        timing: stage.map(|stage| stage.timing.clone()),
        error: timed.as_ref().err().map(Error::to_string),
        baseline: None,
    }
}

fn time(case: &Case, options: &RunOptions) -> Result<ModuleReport> {
    let kernels = Kernels::new(&[], case.manifest.as_deref())?;
    let flags = [&options.build.flags[..], &case.flags].concat();
    let options = RunOptions {
        build: BuildOptions {
            flags,
            kernels,
            ..options.build.clone()
        },
        ..options.clone()
    };
    let inputs = case.read_inputs()?;
    let read = ReadOptions {
        seed: inputs.seed,
        platform: case.device.jax_platform(),
        arguments: inputs.given.clone(),
        ..Default::default()
    };
    let chain = [Program::read(case.selection.read(&case.module)?, &read)?];
    let devices = [case.device.clone()];
    Ok(run(&chain, &devices, &inputs.resolve(&chain)?, &options)?
        .stages
        .remove(0))
}

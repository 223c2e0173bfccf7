//! Times many modules on many devices, and holds the times against a baseline.

mod chart;
pub mod formats;
pub mod suite;

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::customcall::Kernels;
use crate::exec::timing::Timing;
use crate::exec::{BuildOptions, ModuleReport, Program, ReadOptions, RunOptions, run};
use crate::source::Source;
use crate::support::error::{Error, Result};
use suite::Case;

const VERSION: u32 = 1;

/// What `bench -o` stores, and `--baseline` reads.
#[derive(Debug, Serialize, Deserialize)]
pub struct Results {
    pub version: u32,
    pub xlatool: String,
    pub benchmarks: Vec<Measurement>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub name: String,
    pub device: String,
    pub hardware: Option<String>,
    pub plugin: Option<String>,
    /// `None` when it failed.
    pub timing: Option<Timing>,
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Change>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Change {
    pub previous_ms: f64,
    /// The current median over the previous one.
    pub ratio: f64,
    /// The least that the two confidence intervals allow.
    pub least_ratio: f64,
}

impl Results {
    pub fn new(benchmarks: Vec<Measurement>) -> Self {
        Self {
            version: VERSION,
            xlatool: env!("CARGO_PKG_VERSION").to_owned(),
            benchmarks,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let source = Source::read(path)?;
        let unreadable = |error| {
            Error::input(format!("it is no baseline: {error}"))
                .with_help("`xlatool bench SUITE -o results.json` writes one")
                .in_source(&source)
        };
        match serde_json::from_str::<Versioned>(source.text()?)
            .map_err(unreadable)?
            .version
        {
            VERSION => serde_json::from_str(source.text()?).map_err(unreadable),
            other => Err(Error::input(format!(
                "{} has version {other}, and this xlatool reads version {VERSION}",
                source.name()
            ))
            .with_help("upgrade xlatool")),
        }
    }
}

impl Measurement {
    /// A failure is recorded, and given too.
    pub fn take(
        case: &Case,
        options: &RunOptions,
        baseline: Option<&Results>,
    ) -> (Self, Option<Error>) {
        let name = case.name.clone();
        let device = case.device.to_string();
        let mut measurement = Self {
            name,
            device,
            hardware: None,
            plugin: None,
            timing: None,
            error: None,
            baseline: None,
        };
        let stage = match time(case, options) {
            Ok(stage) => stage,
            Err(error) => {
                return (
                    Self {
                        error: Some(error.to_string()),
                        ..measurement
                    },
                    Some(error),
                );
            }
        };
        let now = stage.timing.execute_ms;
        measurement.baseline = measurement
            .counterpart(baseline)
            .and_then(|old| old.timing.as_ref())
            .map(|old| Change {
                previous_ms: old.execute_ms.median,
                ratio: now.median / old.execute_ms.median,
                least_ratio: now.median_interval[0] / old.execute_ms.median_interval[1],
            });
        (
            Self {
                hardware: Some(stage.hardware),
                plugin: Some(stage.plugin),
                timing: Some(stage.timing),
                ..measurement
            },
            None,
        )
    }

    pub fn counterpart<'b>(&self, baseline: Option<&'b Results>) -> Option<&'b Self> {
        baseline?
            .benchmarks
            .iter()
            .find(|old| old.name == self.name && old.device == self.device)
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
    // A copy, so that the arrays that it reads are freed before the next case.
    let inputs = case.inputs.clone();
    let read = ReadOptions {
        seed: inputs.seed,
        platform: case.device.jax_platform(),
        shapes: inputs.dims()?,
        archive: inputs.archive.clone(),
        ..Default::default()
    };
    let chain = [Program::read(case.selection.read(&case.module)?, &read)?];
    let devices = [case.device.clone()];
    Ok(run(&chain, &devices, &inputs.resolve(&chain)?, &options)?
        .stages
        .remove(0))
}

//! The times of a suite, as `bench -o` stores them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::exec::timing::Timing;
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::support::table::printable;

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
            Error::input(format!("it is not a baseline: {error}"))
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
    pub fn title(&self) -> String {
        printable(&format!("{} on {}", self.name, self.device)).into_owned()
    }
}

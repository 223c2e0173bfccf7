//! What `speedup` found. The field names are those of its JSON.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::exec::Program;
use crate::passes::rewrites::Place;

#[derive(Serialize)]
pub struct Speedup {
    pub module: String,
    /// The original's time over the result's. 1 when no gain was confirmed.
    pub speedup: f64,
    pub speedup_interval: [f64; 2],
    pub baseline_ms: f64,
    pub best_ms: f64,
    pub baseline_peak_bytes: Option<u64>,
    pub best_peak_bytes: Option<u64>,
    pub rewrites: Vec<Kept>,
    /// As `jax.jit` takes them: those that were given, and those that were found.
    pub compiler_options: Map<String, Value>,
    pub device: String,
    pub plugin: String,
    /// Ctrl-C came, so the figures are the search's own, without a last comparison.
    pub interrupted: bool,
    pub tried: Vec<Attempt>,
    /// Rewrites and flags that the budget did not suffice for.
    pub untried: usize,
    /// `None` unless a rewrite was kept.
    #[serde(skip)]
    pub program: Option<Program>,
}

#[derive(Serialize)]
pub struct Kept {
    pub rule: &'static str,
    pub setting: Option<u32>,
    /// Measured on top of the rewrites before it in the list.
    pub gain: f64,
    pub peak_bytes_before: Option<u64>,
    pub peak_bytes_after: Option<u64>,
    pub changes_nan_spread: bool,
    pub places: Vec<Place>,
}

#[derive(Serialize)]
pub struct Attempt {
    /// A rewrite or a flag.
    pub change: String,
    pub ms: Option<f64>,
    pub outcome: String,
}

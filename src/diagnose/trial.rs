//! A program with its inputs, on one device with one set of flags.

use std::path::Path;
use std::time::Duration;

use crate::backends::XlaFlag;
use crate::backends::device::Device;
use crate::exec::timing::Sampling;
use crate::exec::{self, Compilation, Destination, Outcome, Program, RunOptions};
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

#[derive(Clone)]
pub struct Trial<'a> {
    pub program: &'a Program,
    pub arguments: &'a [Tensor],
    pub device: Device,
    pub options: RunOptions,
}

impl Trial<'_> {
    /// They come after its own, and so override them.
    pub fn with_flags(&self, flags: &[XlaFlag]) -> Self {
        let mut trial = self.clone();
        trial.options.build.flags.extend_from_slice(flags);
        trial
    }

    /// Its first run then compiles, and later ones load what that made.
    pub fn cached_in(&self, folder: &Path) -> Self {
        let mut trial = self.clone();
        trial.options.build.no_cache = false;
        trial.options.build.cache_folder = Some(folder.to_owned());
        trial
    }

    /// Each run has a process of its own.
    pub fn run(&self, warmup: usize, executions: usize) -> Result<Outcome> {
        let options = RunOptions {
            warmup,
            sampling: Sampling::Exactly(executions),
            ..self.options.clone()
        };
        exec::run(
            std::slice::from_ref(self.program),
            std::slice::from_ref(&self.device),
            self.arguments,
            &options,
        )
    }

    /// The median of warm executions. `rough_ms` is about what one takes.
    pub fn time(&self, rough_ms: f64) -> Result<f64> {
        const SAMPLING_MS: f64 = 200.0;
        const MOST_EXECUTIONS: f64 = 5000.0;
        let executions = (SAMPLING_MS / rough_ms).clamp(1.0, MOST_EXECUTIONS) as usize;
        // On a GPU, the first few executions record CUDA graphs.
        let fewest_warm = if self.device.is_nvidia() { 3 } else { 1 };
        Ok(median_ms(
            &self.run(fewest_warm.max(executions / 4), executions)?,
        ))
    }

    pub fn compiling<T>(&self, ask: impl FnOnce(&Compilation<'_>) -> Result<T>) -> Result<T> {
        let destination = Destination::LikeDevice(&self.device);
        ask(&Compilation::new(
            self.program,
            destination,
            &self.options.build,
            self.options.timeout,
        )?)
    }
}

/// A limit for a candidate, which may never end, from how long the user's own program took.
pub fn patience(took: Duration) -> Duration {
    Duration::from_secs(10).saturating_add(took.saturating_mul(5))
}

pub fn first_line(error: &Error) -> &str {
    error.message().lines().next().unwrap_or_default()
}

pub fn median_ms(outcome: &Outcome) -> f64 {
    outcome.stages[0].timing.execute_ms.median
}

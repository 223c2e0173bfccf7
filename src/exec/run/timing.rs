//! Durations, and what a list of them says.

use std::time::Instant;

use serde::{Deserialize, Serialize};

/// Runs `work`, and adds the milliseconds that it took to `total`.
pub fn timed<T>(total: &mut f64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed().as_secs_f64() * 1e3;
    result
}

/// Where a run's time went, in milliseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    /// Reading and preparing the module and its inputs, and starting the plugin.
    pub load_ms: f64,
    /// Compiling, or loading a stored executable.
    pub compile_ms: f64,
    /// `None` where a runtime does not time its transfers apart.
    pub to_device_ms: Option<f64>,
    pub to_host_ms: Option<f64>,
    pub execute_ms: TimeStatistics,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TimeStatistics {
    pub min: f64,
    pub median: f64,
    pub p95: f64,
    pub max: f64,
    /// How many executions were timed.
    pub samples: usize,
    /// A 95% confidence interval of the median that assumes no distribution.
    pub median_interval: [f64; 2],
}

impl TimeStatistics {
    pub fn of(samples: &[f64]) -> Self {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let Some(last) = sorted.len().checked_sub(1) else {
            return Self::default();
        };
        let count = sorted.len() as f64;
        // The number of samples below the true median is binomial, which is near normal.
        let reach = 1.96 * count.sqrt() / 2.0;
        let below = ((count / 2.0 - reach).floor() as usize).saturating_sub(1);
        Self {
            min: sorted[0],
            median: f64::midpoint(sorted[last / 2], sorted[sorted.len() / 2]),
            p95: sorted[((count * 0.95).ceil() as usize - 1).min(last)],
            max: sorted[last],
            samples: sorted.len(),
            median_interval: [sorted[below], sorted[last - below]],
        }
    }

    /// Adds figure to figure, for steps that follow each other.
    pub fn plus(self, other: Self) -> Self {
        Self {
            min: self.min + other.min,
            median: self.median + other.median,
            p95: self.p95 + other.p95,
            max: self.max + other.max,
            samples: self.samples.min(other.samples),
            median_interval: [0, 1]
                .map(|end| self.median_interval[end] + other.median_interval[end]),
        }
    }

    /// Half the interval's width, as a share of the median.
    pub fn uncertainty(&self) -> f64 {
        let [low, high] = self.median_interval;
        if self.median > 0.0 {
            (high - low) / 2.0 / self.median
        } else {
            0.0
        }
    }
}

/// How many executions to time.
#[derive(Clone, Copy, Debug)]
pub enum Sampling {
    Exactly(usize),
    /// Until the median is known to within `precision` (a share of it), or `budget_ms` has passed.
    UntilStable {
        precision: f64,
        budget_ms: f64,
    },
}

impl Sampling {
    /// Fewer samples give no interval.
    pub const FEWEST: usize = 8;

    pub fn is_enough(self, samples: &[f64], elapsed_ms: f64) -> bool {
        /// A shorter time sees no change of clock speed.
        const SHORTEST_MS: f64 = 200.0;
        match self {
            Self::Exactly(count) => samples.len() >= count,
            Self::UntilStable { .. } if samples.len() < Self::FEWEST => false,
            Self::UntilStable { budget_ms, .. } if elapsed_ms >= budget_ms => true,
            Self::UntilStable { precision, .. } => {
                // Sorting after every sample would outweigh a small program.
                let is_checkpoint = samples
                    .len()
                    .is_multiple_of(samples.len().next_power_of_two() / Self::FEWEST);
                elapsed_ms >= SHORTEST_MS
                    && is_checkpoint
                    && TimeStatistics::of(samples).uncertainty() <= precision
            }
        }
    }
}

/// A duration with three significant digits and a fitting unit.
pub fn show_ms(ms: f64) -> String {
    let (value, unit) = match ms {
        ..0.9995 => (ms * 1e3, "µs"),
        ..999.5 => (ms, "ms"),
        _ => (ms / 1e3, "s"),
    };
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spread_of_a_hundred_has_the_textbook_interval() {
        let spread = TimeStatistics::of(&(1..=100).rev().map(f64::from).collect::<Vec<_>>());
        assert_eq!(
            (spread.min, spread.median, spread.p95, spread.max),
            (1.0, 50.5, 95.0, 100.0)
        );
        assert_eq!(spread.median_interval, [40.0, 61.0]);
    }

    #[test]
    fn sampling_goes_on_while_the_median_is_unsure() {
        let sampling = Sampling::UntilStable {
            precision: 0.01,
            budget_ms: 1000.0,
        };
        let noisy: Vec<f64> = (1..=16).map(f64::from).collect();
        assert!(sampling.is_enough(&[2.0; 16], 300.0));
        assert!(!sampling.is_enough(&noisy, 300.0));
        assert!(sampling.is_enough(&noisy, 1000.0));
    }

    #[test]
    fn durations_keep_three_digits() {
        assert_eq!(
            [0.01234, 0.9999, 123.4, 61_000.0].map(show_ms),
            ["12.3 µs", "1.00 ms", "123 ms", "61.0 s"]
        );
    }
}

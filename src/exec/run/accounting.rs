//! Makes a profile add up to the time that an execution takes without the tracer.

use serde::{Deserialize, Serialize};

use crate::backends::Profile;

/// For one execution. The profile's `device_ms`, less `overlap_ms`, plus `unexplained_ms` is
/// `measured_ms`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Accounts {
    /// Without the tracer.
    pub measured_ms: f64,
    /// What the tracer adds to that.
    pub tracer_ms: f64,
    /// How much of `device_ms` ran beside other kernels.
    pub overlap_ms: f64,
    /// When no kernel runs: launching, steering loops, and waiting.
    pub unexplained_ms: f64,
}

impl Accounts {
    /// Takes the tracer's cost out of the kernels' times.
    pub(super) fn settle(profile: &mut Profile, measured_ms: f64, is_gpu: bool) -> Self {
        let tracer_ms = (profile.traced_ms - measured_ms).max(0.0);
        // A GPU times its kernels itself. On the CPU each event includes some of the work of
        // recording it, which is at most what the shortest event takes.
        if !is_gpu {
            let kernels = || profile.kernels.iter();
            let launches: f64 = kernels().map(|kernel| kernel.launches).sum();
            let shortest = kernels().map(|kernel| kernel.ms / kernel.launches);
            const MOST_FOR_A_LAUNCH_MS: f64 = 0.002;
            let cost = shortest.fold(MOST_FOR_A_LAUNCH_MS, f64::min) * 0.9;
            let cost = cost.min(tracer_ms / launches);
            for kernel in &mut profile.kernels {
                kernel.ms -= cost * kernel.launches;
            }
        }
        profile.device_ms = profile.kernels.iter().map(|kernel| kernel.ms).sum();
        let mut accounts = Self {
            tracer_ms,
            overlap_ms: profile.device_ms * (1.0 - profile.busy_share()),
            ..Self::default()
        };
        accounts.hold_to(profile, measured_ms);
        accounts
    }

    /// Kernels that were traced as busy for longer than `measured_ms` shrink to fit. Gives the factor.
    pub(super) fn hold_to(&mut self, profile: &mut Profile, measured_ms: f64) -> f64 {
        let factor = (measured_ms / (profile.device_ms - self.overlap_ms)).min(1.0);
        for kernel in &mut profile.kernels {
            kernel.ms *= factor;
        }
        profile.device_ms *= factor;
        self.overlap_ms *= factor;
        self.measured_ms = measured_ms;
        self.unexplained_ms = (measured_ms - profile.device_ms + self.overlap_ms).max(0.0);
        factor
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::KernelTime;

    /// Each kernel has its launches and its spans, in microseconds.
    fn profile(kernels: &[(f64, [i64; 2])], traced_ms: f64) -> Profile {
        let kernel = |&(launches, span): &(f64, [i64; 2])| KernelTime {
            kernel: String::new(),
            instruction: None,
            launches,
            ms: (span[1] - span[0]) as f64 / 1e3,
            spans: vec![span.map(|us| us * 1_000_000)],
        };
        Profile {
            kernels: kernels.iter().map(kernel).collect(),
            device_ms: 0.0,
            traced_ms,
            trace: String::new(),
        }
    }

    #[test]
    fn overlap_counts_once_and_gaps_are_unexplained() {
        let mut profile = profile(&[(1.0, [0, 4000]), (1.0, [2000, 6000])], 10.0);
        let accounts = Accounts::settle(&mut profile, 10.0, true);
        let figures = (accounts.overlap_ms, accounts.unexplained_ms);
        assert_eq!((profile.device_ms, figures), (8.0, (2.0, 4.0)));
    }

    #[test]
    fn the_tracer_is_paid_for_by_the_launch() {
        let mut profile = profile(&[(1.0, [0, 5000]), (10_000.0, [5000, 15_000])], 30.0);
        let accounts = Accounts::settle(&mut profile, 7.0, false);
        let [large, many] = [0, 1].map(|at| profile.kernels[at].ms);
        assert!((large - 5.0).abs() < 0.01 && (many - 1.0).abs() < 0.01);
        assert_eq!(accounts.tracer_ms, 23.0);
    }
}

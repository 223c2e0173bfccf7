//! Whether other work competes for this process's cores.

use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::support::parallel;

/// Keeps every core busy for a moment, and sees how much of them it gets.
pub fn is_busy() -> bool {
    const MOMENT: Duration = Duration::from_millis(60);
    const ENOUGH: f64 = 0.8;
    let used = || {
        let usage = getrusage(UsageWho::RUSAGE_SELF).ok()?;
        Some((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (before, start) = (used(), Instant::now());
    parallel::map(&vec![(); cores], |()| {
        while start.elapsed() < MOMENT {
            std::hint::spin_loop();
        }
    });
    let available = start.elapsed().as_secs_f64() * cores as f64;
    used()
        .zip(before)
        .is_some_and(|(after, before)| after - before < ENOUGH * available)
}

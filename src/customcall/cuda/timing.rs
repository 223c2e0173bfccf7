//! The time that kernels take on the device, between two CUDA events.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use crate::customcall::ffi::driver::{Event, Stream};
use crate::support::error::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelTime {
    pub target: String,
    pub launches: usize,
    pub median_ms: f64,
    pub total_ms: f64,
}

#[derive(Default)]
struct Launches {
    running: VecDeque<(Event, Event)>,
    milliseconds: Vec<f64>,
}

static LAUNCHES: Mutex<BTreeMap<String, Launches>> = Mutex::new(BTreeMap::new());

impl Launches {
    fn collect(&mut self, wait: bool) {
        while let Some((start, end)) = self
            .running
            .front()
            .filter(|(_, end)| wait || end.has_passed())
        {
            self.milliseconds.extend(end.milliseconds_since(start));
            self.running.pop_front();
        }
    }
}

pub fn measure(target: &str, stream: &Stream, launch: impl FnOnce() -> Result<()>) -> Result<()> {
    // A graph replays the launch without us, so it cannot be timed.
    if stream.is_capturing()? {
        return launch();
    }
    let start = stream.mark()?;
    launch()?;
    let end = stream.mark()?;
    let mut all = LAUNCHES.lock().unwrap_or_else(PoisonError::into_inner);
    let launches = all.entry(target.to_owned()).or_default();
    launches.collect(false);
    launches.running.push_back((start, end));
    Ok(())
}

/// The launches of manifest CUDA kernels since this was last called.
pub fn kernel_times() -> Vec<KernelTime> {
    let all = std::mem::take(&mut *LAUNCHES.lock().unwrap_or_else(PoisonError::into_inner));
    let summary = |(target, mut launches): (String, Launches)| {
        launches.collect(true);
        let mut times = launches.milliseconds;
        times.sort_by(f64::total_cmp);
        Some(KernelTime {
            target,
            launches: times.len(),
            median_ms: *times.get(times.len() / 2)?,
            total_ms: times.iter().sum(),
        })
    };
    all.into_iter().filter_map(summary).collect()
}

//! The greedy search: candidates are compiled and checked side by side on top of the best flags so
//! far, and then timed one at a time. A gain counts only once fresh processes have confirmed it.

use std::collections::HashMap;
use std::time::Instant;

use serde::Serialize;

use super::candidates::is_known_to_miscompile;
use super::probes::{self, Probes, Tolerances};
use crate::backends::XlaFlag;
use crate::diagnose::compare::{Ratio, Rounds};
use crate::diagnose::trial::{Trial, first_line};
use crate::exec::Outcome;
use crate::exec::timing::show_ms;
use crate::support::error::{Error, Result, clip};
use crate::support::interrupt;
use crate::support::settings::Size;
use crate::tensor::{Tensor, Tolerance};
use crate::worker;

/// A candidate that seems this much faster is timed again, beside the best so far.
const PROMISING: f64 = 1.03;

/// The field names are those of `tried` in `tune --json`.
#[derive(Serialize)]
pub struct Attempt {
    pub flag: String,
    pub ms: Option<f64>,
    /// Arguments, results and temporaries on one device.
    pub peak_bytes: Option<u64>,
    pub outcome: String,
}

pub struct Search<'a> {
    /// With the base compilation's autotuning, so that candidates compile faster and differ only by
    /// their flags.
    base: Trial<'a>,
    tolerance: Tolerances,
    results: Vec<Tensor>,
    quick_probes: Probes,
    /// Made once a candidate gains.
    thorough_probes: Option<Probes>,
    /// The peak of each candidate that has run, on top of the best flags at the time.
    peaks: HashMap<String, u64>,
    pub best: Vec<XlaFlag>,
    pub best_ms: f64,
    pub best_peak_bytes: Option<u64>,
    /// The product of the gains so far, and of the ends of their intervals.
    pub gain: [f64; 3],
    /// Those of the last batch that failed or changed the results.
    pub broken: Vec<XlaFlag>,
    pub tried: Vec<Attempt>,
    pub numbered_from: usize,
}

impl<'a> Search<'a> {
    /// `first` is a run of `base`.
    pub fn new(base: Trial<'a>, first: &Outcome, ms: f64, tolerance: Tolerance) -> Result<Self> {
        let results = probes::all_arrays(first);
        let tolerance = Tolerances::new(tolerance, &results, &probes::all_arrays(&base.run(0, 1)?));
        Ok(Self {
            quick_probes: Probes::quick(&base, tolerance)?,
            thorough_probes: None,
            base,
            tolerance,
            results,
            peaks: HashMap::new(),
            best: Vec::new(),
            best_ms: ms,
            best_peak_bytes: first.stages[0].memory_bytes,
            gain: [1.0; 3],
            broken: Vec::new(),
            tried: Vec::new(),
            numbered_from: 0,
        })
    }

    /// Whether any candidate got as far as running.
    pub fn has_run_any(&self) -> bool {
        let has_run = |attempt: &Attempt| attempt.ms.is_some() || attempt.peak_bytes.is_some();
        self.tried.iter().any(has_run)
    }

    fn best_with(&self, flag: &XlaFlag) -> Vec<XlaFlag> {
        self.best
            .iter()
            .filter(|other| other.name != flag.name)
            .chain([flag])
            .cloned()
            .collect()
    }

    /// Gives the candidates that are still to be tried.
    pub fn try_batch(&mut self, batch: Vec<XlaFlag>, deadline: Instant) -> Vec<XlaFlag> {
        let trials: Vec<Trial<'a>> = batch
            .iter()
            .map(|flag| self.base.with_flags(&self.best_with(flag)))
            .collect();
        // Running them side by side disturbs nothing, since no time is taken yet.
        let checked = worker::isolate_each(None, &trials, |trial| self.check(trial));
        let mut later = Vec::new();
        let mut promising = Vec::new();
        for ((flag, trial), checked) in batch.into_iter().zip(trials).zip(checked) {
            let is_late = Instant::now() > deadline && !self.tried.is_empty();
            if is_late || interrupt::is_pending() {
                later.push(flag);
                continue;
            }
            let (peak, fault) = checked.unwrap_or_else(|error| (None, Some(failure(&error))));
            self.peaks.extend(peak.map(|peak| (flag.to_string(), peak)));
            if let Some(fault) = fault {
                self.reject(flag, &fault);
                continue;
            }
            if is_known_to_miscompile(&flag) {
                self.reject(flag, "is known to miscompile loops");
                continue;
            }
            match trial.time(self.best_ms) {
                Ok(ms) if self.best_ms / ms > PROMISING => promising.push((ms, flag, trial)),
                Ok(ms) => self.record(&flag, Some(ms), "no gain"),
                Err(_) if interrupt::is_pending() => later.push(flag),
                Err(error) => self.reject(flag, &failure(&error)),
            }
        }
        promising.sort_by(|a, b| a.0.total_cmp(&b.0));
        let before = self.best.clone();
        for (rank, (ms, flag, trial)) in promising.into_iter().enumerate() {
            // After a gain, the others were compiled on top of what is no longer the best.
            if self.best != before || rank > 0 && Instant::now() > deadline {
                later.push(flag);
                continue;
            }
            match self.consider(&flag, &trial, ms) {
                Ok(None) => self.record(&flag, Some(self.best_ms), "kept"),
                Ok(Some(objection)) => self.record(&flag, Some(ms), &objection),
                Err(_) if interrupt::is_pending() => later.push(flag),
                Err(error) => self.record(&flag, Some(ms), &failure(&error)),
            }
        }
        later
    }

    /// A candidate's peak, and what is wrong with its results.
    fn check(&self, trial: &Trial<'_>) -> Result<(Option<u64>, Option<String>)> {
        let outcome = trial.run(0, 1)?;
        let results = probes::all_arrays(&outcome);
        let fault = match probes::difference(&results, &self.results, self.tolerance) {
            Some(difference) => Some(difference.to_owned()),
            // Processes take turns on a card, which makes a long loop crawl.
            None if trial.device.is_nvidia() => None,
            None => self.quick_probes.fault(trial)?,
        };
        Ok((outcome.stages[0].memory_bytes, fault))
    }

    /// Keeps the candidate, or gives the reason against it.
    fn consider(&mut self, flag: &XlaFlag, trial: &Trial<'a>, ms: f64) -> Result<Option<String>> {
        let best = self.base.with_flags(&self.best);
        let ratio = Ratio::measure(
            [trial, &best],
            [ms, self.best_ms],
            Rounds::for_candidate(self.best_ms / ms),
        )?;
        if ratio.ratio < PROMISING || ratio.least_round < 1.0 {
            self.best_ms = ratio.medians_ms[1];
            return Ok(Some("no gain".to_owned()));
        }
        if trial.device.is_nvidia()
            && let Some(fault) = self.quick_probes.fault(trial)?
        {
            return Ok(Some(fault));
        }
        let probes = match &mut self.thorough_probes {
            Some(probes) => probes,
            unmade => unmade.insert(Probes::thorough(&self.base, self.tolerance)?),
        };
        if let Some(fault) = probes.fault(trial)? {
            return Ok(Some(fault));
        }
        (self.best, self.best_ms) = (self.best_with(flag), ratio.medians_ms[0]);
        self.best_peak_bytes = self.peak_of(flag);
        let factors = [
            ratio.ratio,
            ratio.least_round,
            ratio.ratio * ratio.ratio / ratio.least_round,
        ];
        self.gain = std::array::from_fn(|at| self.gain[at] * factors[at]);
        Ok(None)
    }

    fn peak_of(&self, flag: &XlaFlag) -> Option<u64> {
        self.peaks.get(&flag.to_string()).copied()
    }

    fn reject(&mut self, flag: XlaFlag, outcome: &str) {
        self.record(&flag, None, outcome);
        self.broken.push(flag);
    }

    fn record(&mut self, flag: &XlaFlag, ms: Option<f64>, outcome: &str) {
        let peak_bytes = self.peak_of(flag);
        let time = ms.map(|ms| format!("{}, ", show_ms(ms)));
        let peak = peak_bytes.map(|bytes| format!("peak {}, ", Size(bytes)));
        worker::note(format!(
            "{:>3}. {flag}: {}{}{outcome}; the best is {}",
            self.numbered_from + self.tried.len() + 1,
            time.unwrap_or_default(),
            peak.unwrap_or_default(),
            show_ms(self.best_ms)
        ));
        self.tried.push(Attempt {
            flag: flag.to_string(),
            ms,
            peak_bytes,
            outcome: outcome.to_owned(),
        });
    }
}

fn failure(error: &Error) -> String {
    format!("fails ({})", clip(first_line(error), 120))
}

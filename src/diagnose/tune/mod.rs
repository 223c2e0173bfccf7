//! Searches a compiler's flags for a faster executable with the same results.
//!
//! The search is greedy: candidates are compiled side by side on top of the best flags so far, and
//! then timed one at a time. A gain counts only once fresh processes have confirmed it.

mod candidates;
mod file;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::compare::{Ratio, Rounds, Verdict};
use super::trial::{Trial, median_ms};
use crate::backends::XlaFlag;
use crate::exec::timing::show_ms;
use crate::support::error::{Result, clip};
use crate::support::{files, interrupt};
use crate::tensor::{self, Scalar, Tensor, Tolerance};
use crate::worker;
use candidates::Defaults;
pub use file::{read_flags, typed_value, write_flags};

/// A candidate that seems this much faster is timed again, beside the best so far.
const PROMISING: f64 = 1.03;
const CONFIRMING_ROUNDS: usize = 6;
const AUTOTUNING: &str = "xla_gpu_per_fusion_autotune_cache_dir";

/// The field names are those of `tune --json`.
#[derive(Serialize)]
pub struct Tuning {
    /// Empty when no gain was confirmed.
    #[serde(serialize_with = "as_text")]
    pub flags: Vec<XlaFlag>,
    pub speedup: f64,
    pub speedup_interval: [f64; 2],
    pub baseline_ms: f64,
    pub tuned_ms: f64,
    pub device: String,
    pub plugin: String,
    /// Ctrl-C came, so the figures are the search's own, without a last comparison.
    pub interrupted: bool,
    pub tried: Vec<Attempt>,
    pub untried: usize,
}

#[derive(Serialize)]
pub struct Attempt {
    pub flag: String,
    pub ms: Option<f64>,
    pub outcome: String,
}

fn as_text<S: serde::Serializer>(flags: &[XlaFlag], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(flags.iter().map(XlaFlag::to_string))
}

struct Search<'a> {
    /// With the base compilation's autotuning, so that candidates compile faster and differ only by
    /// their flags.
    base: Trial<'a>,
    tolerance: Tolerance,
    results: Vec<Tensor>,
    /// Inputs with a NaN planted in them, and the base's results on those, once they are needed.
    poisoned: Vec<(Vec<Tensor>, Vec<Tensor>)>,
    best: Vec<XlaFlag>,
    best_ms: f64,
    /// The product of the gains so far, and of the ends of their intervals.
    gain: [f64; 3],
    /// Those of the last batch that failed or changed the results.
    broken: Vec<XlaFlag>,
    tried: Vec<Attempt>,
}

pub fn tune(trial: &Trial<'_>, tolerance: Tolerance, budget: Duration) -> Result<Tuning> {
    let start = Instant::now();
    let cache = files::scratch_folder()?;
    let autotuning = files::scratch_folder()?;
    let compiler = trial.compiling(|compilation| Ok(compilation.compiler().clone()))?;
    let mut base = trial.cached_in(cache.path());
    if compiler.is_gpu && compiler.schema.option(AUTOTUNING).is_some() {
        base = base.with_flags(&[XlaFlag::new(
            AUTOTUNING,
            &autotuning.path().to_string_lossy(),
        )]);
    }
    let (dump, compile_ms) =
        base.compiling(|compilation| compilation.dump(&[("xla_dump_full_hlo_config", "true")]))?;
    let config = crate::exec::own_module(dump.path())
        .and_then(|module| std::fs::read_to_string(module.companion("config.pbtxt")?).ok());
    let first = base.run(1, 1)?;
    super::require_evidence(first.arrays(), tolerance)?;
    let timing = Instant::now();
    let baseline_ms = base.time(median_ms(&first))?;
    let one_timing = timing.elapsed();
    // A flag can make compiling or running take for ever.
    let patience =
        Duration::from_secs(10) + 4 * (Duration::from_secs_f64(compile_ms / 1e3) + one_timing);
    base.options.timeout = base.options.timeout.or(Some(patience));

    let spans_devices = trial.program.outline.grid.devices() > 1;
    let mut pending = VecDeque::from(candidates::list(
        &compiler,
        &Defaults::read(config.as_deref()),
        spans_devices,
    ));
    pending.retain(|flag| {
        trial
            .options
            .build
            .flags
            .iter()
            .all(|given| given.name != flag.name)
    });
    let stage = first.stages[0].clone();
    let mut search = Search {
        base,
        tolerance,
        results: first.results,
        poisoned: Vec::new(),
        best: Vec::new(),
        best_ms: baseline_ms,
        gain: [1.0; 3],
        broken: Vec::new(),
        tried: Vec::new(),
    };
    // Compiling takes several cores of its own on a GPU.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let side_by_side = (if compiler.is_gpu { cores / 4 } else { cores }).clamp(1, 8);
    let confirming = one_timing * 2 * CONFIRMING_ROUNDS as u32;
    let deadline = start + budget.saturating_sub(confirming).max(budget / 2);
    while !pending.is_empty() && Instant::now() < deadline && !interrupt::is_pending() {
        let batch: Vec<XlaFlag> = pending.drain(..side_by_side.min(pending.len())).collect();
        search
            .try_batch(batch, deadline)
            .into_iter()
            .rev()
            .for_each(|flag| pending.push_front(flag));
        candidates::reorder(
            &mut pending,
            &search.best,
            &std::mem::take(&mut search.broken),
        );
    }

    let [speedup, low, high] = search.gain;
    let mut tuning = Tuning {
        flags: search.best.clone(),
        speedup,
        speedup_interval: [low, high],
        baseline_ms,
        tuned_ms: search.best_ms,
        device: stage.hardware,
        plugin: stage.plugin,
        interrupted: false,
        tried: std::mem::take(&mut search.tried),
        untried: pending.len(),
    };
    if !tuning.flags.is_empty() && !interrupt::is_pending() {
        let rounds = Rounds {
            fewest: CONFIRMING_ROUNDS,
            most: 3 * CONFIRMING_ROUNDS,
            budget: budget.saturating_sub(start.elapsed()),
        };
        match Ratio::measure(
            [&search.base.with_flags(&search.best), &search.base],
            [search.best_ms, baseline_ms],
            rounds,
        ) {
            Ok(ratio) => tuning.confirm(ratio),
            Err(_) if interrupt::is_pending() => {}
            Err(error) => return Err(error),
        }
    }
    tuning.interrupted = interrupt::is_pending();
    Ok(tuning)
}

impl Tuning {
    /// `ratio` is of the base's time over the winner's.
    fn confirm(&mut self, ratio: Ratio) {
        [self.tuned_ms, self.baseline_ms] = ratio.medians_ms;
        (self.speedup, self.speedup_interval) = (ratio.ratio, ratio.ratio_interval);
        if ratio.verdict() != Verdict::Slower {
            (self.flags, self.tuned_ms) = (Vec::new(), self.baseline_ms);
            (self.speedup, self.speedup_interval) = (1.0, [1.0; 2]);
        }
    }
}

impl<'a> Search<'a> {
    fn best_with(&self, flag: &XlaFlag) -> Vec<XlaFlag> {
        self.best
            .iter()
            .filter(|other| other.name != flag.name)
            .chain([flag])
            .cloned()
            .collect()
    }

    /// Gives the candidates that are still to be tried.
    fn try_batch(&mut self, batch: Vec<XlaFlag>, deadline: Instant) -> Vec<XlaFlag> {
        let trials: Vec<Trial<'a>> = batch
            .iter()
            .map(|flag| self.base.with_flags(&self.best_with(flag)))
            .collect();
        // Running them too would disturb nothing, since no time is taken yet.
        let firsts = worker::isolate_each(None, &trials, |trial| {
            let outcome = trial.run(0, 1)?;
            Ok(tensor::first_difference(
                &outcome.results,
                &self.results,
                self.tolerance,
            ))
        });
        let mut later = Vec::new();
        let mut promising = Vec::new();
        for ((flag, trial), first) in batch.into_iter().zip(trials).zip(firsts) {
            if Instant::now() > deadline || interrupt::is_pending() {
                later.push(flag);
                continue;
            }
            match first.and_then(|difference| {
                difference.map_or_else(|| trial.time(self.best_ms).map(Some), |_| Ok(None))
            }) {
                Ok(Some(ms)) if self.best_ms / ms > PROMISING => promising.push((ms, flag, trial)),
                Ok(Some(ms)) => self.record(&flag, Some(ms), "no gain"),
                Ok(None) => self.reject(flag, "changes the results"),
                Err(_) if interrupt::is_pending() => later.push(flag),
                Err(error) => {
                    let cause = error.message().lines().next().unwrap_or_default();
                    self.reject(flag, &format!("fails ({})", clip(cause, 120)));
                }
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
            let outcome = self.consider(&flag, &trial, ms);
            let ms = if self.best == before {
                ms
            } else {
                self.best_ms
            };
            self.record(
                &flag,
                Some(ms),
                outcome.unwrap_or("could not be timed again"),
            );
        }
        later
    }

    fn consider(&mut self, flag: &XlaFlag, trial: &Trial<'a>, ms: f64) -> Result<&'static str> {
        /// No drift between processes comes near this.
        const OBVIOUS: f64 = 1.4;
        let best = self.base.with_flags(&self.best);
        let count = if self.best_ms / ms > OBVIOUS { 1 } else { 3 };
        let ratio = Ratio::measure(
            [trial, &best],
            [ms, self.best_ms],
            Rounds {
                fewest: count,
                most: count,
                budget: Duration::ZERO,
            },
        )?;
        if ratio.ratio < PROMISING || ratio.least_round < 1.0 {
            self.best_ms = ratio.medians_ms[1];
            return Ok("no gain");
        }
        if !self.keeps_nans(trial)? {
            return Ok("loses or makes NaNs");
        }
        (self.best, self.best_ms) = (self.best_with(flag), ratio.medians_ms[0]);
        let factors = [
            ratio.ratio,
            ratio.least_round,
            ratio.ratio * ratio.ratio / ratio.least_round,
        ];
        self.gain = std::array::from_fn(|at| self.gain[at] * factors[at]);
        Ok("kept")
    }

    /// Ordinary inputs have no NaN to lose, so one is planted in the first float array, and then in
    /// the last.
    fn keeps_nans(&mut self, trial: &Trial<'a>) -> Result<bool> {
        let results = |trial: &Trial<'_>, arguments: &[Tensor]| {
            Ok(Trial {
                arguments,
                ..trial.clone()
            }
            .run(0, 1)?
            .results)
        };
        if self.poisoned.is_empty() {
            let all = self.base.arguments;
            let floats: Vec<usize> = (0..all.len())
                .filter(|&at| all[at].element().is_float() && all[at].count() > 0)
                .collect();
            for &at in floats
                .first()
                .into_iter()
                .chain(floats.iter().skip(1).next_back())
            {
                let mut arguments = all.to_vec();
                arguments[at] = with_a_nan(&all[at])?;
                let wanted: Result<Vec<Tensor>> = results(&self.base, &arguments);
                self.poisoned.push((arguments, wanted?));
            }
        }
        for (arguments, wanted) in &self.poisoned {
            if tensor::first_difference(&results(trial, arguments)?, wanted, self.tolerance)
                .is_some()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn reject(&mut self, flag: XlaFlag, outcome: &str) {
        self.record(&flag, None, outcome);
        self.broken.push(flag);
    }

    fn record(&mut self, flag: &XlaFlag, ms: Option<f64>, outcome: &str) {
        let time = ms
            .map(|ms| format!("{}, ", show_ms(ms)))
            .unwrap_or_default();
        worker::note(format!(
            "{:>3}. {flag}: {time}{outcome}; the best is {}",
            self.tried.len() + 1,
            show_ms(self.best_ms)
        ));
        self.tried.push(Attempt {
            flag: flag.to_string(),
            ms,
            outcome: outcome.to_owned(),
        });
    }
}

fn with_a_nan(array: &Tensor) -> Result<Tensor> {
    let Ok(nan) = Tensor::from_scalars(array.element(), &[], &[Scalar::Float(f64::NAN)]) else {
        return Ok(array.clone());
    };
    let mut bytes = array.bytes().to_vec();
    bytes[..nan.bytes().len()].copy_from_slice(nan.bytes());
    Tensor::from_bytes(array.element(), array.dims(), &bytes)
}

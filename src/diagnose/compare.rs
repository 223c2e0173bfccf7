//! Two trials on the same inputs: whether they agree, and how their costs compare.
//!
//! Invariant: one process gives one figure. Executions within a process share its luck with memory
//! and clocks, so only the spread between processes tells how sure a ratio is.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::trial::{Trial, median_ms};
use super::{pairing, profile, require_evidence};
use crate::analysis::origin::Provenance;
use crate::exec::Outcome;
use crate::support::error::{Error, Result};
use crate::support::interrupt;
use crate::tensor::{self, Tolerance};
use crate::worker::{self, Event};

/// A ratio closer to 1 than this is no difference that anyone acts on.
const LEAST_EFFECT: f64 = 1.02;

/// No drift between processes comes near this gain.
pub(super) const OBVIOUS_GAIN: f64 = 1.4;

/// How long rounds go on.
#[derive(Clone, Copy)]
pub struct Rounds {
    pub fewest: usize,
    pub most: usize,
    pub budget: Duration,
}

impl Rounds {
    /// The few in which a search checks a candidate that seems `gain` times as fast as its best.
    pub(super) fn for_candidate(gain: f64) -> Self {
        let count = if gain > OBVIOUS_GAIN { 1 } else { 3 };
        Self::new(Some(count), Duration::ZERO)
    }

    /// Exactly `count` rounds, or else until the ratio is sure or the budget is spent.
    pub fn new(count: Option<usize>, budget: Duration) -> Self {
        Self {
            fewest: count.unwrap_or(6),
            most: count.unwrap_or(40),
            budget,
        }
    }
}

/// The new time over the old.
#[derive(Clone, Copy, Serialize)]
pub struct Ratio {
    pub ratio: f64,
    /// At 99%, over the rounds.
    pub ratio_interval: [f64; 2],
    pub rounds: usize,
    #[serde(skip)]
    pub medians_ms: [f64; 2],
    /// The lowest ratio of any round.
    #[serde(skip)]
    pub least_round: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Faster,
    Slower,
    NoDifference,
}

impl Ratio {
    /// `rough_ms` has about what an execution of each takes.
    pub fn measure(trials: [&Trial<'_>; 2], rough_ms: [f64; 2], rounds: Rounds) -> Result<Self> {
        /// No more rounds are run once the interval's ends are this close.
        const NARROW: f64 = 1.05;
        let start = Instant::now();
        let mut times: Vec<[f64; 2]> = Vec::new();
        loop {
            let mut round = [0.0; 2];
            // Each goes first in turn, so that a drift of the machine favours neither.
            for side in if times.len().is_multiple_of(2) {
                [0, 1]
            } else {
                [1, 0]
            } {
                round[side] = match trials[side].time(rough_ms[side]) {
                    Err(_) if interrupt::is_pending() && times.len() > 1 => {
                        return Ok(Self::of(&times));
                    }
                    outcome => outcome?,
                };
            }
            times.push(round);
            worker::tell(&Event::Progress {
                done: times.len() as u64,
                total: rounds.most as u64,
            });
            let ratio = Self::of(&times);
            let [low, high] = ratio.ratio_interval;
            // A ratio far from 1 needs a less narrow interval to be sure.
            let is_narrow = (high / low).ln() < NARROW.ln().max(ratio.ratio.ln().abs() / 2.0);
            if times.len() >= rounds.most
                || times.len() >= rounds.fewest && (is_narrow || start.elapsed() > rounds.budget)
            {
                return Ok(ratio);
            }
        }
    }

    /// Student's interval over the rounds' logarithms, without the highest and the lowest fifth:
    /// one disturbed process must not hide a difference.
    fn of(times: &[[f64; 2]]) -> Self {
        let mut logs: Vec<f64> = times.iter().map(|[old, new]| (new / old).ln()).collect();
        logs.sort_by(f64::total_cmp);
        let count = logs.len();
        let kept = &logs[count / 5..count - count / 5];
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        // Yuen's error of a trimmed mean comes from the values clamped to those that are kept.
        let clamped: Vec<f64> = logs
            .iter()
            .map(|log| log.max(kept[0]).min(kept[kept.len() - 1]))
            .collect();
        let centre = mean(&clamped);
        let squares: f64 = clamped.iter().map(|log| (log - centre).powi(2)).sum();
        let freedom = kept.len().saturating_sub(1).max(1);
        let reach = student_99(freedom) * (squares / (kept.len() * freedom) as f64).sqrt();
        let median = |side: usize| {
            crate::exec::timing::TimeStatistics::of(&Vec::from_iter(
                times.iter().map(|round| round[side]),
            ))
            .median
        };
        // With two or three rounds, Student's interval has no end. No ratio lies so far beyond all
        // of the rounds.
        let beyond = 1.5_f64.ln();
        let ends = [
            (mean(kept) - reach).max(logs[0] - beyond),
            (mean(kept) + reach).min(logs[count - 1] + beyond),
        ];
        Self {
            ratio: mean(kept).exp(),
            ratio_interval: ends.map(f64::exp),
            rounds: count,
            least_round: logs[0].exp(),
            medians_ms: [median(0), median(1)],
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self.ratio_interval {
            [low, _] if low > 1.0 && self.ratio > LEAST_EFFECT => Verdict::Slower,
            [_, high] if high < 1.0 && self.ratio < 1.0 / LEAST_EFFECT => Verdict::Faster,
            _ => Verdict::NoDifference,
        }
    }
}

/// The two-sided 99% point of Student's distribution.
fn student_99(freedom: usize) -> f64 {
    const FIRST: [f64; 6] = [63.66, 9.925, 5.841, 4.604, 4.032, 3.707];
    let n = freedom as f64;
    FIRST
        .get(freedom - 1)
        .copied()
        .unwrap_or(2.576 + 4.917 / n + 10.7 / (n * n))
}

/// The field names are those of `compare --json`.
#[derive(Serialize)]
pub struct Comparison {
    pub results_agree: bool,
    /// The first result that differs, and how.
    pub difference: Option<String>,
    #[serde(flatten)]
    pub time: Ratio,
    pub verdict: Verdict,
    /// Of one compilation each.
    pub compile_ratio: f64,
    pub memory_ratio: Option<f64>,
    pub old: Costs,
    pub new: Costs,
    /// Where the times differ, the most first. Empty unless the verdict is a difference.
    pub instructions: Vec<Shift>,
}

impl Comparison {
    /// Fails when the results differ, or when the whole interval lies above `max_ratio`.
    pub fn check(&self, max_ratio: Option<f64>) -> Result<()> {
        let mut failures = Vec::new();
        if let Some(how) = &self.difference {
            let error = Error::input(format!("the results differ: {how}"));
            failures.push(error.with_code("compare::mismatch").with_help(
                "--rtol and --atol set the tolerance; `xlatool bisect` names the pass, flag or \
                 release",
            ));
        }
        if let Some(limit) = max_ratio
            && self.time.ratio_interval[0] > limit
        {
            let message = format!(
                "the new side takes {:.2} times as long, and --max-ratio is {limit}",
                self.time.ratio
            );
            failures.push(Error::input(message).with_code("compare::regression"));
        }
        Error::all(failures)
    }
}

#[derive(Serialize)]
pub struct Costs {
    pub module: String,
    pub device: String,
    pub plugin: String,
    pub flags: Vec<String>,
    pub execute_ms: f64,
    pub compile_ms: f64,
    /// Arguments, results and temporaries on one device.
    pub memory_bytes: Option<u64>,
}

/// The instructions of one source line, or else of one op, on both sides. Their names do not carry
/// over between them.
#[derive(Default, Serialize)]
pub struct Shift {
    /// The source of the new side's slowest instruction, if it has any.
    #[serde(flatten)]
    pub provenance: Provenance,
    pub old_ms: f64,
    pub new_ms: f64,
    /// The slowest first.
    pub old_instructions: Vec<String>,
    pub new_instructions: Vec<String>,
}

pub fn compare(
    trials: [&Trial<'_>; 2],
    tolerance: Tolerance,
    rounds: Rounds,
    explains: bool,
) -> Result<Comparison> {
    let caches = [
        crate::support::files::scratch_folder()?,
        crate::support::files::scratch_folder()?,
    ];
    let trials = [0, 1].map(|side| trials[side].cached_in(caches[side].path()));
    let first_run = |side: usize| {
        trials[side]
            .run(1, 1)
            .map_err(|error| error.context(["the old side", "the new side"][side]))
    };
    let first: [Outcome; 2] = [first_run(0)?, first_run(1)?];
    let results = Vec::from_iter(first[1].arrays().map(|(_, array)| array.clone()));
    let wanted = pairing::counterparts(&first[0], &first[1]);
    let difference = tensor::first_difference(&results, &wanted, tolerance);
    // A NaN that the script itself made is a result like any other.
    let made_nan = trials[0]
        .program
        .recorded_call()
        .is_some_and(|call| call.made.is_some());
    if difference.is_none() && !made_nan {
        require_evidence(first[1].arrays(), tolerance)?;
    }
    let time = Ratio::measure(trials.each_ref(), first.each_ref().map(median_ms), rounds)?;
    let [old, new] = [0, 1].map(|side| {
        let stage = &first[side].stages[0];
        Costs {
            module: trials[side].program.source.name().to_owned(),
            device: stage.device.clone(),
            plugin: stage.plugin.clone(),
            flags: trials[side]
                .options
                .build
                .flags
                .iter()
                .map(ToString::to_string)
                .collect(),
            execute_ms: time.medians_ms[side],
            compile_ms: stage.timing.compile_ms,
            memory_bytes: stage.memory_bytes,
        }
    });
    let verdict = time.verdict();
    let unexplained = |error: Error| {
        worker::note(format!(
            "note: there is no profile to explain the difference: {}",
            error.message()
        ));
        Vec::new()
    };
    let is_explained = explains && verdict != Verdict::NoDifference;
    Ok(Comparison {
        results_agree: difference.is_none(),
        difference,
        time,
        verdict,
        compile_ratio: new.compile_ms / old.compile_ms,
        memory_ratio: new
            .memory_bytes
            .zip(old.memory_bytes)
            .map(|(new, old)| new as f64 / old.max(1) as f64),
        old,
        new,
        instructions: if is_explained {
            shifts(&trials).unwrap_or_else(unexplained)
        } else {
            Vec::new()
        },
    })
}

fn shifts(trials: &[Trial<'_>; 2]) -> Result<Vec<Shift>> {
    const EXECUTIONS: usize = 5;
    let profiles = [
        profile::take(&trials[0], EXECUTIONS)?,
        profile::take(&trials[1], EXECUTIONS)?,
    ];
    let lines = profiles.each_ref().map(|profile| {
        let rows = profile.instructions.iter();
        BTreeSet::from_iter(rows.filter_map(|row| row.provenance.source.as_deref()))
    });
    let mut shifts: BTreeMap<&str, Shift> = BTreeMap::new();
    for (side, profile) in profiles.iter().enumerate().rev() {
        for row in &profile.instructions {
            // An edit moves lines. Those that one side lacks can only be matched by their ops.
            let line = row.provenance.source.as_deref();
            let shared = line.filter(|line| lines[1 - side].contains(line));
            let shift = shifts
                .entry(shared.unwrap_or(&row.op))
                .or_insert_with(|| Shift {
                    provenance: row.provenance.clone(),
                    ..Shift::default()
                });
            let (ms, names) = match side {
                0 => (&mut shift.old_ms, &mut shift.old_instructions),
                _ => (&mut shift.new_ms, &mut shift.new_instructions),
            };
            *ms += row.ms;
            names.push(row.instruction.clone());
        }
    }
    let mut shifts: Vec<Shift> = shifts.into_values().collect();
    let size = |shift: &Shift| (shift.new_ms - shift.old_ms).abs();
    shifts.sort_by(|a, b| size(b).total_cmp(&size(a)));
    Ok(shifts)
}

#[test]
fn one_disturbed_round_neither_hides_a_difference_nor_makes_one() {
    let verdict = |news: [f64; 8]| Ratio::of(&news.map(|new| [1.0, new])).verdict();
    assert!(verdict([1.2, 1.22, 1.18, 0.5, 1.21, 1.19, 1.2, 1.23]) == Verdict::Slower);
    assert!(verdict([1.0, 1.02, 0.98, 3.0, 1.01, 0.99, 1.0, 1.03]) == Verdict::NoDifference);
    assert!(verdict([0.8, 0.82, 0.78, 0.8, 0.81, 0.79, 0.8, 0.83]) == Verdict::Faster);
}

#[test]
fn two_noisy_rounds_still_show_a_large_difference() {
    let ratio = Ratio::of(&[[1.0, 40.0], [1.0, 90.0]]);
    assert!(ratio.verdict() == Verdict::Slower && ratio.ratio_interval[0] > 20.0);
}

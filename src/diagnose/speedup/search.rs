//! The greedy search over rewrites. Each is tried on top of those that were kept, and is kept only
//! if its results are right and fresh processes confirm a gain.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::accuracy::Checker;
use super::candidate::{Rewriter, Step};
use super::report::{Attempt, Kept};
use crate::diagnose::compare::{OBVIOUS_GAIN, Ratio, Rounds};
use crate::diagnose::trial::{Trial, first_line, median_ms};
use crate::exec::timing::show_ms;
use crate::exec::{Outcome, Program};
use crate::passes::rewrites::{Site, places};
use crate::support::error::{Result, clip};
use crate::support::interrupt;
use crate::worker;

/// A smaller gain is not worth a program that differs from the user's.
const LEAST_GAIN: f64 = 1.03;

/// The fastest program so far.
pub(super) struct Best {
    /// `None` is the original.
    pub program: Option<Program>,
    pub first: Outcome,
    pub ms: f64,
    /// What it took to make, compile and run it once.
    pub cost: Duration,
    pub kept: Vec<Kept>,
    pub steps: Vec<Step>,
}

impl Best {
    pub fn trial<'a>(&'a self, original: &Trial<'a>) -> Trial<'a> {
        let program = self.program.as_ref().unwrap_or(original.program);
        Trial {
            program,
            ..original.clone()
        }
    }
}

pub(super) struct Search<'a> {
    pub original: &'a Trial<'a>,
    pub rewriter: &'a Rewriter<'a>,
    pub judge: Checker<'a>,
    pub best: Best,
    pub tried: Vec<Attempt>,
}

impl Search<'_> {
    /// Gives how many steps the time did not suffice for.
    pub fn run(&mut self, steps: Vec<Step>, deadline: Instant) -> usize {
        let (mut pending, mut rejected) = (VecDeque::from(steps), Vec::new());
        let (mut seen, mut untried) = (HashSet::new(), 0);
        while let Some(step) = pending.pop_front() {
            let start = Instant::now();
            let others = self
                .best
                .steps
                .iter()
                .filter(|other| other.rewrite.name != step.rewrite.name);
            let steps: Vec<Step> = others.copied().chain([step]).collect();
            let (module, sites) = self.rewriter.apply(&steps);
            let has_place = sites.iter().any(|site| site.rule == step.rewrite.name);
            if !has_place || !seen.insert(blake3::hash(crate::hlo::text::print(&module).as_bytes()))
            {
                continue;
            }
            if interrupt::is_pending()
                || start + self.best.cost > deadline && !self.tried.is_empty()
            {
                untried += 1;
                continue;
            }
            worker::stage(format!("trying {step}"));
            let made = self.rewriter.program(&module);
            let (ms, outcome) =
                match made.and_then(|program| self.consider(program, steps, &sites, start)) {
                    Ok(verdict) => verdict,
                    Err(_) if interrupt::is_pending() => {
                        untried += 1;
                        continue;
                    }
                    Err(error) => (None, format!("fails ({})", clip(first_line(&error), 160))),
                };
            let time = ms
                .map(|ms| format!("{}, ", show_ms(ms)))
                .unwrap_or_default();
            worker::note(format!(
                "{:>3}. {step}: {time}{outcome}; the best is {}",
                self.tried.len() + 1,
                show_ms(self.best.ms)
            ));
            // What was too small to see may matter once the program is much faster.
            if outcome == "no gain" {
                rejected.push((step, self.best.ms));
            }
            let again = rejected.extract_if(.., |(_, then)| *then > 2.0 * self.best.ms);
            pending.extend(again.map(|(step, _)| step));
            self.tried.push(Attempt {
                change: step.to_string(),
                ms,
                outcome,
            });
        }
        untried
    }

    /// Keeps a candidate or not. Gives its time, and what came of it. The last step is the new one.
    fn consider(
        &mut self,
        program: Program,
        steps: Vec<Step>,
        sites: &[Site],
        start: Instant,
    ) -> Result<(Option<f64>, String)> {
        let trial = Trial {
            program: &program,
            ..self.original.clone()
        };
        let first = trial.run(1, 1)?;
        let cost = start.elapsed();
        if median_ms(&first) > 3.0 * self.best.ms + 5.0 {
            return Ok((Some(median_ms(&first)), "slower".to_owned()));
        }
        let ms = trial.time(median_ms(&first))?;
        // A shared CPU drifts by more than most gains, so only rounds in turn can rule one out there.
        let least = if trial.device.is_nvidia() {
            LEAST_GAIN
        } else {
            1.0 / OBVIOUS_GAIN
        };
        if self.best.ms / ms < least {
            return Ok((Some(ms), "no gain".to_owned()));
        }
        if let Some(objection) = self.judge.objection(&trial, &first)? {
            return Ok((Some(ms), objection));
        }
        let rounds = Rounds::for_candidate(self.best.ms / ms);
        let ratio = Ratio::measure(
            [&trial, &self.best.trial(self.original)],
            [ms, self.best.ms],
            rounds,
        )?;
        if ratio.ratio < LEAST_GAIN || ratio.least_round < 1.0 / LEAST_GAIN {
            self.best.ms = ratio.medians_ms[1];
            return Ok((Some(ratio.medians_ms[0]), "no gain".to_owned()));
        }
        let step = steps[steps.len() - 1];
        let mut kept = std::mem::take(&mut self.best.kept);
        // Another setting of the same rewrite is taken over, with what it had gained.
        let earlier = kept
            .extract_if(.., |each| each.rule == step.rewrite.name)
            .next();
        kept.push(Kept {
            rule: step.rewrite.name,
            setting: step.setting,
            gain: ratio.ratio * earlier.as_ref().map_or(1.0, |earlier| earlier.gain),
            peak_bytes_before: earlier.map_or(self.best.first.stages[0].memory_bytes, |earlier| {
                earlier.peak_bytes_before
            }),
            peak_bytes_after: first.stages[0].memory_bytes,
            changes_nan_spread: false,
            places: Vec::new(),
        });
        for each in &mut kept {
            each.places = places(
                &self.rewriter.prepared,
                sites.iter().filter(|site| site.rule == each.rule),
            );
            each.changes_nan_spread = each.places.iter().any(|place| place.changes_nan_spread);
        }
        let ms = ratio.medians_ms[0];
        self.best = Best {
            program: Some(program),
            first,
            ms,
            cost,
            kept,
            steps,
        };
        Ok((Some(ms), "kept".to_owned()))
    }
}

//! What a bisection asks of each candidate.

use std::path::Path;
use std::time::Duration;

use super::{Finding, command};
use crate::diagnose::expected::Expected;
use crate::diagnose::trial::{Trial, first_line, median_ms};
use crate::diagnose::{Reference, require_evidence};
use crate::exec::Outcome;
use crate::exec::timing::{TimeStatistics, show_ms};
use crate::support::error::{Error, Fault, Result};
use crate::support::settings::Size;
use crate::tensor::{self, Tensor, Tolerance};
use crate::worker;

pub enum Check<'a> {
    Results(Wanted<'a>, Tolerance),
    /// It compiles and runs.
    Runs,
    ExecutesWithinMs(f64),
    CompilesWithinMs(f64),
    /// The peak that `xlatool memory` gives.
    FitsIn(Size),
    /// A shell command exits with 0. It gets the module's path.
    Command(&'a str, &'a Path),
}

pub enum Wanted<'a> {
    Expected(Expected<'a>),
    Reference(Vec<Tensor>),
}

impl Check<'_> {
    /// `hang_fails` says that the trial's time limit is the user's own, and so part of the check.
    pub(super) fn judge(&self, trial: &Trial<'_>, hang_fails: bool) -> Result<Finding> {
        let within = |limit: f64, ms: f64| Finding::judged(ms <= limit, show_ms(ms));
        let finding = match self {
            Self::Command(command, module) => {
                const LATE: &str = "it ran out of time";
                return Ok(match command::judge(command, module, trial)? {
                    Some(finding) => finding,
                    None if hang_fails => Finding::failed(LATE, LATE.to_owned()),
                    None => Finding::skipped(LATE),
                });
            }
            Self::Results(wanted, tolerance) => match trial.run(0, 1) {
                Ok(outcome) => return wanted.judge(&outcome, *tolerance),
                Err(error) => Err(error),
            },
            Self::Runs => trial.run(0, 1).map(|_| Finding::judged(true, "")),
            Self::ExecutesWithinMs(limit) => {
                execution_ms(trial, *limit).map(|ms| within(*limit, ms))
            }
            Self::CompilesWithinMs(limit) => {
                let compile = |_| trial.compiling(|compiler| Ok(compiler.report()?.compile_ms));
                steady_ms(*limit, 0.0, compile).map(|ms| within(*limit, ms))
            }
            Self::FitsIn(limit) => trial.compiling(|compilation| {
                let peak = compilation.memory()?.peak_bytes;
                Ok(Finding::judged(peak <= limit.0, Size(peak).to_string()))
            }),
        };
        finding.or_else(|error| self.judge_error(error, trial, hang_fails))
    }

    fn judge_error(&self, error: Error, trial: &Trial<'_>, hang_fails: bool) -> Result<Finding> {
        if error.fault() == Fault::Usage || error.code() == Some(worker::INTERRUPTED) {
            return Err(error);
        }
        let detail = first_line(&error);
        let is_late = error.code() == Some(worker::TIMEOUT);
        // What is cut off long after the limit has exceeded it.
        let overran = |stage: &str| {
            is_late && detail.contains(stage) && trial.options.timeout >= Some(self.allowance())
        };
        Ok(match self {
            Self::Runs if is_late && !hang_fails => Finding::skipped(detail),
            Self::Runs if error.fault() != Fault::Environment => Finding::of_error(&error),
            Self::ExecutesWithinMs(_) if overran("while running") => Finding::judged(false, detail),
            Self::CompilesWithinMs(_) if overran("while compiling") => {
                Finding::judged(false, detail)
            }
            _ => Finding::skipped(detail),
        })
    }

    /// The time that a candidate needs to show that it is above the check's limit.
    pub(super) fn allowance(&self) -> Duration {
        let ms = match self {
            // Warming up and timing take several executions.
            Self::ExecutesWithinMs(limit) => 5.0 * limit,
            Self::CompilesWithinMs(limit) => 2.0 * limit,
            _ => 0.0,
        };
        Duration::try_from_secs_f64(ms / 1e3).unwrap_or(Duration::MAX)
    }
}

impl Wanted<'_> {
    pub fn of_reference(trial: &Trial<'_>, reference: &Reference) -> Result<Self> {
        let outcome = reference.run(
            std::slice::from_ref(trial.program),
            std::slice::from_ref(&trial.device),
            trial.arguments,
            &trial.options,
        )?;
        Ok(Self::Reference(outcome.results))
    }

    fn judge(&self, outcome: &Outcome, tolerance: Tolerance) -> Result<Finding> {
        let arrays: Vec<_> = outcome.arrays().collect();
        let wanted = match self {
            Self::Reference(results) => results.iter().cloned().enumerate().collect(),
            Self::Expected(expected) => expected.arrays(&arrays)?,
        };
        for (index, want) in wanted {
            let (name, got) = arrays[index];
            let comparison = tensor::compare(got, &want, tolerance)?;
            if !comparison.agrees() {
                return Ok(Finding::judged(false, format!("{name}: {comparison}")));
            }
        }
        if let Self::Reference(_) = self {
            require_evidence(arrays, tolerance)?;
        }
        Ok(Finding::judged(true, ""))
    }
}

fn execution_ms(trial: &Trial<'_>, limit_ms: f64) -> Result<f64> {
    let cache = crate::support::files::scratch_folder()?;
    let trial = trial.cached_in(cache.path());
    let rough_ms = median_ms(&trial.run(1, 1)?);
    steady_ms(limit_ms, rough_ms, |rough_ms| trial.time(rough_ms))
}

/// Close to the limit, one process cannot tell, so the median of several decides. `measure` is told
/// about what it will find.
fn steady_ms(limit_ms: f64, rough_ms: f64, measure: impl Fn(f64) -> Result<f64>) -> Result<f64> {
    const CLOSE: f64 = 1.25;
    const PROCESSES: usize = 5;
    let mut times = vec![measure(rough_ms)?];
    while times.len() < PROCESSES && (limit_ms / CLOSE..limit_ms * CLOSE).contains(&times[0]) {
        times.push(measure(times[0])?);
    }
    Ok(TimeStatistics::of(&times).median)
}

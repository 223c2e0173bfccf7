//! Judges the candidates of one bisection: each within a time limit, and against the same failure.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Check, Finding};
use crate::diagnose::trial::{Trial, patience};
use crate::support::error::Result;
use crate::worker;

/// The limit of the first candidate, whose time then gives that of the others.
const FIRST_LIMIT: Duration = Duration::from_secs(600);

#[derive(Serialize)]
pub struct Step {
    pub candidate: String,
    #[serde(flatten)]
    pub finding: Finding,
}

pub struct Checker<'a> {
    pub check: &'a Check<'a>,
    /// No limit of ours is lower than this.
    least_limit: Duration,
    /// How long the first candidate took.
    first_took: Option<Duration>,
    /// The signature of the first failure, which is the one to explain.
    failure: Option<String>,
    /// Over passes, how the module compiles with all of them. A command's exit status does not tell a
    /// candidate that lacks a needed pass from one that has the fault.
    base_compilation: Option<Finding>,
    pub steps: Vec<Step>,
}

impl<'a> Checker<'a> {
    pub fn new(check: &'a Check<'a>, least_limit: Duration) -> Self {
        Self {
            check,
            least_limit,
            first_took: None,
            failure: None,
            base_compilation: None,
            steps: Vec::new(),
        }
    }

    /// The trial with the user's time limit, else with ours.
    pub fn limited<'t>(&self, trial: &Trial<'t>) -> Trial<'t> {
        let usual = match (self.first_took, self.check) {
            // A compilation that takes too long need not be waited for.
            (_, Check::CompilesWithinMs(_)) => patience(Duration::ZERO),
            (Some(took), _) => patience(took),
            (None, _) => FIRST_LIMIT,
        };
        let ours = usual
            .max(self.least_limit)
            .saturating_add(self.check.allowance());
        let mut trial = trial.clone();
        let whole_seconds = Duration::from_secs(ours.as_secs());
        trial.options.timeout.get_or_insert(whole_seconds);
        trial
    }

    /// From now on, a candidate that fails counts only if it compiles as `base` does.
    pub fn require_compiling_like(&mut self, base: &Trial<'_>) {
        self.base_compilation = Some(compilation(&self.limited(base)));
    }

    /// Shows the finding, and records it as a step.
    pub fn step(&mut self, candidate: String, trial: &Trial<'_>) -> Result<Finding> {
        let finding = self.find(trial)?;
        let number = self.steps.len() + 1;
        worker::note(format!("{number:>3}. {candidate}: {finding}"));
        self.steps.push(Step {
            candidate,
            finding: finding.clone(),
        });
        Ok(finding)
    }

    pub fn find(&mut self, trial: &Trial<'_>) -> Result<Finding> {
        let hang_fails = trial.options.timeout.is_some();
        let trial = self.limited(trial);
        let start = Instant::now();
        let finding = self.check.judge(&trial, hang_fails)?;
        self.first_took.get_or_insert(start.elapsed());
        let Some(signature) = &finding.signature else {
            return Ok(finding);
        };
        if let Some(base) = &self.base_compilation {
            let own = compilation(&trial);
            if own.signature != base.signature {
                return Ok(Finding::skipped(format!("another failure: {}", own.detail)));
            }
        }
        if self.failure.get_or_insert_with(|| signature.clone()) != signature {
            let detail = format!("another failure: {}", finding.detail);
            return Ok(Finding::skipped(detail));
        }
        Ok(finding)
    }
}

fn compilation(trial: &Trial<'_>) -> Finding {
    match trial.compiling(|compilation| compilation.report()) {
        Ok(_) => Finding::judged(true, "it compiles"),
        Err(error) => Finding::of_error(&error),
    }
}

//! The answer of a bisection. The field names are those of `bisect --json`.

use serde::Serialize;

use super::judge::Step;
use super::{Finding, command};
use crate::diagnose::trial::Trial;
use crate::support::error::{Error, clip};

#[derive(Serialize)]
pub struct Bisection {
    pub verdict: Verdict,
    pub culprit: Option<String>,
    /// Those that must go with it, since no one of them changes the check alone.
    pub together_with: Vec<String>,
    /// Passes, flags or releases that could not be judged.
    pub skipped: Vec<String>,
    /// Passes that were never left out, since the program needs them to be valid.
    pub kept: Vec<String>,
    /// The two closest trials on which the check differs.
    pub before: Option<Reproduction>,
    pub after: Option<Reproduction>,
    pub steps: Vec<Step>,
    /// Why there is no culprit.
    #[serde(skip)]
    pub failure: Option<Error>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Found,
    /// Every candidate was judged, and none changes the check.
    Unchanged,
    /// The cause may be among candidates that were skipped, or the check comes and goes.
    Unknown,
}

#[derive(Serialize)]
pub struct Reproduction {
    pub device: String,
    pub flags: Vec<String>,
    #[serde(flatten)]
    pub finding: Finding,
    /// What a test's command is run with.
    #[serde(skip)]
    pub variables: Vec<(&'static str, String)>,
}

impl Reproduction {
    pub(super) fn new(trial: &Trial<'_>, finding: Finding) -> Self {
        let all = &trial.options.build.flags;
        let mut flags = Vec::new();
        // Of two flags with one name, the later counts.
        for (at, flag) in all.iter().enumerate() {
            if all[at + 1..].iter().all(|later| later.name != flag.name) {
                flags.push(flag.to_string());
            }
        }
        Self {
            device: trial.device.name(),
            flags,
            finding,
            variables: command::variables(trial),
        }
    }
}

impl Bisection {
    fn without_culprit(verdict: Verdict, failure: Option<Error>) -> Self {
        Self {
            verdict,
            culprit: None,
            together_with: Vec::new(),
            skipped: Vec::new(),
            kept: Vec::new(),
            before: None,
            after: None,
            steps: Vec::new(),
            failure,
        }
    }

    pub(super) fn found(culprits: Vec<String>) -> Self {
        let mut culprits = culprits.into_iter();
        Self {
            culprit: culprits.next(),
            together_with: culprits.collect(),
            ..Self::without_culprit(Verdict::Found, None)
        }
    }

    pub(super) fn unchanged(holds: bool, when: &str, help: &str) -> Self {
        let outcome = if holds { "holds" } else { "fails" };
        let error = Error::input(format!("the check {outcome} {when}"))
            .with_code("bisect::unchanged")
            .with_help(help);
        Self::without_culprit(Verdict::Unchanged, Some(error))
    }

    pub(super) fn unknown(why: &str, help: &str) -> Self {
        let error = Error::input(format!("the cause is unknown: {}", clip(why, 600)))
            .with_code("bisect::unknown")
            .with_help(help);
        Self::without_culprit(Verdict::Unknown, Some(error))
    }
}

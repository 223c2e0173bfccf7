//! Names the pass, the flag or the release that makes a check change.

mod check;
mod releases;
mod search;

use serde::Serialize;

use super::trial::Trial;
use crate::backends::XlaFlag;
use crate::components::Release;
use crate::exec::DISABLED_PASSES;
use crate::support::error::{Error, Result};
use crate::worker;
pub use check::{Check, Finding};

/// The field names are those of `bisect --json`.
#[derive(Serialize)]
pub struct Bisection {
    pub culprit: String,
    /// Those that must go with it, since no one of them changes the check alone.
    pub together_with: Vec<String>,
    /// Candidates that could not be judged. Among releases, the change may lie in one of them.
    pub skipped: Vec<String>,
    /// The two trials that differ only by the culprit.
    pub before: Witness,
    pub after: Witness,
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
pub struct Witness {
    pub device: String,
    pub flags: Vec<String>,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Serialize)]
pub struct Step {
    pub candidate: String,
    #[serde(flatten)]
    pub finding: Finding,
}

pub struct Bisector<'a> {
    base: Trial<'a>,
    check: &'a Check<'a>,
    steps: Vec<Step>,
}

impl<'a> Bisector<'a> {
    pub fn new(base: Trial<'a>, check: &'a Check<'a>) -> Self {
        Self {
            base,
            check,
            steps: Vec::new(),
        }
    }

    /// `None` for a candidate that cannot be judged.
    fn judge(&mut self, candidate: String, trial: &Trial<'_>) -> Result<Option<bool>> {
        let finding = self.check.judge(trial)?;
        worker::note(format!(
            "{:>3}. {candidate}: {finding}",
            self.steps.len() + 1
        ));
        let holds = finding.holds;
        self.steps.push(Step { candidate, finding });
        Ok(holds)
    }

    /// For an end of the search, which must have an answer.
    fn judge_end(&mut self, candidate: &str, trial: &Trial<'_>) -> Result<bool> {
        let holds = self.judge(candidate.to_owned(), trial)?;
        let why = self
            .steps
            .last()
            .map(|step| step.finding.detail.clone())
            .unwrap_or_default();
        holds.ok_or_else(|| {
            Error::input(format!("{candidate}, the check cannot be made: {why}"))
                .with_help("for a module that does not compile or run, use --crash")
        })
    }

    /// Finds the passes without which the check changes.
    pub fn over_passes(mut self) -> Result<Bisection> {
        let base = self.base.clone();
        let holds = self.judge_end("with all passes", &base)?;
        let mut passes = base.compiling(|compilation| Ok(compilation.pass_log()?.names(false)))?;
        // A pass that changes nothing need not be tried. A compilation that fails does not tell.
        if let Ok((_folder, stages)) = base.compiling(|compilation| compilation.stages()) {
            let in_file_name = |name: &str| name.replace(['/', '\\', '[', ']', ' '], "_");
            passes.retain(|name| stages.iter().any(|stage| stage.pass == in_file_name(name)));
        }
        let disabled = base
            .options
            .build
            .flags
            .iter()
            .rfind(|flag| flag.name == DISABLED_PASSES)
            .map(|flag| flag.value.clone());
        let without = |chosen: &[String]| {
            let all: Vec<&str> = disabled.iter().chain(chosen).map(String::as_str).collect();
            base.with_flags(&[XlaFlag::new(DISABLED_PASSES, &all.join(","))])
        };
        let found = search::fewest(&passes, &mut |chosen| {
            Ok(self
                .judge(
                    format!("without {}", brief(chosen, "passes")),
                    &without(chosen),
                )?
                .map(|now| now != holds))
        })?;
        let found = found.ok_or_else(|| unchanged(holds, "whichever passes are left out", "code generation or the runtime may be the cause: try --over flags or --over releases"))?;
        self.confirm([&base, &without(&found)], holds, found, Vec::new())
    }

    /// Finds those of the trial's own flags with which the check changes.
    pub fn over_flags(mut self) -> Result<Bisection> {
        let mut base = self.base.clone();
        let flags: Vec<String> = base
            .options
            .build
            .flags
            .drain(..)
            .map(|flag| flag.to_string())
            .collect();
        if flags.is_empty() {
            return Err(Error::usage("--over flags needs the flags to choose among")
                .with_help("give each with --xla-flag, or all with --flags-from"));
        }
        let with = |chosen: &[String]| {
            base.with_flags(&Vec::from_iter(
                chosen.iter().filter_map(|flag| flag.parse().ok()),
            ))
        };
        let holds = self.judge_end("with no flag", &base)?;
        let found = search::fewest(&flags, &mut |chosen| {
            Ok(self
                .judge(format!("with {}", brief(chosen, "flags")), &with(chosen))?
                .map(|now| now != holds))
        })?;
        let found = found.ok_or_else(|| {
            unchanged(
                holds,
                "with and without these flags",
                "check the tolerance or the limit",
            )
        })?;
        self.confirm([&base, &with(&found)], holds, found, Vec::new())
    }

    /// Finds the first release after `from` that behaves as `to` does.
    pub fn over_releases(mut self, from: &str, to: &str) -> Result<Bisection> {
        let releases = releases::between(from, to)?;
        let base = self.base.clone();
        let on = |index: usize| Trial {
            device: base
                .device
                .with_release(Release::Number(releases[index].clone())),
            ..base.clone()
        };
        let last = releases.len() - 1;
        let holds = self.judge_end(&format!("on jaxlib {from}"), &on(0))?;
        if self.judge_end(&format!("on jaxlib {to}"), &on(last))? == holds {
            return Err(unchanged(
                holds,
                &format!("on both {from} and {to}"),
                "choose releases on which it differs",
            ));
        }
        let mut has_changed = |index: usize| {
            Ok(self
                .judge(format!("on jaxlib {}", releases[index]), &on(index))?
                .map(|now| now != holds))
        };
        let (before, after) = search::boundary(last, &mut has_changed)?;
        self.confirm(
            [&on(before), &on(after)],
            holds,
            vec![releases[after].clone()],
            releases[before + 1..after].to_vec(),
        )
    }

    /// Judges both sides once more, since a check that comes and goes would blame anything.
    fn confirm(
        self,
        trials: [&Trial<'_>; 2],
        held: bool,
        mut found: Vec<String>,
        skipped: Vec<String>,
    ) -> Result<Bisection> {
        let witness = |trial: &Trial<'_>| -> Result<Witness> {
            // Of two flags with one name, the later counts.
            let flags = &trial.options.build.flags;
            let counts = |&(at, flag): &(usize, &XlaFlag)| {
                flags[at + 1..].iter().all(|later| later.name != flag.name)
            };
            let flags = flags
                .iter()
                .enumerate()
                .filter(counts)
                .map(|(_, flag)| flag.to_string())
                .collect();
            Ok(Witness {
                device: trial.device.to_string(),
                flags,
                finding: self.check.judge(trial)?,
            })
        };
        let (before, after) = (witness(trials[0])?, witness(trials[1])?);
        if (before.finding.holds, after.finding.holds) != (Some(held), Some(!held)) {
            let message = format!(
                "{} seemed the cause, but a second try did not confirm it",
                found.join(" and ")
            );
            return Err(Error::input(message)
                .with_code("bisect::unsteady")
                .with_help("the check comes and goes: loosen its tolerance or its limit"));
        }
        Ok(Bisection {
            culprit: found.remove(0),
            together_with: found,
            skipped,
            before,
            after,
            steps: self.steps,
        })
    }
}

fn brief(chosen: &[String], kind: &str) -> String {
    match chosen {
        [first, _, .., last] if chosen.len() > 3 => {
            format!("{} {kind}, {first} to {last}", chosen.len())
        }
        few => few.join(", "),
    }
}

fn unchanged(holds: bool, when: &str, help: &str) -> Error {
    let outcome = if holds { "holds" } else { "fails" };
    Error::input(format!("the check {outcome} {when}"))
        .with_code("bisect::unchanged")
        .with_help(help)
}

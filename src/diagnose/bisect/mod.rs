//! Names the pass, the flag or the release that makes a check change.
//!
//! Invariant: a candidate that could not be judged is never taken for innocent.

mod check;
mod command;
mod finding;
mod judge;
mod passes;
mod releases;
mod report;
mod search;

use std::collections::HashMap;
use std::time::Duration;

use super::trial::Trial;
use crate::backends::XlaFlag;
use crate::backends::device::Device;
use crate::components::Release;
use crate::support::error::{Error, Result};
pub use check::{Check, Wanted};
pub use finding::Finding;
use judge::Checker;
use passes::Passes;
pub use report::{Bisection, Reproduction, Verdict};

/// What a bisection searches.
#[derive(Clone, Copy)]
pub enum Candidates<'a> {
    Passes,
    /// The trial's own.
    Flags,
    Releases {
        from: &'a str,
        to: &'a str,
    },
}

const SKIPPED_HELP: &str =
    "each step above says why; --timeout gives a candidate longer, and --crash bisects an error";

pub fn bisect(base: &Trial<'_>, check: &Check<'_>, over: Candidates<'_>) -> Result<Bisection> {
    /// A test's command may first have to install the release.
    const INSTALLING: Duration = Duration::from_secs(300);
    let least_limit = match (over, check) {
        (Candidates::Releases { .. }, Check::Command(..)) => INSTALLING,
        _ => Duration::ZERO,
    };
    let mut bisector = Bisector {
        judge: Checker::new(check, least_limit),
        skipped: Vec::new(),
        judged_sets: HashMap::new(),
        splits_slow_sets: true,
    };
    let bisection = match over {
        Candidates::Passes => bisector.over_passes(base),
        Candidates::Flags => bisector.over_flags(base),
        Candidates::Releases { from, to } => bisector.over_releases(base, from, to),
    }?;
    Ok(Bisection {
        skipped: bisector.skipped,
        steps: bisector.judge.steps,
        ..bisection
    })
}

/// Over releases, a device only chooses between the CPU and a card.
pub fn check_takes_releases(device: &Device) -> Result<()> {
    let is_plain = *device == Device::CPU
        || device.cuda_ordinal().is_some()
        || *device == device.with_release(Release::Active);
    if is_plain && device.plugin.is_none() {
        return Ok(());
    }
    let named = match device.plugin {
        Some(_) => "--plugin".to_owned(),
        None => format!("--device {device}"),
    };
    let message = format!("{named} has no effect with --over releases, which runs on jaxlib");
    Err(Error::usage(message).with_help("leave it out, or use --device cpu or cuda:N"))
}

struct Bisector<'a> {
    judge: Checker<'a>,
    skipped: Vec<String>,
    /// Whether each set of passes or flags has changed the check.
    judged_sets: HashMap<Vec<String>, Option<bool>>,
    /// A time does not tell whether a set is slow for the same reason, so its parts are tried too.
    splits_slow_sets: bool,
}

impl Bisector<'_> {
    fn over_passes(&mut self, base: &Trial<'_>) -> Result<Bisection> {
        let start = self.judge.step("with all passes".to_owned(), base)?;
        let Some(holds) = start.holds else {
            return Ok(self.unjudged_end());
        };
        // An error without some pass would only show that the program needs the pass.
        if holds && matches!(self.judge.check, Check::Runs) {
            let help = "--crash looks for the pass that makes a module fail, and this one runs";
            return Ok(Bisection::unchanged(holds, "with all passes", help));
        }
        let passes = Passes::of(&self.judge.limited(base))?;
        if matches!(self.judge.check, Check::Command(..)) {
            self.judge.require_compiling_like(base);
        }
        let without = |chosen: &[String]| base.with_flags(&[passes.without(chosen)]);
        let name = |chosen: &[String]| format!("without {}", brief(chosen, "passes"));
        let mut found = self.fewest(&passes.active, &start, &name, &without)?;
        if found.is_none() {
            // A pass that was idle may take over the work of one that is left out. There are too many
            // to time each.
            self.splits_slow_sets = false;
            found = self.fewest(&passes.optional, &start, &name, &without)?;
        }
        let bisection = match found {
            Some(found) => self.confirm([base, &without(&found)], holds, found)?,
            None => {
                let kept: String = passes.kept.iter().map(|name| name.clone() + ", ").collect();
                let help = format!(
                    "{kept}code generation or the runtime may be the cause: try --over flags or \
                     --over releases"
                );
                self.no_culprit(holds, "whichever passes are left out", &help)
            }
        };
        Ok(Bisection {
            kept: passes.kept,
            ..bisection
        })
    }

    fn over_flags(&mut self, trial: &Trial<'_>) -> Result<Bisection> {
        let mut base = trial.clone();
        let flags = std::mem::take(&mut base.options.build.flags);
        if flags.is_empty() {
            return Err(Error::usage("--over flags needs the flags to choose among")
                .with_help("give each with --xla-flag, or all with --flags-from"));
        }
        let with = |chosen: &[String]| {
            let is_chosen = |flag: &&XlaFlag| chosen.contains(&flag.to_string());
            base.with_flags(&Vec::from_iter(flags.iter().filter(is_chosen).cloned()))
        };
        let start = self.judge.step("with no flag".to_owned(), &base)?;
        let Some(holds) = start.holds else {
            return Ok(self.unjudged_end());
        };
        let name = |chosen: &[String]| format!("with {}", brief(chosen, "flags"));
        let all = Vec::from_iter(flags.iter().map(XlaFlag::to_string));
        match self.fewest(&all, &start, &name, &with)? {
            Some(found) => self.confirm([&base, &with(&found)], holds, found),
            None => Ok(self.no_culprit(
                holds,
                "with and without these flags",
                "check the tolerance or the limit",
            )),
        }
    }

    /// Finds the first release after `from` that behaves as `to` does.
    fn over_releases(&mut self, base: &Trial<'_>, from: &str, to: &str) -> Result<Bisection> {
        let releases = releases::between(from, to)?;
        let on = |index: usize| Trial {
            device: base
                .device
                .with_release(Release::Number(releases[index].clone())),
            ..base.clone()
        };
        let mut holds_on = |index: usize| -> Result<Option<bool>> {
            let name = format!("on jaxlib {}", releases[index]);
            Ok(self.judge.step(name, &on(index))?.holds)
        };
        let last = releases.len() - 1;
        let Some(holds) = holds_on(0)? else {
            return Ok(self.unjudged_end());
        };
        match holds_on(last)? {
            None => return Ok(self.unjudged_end()),
            Some(at_last) if at_last == holds => {
                let when = format!("on both {from} and {to}");
                let help = "choose releases on which it differs";
                return Ok(Bisection::unchanged(holds, &when, help));
            }
            Some(_) => {}
        }
        let mut has_changed = |index: usize| Ok(holds_on(index)?.map(|now| now != holds));
        let (before, after) = search::boundary(last, &mut has_changed)?;
        self.skipped = releases[before + 1..after].to_vec();
        let first_changed = vec![releases[after].clone()];
        let found = self.confirm([&on(before), &on(after)], holds, first_changed)?;
        if self.skipped.is_empty() || found.culprit.is_none() {
            return Ok(found);
        }
        let why = format!(
            "the check changes after jaxlib {} and by {}, and could not be made on {}",
            releases[before],
            releases[after],
            self.skipped.join(", ")
        );
        Ok(Bisection {
            before: found.before,
            after: found.after,
            ..Bisection::unknown(&why, SKIPPED_HELP)
        })
    }

    /// As few of the items as change the check from `start`.
    fn fewest<'t>(
        &mut self,
        items: &[String],
        start: &Finding,
        name: &dyn Fn(&[String]) -> String,
        trial: &dyn Fn(&[String]) -> Trial<'t>,
    ) -> Result<Option<Vec<String>>> {
        loop {
            let mut open = items.to_vec();
            open.retain(|item| !self.skipped.contains(item));
            let skipped_before = self.skipped.len();
            let found = search::fewest(&open, &mut |chosen| {
                if let Some(known) = self.judged_sets.get(chosen) {
                    return Ok(*known);
                }
                let finding = self.judge.step(name(chosen), &trial(chosen))?;
                if let ([only], None) = (chosen, finding.holds) {
                    self.skipped.push(only.clone());
                }
                let changed = self.has_changed(start, &finding);
                self.judged_sets.insert(chosen.to_vec(), changed);
                Ok(changed)
            })?;
            // Items that act only together may have been hidden by one that spoilt their set.
            if found.is_some() || self.skipped.len() == skipped_before {
                return Ok(found);
            }
        }
    }

    fn has_changed(&self, start: &Finding, finding: &Finding) -> Option<bool> {
        let changed = finding.holds? != start.holds?;
        if changed || start.holds? {
            return Some(changed);
        }
        // One item of a set may make the check fail anew, and hide that another is the cure.
        let is_wrong_otherwise = match self.judge.check {
            Check::Results(..) | Check::FitsIn(_) => finding.detail != start.detail,
            Check::ExecutesWithinMs(_) | Check::CompilesWithinMs(_) => self.splits_slow_sets,
            Check::Runs | Check::Command(..) => false,
        };
        if is_wrong_otherwise {
            None
        } else {
            Some(false)
        }
    }

    /// Judges both sides once more, since a check that comes and goes would blame anything.
    fn confirm(
        &mut self,
        [before, after]: [&Trial<'_>; 2],
        held: bool,
        found: Vec<String>,
    ) -> Result<Bisection> {
        let before = Reproduction::new(before, self.judge.find(before)?);
        let after = Reproduction::new(after, self.judge.find(after)?);
        if (before.finding.holds, after.finding.holds) != (Some(held), Some(!held)) {
            let suspects = found.join(" and ");
            let why = format!("it seemed to be {suspects}, but a second try did not confirm it");
            let help = "the check comes and goes: loosen its tolerance or its limit";
            return Ok(Bisection::unknown(&why, help));
        }
        Ok(Bisection {
            before: Some(before),
            after: Some(after),
            ..Bisection::found(found)
        })
    }

    fn no_culprit(&self, holds: bool, when: &str, help: &str) -> Bisection {
        let was_skipped = |step: &&judge::Step| step.finding.holds.is_none();
        let why = match self.judge.steps.iter().rfind(was_skipped) {
            None => return Bisection::unchanged(holds, when, help),
            Some(step) if self.skipped.is_empty() => {
                format!("the candidate {} was skipped", step.candidate)
            }
            Some(_) => format!(
                "no candidate changes the check, but these were skipped: {}",
                self.skipped.join(", ")
            ),
        };
        Bisection::unknown(&why, SKIPPED_HELP)
    }

    /// The last step was an end of the search, and had no answer.
    fn unjudged_end(&self) -> Bisection {
        let why = self.judge.steps.last().map(|step| {
            let (candidate, detail) = (&step.candidate, &step.finding.detail);
            format!("{candidate}, the check cannot be made: {detail}")
        });
        let help = "for a module that does not compile or run, use --crash; for one that hangs, \
                    --crash with --timeout";
        Bisection::unknown(&why.unwrap_or_default(), help)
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

//! Holds new times against earlier ones.
//!
//! Invariant: every time in the baseline is compared, unless the user allows otherwise.

use std::collections::HashMap;
use std::path::Path;

use super::names::Names;
use super::results::{Change, Measurement, Results};
use super::suite::Case;
use crate::exec::timing::show_ms;
use crate::support::error::{Error, Result, clip};
use crate::worker;

pub struct Baseline {
    /// Those that have a time.
    entries: Vec<Measurement>,
    max_ratio: Option<f64>,
}

impl Baseline {
    pub fn read(path: &Path, cases: &[Case], max_ratio: Option<f64>) -> Result<Self> {
        let mut entries = Results::read(path)?.benchmarks;
        // Earlier releases stored a dumped module under its file's name.
        let mut by_device: HashMap<String, Names> = HashMap::new();
        for entry in &mut entries {
            if cases.iter().all(|case| case.name != entry.name) {
                let names = by_device.entry(entry.device.clone()).or_default();
                entry.name = names.next(Path::new(&entry.name));
            }
        }
        entries.retain(|entry| entry.timing.is_some());
        Ok(Self { entries, max_ratio })
    }

    /// Fails for entries that no case matches. With `allows_missing`, one match is enough.
    pub(super) fn check_coverage(&self, cases: &[Case], allows_missing: bool) -> Result<()> {
        let is_matched = |entry: &&Measurement| {
            let mut named = cases.iter().filter(|case| case.name == entry.name);
            named.any(|case| case.device.to_string() == entry.device)
        };
        let (matched, missing): (Vec<_>, Vec<_>) = self.entries.iter().partition(is_matched);
        let titles = Vec::from_iter(missing.iter().map(|entry| entry.title()));
        let titles = clip(&titles.join(", "), 600);
        let error = match (&matched[..], &missing[..]) {
            ([], []) => {
                Error::input("the baseline has no time in it").with_help("record it again with -o")
            }
            ([], _) => Error::input(format!(
                "no benchmark matches the baseline, which has {titles}"
            ))
            .with_help("they are matched by name and device; record a new baseline with -o"),
            (_, [_, ..]) if !allows_missing => {
                Error::input(format!("no benchmark matches the baseline's {titles}")).with_help(
                    "record a new baseline with -o, or pass --allow-missing to time a part of it",
                )
            }
            _ => return Ok(()),
        };
        Err(error.with_code("bench::unmatched"))
    }

    /// Records the change in `new`, and fails for a regression.
    pub(super) fn judge(&self, new: &mut Measurement) -> Result<()> {
        let title = new.title();
        let mut entries = self.entries.iter();
        let old = entries.find(|old| old.name == new.name && old.device == new.device);
        let Some(old) = old else {
            worker::note(format!("note: the baseline has no time for {title}"));
            return Ok(());
        };
        if let (Some(before), Some(now)) = (&old.hardware, &new.hardware)
            && before != now
        {
            worker::note(format!("note: the baseline of {title} is from {before}"));
        }
        if let (Some(before), Some(now)) = (&old.plugin, &new.plugin)
            && before != now
        {
            worker::note(format!(
                "note: the baseline of {title} was compiled by {before}, and this run by {now}"
            ));
        }
        let (Some(before), Some(now)) = (&old.timing, &new.timing) else {
            return Ok(());
        };
        let (before, now) = (before.execute_ms, now.execute_ms);
        let change = Change {
            previous_ms: before.median,
            ratio: now.median / before.median,
            least_ratio: now.median_interval[0] / before.median_interval[1],
        };
        new.baseline = Some(change);
        match self.max_ratio {
            Some(limit) if change.least_ratio > limit => Err(Error::input(format!(
                "it takes {:.2} times the baseline's {}, and --max-ratio is {limit}",
                change.ratio,
                show_ms(change.previous_ms)
            ))
            .with_code("bench::regression")),
            _ => Ok(()),
        }
    }
}

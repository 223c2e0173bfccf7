//! Finds slow and wasteful forms in a module, with no compiler and no device.

mod memory;

use serde::Serialize;

use crate::hlo::Module;
use crate::passes::rewrites::{self, Processor, REWRITES, Sites, places};
use crate::support::error::{Error, Result};

/// A program that is faster by less than this is not worth an edit, however large the factor.
const LEAST_SECONDS: f64 = 2e-5;
/// A line with less of its rule's gain than this is not listed.
const LEAST_SHARE: f64 = 0.05;

#[derive(Clone, Copy)]
pub struct Rule {
    pub name: &'static str,
    pub summary: &'static str,
}

/// The field names are those of `lint --json`.
#[derive(Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub module: String,
    /// `file:line`
    pub source: Option<String>,
    pub message: String,
    /// The module's time over its time once this line is changed.
    pub estimated_gain: f64,
    /// Memory that a change would free.
    pub saved_bytes: u64,
    pub advice: String,
    pub changes_nan_spread: bool,
}

pub struct LintOptions<'a> {
    pub processor: Processor,
    pub least_gain: f64,
    pub ignored: &'a [Rule],
}

impl Rule {
    pub fn all() -> impl Iterator<Item = Self> {
        let rewrites = REWRITES.iter().filter(|rewrite| rewrite.is_lint);
        let rules = rewrites.map(|rewrite| Self {
            name: rewrite.name,
            summary: rewrite.summary,
        });
        rules.chain([memory::DONATION, memory::COPY_IN_LOOP])
    }
}

impl std::str::FromStr for Rule {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::all().find(|rule| rule.name == name).ok_or_else(|| {
            let names = Vec::from_iter(Self::all().map(|rule| rule.name));
            Error::usage(format!(
                "there is no rule `{name}`; the rules are {}",
                names.join(", ")
            ))
        })
    }
}

/// The largest gain comes first.
pub fn lint(mut module: Module, options: &LintOptions<'_>) -> Result<Vec<Finding>> {
    if module
        .entry()
        .signature()
        .parameters
        .iter()
        .any(|shape| shape.is_unbounded())
    {
        return Err(
            Error::input("the module has symbolic shapes, so its costs are unknown")
                .with_help("give each parameter's dimensions with --shape"),
        );
    }
    rewrites::prepare(&mut module)?;
    let is_on = |name: &str| options.ignored.iter().all(|rule| rule.name != name);
    let mut findings = Vec::new();
    for rewrite in REWRITES
        .iter()
        .filter(|rewrite| rewrite.is_lint && is_on(rewrite.name))
    {
        let (mut rewritten, mut sites) = (module.clone(), Sites::new(options.processor));
        sites.least_share = 0.001;
        if !rewrite.processors.contains(&options.processor)
            || !rewrite.apply(&mut rewritten, &mut sites)
        {
            continue;
        }
        let saved: f64 = sites.found.iter().map(|site| site.saved_seconds).sum();
        let before = rewrites::estimate(&rewritten, options.processor) + saved;
        let gain = |saved: f64| before / (before - saved);
        if saved < LEAST_SECONDS || gain(saved) < options.least_gain {
            continue;
        }
        let mut places = places(&module, &sites.found);
        let largest = places[0].saved_seconds;
        places.retain(|place| place.saved_seconds >= largest.min(LEAST_SHARE * saved));
        findings.extend(places.into_iter().map(|place| Finding {
            rule: rewrite.name,
            module: module.name.clone(),
            source: place.source,
            message: place.message,
            estimated_gain: gain(place.saved_seconds),
            saved_bytes: 0,
            advice: place.advice,
            changes_nan_spread: place.changes_nan_spread,
        }));
    }
    let wasteful = memory::donation(&module)
        .into_iter()
        .chain(memory::copies_in_loops(&module, options.processor));
    findings.extend(wasteful.filter(|finding| {
        is_on(finding.rule)
            && (finding.saved_bytes > 0 || finding.estimated_gain >= options.least_gain)
    }));
    findings.sort_by(|a, b| b.estimated_gain.total_cmp(&a.estimated_gain));
    Ok(findings)
}

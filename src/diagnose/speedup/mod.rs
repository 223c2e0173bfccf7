//! Makes a program faster: rewrites first, then XLA's flags.
//!
//! Invariant: the result was confirmed against the original in fresh processes, or is the original.
//! After Ctrl-C, it is the best so far, each of whose steps was confirmed.

mod accuracy;
mod candidate;
pub mod capture;
mod report;
mod search;

use std::time::{Duration, Instant};

pub use self::report::{Kept, Speedup};

use self::accuracy::Checker;
use self::candidate::Rewriter;
use self::report::Attempt;
use self::search::{Best, Search};
use super::compare::{OBVIOUS_GAIN, Ratio, Rounds, Verdict};
use super::trial::{Trial, first_line, median_ms, patience};
use super::tune::{self, CONFIRMING_ROUNDS, FlagSearch, Scratch, compiler_options};
use crate::formats::{self, Language};
use crate::passes::rewrites::Rewrite;
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::support::interrupt;
use crate::tensor::Tolerance;
use crate::{stablehlo, worker};

#[derive(Clone, Copy)]
pub struct SpeedupOptions<'a> {
    pub tolerance: Tolerance,
    pub budget: Duration,
    pub ignored: &'a [&'static Rewrite],
    /// Leaves out what would change how far a NaN or an infinity spreads.
    pub keeps_nans: bool,
    pub tries_flags: bool,
}

pub fn speedup(trial: &Trial<'_>, options: &SpeedupOptions<'_>) -> Result<Speedup> {
    let start = Instant::now();
    let rewriter = match Rewriter::new(trial.program, &trial.device, options.keeps_nans) {
        Err(error) if error.code() == Some("rewrite::optimized") => {
            return Err(error.with_help(
                "give the module from before the optimizations, or search flags with `xlatool \
                 tune`",
            ));
        }
        other => other?,
    };
    let record = trial.program.record.as_ref();
    let name = record.map_or(&*rewriter.prepared.name, |record| record.function());
    let scratch = Scratch::new(trial)?;
    let mut original = scratch.trial(trial);
    let first = original.run(1, 1)?;
    let cost = start.elapsed();
    super::require_evidence(first.arrays(), options.tolerance)?;
    let baseline_ms = original.time(median_ms(&first))?;
    let round = 2 * (start.elapsed() - cost);
    original
        .options
        .timeout
        .get_or_insert(Duration::from_secs(patience(start.elapsed()).as_secs()));
    worker::note(format!(
        "{} takes {}",
        name,
        crate::exec::timing::show_ms(baseline_ms)
    ));

    let budget = options.budget;
    let deadline = |ms: f64| {
        let confirming = round * confirming_rounds(baseline_ms / ms) as u32;
        tune::deadline(start, budget, confirming)
    };
    let stage = first.stages[0].clone();
    let mut search = Search {
        original: &original,
        rewriter: &rewriter,
        judge: Checker::new(original.clone(), &rewriter, &first, options.tolerance),
        best: Best {
            program: None,
            first,
            ms: baseline_ms,
            cost,
            kept: Vec::new(),
            steps: Vec::new(),
        },
        tried: Vec::new(),
    };
    let mut untried = search.run(rewriter.ranked(options.ignored), deadline(0.0));
    let Search {
        best, mut tried, ..
    } = search;

    let (mut flags, mut best_ms) = (Vec::new(), best.ms);
    let mut best_peak_bytes = best.first.stages[0].memory_bytes;
    // Listing the flags compiles the program once more, and so does each candidate.
    let has_time = Instant::now() + 3 * best.cost < deadline(best.ms);
    if options.tries_flags && (has_time || tried.is_empty()) && !interrupt::is_pending() {
        let search = FlagSearch {
            candidates: &[],
            tolerance: options.tolerance,
            deadline: deadline(best.ms),
            numbered_from: tried.len(),
            must_try: tried.is_empty(),
        };
        match search.run(best.trial(&original), &scratch, &best.first, best.ms) {
            Ok(found) => {
                (flags, best_ms, best_peak_bytes) =
                    (found.flags, found.tuned_ms, found.tuned_peak_bytes);
                untried += found.untried;
                let attempt = |each: tune::Attempt| Attempt {
                    change: each.flag,
                    ms: each.ms,
                    outcome: each.outcome,
                };
                tried.extend(found.tried.into_iter().map(attempt));
            }
            Err(_) if interrupt::is_pending() => {}
            Err(error) if tried.is_empty() => return Err(error),
            Err(error) => worker::note(format!("note: no flag was tried: {}", first_line(&error))),
        }
    }

    let confirmed = match (&best.program, &flags[..]) {
        (None, []) => None,
        _ if interrupt::is_pending() => None,
        _ => {
            let sides = [&best.trial(&original).with_flags(&flags), &original];
            match confirm(
                sides,
                [best_ms, baseline_ms],
                budget.saturating_sub(start.elapsed()),
            ) {
                Err(_) if interrupt::is_pending() => None,
                outcome => Some(outcome?),
            }
        }
    };
    let given = &trial.options.build.flags;
    let mut found = Speedup {
        module: name.to_owned(),
        speedup: 1.0,
        speedup_interval: [1.0; 2],
        baseline_ms,
        best_ms: baseline_ms,
        baseline_peak_bytes: stage.memory_bytes,
        best_peak_bytes: stage.memory_bytes,
        rewrites: Vec::new(),
        compiler_options: compiler_options(given),
        device: stage.hardware,
        plugin: stage.plugin,
        interrupted: interrupt::is_pending(),
        tried,
        untried,
        program: None,
    };
    (
        found.speedup,
        found.speedup_interval,
        [found.best_ms, found.baseline_ms],
    ) = match confirmed {
        Some(ratio) if is_gain(&ratio) => (ratio.ratio, ratio.ratio_interval, ratio.medians_ms),
        None if best.program.is_some() || !flags.is_empty() => (
            baseline_ms / best_ms,
            [baseline_ms / best_ms; 2],
            [best_ms, baseline_ms],
        ),
        _ => return Ok(found),
    };
    Ok(Speedup {
        best_peak_bytes,
        rewrites: best.kept,
        compiler_options: compiler_options(&[given, &flags[..]].concat()),
        program: best.program,
        ..found
    })
}

/// The original's time over the result's, which comes first.
fn confirm(sides: [&Trial<'_>; 2], rough_ms: [f64; 2], budget: Duration) -> Result<Ratio> {
    let (fewest, most) = (
        confirming_rounds(rough_ms[1] / rough_ms[0]),
        3 * CONFIRMING_ROUNDS,
    );
    let ratio = Ratio::measure(
        sides,
        rough_ms,
        Rounds {
            fewest,
            most,
            budget,
        },
    )?;
    // One disturbed process must not cost the whole gain.
    if !is_gain(&ratio) && ratio.rounds < CONFIRMING_ROUNDS {
        let rounds = Rounds {
            fewest: CONFIRMING_ROUNDS,
            most,
            budget: Duration::ZERO,
        };
        return Ratio::measure(sides, rough_ms, rounds);
    }
    Ok(ratio)
}

fn is_gain(ratio: &Ratio) -> bool {
    ratio.verdict() == Verdict::Slower
}

fn confirming_rounds(gain: f64) -> usize {
    if gain > OBVIOUS_GAIN {
        CONFIRMING_ROUNDS / 2
    } else {
        CONFIRMING_ROUNDS
    }
}

/// A program's text in the form of the file `given` that it was made of.
pub fn in_form_of(given: &Source, program: &Source) -> Result<Vec<u8>> {
    if formats::is_export(given) {
        let fixed = |_| {
            Error::input(
                "an export with symbolic shapes or several platforms cannot hold a program that \
                 was measured for one case",
            )
            .with_help(
                "export the function with static shapes for one platform, or capture the script",
            )
        };
        let module = |part: &formats::container::Part| {
            stablehlo::bytecode(if part.name.is_none() {
                program
            } else {
                &part.source
            })
        };
        return formats::map_export(given, module).map_err(fixed);
    }
    match Language::of(given)? {
        Language::Bytecode => stablehlo::bytecode(program),
        _ => Ok(program.bytes().to_vec()),
    }
}

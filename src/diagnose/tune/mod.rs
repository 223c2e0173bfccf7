//! Searches a compiler's flags for a faster executable with the same results.

mod candidates;
mod file;
mod probes;
mod search;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::compare::{Ratio, Rounds, Verdict};
use super::trial::{Trial, median_ms, patience};
use crate::backends::{Description, XlaFlag};
use crate::exec::Outcome;
use crate::support::error::{Error, Result};
use crate::support::{files, interrupt};
use crate::tensor::Tolerance;
use candidates::Defaults;
pub use file::{compiler_options, read_flags, write_flags};
pub use search::Attempt;
use search::Search;

pub(super) const CONFIRMING_ROUNDS: usize = 6;
const AUTOTUNING: &str = "xla_gpu_per_fusion_autotune_cache_dir";

pub struct TuneOptions<'a> {
    pub tolerance: Tolerance,
    pub budget: Duration,
    /// The user's own candidates. With none, they come from the compiler's flags.
    pub candidates: &'a [XlaFlag],
}

/// The field names are those of `tune --json`.
#[derive(Serialize)]
pub struct Tuning {
    /// Empty when no gain was confirmed.
    #[serde(serialize_with = "as_text")]
    pub flags: Vec<XlaFlag>,
    pub speedup: f64,
    pub speedup_interval: [f64; 2],
    pub baseline_ms: f64,
    pub tuned_ms: f64,
    pub baseline_peak_bytes: Option<u64>,
    pub tuned_peak_bytes: Option<u64>,
    pub device: String,
    pub plugin: String,
    /// Ctrl-C came, so the figures are the search's own, without a last comparison.
    pub interrupted: bool,
    pub tried: Vec<Attempt>,
    pub untried: usize,
}

fn as_text<S: serde::Serializer>(flags: &[XlaFlag], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(flags.iter().map(XlaFlag::to_string))
}

/// What the compilations of one search share.
pub(super) struct Scratch {
    cache: files::ScratchFolder,
    autotuning: files::ScratchFolder,
    compiler: Description,
}

impl Scratch {
    pub fn new(trial: &Trial<'_>) -> Result<Self> {
        Ok(Self {
            cache: files::scratch_folder()?,
            autotuning: files::scratch_folder()?,
            compiler: trial.compiling(|compilation| Ok(compilation.compiler().clone()))?,
        })
    }

    /// It compiles once, and tunes each of a card's kernels once for all candidates.
    pub fn trial<'a>(&self, trial: &Trial<'a>) -> Trial<'a> {
        let cached = trial.cached_in(self.cache.path());
        match self.compiler.is_gpu && self.compiler.schema.option(AUTOTUNING).is_some() {
            true => cached.with_flags(&[XlaFlag::new(
                AUTOTUNING,
                &self.autotuning.path().to_string_lossy(),
            )]),
            false => cached,
        }
    }
}

/// The search itself, without a last comparison.
pub(super) struct FlagSearch<'a> {
    /// With none, they come from the compiler's flags.
    pub candidates: &'a [XlaFlag],
    pub tolerance: Tolerance,
    pub deadline: Instant,
    /// How many lines of progress came before.
    pub numbered_from: usize,
    /// Whether the first batch is tried even after the deadline.
    pub must_try: bool,
}

impl FlagSearch<'_> {
    /// `base` is a trial of `scratch`, `first` a run of it, and `ms` its time.
    pub fn run(
        &self,
        base: Trial<'_>,
        scratch: &Scratch,
        first: &Outcome,
        ms: f64,
    ) -> Result<Tuning> {
        let compiler = &scratch.compiler;
        let mut pending = match self.candidates {
            [] => list_candidates(&base, compiler)?,
            own => own.iter().cloned().collect(),
        };
        let mut search = Search::new(base, first, ms, self.tolerance)?;
        search.numbered_from = self.numbered_from;
        // Compiling takes several cores of its own on a GPU.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let side_by_side = (if compiler.is_gpu { cores / 4 } else { cores }).clamp(1, 8);
        let mut last_batch = Duration::ZERO;
        while !pending.is_empty()
            && (Instant::now() + last_batch / 2 < self.deadline
                || self.must_try && search.tried.is_empty())
            && !interrupt::is_pending()
        {
            let start = Instant::now();
            let batch: Vec<XlaFlag> = pending.drain(..side_by_side.min(pending.len())).collect();
            for flag in search.try_batch(batch, self.deadline).into_iter().rev() {
                pending.push_front(flag);
            }
            let broken = std::mem::take(&mut search.broken);
            candidates::reorder(&mut pending, &search.best, &broken);
            last_batch = start.elapsed();
        }
        if !search.has_run_any() {
            return Err(tried_nothing(&search.tried, pending.len()));
        }
        Ok(Tuning::of(&mut search, first, ms, pending.len()))
    }
}

/// When a search must end to leave time for `confirming`. It gets half of the budget at least.
pub(super) fn deadline(start: Instant, budget: Duration, confirming: Duration) -> Instant {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    start
        + budget
            .saturating_sub(confirming)
            .max(budget / 2)
            .min(LONGEST)
}

pub fn tune(trial: &Trial<'_>, options: &TuneOptions<'_>) -> Result<Tuning> {
    let start = Instant::now();
    let budget = options.budget;
    let scratch = Scratch::new(trial)?;
    let mut base = scratch.trial(trial);
    let first = base.run(1, 1)?;
    super::require_evidence(first.arrays(), options.tolerance)?;
    let timing = Instant::now();
    let baseline_ms = base.time(median_ms(&first))?;
    let confirming = timing.elapsed() * 2 * CONFIRMING_ROUNDS as u32;
    // A flag can make compiling or running take for ever.
    let limit = Duration::from_secs(patience(start.elapsed()).as_secs());
    base.options.timeout.get_or_insert(limit);
    let search = FlagSearch {
        candidates: options.candidates,
        tolerance: options.tolerance,
        deadline: deadline(start, budget, confirming),
        numbered_from: 0,
        must_try: false,
    };
    let mut tuning = search.run(base.clone(), &scratch, &first, baseline_ms)?;
    if !tuning.flags.is_empty() && !interrupt::is_pending() {
        let rounds = Rounds {
            fewest: CONFIRMING_ROUNDS,
            most: 3 * CONFIRMING_ROUNDS,
            budget: budget.saturating_sub(start.elapsed()),
        };
        match Ratio::measure(
            [&base.with_flags(&tuning.flags), &base],
            [tuning.tuned_ms, baseline_ms],
            rounds,
        ) {
            Ok(ratio) => tuning.confirm(ratio),
            Err(_) if interrupt::is_pending() => {}
            Err(error) => return Err(error),
        }
    }
    tuning.interrupted = interrupt::is_pending();
    Ok(tuning)
}

/// The settings that differ from the base's, without the flags that the user has set.
fn list_candidates(base: &Trial<'_>, compiler: &Description) -> Result<VecDeque<XlaFlag>> {
    let (dump, _) =
        base.compiling(|compilation| compilation.dump(&[("xla_dump_full_hlo_config", "true")]))?;
    let config = crate::exec::own_module(dump.path())
        .and_then(|module| std::fs::read_to_string(module.companion("config.pbtxt")?).ok());
    let spans_devices = base.program.signature.grid.devices() > 1;
    let mut all = candidates::list(compiler, &Defaults::read(config.as_deref()), spans_devices);
    let given = &base.options.build.flags;
    all.retain(|flag| given.iter().all(|given| given.name != flag.name));
    Ok(all.into())
}

fn tried_nothing(tried: &[Attempt], untried: usize) -> Error {
    let (cause, help) = match tried.first() {
        _ if interrupt::is_pending() => ("it was interrupted".to_owned(), "let it run longer"),
        Some(Attempt { flag, outcome, .. }) => (
            format!("no candidate ran; {flag} {outcome}"),
            "name other candidates with --try, or raise --budget or --timeout",
        ),
        None if untried == 0 => (
            "it knows no flag of this compiler".to_owned(),
            "name candidates with --try",
        ),
        None => (
            "the budget went on compiling, checking and timing the program itself".to_owned(),
            "raise --budget to several times as long as this took",
        ),
    };
    Error::input(format!("the search tried nothing: {cause}"))
        .with_code("tune::nothing_tried")
        .with_help(help)
}

impl Tuning {
    fn of(search: &mut Search<'_>, first: &Outcome, baseline_ms: f64, untried: usize) -> Self {
        let [speedup, low, high] = search.gain;
        let stage = &first.stages[0];
        Self {
            flags: search.best.clone(),
            speedup,
            speedup_interval: [low, high],
            baseline_ms,
            tuned_ms: if search.best.is_empty() {
                baseline_ms
            } else {
                search.best_ms
            },
            baseline_peak_bytes: stage.memory_bytes,
            tuned_peak_bytes: search.best_peak_bytes,
            device: stage.hardware.clone(),
            plugin: stage.plugin.clone(),
            interrupted: false,
            tried: std::mem::take(&mut search.tried),
            untried,
        }
    }

    /// `ratio` is of the base's time over the winner's.
    fn confirm(&mut self, ratio: Ratio) {
        [self.tuned_ms, self.baseline_ms] = ratio.medians_ms;
        (self.speedup, self.speedup_interval) = (ratio.ratio, ratio.ratio_interval);
        if ratio.verdict() != Verdict::Slower {
            (self.flags, self.tuned_ms) = (Vec::new(), self.baseline_ms);
            (self.speedup, self.speedup_interval) = (1.0, [1.0; 2]);
            self.tuned_peak_bytes = self.baseline_peak_bytes;
        }
    }
}

//! The greatest size of an export's symbolic dimension whose peak fits, in few compilations.

use serde::Serialize;

use super::memory::MemoryReport;
use super::trial::first_line;
use crate::backends::XlaFlag;
use crate::exec::{BuildOptions, DISABLED_PASSES, Program, ReadOptions, disabled_passes};
use crate::hlo::ShardingKind;
use crate::source::Source;
use crate::stablehlo::{SIZE_NOT_ALLOWED, SymbolicShapes};
use crate::support::error::{Error, Result};
use crate::support::settings::Size;
use crate::worker;

/// JAX computes dimensions in 32 bits.
const GREATEST_SIZE: u64 = i32::MAX as u64;

/// The field names are those of `memory --largest --json`.
#[derive(Serialize)]
pub struct Largest {
    pub dimension: String,
    pub largest: u64,
    /// What the peak had to stay within.
    pub budget_bytes: u64,
    /// Why the next size is refused, where that ended the search and the budget did not.
    pub refusal: Option<String>,
    /// In the order in which they were compiled.
    pub tried: Vec<Trial>,
    /// At the largest size.
    #[serde(flatten)]
    pub report: MemoryReport,
}

#[derive(Serialize)]
pub struct Trial {
    pub size: u64,
    /// `None` for a size that the export or the compiler refuses.
    pub peak_bytes: Option<u64>,
    pub refusal: Option<String>,
}

/// An export, with one of its dimensions left open.
struct OpenExport<'a> {
    source: &'a Source,
    options: &'a ReadOptions,
    dimension: &'a str,
    shapes: SymbolicShapes,
}

/// The budget is the card's usable memory, or `limit` if that is less.
pub fn largest(
    source: &Source,
    options: &ReadOptions,
    dimension: &str,
    limit: Option<u64>,
    measure: impl Fn(&Program) -> Result<MemoryReport>,
) -> Result<Largest> {
    if !options.shapes.is_empty() || options.sizes.iter().any(|(name, _)| name == dimension) {
        return Err(Error::usage(format!(
            "--largest {dimension} needs that dimension left open"
        ))
        .with_help("fix only the others, with --shape NAME=SIZE"));
    }
    let shapes = SymbolicShapes::read(source)?;
    let export = OpenExport {
        source,
        options,
        dimension,
        shapes,
    };
    let (first, step) = export.allowed_sizes()?;
    let mut tried = Vec::new();
    let mut try_size = |size: u64| {
        let report = match export.read(size)?.map(|program| measure(&program)) {
            Ok(Err(error)) if size > first && MemoryReport::is_exhaustion(&error) => {
                Err(first_line(&error).to_owned())
            }
            Ok(report) => Ok(report?),
            Err(refusal) => Err(refusal),
        };
        let peak_bytes = report.as_ref().ok().map(|report| report.usage.peak_bytes);
        let outcome = peak_bytes.map_or("is refused".to_owned(), |peak| {
            format!("takes {}", Size(peak))
        });
        worker::note(format!("{dimension}={size} {outcome}"));
        tried.push(Trial {
            size,
            peak_bytes,
            refusal: report.as_ref().err().cloned(),
        });
        Ok::<_, Error>(report.ok())
    };
    let mut best = try_size(first)?.ok_or_else(|| export.has_no_size())?;
    let budget_bytes = limit
        .into_iter()
        .chain(best.usable_bytes)
        .min()
        .ok_or_else(|| {
            Error::usage("--largest needs a card or a limit to fit into")
                .with_help("add --target h100, --device cuda:0 or --limit 60G")
        })?;
    let least = best.usage.peak_bytes;
    if least > budget_bytes {
        let (least, budget) = (Size(least), Size(budget_bytes));
        return Err(Error::input(format!(
            "no size fits into {budget}: {dimension}={first} takes {least}"
        ))
        .with_code("memory::limit")
        .with_help(format!(
            "`--shape {dimension}={first} --by role` in place of --largest shows what holds the \
             memory"
        )));
    }
    let steps = search(least, budget_bytes, |steps| {
        let report = try_size(first.saturating_add(steps.saturating_mul(step)))?;
        let peak = report.as_ref().map(|report| report.usage.peak_bytes);
        if let Some(report) = report.filter(|report| report.usage.peak_bytes <= budget_bytes) {
            best = report;
        }
        Ok(peak)
    })?;
    let largest = first + steps * step;
    let next = tried.iter().find(|trial| trial.size == largest + step);
    Ok(Largest {
        dimension: dimension.to_owned(),
        largest,
        budget_bytes,
        refusal: next.and_then(|trial| trial.refusal.clone()),
        tried,
        report: best,
    })
}

/// How much XLA can rematerialize depends on the kernels that autotuning picks. One step that it shrank
/// to 135 GiB with no card took 228 GiB on the card. So a size for an absent card must fit without it.
pub fn forgo_rematerialization(program: &Program, options: &mut BuildOptions) -> Result<()> {
    let mut passes = disabled_passes(program, &options.flags)?;
    passes.push("rematerialization".to_owned());
    options
        .flags
        .push(XlaFlag::new(DISABLED_PASSES, &passes.join(",")));
    Ok(())
}

impl OpenExport<'_> {
    fn sizes(&self, size: u64) -> Vec<(String, u64)> {
        let others = self.options.sizes.iter().cloned();
        others.chain([(self.dimension.to_owned(), size)]).collect()
    }

    /// The inner error says why the export rules this size out.
    fn read(&self, size: u64) -> Result<Result<Program, String>> {
        if size > GREATEST_SIZE {
            return Ok(Err("JAX computes dimensions in 32 bits".to_owned()));
        }
        let options = ReadOptions {
            sizes: self.sizes(size),
            ..self.options.clone()
        };
        let copy = Source::from_bytes(self.source.name(), self.source.bytes().to_vec())?;
        match Program::read(copy, &options) {
            Err(error) if error.code() == Some(SIZE_NOT_ALLOWED) => {
                Ok(Err(failed_constraint(&error)))
            }
            program => program.map(Ok),
        }
    }

    /// The first size, and the step to the next. JAX refuses an argument that its shards do not divide.
    fn allowed_sizes(&self) -> Result<(u64, u64)> {
        let candidates = || (1..=128).chain((8..=20).map(|power| 1 << power));
        let any = candidates().find_map(|size| self.read(size).map(Result::ok).transpose());
        let shards = shard_counts(&any.ok_or_else(|| self.has_no_size())??)?;
        let is_even = |size: u64| {
            let Ok(shapes) = self.shapes.with(&self.sizes(size)) else {
                return false;
            };
            let kept = self
                .shapes
                .kept
                .iter()
                .filter_map(|&index| shapes.get(index));
            // Tokens come before the arguments.
            let mut pairs = kept.rev().zip(shards.iter().rev());
            pairs.all(|(dims, counts)| {
                dims.iter()
                    .flatten()
                    .zip(counts)
                    .all(|(dim, count)| dim % count == 0)
            })
        };
        let step_from = |start: u64| {
            for step in candidates().filter(|step| is_even(start + step)) {
                if self.read(start + step)?.is_ok() {
                    return Ok(Some(step));
                }
            }
            Ok::<_, Error>(None)
        };
        let first = step_from(0)?.ok_or_else(|| self.has_no_size())?;
        Ok((first, step_from(first)?.unwrap_or(first)))
    }

    fn has_no_size(&self) -> Error {
        Error::input(format!(
            "no small size of `{}` meets the export's constraints",
            self.dimension
        ))
        .with_help("write a multiple into the shape itself, such as `384 * rows`")
    }
}

/// JAX puts the same preamble and advice around each one.
fn failed_constraint(error: &Error) -> String {
    const PREAMBLE: &str = "Input shapes do not match the polymorphic shapes specification. ";
    let message = first_line(error).trim_start_matches(PREAMBLE);
    let constraint = message
        .split(" Using the following")
        .next()
        .unwrap_or(message);
    constraint.trim_end_matches(['.', ' ']).to_owned()
}

/// For each parameter, the number of shards along each dimension.
fn shard_counts(program: &Program) -> Result<Vec<Vec<usize>>> {
    if program.signature.grid.partitions == 1 {
        return Ok(Vec::new());
    }
    let module = program.module()?;
    let entry = module.entry();
    let counts = |id| {
        let sharding = entry[id].sharding().map(|sharding| sharding.to_explicit());
        Ok(match sharding.transpose()?.map(|sharding| sharding.kind) {
            Some(ShardingKind::Tiled(tiling)) => (tiling
                .array_dimensions()
                .iter()
                .map(|&count| count.max(1) as usize))
            .collect(),
            _ => Vec::new(),
        })
    };
    entry.parameters().into_iter().map(counts).collect()
}

/// The most steps whose peak is within the budget, while one more is not. Zero steps take `least`.
/// What each step adds is taken to follow a power law, and halving takes over where that fails.
fn search(
    least: u64,
    budget: u64,
    mut peak_at: impl FnMut(u64) -> Result<Option<u64>>,
) -> Result<u64> {
    const BLIND_GROWTH: u64 = 8;
    const MOST_GROWTH: u64 = 1 << 10;
    const MOST_POOR_GUESSES: usize = 3;
    let wanted = ((budget - least) as f64).ln();
    // The logarithms of the steps and of the bytes that they add, the nearest to the budget first.
    let mut points: Vec<(f64, f64)> = Vec::new();
    let (mut fitting, mut exceeding): (u64, Option<u64>) = (0, None);
    let mut poor_guesses = 0;
    while exceeding != Some(fitting + 1) {
        let guess = points.first().map(|&(steps, bytes)| {
            let power = points
                .get(1)
                .map_or(1.0, |other| (other.1 - bytes) / (other.0 - steps));
            (steps + (wanted - bytes) / power.clamp(0.25, 4.0)).exp() as u64
        });
        let plausible = fitting.saturating_sub(1)..=exceeding.map_or(u64::MAX, |steps| steps + 1);
        let steps = match (guess, exceeding) {
            (Some(guess), _) if poor_guesses < MOST_POOR_GUESSES && plausible.contains(&guess) => {
                let most =
                    exceeding.map_or((fitting + 1).saturating_mul(MOST_GROWTH), |steps| steps - 1);
                guess.clamp(fitting + 1, most)
            }
            (_, Some(exceeding)) => fitting.midpoint(exceeding),
            (Some(_), None) => 2 * fitting + 1,
            (None, None) => (fitting + 1) * BLIND_GROWTH - 1,
        };
        let before = (fitting, exceeding);
        let peak = peak_at(steps)?;
        match peak {
            Some(peak) if peak <= budget => fitting = steps,
            _ => exceeding = Some(steps),
        }
        let is_progress = match (before, exceeding) {
            ((low, Some(high)), Some(now)) => now - fitting <= (high - low).div_ceil(2),
            (_, Some(_)) => true,
            ((low, _), None) => fitting >= 2 * low,
        };
        poor_guesses = if is_progress { 0 } else { poor_guesses + 1 };
        match peak {
            Some(peak) if peak > least => {
                points.push(((steps as f64).ln(), ((peak - least) as f64).ln()))
            }
            Some(_) => {}
            // The budget is not what ends the search.
            None => poor_guesses = MOST_POOR_GUESSES,
        }
        points.sort_by(|a, b| (a.1 - wanted).abs().total_cmp(&(b.1 - wanted).abs()));
    }
    Ok(fitting)
}

#[test]
fn the_search_is_exact_and_short() {
    type Peak = fn(u64) -> Option<u64>;
    let curves: [(Peak, usize); 5] = [
        (|n| Some(9_000 + 700 * n), 4),
        (|n| Some(4 * (n + 1) * (n + 1) + 512 * n), 7),
        (|n| Some((2_000 + 900 * n).max(30_000)), 9),
        (|n| Some(100 + n / 50 * 30_000), 20),
        (|n| (n <= 40).then_some(100 + n), 40),
    ];
    for (peak, most_trials) in curves {
        let mut trials = 0;
        let counted = |steps| {
            trials += 1;
            Ok(peak(steps))
        };
        let found = search(peak(0).unwrap(), 80_000, counted).unwrap();
        let fits = |steps| peak(steps).is_some_and(|peak| peak <= 80_000);
        assert!(fits(found) && !fits(found + 1), "{found}");
        assert!(trials <= most_trials, "{trials} trials for {found}");
    }
}

//! Ranks a program's lines by the error that each adds to its results.
//!
//! A line's error is measured with that line alone in its own types, and all else in f64. So it
//! inherits none, and an error that the results do not feel does not count.

mod advice;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Reference;
use super::reference;
use crate::analysis::origin::{self, Origins, Provenance};
use crate::backends::device::Device;
use crate::exec::{self, Call, Program, RunOptions};
use crate::hlo::numeric::FloatFormat;
use crate::hlo::{CompId, ElementType, InstrId, Module};
use crate::passes::reference::{Setting, Switched, add_switches};
use crate::support::error::Result;
use crate::tensor::{self, Scalar, Tensor, Tolerance};
use crate::worker;
pub use advice::show_error;

/// The error of what makes a NaN or an infinity. JSON has no infinity.
pub const NOT_FINITE: f64 = f64::MAX;

/// How many lines are ranked, unless more must be widened.
const SHOWN_LINES: usize = 5;
const MOST_LINES: usize = 8;

/// The field names are those of `error_sources` in `run --json`.
#[derive(Serialize)]
pub struct ErrorSource {
    /// The one of its line that adds the most.
    pub instruction: String,
    pub op: String,
    /// The narrowest float of that instruction.
    pub element_type: ElementType,
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The root mean square of the relative error, in the result where that is largest.
    pub error: f64,
    /// It is among the lines that are worth computing in a wider type.
    pub widen: bool,
}

pub struct Ranking {
    /// The worst first.
    pub sources: Vec<ErrorSource>,
    errors: Errors,
}

#[derive(Serialize, Deserialize)]
struct Errors {
    of_run: f64,
    /// Op by op, in the program's own types.
    of_rounding: f64,
    /// The same, with the lines to widen in a wider type.
    widened: Effect,
}

/// One result of the run, with its tolerance.
pub struct Judged<'a> {
    pub index: usize,
    pub got: &'a Tensor,
    pub rtol: f64,
    pub atol: f64,
    /// `atol` is from [`scaled_atol`].
    pub is_small: bool,
}

/// The absolute tolerance for a result so small that the default would let any error pass.
pub fn scaled_atol(got: &Tensor, exact: &Tensor) -> Option<f64> {
    // Rounding errors in f64 are 2e-9 of those in f32.
    const NOISE: f64 = 1e-6;
    let element = got.element().real_part();
    let format = FloatFormat::of(element)?;
    let usual = tensor::compare(got, got, Tolerance::default()).ok()?;
    let largest = |array| finite_sizes(array).fold(0.0, f64::max);
    let size = largest(exact);
    // What cancels to zero, as a residual does, has no size to go by.
    if element == ElementType::F64 || size <= NOISE * largest(got) {
        return None;
    }
    // Devices flush the subnormal numbers of f32 to zero.
    let least = format.decode(1).max(f32::MIN_POSITIVE.into());
    let atol = (usual.rtol * size).max(least);
    (atol < usual.atol).then_some(atol)
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Effect {
    error: f64,
    exceeds_tolerance: bool,
}

/// The switches of some ops.
type Ops = Vec<usize>;

pub fn rank(
    program: &Program,
    arguments: &[Tensor],
    device: &Device,
    options: &RunOptions,
    results: &[Judged<'_>],
) -> Result<Ranking> {
    let Switched {
        module,
        length,
        original,
        ops,
    } = add_switches(reference::on_one_device(program)?)?;
    let origins = Origins::new(&original);
    let provenance = |op: usize| origins.of(ops[op].0, ops[op].1);
    let lines = by_line((0..ops.len()).map(|op| provenance(op).source));
    let types = Vec::from_iter(ops.iter().map(|&op| narrowest_float(&original, op)));

    let switched = reference::with_barriers(module)?;
    let options = Reference::strict_options(options);
    let measured = exec::with_executable(&switched, device, &options, |call| {
        Experiments::new(call, arguments, length, results)?.rank(&lines, &types)
    });
    let (worst, errors) =
        measured.map_err(|error| error.context("while measuring the error of each line"))?;
    let source = |Ranked { op, error, widen }| {
        let instruction = &original[ops[op].0][ops[op].1];
        ErrorSource {
            instruction: instruction.name().to_owned(),
            op: origin::op_of(&original, instruction).to_owned(),
            element_type: types[op],
            provenance: provenance(op),
            error,
            widen,
        }
    };
    let sources = worst.into_iter().map(source).collect();
    Ok(Ranking { sources, errors })
}

/// In the order of their first ops. An op without a line stands alone.
fn by_line(sources: impl Iterator<Item = Option<String>>) -> Vec<Ops> {
    let mut lines: Vec<Ops> = Vec::new();
    let mut places = BTreeMap::new();
    for (op, source) in sources.enumerate() {
        let place = source.map_or(lines.len(), |line| {
            *places.entry(line).or_insert(lines.len())
        });
        lines.resize(lines.len().max(place + 1), Vec::new());
        lines[place].push(op);
    }
    lines
}

fn narrowest_float(module: &Module, (computation, id): (CompId, InstrId)) -> ElementType {
    let computation = &module[computation];
    let values = computation[id].operands.iter().chain([&id]);
    values
        .flat_map(|&value| computation[value].shape.leaves())
        .map(|array| array.element_type().real_part())
        .filter(|element| element.is_float())
        .min_by_key(|element| element.byte_width())
        .unwrap_or(ElementType::F32)
}

fn wider_type(element: ElementType) -> ElementType {
    match element {
        ElementType::F32 => ElementType::F64,
        _ => ElementType::F32,
    }
}

/// A line, by its worst op.
#[derive(Serialize, Deserialize)]
struct Ranked {
    op: usize,
    error: f64,
    widen: bool,
}

struct Experiments<'a> {
    call: Call<'a>,
    arguments: &'a [Tensor],
    /// Of the array of switches.
    length: usize,
    results: &'a [Judged<'a>],
    exact: Vec<Tensor>,
}

impl<'a> Experiments<'a> {
    fn new(
        call: Call<'a>,
        arguments: &'a [Tensor],
        length: usize,
        results: &'a [Judged<'a>],
    ) -> Result<Self> {
        worker::stage("measuring the error of each line");
        let mut experiments = Self {
            call,
            arguments,
            length,
            results,
            exact: Vec::new(),
        };
        experiments.exact = experiments.run(&vec![Setting::F64; length])?;
        Ok(experiments)
    }

    /// `types` has the narrowest float of each op.
    fn rank(&mut self, lines: &[Ops], types: &[ElementType]) -> Result<(Vec<Ranked>, Errors)> {
        let mut worst = self.worst(lines, MOST_LINES)?;
        // By how many of the worst lines are widened.
        let mut settings = vec![Setting::OwnTypes; self.length];
        let mut remaining = vec![self.effect(&settings)?];
        for &(line, _) in &worst {
            if remaining.last().is_some_and(|last| !last.exceeds_tolerance) {
                break;
            }
            for &op in &lines[line] {
                settings[op] = match wider_type(types[op]) {
                    ElementType::F32 => Setting::F32,
                    _ => Setting::F64,
                };
            }
            remaining.push(self.effect(&settings)?);
        }
        let to_widen = worth_widening(&remaining);
        worst.truncate(SHOWN_LINES.max(to_widen));

        let mut ranked = Vec::new();
        for (place, (line, error)) in worst.into_iter().enumerate() {
            let singles: Vec<Ops> = lines[line].iter().map(|&op| vec![op]).collect();
            let at = self.worst(&singles, 1)?.pop().map_or(0, |(at, _)| at);
            ranked.push(Ranked {
                op: lines[line][at],
                error,
                widen: place < to_widen,
            });
        }
        let errors = Errors {
            of_run: self.effect_on(|result| result.got).error,
            of_rounding: remaining[0].error,
            widened: remaining[to_widen],
        };
        Ok((ranked, errors))
    }

    fn run(&mut self, settings: &[Setting]) -> Result<Vec<Tensor>> {
        let bytes = Vec::from_iter(settings.iter().map(|&setting| setting as u8));
        let switches = Tensor::from_bytes(ElementType::U8, &[self.length], &bytes)?;
        (self.call)(&[self.arguments, &[switches]].concat())
    }

    fn effect(&mut self, settings: &[Setting]) -> Result<Effect> {
        let results = self.run(settings)?;
        Ok(self.effect_on(|result| &results[result.index]))
    }

    fn effect_on<'t>(&self, got: impl Fn(&Judged<'a>) -> &'t Tensor) -> Effect {
        let mut all = Effect::default();
        for result in self.results {
            let effect = result.effect(got(result), &self.exact[result.index]);
            all.error = all.error.max(effect.error);
            all.exceeds_tolerance |= effect.exceeds_tolerance;
        }
        all
    }

    /// The places and errors of the `most` worst candidates. Of many, neighbours are tried
    /// together, and only the worst groups are split.
    fn worst(&mut self, candidates: &[Ops], most: usize) -> Result<Vec<(usize, f64)>> {
        const PARTS: usize = 4;
        let places = Vec::from_iter(0..candidates.len());
        let mut pending = Vec::from_iter(places.chunks(places.len().div_ceil(PARTS * most).max(1)));
        let mut measured: Vec<(&[usize], f64)> = Vec::new();
        while !pending.is_empty() {
            for group in pending.drain(..) {
                let mut settings = vec![Setting::F64; self.length];
                for &op in group.iter().flat_map(|&place| &candidates[place]) {
                    settings[op] = Setting::OwnTypes;
                }
                measured.push((group, self.effect(&settings)?.error));
            }
            measured.retain(|&(_, error)| error > 0.0);
            // An overflow also spoils the lines that use its value, so the first comes first.
            measured.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
            measured.truncate(most);
            for (group, _) in measured.extract_if(.., |(group, _)| group.len() > 1) {
                pending.extend(group.chunks(group.len().div_ceil(PARTS)));
            }
        }
        Ok(Vec::from_iter(
            measured.into_iter().map(|(group, error)| (group[0], error)),
        ))
    }
}

/// How many of the worst lines make the results agree, or else remove most of the error that all of
/// them can. `remaining` has the effect with none widened, with one, and so on.
fn worth_widening(remaining: &[Effect]) -> usize {
    let least = (remaining.iter()).fold(NOT_FINITE, |least, each| least.min(each.error));
    let agreeing = remaining.iter().position(|each| !each.exceeds_tolerance);
    let near_least = || remaining.iter().position(|each| each.error / 2.0 <= least);
    agreeing.or_else(near_least).unwrap_or(0)
}

impl Judged<'_> {
    fn effect(&self, got: &Tensor, exact: &Tensor) -> Effect {
        let mut effect = Effect::default();
        if got.bytes() == exact.bytes() {
            return effect;
        }
        let Some(format) = FloatFormat::of(self.got.element().real_part()) else {
            return Effect {
                error: got.distance(exact) / got.count() as f64,
                exceeds_tolerance: true,
            };
        };
        // Values near zero count as the tolerance counts them.
        let floor = match self.atol / self.rtol {
            floor if floor.is_normal() && !self.is_small => floor,
            _ => typical_size(exact),
        };
        let round = |value: f64| format.decode(format.encode(value));
        let mut sum = 0.0;
        for (got, exact) in got.scalars().zip(exact.scalars()) {
            let (got, exact) = (got.parts(), exact.parts());
            let size = exact.0.hypot(exact.1);
            for (got, exact) in [(got.0, exact.0), (got.1, exact.1)] {
                if got == exact {
                    continue;
                }
                let (stored, wanted) = (round(got), round(exact));
                if stored.is_finite() && wanted.is_finite() {
                    sum += ((got - exact) / (size + floor)).powi(2);
                    effect.exceeds_tolerance |=
                        (stored - wanted).abs() > self.atol + self.rtol * size;
                } else if stored != wanted && !(stored.is_nan() && wanted.is_nan()) {
                    (sum, effect.exceeds_tolerance) = (f64::INFINITY, true);
                }
            }
        }
        effect.error = (sum / got.count() as f64).sqrt().min(NOT_FINITE);
        effect
    }
}

fn finite_sizes(array: &Tensor) -> impl Iterator<Item = f64> {
    let sizes = array.scalars().map(Scalar::magnitude);
    sizes.filter(|size| size.is_finite())
}

fn typical_size(array: &Tensor) -> f64 {
    let mean = finite_sizes(array).sum::<f64>() / array.count() as f64;
    if mean.is_normal() { mean } else { 1.0 }
}

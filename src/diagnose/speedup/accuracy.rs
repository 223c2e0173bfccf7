//! Judges whether a rewritten program can stand in for the original: the same shardings, and the
//! same results within rounding.
//!
//! A rewrite is valid by reasoning. This check finds the inputs on which rounding matters, and a
//! fault of the rewrite or of the compiler.

use std::cell::OnceCell;

use super::candidate::Rewriter;
use crate::diagnose::trial::{Trial, first_line};
use crate::exec::Outcome;
use crate::hlo::ElementType;
use crate::hlo::numeric::FloatFormat;
use crate::passes::reference;
use crate::support::error::{Result, clip};
use crate::support::interrupt;
use crate::tensor::{self, Fill, Tensor, Tolerance};

/// A candidate may be this many times as far from a run in a wider type as the original is.
const SLACK: f64 = 3.0;
/// The error of fewer elements than this can be small by luck.
const FEW_ELEMENTS: usize = 64;

pub(super) struct Checker<'a> {
    original: Trial<'a>,
    rewriter: &'a Rewriter<'a>,
    tolerance: Tolerance,
    given: Sample,
    /// With numbers in place of the arguments that are all zero, as a new model's and a warm-up's
    /// often are. A product with those would hide any error.
    filled: OnceCell<Option<Sample>>,
}

/// The original's results on some arguments.
struct Sample {
    arguments: Vec<Tensor>,
    results: Vec<(String, Tensor)>,
    /// Made when the first candidate needs it. The error says why there is none.
    wide: OnceCell<Result<Wide, String>>,
}

struct Wide {
    results: Vec<Tensor>,
    /// Of the narrowest type that the original computes in.
    epsilon: f64,
}

impl Sample {
    fn new(arguments: Vec<Tensor>, outcome: &Outcome) -> Self {
        let results = outcome
            .arrays()
            .map(|(name, array)| (name.to_string(), array.clone()))
            .collect();
        Self {
            arguments,
            results,
            wide: OnceCell::new(),
        }
    }
}

impl<'a> Checker<'a> {
    /// `first` is a run of `original`.
    pub fn new(
        original: Trial<'a>,
        rewriter: &'a Rewriter<'a>,
        first: &Outcome,
        tolerance: Tolerance,
    ) -> Self {
        let given = Sample::new(original.arguments.to_vec(), first);
        Self {
            original,
            rewriter,
            tolerance,
            given,
            filled: OnceCell::new(),
        }
    }

    /// What is wrong with a candidate. `first` is a run of it.
    pub fn objection(&self, candidate: &Trial<'_>, first: &Outcome) -> Result<Option<String>> {
        let mut objection = self.difference(first, &self.given);
        if objection.is_none() && self.original.program.signature.grid.partitions > 1 {
            objection = (shards(candidate)? != shards(&self.original)?)
                .then(|| "changes how an argument or a result is sharded".to_owned());
        }
        if objection.is_none()
            && let Some(filled) = self.filled.get_or_init(|| self.fill_zeros())
        {
            let outcome = Trial {
                arguments: &filled.arguments,
                ..candidate.clone()
            }
            .run(0, 1)?;
            objection = self.difference(&outcome, filled).map(|how| {
                format!("{how}, with numbers in place of the arguments that are all zero")
            });
        }
        // A run that Ctrl-C has ended proves nothing either way.
        Ok(objection.or_else(|| interrupt::is_pending().then(|| "was interrupted".to_owned())))
    }

    /// `None` if there is no such argument, or if the original cannot take the numbers.
    fn fill_zeros(&self) -> Option<Sample> {
        let is_zero = |array: &Tensor| {
            array.element().real_part().is_float()
                && array.count() > 1
                && array.bytes().iter().all(|&byte| byte == 0)
        };
        if !self.given.arguments.iter().any(is_zero) {
            return None;
        }
        // Positive, since an optimizer takes the root of its second moments.
        let fill = |(seed, array): (u64, &Tensor)| match is_zero(array) {
            true => {
                tensor::generate(array.element(), array.dims(), Fill::Uniform(0.0, 0.1), seed).ok()
            }
            false => Some(array.clone()),
        };
        let arguments: Vec<Tensor> = (0..)
            .zip(&self.given.arguments)
            .map(fill)
            .collect::<Option<_>>()?;
        let outcome = Trial {
            arguments: &arguments,
            ..self.original.clone()
        }
        .run(0, 1)
        .ok()?;
        let has_numbers = outcome.arrays().all(|(_, array)| !array.is_all_nan());
        has_numbers.then(|| Sample::new(arguments, &outcome))
    }

    fn difference(&self, outcome: &Outcome, sample: &Sample) -> Option<String> {
        let got: Vec<&Tensor> = outcome.arrays().map(|(_, array)| array).collect();
        let pairs = || got.iter().zip(&sample.results);
        if got.len() != sample.results.len()
            || pairs().any(|(got, (_, want))| got.ty() != want.ty())
        {
            return Some("gives results of other types".to_owned());
        }
        if self.tolerance.rtol.is_some() || self.tolerance.atol.is_some() {
            let agrees = |got, want| {
                tensor::compare(got, want, self.tolerance).is_ok_and(|each| each.agrees())
            };
            let (_, (name, _)) = pairs().find(|(got, (_, want))| !agrees(got, want))?;
            return Some(format!("changes {name} by more than the tolerance"));
        }
        // Elements that stay the same do not count, or one mask's -1e9 would excuse all others.
        let norms: Vec<f64> = pairs()
            .map(|(got, (_, want))| want.norm_where_unlike(got))
            .collect();
        let largest = norms.iter().copied().fold(0.0, f64::max);
        for (at, (got, (name, want))) in pairs().enumerate() {
            let rounding = match want.element().real_part() {
                ElementType::F64 => 1e-9,
                element if element.is_float() => 1e-4,
                _ => 0.0,
            };
            // A gradient that is zero in exact arithmetic holds only the rounding of larger values.
            let error = got.distance(want);
            if error <= rounding * (norms[at] + 1e-3 * largest) {
                continue;
            }
            let change = match error {
                f64::INFINITY => return Some(format!("moves the NaNs or infinities in {name}")),
                _ if rounding == 0.0 => format!("changes {error} elements of {name}"),
                _ => format!("changes {name} by {:.1e} of its norm", error / norms[at]),
            };
            let run_wide = || {
                self.run_wide(sample)
                    .map_err(|error| clip(first_line(&error), 100).to_string())
            };
            let wide = match sample.wide.get_or_init(run_wide) {
                Ok(wide) => wide,
                Err(why) => {
                    return Some(format!("{change}, and a run in a wider type fails ({why})"));
                }
            };
            let luck = if want.count() < FEW_ELEMENTS {
                wide.epsilon * norms[at]
            } else {
                0.0
            };
            let [own, originals] = [got, want].map(|each| each.distance(&wide.results[at]));
            if !originals.is_finite() || own > SLACK * originals + luck {
                return Some(format!(
                    "{change}, which is more than the original's rounding"
                ));
            }
        }
        None
    }

    fn run_wide(&self, sample: &Sample) -> Result<Wide> {
        let mut module = self.rewriter.prepared.clone();
        let narrowest = reference::widen_one_step(&mut module)?;
        let program = self.rewriter.program(&module)?;
        let outcome = Trial {
            program: &program,
            arguments: &sample.arguments,
            ..self.original.clone()
        }
        .run(0, 1)?;
        // A card multiplies f32 with the mantissa of f16.
        let is_tf32 = narrowest == ElementType::F32 && self.original.device.is_nvidia();
        let format = FloatFormat::of(if is_tf32 { ElementType::F16 } else { narrowest });
        Ok(Wide {
            results: outcome.arrays().map(|(_, array)| array.clone()).collect(),
            epsilon: format.map_or(0.0, FloatFormat::epsilon),
        })
    }
}

/// The size of each array's shards, and where each device's starts. The compiler chooses those that
/// the program does not state, and a script sees its choice.
fn shards(trial: &Trial<'_>) -> Result<impl PartialEq + use<>> {
    let interface = trial.compiling(|compilation| compilation.interface())?;
    let slots = interface.parameters.into_iter().chain(interface.results);
    Ok(Vec::from_iter(
        slots.map(|slot| (slot.shard_dims, slot.corners)),
    ))
}

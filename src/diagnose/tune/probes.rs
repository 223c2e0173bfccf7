//! The inputs on which a candidate must give the base's results.
//!
//! One set of inputs shows little: it has no NaN to lose, it takes one path through the program's
//! loops and branches, and its results may all lie within the absolute tolerance.

use crate::diagnose::trial::{Trial, first_line};
use crate::exec::Outcome;
use crate::hlo::numeric::{FloatFormat, little_endian};
use crate::support::error::{Result, clip};
use crate::tensor::{self, Scalar, Tensor, Tolerance};
use crate::worker;

/// With more float parameters than this, they take their NaNs in as many groups.
const MOST_NAN_GROUPS: usize = 16;
/// With no more than this, every candidate gets a NaN in each by itself.
const FEW_PARAMETERS: usize = 3;

/// A way to change the given inputs.
enum Variation {
    /// A NaN in each of these parameters.
    Nans(Vec<usize>),
    /// Every float goes through a function. The text names the new inputs.
    Values(&'static str, fn(f64) -> f64),
}

struct Probe {
    variation: Variation,
    /// The base's results, or `None` where it ends with an error, as a solver does on a NaN.
    wanted: Option<Vec<Tensor>>,
}

/// How far a candidate's results may be from the base's.
#[derive(Clone, Copy, Default)]
pub struct Tolerances {
    given: Tolerance,
    /// How far two runs of the base are apart, as a share of an array's norm. A card adds with
    /// atomics, in any order.
    noise: f64,
}

impl Tolerances {
    /// `first` and `second` are the results of two runs of the base.
    pub fn new(given: Tolerance, first: &[Tensor], second: &[Tensor]) -> Self {
        /// Results that vary more than this show nothing, and get no allowance.
        const MOST_NOISE: f64 = 0.02;
        let shares = first
            .iter()
            .zip(second)
            .map(|(first, second)| first.distance(second) / first.norm_where_unlike(second));
        let noise = shares
            .filter(|&share| share <= MOST_NOISE)
            .fold(0.0, f64::max);
        Self { given, noise }
    }

    fn is_noise(self, got: &Tensor, want: &Tensor) -> bool {
        let is_default = self.given.rtol.is_none() && self.given.atol.is_none();
        is_default
            && self.noise > 0.0
            && got.ty() == want.ty()
            && got.distance(want) <= 4.0 * self.noise * want.norm_where_unlike(got)
    }
}

pub struct Probes {
    probes: Vec<Probe>,
    tolerance: Tolerances,
}

impl Probes {
    /// The few that every candidate is checked on.
    pub fn quick(base: &Trial<'_>, tolerance: Tolerances) -> Result<Self> {
        let floats = float_parameters(base.arguments);
        let mut variations = Vec::new();
        if !floats.is_empty() {
            variations.push(Variation::Values("larger inputs", |value| 4.0 * value));
        }
        match floats.len() {
            ..=FEW_PARAMETERS => variations.extend(nan_groups(&floats)),
            _ => variations.push(Variation::Nans(floats)),
        }
        Self::record(base, variations, tolerance)
    }

    /// The rest, for a candidate that is about to be kept. One parameter's NaN can hide the loss of
    /// another's, so each gets a turn.
    pub fn thorough(base: &Trial<'_>, tolerance: Tolerances) -> Result<Self> {
        let floats = float_parameters(base.arguments);
        let mut variations = Vec::new();
        if !floats.is_empty() {
            variations.push(Variation::Values("positive inputs", f64::abs));
        }
        if floats.len() > FEW_PARAMETERS {
            variations.extend(nan_groups(&floats));
        }
        Self::record(base, variations, tolerance)
    }

    fn record(base: &Trial<'_>, variations: Vec<Variation>, tolerance: Tolerances) -> Result<Self> {
        let mut probes = Vec::new();
        for variation in variations {
            let wanted = match variation.run(base)? {
                Ok(outcome) => Some(all_arrays(&outcome)),
                Err(error) if error.code() == Some(worker::INTERRUPTED) => return Err(error),
                // A loop that waits for convergence has no results to keep.
                Err(error) if error.code() == Some(worker::TIMEOUT) => {
                    worker::note(format!(
                        "note: with {variation} the program itself does not end, so no candidate \
                         is run on that"
                    ));
                    continue;
                }
                Err(_) => None,
            };
            probes.push(Probe { variation, wanted });
        }
        Ok(Self { probes, tolerance })
    }

    /// The first way in which the candidate differs from the base.
    pub fn fault(&self, candidate: &Trial<'_>) -> Result<Option<String>> {
        for Probe { variation, wanted } in &self.probes {
            let fault = match (variation.run(candidate)?, wanted) {
                (Err(error), _) if error.code() == Some(worker::INTERRUPTED) => return Err(error),
                (Err(error), None) if error.code() != Some(worker::TIMEOUT) => continue,
                (Err(error), _) => format!("fails ({})", clip(first_line(&error), 120)),
                (Ok(_), None) => "hides the program's error".to_owned(),
                (Ok(outcome), Some(wanted)) => {
                    match difference(&all_arrays(&outcome), wanted, self.tolerance) {
                        Some(difference) => difference.to_owned(),
                        None => continue,
                    }
                }
            };
            return Ok(Some(format!("{fault} with {variation}")));
        }
        Ok(None)
    }
}

/// The results, and what the program sent to the host.
pub fn all_arrays(outcome: &Outcome) -> Vec<Tensor> {
    outcome.arrays().map(|(_, array)| array.clone()).collect()
}

pub fn difference(got: &[Tensor], wanted: &[Tensor], leeway: Tolerances) -> Option<&'static str> {
    const CHANGED: &str = "changes the results";
    if got.len() != wanted.len() {
        return Some(CHANGED);
    }
    let (got, want) = got
        .iter()
        .zip(wanted)
        .find(|(got, want)| !leeway.is_noise(got, want) && !agrees(got, want, leeway.given))?;
    let is_nan = |value: Scalar| value.parts().0.is_nan() || value.parts().1.is_nan();
    let has_same_nans = got.scalars().map(is_nan).eq(want.scalars().map(is_nan));
    Some(if has_same_nans {
        CHANGED
    } else {
        "loses or makes NaNs"
    })
}

/// Unless the user gives one, the absolute tolerance follows the size of the array's values. A fixed
/// one would let a small gradient become zero.
fn agrees(got: &Tensor, want: &Tensor, given: Tolerance) -> bool {
    let Ok(usual) = tensor::compare(got, want, given) else {
        return false;
    };
    if usual.worst.is_none() || given.atol.is_some() {
        return usual.agrees();
    }
    let mut sizes: Vec<f64> = want
        .scalars()
        .map(tensor::Scalar::magnitude)
        .filter(|size| size.is_finite() && *size > 0.0)
        .collect();
    // The median, since one mask's -1e30 must not excuse all else.
    let typical = match sizes.len() {
        0 => 0.0,
        count => *sizes.select_nth_unstable_by(count / 2, f64::total_cmp).1,
    };
    let scaled = Tolerance {
        atol: Some(usual.rtol * typical),
        ..given
    };
    tensor::compare(got, want, scaled).is_ok_and(|comparison| comparison.agrees())
}

fn is_inexact(array: &Tensor) -> bool {
    array.element().real_part().is_float() && array.count() > 0
}

fn float_parameters(arguments: &[Tensor]) -> Vec<usize> {
    Vec::from_iter((0..arguments.len()).filter(|&at| is_inexact(&arguments[at])))
}

fn nan_groups(floats: &[usize]) -> Vec<Variation> {
    let groups = floats.len().min(MOST_NAN_GROUPS);
    let group = |first: usize| floats[first..].iter().step_by(groups).copied().collect();
    (0..groups).map(group).map(Variation::Nans).collect()
}

impl Variation {
    /// The inner result is the program's. The inputs are made anew each time, since they may be large.
    fn run(&self, trial: &Trial<'_>) -> Result<Result<Outcome>> {
        let mut arguments = trial.arguments.to_vec();
        match self {
            Self::Nans(parameters) => {
                for (turn, &at) in parameters.iter().enumerate() {
                    arguments[at] = with_a_nan(&arguments[at], turn)?;
                }
            }
            Self::Values(_, change) => {
                for at in float_parameters(trial.arguments) {
                    arguments[at] = mapped(&arguments[at], *change)?;
                }
            }
        }
        let varied = Trial {
            arguments: &arguments,
            ..trial.clone()
        };
        Ok(varied.run(0, 1))
    }
}

impl std::fmt::Display for Variation {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Values(name, _) => out.write_str(name),
            Self::Nans(parameters) => match parameters[..] {
                [only] => write!(out, "a NaN in parameter {only}"),
                _ => write!(out, "NaNs in {} parameters", parameters.len()),
            },
        }
    }
}

/// Parameters that take their NaNs together get them in different places.
fn with_a_nan(array: &Tensor, position: usize) -> Result<Tensor> {
    // Some narrow types have no NaN.
    let Ok(nan) = Tensor::from_scalars(array.element(), &[], &[Scalar::Float(f64::NAN)]) else {
        return Ok(array.clone());
    };
    let width = nan.bytes().len();
    Tensor::build(array.element(), array.dims(), |bytes| {
        bytes.copy_from_slice(array.bytes());
        bytes[position % array.count() * width..][..width].copy_from_slice(nan.bytes());
        Ok(())
    })
}

/// A finite value stays finite, at the type's largest if need be.
fn mapped(array: &Tensor, change: fn(f64) -> f64) -> Result<Tensor> {
    let part = array.element().real_part();
    let Some(format) = FloatFormat::of(part) else {
        return Ok(array.clone());
    };
    let (width, largest) = (part.byte_width(), format.max());
    Tensor::build(array.element(), array.dims(), |bytes| {
        bytes.copy_from_slice(array.bytes());
        for element in bytes.chunks_exact_mut(width) {
            let value = format.decode(little_endian(element));
            if value.is_finite() {
                let bits = format.encode(change(value).clamp(-largest, largest));
                element.copy_from_slice(&bits.to_le_bytes()[..width]);
            }
        }
        Ok(())
    })
}

#[test]
fn a_small_result_that_becomes_zero_differs_and_rounding_does_not() {
    let array = |values: [f64; 3]| {
        let element = crate::hlo::ElementType::F32;
        [Tensor::from_scalars(element, &[3], &values.map(Scalar::Float)).unwrap()]
    };
    let differs = |got, want| difference(&array(got), &array(want), Tolerances::default());
    assert!(differs([0.0; 3], [1e-7, -2e-7, 0.0]).is_some());
    assert!(differs([300.0, -200.0, 1e-3], [300.0, -200.0, 2e-3]).is_none());
    assert_eq!(
        differs([1.0; 3], [1.0, f64::NAN, 1.0]),
        Some("loses or makes NaNs")
    );
}

#[test]
fn what_varies_between_two_runs_of_the_base_is_allowed() {
    let array = |last: f64| {
        let values = [100.0 + last, 0.01, 0.01, last].map(Scalar::Float);
        [Tensor::from_scalars(crate::hlo::ElementType::F32, &[4], &values).unwrap()]
    };
    let leeway = Tolerances::new(Tolerance::default(), &array(0.0), &array(0.001));
    assert!(difference(&array(0.002), &array(0.0), Tolerances::default()).is_some());
    assert!(difference(&array(0.002), &array(0.0), leeway).is_none());
    assert!(difference(&array(0.02), &array(0.0), leeway).is_some());
}

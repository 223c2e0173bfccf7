//! Judges whether a rewritten program gives the original's results, within rounding.
//!
//! A rewrite is valid by reasoning. This check finds the inputs on which rounding matters, and a
//! fault of the rewrite or of the compiler.

use super::candidate::Rewriter;
use crate::diagnose::trial::{Trial, first_line};
use crate::exec::Outcome;
use crate::hlo::ElementType;
use crate::hlo::numeric::FloatFormat;
use crate::passes::reference;
use crate::support::error::{Result, clip};
use crate::support::interrupt;
use crate::tensor::{self, Tensor, Tolerance};

/// A candidate may be this many times as far from a run in a wider type as the original is.
const SLACK: f64 = 3.0;
/// The error of fewer elements than this can be small by luck.
const FEW_ELEMENTS: usize = 64;

pub(super) struct Judge<'a> {
    original: Trial<'a>,
    rewriter: &'a Rewriter<'a>,
    tolerance: Tolerance,
    wanted: Vec<(String, Tensor)>,
    /// Made when the first candidate needs it. The error says why there is none.
    wide: Option<Result<Wide, String>>,
}

struct Wide {
    results: Vec<Tensor>,
    /// Of the narrowest type that the original computes in.
    epsilon: f64,
}

impl<'a> Judge<'a> {
    /// `first` is a run of `original`.
    pub fn new(
        original: Trial<'a>,
        rewriter: &'a Rewriter<'a>,
        first: &Outcome,
        tolerance: Tolerance,
    ) -> Self {
        let wanted = first
            .arrays()
            .map(|(name, array)| (name.to_string(), array.clone()))
            .collect();
        Self {
            original,
            rewriter,
            tolerance,
            wanted,
            wide: None,
        }
    }

    /// What is wrong with a candidate's results.
    pub fn objection(&mut self, outcome: &Outcome) -> Result<Option<String>> {
        let got: Vec<&Tensor> = outcome.arrays().map(|(_, array)| array).collect();
        let is_alike = |(got, (_, want)): (&&Tensor, &(String, Tensor))| got.ty() == want.ty();
        if got.len() != self.wanted.len() || !got.iter().zip(&self.wanted).all(is_alike) {
            return Ok(Some("gives results of other types".to_owned()));
        }
        let norms: Vec<f64> = self.wanted.iter().map(|(_, want)| want.norm()).collect();
        let largest = norms.iter().copied().fold(0.0, f64::max);
        for (at, got) in got.into_iter().enumerate() {
            let (name, want) = self.wanted[at].clone();
            if self.tolerance.rtol.is_some() || self.tolerance.atol.is_some() {
                match tensor::compare(got, &want, self.tolerance)?.agrees() {
                    true => continue,
                    false => return Ok(Some(format!("changes {name} by more than the tolerance"))),
                }
            }
            let rounding = match want.element().real_part() {
                ElementType::F64 => 1e-9,
                element if element.is_float() => 1e-4,
                _ => 0.0,
            };
            // A gradient that is zero in exact arithmetic holds only the rounding of larger values.
            let error = got.distance(&want);
            if error <= rounding * (norms[at] + 1e-3 * largest) {
                continue;
            }
            let change = match error {
                f64::INFINITY => {
                    return Ok(Some(format!("moves the NaNs or infinities in {name}")));
                }
                _ if rounding == 0.0 => format!("changes {error} elements of {name}"),
                _ => format!("changes {name} by {:.1e} of its norm", error / norms[at]),
            };
            let wide = match self.wide()? {
                Ok(wide) => wide,
                Err(why) => {
                    return Ok(Some(format!(
                        "{change}, and a run in a wider type fails ({why})"
                    )));
                }
            };
            let luck = match want.count() < FEW_ELEMENTS && rounding > 0.0 {
                true => wide.epsilon * norms[at],
                false => 0.0,
            };
            let (own, originals) = (
                got.distance(&wide.results[at]),
                want.distance(&wide.results[at]),
            );
            if !originals.is_finite() || own > SLACK * originals + luck {
                return Ok(Some(format!(
                    "{change}, which is more than the original's rounding"
                )));
            }
        }
        Ok(None)
    }

    fn wide(&mut self) -> Result<&Result<Wide, String>> {
        let wide = match self.wide.take() {
            Some(known) => known,
            None => match self.run_wide() {
                Err(error) if interrupt::is_pending() => return Err(error),
                outcome => outcome.map_err(|error| clip(first_line(&error), 100).to_string()),
            },
        };
        Ok(self.wide.insert(wide))
    }

    fn run_wide(&self) -> Result<Wide> {
        let mut module = self.rewriter.prepared.clone();
        let narrowest = reference::widen_one_step(&mut module)?;
        let program = self.rewriter.program(&module)?;
        let outcome = Trial {
            program: &program,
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

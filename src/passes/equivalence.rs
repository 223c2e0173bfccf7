//! Holds a pipeline to the results that the module gave before it.

use super::{Context, Pipeline};
use crate::error::{Error, Fault, Result};
use crate::hlo::Module;
use crate::tensor::{Tensor, Tolerance, compare};

pub struct Equivalence {
    original: Module,
    inputs: Vec<Tensor>,
    expected: Vec<Tensor>,
    tolerance: Tolerance,
}

impl Equivalence {
    /// Runs the module as it is.
    pub fn record(module: &Module, inputs: Vec<Tensor>, tolerance: Tolerance, context: &Context) -> Result<Self> {
        let expected = (context.evaluate)(module, &inputs).map_err(|error| error.context("before any pass"))?;
        Ok(Self { original: module.clone(), inputs, expected, tolerance })
    }

    /// Runs what `pipeline` made of the module. On a difference, names the first pass that makes one.
    pub fn check(mut self, transformed: &Module, pipeline: &Pipeline, context: &Context) -> Result<()> {
        let Some(difference) = self.difference(transformed, context)? else { return Ok(()) };
        let failure = |message| Error::input(message).with_code("opt::not_equivalent");
        let mut module = std::mem::take(&mut self.original);
        pipeline.run(&mut module, &Context { note: &|_| {}, ..*context }, |step| {
            match if step.changed { self.difference(step.module, context)? } else { None } {
                Some(difference) => Err(failure(format!("the pass `{}` changed the results: {difference}", step.pass))),
                None => Ok(()),
            }
        })?;
        Err(failure(format!("the results differ, but not on a second run: {difference}")))
    }

    fn difference(&self, module: &Module, context: &Context) -> Result<Option<String>> {
        let results = match (context.evaluate)(module, &self.inputs) {
            Err(error) if error.fault() == Fault::Environment => return Err(error),
            Err(error) => return Ok(Some(format!("it no longer runs: {}", error.message()))),
            Ok(results) => results,
        };
        Ok(first_difference(&results, &self.expected, self.tolerance))
    }
}

/// Describes the first result that is not as expected.
pub(crate) fn first_difference(results: &[Tensor], expected: &[Tensor], tolerance: Tolerance) -> Option<String> {
    if results.len() != expected.len() {
        return Some(format!("expected {} results, found {}", expected.len(), results.len()));
    }
    results.iter().zip(expected).enumerate().find_map(|(index, (got, want))| match compare(got, want, tolerance) {
        Ok(comparison) => (!comparison.agrees()).then(|| format!("result {index}: {comparison}")),
        Err(error) => Some(format!("result {index}: {}", error.message())),
    })
}

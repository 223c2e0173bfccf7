//! Holds the file that passes wrote to the results of the file that they were given.

use crate::exec::{Evaluator, Inputs, Program};
use crate::hlo::Module;
use crate::passes::{Context, Pipeline};
use crate::source::Source;
use crate::support::error::{Error, Fault, Result};
use crate::tensor::{Tensor, Tolerance, first_difference};

pub struct Equivalence {
    inputs: Vec<Tensor>,
    expected: Vec<Tensor>,
    tolerance: Tolerance,
    evaluator: Evaluator,
}

impl Equivalence {
    /// Runs the file as it was given.
    pub fn record(
        given: &Source,
        inputs: &Inputs,
        tolerance: Tolerance,
        evaluator: &Evaluator,
    ) -> Result<Self> {
        let record = || {
            let copy = Source::from_bytes(given.name(), given.bytes().to_vec())?;
            let chain = [evaluator.read(copy)?];
            let inputs = Inputs {
                is_checked: true,
                ..inputs.clone()
            }
            .resolve(&chain)?;
            Ok((evaluator.program(&chain[0], &inputs)?, inputs))
        };
        let (expected, inputs) =
            record().map_err(|error: Error| error.context("before any pass"))?;
        Ok(Self {
            inputs,
            expected,
            tolerance,
            evaluator: evaluator.clone(),
        })
    }

    /// Runs the bytes that were `written` after `pipeline` changed `original`. On a difference,
    /// names its first cause.
    pub fn check(
        &self,
        written: &[u8],
        mut original: Module,
        pipeline: &Pipeline,
        context: &Context,
    ) -> Result<()> {
        let output = Source::from_bytes("the output", written.to_vec())?;
        let Some(difference) = self.difference(self.evaluator.read(output))? else {
            let names = (0..).map(|index| format!("result {index}"));
            return super::require_evidence(names.zip(&self.expected), self.tolerance);
        };
        let failure = |message| Error::input(message).with_code("opt::not_equivalent");
        let differs = |module: &Module| self.difference(Program::from_module(module.clone()));
        if let Some(difference) = differs(&original)? {
            return Err(failure(format!(
                "the results differ before any pass has run: {difference}"
            )));
        }
        pipeline.run(
            &mut original,
            &Context {
                note: &|_| {},
                ..*context
            },
            |step| match if step.changed {
                differs(step.module)?
            } else {
                None
            } {
                Some(difference) => Err(failure(format!(
                    "the pass `{}` changed the results: {difference}",
                    step.pass
                ))),
                None => Ok(()),
            },
        )?;
        Err(failure(format!(
            "the passes keep the results, but writing the module changes them: {difference}"
        )))
    }

    fn difference(&self, program: Result<Program>) -> Result<Option<String>> {
        match program.and_then(|program| self.evaluator.program(&program, &self.inputs)) {
            Err(error) if error.fault() == Fault::Environment => Err(error),
            Err(error) => Ok(Some(format!("it no longer runs: {}", error.message()))),
            Ok(results) => Ok(first_difference(&results, &self.expected, self.tolerance)),
        }
    }
}

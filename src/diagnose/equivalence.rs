//! Holds the file that passes wrote to the results of the file that they were given.

use crate::exec::{Evaluator, Inputs, Program, ReadOptions};
use crate::hlo::Module;
use crate::passes::{Context, Pipeline};
use crate::source::Source;
use crate::support::error::{Error, Fault, Result};
use crate::tensor::{Tensor, Tolerance, first_difference};

/// The code of the error for results that differ.
pub const NOT_EQUIVALENT: &str = "opt::not_equivalent";

#[derive(Clone)]
pub struct Equivalence {
    inputs: Vec<Tensor>,
    expected: Vec<Tensor>,
    tolerance: Tolerance,
    evaluator: Evaluator,
    /// How the output is read, so that it takes the same inputs.
    reading: ReadOptions,
}

impl Equivalence {
    /// Runs the file as it was given.
    pub fn record(
        given: &Source,
        inputs: &Inputs,
        tolerance: Tolerance,
        evaluator: &Evaluator,
    ) -> Result<Self> {
        let reading = ReadOptions {
            arguments: inputs.given.clone(),
            platform: evaluator.device.jax_platform(),
            ..ReadOptions::default()
        };
        Self::record_with(given, inputs, tolerance, evaluator, reading)
    }

    fn record_with(
        given: &Source,
        inputs: &Inputs,
        tolerance: Tolerance,
        evaluator: &Evaluator,
        mut reading: ReadOptions,
    ) -> Result<Self> {
        let record = || {
            let copy = Source::from_bytes(given.name(), given.bytes().to_vec())?;
            let chain = [Program::read(copy, &reading)?];
            let inputs = Inputs {
                is_checked: true,
                ..inputs.clone()
            }
            .resolve(&chain)?;
            Ok((
                evaluator.program(&chain[0], &inputs)?,
                inputs,
                chain[0].signature.grid,
            ))
        };
        let (expected, inputs, grid) =
            record().map_err(|error: Error| error.context("before any pass"))?;
        // These fix symbolic shapes, and have a partitioned output take whole arrays.
        if !grid.is_per_partition && grid.replicas == 1 {
            reading.arguments = Default::default();
            reading.shapes = inputs.iter().map(|it| Some(it.dims().to_vec())).collect();
        }
        Ok(Self {
            inputs,
            expected,
            tolerance,
            evaluator: evaluator.clone(),
            reading,
        })
    }

    /// For an output that is the bare module of an export for these platforms.
    pub fn for_platforms(mut self, platforms: &[String]) -> Self {
        if platforms.len() > 1 {
            self.reading.export_platforms = platforms.to_vec();
            crate::worker::note(format!(
                "note: the export is for {}, and only its code for {} is checked",
                platforms.join(" and "),
                self.evaluator.device
            ));
        }
        self
    }

    /// Runs the function's VJP on generated inputs. With symbolic shapes it takes an array like
    /// each of the function's arguments and results.
    pub fn of_vjp(&self, vjp: &Source, seed: u64) -> Result<Self> {
        let generated = Inputs {
            seed,
            fills_missing: true,
            ..Inputs::default()
        };
        let types = crate::stablehlo::parameter_types(vjp)?;
        let arrays = self.inputs.iter().chain(&self.expected);
        let reading = ReadOptions {
            shapes: match types.iter().any(|ty| ty.is_symbolic()) {
                true => arrays.map(|it| Some(it.dims().to_vec())).collect(),
                false => Vec::new(),
            },
            arguments: Default::default(),
            ..self.reading.clone()
        };
        Self::record_with(vjp, &generated, self.tolerance, &self.evaluator, reading)
    }

    /// Runs the bytes that were `written`, and names the first cause of a difference. `earlier`
    /// names what changed the module as StableHLO. `rerun` has the module that a pipeline then got.
    pub fn check(
        &self,
        written: &[u8],
        earlier: &[String],
        rerun: Option<(Module, &Pipeline, &Context)>,
    ) -> Result<()> {
        let output = Source::from_bytes("the output", written.to_vec())?;
        let Some(difference) = self.difference(Program::read(output, &self.reading))? else {
            let names = (0..).map(|index| format!("result {index}"));
            super::require_evidence(names.zip(&self.expected), self.tolerance)?;
            return super::evidence::refuse_all_negligible(&self.expected, self.tolerance);
        };
        let failure = |message| Error::input(message).with_code(NOT_EQUIVALENT);
        let blame_earlier = |difference| {
            failure(match earlier {
                [] => format!("the results differ before any pass has run: {difference}"),
                some => format!("{} changed the results: {difference}", some.join(" or ")),
            })
        };
        let Some((mut original, pipeline, context)) = rerun else {
            return Err(blame_earlier(difference));
        };
        let differs = |module: &Module| {
            self.difference(Program::from_module_with(module.clone(), &self.reading))
        };
        if let Some(difference) = differs(&original)? {
            return Err(blame_earlier(difference));
        }
        let quiet = Context {
            note: &|_| {},
            ..*context
        };
        pipeline.run(&mut original, &quiet, |step| {
            if step.changed
                && let Some(difference) = differs(step.module)?
            {
                let pass = step.pass;
                return Err(failure(format!(
                    "the pass `{pass}` changed the results: {difference}"
                )));
            }
            Ok(())
        })?;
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

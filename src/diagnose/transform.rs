//! Runs passes over a file in any form, and holds the output to the input's results.

use super::Equivalence;
use crate::exec::{Evaluator, Inputs};
use crate::formats::{self, Language};
use crate::hlo::verify;
use crate::passes::{Context, Pipeline, Step};
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::tensor::Tolerance;
use crate::worker;

pub struct Transform<'a> {
    /// MLIR's own passes, which come first.
    pub mlir_pipeline: Option<&'a str>,
    pub pipeline: Pipeline,
    pub fast_math: bool,
    pub fold_limit: u64,
    pub verify: verify::Options,
    pub evaluator: Evaluator,
    /// The inputs and the tolerance, if the results are to be compared.
    pub equivalence: Option<(Inputs, Tolerance)>,
}

impl Transform<'_> {
    /// The same JAX export, with its function and each VJP changed.
    pub fn export(&self, export: &Source, observe: &mut dyn FnMut(&Step)) -> Result<Vec<u8>> {
        formats::map_export(export, |part| {
            // The user's arrays are the function's arguments, and no VJP's.
            let runnable = part.name.is_none().then_some(export);
            self.run(&part.source, runnable, Language::Bytecode, observe)
        })
    }

    /// The changed module in `language`. `observe` sees every step.
    pub fn module(
        &self,
        given: &Source,
        language: Language,
        observe: &mut dyn FnMut(&Step),
    ) -> Result<Vec<u8>> {
        self.run(given, Some(given), language, observe)
    }

    /// `runnable` is the file that takes the user's inputs. Without one, they are generated.
    fn run(
        &self,
        given: &Source,
        runnable: Option<&Source>,
        language: Language,
        observe: &mut dyn FnMut(&Step),
    ) -> Result<Vec<u8>> {
        let piped = match self.mlir_pipeline {
            Some(passes) => Some(Source::from_text(
                &format!("{} after --mlir-pipeline", given.name()),
                formats::run_mlir_pipeline(given, passes)?,
            )),
            None => None,
        };
        let source = piped.as_ref().unwrap_or(given);
        if self.pipeline.is_empty() && !Language::of(source)?.is_hlo() {
            return formats::convert(source, language);
        }
        let mut module = formats::read_verified(source, self.verify)?;
        let context = Context {
            fast_math: self.fast_math,
            fold_limit: self.fold_limit,
            verify: self.verify,
            evaluate: &|module, inputs| self.evaluator.module(module, inputs),
            note: &|line| worker::note(line),
        };
        let before = match &self.equivalence {
            Some((inputs, tolerance)) => {
                let generated = Inputs {
                    seed: inputs.seed,
                    fills_missing: true,
                    ..Inputs::default()
                };
                let (file, inputs) = runnable.map_or((given, &generated), |file| (file, inputs));
                let recorded = Equivalence::record(file, inputs, *tolerance, &self.evaluator)?;
                Some((recorded, module.clone()))
            }
            None => None,
        };
        let placed = |error: Error| error.in_source(source);
        self.pipeline
            .run(&mut module, &context, |step| {
                observe(&step);
                Ok(())
            })
            .map_err(placed)?;
        let written = formats::write_like(&module, source, language)?;
        if let Some((equivalence, original)) = before {
            equivalence
                .check(&written, original, &self.pipeline, &context)
                .map_err(placed)?;
            worker::note("The results before and after the passes agree.");
        }
        Ok(written)
    }
}

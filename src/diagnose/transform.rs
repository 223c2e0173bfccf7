//! Runs passes and patterns over a file in any form, and holds the output to the input's results.

use std::cell::Cell;

use super::Equivalence;
use crate::analysis::selection::Selector;
use crate::exec::{Evaluator, Inputs, XlaPasses};
use crate::formats::{self, Language};
use crate::hlo::{Module, Opcode, verify};
use crate::passes::{Context, Pipeline, Step};
use crate::source::{Format, Source};
use crate::stablehlo::{self, Exported, Patterns, Type};
use crate::support::error::{Error, Result};
use crate::tensor::Tolerance;
use crate::worker;

pub struct Transform<'a> {
    /// MLIR's own passes come first, then the patterns, and then the pipeline.
    pub mlir_pipeline: Option<&'a str>,
    pub patterns: Vec<Patterns>,
    pub pipeline: Pipeline,
    pub xla: XlaPasses,
    /// What `convert-type` leaves alone.
    pub kept: Vec<Selector>,
    /// In place of the module's own count.
    pub partitions: Option<usize>,
    pub fast_math: bool,
    pub fold_limit: u64,
    pub verify: verify::Options,
    pub evaluator: Evaluator,
    /// The inputs and the tolerance, if the results are to be compared.
    pub equivalence: Option<(Inputs, Tolerance)>,
}

/// The form of an output.
#[derive(Clone, Copy)]
pub enum Form {
    Stated(Language),
    /// HLO takes its place where StableHLO would lose what a pass did.
    Preferred(Language),
    /// As `Preferred`, for the input's own language. A module that nothing changes keeps its
    /// bytes, so it need not run to be checked.
    Own(Language),
    /// The export that was given, with its function and each VJP changed.
    SameExport,
}

pub struct Transformed {
    pub bytes: Vec<u8>,
    pub language: Language,
    pub is_changed: bool,
    /// For each file of patterns, and then for each selector.
    pub matched: Vec<bool>,
    /// `None` if the results were not to be compared.
    pub agreement: Option<Result<()>>,
}

/// Sees every step.
type Observer<'a> = &'a mut dyn FnMut(&Step);
/// Runs the module as it was given, and so records its results.
type Recorder<'a> = &'a mut dyn FnMut(&Inputs, Tolerance) -> Result<Equivalence>;

impl Transform<'_> {
    pub fn apply(&self, given: &Source, form: Form, observe: Observer<'_>) -> Result<Transformed> {
        match form {
            Form::SameExport => self.export(given, observe),
            _ => self.module(given, form, observe, &mut |inputs, tolerance| {
                Equivalence::record(given, inputs, tolerance, &self.evaluator)
            }),
        }
    }

    /// Whether the passes must run on StableHLO, since HLO cannot hold the module's shapes.
    pub fn meets_symbolic_shapes(&self, given: &Source) -> Result<bool> {
        if self.pipeline.is_empty() || Language::of(given)?.is_hlo() {
            return Ok(false);
        }
        // This spares most text a second parse.
        if given.format()? == Format::MlirText && !given.text()?.contains('?') {
            return Ok(false);
        }
        Ok(stablehlo::parameter_types(given)?
            .iter()
            .any(Type::is_symbolic))
    }

    /// Fails for each file of patterns and each selector that matched in none of the outputs.
    pub fn require_matches<'m>(&self, all: impl Iterator<Item = &'m [bool]> + Clone) -> Result<()> {
        let errors = self.patterns.iter().map(Patterns::no_match);
        let errors = errors.chain(self.kept.iter().map(Selector::no_match));
        let is_unmatched = |index: usize| !all.clone().any(|matched| matched[index]);
        let unmatched = errors.enumerate().filter(|(index, _)| is_unmatched(*index));
        Error::all(unmatched.map(|(_, error)| error))
    }

    fn export(&self, export: &Source, observe: Observer<'_>) -> Result<Transformed> {
        let platforms = Exported::read(export.bytes())?.platforms;
        let mut whole = Transformed {
            bytes: Vec::new(),
            language: Language::Export,
            is_changed: false,
            matched: vec![false; self.patterns.len() + self.kept.len()],
            agreement: None,
        };
        let mut previous: Option<Equivalence> = None;
        let bytes = formats::map_export(export, |part| {
            // The user's arrays are the function's arguments, and no VJP's.
            let mut record = |inputs: &Inputs, tolerance| {
                let recorded = match (&part.name, &previous) {
                    (Some(_), Some(previous)) => previous.of_vjp(&part.source, inputs.seed)?,
                    _ => Equivalence::record(export, inputs, tolerance, &self.evaluator)?
                        .for_platforms(&platforms),
                };
                Ok(previous.insert(recorded).clone())
            };
            let form = Form::Stated(Language::Bytecode);
            let done = self.module(&part.source, form, observe, &mut record)?;
            whole.is_changed |= done.is_changed;
            for (any, matched) in whole.matched.iter_mut().zip(done.matched) {
                *any |= matched;
            }
            if !matches!(whole.agreement, Some(Err(_))) {
                whole.agreement = done.agreement;
            }
            // A trip through HLO would respell its shardings for nothing.
            Ok(if done.is_changed {
                done.bytes
            } else {
                part.source.bytes().to_vec()
            })
        })?;
        Ok(Transformed { bytes, ..whole })
    }

    fn module(
        &self,
        given: &Source,
        form: Form,
        observe: Observer<'_>,
        record: Recorder<'_>,
    ) -> Result<Transformed> {
        let is_symbolic = self.meets_symbolic_shapes(given)?;
        let mut in_mlir = InMlir::default();
        self.run_in_mlir(given, is_symbolic, &mut in_mlir)?;
        let source = in_mlir.result.as_ref().unwrap_or(given);
        let mut language = match form {
            Form::Stated(language) | Form::Preferred(language) | Form::Own(language) => language,
            Form::SameExport => Language::Bytecode,
        };
        if is_symbolic && self.fast_math {
            return Err(Error::usage("--fast-math does not work on symbolic shapes")
                .with_help("fix them with --shape"));
        }
        let mut is_changed = !in_mlir.changers.is_empty();
        let selected = vec![Cell::new(false); self.kept.len()];
        let context = Context {
            fast_math: self.fast_math,
            fold_limit: self.fold_limit,
            verify: self.verify,
            timeout: self.evaluator.timeout,
            evaluate: &|module, inputs| self.evaluator.module(module, inputs),
            run_xla: &|name, module| self.xla.run(name, module),
            kept_types: &|module| {
                let found = Vec::from_iter(self.kept.iter().map(|it| it.find(module)));
                for (has_matched, own) in selected.iter().zip(&found) {
                    has_matched.set(has_matched.get() || !own.is_empty());
                }
                found.concat()
            },
            note: &|line| worker::note(line),
        };
        let placed = |error: Error| error.in_source(source);
        let mut original = None;
        let bytes = if is_symbolic || self.pipeline.is_empty() && !Language::of(source)?.is_hlo() {
            formats::convert(source, language)?
        } else {
            let mut module = formats::read_verified(source, self.verify)?;
            original = self.equivalence.as_ref().map(|_| module.clone());
            if let Some(count) = self.partitions {
                module.header.num_partitions = count as i64;
            }
            let mut is_xlas = false;
            let each_step = |step: Step| {
                is_changed |= step.changed;
                is_xlas |= step.changed && step.pass.starts_with("xla:");
                observe(&step);
                Ok(())
            };
            (self.pipeline.run(&mut module, &context, each_step)).map_err(placed)?;
            if is_xlas && !language.is_hlo() {
                language = language_for(&module, language, form).map_err(placed)?;
            }
            formats::write_like(&module, source, language)?
        };
        let is_as_given = !is_changed && matches!(form, Form::Own(_));
        let bytes = if is_as_given {
            given.bytes().to_vec()
        } else {
            bytes
        };
        let agreement = self.equivalence.as_ref().map(|(inputs, tolerance)| {
            if is_as_given {
                return Ok(());
            }
            let rerun = original.map(|module| (module, &self.pipeline, &context));
            record(inputs, *tolerance)?
                .check(&bytes, &in_mlir.changers, rerun)
                .map_err(|error| error.in_source(given))
        });
        Ok(Transformed {
            bytes,
            language,
            is_changed,
            matched: (in_mlir.matched.iter().copied())
                .chain(selected.iter().map(Cell::get))
                .collect(),
            agreement,
        })
    }

    fn run_in_mlir(&self, given: &Source, is_symbolic: bool, done: &mut InMlir) -> Result<()> {
        if let Some(passes) = self.mlir_pipeline {
            done.step(given, "--mlir-pipeline", |source| {
                changed(source, stablehlo::run_pipeline(source, passes)?)
            })?;
        }
        for patterns in &self.patterns {
            let apply = |source: &Source| patterns.apply(source, self.evaluator.timeout);
            let has_matched = done.step(given, &patterns.name, apply)?;
            done.matched.push(has_matched);
        }
        if !is_symbolic {
            return Ok(());
        }
        for pass in self.pipeline.names() {
            done.step(given, &format!("the pass `{pass}`"), |source| {
                changed(source, stablehlo::run_on_symbolic(source, pass)?)
            })?;
        }
        Ok(())
    }
}

/// What has happened to a module as StableHLO.
#[derive(Default)]
struct InMlir {
    /// `None` while nothing has changed it.
    result: Option<Source>,
    changers: Vec<String>,
    matched: Vec<bool>,
}

impl InMlir {
    /// `change` gives a text only if it has changed the module, and so this says.
    fn step(
        &mut self,
        given: &Source,
        name: &str,
        change: impl FnOnce(&Source) -> Result<Option<String>>,
    ) -> Result<bool> {
        let latest = self.result.as_ref().unwrap_or(given);
        let Some(text) = formats::with_stablehlo(latest, change)? else {
            return Ok(false);
        };
        self.result = Some(Source::from_text(
            &format!("{} after {name}", given.name()),
            text,
        ));
        self.changers.push(name.to_owned());
        Ok(true)
    }
}

fn changed(source: &Source, text: String) -> Result<Option<String>> {
    Ok((text != stablehlo::print(source)?).then_some(text))
}

/// For a module that XLA's passes have changed, and that is wanted as StableHLO.
fn language_for(module: &Module, wanted: Language, form: Form) -> Result<Language> {
    let has = |test: fn(&crate::hlo::Instruction) -> bool| module.instructions().any(test);
    let lost = if module.header.spmd_output_sharding.is_some() {
        Some("one partition's program")
    } else if has(|each| each.opcode == Opcode::Fusion) {
        Some("fusions")
    } else if has(|each| each.shape.layout().is_some_and(|it| !it.is_row_major())) {
        Some("layouts")
    } else {
        None
    };
    match (form, lost) {
        (Form::Preferred(_) | Form::Own(_), Some(lost)) => {
            worker::note(format!(
                "note: the output is HLO, since StableHLO has no place for {lost}"
            ));
            Ok(Language::Hlo)
        }
        (_, Some(lost)) if module.header.spmd_output_sharding.is_some() => {
            Err(Error::input(format!("StableHLO has no place for {lost}"))
                .with_help("write it with --to hlo"))
        }
        (_, Some(lost)) => {
            worker::note(format!(
                "note: StableHLO has no place for {lost}, which --to hlo keeps"
            ));
            Ok(wanted)
        }
        (_, None) => Ok(wanted),
    }
}

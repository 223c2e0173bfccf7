//! One whole reduction: its test, the inputs of its candidates, and the files that it writes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::inputs::CandidateInputs;
use super::interest::{Crash, MakesNan, Mismatch, ShellTest, Test, reference_runner, runner};
use super::{Progress, Reducer};
use crate::diagnose::Reference;
use crate::diagnose::trace::Tracer;
use crate::exec::{Evaluator, Inputs, Program, ReadOptions};
use crate::formats::{self, Language};
use crate::hlo::{Module, verify};
use crate::source::Source;
use crate::support::error::Result;
use crate::support::files::Replacements;
use crate::tensor::{Archive, Tolerance};
use crate::worker;

/// What a candidate must keep.
pub enum Bug<'a> {
    /// This shell command succeeds.
    Test(&'a str),
    Crash,
    Nan,
    /// The results differ from the reference's, which gets none of the compiler's flags.
    Mismatch(&'a Reference, Tolerance),
}

pub struct Reduction<'a> {
    pub bug: Bug<'a>,
    /// The device under test.
    pub evaluator: Evaluator,
    /// Those of the whole module, if the user gave any.
    pub real_inputs: Option<Inputs>,
    pub seed: u64,
    pub language: Language,
    pub verify: verify::Options,
    pub timeout: Option<Duration>,
    /// Where the smallest module goes, and its real inputs.
    pub module_file: Option<&'a Path>,
    pub inputs_file: Option<&'a Path>,
}

impl Reduction<'_> {
    /// The smallest module that has the bug, and the number of tests that it took.
    pub fn run(&self, source: &Source, module: Module) -> Result<(Module, usize)> {
        let reference = self.reference();
        let real_run = match &self.real_inputs {
            Some(inputs) => {
                let copy = Source::from_bytes(source.name(), source.bytes().to_vec())?;
                let program = Program::read(copy, &ReadOptions::default())?;
                let arguments = inputs.resolve(std::slice::from_ref(&program))?;
                Some((program, arguments))
            }
            None => None,
        };
        let tracer = real_run
            .as_ref()
            .map(|(program, arguments)| Tracer::new(program, arguments))
            .transpose()?;
        let inputs = CandidateInputs::new(
            self.seed,
            tracer.as_ref().map(|tracer| (tracer, reference.clone())),
        );
        let encode = |module: &Module| formats::write(module, self.language);
        let on = |evaluator| runner(evaluator, self.language, &inputs);
        let mut test: Box<dyn Test> = match self.bug {
            Bug::Test(command) => Box::new(ShellTest::new(
                command,
                self.language.extension(),
                &encode,
                self.timeout,
            )),
            Bug::Crash => Box::new(Crash::new(on(&self.evaluator), self.timeout)),
            Bug::Nan => Box::new(MakesNan::new(on(&self.evaluator), &inputs, self.timeout)),
            Bug::Mismatch(other, tolerance) => {
                let wanted = match other {
                    Reference::Device(_) => on(&reference),
                    op_by_op => reference_runner(op_by_op, &self.evaluator, &inputs),
                };
                Box::new(Mismatch::new(
                    [on(&self.evaluator), wanted],
                    tolerance,
                    self.timeout,
                ))
            }
        };
        let is_taken = self.files().any(Path::is_file);
        if is_taken && let Some(file) = self.module_file {
            worker::note(format!(
                "until the end, the best so far is in {}",
                partial(file).display()
            ));
        }
        let mut observe = |progress: Progress| {
            let (tests, instructions) = (progress.tests, progress.size.instructions);
            if progress.improved {
                // Saved at once, so that Ctrl-C loses nothing, but not over an earlier result.
                let place = if is_taken { partial } else { Path::to_owned };
                self.prepare(progress.best, &inputs, place)?
                    .commit(worker::note)?;
                worker::note(format!("test {tests}: {instructions} instructions"));
            }
            worker::stage(format!(
                "reducing: {instructions} instructions after {tests} tests"
            ));
            Ok(())
        };
        let reduced = Reducer::new(module, self.verify, test.as_mut(), &mut observe).run();
        worker::tell(&worker::Event::End);
        let (best, tests) = reduced?;
        if is_taken {
            let mut last = self.prepare(&best, &inputs, Path::to_owned)?;
            self.files()
                .try_for_each(|file| last.remove(&partial(file)))?;
            last.commit(worker::note)?;
        }
        Ok((best, tests))
    }

    /// What is trusted to compute the real values.
    fn reference(&self) -> Evaluator {
        let mut reference = self.evaluator.clone();
        if let Bug::Mismatch(other, _) = self.bug {
            reference.device = other.device(&self.evaluator.device);
            reference.build.flags.clear();
        }
        reference
    }

    fn files(&self) -> impl Iterator<Item = &Path> {
        self.module_file.into_iter().chain(self.inputs_file)
    }

    fn prepare(
        &self,
        module: &Module,
        inputs: &CandidateInputs<'_>,
        place: fn(&Path) -> PathBuf,
    ) -> Result<Replacements> {
        let mut files = Replacements::default();
        if let Some(file) = self.module_file {
            files.prepare(&place(file), &formats::write(module, self.language)?)?;
        }
        if let Some(file) = self.inputs_file {
            files.prepare(
                &place(file),
                &Archive::encode_in_order(&inputs.of(module)?)?,
            )?;
        }
        Ok(files)
    }
}

fn partial(file: &Path) -> PathBuf {
    file.with_added_extension("partial")
}

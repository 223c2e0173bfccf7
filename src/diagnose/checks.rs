//! What a run's results are held against.

use std::path::PathBuf;

use serde::Serialize;

use super::expected::{Expected, Named};
use super::trace::{Symptom, Tracer};
use super::{Reference, require_evidence};
use crate::backends::device::Device;
use crate::exec::{Outcome, Program, RunOptions};
use crate::support::error::{Error, Result};
use crate::tensor::{self, Comparison, Tensor, Tolerance};
use crate::worker;

pub struct Checks<'a> {
    pub expected: Expected<'a>,
    pub reference: Option<Reference>,
    pub tolerance: Tolerance,
    /// A difference from the reference is traced to its instruction.
    pub localize: bool,
    pub find_nan: bool,
    /// The folder for the instruction that a trace ends at.
    pub save_repro: Option<PathBuf>,
}

/// A finished run.
pub(super) struct Subject<'a> {
    pub chain: &'a [Program],
    pub devices: &'a [Device],
    pub arguments: &'a [Tensor],
    pub options: &'a RunOptions,
    pub outcome: &'a Outcome,
    /// Reads the files again, for other devices.
    pub reopen: &'a dyn Fn(&[Device]) -> Result<Vec<Program>>,
}

#[derive(Default)]
pub struct Verdict {
    pub comparisons: Vec<Compared>,
    pub failures: Vec<Error>,
}

#[derive(Serialize)]
pub struct Compared {
    pub result: usize,
    pub name: String,
    pub against: String,
    #[serde(flatten)]
    pub comparison: Comparison,
}

impl Checks<'_> {
    /// Whether the values of the results matter.
    pub fn has_any(&self) -> bool {
        !self.expected.is_empty() || self.reference.is_some() || self.find_nan
    }

    pub(super) fn judge(&self, run: &Subject<'_>) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        let arrays: Vec<_> = run.outcome.arrays().collect();
        for (index, want) in self.expected.arrays(&arrays)? {
            self.compare(&mut verdict, index, arrays[index], &want, "--expect")?;
        }
        if let Some(reference) = &self.reference {
            self.against_reference(&mut verdict, run, reference)?;
        }
        if self.find_nan {
            let has_nan = |result: &Tensor| result.summary().nan_count > 0;
            match run.outcome.results.iter().position(has_nan) {
                Some(result) => {
                    let symptom = Symptom::nan(&run.devices[0], run.options);
                    let vanished = || {
                        Error::input(format!("{} has a NaN", arrays[result].0))
                            .with_code("run::first_nan")
                    };
                    verdict
                        .failures
                        .push(self.trace(run, &symptom, result)?.unwrap_or_else(vanished));
                }
                None => worker::note("no NaN reaches a result"),
            }
        }
        Ok(verdict)
    }

    fn trace(&self, run: &Subject<'_>, symptom: &Symptom, result: usize) -> Result<Option<Error>> {
        let [program] = run.chain else {
            return Err(Error::usage(
                "--localize and --find-nan take one module at a time",
            ));
        };
        let Some(culprit) = Tracer::new(program, run.arguments)?.cause(symptom, result)? else {
            worker::note(
                "computed by itself, that result is right, so the cause is in how the compiler fuses or partitions it with the rest; `xlatool bisect --over passes` names the pass",
            );
            return Ok(None);
        };
        let command = self
            .save_repro
            .as_deref()
            .map(|folder| culprit.save(folder))
            .transpose()?;
        Ok(Some(match command {
            Some(command) => culprit
                .finding
                .with_help(format!("it runs by itself with `{command}`")),
            None => culprit.finding,
        }))
    }

    fn against_reference(
        &self,
        verdict: &mut Verdict,
        run: &Subject<'_>,
        reference: &Reference,
    ) -> Result<()> {
        let devices = Vec::from_iter(run.devices.iter().map(|tested| reference.device(tested)));
        let is_bound = run.chain.iter().zip(&devices).any(|(program, device)| {
            program
                .platform
                .is_some_and(|platform| platform != device.jax_platform())
        });
        let reopened = is_bound.then(|| (run.reopen)(&devices)).transpose()?;
        let chain = reopened.as_deref().unwrap_or(run.chain);
        let wanted = reference.run(chain, run.devices, run.arguments, run.options)?;

        let compared_before = verdict.comparisons.len();
        let (count, wanted_count) = (run.outcome.arrays().count(), wanted.arrays().count());
        if count != wanted_count {
            return Err(Error::input(format!(
                "the run gives {count} arrays, and the reference {reference} gives {wanted_count}"
            ))
            .with_code("run::mismatch"));
        }
        for (index, (got, (_, want))) in run.outcome.arrays().zip(wanted.arrays()).enumerate() {
            self.compare(verdict, index, got, want, &reference.to_string())?;
        }
        let differing = verdict.comparisons[compared_before..]
            .iter()
            .find(|each| !each.comparison.agrees());
        let Some(result) = differing.map(|each| each.result) else {
            let evidence = require_evidence(run.outcome.arrays(), self.tolerance);
            verdict.failures.extend(evidence.err());
            return Ok(());
        };
        // What was sent to the host is no result to trace.
        if self.localize && result < run.outcome.results.len() {
            let symptom =
                Symptom::difference(&run.devices[0], reference, self.tolerance, run.options);
            verdict.failures.extend(self.trace(run, &symptom, result)?);
        }
        Ok(())
    }

    fn compare(
        &self,
        verdict: &mut Verdict,
        index: usize,
        (name, got): Named<'_>,
        want: &Tensor,
        against: &str,
    ) -> Result<()> {
        let comparison =
            tensor::compare(got, want, self.tolerance).map_err(|error| error.context(name))?;
        if !comparison.agrees() {
            let error = Error::input(format!("{name} differs from {against}: {comparison}"))
                .with_code("run::mismatch");
            let help =
                "--rtol and --atol set the tolerance; with --reference, --localize finds the cause";
            verdict.failures.push(error.with_help(help));
        }
        verdict.comparisons.push(Compared {
            result: index,
            name: name.to_string(),
            against: against.to_owned(),
            comparison,
        });
        Ok(())
    }
}

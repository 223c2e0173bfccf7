//! What a run's results are held against.

use std::path::PathBuf;

use serde::Serialize;

use super::evidence::NOTHING_COMPARED;
use super::expected::{Expected, Named};
use super::precision::{self, ErrorSource, Judged};
use super::trace::{Culprit, Symptom, Tracer};
use super::{Reference, require_evidence};
use crate::backends::device::Device;
use crate::exec::{Outcome, Program, RunOptions};
use crate::formats::capture::NonFinite;
use crate::support::error::{Error, Result};
use crate::tensor::{self, Comparison, Tensor, Tolerance};
use crate::worker;

pub struct Checks<'a> {
    pub expected: Expected<'a>,
    pub reference: Option<Reference>,
    pub tolerance: Tolerance,
    /// A difference from the reference is traced to its instruction.
    pub localize: bool,
    /// What is traced to its instruction, if a result has it.
    pub sought: Option<NonFinite>,
    /// The folder for the instruction that a trace ends at.
    pub save_repro: Option<PathBuf>,
}

/// A finished run.
pub(super) struct FinishedRun<'a> {
    pub chain: &'a [Program],
    pub devices: &'a [Device],
    pub arguments: &'a [Tensor],
    pub options: &'a RunOptions,
    pub outcome: &'a Outcome,
    /// The arguments are all those of a captured call.
    pub is_replay: bool,
    /// Reads the files again, for other devices.
    pub reopen: &'a dyn Fn(&[Device]) -> Result<Vec<Program>>,
}

#[derive(Default)]
pub struct Verdict {
    pub comparisons: Vec<Compared>,
    /// Of `--localize` against the exact reference.
    pub error_sources: Option<Vec<ErrorSource>>,
    /// The custom calls that the exact reference could not widen.
    pub not_widened: Vec<String>,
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
        !self.expected.is_empty() || self.reference.is_some() || self.sought.is_some()
    }

    pub(super) fn refuse_idle_tolerance(&self, is_replay: bool) -> Result<()> {
        let compares = !self.expected.is_empty()
            || self.reference.is_some()
            || (is_replay && self.sought.is_none());
        let Tolerance {
            rtol,
            atol,
            allows_all_nan,
        } = self.tolerance;
        if compares || (rtol.or(atol).is_none() && !allows_all_nan) {
            return Ok(());
        }
        Err(
            Error::usage("--rtol, --atol and --allow-nan have no effect when nothing is compared")
                .with_help("add --expect or --reference"),
        )
    }

    pub(super) fn judge(&self, run: &FinishedRun<'_>) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        let arrays: Vec<_> = run.outcome.arrays().collect();
        for (index, want) in self.expected.arrays(&arrays)? {
            verdict.compare(index, arrays[index], &want, "--expect", self.tolerance)?;
        }
        if let Some(reference) = &self.reference {
            self.against_reference(&mut verdict, run, reference)?;
        }
        if let Some(sought) = self.sought {
            verdict.failures.extend(self.find(sought, run)?);
        }
        if run.is_replay && !self.has_any() {
            self.against_recorded(&mut verdict, run)?;
        }
        Ok(verdict)
    }

    fn find(&self, asked: NonFinite, run: &FinishedRun<'_>) -> Result<Vec<Error>> {
        let first_with = |sought| {
            run.outcome
                .results
                .iter()
                .map(Tensor::summary)
                .position(|summary| match sought {
                    NonFinite::Nan => summary.nan_count > 0,
                    NonFinite::Inf => summary.infinity_count > 0,
                })
        };
        // `capture --on-nan` may have kept the step before the first NaN.
        let kept = run.chain[0].recorded_call().and_then(|call| call.made);
        let sought = match kept {
            Some(NonFinite::Inf) if run.is_replay && first_with(asked).is_none() => NonFinite::Inf,
            _ => asked,
        };
        let Some(result) = first_with(sought) else {
            if run.is_replay && kept == Some(sought) {
                let message = format!("the recorded call made {sought}, and its replay makes none");
                return Err(Error::input(message).with_help(where_recorded(&run.chain[0])));
            }
            let other = match sought {
                NonFinite::Nan => NonFinite::Inf,
                NonFinite::Inf => NonFinite::Nan,
            };
            return self.find_none(sought, first_with(other), run);
        };
        let symptom = Symptom::non_finite(sought, &run.devices[0], run.options);
        let Some(culprit) = trace(run, &symptom, result)? else {
            let message = format!("{} has {sought}", run.result_name(result));
            return Ok(vec![Error::input(message).with_code(symptom.code())]);
        };
        self.findings(culprit)
    }

    /// No result has what is `sought`. `with_other` is the first that is not finite in the other way.
    fn find_none(
        &self,
        sought: NonFinite,
        with_other: Option<usize>,
        run: &FinishedRun<'_>,
    ) -> Result<Vec<Error>> {
        // An overflow mostly arrives as a NaN, by `inf - inf` or `0 * inf`.
        if let (NonFinite::Inf, Some(result)) = (sought, with_other) {
            let symptom = Symptom::non_finite(NonFinite::Nan, &run.devices[0], run.options);
            if let Some(culprit) = trace(run, &symptom, result)?.filter(Culprit::uses_infinity) {
                return self.findings(culprit);
            }
        }
        let name = with_other.map(|result| run.result_name(result));
        worker::note(match (sought, name) {
            (NonFinite::Nan, None) => "no NaN reaches a result".to_owned(),
            (NonFinite::Nan, Some(name)) => {
                format!("no NaN reaches a result; {name} has an infinity, which --find-inf traces")
            }
            (NonFinite::Inf, None) => "no infinity reaches a result; `--reference exact \
                                       --localize` finds an overflow that ends in a finite \
                                       number, as 1 / inf does"
                .to_owned(),
            (NonFinite::Inf, Some(name)) => {
                format!("no infinity reaches a result; {name} has a NaN, which --find-nan traces")
            }
        });
        Ok(Vec::new())
    }

    fn against_recorded(&self, verdict: &mut Verdict, run: &FinishedRun<'_>) -> Result<()> {
        let program = &run.chain[0];
        let Some(wanted) = program.recorded_results()? else {
            let reason = program
                .record
                .as_ref()
                .map(|record| record.why_without("results"));
            let message = format!("the replay is unchecked: {}", reason.unwrap_or_default());
            let error = Error::input(message).with_code(NOTHING_COMPARED);
            verdict
                .failures
                .push(error.with_help("check it with --reference, or capture it again"));
            return Ok(());
        };
        for (index, (got, want)) in run.outcome.arrays().zip(&wanted).enumerate() {
            if let Some(want) = want {
                verdict.compare(index, got, want, "the recorded result", self.tolerance)?;
            }
        }
        let help = format!(
            "{}; --rtol and --atol set the tolerance",
            where_recorded(program)
        );
        let failures = std::mem::take(&mut verdict.failures).into_iter();
        verdict.failures = failures.map(|error| error.with_help(&help)).collect();
        if verdict.failures.is_empty() {
            let recorded = run
                .outcome
                .arrays()
                .zip(&wanted)
                .filter(|(_, want)| want.is_some());
            let evidence = require_evidence(recorded.map(|(got, _)| got), self.tolerance);
            verdict.failures.extend(evidence.err());
        }
        Ok(())
    }

    fn findings(&self, culprit: Culprit) -> Result<Vec<Error>> {
        let folder = self.save_repro.as_deref();
        let command = folder.map(|folder| culprit.save(folder)).transpose()?;
        Ok(culprit.findings(command))
    }

    fn against_reference(
        &self,
        verdict: &mut Verdict,
        run: &FinishedRun<'_>,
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
        verdict.not_widened = Vec::from_iter(reference.narrow_calls(chain)?);
        if !verdict.not_widened.is_empty() {
            worker::note(format!(
                "{reference} cannot compute {} in f64, so the rounding there is not checked",
                verdict.not_widened.join(", ")
            ));
        }
        // Behind such a call, a small result of the reference may be rounding noise itself.
        let scales =
            reference.is_exact() && self.tolerance.atol.is_none() && verdict.not_widened.is_empty();
        let mut tolerances = Vec::new();
        for (index, (got, (_, want))) in run.outcome.arrays().zip(wanted.arrays()).enumerate() {
            let mut tolerance = self.tolerance;
            if scales {
                tolerance.atol = precision::scaled_atol(got.1, want);
            }
            verdict.compare(index, got, want, &reference.to_string(), tolerance)?;
            tolerances.push(tolerance);
        }
        let compared = &verdict.comparisons[compared_before..];
        let differing = compared.iter().find(|each| !each.comparison.agrees());
        let differing = differing.map(|each| each.result);
        if differing.is_none() {
            let evidence = require_evidence(run.outcome.arrays(), self.tolerance);
            verdict.failures.extend(evidence.err());
        }
        // What was sent to the host is no result to trace.
        let results = &run.outcome.results;
        if !self.localize || differing.is_some_and(|result| result >= results.len()) {
            return Ok(());
        }
        let mut needs_trace = true;
        if let (true, [program]) = (reference.is_exact(), chain) {
            let counts = |each: &Compared| differing.is_none() || !each.comparison.agrees();
            let judged = compared.iter().zip(results);
            let judged = Vec::from_iter(judged.filter(|(each, _)| counts(each)).map(
                |(each, got)| Judged {
                    index: each.result,
                    got,
                    rtol: each.comparison.rtol,
                    atol: each.comparison.atol,
                    is_small: scales && tolerances[each.result].atol.is_some(),
                },
            ));
            let device = &devices[0];
            let ranking = precision::rank(program, run.arguments, device, run.options, &judged)?;
            match (differing, ranking.doubt(), ranking.finding()) {
                (Some(_), Some(doubt), _) => worker::note(doubt),
                (Some(_), None, Some(finding)) => {
                    verdict.failures.push(finding);
                    needs_trace = self.save_repro.is_some();
                }
                _ => {}
            }
            verdict.error_sources = Some(ranking.sources);
        }
        if let (Some(result), true) = (differing, needs_trace) {
            let symptom =
                Symptom::difference(&run.devices[0], reference, tolerances[result], run.options);
            if let Some(culprit) = trace(run, &symptom, result)? {
                verdict.failures.extend(self.findings(culprit)?);
            }
        }
        Ok(())
    }
}

impl Verdict {
    fn compare(
        &mut self,
        index: usize,
        (name, got): Named<'_>,
        want: &Tensor,
        against: &str,
        tolerance: Tolerance,
    ) -> Result<()> {
        let comparison =
            tensor::compare(got, want, tolerance).map_err(|error| error.context(name))?;
        if !comparison.agrees() {
            let error = Error::input(format!("{name} differs from {against}: {comparison}"))
                .with_code("run::mismatch");
            let help =
                "--rtol and --atol set the tolerance; with --reference, --localize finds the cause";
            self.failures.push(error.with_help(help));
        }
        self.comparisons.push(Compared {
            result: index,
            name: name.to_string(),
            against: against.to_owned(),
            comparison,
        });
        Ok(())
    }
}

impl FinishedRun<'_> {
    fn result_name(&self, result: usize) -> String {
        let name = self.outcome.arrays().nth(result);
        name.map(|(name, _)| name.to_string()).unwrap_or_default()
    }
}

fn trace(run: &FinishedRun<'_>, symptom: &Symptom, result: usize) -> Result<Option<Culprit>> {
    let [program] = run.chain else {
        return Err(Error::usage(
            "--localize, --find-nan and --find-inf take one module at a time",
        ));
    };
    let culprit = Tracer::new(program, run.arguments)?.cause(symptom, result)?;
    if culprit.is_none() {
        worker::note(
            "computed by itself, that result is right, so the cause is in how the compiler fuses \
             or partitions it with the rest; `xlatool bisect --over passes` names the pass",
        );
    }
    Ok(culprit)
}

fn where_recorded(program: &Program) -> String {
    let Some(record) = &program.record else {
        return String::new();
    };
    let (release, device) = (&record.jaxlib, &record.device);
    let kind = if record.platform == "cpu" {
        "cpu"
    } else {
        "cuda:0"
    };
    format!(
        "it was recorded by jaxlib {release} on {device}, which is --device jax:{kind}@{release}"
    )
}

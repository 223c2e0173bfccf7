//! What `run` holds its results against.

use std::path::{Path, PathBuf};

use serde::Serialize;
use xlatool::backends::device::Device;
use xlatool::diagnose;
use xlatool::diagnose::trace::{Symptom, Tracer};
use xlatool::exec::{self, Outcome, Program, RunOptions, placement};
use xlatool::support::error::{Error, Result};
use xlatool::tensor::{self, Comparison, InputSpec, Tensor, Tolerance};

use super::expected::{Expected, Named};
use crate::runtime_args::not_negative;
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Checks", group = clap::ArgGroup::new("compared").multiple(true), group = clap::ArgGroup::new("traced").multiple(true))]
pub struct Checks {
    /// What a result should be, such as @out0.npy. One for each result, in order, or one @want.npz
    /// for all.
    #[arg(long, value_name = "SPEC", group = "compared")]
    expect: Vec<InputSpec>,
    /// Run on this device too, without --plugin and --xla-flag, and compare the results.
    #[arg(long, value_name = "DEVICE", group = "compared")]
    reference: Option<Device>,
    /// The relative tolerance [default: by element type].
    #[arg(long, value_parser = not_negative, requires = "compared")]
    rtol: Option<f64>,
    /// The absolute tolerance [default: by element type].
    #[arg(long, value_parser = not_negative, requires = "compared")]
    atol: Option<f64>,
    /// When the reference differs, name the instruction where that starts.
    #[arg(long, requires = "reference", group = "traced")]
    localize: bool,
    /// When a result has a NaN, name the instruction that makes it.
    #[arg(long, group = "traced")]
    find_nan: bool,
    /// Write that instruction into this folder, with its real operands.
    #[arg(long, value_name = "DIR", requires = "traced")]
    save_repro: Option<PathBuf>,
    /// Compare this many executions bit for bit.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    check_determinism: Option<u32>,
}

/// A finished run.
pub struct Subject<'a> {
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

impl Checks {
    pub fn determinism_runs(&self) -> usize {
        self.check_determinism.unwrap_or(0) as usize
    }

    pub fn read_expected(&self) -> Result<Expected<'_>> {
        Expected::read(&self.expect)
    }

    pub fn expected_files(&self) -> Vec<&Path> {
        self.expect.iter().filter_map(InputSpec::file).collect()
    }

    pub fn judge(&self, expected: &Expected<'_>, run: &Subject<'_>) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        let arrays: Vec<_> = run.outcome.arrays().collect();
        for (index, want) in expected.arrays(&arrays)? {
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
                None => terminal::note("no NaN reaches a result"),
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
            terminal::note(
                "computed by itself, that result is right, so the cause is in how the compiler fuses it with the rest",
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
        reference: &Device,
    ) -> Result<()> {
        let mut devices = vec![reference.clone(); run.chain.len()];
        let is_bound = run.chain.iter().any(|program| {
            program
                .platform
                .is_some_and(|platform| platform != reference.jax_platform())
        });
        let reopened = is_bound.then(|| (run.reopen)(&devices)).transpose()?;
        let chain = reopened.as_deref().unwrap_or(run.chain);
        let mut options = run.options.once();
        options.build.flags.clear();
        placement::place(chain, &mut devices, &options)?;
        let wanted = exec::run(chain, &devices, run.arguments, &options)
            .map_err(|error| error.context(format!("on the reference {reference}")))?;

        let compared_before = verdict.comparisons.len();
        for (index, (got, want)) in run.outcome.arrays().zip(&wanted.results).enumerate() {
            self.compare(verdict, index, got, want, &reference.to_string())?;
        }
        let differing = verdict.comparisons[compared_before..]
            .iter()
            .find(|each| !each.comparison.agrees());
        if let Some(result) = differing.map(|each| each.result).filter(|_| self.localize) {
            let symptom =
                Symptom::difference(&run.devices[0], &devices[0], self.tolerance(), run.options);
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
            tensor::compare(got, want, self.tolerance()).map_err(|error| error.context(name))?;
        if comparison.agrees() {
            diagnose::warn_if_all_nan(name, got);
        } else {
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

    fn tolerance(&self) -> Tolerance {
        Tolerance {
            rtol: self.rtol,
            atol: self.atol,
        }
    }
}

//! What `run` holds its results against.

use serde::Serialize;
use xlatool::backends::device::Device;
use xlatool::error::{Error, Result};
use xlatool::exec::{self, Probe, Program, RunOptions, placement};
use xlatool::tensor::{self, Comparison, InputSpec, Tensor, Tolerance};

use crate::runtime_args::not_negative;
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Checks", group = clap::ArgGroup::new("compared").multiple(true))]
pub struct Checks {
    /// What a result should be, such as @out0.npy. One for each result, in order.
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
    /// When the reference differs, name the first instruction that does.
    #[arg(long, requires = "reference")]
    localize: bool,
    /// Name the first instruction that makes a NaN.
    #[arg(long)]
    find_nan: bool,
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
    pub results: &'a [Tensor],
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
    pub against: String,
    #[serde(flatten)]
    pub comparison: Comparison,
}

impl Checks {
    pub fn determinism_runs(&self) -> usize {
        self.check_determinism.unwrap_or(0) as usize
    }

    pub fn judge(&self, run: &Subject<'_>) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        if self.expect.len() > run.results.len() {
            return Err(Error::usage(format!(
                "--expect was given {} times for {} results",
                self.expect.len(),
                run.results.len()
            )));
        }
        for (index, (spec, got)) in self.expect.iter().zip(run.results).enumerate() {
            let want = spec
                .resolve(got.element(), got.dims(), || Err(Error::usage("a result cannot be expected to be `random`")));
            self.compare(
                &mut verdict,
                index,
                got,
                &want.map_err(|error| error.context(format!("--expect for out{index}")))?,
                "--expect",
            )?;
        }
        if let Some(reference) = &self.reference {
            self.against_reference(&mut verdict, run, reference)?;
        }
        if self.find_nan {
            match probe(run)?.first_nan(&run.devices[0])? {
                Some(finding) => verdict.failures.push(finding),
                None => terminal::note("no instruction gives a NaN"),
            }
        }
        Ok(verdict)
    }

    fn against_reference(&self, verdict: &mut Verdict, run: &Subject<'_>, reference: &Device) -> Result<()> {
        let mut devices = vec![reference.clone(); run.chain.len()];
        let is_bound = run
            .chain
            .iter()
            .any(|program| program.platform.is_some_and(|platform| platform != reference.jax_platform()));
        let reopened = is_bound.then(|| (run.reopen)(&devices)).transpose()?;
        let chain = reopened.as_deref().unwrap_or(run.chain);
        let mut options = run.options.once();
        options.build.flags.clear();
        placement::place(chain, &mut devices, &options)?;
        let wanted = exec::run(chain, &devices, run.arguments, &options)
            .map_err(|error| error.context(format!("on the reference {reference}")))?;

        let failures_before = verdict.failures.len();
        for (index, (got, want)) in run.results.iter().zip(&wanted.results).enumerate() {
            self.compare(verdict, index, got, want, &reference.to_string())?;
        }
        if self.localize && verdict.failures.len() > failures_before {
            match probe(run)?.first_difference(&run.devices[0], &devices[0], self.tolerance())? {
                Some(finding) => verdict.failures.push(finding),
                None => terminal::note(
                    "no single instruction differs when every value is kept, so the difference comes from how the compiler fuses them",
                ),
            }
        }
        Ok(())
    }

    fn compare(&self, verdict: &mut Verdict, index: usize, got: &Tensor, want: &Tensor, against: &str) -> Result<()> {
        let comparison =
            tensor::compare(got, want, self.tolerance()).map_err(|error| error.context(format!("out{index}")))?;
        if !comparison.agrees() {
            let error =
                Error::input(format!("out{index} differs from {against}: {comparison}")).with_code("run::mismatch");
            verdict.failures.push(
                error.with_help("--rtol and --atol set the tolerance; with --reference, --localize finds the cause"),
            );
        }
        verdict.comparisons.push(Compared { result: index, against: against.to_owned(), comparison });
        Ok(())
    }

    fn tolerance(&self) -> Tolerance {
        Tolerance { rtol: self.rtol, atol: self.atol }
    }
}

fn probe<'a>(run: &Subject<'a>) -> Result<Probe<'a>> {
    match run.chain {
        [program] => Probe::new(program, run.arguments, run.options),
        _ => Err(Error::usage("--localize and --find-nan take one module at a time")),
    }
}

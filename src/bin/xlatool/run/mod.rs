//! `xlatool run`: compiles, runs, times and checks.

mod checks;
mod cluster;
mod outputs;
mod precision;
mod profile;
mod summary;

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::analysis::origin::Grouping;
use xlatool::backends::cluster::Deployment;
use xlatool::backends::device::Device;
use xlatool::diagnose::checked_run::{CheckedRun, Finished};
use xlatool::diagnose::profile::{groups, take_trace};
use xlatool::exec::timing::Sampling;
use xlatool::exec::{Feeds, Inputs, Program, RunOptions};
use xlatool::support::error::{Error, Result};
use xlatool::support::{files, inputs};
use xlatool::tensor::InputSpec;

use crate::dump_args::DumpArgs;
use crate::input_args::InputArgs;
use crate::runtime_args::{CompilerArgs, ProgramArgs, count};
use crate::terminal;
use checks::CheckArgs;
use cluster::ClusterArgs;
use outputs::Outputs;

const PROFILED_EXECUTIONS: usize = 3;

const EXAMPLES: &str = "\
Examples:
  xlatool run model.hlo                                  on the CPU, with generated inputs
  xlatool run model.mlir --device cuda:0 --repeat 100    time it on a GPU
  xlatool run add.hlo --input @x.npy --input 2xf32=1,2 --output-dir out
  xlatool run dump/ --module train_step --inputs args.npz --expect @want.npz
  xlatool run model.mlir --inputs weights.safetensors --input tokens=@x.npy --reference exact
  xlatool run model.hlo --device cuda:0 --reference cpu --localize
  xlatool run encode.hlo decode.hlo --device auto --explain";

/// Compile and run a module, and show its results and timings.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// A module, a stored executable or a dump folder. With several, each one's results feed the
    /// next.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// cpu, cuda:N, rocm:N, jax:cpu[@RELEASE], jax:cuda:N[@RELEASE], pjrt:cpu, iree:DRIVER or auto.
    /// With several files, one for all or one for each [default: XLATOOL_DEVICE, else cpu].
    #[arg(short, long, value_name = "DEVICE", value_delimiter = ',')]
    device: Vec<Device>,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    input: InputArgs,
    /// The next array that `infeed` reads.
    #[arg(long, value_name = "SPEC", help_heading = "Arrays")]
    infeed: Vec<InputSpec>,
    /// The next array that the host gives to `recv` on a channel.
    #[arg(long, value_name = "CHANNEL=SPEC", value_parser = channel_and_spec, help_heading = "Arrays")]
    recv: Vec<(u64, InputSpec)>,
    #[command(flatten)]
    outputs: Outputs,

    /// Untimed executions [default: 1 with --repeat, else 0].
    #[arg(long, value_name = "N", help_heading = "Timing")]
    warmup: Option<usize>,
    /// Timed executions [default: 1].
    #[arg(long, value_name = "N", value_parser = count, help_heading = "Timing")]
    repeat: Option<usize>,
    /// Show the time of each instruction against the device's peaks, and write a trace for Perfetto
    /// and `graph --profile`.
    #[arg(long, value_name = "TRACE.json", help_heading = "Timing")]
    profile: Option<PathBuf>,
    /// Sum the profile's times.
    #[arg(long, help_heading = "Timing", requires = "profile")]
    by: Option<Grouping>,

    #[command(flatten)]
    checks: CheckArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    program: ProgramArgs,
    #[command(flatten)]
    compiler: CompilerArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        self.reserve_outputs()?;
        let devices = self.devices()?;
        let inputs = self.program.inputs(&self.input)?;
        let run = CheckedRun {
            read: &|devices| self.open(devices, &inputs),
            devices,
            inputs: &inputs,
            options: self.options()?,
            deployment: self.cluster.request(),
            profile: self
                .profile
                .as_ref()
                .map(|_| self.repeat.unwrap_or(PROFILED_EXECUTIONS)),
            checks: self.checks.read()?,
        };
        let Some(mut finished) = run.run()? else {
            return Ok(ExitCode::SUCCESS);
        };
        self.write_files(&mut finished)?;
        self.print(&finished)?;
        Error::all(finished.verdict?.failures).map(|()| ExitCode::SUCCESS)
    }

    /// Results that pass may refresh the file that they were held to, unless it is also an input.
    fn reserve_outputs(&self) -> Result<()> {
        let is_trace = |file| {
            self.profile
                .as_deref()
                .is_some_and(|trace| inputs::is_same_file(trace, file))
        };
        for file in self.checks.expected_files() {
            if !is_trace(file) {
                inputs::allow_replacing(file);
            }
        }
        let fed = self
            .infeed
            .iter()
            .chain(self.recv.iter().map(|(_, spec)| spec));
        for file in fed.filter_map(InputSpec::file).chain(self.input.files()) {
            inputs::protect(file)?;
        }
        if let Some(trace) = &self.profile {
            inputs::reserve_output(trace)?;
        }
        self.outputs.reserve()
    }

    fn write_files(&self, finished: &mut Finished) -> Result<()> {
        if let (Some(path), Some(profile)) =
            (&self.profile, &mut finished.outcome.stages[0].profile)
        {
            files::write_atomic(path, take_trace(profile).as_bytes())?;
        }
        let kept = match &finished.verdict {
            Ok(verdict) if verdict.failures.is_empty() => Vec::new(),
            _ => self.checks.expected_files(),
        };
        self.outputs.write(&finished.outcome, &kept)
    }

    fn print(
        &self,
        Finished {
            outcome,
            placements,
            verdict,
        }: &Finished,
    ) -> Result<()> {
        let comparisons = verdict
            .as_ref()
            .map_or(&[][..], |verdict| &verdict.comparisons);
        let error_sources = verdict.iter().find_map(|each| each.error_sources.as_ref());
        let not_widened = verdict
            .as_ref()
            .map_or(&[][..], |verdict| &verdict.not_widened);
        let recorded = outcome.stages[0].profile.as_ref();
        let groups = recorded
            .zip(self.by)
            .map(|(profile, by)| groups(profile, by));
        if self.json {
            let mut report = summary::json(outcome, placements, comparisons, groups);
            if let Some(sources) = error_sources {
                report["error_sources"] = serde_json::json!(sources);
            }
            if !not_widened.is_empty() {
                report["not_widened"] = serde_json::json!(not_widened);
            }
            return terminal::print_json(&report);
        }
        let explained = if self.compiler.route.explain {
            &placements[..]
        } else {
            &[]
        };
        terminal::print(summary::text(outcome, explained, comparisons))?;
        if let Some(sources) = error_sources {
            terminal::print(precision::text(sources, not_widened))?;
        }
        recorded.map_or(Ok(()), |report| {
            terminal::print(profile::text(report, groups.as_deref().zip(self.by)))
        })
    }

    /// One for each file.
    fn devices(&self) -> Result<Vec<Device>> {
        if ![0, 1, self.files.len()].contains(&self.device.len()) {
            return Err(Error::usage(format!(
                "{} devices were named for {} files",
                self.device.len(),
                self.files.len()
            )));
        }
        if self.files.len() > 1 && self.profile.is_some() {
            return Err(Error::usage("--profile takes one module at a time"));
        }
        let named = |index: usize| self.device.get(index).or(self.device.first());
        (0..self.files.len())
            .map(|index| self.compiler.route.device(named(index)))
            .collect()
    }

    fn options(&self) -> Result<RunOptions> {
        let infeed = self
            .infeed
            .iter()
            .map(|spec| ("infeed".to_owned(), spec.clone()));
        let received = self
            .recv
            .iter()
            .map(|(channel, spec)| (format!("recv{channel}"), spec.clone()));
        Ok(RunOptions {
            build: self.compiler.build_options(self.program.kernels.read()?),
            warmup: self.warmup.unwrap_or(self.repeat.is_some().into()),
            sampling: Sampling::Exactly(self.repeat.unwrap_or(1)),
            timeout: self.compiler.timeout,
            profile: false,
            determinism_runs: self.checks.determinism_runs(),
            deployment: Deployment::Here,
            feeds: Feeds {
                arrays: infeed.chain(received).collect(),
                seed: self.program.seed,
            },
        })
    }

    /// The shapes of each module's results fix the symbolic ones of the next.
    fn open(&self, devices: &[Device], inputs: &Inputs) -> Result<Vec<Program>> {
        let mut chain: Vec<Program> = Vec::new();
        for (source, device) in self
            .dump
            .selection()
            .each(&self.files)?
            .into_iter()
            .zip(devices)
        {
            let mut options = self.program.read_options(device);
            match chain.last().map(|before| &before.signature) {
                Some(before) => {
                    let arrays = before.results.iter().filter(|port| !port.is_token());
                    options.shapes = arrays
                        .map(|port| Some(port.whole(before.grid).dims))
                        .collect();
                }
                None => options.arguments.clone_from(&inputs.given),
            }
            chain.push(Program::read(source, &options)?);
        }
        self.program.check_shapes(&chain[0])?;
        ProgramArgs::refuse_unused_shapes(&[&chain[0]])?;
        Ok(chain)
    }
}

fn channel_and_spec(text: &str) -> Result<(u64, InputSpec)> {
    let parts = text
        .split_once('=')
        .and_then(|(channel, spec)| Some((channel.parse().ok()?, spec)));
    let (channel, spec) = parts.ok_or_else(|| {
        Error::usage("expected a channel's number and an array, such as 1=@x.npy")
    })?;
    Ok((channel, spec.parse()?))
}

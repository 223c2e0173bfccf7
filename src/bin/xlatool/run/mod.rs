//! `xlatool run`: compiles, runs, times and checks.

mod checks;
mod cluster;
pub mod expected;
mod outputs;
mod profile;
mod summary;

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::analysis::origin::Grouping;
use xlatool::backends::cluster::Reach;
use xlatool::backends::device::Device;
use xlatool::diagnose::{self, trial::Trial};
use xlatool::exec::timing::{Sampling, timed};
use xlatool::exec::{self, Feeds, Inputs, Program, RunOptions, placement};
use xlatool::support::error::{Error, Result};
use xlatool::support::files;
use xlatool::tensor::{Archive, InputSpec};

use crate::dump_args::DumpArgs;
use crate::runtime_args::{CompilerArgs, ProgramArgs, count};
use crate::terminal;
use checks::Checks;
use cluster::ClusterArgs;
use outputs::Outputs;

const PROFILED_EXECUTIONS: usize = 3;

const EXAMPLES: &str = "\
Examples:
  xlatool run model.hlo                                  on the CPU, with generated inputs
  xlatool run model.mlir --device cuda:0 --repeat 100    time it on a GPU
  xlatool run add.hlo --input @x.npy --input 2xf32=1,2 --output-dir out
  xlatool run dump/ --module train_step --inputs args.npz --expect @want.npz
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
    /// cpu, cuda:N, rocm:N, jax:cpu[@RELEASE], jax:cuda:N[@RELEASE], iree:DRIVER or auto.
    /// With several files, one for all or one for each.
    #[arg(
        short,
        long,
        value_name = "DEVICE",
        value_delimiter = ',',
        default_value = "cpu"
    )]
    device: Vec<Device>,
    /// Show how `--device auto` chose.
    #[arg(long)]
    explain: bool,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,

    /// One for each parameter, in order: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random.
    #[arg(short, long, value_name = "SPEC", help_heading = "Arrays")]
    input: Vec<InputSpec>,
    /// Take the arguments from an npz or safetensors file, by their names, such as p['w'] or p/w.
    #[arg(long, value_name = "FILE", help_heading = "Arrays")]
    inputs: Option<PathBuf>,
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
    checks: Checks,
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
        let mut devices = self.devices()?;
        let mut load_ms = 0.0;
        let archive = timed(&mut load_ms, || {
            self.inputs.as_deref().map(Archive::read).transpose()
        })?;
        let inputs = Inputs {
            specs: self.input.clone(),
            archive,
            seed: self.program.seed,
        };
        let mut options = timed(&mut load_ms, || self.options())?;
        let chain = timed(&mut load_ms, || self.open(&devices, &inputs))?;
        options.reach = self
            .cluster
            .reach(&chain[0], &mut devices[0], options.timeout)?;
        // The nodes of a cluster meet once, so there the profile is part of the run.
        options.profile = self.profile.is_some() && matches!(options.reach, Reach::Cluster(_));
        let arguments = timed(&mut load_ms, || inputs.resolve(&chain))?;
        let expected = self.checks.read_expected()?;
        let placements = placement::place(&chain, &mut devices, &options)?;

        let explain = |error| match (&chain[..], &options.reach) {
            ([program], Reach::Here) => {
                crate::memory::explain_exhaustion(error, program, &devices[0], &options)
            }
            _ => error,
        };
        let mut outcome = exec::run(&chain, &devices, &arguments, &options).map_err(explain)?;
        if matches!(&options.reach, Reach::Cluster(cluster) if cluster.id != 0) {
            return Ok(ExitCode::SUCCESS);
        }
        outcome.stages[0].timing.load_ms += load_ms;
        if let Some(path) = &self.profile {
            let trial = Trial {
                program: &chain[0],
                arguments: &arguments,
                device: devices[0].clone(),
                options: options.clone(),
            };
            let mut profile = match outcome.stages[0].profile.take() {
                Some(of_all_nodes) => of_all_nodes,
                None => {
                    diagnose::profile::take(&trial, self.repeat.unwrap_or(PROFILED_EXECUTIONS))?
                }
            };
            files::write_atomic(path, diagnose::profile::take_trace(&mut profile).as_bytes())?;
            outcome.stages[0].profile = Some(profile);
        }
        let groups = outcome.stages[0]
            .profile
            .as_ref()
            .zip(self.by)
            .map(|(profile, by)| diagnose::profile::groups(profile, by));
        let reopen = |devices: &[Device]| self.open(devices, &inputs);
        let verdict = self.checks.judge(
            &expected,
            &checks::Subject {
                chain: &chain,
                devices: &devices,
                arguments: &arguments,
                options: &options,
                outcome: &outcome,
                reopen: &reopen,
            },
        );
        let has_passed = verdict
            .as_ref()
            .is_ok_and(|verdict| verdict.failures.is_empty());
        self.outputs.write(
            &outcome,
            &if has_passed {
                Vec::new()
            } else {
                self.checks.expected_files()
            },
        )?;
        let comparisons = verdict
            .as_ref()
            .map_or(&[][..], |verdict| &verdict.comparisons);
        if self.json {
            let mut report = serde_json::json!(summary::json(&outcome, &placements, comparisons));
            if let Some(groups) = groups {
                report["profile"]["groups"] = serde_json::json!(groups);
            }
            terminal::print_json(&report)?;
        } else {
            let explained = if self.explain { &placements[..] } else { &[] };
            terminal::print(summary::text(&outcome, explained, comparisons))?;
            if let Some(report) = &outcome.stages[0].profile {
                terminal::print(profile::text(report, groups.as_deref().zip(self.by)))?;
            }
        }
        Error::all(verdict?.failures).map(|()| ExitCode::SUCCESS)
    }

    /// One for each file.
    fn devices(&self) -> Result<Vec<Device>> {
        if ![1, self.files.len()].contains(&self.device.len()) {
            return Err(Error::usage(format!(
                "{} devices were named for {} files",
                self.device.len(),
                self.files.len()
            )));
        }
        if self.explain && self.device.iter().all(|device| !device.is_auto()) {
            return Err(Error::usage("--explain shows how `--device auto` chose")
                .with_help("add --device auto"));
        }
        if self.files.len() > 1 && self.profile.is_some() {
            return Err(Error::usage("--profile takes one module at a time"));
        }
        self.device
            .iter()
            .cycle()
            .take(self.files.len())
            .map(|device| self.compiler.with_plugin(device))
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
            build: self.compiler.build_options(self.program.kernels()?),
            warmup: self.warmup.unwrap_or(self.repeat.is_some().into()),
            sampling: Sampling::Exactly(self.repeat.unwrap_or(1)),
            timeout: self.compiler.timeout,
            profile: false,
            determinism_runs: self.checks.determinism_runs(),
            reach: Reach::Here,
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
            let mut options = self.program.read_options(device, inputs.dims()?);
            match chain.last().map(|before| &before.outline) {
                Some(before) => {
                    let arrays = before.results.iter().filter(|port| !port.is_token());
                    options.shapes = arrays
                        .map(|port| Some(port.whole(before.grid).dims))
                        .collect();
                }
                None => options.archive.clone_from(&inputs.archive),
            }
            chain.push(Program::read(source, &options)?);
        }
        self.program.check_shapes(&chain[0])?;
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

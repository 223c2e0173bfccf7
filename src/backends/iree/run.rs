//! Runs an IREE module with the runtime package's programs, which are its only interface outside
//! Python.
//!
//! Invariant: arrays travel in memory files, so nothing is left behind however a run ends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use super::{Driver, VmfbSignature};
use crate::components::{self, Component};
use crate::hlo::ElementType;
use crate::support::error::{Error, Fault, Result, clip};
use crate::tensor::{self, ArrayType, Tensor};
use crate::worker;

#[derive(Clone, Copy, Debug, Default)]
pub struct Repetitions {
    pub warmup: usize,
    /// Timed executions. With none, the module runs just once, for its results.
    pub timed: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Execution {
    pub results: Vec<Tensor>,
    /// Each timed execution, from the call to its completion, with the inputs already on the
    /// device.
    pub samples: Vec<Duration>,
}

pub fn run(
    vmfb: &[u8],
    driver: Driver,
    inputs: &[Tensor],
    repetitions: Repetitions,
) -> Result<Execution> {
    let signature = VmfbSignature::of(vmfb)?;
    check_arrays(&signature, inputs)?;
    let runner = components::locate(Component::Iree)?.path;
    worker::isolate(None, || {
        worker::stage("running with IREE");
        // Every array takes a descriptor, and a model may have thousands.
        let _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
        let module = memory_file(vmfb)?;
        let given = inputs
            .iter()
            .map(|input| memory_file(input.bytes()))
            .collect::<Result<Vec<_>>>()?;
        let taken = signature
            .results
            .iter()
            .map(|_| memory_file(&[]))
            .collect::<Result<Vec<_>>>()?;
        let command = |program: &Path| {
            let mut command = crate::worker::command(program);
            command
                .arg(format!("--module={}", path_of(&module)))
                .arg(format!("--device={}", driver.uri()));
            command.arg(format!("--function={}", signature.function));
            command.args(
                inputs
                    .iter()
                    .zip(&given)
                    .map(|(input, file)| format!("--input={}=@{}", spelled(input), path_of(file))),
            );
            command
        };
        finish(
            command(&runner).args(
                taken
                    .iter()
                    .map(|file| format!("--output=@{}", path_of(file))),
            ),
            driver,
        )?;
        let results = signature
            .results
            .iter()
            .zip(&taken)
            .map(|((element, dims), file)| read_result(*element, dims, file));
        let results = results.collect::<Result<_>>()?;
        let samples = match repetitions.timed {
            0 => Vec::new(),
            _ => time(
                &mut command(&runner.with_file_name("iree-benchmark-module")),
                driver,
                repetitions,
            )?,
        };
        Ok(Execution { results, samples })
    })
}

fn check_arrays(signature: &VmfbSignature, inputs: &[Tensor]) -> Result<()> {
    if inputs.len() != signature.parameters.len() {
        return Err(Error::input(format!(
            "the module takes {} arrays, not {}",
            signature.parameters.len(),
            inputs.len()
        )));
    }
    for (index, (input, (element, dims))) in inputs.iter().zip(&signature.parameters).enumerate() {
        if input.ty() != ArrayType(*element, dims) {
            return Err(Error::input(format!(
                "input {index} is {}, but IREE expects {}",
                input.ty(),
                ArrayType(*element, dims)
            )));
        }
    }
    let add = |total: u64, (element, dims): &(_, Vec<_>)| {
        Ok(total.saturating_add(tensor::byte_size(*element, dims)? as u64))
    };
    tensor::check_allocation(signature.results.iter().try_fold(0, add)?, "the results")
}

/// Its type in the runtime's syntax.
fn spelled(input: &Tensor) -> String {
    let dims: String = input.dims().iter().map(|dim| format!("{dim}x")).collect();
    let element = input.element();
    let bits = input.element().bit_width();
    match element.name().strip_prefix("f8") {
        Some(kind) => format!("{dims}f8{}", kind.to_uppercase()),
        None if element.is_float() => format!("{dims}{element}"),
        None if element.is_complex() => format!("{dims}cf{bits}"),
        None if element.is_unsigned() => format!("{dims}ui{bits}"),
        None => format!("{dims}i{bits}"),
    }
}

fn read_result(element: ElementType, dims: &[usize], mut file: &File) -> Result<Tensor> {
    Tensor::build(element, dims, |out| {
        io::Seek::rewind(&mut file)
            .and_then(|()| file.read_exact(out))
            .map_err(|error| {
                Error::new(
                    Fault::Crash,
                    format!(
                        "IREE's runtime gave no whole {}: {error}",
                        ArrayType(element, dims)
                    ),
                )
            })
    })
}

/// Each repetition of one iteration is one execution with a time of its own.
fn time(command: &mut Command, driver: Driver, repetitions: Repetitions) -> Result<Vec<Duration>> {
    #[derive(Deserialize)]
    struct Report {
        benchmarks: Vec<Row>,
    }
    #[derive(Deserialize)]
    struct Row {
        run_type: String,
        real_time: f64,
    }
    worker::stage("timing with IREE");
    command.args([
        "--benchmark_format=json",
        "--benchmark_min_time=1x",
        "--benchmark_time_unit=ms",
    ]);
    let printed = finish(
        command.arg(format!(
            "--benchmark_repetitions={}",
            repetitions.warmup.saturating_add(repetitions.timed)
        )),
        driver,
    )?;
    let rows = serde_json::from_slice::<Report>(&printed)
        .map(|report| report.benchmarks)
        .unwrap_or_default();
    let timed = rows
        .iter()
        .filter(|row| row.run_type == "iteration")
        .skip(repetitions.warmup);
    let samples: Vec<_> = timed
        .map(|row| Duration::from_nanos((row.real_time * 1e6) as u64))
        .collect();
    if samples.len() != repetitions.timed {
        return Err(Error::new(
            Fault::Crash,
            format!(
                "IREE timed {} executions of {}",
                samples.len(),
                repetitions.timed
            ),
        ));
    }
    Ok(samples)
}

/// Gives what the program printed.
fn finish(command: &mut Command, driver: Driver) -> Result<Vec<u8>> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| {
        Error::environment(format!(
            "cannot start {}: {error}",
            command.get_program().display()
        ))
        .with_help(
            "unset XLATOOL_IREE_RUNTIME, or install it again with `xlatool setup --force iree`",
        )
    })?;
    // The worker's log, which -v shows.
    let _ = io::stderr().write_all(&output.stderr);
    let said = String::from_utf8_lossy(&output.stderr);
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(_) => Err(refusal(said.trim(), driver)),
        None => Err(Error::new(
            Fault::Crash,
            format!(
                "IREE's runtime died of {}: {}",
                output.status,
                clip(said.trim(), 600)
            ),
        )),
    }
}

/// The runtime prints `FILE:LINE: STATUS; cause; what it was doing; ...`.
fn refusal(said: &str, driver: Driver) -> Error {
    let cause = clip(
        said.split_once("; ")
            .map_or(said, |(_, rest)| rest)
            .lines()
            .next()
            .unwrap_or_default(),
        400,
    );
    if said.contains("creating driver for device") || said.contains("creating device") {
        let cause = cause.split("; ").next().unwrap_or_default();
        return Error::environment(format!("there is no iree:{driver} here: {cause}"))
            .with_help("install the card's driver, or use --device iree:local-task");
    }
    match said
        .split_once("#hal.device.target<\"")
        .and_then(|(_, rest)| rest.split_once('"'))
    {
        Some((built, _)) if !driver.uri().starts_with(built) => {
            let built = if built == "local" {
                "local-task"
            } else {
                built
            };
            Error::input(format!(
                "the module was built for iree:{built}, not for iree:{driver}"
            ))
            .with_help(format!(
                "run it with --device iree:{built}, or compile it again"
            ))
        }
        _ => Error::input(format!(
            "IREE's runtime failed: {}",
            cause.split("; loading ").next().unwrap_or_default()
        )),
    }
}

/// Children inherit it, and open it by [`path_of`].
fn memory_file(content: &[u8]) -> Result<File> {
    let create = || -> io::Result<File> {
        let mut file = File::from(memfd_create(c"xlatool", MFdFlags::empty())?);
        file.write_all(content)?;
        Ok(file)
    };
    create().map_err(|error| {
        Error::environment(format!("cannot hand an array to IREE's runtime: {error}"))
    })
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

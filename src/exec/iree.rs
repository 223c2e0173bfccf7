//! Compiles and runs a [`Program`] with IREE, under the same options and reports as with PJRT.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use super::cache::{Cache, Key};
use super::interface::Interface;
use super::program::{Code, Grid, Outline, Port, Program};
use super::report::{self, Outcome, Stage};
use super::residency::Traffic;
use super::run::RunOptions;
use super::session::BuildOptions;
use super::stored::{Header, Machine, Stored};
use super::timing::{Sampling, Spread, Timing, timed};
use crate::backends::components::{self, Component};
use crate::backends::host::Processor;
use crate::backends::iree::{self, Driver, Signature};
use crate::backends::target::Target;
use crate::error::{Error, Result};
use crate::program::{self, Language};
use crate::source::Source;
use crate::tensor::Tensor;

pub(super) fn outline(vmfb: &Source) -> Result<Outline> {
    let Signature { function, parameters, results } =
        Signature::of(vmfb.bytes()).map_err(|error| error.in_source(vmfb))?;
    let ports = |arrays: Vec<_>, stem: &str| {
        arrays
            .into_iter()
            .enumerate()
            .map(|(index, (element, dims))| Port { name: format!("{stem}{index}"), element, dims })
            .collect()
    };
    Ok(Outline {
        name: function,
        parameters: ports(parameters, "arg"),
        results: ports(results, "out"),
        grid: Grid::SINGLE,
        channels: Vec::new(),
    })
}

/// An IREE module, and whether it was compiled before.
pub fn compile<'p>(
    program: &'p Program,
    target: Target,
    options: &BuildOptions,
    timeout: Option<Duration>,
) -> Result<(Cow<'p, [u8]>, bool)> {
    if !options.flags.is_empty() {
        return Err(Error::usage("IREE takes no --xla-flag"));
    }
    if program.outline.grid.replicas > 1 || program.outline.grid.is_per_partition {
        return Err(Error::input("IREE runs one program on one device")
            .with_help("use --device cpu")
            .in_source(&program.source));
    }
    let converted = match &program.code {
        Code::Vmfb => return Ok((program.source.bytes().into(), true)),
        Code::Stablehlo => None,
        _ => {
            let name = format!("{} (as StableHLO)", program.source.name());
            Some(Source::from_bytes(
                &name,
                program::write(&*program.module()?, Language::Stablehlo)
                    .map_err(|error| error.in_source(&program.source))?,
            )?)
        }
    };
    let source = converted.as_ref().unwrap_or(&program.source);
    let compiler = components::locate(Component::Mlir)?.path;
    let made_for = Machine {
        plugin: "IREE".to_owned(),
        plugin_digest: format!(
            "{} {:?}",
            compiler.display(),
            compiler.metadata().and_then(|file| file.modified()).ok()
        ),
        device: target.to_string(),
        hardware: Processor::detect().features.join(" "),
    };
    let parts =
        [env!("CARGO_PKG_VERSION"), source.text()?, &made_for.plugin_digest, &made_for.device, &made_for.hardware];
    let (key, cache) = (Key::of(&parts.map(str::as_bytes)), (!options.no_cache).then(Cache::open).transpose()?);
    if let Some(stored) = cache.as_ref().and_then(|cache| cache.get(&key)) {
        return Ok((stored.executable.into(), true));
    }
    let executable = iree::compile(source.text()?, target, timeout).map_err(|error| error.in_source(source))?;
    let (outline, interface) = (program.outline.clone(), Interface::plain(&program.outline));
    let stored = Stored {
        header: Header { made_for, outline, interface, needs: Default::default(), fills: Vec::new() },
        executable,
    };
    cache.inspect(|cache| cache.offer(&key, Ok(&stored)));
    Ok((stored.executable.into(), false))
}

pub(super) fn run(program: &Program, driver: Driver, arguments: &[Tensor], options: &RunOptions) -> Result<Outcome> {
    if options.profile {
        return Err(Error::usage("--profile needs a PJRT plugin's profiler").with_help("use --device cuda:0"));
    }
    let (target, mut timing) = (driver.target(None)?, Timing::default());
    let (vmfb, cached) = timed(&mut timing.compile_ms, || compile(program, target, &options.build, options.timeout))?;
    let execute = |warmup, repeat| {
        iree::run(&vmfb, driver, arguments, iree::RunOptions { warmup, repeat, timeout: options.timeout })
    };

    let (mut samples, mut results, start) = (Vec::new(), Vec::new(), Instant::now());
    while !options.sampling.is_enough(&samples, start.elapsed().as_secs_f64() * 1e3) {
        let repeat =
            if let Sampling::Exactly(count) = options.sampling { count } else { samples.len().max(Sampling::FEWEST) };
        let execution = execute(options.warmup, repeat)?;
        samples.extend(execution.samples.iter().map(|sample| sample.as_secs_f64() * 1e3));
        results = execution.results;
    }
    timing.execute_ms = Spread::of(&samples);
    super::determinism::check(&program.outline.name, options.determinism_runs, || Ok(execute(0, 0)?.results))?;

    let (outline, interface) = (&program.outline, Interface::plain(&program.outline));
    let bytes = |arrays: &[Tensor]| arrays.iter().map(|array| array.bytes().len() as u64).sum();
    let stage = Stage {
        module: outline.name.clone(),
        device: format!("iree:{driver}"),
        hardware: format!("iree:{driver} ({target})"),
        plugin: "IREE".to_owned(),
        replicas: 1,
        partitions: 1,
        cached,
        warmup: options.warmup,
        timing,
        transfers: Traffic { to_device_bytes: bytes(arguments), to_host_bytes: bytes(&results) },
        parameters: report::arrays(&outline.parameters, &interface.parameters, outline.grid),
        outputs: report::arrays(&outline.results, &interface.results, outline.grid),
        kernels: Vec::new(),
        profile: None,
    };
    Ok(Outcome { results, stages: vec![stage], sent: Vec::new() })
}

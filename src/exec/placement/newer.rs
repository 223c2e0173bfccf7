//! `--device cpu` is the small plugin. What that cannot take faithfully goes to `jax:cpu`.

use crate::backends::device::Device;
use crate::backends::{self, Description};
use crate::components::Jaxlib;
use crate::exec::compile::BuildOptions;
use crate::exec::lower::optimized;
use crate::exec::read::{Code, Program};
use crate::hlo::Opcode;
use crate::stablehlo::NEWER_THAN_PLUGIN;
use crate::support::error::Result;
use crate::worker;

/// The device itself, unless it is the plain CPU and jaxlib does better. A named plugin always
/// stays.
pub fn faithful_device(
    program: &Program,
    device: &Device,
    options: &BuildOptions,
) -> Result<Device> {
    if *device != Device::CPU {
        return Ok(device.clone());
    }
    let plugin = backends::find(device)?;
    let Some(reason) = shortcoming(program, plugin.describe(), options) else {
        return Ok(Device::CPU);
    };
    // Where jaxlib cannot be had or does no better, the plugin says what it lacks.
    match backends::find(&Device::JAX_CPU) {
        Ok(jaxlib) if can_take(program, jaxlib.describe(), options) => {
            let name = program.source.name();
            let compiler = &jaxlib.describe().title;
            worker::note(format!(
                "note: {name} goes to jax:cpu ({compiler}), because {reason}"
            ));
            Ok(Device::JAX_CPU)
        }
        _ => Ok(Device::CPU),
    }
}

fn shortcoming(program: &Program, plugin: &Description, options: &BuildOptions) -> Option<String> {
    let has = |opcode: Opcode| match &program.code {
        Code::Hlo(module) => module.instructions().any(|each| each.opcode == opcode),
        _ => false,
    };
    let reason = match &program.code {
        Code::Executable(stored) if stored.header.made_for.plugin.starts_with("jaxlib") => {
            "jaxlib compiled it"
        }
        Code::Hlo(module) if module.header.is_scheduled && !options.reoptimize => {
            let reason = "the default plugin would optimize it again, which may change its numbers";
            optimized::loses_jaxs_work(module, plugin).then_some(reason)?
        }
        _ if has(Opcode::Shuffle) => "the default plugin has no `shuffle`",
        // The pinned jaxlib knows no op that we do not.
        _ if has(Opcode::Unknown) => {
            Jaxlib::active().map(|_| "it has an op that the default plugin lacks")?
        }
        _ => {
            let refusal = options
                .lower(program, plugin)
                .err()
                .filter(|error| error.code() == Some(NEWER_THAN_PLUGIN))?;
            return Some(refusal.message().to_owned());
        }
    };
    Some(reason.to_owned())
}

fn can_take(program: &Program, jaxlib: &Description, options: &BuildOptions) -> bool {
    match &program.code {
        Code::Executable(stored) => stored.header.made_for.plugin_digest == jaxlib.digest,
        Code::Hlo(module) if module.header.is_scheduled && !options.reoptimize => {
            optimized::runs_as_it_is(module, jaxlib)
        }
        _ => options.lower(program, jaxlib).is_ok(),
    }
}

//! Machine code runs only under the compiler that made it.

use crate::backends::Machine;
use crate::backends::device::Device;
use crate::components::{Jaxlib, Release};
use crate::support::error::Result;

/// The device that can load a CPU executable, where the default device was asked for and cannot.
pub(super) fn compiler_of(made_for: &Machine, asked: &Device) -> Result<Option<Device>> {
    if *asked != Device::CPU || !made_for.device.starts_with("cpu") {
        return Ok(None);
    }
    let Some(version) = made_for.plugin.strip_prefix("jaxlib ") else {
        return Ok(made_for
            .plugin
            .starts_with("xla_cpu_pjrt")
            .then_some(Device::PJRT_CPU));
    };
    if Jaxlib::installed()?.is_some_and(|own| own.version == version) {
        return Ok(None);
    }
    // The file may name a release, but no Python to start.
    Ok(match version.parse() {
        Ok(release @ Release::Number(_)) => Some(asked.with_release(release)),
        _ => None,
    })
}

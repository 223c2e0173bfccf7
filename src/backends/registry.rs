//! Which backend serves which device.

use super::contract::Backend;
use super::device::{Device, DeviceKind};
use super::iree::IreeBackend;
use super::pjrt::PjrtBackend;
use super::target::Target;
use crate::support::error::{Error, Result};

/// Installs what may install itself, and loads nothing.
pub fn find(device: &Device) -> Result<Box<dyn Backend>> {
    Ok(match &device.kind {
        DeviceKind::Cpu | DeviceKind::Cuda(_) | DeviceKind::Rocm(_) => {
            Box::new(PjrtBackend::find(device)?)
        }
        DeviceKind::Iree(driver) => Box::new(IreeBackend::find(*driver)?),
        DeviceKind::Auto => {
            return Err(Error::usage(format!(
                "this needs one PJRT device, which `{device}` is not"
            ))
            .with_help("use cpu, cuda:N or rocm:N"));
        }
    })
}

/// A backend that compiles for hardware which need not be here, and runs nothing.
pub fn for_target(target: Target) -> Box<dyn Backend> {
    Box::new(IreeBackend::for_target(target))
}

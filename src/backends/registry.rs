//! Which backend serves which device.

use super::cluster::Deployment;
use super::contract::Backend;
use super::device::{Device, DeviceKind};
use super::iree::IreeBackend;
use super::jaxlib::JaxlibBackend;
use super::pjrt::{DevicelessBackend, PjrtBackend};
use super::target::Target;
use super::target::gpu::{GpuTarget, Topology};
use crate::components::Release;
use crate::support::error::{Error, Result};

/// Installs what may install itself, and loads nothing.
pub fn find(device: &Device, deployment: &Deployment) -> Result<Box<dyn Backend>> {
    match deployment {
        Deployment::Simulated if !device.is_nvidia() => {
            return Err(
                Error::usage(format!("--simulate needs an NVIDIA card, not {device}"))
                    .with_help("add --device cuda:0"),
            );
        }
        Deployment::Cluster(_) if !device.can_span_processes() => {
            return Err(Error::usage(format!("{device} cannot span processes"))
                .with_help("use --device cpu, cuda or a jax: device"));
        }
        _ => {}
    }
    Ok(match &device.kind {
        DeviceKind::Cpu => Box::new(JaxlibBackend::find(
            device,
            None,
            &Release::Active,
            deployment,
        )?),
        DeviceKind::PjrtCpu | DeviceKind::Cuda(_) | DeviceKind::Rocm(_) => {
            Box::new(PjrtBackend::find(device, deployment)?)
        }
        DeviceKind::Jax(card, release) => {
            Box::new(JaxlibBackend::find(device, *card, release, deployment)?)
        }
        DeviceKind::Iree(driver) => Box::new(IreeBackend::find(*driver)?),
        DeviceKind::Auto => {
            return Err(
                Error::usage(format!("this needs one device, which `{device}` is not"))
                    .with_help("use cpu, cuda:N or rocm:N"),
            );
        }
    })
}

/// A backend that compiles for hardware which need not be here, and runs nothing.
pub fn for_target(target: Target) -> Box<dyn Backend> {
    Box::new(IreeBackend::for_target(target))
}

/// XLA for cards that are not here, from the plugin of `device`.
pub fn for_cards(
    device: &Device,
    target: &GpuTarget,
    topology: Topology,
) -> Result<Box<dyn Backend>> {
    Ok(Box::new(DevicelessBackend::find(device, target, topology)?))
}

//! The plugin behind a device, found but not yet loaded.

use std::path::PathBuf;

use super::worker;
use crate::backends::capabilities::Capabilities;
use crate::backends::components::{self, Component};
use crate::backends::cuda;
use crate::backends::device::{Device, DeviceKind};
use crate::customcall::Platform;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Backend {
    pub device: Device,
    pub path: PathBuf,
    /// The plugin's package and version, or its file's name.
    pub title: String,
    pub capabilities: Capabilities,
}

impl Backend {
    /// Installs the CPU plugin if it is missing.
    pub fn find(device: &Device) -> Result<Self> {
        let located = |component| components::locate(component).map(|found| (found.path, found.version));
        let (path, version) = match (&device.plugin, &device.kind) {
            (_, DeviceKind::Iree(_) | DeviceKind::Auto) => {
                return Err(Error::usage(format!("this needs one PJRT device, which `{device}` is not"))
                    .with_help("use cpu, cuda:N or rocm:N"));
            }
            (Some(path), _) => (path.clone(), None),
            (None, DeviceKind::Cpu) => located(Component::Cpu)?,
            (None, DeviceKind::Cuda(ordinal)) => match components::find_any(&[Component::Cuda13, Component::Cuda12])? {
                Some(found) => (found.path, found.version),
                None => {
                    let card = worker::isolate(None, || cuda::card(*ordinal))?;
                    return Err(Error::environment(format!(
                        "{device} is a {}, but XLA's CUDA plugin is not installed",
                        card.name
                    ))
                    .with_help(Component::Cuda13.how_to_get()));
                }
            },
            (None, DeviceKind::Rocm(_)) => located(Component::Rocm)?,
        };
        let capabilities = Capabilities::of(&path)?;
        let [major, minor] = capabilities.pjrt_version;
        let version = version.map(|version| format!(" {version}")).unwrap_or_default();
        let title = format!("{}{version} (PJRT {major}.{minor})", path.file_stem().unwrap_or_default().display());
        if device.kind != DeviceKind::Cpu && !capabilities.is_gpu {
            return Err(Error::usage(format!("{} is no GPU plugin, so it has no {device}", path.display()))
                .with_help("leave --device out"));
        }
        Ok(Self { device: device.clone(), path, title, capabilities })
    }

    pub fn platform(&self) -> Platform {
        if self.capabilities.is_gpu { Platform::Gpu } else { Platform::Cpu }
    }
}

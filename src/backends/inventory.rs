//! What this machine can run programs on, and how to get the rest.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::contract::Backend;
use crate::backends::device::{Device, DeviceKind};
use crate::backends::pjrt::{DeviceDescription, PjrtBackend};
use crate::backends::{cuda, host};
use crate::components::{self, Component, Jaxlib};
use crate::support::error::Result;
use crate::worker;

/// The field names are those of `devices --json`.
#[derive(Debug, Serialize)]
pub struct Inventory {
    pub plugins: Vec<PluginEntry>,
    /// Libraries that are no PJRT plugins.
    pub components: Vec<ComponentEntry>,
    pub missing: Vec<Missing>,
    pub nvidia_driver: Option<cuda::NvidiaDriver>,
}

#[derive(Debug, Serialize)]
pub struct PluginEntry {
    pub name: String,
    pub path: PathBuf,
    pub pjrt_version: String,
    pub stablehlo_version: Option<String>,
    pub topology: Topology,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Topology {
    pub platform: String,
    pub platform_version: String,
    pub devices: Vec<DeviceEntry>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DeviceEntry {
    /// As `--device` takes it.
    pub name: String,
    pub model: String,
    pub memory_bytes: Option<u64>,
    #[serde(flatten)]
    pub description: DeviceDescription,
}

#[derive(Debug, Serialize)]
pub struct ComponentEntry {
    pub name: String,
    pub version: Option<String>,
    pub path: PathBuf,
}

#[derive(Debug, Serialize)]
pub struct Missing {
    pub name: String,
    pub reason: String,
    pub fix: Option<String>,
}

/// Installs nothing. With `plugin`, describes that one alone.
pub fn survey(plugin: Option<&Path>, measures_links: bool) -> Result<Inventory> {
    let driver = match measures_links {
        true => Ok(worker::isolate(None, || cuda::driver()?.measure())?),
        false => worker::isolate(None, cuda::driver),
    };
    let mut inventory = Inventory {
        plugins: Vec::new(),
        components: Vec::new(),
        missing: Vec::new(),
        nvidia_driver: driver.clone().ok(),
    };
    if let Some(path) = plugin {
        inventory.plugins.push(describe(&Device {
            kind: DeviceKind::PjrtCpu,
            plugin: Some(path.to_owned()),
        })?);
        return Ok(inventory);
    }
    match Jaxlib::installed()? {
        Some(jaxlib) => inventory.components.push(ComponentEntry {
            name: "cpu".to_owned(),
            version: Some(format!("jaxlib {}", jaxlib.version)),
            path: jaxlib.python.executable,
        }),
        None => inventory.missing.push(Missing {
            name: "cpu".to_owned(),
            reason: "jaxlib is not installed".to_owned(),
            fix: Some(
                "it installs itself on first need; `xlatool setup cpu` does that now".to_owned(),
            ),
        }),
    }
    let absent = |name: &str, component: Component| Missing {
        name: name.to_owned(),
        reason: format!("{} is not installed", component.title()),
        fix: Some(component.how_to_get()),
    };
    let kinds: [(&str, DeviceKind, &[Component]); 3] = [
        ("pjrt:cpu", DeviceKind::PjrtCpu, &[Component::PjrtCpu]),
        (
            "cuda",
            DeviceKind::Cuda(0),
            &[Component::Cuda13, Component::Cuda12],
        ),
        ("rocm", DeviceKind::Rocm(0), &[Component::Rocm]),
    ];
    for (name, kind, candidates) in kinds {
        let described = match (&kind, &driver) {
            (DeviceKind::Cuda(_), Err(error)) => Err(error.clone()),
            _ if components::find_any(candidates)?.is_none() => {
                inventory.missing.push(absent(name, candidates[0]));
                continue;
            }
            _ => describe(&kind.into()),
        };
        match described {
            Ok(entry) => inventory.plugins.push(entry),
            Err(error) => inventory.missing.push(Missing {
                name: name.to_owned(),
                reason: error.message().to_owned(),
                fix: error.help().map(str::to_owned),
            }),
        }
    }
    for (name, component) in [("mlir", Component::Mlir), ("iree", Component::Iree)] {
        match components::find(component)? {
            Some(found) => inventory.components.push(ComponentEntry {
                name: name.to_owned(),
                version: found.version,
                path: found.path,
            }),
            None => inventory.missing.push(absent(name, component)),
        }
    }
    Ok(inventory)
}

fn describe(device: &Device) -> Result<PluginEntry> {
    let backend = PjrtBackend::find(device, &Default::default())?;
    let topology = worker::isolate(None, || {
        let (platform, platform_version, devices) = backend.survey()?;
        let entry = |(ordinal, description): (usize, DeviceDescription)| {
            let (name, model, memory_bytes) = match platform.as_str() {
                "cpu" => (
                    "pjrt:cpu".to_owned(),
                    host::Processor::detect().name,
                    host::memory_bytes(),
                ),
                "cuda" => cuda::card(ordinal).map(|card| {
                    (
                        format!("cuda:{ordinal}"),
                        format!("{} ({})", card.name, card.architecture),
                        Some(card.memory_bytes as u64),
                    )
                })?,
                _ => (
                    format!("{platform}:{ordinal}"),
                    description.kind.clone(),
                    None,
                ),
            };
            Ok(DeviceEntry {
                name,
                model,
                memory_bytes,
                description,
            })
        };
        let devices = devices
            .into_iter()
            .enumerate()
            .map(entry)
            .collect::<Result<_>>()?;
        Ok(Topology {
            platform_version,
            platform,
            devices,
        })
    })?;
    let [major, minor] = backend.pjrt_version;
    let stablehlo_version = backend
        .describe()
        .stablehlo_version
        .map(|[major, minor, patch]| format!("{major}.{minor}.{patch}"));
    Ok(PluginEntry {
        name: backend.describe().title.clone(),
        path: backend.path,
        pjrt_version: format!("{major}.{minor}"),
        stablehlo_version,
        topology,
    })
}

impl cuda::NvidiaDriver {
    /// Times a copy of 1 GiB from pinned memory to each card.
    fn measure(mut self) -> Result<Self> {
        for card in &mut self.cards {
            card.pinned_copy_bytes_per_second =
                Some(super::pjrt::pinned_copy_rate(card.ordinal, 1 << 30)?);
        }
        Ok(self)
    }
}

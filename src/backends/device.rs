//! The devices that a user can name.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::iree::Driver;
use super::target::Target;
use crate::components::Release;
use crate::support::error::{Error, Result, closest};

pub const DEFAULT_VARIABLE: &str = "XLATOOL_DEVICE";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum DeviceKind {
    /// The active jaxlib, with its known faults avoided.
    Cpu,
    /// OpenXLA's standalone plugin.
    PjrtCpu,
    Cuda(usize),
    Rocm(usize),
    /// jaxlib's own client, for the CPU or for an NVIDIA card.
    Jax(Option<usize>, Release),
    Iree(Driver),
    /// Whichever of the CPU and the first NVIDIA card finishes sooner.
    Auto,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub(super) kind: DeviceKind,
    /// A PJRT plugin to use instead of the kind's own.
    pub plugin: Option<PathBuf>,
}

impl Device {
    pub const CPU: Self = Self {
        kind: DeviceKind::Cpu,
        plugin: None,
    };

    /// The name under which JAX exports for it.
    pub fn jax_platform(&self) -> &'static str {
        match self.kind {
            DeviceKind::Cuda(_) | DeviceKind::Jax(Some(_), _) => "cuda",
            DeviceKind::Rocm(_) => "rocm",
            _ => "cpu",
        }
    }

    /// The first NVIDIA card.
    pub const CUDA: Self = Self {
        kind: DeviceKind::Cuda(0),
        plugin: None,
    };

    /// The same hardware under a release of jaxlib.
    pub fn with_release(&self, release: Release) -> Self {
        DeviceKind::Jax(self.is_nvidia().then(|| self.ordinal()), release).into()
    }

    pub fn is_auto(&self) -> bool {
        self.kind == DeviceKind::Auto
    }

    pub const PJRT_CPU: Self = Self {
        kind: DeviceKind::PjrtCpu,
        plugin: None,
    };

    /// `XLATOOL_DEVICE`, else the CPU.
    pub fn by_default() -> Result<Self> {
        match std::env::var(DEFAULT_VARIABLE) {
            Ok(name) if !name.is_empty() => name
                .parse()
                .map_err(|error: Error| error.context(DEFAULT_VARIABLE)),
            _ => Ok(Self::CPU),
        }
    }

    /// The device that was named, else [`Device::by_default`].
    pub fn or_default(named: Option<&Self>) -> Result<Self> {
        named.cloned().map_or_else(Self::by_default, Ok)
    }

    pub fn is_nvidia(&self) -> bool {
        self.jax_platform() == "cuda"
    }

    pub fn can_span_processes(&self) -> bool {
        matches!(
            self.kind,
            DeviceKind::Cpu | DeviceKind::Cuda(_) | DeviceKind::Jax(..)
        )
    }

    fn takes_plugin(&self) -> bool {
        matches!(
            self.kind,
            DeviceKind::PjrtCpu | DeviceKind::Cuda(_) | DeviceKind::Rocm(_)
        )
    }

    /// The name that `--device` takes. It leaves out the plugin.
    pub fn name(&self) -> String {
        Self::from(self.kind.clone()).to_string()
    }

    /// The environment variables that make this the default device of another xlatool.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![(DEFAULT_VARIABLE, self.name())];
        if let Some(plugin) = &self.plugin {
            let name = match self.kind {
                DeviceKind::Cuda(_) => "XLATOOL_CUDA_PLUGIN",
                DeviceKind::Rocm(_) => "XLATOOL_ROCM_PLUGIN",
                _ => "XLATOOL_CPU_PLUGIN",
            };
            let path = std::path::absolute(plugin).unwrap_or_else(|_| plugin.clone());
            variables.push((name, path.to_string_lossy().into_owned()));
        }
        variables
    }

    pub fn cuda_ordinal(&self) -> Option<usize> {
        if let DeviceKind::Cuda(ordinal) = self.kind {
            Some(ordinal)
        } else {
            None
        }
    }

    /// The same device through another PJRT plugin, if one is named.
    pub fn with_plugin(&self, plugin: Option<PathBuf>) -> Result<Self> {
        let kind = match &self.kind {
            _ if plugin.is_none() => return Ok(self.clone()),
            DeviceKind::Cpu => DeviceKind::PjrtCpu,
            kind if self.takes_plugin() => kind.clone(),
            _ => {
                return Err(Error::usage(format!(
                    "--plugin does not go with the device `{self}`"
                )));
            }
        };
        plugin
            .as_deref()
            .map_or(Ok(()), crate::support::inputs::protect)?;
        Ok(Self { kind, plugin })
    }

    /// What IREE compiles for, given what the user asked for; `None` when XLA compiles.
    pub fn iree_target(&self, requested: Option<Target>) -> Result<Option<Target>> {
        match (&self.kind, requested) {
            (DeviceKind::Iree(driver), _) => driver.target(requested).map(Some),
            (_, None) => Ok(None),
            (_, Some(_)) => Err(Error::usage(
                "--target compiles with IREE, and this --device with XLA",
            )
            .with_help("leave one out, or use --device iree:DRIVER")),
        }
    }

    /// The index among its platform's devices.
    pub fn ordinal(&self) -> usize {
        match self.kind {
            DeviceKind::Cuda(ordinal)
            | DeviceKind::Rocm(ordinal)
            | DeviceKind::Jax(Some(ordinal), _) => ordinal,
            _ => 0,
        }
    }
}

impl From<DeviceKind> for Device {
    fn from(kind: DeviceKind) -> Self {
        Self { kind, plugin: None }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if name.split([':', '@']).next() == Some("jax") {
            return jax_kind(name).map(Self::from);
        }
        let (platform, rest) = name
            .split_once(':')
            .map_or((name, None), |(platform, rest)| (platform, Some(rest)));
        let ordinal = || {
            rest.map_or(Ok(0), str::parse).map_err(|_| {
                Error::usage(format!(
                    "`{name}` needs a card's number, such as `{platform}:0`"
                ))
            })
        };
        let kind = match (platform, rest) {
            ("cpu", None | Some("0")) => DeviceKind::Cpu,
            ("pjrt", Some("cpu")) => DeviceKind::PjrtCpu,
            ("auto", None) => DeviceKind::Auto,
            ("cuda", _) => DeviceKind::Cuda(ordinal()?),
            ("rocm", _) => DeviceKind::Rocm(ordinal()?),
            ("iree", driver) => DeviceKind::Iree(driver.unwrap_or_default().parse()?),
            _ => {
                let guess = match platform {
                    "gpu" => None,
                    _ => closest(platform, ["cpu", "cuda", "rocm", "jax", "iree", "auto"]),
                };
                let guess = guess
                    .map(|guess| format!(" (did you mean `{guess}`?)"))
                    .unwrap_or_default();
                let choices =
                    "cpu, cuda:N, rocm:N, jax:cpu, jax:cuda:N, pjrt:cpu, iree:DRIVER or auto";
                return Err(Error::usage(format!(
                    "there is no device `{name}`{guess}; use {choices}"
                )));
            }
        };
        Ok(kind.into())
    }
}

fn jax_kind(name: &str) -> Result<DeviceKind> {
    let (place, release) = name
        .split_once('@')
        .map_or((name, None), |(place, release)| (place, Some(release)));
    let release = release.map(str::parse).transpose()?.unwrap_or_default();
    match place
        .strip_prefix("jax:")
        .and_then(|inner| inner.parse::<Device>().ok())
        .map(|inner| inner.kind)
    {
        Some(DeviceKind::Cpu) => Ok(DeviceKind::Jax(None, release)),
        Some(DeviceKind::Cuda(card)) => Ok(DeviceKind::Jax(Some(card), release)),
        _ => Err(Error::usage(format!(
            "there is no device `{name}`; use jax:cpu or jax:cuda:N, and after it @0.4.30 or \
             @PYTHON"
        ))),
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.kind, &self.plugin) {
            (DeviceKind::PjrtCpu, Some(plugin)) => {
                write!(out, "{}", plugin.file_name().unwrap_or_default().display())
            }
            (DeviceKind::PjrtCpu, None) => out.write_str("pjrt:cpu"),
            (DeviceKind::Cpu, _) => out.write_str("cpu"),
            (DeviceKind::Cuda(ordinal), _) => write!(out, "cuda:{ordinal}"),
            (DeviceKind::Rocm(ordinal), _) => write!(out, "rocm:{ordinal}"),
            (DeviceKind::Iree(driver), _) => write!(out, "iree:{driver}"),
            (DeviceKind::Jax(None, release), _) => write!(out, "jax:cpu{release}"),
            (DeviceKind::Jax(Some(card), release), _) => write!(out, "jax:cuda:{card}{release}"),
            (DeviceKind::Auto, _) => out.write_str("auto"),
        }
    }
}

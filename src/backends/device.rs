//! The devices that a user can name.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::iree::Driver;
use crate::error::{Error, Result, closest};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    Cpu,
    Cuda(usize),
    Rocm(usize),
    Iree(Driver),
    /// Whichever of the CPU and the first NVIDIA card finishes sooner.
    Auto,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub kind: DeviceKind,
    /// A PJRT plugin to use instead of the kind's own.
    pub plugin: Option<PathBuf>,
}

impl Device {
    pub const CPU: Self = Self { kind: DeviceKind::Cpu, plugin: None };

    /// The name under which JAX exports for it.
    pub fn jax_platform(&self) -> &'static str {
        match self.kind {
            DeviceKind::Cuda(_) => "cuda",
            DeviceKind::Rocm(_) => "rocm",
            _ => "cpu",
        }
    }

    /// The index among its platform's devices.
    pub fn ordinal(&self) -> usize {
        match self.kind {
            DeviceKind::Cuda(ordinal) | DeviceKind::Rocm(ordinal) => ordinal,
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
        let (platform, rest) = name.split_once(':').map_or((name, None), |(platform, rest)| (platform, Some(rest)));
        let ordinal = || {
            rest.map_or(Ok(0), str::parse)
                .map_err(|_| Error::usage(format!("`{name}` needs a card's number, such as `{platform}:0`")))
        };
        let kind = match (platform, rest) {
            ("cpu", None | Some("0")) => DeviceKind::Cpu,
            ("auto", None) => DeviceKind::Auto,
            ("cuda", _) => DeviceKind::Cuda(ordinal()?),
            ("rocm", _) => DeviceKind::Rocm(ordinal()?),
            ("iree", driver) => DeviceKind::Iree(driver.unwrap_or_default().parse()?),
            _ => {
                let guess = closest(platform, ["cpu", "cuda", "rocm", "iree", "auto"]).filter(|_| platform != "gpu");
                let guess = guess.map(|guess| format!(" (did you mean `{guess}`?)")).unwrap_or_default();
                let choices = "cpu, cuda:N, rocm:N, iree:DRIVER or auto";
                return Err(Error::usage(format!("there is no device `{name}`{guess}; use {choices}")));
            }
        };
        Ok(kind.into())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.kind, &self.plugin) {
            (DeviceKind::Cpu, Some(plugin)) => write!(out, "{}", plugin.file_name().unwrap_or_default().display()),
            (DeviceKind::Cpu, None) => out.write_str("cpu"),
            (DeviceKind::Cuda(ordinal), _) => write!(out, "cuda:{ordinal}"),
            (DeviceKind::Rocm(ordinal), _) => write!(out, "rocm:{ordinal}"),
            (DeviceKind::Iree(driver), _) => write!(out, "iree:{driver}"),
            (DeviceKind::Auto, _) => out.write_str("auto"),
        }
    }
}

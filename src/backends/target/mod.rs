//! What code is compiled for: this machine, an NVIDIA or an AMD architecture, or Vulkan.
//!
//! Invariant: a target that exists is valid, and prints as text that parses to itself.

pub mod amdgpu;
pub mod cards;
pub mod gpu;
pub mod topology;

use std::fmt;
use std::str::FromStr;

use crate::support::error::{Error, Result, clip};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Host,
    Cuda(Sm),
    Amdgpu(amdgpu::Key),
    /// SPIR-V that any Vulkan 1.1 device runs.
    Vulkan,
}

/// An NVIDIA architecture such as `sm_90`, or `sm_90a` with the features that later ones lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sm {
    /// Ten times the compute capability.
    pub number: u32,
    suffix: Option<char>,
}

const SM_NUMBERS: [u32; 19] = [
    50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121,
];

impl Target {
    /// Whether code for this target runs on a device whose own target is `device`.
    pub fn runs_on(self, device: Target) -> bool {
        match (self, device) {
            // The driver compiles plain PTX for any later card; `f` stays in its family, and `a` on
            // its card.
            (Self::Cuda(code), Self::Cuda(card)) => match code.suffix {
                None => code.number <= card.number,
                Some('f') => code.number <= card.number && code.number / 10 == card.number / 10,
                Some(_) => code.number == card.number,
            },
            (Self::Amdgpu(code), Self::Amdgpu(card)) => code.runs_on(card),
            _ => self == device,
        }
    }

    /// `requested` if it runs on this, a device's own target; with no request, this.
    pub fn reconcile(self, requested: Option<Target>) -> Result<Target> {
        match requested {
            Some(requested) if !requested.runs_on(self) => Err(Error::usage(format!(
                "code for {requested} does not run on the device, which is {self}"
            ))
            .with_help(format!("leave out --target, or use --target {self}"))),
            _ => Ok(requested.unwrap_or(self)),
        }
    }
}

/// A target that does not exist is wrong usage.
impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        // ROCm's tools print a key after the triple.
        match text.strip_prefix("amdgcn-amd-amdhsa--").unwrap_or(&text) {
            "host" => Ok(Self::Host),
            "vulkan" => Ok(Self::Vulkan),
            text if text.starts_with("gfx") => text.parse().map(Self::Amdgpu),
            text if text.starts_with("sm") => text.parse().map(Self::Cuda),
            text => Err(
                Error::usage(format!("there is no target `{}`", clip(text, 60))).with_help(
                    "use host, vulkan, an NVIDIA architecture such as sm_90, or an AMDGPU key \
                     such as gfx942:sramecc+:xnack-",
                ),
            ),
        }
    }
}

impl FromStr for Sm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let rest = text.trim_start_matches("sm").trim_start_matches('_');
        let (digits, suffix) = rest
            .strip_suffix(['a', 'f'])
            .map_or((rest, None), |digits| (digits, rest.chars().last()));
        match (
            digits
                .parse()
                .ok()
                .filter(|number| SM_NUMBERS.contains(number)),
            suffix,
        ) {
            (Some(number), None)
            | (Some(number @ 90..), Some('a'))
            | (Some(number @ 100..), Some('f')) => Ok(Self { number, suffix }),
            _ => {
                let choices = SM_NUMBERS.map(|number| format!("sm_{number}")).join(", ");
                Err(Error::usage(format!(
                    "there is no NVIDIA architecture `{}`",
                    clip(text, 60)
                ))
                .with_help(format!(
                    "use one of {choices}; `a` may follow from sm_90 on, and `f` from sm_100 on"
                )))
            }
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => out.write_str("host"),
            Self::Vulkan => out.write_str("vulkan"),
            Self::Cuda(Sm { number, suffix }) => {
                write!(out, "sm_{number}{}", String::from_iter(suffix))
            }
            Self::Amdgpu(key) => key.fmt(out),
        }
    }
}

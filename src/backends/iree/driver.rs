//! The runtime's drivers, and the target that each one's device wants.

use std::fmt;
use std::str::FromStr;

use crate::backends::cuda;
use crate::backends::target::{Target, topology};
use crate::support::error::{Error, Result, clip};
use crate::worker;

const NAMES: [&str; 5] = ["local-task", "local-sync", "cuda", "hip", "vulkan"];

/// What follows `iree:` in a device's name: `local-task`, or `hip:1` for one card of several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Driver {
    name: &'static str,
    card: Option<usize>,
}

impl Driver {
    /// What to compile for: `requested` if the device runs it, else the device's own target.
    pub fn target(self, requested: Option<Target>) -> Result<Target> {
        let own = match self.name {
            "cuda" => worker::isolate(None, || cuda::card(self.card.unwrap_or(0)))?
                .architecture
                .parse()?,
            "hip" => Target::Amdgpu(topology::select(&topology::cards(), self.card)?),
            "vulkan" => Target::Vulkan,
            _ => Target::Host,
        };
        own.reconcile(requested)
    }

    pub(super) fn uri(self) -> String {
        self.card.map_or_else(
            || self.name.to_owned(),
            |card| format!("{}://{card}", self.name),
        )
    }
}

impl FromStr for Driver {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, card) = text
            .split_once(':')
            .map_or((text, None), |(name, card)| (name, Some(card.parse())));
        match (
            NAMES.into_iter().find(|known| *known == name),
            card.transpose(),
        ) {
            (Some(name), Ok(card)) if card.is_none() || !name.starts_with("local") => {
                Ok(Self { name, card })
            }
            _ => Err(Error::usage(format!(
                "IREE has no driver `{}`; use one of {}, the last three with an optional :N for \
                 the card",
                clip(text, 60),
                NAMES.join(", ")
            ))),
        }
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)?;
        self.card.map_or(Ok(()), |card| write!(out, ":{card}"))
    }
}

//! All that a trampolines folder is generated from. It is kept there, so that a later batch of
//! modules can add to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::MARK;
use crate::customcall::Platform;
use crate::customcall::descriptor::Descriptor;
use crate::customcall::manifest::KernelInterface;
use crate::support::error::{Error, Result};

pub const FILE: &str = "targets.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Listing {
    about: String,
    version: u32,
    pub kernels: BTreeMap<String, ListedKernel>,
}

#[derive(Serialize, Deserialize)]
pub struct ListedKernel {
    pub api_version: i32,
    /// Whether the manifest had an entry for it, from which the next five come.
    pub is_declared: bool,
    pub places: BTreeMap<Platform, Place>,
    pub flat_tuples: bool,
    pub command_buffer: bool,
    pub declared: KernelInterface,
    pub descriptor: Option<Descriptor>,
    /// The different ways that modules call it, each with the tuples that it records.
    pub calls: BTreeSet<(KernelInterface, String)>,
    pub targets: BTreeSet<ListedTarget>,
}

/// Paths are as the folder sees them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Symbol {
        library: Option<String>,
        symbol: String,
    },
    Capsule {
        module: String,
        path: Option<String>,
        init: Option<String>,
        capsule: String,
        key: String,
    },
}

#[derive(Clone, Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListedTarget {
    pub name: String,
    pub api_version: i32,
    /// Of a legacy call through a trampoline: the fields of its `BakedCall`, in C++.
    pub baked: Option<String>,
}

impl Listing {
    pub fn new(kernels: BTreeMap<String, ListedKernel>) -> Self {
        Self {
            about: format!("{MARK}. The other files of this folder are made from it."),
            version: FORMAT,
            kernels,
        }
    }

    /// `None` for a folder that has none.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        let Ok(bytes) = std::fs::read(&path) else {
            return Ok(None);
        };
        let unreadable = |why: String| {
            Error::input(format!("cannot add to {}: {why}", path.display())).with_help(
                "upgrade xlatool, or delete the folder and migrate all its modules again",
            )
        };
        let listing: Self =
            serde_json::from_slice(&bytes).map_err(|error| unreadable(error.to_string()))?;
        match listing.version {
            FORMAT => Ok(Some(listing)),
            other => Err(unreadable(format!("it has version {other}, not {FORMAT}"))),
        }
    }

    pub fn text(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    /// Keeps what earlier batches needed, but for a kernel that now has another version.
    pub fn add_earlier(&mut self, earlier: Self) {
        for (name, mut old) in earlier.kernels {
            let Some(new) = self.kernels.get_mut(&name) else {
                self.kernels.insert(name, old);
                continue;
            };
            if new.api_version != old.api_version {
                continue;
            }
            if old.is_declared && !new.is_declared {
                std::mem::swap(new, &mut old);
            }
            new.calls.extend(old.calls);
            new.targets.extend(old.targets);
            if !new.is_declared {
                for (platform, place) in old.places {
                    new.places.entry(platform).or_insert(place);
                }
            }
        }
    }

    pub fn target_count(&self) -> usize {
        self.kernels
            .values()
            .map(|kernel| kernel.targets.len())
            .sum()
    }
}

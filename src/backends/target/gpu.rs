//! Cards that XLA compiles for though they are not here: one of our table, or those of a dump.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::cards::{CARDS, CardModel};
use crate::source::Source;
use crate::support::error::{Error, Result, clip};

/// How the targets of cuDNN's attention start. Their kernels can be built only on a card.
pub const CUDNN_ATTENTION: &str = "__cudnn$fmha";

const CONFIG_ENDING: &str = "gpu_target_config.pbtxt";
const AUTOTUNING_ENDING: &str = "autotune_results.pbtxt";

#[derive(Clone, Debug)]
pub struct GpuTarget {
    /// A `GpuTargetConfigProto` as text.
    pub config: String,
    /// What tuning on the real card chose.
    pub autotuning: Option<PathBuf>,
}

/// How many machines there are, and how many cards each has.
#[derive(Clone, Copy, Debug)]
pub struct Topology {
    pub hosts: usize,
    pub cards: usize,
}

impl GpuTarget {
    /// A dump's config, with the autotuning results that lie beside it.
    pub fn read(path: &Path) -> Result<Self> {
        let file = match path.is_dir() {
            true => last_config_in(path).ok_or_else(|| {
                Error::usage(format!("{} has no {CONFIG_ENDING}", path.display()))
                    .with_help("only a dump from a GPU has one; name a card, such as h100")
            })?,
            false => path.to_owned(),
        };
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let tuned = file.with_file_name(name.replace(CONFIG_ENDING, AUTOTUNING_ENDING));
        let target = Self {
            config: Source::read(&file)?.text()?.to_owned(),
            autotuning: (tuned != file && tuned.is_file()).then_some(tuned),
        };
        match target.memory_bytes() {
            Some(_) => Ok(target),
            None => Err(
                Error::usage(format!("{} describes no card", file.display())).with_help(format!(
                    "name a dump's {CONFIG_ENDING}, or a card such as h100"
                )),
            ),
        }
    }

    fn value(&self, key: &str) -> Option<&str> {
        let rest = self.config.split_once(&format!("{key}: "))?.1;
        match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => rest.split_whitespace().next(),
        }
    }

    pub fn title(&self) -> &str {
        self.value("device_description_str").unwrap_or("a GPU")
    }

    pub fn memory_bytes(&self) -> Option<u64> {
        self.value("device_memory_size")?.parse().ok()
    }

    /// Such as `9.0`.
    pub fn compute_capability(&self) -> String {
        let inside = self.config.split_once("cuda_compute_capability");
        let config = inside
            .and_then(|(_, rest)| rest.split('}').next())
            .unwrap_or_default()
            .to_owned();
        let inner = Self {
            config,
            autotuning: None,
        };
        ["major", "minor"]
            .map(|part| inner.value(part).unwrap_or("0"))
            .join(".")
    }
}

/// A program's own module comes after those that set it up.
fn last_config_in(folder: &Path) -> Option<PathBuf> {
    let files = std::fs::read_dir(folder)
        .ok()?
        .flatten()
        .map(|entry| entry.path());
    files
        .filter(|path| path.to_string_lossy().ends_with(CONFIG_ENDING))
        .max()
}

impl FromStr for GpuTarget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(card) = CARDS
            .iter()
            .find(|card| card.name.eq_ignore_ascii_case(text))
        {
            return Ok(Self {
                config: card.target_config(),
                autotuning: None,
            });
        }
        if Path::new(text).exists() {
            return Self::read(Path::new(text));
        }
        let names: Vec<&str> = CARDS.iter().map(|card| card.name).collect();
        Err(Error::usage(format!(
            "there is no target `{}`; the cards are {}, or that of a dump's {CONFIG_ENDING}",
            clip(text, 60),
            names.join(", ")
        )))
    }
}

impl Topology {
    /// Full machines of eight cards.
    pub fn holding(devices: usize) -> Self {
        const USUAL_CARDS: usize = 8;
        let cards = devices.clamp(1, USUAL_CARDS);
        Self {
            hosts: devices.div_ceil(cards),
            cards,
        }
    }

    /// How many of the machines form one NVLink domain.
    pub fn hosts_per_domain(self, card: Option<&CardModel>) -> usize {
        const CARDS_IN_A_RACK: usize = 72;
        if !card.is_some_and(CardModel::links_machines) {
            return 1;
        }
        let mut counts = 1..=CARDS_IN_A_RACK / self.cards.max(1);
        counts
            .rfind(|&count| self.hosts.is_multiple_of(count))
            .unwrap_or(1)
    }
}

impl FromStr for Topology {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MOST_CARDS: usize = 1 << 16;
        let read = || {
            let (hosts, cards) = text.split_once('x')?;
            let (hosts, cards): (usize, usize) = (hosts.parse().ok()?, cards.parse().ok()?);
            (1..=MOST_CARDS)
                .contains(&hosts.checked_mul(cards)?)
                .then_some(Self { hosts, cards })
        };
        read().ok_or("expected HOSTSxCARDS, such as 64x8, with at most 65536 cards in all")
    }
}

impl std::fmt::Display for Topology {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}x{}", self.hosts, self.cards)
    }
}

#[test]
fn only_a_rack_joins_machines_by_nvlink() {
    let joined = |title, topology: &str| {
        (topology.parse::<Topology>().unwrap()).hosts_per_domain(CardModel::of_hardware(title))
    };
    assert_eq!(joined("NVIDIA H100 80GB HBM3", "2x8"), 1);
    assert_eq!(joined("NVIDIA B300", "2x8"), 1);
    assert_eq!(joined("NVIDIA GB200", "18x4"), 18);
    assert_eq!(joined("NVIDIA GB300", "32x4"), 16);
}

//! AMD cards as the kernel driver describes them, and the target to compile for.

use std::path::Path;

use super::amdgpu::{Key, Processor, State};
use crate::support::error::{Error, Result};

/// `HSA_CAP_SRAM_EDCSUPPORTED` in a node's `capability`.
const SRAM_ECC: u64 = 1 << 26;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    /// Such as `gfx942`. It may be newer than the table of processors.
    pub processor: String,
    sramecc: bool,
    xnack: bool,
    unique_id: Option<u64>,
}

impl Card {
    /// The targets whose code it runs, by priority: its own with its features, then its generic
    /// family.
    pub fn advertised(&self) -> Vec<Key> {
        let [sramecc, xnack] =
            [self.sramecc, self.xnack].map(|is_on| if is_on { State::On } else { State::Off });
        let exact = Processor::named(&self.processor);
        [exact, exact.and_then(Processor::family)]
            .into_iter()
            .flatten()
            .map(|on| Key::new(on, sramecc, xnack))
            .collect()
    }

    /// The exact target of highest priority.
    pub fn target(&self) -> Result<Key> {
        self.advertised()
            .into_iter()
            .find(|key| !key.processor.is_generic())
            .ok_or_else(|| {
                Error::environment(format!(
                    "the card is a {}, which this xlatool does not know",
                    self.processor
                ))
                .with_help(
                    "HSA_OVERRIDE_GFX_VERSION makes ROCm, and xlatool, take it for a processor \
                     that it resembles",
                )
            })
    }

    fn describe(&self) -> String {
        self.target()
            .map_or_else(|_| self.processor.clone(), |key| key.to_string())
    }
}

/// This machine's cards, as HIP numbers them.
pub fn cards() -> Vec<Card> {
    cards_in(Path::new("/sys/class/kfd/kfd/topology"), |name| {
        std::env::var(name).ok()
    })
}

/// The cards under a topology folder, as ROCm's environment variables choose and change them.
pub fn cards_in(topology: &Path, variable: impl Fn(&str) -> Option<String>) -> Vec<Card> {
    let entries = topology
        .join("nodes")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let mut nodes: Vec<(u32, _)> = entries
        .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
        .collect();
    nodes.sort();
    let read = |(_, node): (u32, std::path::PathBuf)| {
        // A container cannot read the nodes of cards that it was not given.
        let properties = std::fs::read_to_string(node.join("properties")).ok()?;
        let property = |name| {
            properties.lines().find_map(|line| {
                line.strip_prefix(name)?
                    .strip_prefix(' ')?
                    .trim()
                    .parse::<u64>()
                    .ok()
            })
        };
        // Processors are nodes too, with no SIMD units.
        property("simd_count").filter(|&count| count > 0)?;
        let overridden = variable("HSA_OVERRIDE_GFX_VERSION").and_then(|version| {
            version.split('.').try_fold(0u64, |all, part| {
                all.checked_mul(100)?.checked_add(part.parse().ok()?)
            })
        });
        let version = overridden.or(property("gfx_target_version"))?;
        Some(Card {
            processor: format!(
                "gfx{}{:x}{:x}",
                version / 10000,
                version / 100 % 100,
                version % 100
            ),
            sramecc: property("capability").is_some_and(|bits| bits & SRAM_ECC != 0),
            // This is a mode of the process, not of the card.
            xnack: variable("HSA_XNACK").is_some_and(|value| value == "1"),
            unique_id: property("unique_id"),
        })
    };
    let cards = nodes.into_iter().filter_map(read).collect();
    ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"]
        .into_iter()
        .filter_map(&variable)
        .fold(cards, visible)
}

/// The list holds numbers or UUIDs, and ends at the first entry that is neither.
fn visible(cards: Vec<Card>, list: String) -> Vec<Card> {
    let find = |entry: &str| match entry.trim().strip_prefix("GPU-") {
        Some(id) => cards.iter().find(|card| {
            card.unique_id.is_some() && card.unique_id == u64::from_str_radix(id, 16).ok()
        }),
        None => cards.get(entry.trim().parse::<usize>().ok()?),
    };
    list.split(',').map_while(find).cloned().collect()
}

/// The target of the chosen card. With no choice, all cards must be alike.
pub fn select(cards: &[Card], choice: Option<usize>) -> Result<Key> {
    let listed = || {
        cards
            .iter()
            .enumerate()
            .map(|(at, card)| format!("{at} is {}", card.describe()))
            .collect::<Vec<_>>()
            .join(", ")
    };
    match (cards, choice) {
        ([], _) => Err(Error::environment(
            "there is no AMD GPU here: the amdgpu driver lists none",
        )
        .with_help(
            "to compile with no card, name a target: xlatool compile FILE --target gfx942 --emit \
             vmfb -o OUT",
        )),
        (_, Some(choice)) => match cards.get(choice) {
            Some(card) => card.target(),
            None => Err(Error::environment(format!(
                "there is no AMD card {choice}: {}",
                listed()
            ))),
        },
        ([first, others @ ..], None)
            if others
                .iter()
                .all(|other| other.describe() == first.describe()) =>
        {
            first.target()
        }
        _ => Err(Error::usage(format!("the AMD cards differ: {}", listed()))
            .with_help("choose one, as in --device iree:hip:0")),
    }
}

//! AMDGPU target keys: a processor with the states of its features, as in `gfx942:sramecc+:xnack-`.

use std::fmt;
use std::str::FromStr;

use crate::support::error::{Error, Result, clip};

#[derive(Debug, PartialEq, Eq)]
pub struct Processor {
    pub name: &'static str,
    /// `EF_AMDGPU_MACH`, the low byte of a code object's ELF flags.
    machine: u8,
    /// Which of [`FEATURES`] it has.
    supports: [bool; 2],
    /// The generic target whose code it also runs.
    family: Option<&'static str>,
}

/// In the order of a canonical key.
const FEATURES: [&str; 2] = ["sramecc", "xnack"];
/// Where each feature's two bits lie in the ELF flags, from code object version 4 on.
const FLAG_SHIFTS: [u32; 2] = [10, 8];

const NEITHER: [bool; 2] = [false, false];
const XNACK: [bool; 2] = [false, true];
const BOTH: [bool; 2] = [true, true];

macro_rules! processors {
    ($($name:literal $machine:literal $supports:ident $(in $family:literal)?;)*) => {
        static PROCESSORS: &[Processor] = &[$(
            Processor { name: $name, machine: $machine, supports: $supports, family: [$($family)?].first().copied() },
        )*];
    };
}

processors! {
    "gfx900"  0x2c XNACK   in "gfx9-generic";
    "gfx902"  0x2d XNACK   in "gfx9-generic";
    "gfx904"  0x2e XNACK   in "gfx9-generic";
    "gfx906"  0x2f BOTH    in "gfx9-generic";
    "gfx908"  0x30 BOTH;
    "gfx909"  0x31 XNACK   in "gfx9-generic";
    "gfx90a"  0x3f BOTH;
    "gfx90c"  0x32 XNACK   in "gfx9-generic";
    "gfx942"  0x4c BOTH    in "gfx9-4-generic";
    "gfx950"  0x4f BOTH    in "gfx9-4-generic";
    "gfx1010" 0x33 XNACK   in "gfx10-1-generic";
    "gfx1011" 0x34 XNACK   in "gfx10-1-generic";
    "gfx1012" 0x35 XNACK   in "gfx10-1-generic";
    "gfx1013" 0x42 XNACK   in "gfx10-1-generic";
    "gfx1030" 0x36 NEITHER in "gfx10-3-generic";
    "gfx1031" 0x37 NEITHER in "gfx10-3-generic";
    "gfx1032" 0x38 NEITHER in "gfx10-3-generic";
    "gfx1033" 0x39 NEITHER in "gfx10-3-generic";
    "gfx1034" 0x3e NEITHER in "gfx10-3-generic";
    "gfx1035" 0x3d NEITHER in "gfx10-3-generic";
    "gfx1036" 0x45 NEITHER in "gfx10-3-generic";
    "gfx1100" 0x41 NEITHER in "gfx11-generic";
    "gfx1101" 0x46 NEITHER in "gfx11-generic";
    "gfx1102" 0x47 NEITHER in "gfx11-generic";
    "gfx1103" 0x44 NEITHER in "gfx11-generic";
    "gfx1150" 0x43 NEITHER in "gfx11-generic";
    "gfx1151" 0x4a NEITHER in "gfx11-generic";
    "gfx1152" 0x55 NEITHER in "gfx11-generic";
    "gfx1153" 0x58 NEITHER in "gfx11-generic";
    "gfx1200" 0x48 NEITHER in "gfx12-generic";
    "gfx1201" 0x4e NEITHER in "gfx12-generic";
    "gfx1250" 0x49 XNACK;
    "gfx9-generic"    0x51 XNACK;
    "gfx9-4-generic"  0x5f BOTH;
    "gfx10-1-generic" 0x52 XNACK;
    "gfx10-3-generic" 0x53 NEITHER;
    "gfx11-generic"   0x54 NEITHER;
    "gfx12-generic"   0x59 NEITHER;
}

impl Processor {
    pub fn named(name: &str) -> Option<&'static Self> {
        PROCESSORS.iter().find(|processor| processor.name == name)
    }

    pub fn is_generic(&self) -> bool {
        self.members().next().is_some()
    }

    /// The exact processors that a generic one stands for.
    pub fn members(&self) -> impl Iterator<Item = &'static Self> {
        PROCESSORS
            .iter()
            .filter(|processor| processor.family == Some(self.name))
    }

    pub fn family(&self) -> Option<&'static Self> {
        Self::named(self.family?)
    }
}

/// The value is its encoding in the ELF flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Unsupported = 0,
    /// Code that runs whichever way the card is set.
    Any = 1,
    Off = 2,
    On = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub processor: &'static Processor,
    states: [State; 2],
}

impl Key {
    /// A state is dropped when the processor lacks the feature.
    pub fn new(processor: &'static Processor, sramecc: State, xnack: State) -> Self {
        let state = |feature: usize, state| {
            if processor.supports[feature] {
                state
            } else {
                State::Unsupported
            }
        };
        Self {
            processor,
            states: [state(0, sramecc), state(1, xnack)],
        }
    }

    /// What a code object was built for.
    pub fn from_elf_flags(flags: u32) -> Option<Self> {
        let processor = PROCESSORS
            .iter()
            .find(|processor| processor.machine == flags as u8)?;
        let states = [State::Unsupported, State::Any, State::Off, State::On];
        Some(Self {
            processor,
            states: FLAG_SHIFTS.map(|shift| states[(flags >> shift & 3) as usize]),
        })
    }

    /// The same features on another processor, as far as it has them.
    pub fn on(self, processor: &'static Processor) -> Self {
        let [sramecc, xnack] = self.states.map(|state| {
            if state == State::Unsupported {
                State::Any
            } else {
                state
            }
        });
        Self::new(processor, sramecc, xnack)
    }

    /// The features that are on or off, each with its sign.
    pub fn settings(self) -> impl Iterator<Item = (&'static str, char)> {
        FEATURES
            .into_iter()
            .zip(self.states)
            .filter_map(|(feature, state)| match state {
                State::On => Some((feature, '+')),
                State::Off => Some((feature, '-')),
                State::Any | State::Unsupported => None,
            })
    }

    pub(super) fn runs_on(self, card: Key) -> bool {
        let fits = |(code, card)| matches!(code, State::Any | State::Unsupported) || code == card;
        (self.processor == card.processor || card.processor.family == Some(self.processor.name))
            && self.states.into_iter().zip(card.states).all(fits)
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.split(':');
        let name = parts.next().unwrap_or_default();
        let processor = Processor::named(name).ok_or_else(|| {
            let names: Vec<_> = PROCESSORS.iter().map(|processor| processor.name).collect();
            Error::usage(format!("there is no AMDGPU processor `{}`", clip(name, 60)))
                .with_help(format!("use one of {}", names.join(", ")))
        })?;
        let mut key = Self::new(processor, State::Any, State::Any);
        for part in parts {
            let refuse = |why: &str| {
                Err(Error::usage(format!("`{}` {why}", clip(part, 60)))
                    .with_help(choices(processor)))
            };
            let (feature, state) = match (part.strip_suffix('+'), part.strip_suffix('-')) {
                (Some(feature), _) => (feature, State::On),
                (_, Some(feature)) => (feature, State::Off),
                _ => return refuse("must be a feature followed by + or -"),
            };
            match FEATURES
                .iter()
                .position(|known| *known == feature)
                .map(|index| &mut key.states[index])
            {
                Some(slot @ State::Any) => *slot = state,
                Some(State::On | State::Off) => return refuse("sets a feature a second time"),
                _ => return refuse(&format!("is not a feature of {name}")),
            }
        }
        Ok(key)
    }
}

fn choices(processor: &Processor) -> String {
    let supported = FEATURES
        .iter()
        .zip(processor.supports)
        .filter(|&(_, has)| has);
    match supported
        .map(|(feature, _)| format!(":{feature}+ or :{feature}-"))
        .collect::<Vec<_>>()
    {
        choices if choices.is_empty() => {
            format!("{0} has no features: use plain {0}", processor.name)
        }
        choices => format!(
            "{} takes {}; leave a feature out for code that runs either way",
            processor.name,
            choices.join(", and ")
        ),
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.processor.name)?;
        self.settings()
            .try_for_each(|(feature, sign)| write!(out, ":{feature}{sign}"))
    }
}

//! A call's buffers, each between two guard zones.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::invoke::{Invocation, Leaf};
use crate::customcall::Platform;
use crate::customcall::call::CallSignature;
use crate::customcall::ffi::driver::DeviceMemory;
use crate::support::error::Result;

const GUARD_BYTES: usize = 64 << 10;
/// What XLA promises on a GPU, and more than it does on the CPU.
const ALIGNMENT: usize = 256;
const UNWRITTEN: u8 = 0xa5;

pub struct Buffers<'s> {
    signature: &'s CallSignature,
    zones: Vec<GuardZone>,
    /// Each leaf's zone: the operands', then the results'. Aliased leaves share one.
    zone_of_leaf: Vec<usize>,
}

struct GuardZone {
    name: String,
    /// The guards too. On a GPU, what the memory first held.
    bytes: Vec<u8>,
    content: std::ops::Range<usize>,
    device: Option<DeviceMemory>,
}

#[derive(Serialize, Deserialize)]
pub struct CallOutcome {
    pub failure: Option<String>,
    /// Where a guard zone was written.
    pub trespass: Option<String>,
    contents: Vec<(String, ByteBuf)>,
}

impl<'s> Buffers<'s> {
    pub fn new(
        signature: &'s CallSignature,
        operands: &[ByteBuf],
        platform: Platform,
    ) -> Result<Self> {
        let mut zones = Vec::new();
        let aliases = signature.aliased_leaves();
        for (index, (leaf, bytes)) in signature.operands.leaves().iter().zip(operands).enumerate() {
            zones.push(GuardZone::new(
                format!("operand {index} ({leaf})"),
                bytes,
                platform,
            )?);
        }
        let mut zone_of_leaf: Vec<usize> = (0..zones.len()).collect();
        for (index, leaf) in signature.result.leaves().iter().enumerate() {
            let shared = aliases
                .iter()
                .find(|&&(_, result)| result == index)
                .map(|&(operand, _)| operand);
            zone_of_leaf.push(shared.unwrap_or(zones.len()));
            if shared.is_none() {
                zones.push(GuardZone::new(
                    format!("result {index} ({leaf})"),
                    &vec![UNWRITTEN; leaf.byte_size() as usize],
                    platform,
                )?);
            }
        }
        Ok(Self {
            signature,
            zones,
            zone_of_leaf,
        })
    }

    pub fn call(mut self, invocation: &Invocation) -> Result<CallOutcome> {
        let addresses: Vec<usize> = self.zones.iter_mut().map(GuardZone::address).collect();
        let operands = self.signature.operands.leaves();
        let results = self.signature.result.leaves();
        let shapes = operands.iter().chain(&results);
        let leaves: Vec<Leaf<'_>> = shapes
            .zip(&self.zone_of_leaf)
            .map(|(shape, &zone)| Leaf {
                shape,
                address: addresses[zone],
            })
            .collect();
        let (operands, results) = leaves.split_at(operands.len());
        let mut outcome = CallOutcome {
            failure: invocation.call(operands, results),
            trespass: None,
            contents: Vec::new(),
        };
        for zone in self.zones {
            let bytes = match zone.device.as_ref().map(DeviceMemory::read) {
                Some(Err(error)) => {
                    return Ok(CallOutcome {
                        failure: Some(error.message().to_owned()),
                        ..outcome
                    });
                }
                read => read.transpose()?.unwrap_or(zone.bytes),
            };
            let is_written = |byte: &u8| *byte != UNWRITTEN;
            let before = bytes[..zone.content.start]
                .iter()
                .position(is_written)
                .map(|first| (zone.content.start - first, "before"));
            let after = bytes[zone.content.end..]
                .iter()
                .rposition(is_written)
                .map(|last| (last + 1, "past the end of"));
            let trespass = after
                .or(before)
                .map(|(reach, side)| format!("up to {reach} bytes {side} {}", zone.name));
            outcome.trespass = outcome.trespass.or(trespass);
            outcome
                .contents
                .push((zone.name, bytes[zone.content].to_vec().into()));
        }
        Ok(outcome)
    }
}

impl GuardZone {
    fn new(name: String, content: &[u8], platform: Platform) -> Result<Self> {
        let mut bytes = vec![UNWRITTEN; content.len() + 2 * GUARD_BYTES + ALIGNMENT];
        let start = GUARD_BYTES
            + if platform == Platform::Cpu {
                bytes.as_ptr().align_offset(ALIGNMENT)
            } else {
                0
            };
        bytes[start..start + content.len()].copy_from_slice(content);
        let device = (platform == Platform::Gpu)
            .then(|| DeviceMemory::new(&bytes))
            .transpose()?;
        Ok(Self {
            name,
            bytes,
            content: start..start + content.len(),
            device,
        })
    }

    fn address(&mut self) -> usize {
        let base = self
            .device
            .as_ref()
            .map_or(self.bytes.as_mut_ptr().expose_provenance(), |memory| {
                memory.address() as usize
            });
        base + self.content.start
    }
}

impl CallOutcome {
    /// How `other` departs from this outcome, which is a clean one.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let differs = |((name, a), (_, b)): (&(String, ByteBuf), &(String, ByteBuf))| {
            a.iter()
                .zip(b.iter())
                .position(|(a, b)| a != b)
                .map(|byte| format!("{name} differs from byte {byte}"))
        };
        let failure = other
            .failure
            .as_ref()
            .map(|message| format!("the call fails: {message}"));
        let trespass = other
            .trespass
            .as_ref()
            .map(|place| format!("the kernel writes {place}"));
        failure
            .or(trespass)
            .or_else(|| self.contents.iter().zip(&other.contents).find_map(differs))
    }
}

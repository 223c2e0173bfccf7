//! A `shard_map` is one step of a trace: inside it, no value is a whole array.

use rustc_hash::FxHashSet;

use crate::hlo::{Computation, InstrId, Instruction, shardy};

pub(super) struct Region {
    pub instructions: Vec<InstrId>,
    /// Those whose operands come from outside.
    pub entrances: Vec<InstrId>,
}

pub(super) fn ends_shard_map(instruction: &Instruction) -> bool {
    matches!(
        instruction.custom_call_target(),
        shardy::LEAVE | shardy::GSPMD_LEAVE
    )
}

/// The `shard_map` that ends at an instruction, or else the instruction alone.
pub(super) fn ending_at(computation: &Computation, end: InstrId) -> Region {
    let mut region = Region {
        instructions: Vec::new(),
        entrances: Vec::new(),
    };
    let mut seen = FxHashSet::default();
    // Each with the number of `shard_map`s that its result lies in.
    let mut pending = vec![(end, 0)];
    while let Some((id, depth)) = pending.pop() {
        if !seen.insert(id) {
            continue;
        }
        let instruction = &computation[id];
        region.instructions.push(id);
        let operand_depth = match shardy::is_edge(instruction) {
            true if ends_shard_map(instruction) => depth + 1,
            true => depth - 1,
            false => depth,
        };
        if operand_depth <= 0 {
            region.entrances.push(id);
        } else {
            pending.extend(instruction.operands.iter().map(|&id| (id, operand_depth)));
        }
    }
    region
}

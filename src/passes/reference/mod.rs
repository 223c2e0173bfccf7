//! Turns a module into its own reference: one that runs on one device, and that leaves a compiler
//! nothing to optimize.
//!
//! Invariant: the entry takes and gives the same whole arrays as before.

mod collectives;
mod lockstep;
mod switches;
mod tiles;

use super::{convert_type, lowering, strip_sharding};
use crate::hlo::*;
use crate::support::error::Result;
pub use switches::{Setting, Switched, add_switches};

/// Undoes an earlier compiler's work and all sharding. Replicas become a leading axis of the
/// parameters and the results.
pub fn for_one_device(module: &mut Module) -> Result<()> {
    lowering::unoptimize(module)?;
    super::rewrites::expand_attention(module);
    if module.header.replica_count > 1 || module.instructions().any(lockstep::depends_on_device) {
        lockstep::run_devices_in_turn(module)?;
    }
    strip_sharding(module)?;
    if module.header.replica_count > 1 || module.header.num_partitions > 1 {
        // Most of what the devices compute outside a `shard_map` is the same.
        super::cse::cse(module);
        super::dce(module);
    }
    convert_type::separate_spectra(module);
    let stack_frames = std::mem::take(&mut module.header.stack_frames);
    module.header = Header {
        stack_frames,
        ..Header::default()
    };
    Ok(())
}

/// Computes in f64 and c128, and rounds only the results.
pub fn widen(module: &mut Module) -> Result<()> {
    convert_type::widen(module).map(drop)
}

/// The targets of the custom calls that compute floats in less than f64.
pub fn narrow_calls(module: &Module) -> impl Iterator<Item = &str> {
    let is_narrow = |array: &Shape| {
        let element = array.element_type().real_part();
        element.is_float() && element != ElementType::F64
    };
    module
        .instructions()
        .filter(move |each| {
            each.opcode == Opcode::CustomCall && each.shape.leaves().into_iter().any(is_narrow)
        })
        .map(Instruction::custom_call_target)
        .filter(|target| !["AllocateBuffer", shardy::RESULT_CONSTRAINT].contains(target))
}

/// Computes in f32 at full precision if the module has narrower floats, and else in f64. Gives the
/// narrowest type that it had.
pub fn widen_one_step(module: &mut Module) -> Result<ElementType> {
    let has = |module: &Module, element| {
        module
            .instructions()
            .any(|each| each.shape.element_type() == element)
    };
    let narrow = Vec::from_iter(
        [ElementType::BF16, ElementType::F16]
            .into_iter()
            .filter(|&each| has(module, each)),
    );
    let Some(&narrowest) = narrow.first() else {
        let narrowest = if has(module, ElementType::F32) {
            ElementType::F32
        } else {
            ElementType::F64
        };
        return widen(module).map(|()| narrowest);
    };
    for element in narrow {
        convert_type::convert(module, element, ElementType::F32)?;
    }
    module.for_each_instruction(|each| {
        if matches!(each.opcode, Opcode::Dot | Opcode::Convolution)
            && each.dot_algorithm() == DotAlgorithm::Unset
        {
            each.set(attr::OPERAND_PRECISION, [Precision::Highest; 2]);
        }
    });
    Ok(narrowest)
}

/// Puts a barrier after every array, so that no pass sees two ops together. Reducers and
/// comparators stay, since each is a part of one op.
pub fn separate_ops(module: &mut Module) {
    let mut pending = vec![module.entry_id()];
    let mut is_done = vec![false; module.id_limit()];
    while let Some(id) = pending.pop() {
        if std::mem::replace(&mut is_done[id.index()], true) {
            continue;
        }
        let computation = &mut module[id];
        let mut barriers = vec![None; computation.id_limit()];
        let order = computation.post_order();
        let root = computation.root();
        for &id in &order {
            let instruction = &computation[id];
            if matches!(
                instruction.opcode,
                Opcode::While | Opcode::Conditional | Opcode::Call
            ) {
                pending.extend(instruction.callees());
            }
            let shape = instruction.shape.clone();
            if shape.is_array() && shape.is_static() {
                let barrier = Instruction::new(Opcode::OptimizationBarrier, shape, [id]);
                barriers[id.index()] = Some(computation.add(barrier));
            }
        }
        for id in order {
            for operand in computation[id].operands.iter_mut() {
                *operand = barriers[operand.index()].unwrap_or(*operand);
            }
        }
        computation.set_root(barriers[root.index()].unwrap_or(root));
        computation.restore_order();
    }
}

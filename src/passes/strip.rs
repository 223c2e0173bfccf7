//! Removes what a module says for people, or for a partitioner.

use super::rewrite::keeping_entry_layout;
use crate::hlo::{
    Attr, Computation, Instruction, Module, Opcode, Sharding, ShardingKind, StackFrames, attr,
};
use crate::support::error::{Error, Result};

pub fn strip_metadata(module: &mut Module) -> bool {
    let header = &mut module.header;
    let mut changed = std::mem::take(&mut header.stack_frames) != StackFrames::default();
    changed |= !std::mem::take(&mut header.recoveries).is_empty()
        | !std::mem::take(&mut header.debug_logs).is_empty();
    for computation in module.computations_mut() {
        computation.for_each_mut(|_, instruction| {
            for attr in [Attr::Metadata, Attr::Origin, Attr::Statistics] {
                changed |= instruction.remove(attr).is_some();
            }
            if let Some(mut sharding) = instruction.sharding().cloned()
                && clear_metadata(&mut sharding)
            {
                instruction.set(attr::SHARDING, sharding);
                changed = true;
            }
        });
    }
    changed
}

fn clear_metadata(sharding: &mut Sharding) -> bool {
    let mut changed = !std::mem::take(&mut sharding.metadata).is_empty();
    if let ShardingKind::Tuple(leaves) = &mut sharding.kind {
        leaves
            .iter_mut()
            .for_each(|leaf| changed |= clear_metadata(leaf));
    }
    changed
}

const SHARDY: &str = "xla.sdy.";

/// A module whose devices already exchange data keeps its partitions. A manually partitioned region
/// is an error.
pub fn strip_sharding(module: &mut Module) -> Result<bool> {
    let changes_shape = |target: &str| {
        ["FullToShardShape", "GlobalToLocalShape"]
            .iter()
            .any(|end| target.ends_with(end))
    };
    if let Some(call) = module
        .instructions()
        .find(|instruction| changes_shape(instruction.custom_call_target()))
    {
        let message = format!(
            "`{}` starts a region that is written for each device's own shard",
            call.name()
        );
        let error = Error::input(message).with_help(
            "a `shard_map` means nothing without its shardings: run it on several devices",
        );
        return Err(error.at(call.span(), "here"));
    }
    let is_partitioned = module.instructions().any(Instruction::crosses_partitions)
        || module.header.spmd_output_sharding.is_some();
    let mut changed = keeping_entry_layout(module, |module| {
        module
            .computations_mut()
            .fold(false, |changed, computation| {
                strip_computation(computation) | changed
            })
    });
    let header = &mut module.header;
    let attributes = header.frontend_attributes.len();
    header
        .frontend_attributes
        .retain(|key, _| !key.starts_with(SHARDY));
    changed |= header.frontend_attributes.len() < attributes;
    changed |=
        !std::mem::take(&mut header.allow_spmd_sharding_propagation_to_parameters).is_empty();
    changed |= !std::mem::take(&mut header.allow_spmd_sharding_propagation_to_output).is_empty();
    if !is_partitioned {
        changed |= std::mem::replace(&mut header.num_partitions, 1) != 1;
    }
    Ok(changed)
}

fn strip_computation(computation: &mut Computation) -> bool {
    let mut changed = false;
    let mut replacements = vec![None; computation.id_limit()];
    for id in computation.post_order() {
        let instruction = &mut computation[id];
        changed |= instruction.remove(Attr::Sharding).is_some();
        if let Some(attributes) = instruction
            .frontend_attributes()
            .filter(|all| all.keys().any(|key| key.starts_with(SHARDY)))
        {
            let mut attributes = attributes.clone();
            attributes.retain(|key, _| !key.starts_with(SHARDY));
            instruction.set(attr::FRONTEND_ATTRIBUTES, attributes);
            changed = true;
        }
        let target = instruction.custom_call_target();
        let is_marker = target == "Sharding"
            || target.starts_with(SHARDY)
            || target.starts_with("ShardBarrier");
        if let (true, &[operand]) = (
            is_marker || instruction.opcode == Opcode::Domain,
            &instruction.operands[..],
        ) {
            let shape = instruction.shape.clone();
            if shape.compatible(&computation[operand].shape) {
                replacements[id.index()] = replacements[operand.index()].or(Some(operand));
            } else if shape.leaves().is_empty() {
                super::build::overwrite(
                    &mut computation[id],
                    Instruction::new(Opcode::Tuple, shape, []),
                );
                changed = true;
            }
        }
    }
    if replacements.iter().any(Option::is_some) {
        computation.map_uses(|id| replacements[id.index()].unwrap_or(id));
        changed |= computation.retain(|id| replacements[id.index()].is_none());
    }
    changed
}

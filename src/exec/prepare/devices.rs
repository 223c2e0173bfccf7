//! How many devices a module spans, and its shardings and groups in the forms that every plugin reads.

use crate::error::Result;
use crate::exec::program::{Grid, ReadOptions};
use crate::exec::worker;
use crate::hlo::*;

/// The user's counts, else the header's, else those that the shardings and groups imply. Writes them into the header.
pub fn settle_grid(module: &mut Module, options: &ReadOptions) -> Result<Grid> {
    let count = |asked: Option<usize>, stated: i64, implied: &dyn Fn(&Instruction) -> Option<i64>| {
        let implied = || module.instructions().filter_map(implied).max().unwrap_or(1);
        asked.unwrap_or_else(|| usize::try_from(if stated == 1 { implied() } else { stated }).unwrap_or(0))
    };
    let replicas = count(options.replicas, module.header.replica_count, &implied_replicas);
    let partitions =
        count(options.partitions, module.header.num_partitions, &|instruction| devices_in(instruction.sharding()?));
    let mut grid = Grid::new(replicas, partitions)?;
    (module.header.replica_count, module.header.num_partitions) = (replicas as i64, partitions as i64);

    let is_sharded = module.instructions().any(|instruction| instruction.sharding().is_some());
    let is_shardy = uses_shardy_attributes(module);
    grid.is_per_partition = partitions > 1
        && (module.header.is_scheduled
            || (!is_sharded && !is_shardy && module.instructions().any(Instruction::crosses_partitions)));
    if grid.is_per_partition {
        worker::note(format!(
            "note: the module is partitioned already, so its arrays have a leading axis of {partitions} partitions"
        ));
    }
    let is_manual = module.instructions().any(|instruction| shard_map_boundary(instruction).is_some());
    if grid.is_per_partition || (options.partitions == Some(1) && !is_manual) {
        module
            .computations_mut()
            .for_each(|each| each.for_each_mut(|_, instruction| _ = instruction.remove(attr::SHARDING)));
    }
    Ok(grid)
}

/// Without a channel, the numbers in a collective are replicas.
fn implied_replicas(instruction: &Instruction) -> Option<i64> {
    let grouped = instruction.replica_groups().and_then(|groups| groups.to_lists().ok()).unwrap_or_default();
    let paired = instruction.source_target_pairs().iter().flat_map(|&(source, target)| [source, target]);
    let last = grouped.into_iter().flatten().chain(paired).max()?;
    instruction.channel_id().is_none().then_some(last.saturating_add(1))
}

fn devices_in(sharding: &Sharding) -> Option<i64> {
    match &sharding.kind {
        ShardingKind::Tiled(tiling) => tiling.devices.count().ok(),
        ShardingKind::Named(named) => named.mesh.device_count().ok(),
        ShardingKind::Tuple(leaves) => leaves.iter().filter_map(devices_in).max(),
        _ => None,
    }
}

/// Older JAX versions pass Shardy's shardings through HLO as strings, which only Shardy reads.
fn uses_shardy_attributes(module: &Module) -> bool {
    module.header.frontend_attributes.contains_key("xla.sdy.meshes")
}

/// GSPMD's name for an edge of a `shard_map`.
fn shard_map_boundary(instruction: &Instruction) -> Option<&'static str> {
    match instruction.custom_call_target() {
        "xla.sdy.GlobalToLocalShape" | "SPMDFullToShardShape" => Some("SPMDFullToShardShape"),
        "xla.sdy.LocalToGlobalShape" | "SPMDShardToFullShape" => Some("SPMDShardToFullShape"),
        _ => None,
    }
}

/// Lists the devices of every group and sharding. Says whether Shardy must partition the module.
pub(super) fn spell_out(module: &mut Module, grid: Grid) -> Result<bool> {
    let uses_shardy = uses_shardy_attributes(module);
    for computation in module.computations_mut() {
        if !uses_shardy {
            translate_shardy_calls(computation);
        }
        for id in computation.ids().to_vec() {
            let instruction = &mut computation[id];
            if let Some(groups) = instruction.replica_groups() {
                instruction.set(attr::REPLICA_GROUPS, ReplicaGroups::List(groups.to_lists()?));
            }
            if grid.is_per_partition {
                let leaves = vec![Sharding::from(ShardingKind::Manual); instruction.shape.leaves().len().max(1)];
                instruction.set(
                    attr::SHARDING,
                    if instruction.shape.is_tuple() { ShardingKind::Tuple(leaves) } else { ShardingKind::Manual },
                );
            } else if let Some(sharding) = instruction.sharding() {
                instruction.set(attr::SHARDING, sharding.to_explicit()?);
            }
            if let Some(Domain { entry, exit }) = instruction.domain() {
                instruction.set(attr::DOMAIN, Domain { entry: entry.to_explicit()?, exit: exit.to_explicit()? });
            }
        }
    }
    // They describe an earlier compilation.
    (module.header.spmd_parameter_shardings, module.header.spmd_output_sharding) = Default::default();
    Ok(uses_shardy)
}

/// Shardy's markers take many arrays at once and have side effects; GSPMD's take one and have none.
fn translate_shardy_calls(computation: &mut Computation) {
    for id in computation.ids().to_vec() {
        let call = computation[id].clone();
        let target = match call.custom_call_target() {
            "xla.sdy.FuncResultSharding" if call.sharding().is_some() => "Sharding",
            target if target.starts_with("xla.sdy.") => match shard_map_boundary(&call) {
                Some(renamed) => renamed,
                None => continue,
            },
            _ => continue,
        };
        let mut parts = Vec::new();
        for (index, (&operand, shape)) in call.operands.iter().zip(call.shape.leaves()).enumerate() {
            let mut part =
                Instruction::new(Opcode::CustomCall, shape.clone(), [operand]).with(attr::CUSTOM_CALL_TARGET, target);
            if let Some(sharding) = call.sharding().and_then(|sharding| sharding.leaf(index)) {
                part.set(attr::SHARDING, sharding.clone());
            }
            parts.push(computation.add(part));
        }
        let joined = computation.add_nested(&call.shape, &mut parts.into_iter());
        computation.replace(id, joined);
    }
}

//! How many devices a program spans, and whether it is partitioned already.

use super::ReadOptions;
use crate::backends::Grid;
use crate::formats::dump::Stage;
use crate::hlo::*;
use crate::support::error::{Error, Result};

/// The user's counts, else the header's, else those that the shardings and groups imply. Writes
/// them into the header.
pub(super) fn settle(module: &mut Module, stage: Stage, options: &ReadOptions) -> Result<Grid> {
    module.check_listed_devices(|_| true)?;
    let own = |stated: i64, implied: &dyn Fn(&Instruction) -> Option<i64>| {
        let implied = || module.instructions().filter_map(implied).max().unwrap_or(1);
        usize::try_from(if stated == 1 { implied() } else { stated }).unwrap_or(0)
    };
    let replicas = options
        .replicas
        .unwrap_or_else(|| own(module.header.replica_count, &implied_replicas));
    let in_strings = shardy::devices_in_strings(module);
    let own_partitions = own(module.header.num_partitions, &|instruction| {
        instruction
            .sharding()
            .and_then(Sharding::device_count)
            .max(in_strings)
    });
    let partitions = options.partitions.unwrap_or(own_partitions);
    let is_manual = module.instructions().any(shardy::is_edge);
    if is_manual && partitions < own_partitions {
        return Err(fixed_by_shard_map(own_partitions, partitions));
    }
    let grid = Grid::new(replicas, partitions)?;
    (module.header.replica_count, module.header.num_partitions) =
        (replicas as i64, partitions as i64);
    if options.partitions == Some(1) && !is_manual {
        module.for_each_instruction(|instruction| _ = instruction.remove(attr::SHARDING));
    }
    Ok(Grid {
        is_per_partition: partitions > 1 && (stage != Stage::Before || is_partitioned(module)),
        ..grid
    })
}

fn is_partitioned(module: &Module) -> bool {
    let is_manual = |instruction: &Instruction| {
        shardy::is_edge(instruction)
            || instruction
                .sharding()
                .is_some_and(|sharding| sharding.to_string().contains("manual"))
    };
    // Only a partitioner, or the body of a `shard_map`, talks to other partitions.
    let talks = || module.instructions().any(Instruction::crosses_partitions);
    let is_for_partitioner = || shardy::has_strings(module) || module.instructions().any(is_manual);
    let has_partitioners_name = module
        .entry()
        .name
        .trim_end_matches(|c: char| c == '.' || c.is_ascii_digit())
        .ends_with("_spmd");
    module.header.is_scheduled || has_partitioners_name || (talks() && !is_for_partitioner())
}

/// Without a channel, the numbers in a collective are replicas.
fn implied_replicas(instruction: &Instruction) -> Option<i64> {
    let grouped = instruction
        .replica_groups()
        .and_then(|groups| groups.to_lists().ok())
        .unwrap_or_default();
    let paired = instruction
        .source_target_pairs()
        .iter()
        .flat_map(|&(source, target)| [source, target]);
    let last = grouped.into_iter().flatten().chain(paired).max()?;
    instruction
        .channel_id()
        .is_none()
        .then_some(last.saturating_add(1))
}

pub(super) fn fixed_by_shard_map(own: usize, asked: usize) -> Error {
    Error::usage(format!(
        "the module has a shard_map over {own} devices, so it cannot run on {asked}"
    ))
    .with_help("leave --partitions out: --device cpu gives any number of devices")
}

/// Compiled code keeps its devices.
pub(super) fn refuse_change(grid: Grid, options: &ReadOptions) -> Result<()> {
    let Grid {
        replicas,
        partitions,
        ..
    } = grid;
    if options.replicas.unwrap_or(replicas) == replicas
        && options.partitions.unwrap_or(partitions) == partitions
    {
        return Ok(());
    }
    Err(Error::usage(format!(
        "it was compiled for {replicas} replicas of {partitions} partitions"
    ))
    .with_help("give --replicas and --partitions to `xlatool compile`"))
}

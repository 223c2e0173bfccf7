//! Which devices take part in a collective together.

use crate::hlo::{Instruction, Module, Opcode, ReplicaGroups};

/// What the numbers in a collective's groups stand for.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Replicas,
    Partitions,
    /// Replicas, each with all of its partitions.
    ReplicasAndPartitions,
    Devices,
}

fn mode(collective: &Instruction) -> Mode {
    use Opcode::*;
    match collective.opcode {
        _ if collective.channel_id().is_none() => Mode::Replicas,
        _ if collective.use_global_device_ids() => Mode::Devices,
        AllGather | AllGatherStart | AllReduce | AllReduceStart | ReduceScatter => {
            Mode::ReplicasAndPartitions
        }
        _ => Mode::Partitions,
    }
}

fn replicas_and_partitions(module: &Module) -> [i64; 2] {
    [module.header.replica_count, module.header.num_partitions].map(|count| count.max(1))
}

pub(super) fn device_count(module: &Module) -> i64 {
    let [replicas, partitions] = replicas_and_partitions(module);
    replicas.saturating_mul(partitions)
}

/// How many numbers a group has. `None` when there are no groups, which means all.
fn stated_size(collective: &Instruction) -> Option<i64> {
    match collective.replica_groups()? {
        ReplicaGroups::List(groups) => groups.iter().map(|group| group.len() as i64).max(),
        ReplicaGroups::Iota { size, .. } => Some(*size),
        ReplicaGroups::Mesh { mesh, axes } => mesh.size_along(axes).ok(),
    }
}

fn is_pairwise(collective: &Instruction) -> bool {
    matches!(
        collective.opcode,
        Opcode::CollectivePermute | Opcode::CollectivePermuteStart
    )
}

/// In devices.
pub(in crate::analysis) fn members_of_group(module: &Module, collective: &Instruction) -> i64 {
    let [replicas, partitions] = replicas_and_partitions(module);
    let stated = stated_size(collective);
    match mode(collective) {
        _ if is_pairwise(collective) => 2,
        Mode::Replicas => stated.unwrap_or(replicas),
        Mode::Partitions => stated.unwrap_or(partitions),
        Mode::ReplicasAndPartitions => stated.unwrap_or(replicas).saturating_mul(partitions),
        Mode::Devices => stated.unwrap_or(device_count(module)),
    }
}

/// `None` for pairs, and for a collective that names no groups and spans all devices.
pub(super) fn partial_group_size(module: &Module, collective: &Instruction) -> Option<i64> {
    let size = members_of_group(module, collective);
    let is_everyone = stated_size(collective).is_none() && size == device_count(module);
    (!is_pairwise(collective) && !is_everyone).then_some(size)
}

/// As devices, which count the partitions of the first replica first. Empty for everyone, and `None`
/// for more devices than are worth spelling out.
pub(in crate::analysis) fn first_group(
    module: &Module,
    collective: &Instruction,
) -> Option<Vec<i64>> {
    const MOST_DEVICES: i64 = 1 << 14;
    let [_, partitions] = replicas_and_partitions(module);
    let members = members_of_group(module, collective);
    let mode = mode(collective);
    let mut pairs = collective.source_target_pairs().iter();
    let listed = match collective.replica_groups() {
        _ if let Some(&(from, to)) = pairs.find(|(from, to)| from != to) => vec![from, to],
        _ if partial_group_size(module, collective).is_none() => return Some(Vec::new()),
        _ if members > MOST_DEVICES => return None,
        Some(ReplicaGroups::List(groups)) if !groups.is_empty() => groups[0].clone(),
        None | Some(ReplicaGroups::List(_)) => (0..members).collect(),
        Some(ReplicaGroups::Iota { groups, size, .. })
            if groups.saturating_mul(*size) > MOST_DEVICES =>
        {
            return None;
        }
        Some(ReplicaGroups::Mesh { mesh, .. }) if mesh.device_count().ok()? > MOST_DEVICES => {
            return None;
        }
        Some(compact) => compact.to_lists().ok()?.into_iter().next()?,
    };
    let spanned = match mode {
        Mode::Partitions | Mode::Devices => return Some(listed),
        Mode::Replicas => 1,
        Mode::ReplicasAndPartitions => partitions,
    };
    let devices = |replica: i64| {
        (0..spanned)
            .map(move |partition| replica.saturating_mul(partitions).saturating_add(partition))
    };
    Some(listed.into_iter().flat_map(devices).collect())
}

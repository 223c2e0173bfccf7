//! Collectives as plain ops on the values of all devices.

use super::tiles::{concatenate, part};
use crate::hlo::*;
use crate::support::error::{Error, Result};

/// `operands` has each operand's value on each device. Gives the result on each device.
pub(super) fn exchange(
    out: &mut Computation,
    collective: &Instruction,
    operands: &[Vec<InstrId>],
    devices: usize,
    are_replicas: bool,
) -> Result<Vec<InstrId>> {
    let groups = groups(collective, devices, are_replicas)?;
    let mut results = Vec::new();
    for device in 0..devices {
        let own = groups.iter().find(|group| group.contains(&device));
        let group = own.map_or(&[][..], Vec::as_slice);
        let leaves = (0..operands.len())
            .map(|index| received(out, collective, operands, index, device, group))
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| unsupported(collective))?;
        results.push(out.add_nested(&collective.shape, &mut leaves.into_iter()));
    }
    Ok(results)
}

/// What `device` gets for the operand with this index.
fn received(
    out: &mut Computation,
    collective: &Instruction,
    operands: &[Vec<InstrId>],
    index: usize,
    device: usize,
    group: &[usize],
) -> Option<InstrId> {
    let values = &operands[index];
    let shape = out[values[device]].shape.clone();
    let members = Vec::from_iter(group.iter().map(|&member| values[member]));
    let rank = group.iter().position(|&member| member == device);
    let axis = collective.dimensions().first().map(|&axis| axis as usize);
    let reduce = |out: &mut Computation| {
        let reducer = collective.to_apply()?;
        let axes = Vec::from_iter(0..shape.rank() as i64);
        members.iter().copied().reduce(|sum, next| {
            let map = Instruction::new(Opcode::Map, shape.clone(), [sum, next]);
            out.add(
                map.with(attr::TO_APPLY, reducer)
                    .with(attr::DIMENSIONS, axes.clone()),
            )
        })
    };
    Some(match collective.opcode {
        Opcode::AllReduce => reduce(out)?,
        Opcode::AllGather if rank.is_some() => concatenate(out, &members, axis?),
        Opcode::ReduceScatter => {
            let whole = reduce(out)?;
            part(out, whole, axis?, rank?, group.len())
        }
        Opcode::AllToAll => {
            let rank = rank?;
            let Some(axis) = axis else {
                return Some(operands.get(rank)?[*group.get(index)?]);
            };
            let parts = members.iter();
            let parts = Vec::from_iter(parts.map(|&sent| part(out, sent, axis, rank, group.len())));
            concatenate(out, &parts, axis)
        }
        Opcode::CollectiveBroadcast if !collective.has_dynamic_root() => match members.first() {
            Some(&root) => root,
            None => out.add_zeros(&shape),
        },
        Opcode::CollectivePermute if !collective.has(Attr::PermuteSliceSizes) => {
            let mut pairs = collective.source_target_pairs().iter();
            match pairs.find(|&&(_, target)| target == device as i64) {
                Some(&(source, _)) => *values.get(source as usize)?,
                None => out.add_zeros(&shape),
            }
        }
        _ => return None,
    })
}

/// A collective's groups list replicas or partitions, depending on its channel.
fn groups(collective: &Instruction, devices: usize, are_replicas: bool) -> Result<Vec<Vec<usize>>> {
    let has_channel = collective.channel_id().is_some();
    let is_global = collective.use_global_device_ids();
    // These list replicas, and take all partitions of each.
    let spans_partitions = has_channel
        && !is_global
        && matches!(
            collective.opcode,
            Opcode::AllReduce | Opcode::AllGather | Opcode::ReduceScatter
        );
    let everyone = vec![Vec::from_iter(0..devices)];
    if spans_partitions && !are_replicas {
        return Ok(everyone);
    }
    let stays_on_device = match are_replicas {
        true => has_channel && !is_global && !spans_partitions,
        false => !has_channel,
    };
    if stays_on_device {
        if collective.opcode == Opcode::CollectivePermute && devices > 1 {
            return Err(unsupported(collective));
        }
        return Ok((0..devices).map(|device| vec![device]).collect());
    }
    let listed = collective.replica_groups().map(ReplicaGroups::to_lists);
    let listed = listed.transpose()?.unwrap_or_default();
    if listed.is_empty() {
        return Ok(everyone);
    }
    let known = |&device: &i64| match usize::try_from(device) {
        Ok(device) if device < devices => Ok(device),
        _ => Err(unsupported(collective)),
    };
    listed
        .iter()
        .map(|group| group.iter().map(known).collect())
        .collect()
}

pub(super) fn unsupported(instruction: &Instruction) -> Error {
    Error::input(format!(
        "this {} cannot be rewritten for one device",
        instruction.opcode
    ))
    .at(instruction.span(), "")
}

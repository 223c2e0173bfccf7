//! Exchanges between devices.
//!
//! A module often leaves its device counts to the compile options, so a count of 1 says nothing.

use rustc_hash::FxHashMap;

use super::op::Op;
use super::rule::Rule;
use crate::hlo::{Attr, ElementType, Opcode, ReplicaGroups, Shape};
use crate::support::error::{Error, Result};

/// What the numbers in an instruction's groups or pairs stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Members {
    Replicas,
    /// Replicas, each with all of its partitions.
    WholeReplicas,
    Partitions,
    Devices,
}

impl Members {
    fn of(op: &Op) -> Result<Self> {
        Ok(match (op.channel_id(), op.use_global_device_ids()) {
            (None, true) => {
                let message = "`use_global_device_ids` needs a `channel_id`";
                return Err(op.at_attribute(Rule::Channel, Attr::UseGlobalDeviceIds, message));
            }
            (None, false) => Self::Replicas,
            (Some(_), true) => Self::Devices,
            (Some(_), false) if op.opcode.allows(Attr::UseGlobalDeviceIds) => Self::WholeReplicas,
            (Some(_), false) => Self::Partitions,
        })
    }

    /// How many the module has, and their name.
    fn count(self, op: &Op) -> (i64, &'static str) {
        let header = &op.context.module.header;
        match self {
            Self::Replicas | Self::WholeReplicas => (header.replica_count, "replicas"),
            Self::Partitions => (header.num_partitions, "partitions"),
            Self::Devices => (
                header.replica_count.saturating_mul(header.num_partitions),
                "devices",
            ),
        }
    }
}

fn bad_groups(op: &Op, problem: impl std::fmt::Display) -> Error {
    op.error(
        Rule::ReplicaGroups,
        op.attribute_span(Attr::ReplicaGroups),
        format!("`replica_groups`: {problem}"),
        "here",
    )
}

/// Checks the groups, and gives the number of devices in each: 1 if the module does not tell.
fn group_size(op: &Op) -> Result<i64> {
    let members = Members::of(op)?;
    let (expected, noun) = members.count(op);
    let malformed = |error: Error| bad_groups(op, error.message());
    op.replica_groups()
        .map_or(Ok(()), ReplicaGroups::check)
        .map_err(malformed)?;
    let (total, size) = match op.replica_groups() {
        None if members == Members::Devices => {
            return Err(bad_groups(op, "`use_global_device_ids` needs them"));
        }
        None => (expected, expected),
        Some(ReplicaGroups::List(groups)) => listed_groups(op, groups)?,
        Some(ReplicaGroups::Iota { groups, size, .. }) => (groups * size, *size),
        Some(ReplicaGroups::Mesh { mesh, axes }) => (
            mesh.device_count().map_err(malformed)?,
            mesh.size_along(axes).map_err(malformed)?,
        ),
    };
    if expected != 1 && total != expected {
        return Err(bad_groups(
            op,
            format!("expected all {expected} {noun} of the module, found {total}"),
        ));
    }
    let partitions = if members == Members::WholeReplicas {
        op.context.module.header.num_partitions
    } else {
        1
    };
    Ok(size.saturating_mul(partitions))
}

/// The number of members in all groups, and in the first.
fn listed_groups(op: &Op, groups: &[Vec<i64>]) -> Result<(i64, i64)> {
    let total = groups.iter().map(Vec::len).sum::<usize>();
    let size = groups.first().map_or(0, Vec::len);
    let may_differ = matches!(op.opcode, Opcode::AllReduce | Opcode::AllReduceStart);
    let mut seen = vec![false; total];
    for group in groups {
        if group.is_empty() {
            return Err(bad_groups(op, "a group is empty"));
        }
        if group.len() != size && !may_differ {
            return Err(bad_groups(
                op,
                format!(
                    "expected {size} members in every group, found {}",
                    group.len()
                ),
            ));
        }
        for &member in group {
            match usize::try_from(member)
                .ok()
                .and_then(|member| seen.get_mut(member))
            {
                None => {
                    return Err(bad_groups(
                        op,
                        format!("expected members from 0 to {}, found {member}", total - 1),
                    ));
                }
                Some(true) => return Err(bad_groups(op, format!("{member} is listed twice"))),
                Some(seen) => *seen = true,
            }
        }
    }
    Ok((total as i64, size as i64))
}

/// The first `count` operands, which must be arrays, in a tuple unless there is only one.
fn arrays(op: &Op, count: usize) -> Result<Shape> {
    op.expect_operands_from(1)?;
    Ok(Shape::one_or_tuple(
        (0..count)
            .map(|index| op.array(index).cloned())
            .collect::<Result<Vec<_>>>()?,
    ))
}

/// Every operand with a new size along `dimensions`.
fn resized(op: &Op, size: impl Fn(usize, i64) -> Result<i64>) -> Result<Shape> {
    let resize = |index| {
        let operand = op.array(index)?;
        let along = op.only_dimension(operand.rank())?;
        let mut sizes = operand.dimensions().to_vec();
        sizes[along] = size(index, sizes[along])?;
        Ok(Shape::array(operand.element_type(), sizes))
    };
    Ok(Shape::one_or_tuple(
        (0..op.operands.len())
            .map(resize)
            .collect::<Result<Vec<_>>>()?,
    ))
}

/// The number of shards: the size of a group, or else what the sizes of the first operand and its
/// result imply.
fn shard_count(op: &Op, result: Option<&Shape>) -> Result<i64> {
    op.expect_operands_from(1)?;
    let along = op.only_dimension(op.array(0)?.rank())?;
    let size = op.operand(0).dimensions()[along];
    let result = result
        .and_then(|result| result.leaves().first()?.dimensions().get(along).copied())
        .unwrap_or(size);
    let (whole, shard) = if op.opcode == Opcode::ReduceScatter {
        (size, result)
    } else {
        (result, size)
    };
    Ok(match group_size(op)? {
        ..=1 => whole.checked_div(shard).unwrap_or(1).max(1),
        known => known,
    })
}

pub(super) fn all_gather(op: &Op) -> Result<()> {
    let is_start = op.opcode == Opcode::AllGatherStart;
    let shards = shard_count(
        op,
        if is_start {
            op.shape.at(&[1])
        } else {
            Some(&op.shape)
        },
    )?;
    let gathered = resized(op, |_, size| {
        op.size(Attr::Dimensions, i128::from(size) * i128::from(shards))
    })?;
    op.expect_result(&if is_start {
        Shape::tuple([arrays(op, op.operands.len())?, gathered])
    } else {
        gathered
    })
}

fn divided(op: &Op, index: usize, size: i64, shards: i64) -> Result<i64> {
    if size % shards == 0 {
        return Ok(size / shards);
    }
    let expected = format!(
        "a dimension {} that splits into {shards} parts",
        op.dimensions()[0]
    );
    Err(op.at_operand(Rule::DimensionSize, index, expected))
}

pub(super) fn reduce_scatter(op: &Op) -> Result<()> {
    op.required(Attr::ToApply, op.to_apply())?;
    let shards = shard_count(op, Some(&op.shape))?;
    op.expect_result(&resized(op, |index, size| {
        divided(op, index, size, shards)
    })?)
}

pub(super) fn all_reduce(op: &Op) -> Result<()> {
    op.required(Attr::ToApply, op.to_apply())?;
    group_size(op)?;
    if op.opcode == Opcode::AllReduce
        && let Some(found @ ..=0) = op.channel_id()
    {
        return Err(op.at_attribute(
            Rule::Channel,
            Attr::ChannelId,
            format!("`channel_id`: expected at least 1, found {found}"),
        ));
    }
    op.expect_result(&arrays(op, op.operands.len())?)
}

pub(super) fn all_to_all(op: &Op) -> Result<()> {
    let members = group_size(op)?.max(1);
    if !op.dimensions().is_empty() {
        op.expect_operand_count(1)?;
        return op.expect_result(&resized(op, |index, size| {
            divided(op, index, size, members).map(|_| size)
        })?);
    }
    op.expect_operands_from(1)?;
    if op.operands.len() as i64 != members && (members > 1 || op.replica_groups().is_some()) {
        return Err(op.at_operand_count(format!("{members} (one for each member of a group)")));
    }
    (1..op.operands.len()).try_for_each(|index| op.expect_operand_shape(index, op.operand(0)))?;
    op.expect_result(&Shape::tuple(op.operand_shapes().cloned()))
}

pub(super) fn ragged_all_to_all(op: &Op) -> Result<()> {
    group_size(op)?;
    if !(1..=2).contains(&op.array(2)?.rank()) {
        return Err(op.at_operand(Rule::OperandShape, 2, "offsets with one or two dimensions"));
    }
    (3..6).try_for_each(|index| op.expect_operand_shape(index, op.operand(2)))?;
    op.expect_result(op.array(1)?)
}

/// A broadcast from, or a reduction to, one member, which a last operand may choose for each array.
pub(super) fn rooted(op: &Op) -> Result<()> {
    // A broadcast may leave devices out.
    if op.opcode == Opcode::CollectiveReduce {
        group_size(op)?;
    }
    let roots = usize::from(op.has_dynamic_root());
    op.expect_operands_from(1 + roots)?;
    let count = op.operands.len() - roots;
    if op.has_dynamic_root() {
        op.expect_operand(count, ElementType::S32, &[count as i64])?;
    }
    op.expect_result(&arrays(op, count)?)
}

pub(super) fn permute(op: &Op) -> Result<()> {
    let (input, output, slices) = if op.permute_slice_sizes().is_empty() {
        let sent = arrays(op, op.operands.len())?;
        (sent.clone(), sent, 1)
    } else {
        let slices = in_place_slices(op)?;
        (op.operand(0).clone(), op.operand(1).clone(), slices)
    };
    pairs(op, slices)?;
    if op.opcode == Opcode::CollectivePermute {
        return op.expect_result(&output);
    }
    let context = op.shape.tuple_elements().iter().skip(2).cloned();
    op.expect_result(&Shape::tuple([input, output].into_iter().chain(context)))
}

/// Checks the input, the output and the offsets into each, and gives how many slices a device may
/// send.
fn in_place_slices(op: &Op) -> Result<usize> {
    op.expect_operand_count(4)?;
    let input = op.operand(0);
    let offsets = op.operand(2);
    if (input.is_tuple(), input.tuple_elements().len())
        != (
            op.operand(1).is_tuple(),
            op.operand(1).tuple_elements().len(),
        )
    {
        return Err(op.at_operand(
            Rule::OperandShape,
            1,
            format!("as many arrays as in {input}"),
        ));
    }
    if let Some(index) =
        (2..4).find(|&index| !are_offsets(op.operand(index), op.operand(index - 2)))
    {
        return Err(op.at_operand(
            Rule::OperandShape,
            index,
            format!("offsets into {}", op.operand(index - 2)),
        ));
    }
    Ok(if input.is_tuple() {
        offsets.at(&[0])
    } else {
        Some(offsets)
    }
    .map_or(1, |of| of.tuple_elements().len()))
}

/// For each array, a tuple with an index for each dimension, or a tuple of such tuples.
fn are_offsets(offsets: &Shape, target: &Shape) -> bool {
    let parts = offsets.tuple_elements();
    let targets = target.tuple_elements();
    let is_position = |of: &Shape| of.is_tuple() && of.tuple_elements().len() == target.rank();
    match target.is_tuple() {
        true => {
            parts.len() == targets.len()
                && parts
                    .iter()
                    .zip(targets)
                    .all(|(part, target)| are_offsets(part, target))
        }
        false if parts.iter().any(Shape::is_tuple) => parts.iter().all(is_position),
        false => is_position(offsets),
    }
}

fn pairs(op: &Op, most: usize) -> Result<()> {
    let (count, noun) = Members::of(op)?.count(op);
    let mut counts = FxHashMap::<_, usize>::default();
    for (role, member) in op
        .source_target_pairs()
        .iter()
        .flat_map(|&(from, to)| [("source", from), ("target", to)])
    {
        let times = *counts
            .entry((role, member))
            .and_modify(|times| *times += 1)
            .or_insert(1);
        let problem = if member < 0 || count > 1 && member >= count {
            format!("{role} {member} is not one of the module's {noun}")
        } else if times > most {
            format!("{member} is a {role} {times} times")
        } else {
            continue;
        };
        let message = format!("`source_target_pairs`: {problem}");
        return Err(op.error(
            Rule::SourceTargetPairs,
            op.attribute_span(Attr::SourceTargetPairs),
            message,
            "here",
        ));
    }
    Ok(())
}

//! A sharding against its instruction's shape and the module's devices.

use rustc_hash::FxHashSet;

use super::op::Op;
use super::rule::Rule;
use crate::hlo::{Attr, Devices, Instruction, Shape, Sharding, ShardingKind};
use crate::support::error::{Error, Result};

fn error(op: &Op, rule: Rule, problem: impl std::fmt::Display) -> Error {
    op.error(
        rule,
        op.attribute_span(Attr::Sharding),
        format!("`sharding`: {problem}"),
        "here",
    )
}

pub(super) fn check(op: &Op) -> Result<()> {
    if op.shape.is_token() {
        return Ok(());
    }
    let Some(sharding) = op.sharding() else {
        return Ok(());
    };
    sharding
        .check()
        .map_err(|problem| error(op, Rule::ShardingDevices, problem.message()))?;
    if !op.shape.is_tuple() {
        return leaf(op, sharding, &op.shape);
    }
    let leaves = sharded_leaves(&op.shape);
    match &sharding.kind {
        ShardingKind::Tuple(shardings) if shardings.len() == leaves.len() => shardings
            .iter()
            .zip(leaves)
            .try_for_each(|(sharding, shape)| leaf(op, sharding, shape)),
        ShardingKind::Tuple(shardings) if shardings.len() == op.shape.leaves().len() => shardings
            .iter()
            .zip(op.shape.leaves())
            .try_for_each(|(sharding, shape)| leaf(op, sharding, shape)),
        ShardingKind::Tuple(shardings) => {
            let problem = format!(
                "expected {}, one for each array in the tuple, found {}",
                leaves.len(),
                shardings.len()
            );
            Err(error(op, Rule::ShardingShape, problem))
        }
        _ => leaves
            .into_iter()
            .try_for_each(|shape| leaf(op, sharding, shape)),
    }
}

/// An empty tuple has a sharding too.
fn sharded_leaves(shape: &Shape) -> Vec<&Shape> {
    match shape.tuple_elements() {
        [] => vec![shape],
        elements => elements.iter().flat_map(sharded_leaves).collect(),
    }
}

fn leaf(op: &Op, sharding: &Sharding, shape: &Shape) -> Result<()> {
    let malformed = |problem: Error| error(op, Rule::ShardingDevices, problem.message());
    let (rank, count, devices) = match &sharding.kind {
        ShardingKind::Tuple(_) => {
            return Err(error(
                op,
                Rule::ShardingShape,
                format!("expected one for {shape}, found a tuple"),
            ));
        }
        ShardingKind::Maximal(device) => return listed_devices(op, &[*device]),
        ShardingKind::Tiled(tiling) => (
            tiling.array_dimensions().len(),
            tiling.devices.count().map_err(malformed)?,
            Some(&tiling.devices),
        ),
        ShardingKind::Named(named)
            if named
                .dimensions
                .iter()
                .any(|dimension| !dimension.axes.is_empty()) =>
        {
            (
                named.dimensions.len(),
                named.mesh.device_count().map_err(malformed)?,
                named.mesh.devices.as_ref(),
            )
        }
        _ => return Ok(()),
    };
    if shape.is_array() && rank != shape.rank() {
        let problem = format!(
            "expected tiles along the {} dimensions of {shape}, found {rank}",
            shape.rank()
        );
        return Err(error(op, Rule::ShardingShape, problem));
    }
    let partitions = op.context.module.header.num_partitions;
    if partitions > 1 && count != partitions {
        let problem =
            format!("expected {partitions} devices as in `num_partitions`, found {count}");
        return Err(error(op, Rule::ShardingDevices, problem));
    }
    if let Some(Devices::List(devices)) = devices {
        listed_devices(op, devices)
    } else {
        Ok(())
    }
}

fn listed_devices(op: &Op, devices: &[i64]) -> Result<()> {
    let partitions = op.context.module.header.num_partitions;
    let mut seen = FxHashSet::default();
    for &device in devices {
        if device < 0 || partitions > 1 && device >= partitions {
            return Err(error(
                op,
                Rule::ShardingDevices,
                format!("device {device} is not one of the module's partitions"),
            ));
        }
        if !seen.insert(device) {
            return Err(error(
                op,
                Rule::ShardingDevices,
                format!("device {device} is listed twice"),
            ));
        }
    }
    Ok(())
}

/// A value keeps its sharding on its way into and out of a called computation.
pub(super) fn expect_alike<'m>(
    op: &Op<'m>,
    others: impl IntoIterator<Item = &'m Instruction>,
) -> Result<()> {
    let mut sharded = [op.instruction]
        .into_iter()
        .chain(others)
        .filter_map(|each| Some((each, each.sharding()?)));
    let Some((first, expected)) = sharded.next() else {
        return Ok(());
    };
    let Some((other, _)) = sharded.find(|(_, found)| !same_placement(expected, found, &op.shape))
    else {
        return Ok(());
    };
    let message = format!(
        "`{}` and `{}` hold the same value with different shardings",
        first.name(),
        other.name()
    );
    let error = op.error(
        Rule::ShardingMismatch,
        other.attribute_span(Attr::Sharding),
        message,
        "this sharding",
    );
    Err(error.at(
        first.attribute_span(Attr::Sharding),
        "differs from this one",
    ))
}

fn same_placement(a: &Sharding, b: &Sharding, shape: &Shape) -> bool {
    let placement = |sharding: Option<&Sharding>| Some(sharding?.to_explicit().ok()?.kind);
    a == b
        || (0..shape.leaves().len()).all(|leaf| placement(a.leaf(leaf)) == placement(b.leaf(leaf)))
}

//! The edges of a `shard_map`, as slices and concatenations.

use crate::hlo::*;
use crate::stablehlo::shardings_in_string;
use crate::support::error::{Error, Result};

/// Where a device lies in a sharding.
struct Place {
    /// Its shard's index along each axis of the array.
    shard: Vec<usize>,
    /// Its other coordinates. Devices that share them hold one whole array between them.
    rest: Vec<usize>,
}

/// `operands` has each operand's value on each device. Gives the edge's result on each device.
pub(super) fn cross_edge(
    out: &mut Computation,
    module: &Module,
    computation: &Computation,
    edge: &Instruction,
    operands: &[Vec<InstrId>],
) -> Result<Vec<InstrId>> {
    let unreadable = || {
        Error::input("the shardings of this shard_map cannot be applied on one device")
            .at(edge.span(), "")
    };
    let enters = matches!(
        edge.custom_call_target(),
        shardy::ENTER | shardy::GSPMD_ENTER
    );
    let key = if enters {
        "xla.sdy.in_shardings"
    } else {
        "xla.sdy.out_shardings"
    };
    let in_string = edge.frontend_attributes().and_then(|all| all.get(key));
    let in_string = in_string.and_then(|text| shardings_in_string(module, text));
    let devices = module
        .header
        .replica_count
        .max(module.header.num_partitions) as usize;
    let mut leaves = vec![Vec::new(); devices];
    for (index, (values, result)) in operands.iter().zip(edge.shape.leaves()).enumerate() {
        let operand = &computation[edge.operands[index]];
        let (whole, shard, stated) = match enters {
            true => (&operand.shape, result, operand.sharding()),
            false => (
                result,
                &operand.shape,
                edge.sharding().and_then(|all| all.leaf(index)),
            ),
        };
        let sharding = in_string.as_ref().and_then(|all| all.get(index)).or(stated);
        let sizes = whole.dimensions().iter().zip(shard.dimensions());
        let counts =
            Vec::from_iter(sizes.map(|(whole, &shard)| (whole / shard.max(1)).max(1) as usize));
        let places = places(sharding, &counts, devices).ok_or_else(unreadable)?;
        for (device, place) in places.iter().enumerate() {
            let value = if enters {
                (0..counts.len()).fold(values[device], |value, axis| {
                    part(out, value, axis, place.shard[axis], counts[axis])
                })
            } else {
                let mut peers =
                    Vec::from_iter((0..devices).filter(|&peer| places[peer].rest == place.rest));
                peers.sort_by_key(|&peer| &places[peer].shard);
                let shards = Vec::from_iter(peers.into_iter().map(|peer| values[peer]));
                assemble(out, shards, &counts)
            };
            leaves[device].push(value);
        }
    }
    Ok(leaves
        .into_iter()
        .map(|leaves| out.add_nested(&edge.shape, &mut leaves.into_iter()))
        .collect())
}

/// Each device's place, where the `shard_map` cuts each axis into `counts` shards. A sharding may cut
/// finer, along the axes of its mesh that are not manual.
fn places(sharding: Option<&Sharding>, counts: &[usize], devices: usize) -> Option<Vec<Place>> {
    if sharding.is_some_and(|sharding| {
        let mut named = shardy::named_leaves(sharding).into_iter();
        named.any(|named| !named.unreduced.is_empty())
    }) {
        return None;
    }
    if counts.iter().all(|&count| count == 1) {
        let alone = |device| Place {
            shard: vec![0; counts.len()],
            rest: vec![device],
        };
        return Some((0..devices).map(alone).collect());
    }
    let ShardingKind::Tiled(tiling) = sharding?.to_explicit().ok()?.kind else {
        return None;
    };
    let order = tiling.devices.to_list().ok()?;
    if order.len() != devices || tiling.array_dimensions().len() != counts.len() {
        return None;
    }
    let place = |device: usize| {
        let mut position = order.iter().position(|&each| each == device as i64)?;
        let (mut shard, mut rest) = (vec![0; counts.len()], Vec::new());
        for (axis, &tiles) in tiling.dimensions.iter().enumerate().rev() {
            let (tiles, count) = (tiles as usize, counts.get(axis).copied().unwrap_or(1));
            if !tiles.is_multiple_of(count) {
                return None;
            }
            let (tile, tiles_per_shard) = (position % tiles, tiles / count);
            position /= tiles;
            if let Some(index) = shard.get_mut(axis) {
                *index = tile / tiles_per_shard;
            }
            rest.push(tile % tiles_per_shard);
        }
        Some(Place { shard, rest })
    };
    (0..devices).map(place).collect()
}

/// `shards` are in row-major order.
fn assemble(out: &mut Computation, mut shards: Vec<InstrId>, counts: &[usize]) -> InstrId {
    for (axis, &count) in counts.iter().enumerate().rev() {
        shards = shards
            .chunks(count)
            .map(|row| concatenate(out, row, axis))
            .collect();
    }
    shards[0]
}

/// One of `count` equal parts along an axis.
pub(super) fn part(
    out: &mut Computation,
    value: InstrId,
    axis: usize,
    index: usize,
    count: usize,
) -> InstrId {
    if count == 1 {
        return value;
    }
    let mut sizes = out[value].shape.dimensions().to_vec();
    sizes[axis] /= count as i64;
    let bound = |(at, &size): (usize, &i64)| {
        let start = if at == axis { index as i64 * size } else { 0 };
        SliceDimension {
            start,
            limit: start + size,
            stride: 1,
        }
    };
    let bounds = Vec::from_iter(sizes.iter().enumerate().map(bound));
    let shape = Shape::array(out[value].shape.element_type(), sizes);
    out.add(Instruction::new(Opcode::Slice, shape, [value]).with(attr::SLICE, bounds))
}

/// The parts have one shape.
pub(super) fn concatenate(out: &mut Computation, parts: &[InstrId], axis: usize) -> InstrId {
    if let [only] = parts {
        return *only;
    }
    let first = &out[parts[0]].shape;
    let mut sizes = first.dimensions().to_vec();
    sizes[axis] *= parts.len() as i64;
    let shape = Shape::array(first.element_type(), sizes);
    let joined = Instruction::new(Opcode::Concatenate, shape, parts.iter().copied());
    out.add(joined.with(attr::DIMENSIONS, vec![axis as i64]))
}

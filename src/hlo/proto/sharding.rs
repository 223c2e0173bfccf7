//! Shardings, meshes and replica groups, to and from their messages.

use super::xla_data::*;
use super::xla_hlo::HloInstructionProto;
use super::{convert, invalid, known};
use crate::hlo::{
    Devices, DimensionSharding, Mesh, MeshAxis, NamedSharding, Reduction, ReplicaGroups,
    ShardGroup, Sharding, ShardingKind, Subgroup, Tiling,
};
use crate::support::error::{Error, Result};

const REPLICATED: i32 = 0;
const MAXIMAL: i32 = 1;
const TUPLE: i32 = 2;
const TILED: i32 = 3;
const MANUAL: i32 = 4;
const UNKNOWN: i32 = 5;
const UNREDUCED: i32 = 6;

fn narrow(numbers: &[i64]) -> Vec<i32> {
    numbers.iter().map(|&number| number as i32).collect()
}

fn iota(reshape: Vec<i64>, transpose: Vec<i32>) -> Devices {
    Devices::Iota {
        reshape,
        transpose: transpose.into_iter().map(i64::from).collect(),
    }
}

impl From<&Sharding> for OpSharding {
    fn from(sharding: &Sharding) -> Self {
        let mut proto = Self {
            metadata: sharding.metadata.iter().map(OpMetadata::from).collect(),
            ..Self::default()
        };
        proto.r#type = match &sharding.kind {
            ShardingKind::Replicated => REPLICATED,
            ShardingKind::Manual => MANUAL,
            ShardingKind::Unknown => UNKNOWN,
            ShardingKind::Unreduced => UNREDUCED,
            ShardingKind::Maximal(device) => {
                (
                    proto.tile_assignment_dimensions,
                    proto.tile_assignment_devices,
                ) = (vec![1], vec![*device]);
                MAXIMAL
            }
            ShardingKind::Tuple(leaves) => {
                proto.tuple_shardings = leaves.iter().map(Self::from).collect();
                TUPLE
            }
            ShardingKind::Named(named) => {
                let metadata = std::mem::take(&mut proto.metadata);
                proto.named_sharding = Some(NamedShardingProto {
                    metadata,
                    ..(&**named).into()
                });
                REPLICATED
            }
            ShardingKind::Tiled(tiling) => {
                proto.tile_assignment_dimensions = tiling.dimensions.clone();
                match &tiling.devices {
                    Devices::List(devices) => proto.tile_assignment_devices = devices.clone(),
                    Devices::Iota { reshape, transpose } => {
                        (proto.iota_reshape_dims, proto.iota_transpose_perm) =
                            (reshape.clone(), narrow(transpose));
                    }
                }
                match &tiling.subgroups[..] {
                    [Subgroup::Replicated] => proto.replicate_on_last_tile_dim = true,
                    subgroups => {
                        proto.last_tile_dims =
                            subgroups.iter().map(|subgroup| subgroup.number()).collect()
                    }
                }
                TILED
            }
        };
        if let Some(group @ (ShardGroup::As(id) | ShardGroup::Like(id))) = sharding.group {
            (proto.is_shard_group, proto.shard_group_id) = (true, id);
            proto.shard_group_type = matches!(group, ShardGroup::Like(_)).into();
        }
        proto
    }
}

impl TryFrom<OpSharding> for Sharding {
    type Error = Error;

    fn try_from(proto: OpSharding) -> Result<Self> {
        let mut metadata = proto.metadata;
        let kind = match (
            proto.named_sharding,
            proto.r#type,
            &proto.tile_assignment_devices[..],
        ) {
            (Some(mut named), ..) => {
                metadata.append(&mut named.metadata);
                ShardingKind::Named(Box::new(named.try_into()?))
            }
            (_, REPLICATED, _) => ShardingKind::Replicated,
            (_, MANUAL, _) => ShardingKind::Manual,
            (_, UNKNOWN, _) => ShardingKind::Unknown,
            (_, UNREDUCED, _) => ShardingKind::Unreduced,
            (_, MAXIMAL | TILED, &[device]) => ShardingKind::Maximal(device),
            (_, TUPLE, _)
                if proto
                    .tuple_shardings
                    .iter()
                    .all(|leaf| leaf.r#type != TUPLE) =>
            {
                ShardingKind::Tuple(convert(proto.tuple_shardings)?)
            }
            (_, TILED, _) => {
                let subgroups = proto
                    .last_tile_dims
                    .iter()
                    .map(|&number| known(Subgroup::from_number, number, "subgroup"));
                let replicated = proto
                    .replicate_on_last_tile_dim
                    .then_some(Ok(Subgroup::Replicated));
                ShardingKind::Tiled(Tiling {
                    dimensions: proto.tile_assignment_dimensions,
                    devices: match proto.iota_reshape_dims.is_empty() {
                        true => Devices::List(proto.tile_assignment_devices),
                        false => iota(proto.iota_reshape_dims, proto.iota_transpose_perm),
                    },
                    subgroups: subgroups.chain(replicated).collect::<Result<_>>()?,
                })
            }
            (_, other, _) => {
                return Err(invalid(format!(
                    "a sharding of type {other} is unknown or malformed"
                )));
            }
        };
        let group = if proto.shard_group_type == 0 {
            ShardGroup::As
        } else {
            ShardGroup::Like
        };
        let group = proto.is_shard_group.then(|| group(proto.shard_group_id));
        let sharding = Self {
            kind,
            metadata: metadata.into_iter().map(Into::into).collect(),
            group,
        };
        sharding
            .check()
            .map_err(|error| error.context("in a sharding"))?;
        Ok(sharding)
    }
}

fn encode_axes(axes: &[MeshAxis]) -> Vec<AxisRefProto> {
    let part = |(pre_size, size)| SubAxis { pre_size, size };
    axes.iter()
        .map(|axis| AxisRefProto {
            mesh_axis_index: axis.index as i64,
            sub_axis_info: axis.part.map(part),
        })
        .collect()
}

fn decode_axes(axes: Vec<AxisRefProto>) -> Vec<MeshAxis> {
    let part = |part: SubAxis| (part.pre_size, part.size);
    axes.into_iter()
        .map(|axis| MeshAxis {
            index: axis.mesh_axis_index as usize,
            part: axis.sub_axis_info.map(part),
        })
        .collect()
}

impl From<&Mesh> for MeshProto {
    fn from(mesh: &Mesh) -> Self {
        let axes = mesh
            .axes
            .iter()
            .cloned()
            .map(|(name, size)| MeshAxisProto { name, size })
            .collect();
        let (device_ids, iota_transform) = match mesh.devices.clone() {
            None => (Vec::new(), None),
            Some(Devices::List(devices)) => (devices, None),
            Some(Devices::Iota { reshape, transpose }) => (
                Vec::new(),
                Some(IotaTransform {
                    reshape_dims: reshape,
                    transpose_perm: transpose,
                }),
            ),
        };
        Self {
            axes,
            device_ids,
            iota_transform,
        }
    }
}

impl From<MeshProto> for Mesh {
    fn from(proto: MeshProto) -> Self {
        let iota = |iota: IotaTransform| Devices::Iota {
            reshape: iota.reshape_dims,
            transpose: iota.transpose_perm,
        };
        let listed = (!proto.device_ids.is_empty()).then_some(Devices::List(proto.device_ids));
        let axes = proto
            .axes
            .into_iter()
            .map(|axis| (axis.name, axis.size))
            .collect();
        Self {
            axes,
            devices: listed.or(proto.iota_transform.map(iota)),
        }
    }
}

impl From<&NamedSharding> for NamedShardingProto {
    fn from(named: &NamedSharding) -> Self {
        let dimension = |each: &DimensionSharding| DimensionShardingProto {
            axes: encode_axes(&each.axes),
            is_closed: !each.open,
        };
        Self {
            mesh: Some((&named.mesh).into()),
            dim_shardings: named.dimensions.iter().map(dimension).collect(),
            replicated_axes: encode_axes(&named.replicated),
            unreduced_axes: encode_axes(&named.unreduced),
            metadata: Vec::new(),
            manual_axes: encode_axes(&named.manual),
            reduction_op: named.reduction.number(),
        }
    }
}

impl TryFrom<NamedShardingProto> for NamedSharding {
    type Error = Error;

    fn try_from(proto: NamedShardingProto) -> Result<Self> {
        let dimension = |each: DimensionShardingProto| DimensionSharding {
            axes: decode_axes(each.axes),
            open: !each.is_closed,
        };
        Ok(Self {
            mesh: proto.mesh.unwrap_or_default().into(),
            dimensions: proto.dim_shardings.into_iter().map(dimension).collect(),
            replicated: decode_axes(proto.replicated_axes),
            unreduced: decode_axes(proto.unreduced_axes),
            reduction: known(Reduction::from_number, proto.reduction_op, "reduction")?,
            manual: decode_axes(proto.manual_axes),
        })
    }
}

/// Lists go in the oldest field, which every XLA reads.
pub(super) fn encode_groups(groups: &ReplicaGroups, proto: &mut HloInstructionProto) -> Result<()> {
    match groups {
        ReplicaGroups::Iota {
            groups,
            size,
            devices: Devices::Iota { reshape, transpose },
        } => {
            proto.iota_collective_device_list = Some(IotaReplicaGroupListProto {
                num_replica_groups: *groups,
                num_devices_per_group: *size,
                iota_reshape_dims: reshape.clone(),
                iota_transpose_perm: narrow(transpose),
            });
        }
        ReplicaGroups::Mesh { mesh, axes } => {
            let list = MeshAxesReplicaGroupListProto {
                mesh: Some(mesh.into()),
                axes: encode_axes(axes),
            };
            proto.mesh_axes_replica_group_list = Some(list);
        }
        _ => {
            proto.replica_groups = groups
                .to_lists()?
                .into_iter()
                .map(|replica_ids| ReplicaGroup { replica_ids })
                .collect()
        }
    }
    Ok(())
}

pub(super) fn decode_groups(proto: &mut HloInstructionProto) -> Result<ReplicaGroups> {
    let list = proto.collective_device_list.take().unwrap_or_default();
    let groups = if let Some(compact) = proto
        .iota_collective_device_list
        .take()
        .or(list.iota_replica_group_list)
    {
        let devices = iota(compact.iota_reshape_dims, compact.iota_transpose_perm);
        ReplicaGroups::Iota {
            groups: compact.num_replica_groups,
            size: compact.num_devices_per_group,
            devices,
        }
    } else if let Some(named) = proto.mesh_axes_replica_group_list.take() {
        ReplicaGroups::Mesh {
            mesh: named.mesh.unwrap_or_default().into(),
            axes: decode_axes(named.axes),
        }
    } else {
        let old = std::mem::take(&mut proto.replica_groups);
        let listed = if old.is_empty() {
            list.replica_groups
        } else {
            old
        };
        ReplicaGroups::List(listed.into_iter().map(|group| group.replica_ids).collect())
    };
    groups
        .check()
        .map_err(|error| error.context("in its replica groups"))?;
    Ok(groups)
}

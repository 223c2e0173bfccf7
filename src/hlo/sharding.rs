//! How a value is spread over devices.

use std::borrow::Cow;

use super::{Devices, Mesh, MeshAxis, Metadata, Reduction, Shape, Subgroup};
use crate::support::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sharding {
    pub kind: ShardingKind,
    pub metadata: Vec<Metadata>,
    pub group: Option<ShardGroup>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ShardingKind {
    Replicated,
    Manual,
    Unknown,
    Unreduced,
    /// All on one device.
    Maximal(i64),
    Tiled(Tiling),
    Named(Box<NamedSharding>),
    /// One for each leaf of a tuple. Any other kind on a tuple holds for all its leaves.
    Tuple(Vec<Sharding>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    /// Tiles along each dimension of the array, then the size of each subgroup.
    pub dimensions: Vec<i64>,
    /// The device of each tile, in row-major order.
    pub devices: Devices,
    /// `last_tile_dim_replicate` is `[Subgroup::Replicated]`.
    pub subgroups: Vec<Subgroup>,
}

/// A sharding over the axes of a mesh.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamedSharding {
    pub mesh: Mesh,
    /// One for each dimension of the array, or none when no dimension is split.
    pub dimensions: Vec<DimensionSharding>,
    pub replicated: Vec<MeshAxis>,
    pub unreduced: Vec<MeshAxis>,
    pub reduction: Reduction,
    pub manual: Vec<MeshAxis>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DimensionSharding {
    pub axes: Vec<MeshAxis>,
    /// Written `?`: propagation may add axes.
    pub open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ShardGroup {
    As(i64),
    Like(i64),
}

impl From<ShardingKind> for Sharding {
    fn from(kind: ShardingKind) -> Self {
        Self {
            kind,
            metadata: Vec::new(),
            group: None,
        }
    }
}

impl Sharding {
    /// The sharding of a shape's leaf, by its place in pre-order.
    pub fn leaf(&self, index: usize) -> Option<&Sharding> {
        if let ShardingKind::Tuple(leaves) = &self.kind {
            leaves.get(index)
        } else {
            Some(self)
        }
    }

    /// On a tuple, one sharding for each leaf. A tuple without leaves still has one.
    pub fn for_leaves_of(&self, shape: &Shape) -> Cow<'_, Sharding> {
        if !shape.is_tuple() || matches!(self.kind, ShardingKind::Tuple(_)) {
            return Cow::Borrowed(self);
        }
        Cow::Owned(ShardingKind::Tuple(vec![self.clone(); shape.leaves().len().max(1)]).into())
    }

    /// How many devices it spreads a value over, where it says so.
    pub fn device_count(&self) -> Option<i64> {
        match &self.kind {
            ShardingKind::Tiled(tiling) => tiling.devices.count().ok(),
            ShardingKind::Named(named) => named.mesh.device_count().ok(),
            ShardingKind::Tuple(leaves) => leaves.iter().filter_map(Self::device_count).max(),
            _ => None,
        }
    }

    /// Checks that it is well formed in itself, whatever shape it is put on.
    pub fn check(&self) -> Result<()> {
        match &self.kind {
            ShardingKind::Tiled(tiling) if tiling.subgroups.len() > tiling.dimensions.len() => Err(
                Error::input("the sharding has more subgroups than tile dimensions"),
            ),
            ShardingKind::Tiled(tiling) => tiling
                .devices
                .check_fills(tiling.dimensions.iter().copied()),
            ShardingKind::Named(named) => named
                .mesh
                .check_axes(&[named.used_axes(), named.replicated.clone()].concat()),
            ShardingKind::Tuple(leaves) => leaves.iter().try_for_each(Sharding::check),
            _ => Ok(()),
        }
    }

    /// The same sharding with no mesh and no iota: every tiling lists its devices.
    pub fn to_explicit(&self) -> Result<Sharding> {
        self.check()?;
        let kind = match &self.kind {
            ShardingKind::Tiled(tiling) => ShardingKind::Tiled(Tiling {
                devices: Devices::List(tiling.devices.to_list()?),
                ..tiling.clone()
            }),
            ShardingKind::Named(named) => named.to_tiled()?,
            ShardingKind::Tuple(leaves) => ShardingKind::Tuple(
                leaves
                    .iter()
                    .map(Sharding::to_explicit)
                    .collect::<Result<_>>()?,
            ),
            other => other.clone(),
        };
        Ok(Sharding {
            kind,
            metadata: self.metadata.clone(),
            group: self.group,
        })
    }
}

impl Tiling {
    /// Tiles along each dimension of the array, without the subgroups.
    pub fn array_dimensions(&self) -> &[i64] {
        &self.dimensions[..self.dimensions.len().saturating_sub(self.subgroups.len())]
    }
}

impl NamedSharding {
    /// Replicated over all of `mesh`.
    pub fn over(mesh: Mesh) -> Self {
        let none = Vec::new;
        Self {
            mesh,
            dimensions: Vec::new(),
            replicated: none(),
            unreduced: none(),
            reduction: Reduction::Sum,
            manual: none(),
        }
    }

    /// The axes along which devices hold different data, in the order of a tiling's dimensions.
    fn used_axes(&self) -> Vec<MeshAxis> {
        let split = self.dimensions.iter().flat_map(|dimension| &dimension.axes);
        split
            .chain(&self.manual)
            .chain(&self.unreduced)
            .copied()
            .collect()
    }

    fn to_tiled(&self) -> Result<ShardingKind> {
        if let Some(device) = self.mesh.only_device() {
            return Ok(ShardingKind::Maximal(device));
        }
        if self.reduction != Reduction::Sum && !self.unreduced.is_empty() {
            return Err(Error::input(format!(
                "a tiled sharding cannot say `unreduced={}`",
                self.reduction
            )));
        }
        let mesh = &self.mesh;
        let used = self.used_axes();
        let mut dimensions = self
            .dimensions
            .iter()
            .map(|dimension| mesh.size_along(&dimension.axes))
            .collect::<Result<Vec<_>>>()?;
        let is_split = dimensions.iter().any(|&tiles| tiles > 1);
        let (subgroups, sizes): (Vec<_>, Vec<_>) = [
            (Subgroup::Manual, mesh.size_along(&self.manual)?),
            (Subgroup::Unreduced, mesh.size_along(&self.unreduced)?),
            (
                Subgroup::Replicated,
                mesh.device_count()? / mesh.size_along(&used)?,
            ),
        ]
        .into_iter()
        .filter(|&(_, size)| size > 1)
        .unzip();
        dimensions.extend(sizes);
        Ok(match subgroups[..] {
            [] if !is_split && !self.manual.is_empty() => ShardingKind::Manual,
            [] | [Subgroup::Replicated] if !is_split => ShardingKind::Replicated,
            [Subgroup::Manual] if !is_split => ShardingKind::Manual,
            [Subgroup::Unreduced] if !is_split => ShardingKind::Unreduced,
            _ => {
                let devices = Devices::List(mesh.devices_along(&used, true)?);
                ShardingKind::Tiled(Tiling {
                    dimensions,
                    devices,
                    subgroups,
                })
            }
        })
    }
}

//! Orders, meshes and groups of devices, in XLA's compact forms and spelled out.

use super::Module;
use crate::support::error::{Error, Result};

/// No list of devices is spelled out beyond this length.
pub const MOST_DEVICES: i64 = 1 << 22;

/// A sequence of device numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Devices {
    List(Vec<i64>),
    /// `[4,2]T(1,0)`: count from 0, reshape, transpose and flatten.
    Iota {
        reshape: Vec<i64>,
        transpose: Vec<i64>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mesh {
    /// Names and sizes, the major axis first.
    pub axes: Vec<(String, i64)>,
    /// `None` counts from 0. One device and no axes is a maximal mesh.
    pub devices: Option<Devices>,
}

/// An axis of a mesh, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MeshAxis {
    pub index: usize,
    /// The product of the more major parts, and this part's size.
    pub part: Option<(i64, i64)>,
}

/// Which devices take part in a collective together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ReplicaGroups {
    /// No groups at all means one group of everyone.
    List(Vec<Vec<i64>>),
    /// `[groups,size]<=[...]`
    Iota {
        groups: i64,
        size: i64,
        devices: Devices,
    },
    /// Devices that differ only along these axes form a group.
    Mesh { mesh: Mesh, axes: Vec<MeshAxis> },
}

/// The product of sizes that are all positive.
pub(super) fn device_count(sizes: impl IntoIterator<Item = i64>) -> Result<i64> {
    sizes
        .into_iter()
        .try_fold(1_i64, |product, size| match size {
            1.. => product.checked_mul(size),
            _ => None,
        })
        .filter(|&count| count <= MOST_DEVICES)
        .ok_or_else(|| {
            Error::input(format!(
                "the sizes must be positive and cover at most {MOST_DEVICES} devices"
            ))
        })
}

impl Devices {
    /// Checks that it is well formed, without spelling it out.
    pub fn count(&self) -> Result<i64> {
        match self {
            Self::List(devices) => Ok(devices.len() as i64),
            Self::Iota { reshape, transpose } => {
                if !super::is_permutation(transpose, reshape.len()) {
                    return Err(Error::input(format!(
                        "T{transpose:?} is not a permutation of 0..{}",
                        reshape.len()
                    )));
                }
                device_count(reshape.iter().copied())
            }
        }
    }

    pub fn to_list(&self) -> Result<Vec<i64>> {
        self.count()?;
        Ok(match self {
            Self::List(devices) => devices.clone(),
            Self::Iota { reshape, transpose } => {
                let mut strides = vec![1; reshape.len()];
                for axis in (1..reshape.len()).rev() {
                    strides[axis - 1] = strides[axis] * reshape[axis];
                }
                offsets(
                    transpose
                        .iter()
                        .map(|&axis| (reshape[axis as usize], strides[axis as usize])),
                )
            }
        })
    }

    /// Checks that there is one device for each cell of a grid.
    pub fn check_fills(&self, grid: impl IntoIterator<Item = i64>) -> Result<()> {
        match (device_count(grid)?, self.count()?) {
            (needed, found) if needed == found => Ok(()),
            (needed, found) => Err(Error::input(format!(
                "expected {needed} devices, found {found}"
            ))),
        }
    }
}

/// Every position of a walk over `(size, stride)` axes, the last axis fastest.
fn offsets(axes: impl Iterator<Item = (i64, i64)>) -> Vec<i64> {
    axes.filter(|&(size, _)| size > 1)
        .fold(vec![0], |starts, (size, stride)| {
            starts
                .iter()
                .flat_map(|start| (0..size).map(move |step| start + step * stride))
                .collect()
        })
}

impl Mesh {
    /// The one device of a maximal mesh.
    pub fn only_device(&self) -> Option<i64> {
        match &self.devices {
            Some(Devices::List(devices)) if self.axes.is_empty() && devices.len() == 1 => {
                Some(devices[0])
            }
            _ => None,
        }
    }

    pub fn all_axes(&self) -> Vec<MeshAxis> {
        (0..self.axes.len())
            .map(|index| MeshAxis { index, part: None })
            .collect()
    }

    pub fn device_count(&self) -> Result<i64> {
        let sizes = || self.axes.iter().map(|&(_, size)| size);
        self.devices
            .as_ref()
            .map_or(Ok(()), |devices| devices.check_fills(sizes()))?;
        device_count(sizes())
    }

    /// The size of an axis, and its stride in the order of devices.
    fn extent(&self, axis: MeshAxis) -> Result<(i64, i64)> {
        let missing = || Error::input(format!("the mesh has no axis {}", axis.index));
        let (name, whole) = self.axes.get(axis.index).ok_or_else(missing)?;
        let (before, size) = axis.part.unwrap_or((1, *whole));
        let covered = device_count([before, size])?;
        if whole % covered != 0 {
            return Err(Error::input(format!(
                "({before}){size} is not a part of axis '{name}', of size {whole}"
            )));
        }
        Ok((
            size,
            device_count(self.axes[axis.index + 1..].iter().map(|&(_, size)| size))?
                * (whole / covered),
        ))
    }

    /// How many devices lie along these axes together.
    pub fn size_along(&self, axes: &[MeshAxis]) -> Result<i64> {
        self.device_count()?;
        device_count(
            axes.iter()
                .map(|&axis| Ok(self.extent(axis)?.0))
                .collect::<Result<Vec<_>>>()?,
        )
    }

    /// The extents of `axes`, and of all that they leave over, major first.
    fn split(&self, axes: &[MeshAxis]) -> Result<[Vec<(i64, i64)>; 2]> {
        let mut above = self.device_count()?;
        let named = axes
            .iter()
            .map(|&axis| self.extent(axis))
            .collect::<Result<Vec<_>>>()?;
        let mut sorted: Vec<_> = named
            .iter()
            .copied()
            .filter(|&(size, _)| size > 1)
            .collect();
        sorted.sort_by_key(|&(_, stride)| std::cmp::Reverse(stride));
        let mut rest = Vec::new();
        for (size, stride) in sorted.into_iter().chain([(1, 1)]) {
            if above % (size * stride) != 0 {
                return Err(Error::input(
                    "the same mesh axis is used twice, or parts of it overlap",
                ));
            }
            rest.push((above / (size * stride), size * stride));
            above = stride;
        }
        Ok([named, rest])
    }

    /// Checks that the axes exist and do not overlap.
    pub fn check_axes(&self, axes: &[MeshAxis]) -> Result<()> {
        self.split(axes).map(drop)
    }

    /// All devices, with `axes` varying slowest or fastest.
    pub(super) fn devices_along(&self, axes: &[MeshAxis], slowest: bool) -> Result<Vec<i64>> {
        let [named, rest] = self.split(axes)?;
        let (major, minor) = if slowest {
            (named, rest)
        } else {
            (rest, named)
        };
        let positions = offsets(major.into_iter().chain(minor));
        let Some(devices) = &self.devices else {
            return Ok(positions);
        };
        let devices = devices.to_list()?;
        Ok(positions
            .into_iter()
            .map(|position| devices[position as usize])
            .collect())
    }
}

impl ReplicaGroups {
    /// Checks that a compact form is well formed, without spelling it out.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::List(_) => Ok(()),
            Self::Iota {
                groups,
                size,
                devices,
            } => devices.check_fills([*groups, *size]),
            Self::Mesh { mesh, axes } => mesh.check_axes(axes),
        }
    }

    /// How many devices [`ReplicaGroups::to_lists`] would add to what is stored.
    fn unlisted_devices(&self) -> i64 {
        match self {
            Self::List(_) => 0,
            Self::Iota { devices, .. } => devices.count().unwrap_or(0),
            Self::Mesh { mesh, .. } => mesh.device_count().unwrap_or(0),
        }
    }

    /// The groups spelled out. Empty means one group of everyone.
    pub fn to_lists(&self) -> Result<Vec<Vec<i64>>> {
        self.check()?;
        let (devices, size) = match self {
            Self::List(groups) => return Ok(groups.clone()),
            Self::Iota { size, devices, .. } => (devices.to_list()?, *size),
            Self::Mesh { mesh, axes } => (mesh.devices_along(axes, false)?, mesh.size_along(axes)?),
        };
        Ok(devices.chunks(size as usize).map(<[i64]>::to_vec).collect())
    }
}

impl Module {
    /// Refuses to spell out the groups that `is_listed` picks when they would dwarf the module.
    pub fn check_listed_devices(&self, is_listed: impl Fn(&ReplicaGroups) -> bool) -> Result<()> {
        const FOR_EACH_INSTRUCTION: i64 = 4096;
        let allowed = MOST_DEVICES + FOR_EACH_INSTRUCTION * self.instructions().count() as i64;
        let groups = self.instructions().filter_map(|each| each.replica_groups());
        let listed = groups.filter(|groups| is_listed(groups));
        let named: i64 = listed.map(ReplicaGroups::unlisted_devices).sum();
        if named <= allowed {
            return Ok(());
        }
        let message = format!(
            "its replica groups name {named} devices in all, and at most {allowed} can be listed \
             for a module of its size"
        );
        Err(Error::input(message).with_help("give the collectives smaller `replica_groups`"))
    }
}

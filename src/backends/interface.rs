//! How an executable wants its arrays: shards, layouts and memories.

use std::collections::HashSet;
use std::ops::Range;

use prost::Message;
use prost::bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::signature::{Grid, Port, ProgramSignature};
use super::signature_proto::{ShapeView, View};
use crate::hlo::{self, Sharding, ShardingKind, Subgroup};
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interface {
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
}

/// A parameter or a result as each device holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub shard_dims: Vec<usize>,
    pub minor_to_major: Vec<i64>,
    pub in_host_memory: bool,
    /// As HLO prints it; `None` on one partition.
    pub sharding: Option<String>,
    /// Where each partition's shard starts, and `None` for one that holds nothing of it.
    pub corners: Vec<Option<Vec<usize>>>,
    /// An execution consumes it.
    pub is_donated: bool,
}

impl Interface {
    /// Reads the compiler's answer from a serialized `HloModuleProtoWithConfig`.
    pub(super) fn read(optimized: Vec<u8>, signature: &ProgramSignature) -> Result<Self> {
        let unreadable = |why: &dyn std::fmt::Display| {
            Error::environment(format!("cannot read the executable's signature: {why}"))
        };
        let View { module, config } =
            View::decode(Bytes::from(optimized)).map_err(|error| unreadable(&error))?;
        let module = module.unwrap_or_default();
        let layout = config
            .and_then(|config| config.entry_layout)
            .or(module.signature)
            .unwrap_or_default();
        let result = layout.result.unwrap_or_default();
        let results = if result.element_type == hlo::ElementType::Tuple.number() {
            result.elements
        } else {
            vec![result]
        };
        if (layout.parameters.len(), results.len())
            != (signature.parameters.len(), signature.results.len())
        {
            return Err(unreadable(&format!(
                "it takes {} arrays and gives {}",
                layout.parameters.len(),
                results.len()
            )));
        }
        let sharding = |bytes: Option<&Bytes>| {
            bytes
                .map(|bytes| hlo::proto::decode_sharding(bytes)?.to_explicit())
                .transpose()
        };
        let result_sharding = sharding(module.result_sharding.as_ref())?;
        let aliases = module.aliases.unwrap_or_default().entries;
        let donors = module.donors.unwrap_or_default().entries;

        let mut interface = Self {
            parameters: Vec::new(),
            results: Vec::new(),
        };
        for (index, shape) in layout.parameters.iter().enumerate() {
            let is_donated = aliases
                .iter()
                .map(|alias| alias.parameter)
                .chain(donors.iter().map(|donor| donor.parameter))
                .any(|number| number == index as i64);
            let chosen = sharding(module.parameter_shardings.get(index))?;
            let slot = Slot::new(
                shape,
                chosen.as_ref(),
                &signature.parameters[index],
                signature.grid,
            )?;
            interface.parameters.push(Slot { is_donated, ..slot });
        }
        for (index, shape) in results.iter().enumerate() {
            interface.results.push(Slot::new(
                shape,
                result_sharding.as_ref().and_then(|all| all.leaf(index)),
                &signature.results[index],
                signature.grid,
            )?);
        }
        Ok(interface)
    }

    /// Whole, row-major arrays on one device: what a compiler that tells nothing is taken to want.
    pub fn plain(signature: &ProgramSignature) -> Self {
        let slot = |port: &Port| Slot {
            shard_dims: port.dims.clone(),
            minor_to_major: (0..port.dims.len() as i64).rev().collect(),
            in_host_memory: false,
            sharding: None,
            corners: vec![Some(vec![0; port.dims.len()])],
            is_donated: false,
        };
        Self {
            parameters: signature.parameters.iter().map(slot).collect(),
            results: signature.results.iter().map(slot).collect(),
        }
    }
}

impl Slot {
    fn new(shape: &ShapeView, chosen: Option<&Sharding>, port: &Port, grid: Grid) -> Result<Self> {
        const HOST_MEMORY_SPACE: i64 = 5;
        let shard_dims: Vec<usize> = shape.dims.iter().map(|&size| size as usize).collect();
        let stated = port
            .whole_sharding
            .as_deref()
            .map(hlo::text::parse_sharding)
            .transpose()?;
        let is_split = grid.partitions > 1 && !grid.is_per_partition;
        let sharding = stated.as_ref().or(if is_split { chosen } else { None });
        let origin = Some(vec![0; shard_dims.len()]);
        let corners = match sharding.map(|sharding| &sharding.kind) {
            None | Some(ShardingKind::Replicated) => vec![origin; grid.partitions],
            Some(ShardingKind::Maximal(owner)) => (0..grid.partitions as i64)
                .map(|device| {
                    if device == *owner {
                        origin.clone()
                    } else {
                        None
                    }
                })
                .collect(),
            Some(ShardingKind::Tiled(tiling))
                if tiling
                    .subgroups
                    .iter()
                    .all(|&kind| kind == Subgroup::Replicated) =>
            {
                let mut corners = vec![None; grid.partitions];
                for (mut tile, device) in tiling.devices.to_list()?.into_iter().enumerate() {
                    let mut corner = vec![0; tiling.dimensions.len()];
                    for (axis, &tiles) in tiling.dimensions.iter().enumerate().rev() {
                        corner[axis] = tile % tiles as usize * shard_dims.get(axis).unwrap_or(&0);
                        tile /= tiles as usize;
                    }
                    corner.truncate(shard_dims.len());
                    corners
                        .get_mut(device as usize)
                        .into_iter()
                        .for_each(|slot| *slot = Some(corner.clone()));
                }
                corners
            }
            Some(_) => {
                let text = sharding.map(Sharding::to_string).unwrap_or_default();
                return Err(Error::input(format!(
                    "an array with the sharding {text} is not a part of a whole array"
                ))
                .with_help(
                    "give the entry's parameters and results tiled or replicated shardings",
                ));
            }
        };
        let layout = shape.layout.as_ref();
        Ok(Self {
            minor_to_major: layout.map_or((0..shard_dims.len() as i64).rev().collect(), |layout| {
                layout.minor_to_major.clone()
            }),
            in_host_memory: layout.is_some_and(|layout| layout.memory_space == HOST_MEMORY_SPACE),
            sharding: sharding.map(Sharding::to_string),
            shard_dims,
            corners,
            is_donated: false,
        })
    }

    pub fn is_row_major(&self) -> bool {
        self.minor_to_major.is_sorted_by(|a, b| a > b)
    }

    pub fn memory_kind(&self) -> &'static str {
        if self.in_host_memory {
            "pinned_host"
        } else {
            "device"
        }
    }

    /// Whether a result's buffers can be this parameter's as they are.
    pub(super) fn can_take(&self, result: &Slot) -> bool {
        *self
            == Self {
                is_donated: self.is_donated,
                sharding: self.sharding.clone(),
                ..result.clone()
            }
    }

    /// A shard for each of some `devices`. No other part of the array is read.
    pub(super) fn split(
        &self,
        whole: &Tensor,
        port: &Port,
        grid: Grid,
        devices: Range<usize>,
    ) -> Result<Vec<Tensor>> {
        if port.is_token() || grid.devices() == 1 {
            return Ok(vec![whole.clone(); devices.len()]);
        }
        let grid = port.grid(grid);
        let programs: usize = grid.leading_axes().iter().product();
        let parts = whole
            .reinterpret(port.element, &[&[programs], &port.dims[..]].concat())?
            .unstack()?;
        if grid.is_per_partition {
            return Ok(parts[devices].to_vec());
        }
        let origin = vec![0; port.dims.len()];
        let shard = |device: usize| {
            let corner = self.corners[device % grid.partitions]
                .as_ref()
                .unwrap_or(&origin);
            parts[device / grid.partitions].slice(corner, &self.shard_dims)
        };
        devices.map(shard).collect()
    }

    /// The partitions whose shards make up the array, with their corners. Copies of a shard are
    /// left out.
    fn distinct_shards(&self, port: &Port, grid: Grid) -> Vec<(usize, &[usize])> {
        let mut seen = HashSet::new();
        let held = self
            .corners
            .iter()
            .enumerate()
            .filter_map(|(partition, corner)| Some((partition, corner.as_deref()?)));
        held.filter(|&(_, corner)| port.grid(grid).is_per_partition || seen.insert(corner))
            .collect()
    }

    /// The devices that [`Slot::join`] fetches from.
    pub(super) fn joined_devices(&self, port: &Port, grid: Grid) -> impl Iterator<Item = usize> {
        let partitions: HashSet<usize> = self
            .distinct_shards(port, grid)
            .iter()
            .map(|&(partition, _)| partition)
            .collect();
        (0..grid.devices()).filter(move |device| partitions.contains(&(device % grid.partitions)))
    }

    /// The whole array, from the shards that `fetch` gives by device.
    pub(super) fn join(
        &self,
        port: &Port,
        grid: Grid,
        mut fetch: impl FnMut(usize) -> Result<Tensor>,
    ) -> Result<Tensor> {
        if grid.devices() == 1 {
            return fetch(0);
        }
        let distinct = self.distinct_shards(port, grid);
        let mut of_replica = |replica: usize| {
            let fetched = distinct
                .iter()
                .map(|(partition, _)| fetch(replica * grid.partitions + partition));
            let shards: Vec<Tensor> = fetched.collect::<Result<_>>()?;
            let corners = distinct.iter().map(|(_, corner)| corner.to_vec());
            match &shards[..] {
                _ if port.grid(grid).is_per_partition => Tensor::stack(&shards),
                [only] => Ok(only.clone()),
                _ => Tensor::assemble(port.element, &port.dims, corners.zip(&shards)),
            }
        };
        if grid.replicas == 1 {
            return of_replica(0);
        }
        Tensor::stack(
            &(0..grid.replicas)
                .map(of_replica)
                .collect::<Result<Vec<_>>>()?,
        )
    }
}

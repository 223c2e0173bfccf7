//! Lets one partition's program take and give whole arrays, where shardings tell how they are
//! split.

use std::path::Path;

use super::DumpOrigin;
use crate::backends::{Port, ProgramSignature};
use crate::formats::{self, dump::Stage};
use crate::hlo::{Module, Sharding, ShardingKind, Subgroup};
use crate::source::Source;
use crate::worker;

/// The shardings of the whole arrays, where they are known.
struct Shardings {
    parameters: Vec<Option<Sharding>>,
    results: Vec<Option<Sharding>>,
}

/// Arrays are whole when the user gives one without the leading axis of partitions.
pub(super) fn adopt(
    module: &Module,
    origin: &DumpOrigin,
    given: &[Option<Vec<usize>>],
    signature: &mut ProgramSignature,
) {
    let partitions = signature.grid.partitions;
    let replica_axes = usize::from(signature.grid.replicas > 1);
    let given: Vec<Option<&[usize]>> = given
        .iter()
        .map(|dims| dims.as_deref()?.get(replica_axes..))
        .collect();
    let is_whole =
        |port: &Port, dims: Option<&[usize]>| dims.map(|dims| dims.len() == port.dims.len());
    if !signature
        .parameters
        .iter()
        .zip(&given)
        .any(|(port, &dims)| is_whole(port, dims) == Some(true))
    {
        return worker::note(format!(
            "note: the module is partitioned already, so its arrays have a leading axis of \
             {partitions} partitions"
        ));
    }
    let known = Shardings::find(module, origin, signature);
    for ((port, &dims), sharding) in signature
        .parameters
        .iter_mut()
        .zip(&given)
        .zip(known.parameters)
    {
        // One array of a shard's size can only be meant for every partition.
        let replicated = (dims == Some(&port.dims)).then(|| ShardingKind::Replicated.into());
        if let Some(sharding) = sharding.or(replicated)
            && is_whole(port, dims) != Some(false)
        {
            make_whole(port, &sharding, dims);
        }
    }
    for (port, sharding) in signature.results.iter_mut().zip(known.results) {
        sharding.inspect(|sharding| make_whole(port, sharding, None));
    }
    let ports = signature.parameters.iter().chain(&signature.results);
    let stacked = ports.filter(|port| port.whole_sharding.is_none() && !port.is_token());
    let stacked: Vec<String> = stacked.map(|port| format!("`{}`", port.names())).collect();
    if !stacked.is_empty() {
        let stacked = crate::support::error::clip(&stacked.join(", "), 200);
        worker::note(format!(
            "note: the module is partitioned already, and a leading axis of {partitions} \
             partitions stays on {stacked}"
        ));
    }
}

/// The last shard on an axis may be padded, so only `given` can tell an uneven size.
fn make_whole(port: &mut Port, sharding: &Sharding, given: Option<&[usize]>) {
    let tiles: Vec<usize> = match &sharding.kind {
        ShardingKind::Replicated => vec![1; port.dims.len()],
        ShardingKind::Tiled(tiling)
            if tiling
                .subgroups
                .iter()
                .all(|&kind| kind == Subgroup::Replicated) =>
        {
            tiling
                .dimensions
                .iter()
                .take(port.dims.len())
                .map(|&count| count as usize)
                .collect()
        }
        _ => return,
    };
    let fits = |dims: &&[usize]| {
        dims.iter()
            .zip(&tiles)
            .map(|(size, &count)| size.div_ceil(count))
            .eq(port.dims.clone())
    };
    let even = port
        .dims
        .iter()
        .zip(&tiles)
        .map(|(size, count)| size * count)
        .collect();
    port.dims = given.filter(fits).map_or(even, <[usize]>::to_vec);
    port.whole_sharding = Some(sharding.to_string());
}

impl Shardings {
    /// Text dumps leave them out, so the proto beside one and the module before partitioning are
    /// asked too.
    fn find(module: &Module, origin: &DumpOrigin, signature: &ProgramSignature) -> Self {
        let mut known = Self {
            parameters: vec![None; signature.parameters.len()],
            results: vec![None; signature.results.len()],
        };
        known.learn(module);
        let Some((dump, stage)) = origin else {
            return known;
        };
        let read = |path: &Path| formats::read_hlo(&Source::read(path).ok()?).ok();
        let others = [
            dump.proto(Stage::Optimized),
            dump.proto(*stage),
            dump.file(Stage::Before),
        ];
        for other in others.into_iter().flatten() {
            if known
                .parameters
                .iter()
                .chain(&known.results)
                .any(Option::is_none)
            {
                read(other).inspect(|other| known.learn(other));
            }
        }
        known
    }

    fn learn(&mut self, module: &Module) {
        let entry = module.entry();
        let header = &module.header;
        let explicit = |sharding: Option<&Sharding>| sharding?.to_explicit().ok();
        for ((index, id), known) in entry
            .parameters()
            .into_iter()
            .enumerate()
            .zip(&mut self.parameters)
        {
            let stated = header
                .spmd_parameter_shardings
                .get(index)
                .or(entry[id].sharding());
            *known = known.take().or(explicit(stated));
        }
        let of_root = header
            .spmd_output_sharding
            .as_ref()
            .or(entry[entry.root()].sharding());
        for (index, known) in self.results.iter_mut().enumerate() {
            *known = known
                .take()
                .or(explicit(of_root.and_then(|all| all.leaf(index))));
        }
    }
}

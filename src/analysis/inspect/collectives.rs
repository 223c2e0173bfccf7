//! Each collective of a module: how much it moves, between which devices, and why it is there.

use serde::Serialize;

use super::cost::Costs;
use super::groups::{device_count, first_group, members_of_group};
use crate::analysis::origin::{Origins, Provenance};
use crate::hlo::{Instruction, Mesh, Module, ReplicaGroups, shardy};

/// JAX's primitives that ask for a collective. The partitioner's own carry the name of another op.
const WRITTEN: [&str; 11] = [
    "psum",
    "pmax",
    "pmin",
    "ppermute",
    "psend",
    "precv",
    "pbroadcast",
    "all_gather",
    "all_to_all",
    "reduce_scatter",
    "ragged_all_to_all",
];

#[derive(Serialize)]
pub struct CollectiveInstruction {
    pub instruction: String,
    /// Without `-start`.
    pub opcode: String,
    pub shape: String,
    /// What one device puts in, for one execution.
    pub bytes: u64,
    pub group_size: i64,
    /// The devices of its first group; empty when that is everyone, or too many to list.
    pub first_group: Vec<i64>,
    /// The axes of the mesh along which a group lies, if the mesh is known.
    pub mesh_axes: Option<Vec<String>>,
    pub executions: u64,
    /// Whether the partitioner inserted it; `None` without metadata.
    pub inserted: Option<bool>,
    #[serde(flatten)]
    pub provenance: Provenance,
}

/// The meshes that a module's shardings name. Partitioning leaves few, so a dump's first stage may
/// add its own.
pub fn meshes(module: &Module) -> Vec<Mesh> {
    let shardings = module.instructions().filter_map(Instruction::sharding);
    let named = shardings
        .flat_map(shardy::named_leaves)
        .map(|named| &named.mesh);
    let mut meshes: Vec<Mesh> = named
        .collect::<rustc_hash::FxHashSet<_>>()
        .into_iter()
        .cloned()
        .collect();
    meshes.sort_by(|a, b| a.axes.cmp(&b.axes));
    // As Shardy passes them: `{mesh = #sdy.mesh<["x"=2, "y"=4]>}`
    let passed = module
        .header
        .frontend_attributes
        .get("xla.sdy.meshes")
        .map_or("", |text| text);
    for mesh in passed
        .split("#sdy.mesh<[")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once("]>")?.0))
    {
        let axis = |axis: &str| {
            let (name, size) = axis.rsplit_once('=')?;
            Some((
                name.trim_matches([' ', '"', '\\']).to_owned(),
                size.parse().ok()?,
            ))
        };
        let axes: Option<Vec<_>> = mesh.split(',').map(axis).collect();
        meshes.extend(axes.map(|axes| Mesh {
            axes,
            devices: None,
        }));
    }
    meshes
}

/// The most bytes over all executions first.
pub fn collective_instructions(module: &Module, meshes: &[Mesh]) -> Vec<CollectiveInstruction> {
    const MOST_LISTED: usize = 64;
    let executions = Costs::of(module).executions();
    let origins = Origins::new(module);
    let devices = device_count(module);
    let mut rows = Vec::new();
    for (id, computation) in module.computations() {
        for (instruction_id, instruction) in computation
            .instructions()
            .filter(|(_, each)| each.opcode.is_collective())
        {
            let group_size = members_of_group(module, instruction);
            let group = first_group(module, instruction);
            let primitive = instruction
                .metadata()
                .and_then(|metadata| metadata.op_name.rsplit(['/', ':']).next());
            let operands = instruction
                .operands
                .iter()
                .map(|&id| &computation[id].shape);
            rows.push(CollectiveInstruction {
                instruction: instruction.name().to_owned(),
                opcode: instruction
                    .opcode_name()
                    .trim_end_matches("-start")
                    .to_owned(),
                shape: operands
                    .clone()
                    .next()
                    .map(|shape| shape.with_layout(None).to_string())
                    .unwrap_or_default(),
                bytes: operands
                    .map(|shape| shape.byte_size())
                    .fold(0, u64::saturating_add),
                group_size,
                mesh_axes: group
                    .as_ref()
                    .and_then(|group| mesh_axes(instruction, group, meshes, devices)),
                first_group: group
                    .filter(|group| group.len() <= MOST_LISTED)
                    .unwrap_or_default(),
                executions: executions[id.index()],
                inserted: primitive
                    .filter(|name| !name.is_empty())
                    .map(|name| !WRITTEN.iter().any(|written| name.starts_with(written))),
                provenance: origins.of(id, instruction_id),
            });
        }
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.bytes.saturating_mul(row.executions)));
    rows
}

/// The user's meshes come first, since the partitioner calls its axes `axis_0` and so on.
fn mesh_axes(
    instruction: &Instruction,
    group: &[i64],
    meshes: &[Mesh],
    devices: i64,
) -> Option<Vec<String>> {
    let own = match instruction.replica_groups() {
        Some(ReplicaGroups::Mesh { mesh, .. }) => Some(mesh),
        _ => None,
    };
    let mesh = meshes
        .iter()
        .chain(own)
        .find(|mesh| mesh.device_count().is_ok_and(|count| count == devices))?;
    let order = mesh
        .devices
        .as_ref()
        .map(|order| order.to_list())
        .transpose()
        .ok()?;
    let position = |device: &i64| match &order {
        Some(order) => order
            .iter()
            .position(|each| each == device)
            .map(|at| at as i64),
        None => Some(*device),
    };
    let positions: Vec<i64> = group.iter().map(position).collect::<Option<_>>()?;
    let mut stride = devices;
    let varies = |(name, size): &(String, i64)| {
        stride /= size;
        let mut coordinates = positions.iter().map(|position| position / stride % size);
        let differ = coordinates
            .next()
            .is_none_or(|first| coordinates.any(|other| other != first));
        (*size > 1 && differ).then(|| name.clone())
    };
    Some(mesh.axes.iter().filter_map(varies).collect())
}

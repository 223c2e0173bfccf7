//! Each collective of a module: how much it moves, between which devices, and why it is there.

use serde::Serialize;

use super::cost::Costs;
use super::groups::{device_count, first_group, members_of_group};
use super::meshes::mesh_axes;
use super::resharding::{Across, Reshardings, Tensor};
use crate::analysis::origin::{Origins, Provenance, is_backward};
use crate::hlo::{Mesh, Module};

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
    /// `forward` or `backward`; `None` outside of a gradient's two passes.
    pub pass: Option<&'static str>,
    pub tensors: Vec<Tensor>,
    pub reason: String,
    #[serde(flatten)]
    pub provenance: Provenance,
}

/// The most bytes over all executions first. `propagated` is the module just before partitioning.
pub fn collective_instructions(
    module: &Module,
    meshes: &[Mesh],
    propagated: Option<&Module>,
) -> Vec<CollectiveInstruction> {
    const MOST_LISTED: usize = 64;
    let executions = Costs::of(module).executions();
    let origins = Origins::new(module);
    let devices = device_count(module);
    let mesh = meshes
        .iter()
        .find(|mesh| mesh.device_count().is_ok_and(|count| count == devices));
    let reshardings = Reshardings::new(&origins, mesh, propagated);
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
            let axes =
                (group.as_ref()).and_then(|group| mesh_axes(instruction, group, meshes, devices));
            let across = Across {
                axes: whole_axes(mesh, axes.as_deref(), group_size),
                size: group_size,
            };
            let (tensors, reason) = reshardings.explain(id, instruction, &across);
            let written =
                primitive.filter(|name| WRITTEN.iter().any(|written| name.starts_with(written)));
            let site = origins.site(id, instruction_id);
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
                mesh_axes: axes,
                first_group: group
                    .filter(|group| group.len() <= MOST_LISTED)
                    .unwrap_or_default(),
                executions: executions[id.index()],
                inserted: primitive
                    .filter(|name| !name.is_empty())
                    .map(|_| written.is_none()),
                pass: match &site.op_name {
                    name if is_backward(name) => Some("backward"),
                    name => name.contains("jvp(").then_some("forward"),
                },
                tensors,
                reason: written.map_or(reason, |name| {
                    format!("the program asks for it, with {name}")
                }),
                provenance: site.provenance(),
            });
        }
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.bytes.saturating_mul(row.executions)));
    rows
}

/// Empty unless they are the mesh's, and a group spans all of them.
fn whole_axes<'a>(
    mesh: Option<&Mesh>,
    axes: Option<&'a [String]>,
    group_size: i64,
) -> &'a [String] {
    let axes = axes.unwrap_or_default();
    let named = mesh
        .into_iter()
        .flat_map(|mesh| &mesh.axes)
        .filter(|(name, _)| axes.contains(name));
    if named.map(|(_, size)| size).product::<i64>() == group_size {
        axes
    } else {
        &[]
    }
}

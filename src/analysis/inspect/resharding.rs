//! Which tensor a collective moves, its sharding before and after, and why it must.
//!
//! A partitioned module keeps only its arguments' shardings. All others come from the module just
//! before partitioning, where an op is found again by its name, its line and the size of its shards.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::meshes::PartitionSpec;
use crate::analysis::lineage::lineage;
use crate::analysis::origin::Origins;
use crate::hlo::{CompId, InstrId, Instruction, Mesh, Module, Opcode};

#[derive(Serialize)]
pub struct Tensor {
    /// JAX's name for an argument, else the scope and the op that computed it.
    pub name: String,
    /// Of one device's part.
    pub shape: String,
    pub sharding_before: String,
    pub sharding_after: String,
}

/// The devices that a collective joins.
pub(super) struct Across<'a> {
    /// Empty unless the group is made of whole axes of the user's mesh.
    pub axes: &'a [String],
    pub size: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Movement {
    Gather,
    Reduce,
    ReduceAndScatter,
    Exchange,
    Permute,
}

/// An op's name and line.
type Label<'m> = (&'m str, Option<(&'m str, i32)>);

pub(super) struct Reshardings<'m> {
    origins: &'m Origins<'m>,
    mesh: Option<&'m Mesh>,
    /// The distinct shardings of the ops before partitioning, each with the elements of one shard.
    propagated: FxHashMap<Label<'m>, Vec<(PartitionSpec, u64)>>,
}

fn label<'m>(module: &'m Module, instruction: &'m Instruction) -> Option<Label<'m>> {
    let metadata = instruction.metadata()?;
    Some((
        &metadata.op_name,
        module.header.stack_frames.source_of(metadata),
    ))
}

fn movement(collective: &Instruction) -> Movement {
    match collective.opcode {
        Opcode::AllGather | Opcode::AllGatherStart => Movement::Gather,
        Opcode::AllReduce | Opcode::AllReduceStart => Movement::Reduce,
        Opcode::ReduceScatter => Movement::ReduceAndScatter,
        Opcode::AllToAll | Opcode::RaggedAllToAll => Movement::Exchange,
        _ => Movement::Permute,
    }
}

impl std::fmt::Display for Across<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.axes {
            [] => write!(out, "{} devices", self.size),
            axes => write!(out, "'{}'", axes.join("' and '")),
        }
    }
}

impl<'m> Reshardings<'m> {
    pub fn new(
        origins: &'m Origins<'m>,
        mesh: Option<&'m Mesh>,
        propagated: Option<&'m Module>,
    ) -> Self {
        let mut found: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut specs = FxHashMap::default();
        if let Some((module, mesh)) = propagated.zip(mesh) {
            for instruction in module.instructions().filter(|each| each.shape.is_array()) {
                if let Some((label, sharding)) =
                    label(module, instruction).zip(instruction.sharding())
                    && let Some(spec) = specs
                        .entry(sharding)
                        .or_insert_with(|| PartitionSpec::of(sharding, mesh))
                {
                    let entry = (
                        spec.clone(),
                        instruction.shape.element_count() / spec.shards(mesh),
                    );
                    let known = found.entry(label).or_default();
                    if !known.contains(&entry) {
                        known.push(entry);
                    }
                }
            }
        }
        Self {
            origins,
            mesh,
            propagated: found,
        }
    }

    /// One for each array that it moves, and the reason for the first.
    pub fn explain(
        &self,
        host: CompId,
        collective: &Instruction,
        across: &Across<'_>,
    ) -> (Vec<Tensor>, String) {
        let module = self.origins.module;
        let movement = movement(collective);
        let packed = self.packed(host, collective);
        let is_packed = packed.is_some();
        let arrays = packed
            .unwrap_or_else(|| Vec::from_iter(collective.operands.iter().map(|&id| (host, id))));
        let mut first_maker = None;
        let tensor = |(host, operand): (CompId, InstrId)| {
            let holders = lineage(self.origins, host, operand);
            let (computation, id) = holders[holders.len() - 1];
            let maker = &module[computation][id];
            first_maker.get_or_insert(maker);
            let holders: Vec<_> = holders
                .iter()
                .map(|&(computation, id)| &module[computation][id])
                .collect();
            let shape = match &module[host][operand].shape {
                flat if is_packed
                    && flat.element_count() == maker.shape.element_count()
                    && maker.shape.is_array() =>
                {
                    &maker.shape
                }
                shape => shape,
            };
            let spec = self.spec(collective, &holders, shape.element_count(), across);
            let [sharding_before, sharding_after] = shardings(movement, spec, across);
            let own_name = maker.metadata().map(|metadata| &metadata.op_name);
            let name = match own_name {
                Some(name)
                    if maker.opcode == Opcode::Parameter && computation == module.entry_id() =>
                {
                    name.clone()
                }
                _ => without_transformations(&self.origins.site(computation, id).op_name),
            };
            Tensor {
                name: if name.is_empty() {
                    maker.name().to_owned()
                } else {
                    name
                },
                shape: shape.with_layout(None).to_string(),
                sharding_before,
                sharding_after,
            }
        };
        let tensors = arrays.into_iter().map(tensor).collect();
        (tensors, reason(movement, first_maker, across))
    }

    /// XLA's GPU passes flatten the arrays of a combined all-reduce, and concatenate them into one.
    fn packed(&self, host: CompId, collective: &Instruction) -> Option<Vec<(CompId, InstrId)>> {
        let (Movement::Reduce, &[only]) = (movement(collective), &collective.operands[..]) else {
            return None;
        };
        let (computation, id) = lineage(self.origins, host, only).pop()?;
        let maker = &self.origins.module[computation][id];
        let is_users = (maker.metadata()).is_some_and(|own| own.op_name.ends_with("concatenate"));
        (maker.opcode == Opcode::Concatenate && !is_users)
            .then(|| Vec::from_iter(maker.operands.iter().map(|&id| (computation, id))))
    }

    /// The sharding before the collective. For partial results, that of the op, which holds after it.
    fn spec(
        &self,
        collective: &Instruction,
        holders: &[&Instruction],
        elements: u64,
        across: &Across<'_>,
    ) -> Option<PartitionSpec> {
        if across.axes.is_empty() {
            return None;
        }
        let is_reduction = matches!(
            movement(collective),
            Movement::Reduce | Movement::ReduceAndScatter
        );
        let matches = |(spec, shard): &&(PartitionSpec, u64)| match (
            is_reduction,
            spec.splits_along(across.axes),
        ) {
            (true, true) => shard.saturating_mul(across.size as u64) == elements,
            (false, false) => false,
            _ => *shard == elements,
        };
        // An earlier collective has changed the sharding of all that comes before it.
        let unmoved = holders
            .iter()
            .take_while(|holder| !holder.opcode.is_collective());
        std::iter::once(&collective)
            .chain(unmoved)
            .find_map(|&holder| {
                let known = self.propagated.get(&label(self.origins.module, holder)?);
                let mut candidates = known.into_iter().flatten().filter(matches);
                match (candidates.next(), candidates.next()) {
                    (Some((only, _)), None) => Some(only.clone()),
                    _ if holder.opcode == Opcode::Parameter && !is_reduction => {
                        PartitionSpec::of(holder.sharding()?, self.mesh?)
                            .filter(|spec| spec.splits_along(across.axes))
                    }
                    _ => None,
                }
            })
    }
}

/// Where the whole sharding is not known, the part of it that changes.
fn shardings(movement: Movement, spec: Option<PartitionSpec>, across: &Across<'_>) -> [String; 2] {
    let [split, whole, partial] =
        ["split", "replicated", "partial"].map(|state| format!("{state} over {across}"));
    let known = spec.map(|spec| (spec.to_string(), spec.without(across.axes).to_string()));
    match (movement, known) {
        (Movement::Gather, Some((spec, without))) => [spec, without],
        (Movement::Gather, None) => [split, whole],
        (Movement::Reduce, Some((_, without))) => [format!("{without}, {partial}"), without],
        (Movement::Reduce, None) => [partial, whole],
        (Movement::ReduceAndScatter, Some((spec, without))) if spec != without => {
            [format!("{without}, {partial}"), spec]
        }
        (Movement::ReduceAndScatter, _) => [partial, split],
        (Movement::Exchange, _) => [split.clone(), split + " along another dimension"],
        (Movement::Permute, _) => [
            "split".to_owned(),
            "split, in another order of devices".to_owned(),
        ],
    }
}

fn reason(movement: Movement, maker: Option<&Instruction>, across: &Across<'_>) -> String {
    let is_product = |maker: &Instruction| {
        // XLA may end a product with a reduction, named after it or after the transpose of its result.
        let primitive = (maker.metadata()).and_then(|own| own.op_name.rsplit('/').next());
        let ends_a_product = maker.opcode == Opcode::Reduce
            && matches!(
                primitive,
                Some("dot_general" | "conv_general_dilated" | "transpose")
            );
        ends_a_product
            || matches!(maker.opcode, Opcode::Dot | Opcode::Convolution)
            || ["__cublas$", "__cudnn$conv"]
                .iter()
                .any(|start| maker.custom_call_target().starts_with(start))
    };
    let partial = match maker {
        Some(maker) if is_product(maker) => {
            format!("a product contracts a dimension that is split over {across}")
        }
        Some(maker) if maker.opcode == Opcode::Reduce => {
            format!("a reduction runs along a dimension that is split over {across}")
        }
        _ => format!("the result is computed from arrays that are split over {across}"),
    } + ", so each device has only a partial result";
    match movement {
        Movement::Gather => {
            format!("the tensor is split over {across}, and what uses it needs it whole")
        }
        Movement::Reduce => partial,
        Movement::ReduceAndScatter => partial + "; each keeps one shard of the total",
        Movement::Exchange => {
            format!("what uses the tensor needs another of its dimensions split over {across}")
        }
        Movement::Permute => {
            "what uses the tensor needs its shards, or their edges, on other devices".to_owned()
        }
    }
}

/// `jit(step)/jvp(Net)/while/body/checkpoint/mlp/dot_general` is `Net/mlp/dot_general`.
fn without_transformations(op_name: &str) -> String {
    const STRUCTURE: [&str; 6] = [
        "",
        "while",
        "body",
        "checkpoint",
        "rematted_computation",
        "closed_call",
    ];
    let parts = op_name.split(';').next().unwrap_or_default().split('/');
    let scopes = parts.filter(|part| !part.contains("jit(")).map(|part| {
        part.rsplit('(')
            .next()
            .unwrap_or(part)
            .trim_end_matches(')')
    });
    Vec::from_iter(scopes.filter(|scope| !STRUCTURE.contains(scope))).join("/")
}

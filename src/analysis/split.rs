//! Cuts a module into all its fusions or scopes, each a module that runs by itself.

use std::collections::HashMap;

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::inspect::{Cost, Costs};
use super::origin::Origins;
use super::structure::fingerprint;
use super::subgraph::listed_subgraph;
use crate::hlo::{Attr, CompId, Computation, InstrId, Module, Opcode};
use crate::support::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Split {
    /// Each fusion of an optimized module.
    Fusion,
    /// The instructions of each named scope, without those of the scopes inside it.
    Scope,
}

/// The field names are those of `parts.json`.
#[derive(Serialize)]
pub struct Part {
    #[serde(skip)]
    pub module: Module,
    /// How many places of the module are this part.
    pub count: usize,
    /// How often they run in all. A loop of unknown length counts once.
    pub executions: u64,
    /// Of one execution.
    #[serde(flatten)]
    pub cost: Cost,
    /// Those places.
    pub names: Vec<String>,
}

/// In the order of their first places.
pub fn split(module: &Module, by: Split) -> Result<Vec<Part>> {
    let mut module = module.clone();
    if by == Split::Scope {
        crate::passes::inline(&mut module)?;
    }
    let costs = Costs::of(&module);
    let mut parts: Vec<Part> = Vec::new();
    let mut positions = HashMap::new();
    let origins = Origins::new(&module);
    for id in entered(&module) {
        let groups = match by {
            Split::Fusion => fusions(&module[id]),
            Split::Scope => scopes(&origins, id),
        };
        let computation = &module[id];
        let users = computation.users();
        let mut ranks = vec![0; computation.id_limit()];
        for (rank, at) in computation.post_order().into_iter().enumerate() {
            ranks[at.index()] = rank;
        }
        for (name, members) in groups {
            let mut known = with_constants(computation, &members);
            let leaves = |at: &InstrId| {
                *at == computation.root()
                    || users[*at].is_empty()
                    || users[*at].iter().any(|user| !known.contains(user))
            };
            let results: Vec<InstrId> = members.iter().copied().filter(leaves).collect();
            let mut kept = Vec::from_iter(known.iter().copied());
            kept.sort_by_key(|at| ranks[at.index()]);
            // In the order of their first uses, so that equal parts get equal parameters.
            let operands = kept.iter().flat_map(|&at| &computation[at].operands);
            let inputs = operands.copied().filter(|&at| known.insert(at)).collect();
            let part = standing_alone(listed_subgraph(&module, id, inputs, &kept, &results).0);
            let position = *positions.entry(fingerprint(&part)).or_insert(parts.len());
            if position == parts.len() {
                parts.push(Part {
                    cost: Costs::of(&part).total(),
                    module: part,
                    count: 0,
                    executions: 0,
                    names: Vec::new(),
                });
            }
            let part = &mut parts[position];
            part.count += 1;
            part.executions = part.executions.saturating_add(costs.runs(id));
            part.names.push(name);
        }
    }
    match by {
        _ if !parts.is_empty() => Ok(parts),
        Split::Fusion => Err(Error::input("the module has no fusion").with_help(
            "split what `xlatool compile --emit optimized-hlo` or `opt --passes xla:fusion` writes",
        )),
        Split::Scope => Err(Error::input("no instruction lies in a named scope")
            .with_help("StableHLO has scopes only with debug_info=True")),
    }
}

fn is_control_flow(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, AsyncStart | Call | Conditional | While)
}

/// The entry, and what control flow can reach from it.
fn entered(module: &Module) -> Vec<CompId> {
    let mut is_entered = vec![false; module.id_limit()];
    is_entered[module.entry_id().index()] = true;
    let mut order = module.post_order_from([module.entry_id()]);
    order.reverse();
    order.retain(|id| {
        if !is_entered[id.index()] {
            return false;
        }
        let instructions = module[*id].instructions().map(|(_, each)| each);
        for instruction in instructions.filter(|each| is_control_flow(each.opcode)) {
            (instruction.callees()).for_each(|callee| is_entered[callee.index()] = true);
        }
        true
    });
    order
}

fn fusions(computation: &Computation) -> Vec<(String, Vec<InstrId>)> {
    let instructions = computation.instructions();
    let fusions = instructions.filter(|(_, each)| each.opcode == Opcode::Fusion);
    fusions
        .map(|(id, each)| (each.name().to_owned(), vec![id]))
        .collect()
}

/// A loop is no member of a scope, since its body is split by itself.
fn scopes(origins: &Origins<'_>, owner: CompId) -> Vec<(String, Vec<InstrId>)> {
    use Opcode::*;
    let computation = &origins.module[owner];
    let mut groups: Vec<(String, Vec<InstrId>)> = Vec::new();
    let mut positions = HashMap::new();
    for id in computation.post_order() {
        let opcode = computation[id].opcode;
        let is_plumbing = matches!(
            opcode,
            Parameter | Tuple | GetTupleElement | AsyncDone | AsyncUpdate
        );
        if is_plumbing || is_control_flow(opcode) || is_constant(computation, id) {
            continue;
        }
        let Some(scope) = origins.of(owner, id).scope else {
            continue;
        };
        let position = *positions.entry(scope.clone()).or_insert(groups.len());
        if position == groups.len() {
            groups.push((scope, Vec::new()));
        }
        groups[position].1.push(id);
    }
    groups
}

/// A constant, an iota, or a broadcast constant. Random inputs will not do in their place.
fn is_constant(computation: &Computation, id: InstrId) -> bool {
    let is_literal = |id: InstrId| {
        let instruction = &computation[id];
        instruction.opcode == Opcode::Constant
            && instruction.literal().is_some_and(|it| !it.is_elided())
    };
    let instruction = &computation[id];
    match instruction.opcode {
        Opcode::Broadcast => instruction.operands.iter().all(|&it| is_literal(it)),
        opcode => opcode == Opcode::Iota || is_literal(id),
    }
}

/// The members, their constants, and the elements that they take of each other's tuples.
fn with_constants(computation: &Computation, members: &[InstrId]) -> FxHashSet<InstrId> {
    let mut kept = FxHashSet::from_iter(members.iter().copied());
    let mut pending = members.to_vec();
    while let Some(id) = pending.pop() {
        for &operand in &computation[id].operands {
            let is_element = computation[operand].opcode == Opcode::GetTupleElement
                && kept.contains(&computation[operand].operands[0]);
            let is_wanted = is_element || is_constant(computation, operand);
            if is_wanted && kept.insert(operand) {
                pending.push(operand);
            }
        }
    }
    kept
}

/// Parts that differ only in what the whole module needed of them are then equal.
fn standing_alone(mut part: Module) -> Module {
    part.entry_mut().name = "main".to_owned();
    if !part
        .instructions()
        .any(|each| each.metadata().is_some_and(|it| it.stack_frame_id != 0))
    {
        part.header.stack_frames = Default::default();
    }
    let is_local = !part.instructions().any(|each| {
        each.opcode.is_collective() || each.crosses_partitions() || each.opcode == Opcode::ReplicaId
    });
    // One partition's kernel needs one device.
    if is_local && part.header.is_scheduled {
        (part.header.replica_count, part.header.num_partitions) = (1, 1);
        part.for_each_instruction(|each| drop(each.remove(Attr::Sharding)));
    }
    part
}

//! Makes a module of some of a computation's instructions.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::hlo::{Attr, CompId, Computation, InstrId, Instruction, Module, Opcode, attr};
use crate::passes::module_around;

/// The instructions that `is_kept` chooses, as the entry of a module that gives `results`.
///
/// What they use from outside becomes a parameter: first the old parameters in their order, then
/// the rest.
pub(crate) fn subgraph(
    module: &Module,
    id: CompId,
    is_kept: &[bool],
    results: &[InstrId],
) -> Module {
    subgraph_and_inputs(module, id, is_kept, results).0
}

/// Also gives the instruction that each parameter stands for.
pub(crate) fn subgraph_and_inputs(
    module: &Module,
    id: CompId,
    is_kept: &[bool],
    results: &[InstrId],
) -> (Module, Vec<InstrId>) {
    let source = &module[id];
    let is_kept = |id: InstrId| is_kept[id.index()] && source[id].opcode != Opcode::Parameter;
    let order = source.post_order();
    let mut is_used = vec![false; source.id_limit()];
    let operands = order
        .iter()
        .filter(|&&id| is_kept(id))
        .flat_map(|&id| &source[id].operands);
    operands
        .chain(results)
        .for_each(|id| is_used[id.index()] = true);
    let mut inputs: Vec<_> = order
        .iter()
        .copied()
        .filter(|&id| is_used[id.index()] && !is_kept(id))
        .collect();
    inputs.sort_by_key(|&id| source[id].parameter_number().unwrap_or(i64::MAX));
    let kept: Vec<_> = order.into_iter().filter(|&id| is_kept(id)).collect();
    listed_subgraph(module, id, inputs, &kept, results)
}

/// As [`subgraph_and_inputs`], in time that does not depend on the rest of the computation. `kept`
/// has operands before their users, and `inputs` has all that they use from outside.
pub(crate) fn listed_subgraph(
    module: &Module,
    id: CompId,
    inputs: Vec<InstrId>,
    kept: &[InstrId],
    results: &[InstrId],
) -> (Module, Vec<InstrId>) {
    let source = &module[id];
    let mut entry = Computation::new(source.name.clone());
    let mut copies = FxHashMap::default();
    entry.execution_thread = source.execution_thread.clone();
    let (tokens, values): (Vec<_>, Vec<_>) = inputs
        .into_iter()
        .partition(|&id| source[id].shape.is_token());
    for (number, &id) in values.iter().enumerate() {
        let mut parameter =
            Instruction::parameter(number, source[id].shape.clone()).named(source[id].name());
        source[id]
            .sharding()
            .into_iter()
            .for_each(|sharding| parameter.set(attr::SHARDING, sharding.clone()));
        copies.insert(id, entry.add(parameter));
    }
    for id in tokens {
        let token = Instruction::new(Opcode::AfterAll, source[id].shape.clone(), []);
        copies.insert(id, entry.add(token));
    }
    let inside = FxHashSet::from_iter(kept);
    for &id in kept {
        let mut copy = source[id].clone();
        if copy.has(Attr::ControlPredecessors) {
            let mut predecessors = copy.control_predecessors().to_vec();
            predecessors.retain(|id| inside.contains(id));
            copy.set(attr::CONTROL_PREDECESSORS, predecessors);
        }
        copy.map_predecessors(|predecessor| copies[&predecessor]);
        copies.insert(id, entry.add(copy));
    }
    let results: Vec<_> = results.iter().map(|id| copies[id]).collect();
    let root = if let [only] = results[..] {
        only
    } else {
        entry.add_tuple(&results)
    };
    entry.set_root(root);
    (promoted(module, entry), values)
}

/// A module with this computation as its entry, on the main thread.
pub(crate) fn promoted(module: &Module, entry: Computation) -> Module {
    let thread = entry.execution_thread.clone();
    let mut promoted = module_around(module, entry);
    promoted
        .computations_mut()
        .filter(|each| each.execution_thread == thread)
        .for_each(|each| each.execution_thread = None);
    promoted
}

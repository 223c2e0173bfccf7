//! The ways to make a module smaller. A candidate may be invalid; the reducer verifies each.

use std::collections::BTreeSet;

use crate::analysis::subgraph::subgraph;
use crate::hlo::{CompId, Computation, InstrId, Module, Opcode, Shape, attr};
use crate::passes::{self};

/// All but the parameters, each after its operands.
pub(super) fn operations(computation: &Computation) -> Vec<InstrId> {
    computation
        .post_order()
        .into_iter()
        .filter(|&id| computation[id].opcode != Opcode::Parameter)
        .collect()
}

/// These instructions of the entry alone. Each that the others do not use is a result, so that none
/// is dead.
pub(super) fn only(module: &Module, kept: &[InstrId]) -> Module {
    let entry = module.entry();
    let mut is_kept = vec![false; entry.id_limit()];
    let mut is_used = vec![false; entry.id_limit()];
    for &id in kept {
        is_kept[id.index()] = true;
        entry[id]
            .operands
            .iter()
            .for_each(|operand| is_used[operand.index()] = true);
    }
    let results: Vec<_> = kept
        .iter()
        .copied()
        .filter(|id| !is_used[id.index()])
        .collect();
    subgraph(module, module.entry_id(), &is_kept, &results)
}

/// Each instruction gives way to an operand of its own shape, or, outside the entry, to zeros.
pub(super) fn bypassed(module: &Module, id: CompId, chunk: &[InstrId]) -> Module {
    let mut candidate = module.clone();
    let computation = &mut candidate[id];
    computation.set_root(computation.root());
    let mut replacements = vec![None; computation.id_limit()];
    let mut is_live = vec![false; computation.id_limit()];
    computation
        .ids()
        .iter()
        .for_each(|id| is_live[id.index()] = true);
    for &old in chunk.iter().filter(|id| is_live[id.index()]) {
        let shape = computation[old].shape.clone();
        let alike = computation[old]
            .operands
            .iter()
            .find(|&&operand| computation[operand].shape.compatible(&shape));
        replacements[old.index()] = match alike {
            Some(&operand) => replacements
                .get(operand.index())
                .copied()
                .flatten()
                .or(Some(operand)),
            None => (id != module.entry_id()).then(|| computation.add_zeros(&shape)),
        };
    }
    let replacement = |id: InstrId| replacements.get(id.index()).copied().flatten();
    computation.map_uses(|id| replacement(id).unwrap_or(id));
    computation.retain(|id| replacement(id).is_none());
    computation.restore_order();
    passes::dce(&mut candidate);
    candidate
}

/// Largest first. A kernel may have its sizes built in, so those of custom calls are left out.
pub(super) fn dimension_sizes(module: &Module) -> Vec<i64> {
    let mut fixed = BTreeSet::new();
    for (_, computation) in module.computations() {
        for (_, call) in computation
            .instructions()
            .filter(|(_, each)| each.opcode == Opcode::CustomCall)
        {
            let shapes = call
                .operands
                .iter()
                .map(|&id| &computation[id].shape)
                .chain([&call.shape]);
            fixed.extend(
                shapes
                    .flat_map(Shape::leaves)
                    .flat_map(Shape::dimensions)
                    .copied(),
            );
        }
    }
    let leaves = module
        .instructions()
        .flat_map(|instruction| instruction.shape.leaves());
    leaves
        .flat_map(Shape::dimensions)
        .copied()
        .filter(|size| *size > 1 && !fixed.contains(size))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .rev()
        .collect()
}

/// Every dimension of one size takes another, in shapes and in the attributes that repeat sizes.
pub(super) fn resized(module: &Module, old: i64, new: i64) -> Module {
    let size = |size: i64| if size == old { new } else { size };
    let sizes = |sizes: &[i64]| sizes.iter().copied().map(size).collect::<Vec<_>>();
    let resize = |shape: &Shape| {
        shape.map_arrays(&mut |array| {
            let dynamic = array.dynamic_dimensions().to_vec();
            let layout = array.layout().cloned();
            Shape::new(
                array.element_type(),
                sizes(array.dimensions()),
                dynamic,
                layout,
            )
        })
    };
    let mut candidate = module.clone();
    if let Some(layout) = &mut candidate.header.entry_layout {
        layout
            .parameters
            .iter_mut()
            .chain([&mut layout.result])
            .for_each(|shape| *shape = resize(shape));
    }
    for computation in candidate.computations_mut() {
        computation.for_each_mut(|_, instruction| {
            instruction.shape = resize(&instruction.shape);
            instruction.set(attr::SLICE_SIZES, sizes(instruction.slice_sizes()));
            instruction.set(
                attr::DYNAMIC_SLICE_SIZES,
                sizes(instruction.dynamic_slice_sizes()),
            );
            let mut ranges = instruction.slice().to_vec();
            ranges
                .iter_mut()
                .filter(|range| range.start == 0)
                .for_each(|range| range.limit = size(range.limit));
            instruction.set(attr::SLICE, ranges);
        });
    }
    candidate
}

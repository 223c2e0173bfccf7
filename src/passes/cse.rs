//! Computes each repeated expression once.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use smallvec::SmallVec;

use super::effects::{Effect, Effects};
use super::rewrite::{Outcome, Rewriter, keeping_entry_layout, open_computations};
use crate::hlo::{
    CompId, Computation, InstrId, Instruction, Module, Opcode, Operands, attr, shardy,
};

pub(super) fn cse(module: &mut Module) -> bool {
    keeping_entry_layout(module, |module| {
        let effects = Effects::analyze(module);
        let rewriter = Rewriter::new(module);
        let mut changed = merge_combiners(module, &effects);
        for id in open_computations(module) {
            let mut seen = FxHashMap::<u64, SmallVec<[InstrId; 2]>>::default();
            seen.reserve(module[id].ids().len());
            let undecided = side_undecided(&module[id]);
            changed |= rewriter.sweep(&mut module[id], |computation, id| {
                let instruction = &computation[id];
                if !may_merge(instruction, &effects) || undecided.contains(&id) {
                    return Outcome::Kept;
                }
                let operands = ordered_operands(instruction);
                let earlier = seen.entry(hash(instruction, &operands)).or_default();
                let is_duplicate = |other: &Instruction| {
                    same_operation(instruction, other)
                        && ordered_operands(other) == operands
                        && rewriter.same_shape(&instruction.shape, &other.shape)
                };
                if let Some(&duplicate) = earlier
                    .iter()
                    .find(|&&other| is_duplicate(&computation[other]))
                {
                    return Outcome::Equals(duplicate);
                }
                earlier.push(id);
                Outcome::Kept
            });
        }
        changed
    })
}

/// Where a `shard_map` is inlined, a value that comes from no parameter is inside or outside it
/// only by its users, so it must not get users on both sides.
fn side_undecided(computation: &Computation) -> FxHashSet<InstrId> {
    let mut undecided = FxHashSet::default();
    let is_inlined_edge = |of: &Instruction| {
        matches!(
            of.custom_call_target(),
            shardy::GSPMD_ENTER | shardy::GSPMD_LEAVE
        )
    };
    if computation
        .instructions()
        .any(|(_, instruction)| is_inlined_edge(instruction))
    {
        for id in computation.post_order() {
            let instruction = &computation[id];
            let is_placed =
                instruction.opcode == Opcode::Parameter || instruction.sharding().is_some();
            if !is_placed
                && instruction
                    .operands
                    .iter()
                    .all(|operand| undecided.contains(operand))
            {
                undecided.insert(id);
            }
        }
    }
    undecided
}

fn may_merge(instruction: &Instruction, effects: &Effects) -> bool {
    // Barriers, domains and fresh tokens exist to keep equal things apart.
    let separates = matches!(
        instruction.opcode,
        Opcode::OptimizationBarrier | Opcode::Domain | Opcode::AfterAll
    );
    !separates
        && instruction.opcode != Opcode::Parameter
        && !effects.of(instruction).contains(Effect::OPAQUE)
}

fn ordered_operands(instruction: &Instruction) -> Operands {
    let mut operands = instruction.operands.clone();
    let of = instruction.shape.element_type();
    // The order decides which zero a maximum gives, and how a complex product is rounded.
    let is_exact = match instruction.opcode {
        Opcode::Maximum | Opcode::Minimum => !of.real_part().is_float(),
        _ => !of.is_complex(),
    };
    if instruction.opcode.is_commutative() && is_exact {
        operands.sort_unstable();
    }
    operands
}

fn hash(instruction: &Instruction, operands: &[impl Hash]) -> u64 {
    let mut hasher = FxHasher::default();
    (
        instruction.opcode,
        instruction.shape.element_type(),
        instruction.shape.dimensions(),
        operands,
    )
        .hash(&mut hasher);
    instruction
        .semantic_attributes()
        .for_each(|attribute| attribute.hash(&mut hasher));
    hasher.finish()
}

fn same_operation(a: &Instruction, b: &Instruction) -> bool {
    a.opcode == b.opcode && a.semantic_attributes().eq(b.semantic_attributes())
}

/// Front ends give each `reduce` or `sort` a computation of its own, which would hide that two are
/// the same.
fn merge_combiners(module: &mut Module, effects: &Effects) -> bool {
    let combiner = |of: &Instruction| {
        use Opcode::*;
        matches!(of.opcode, Map | Reduce | ReduceWindow | Scatter | Sort)
            .then(|| of.to_apply())
            .flatten()
    };
    let mut merged = FxHashMap::<CompId, CompId>::default();
    let mut seen = FxHashMap::<u64, Vec<CompId>>::default();
    for id in module.instructions().filter_map(combiner) {
        let computation = &module[id];
        merged.entry(id).or_insert_with(|| {
            if computation
                .instructions()
                .any(|(_, instruction)| effects.of(instruction).contains(Effect::OPAQUE))
            {
                return id;
            }
            let hashes = computation
                .instructions()
                .map(|(_, instruction)| hash(instruction, &instruction.operands));
            let earlier = seen
                .entry(hashes.fold(0, |all, each| all.rotate_left(5) ^ each))
                .or_default();
            earlier
                .iter()
                .copied()
                .find(|&other| same_computation(computation, &module[other]))
                .unwrap_or_else(|| {
                    earlier.push(id);
                    id
                })
        });
    }
    merged.retain(|old, new| old != new);
    if merged.is_empty() {
        return false;
    }
    for computation in module.computations_mut() {
        computation.for_each_mut(|_, instruction| {
            if let Some(&new) = combiner(instruction).and_then(|old| merged.get(&old)) {
                instruction.set(attr::TO_APPLY, new);
            }
        });
    }
    module.remove_unreachable();
    true
}

/// Equal instruction by instruction, ids included.
fn same_computation(a: &Computation, b: &Computation) -> bool {
    let same = |id: &InstrId| {
        same_operation(&a[*id], &b[*id])
            && a[*id].shape == b[*id].shape
            && a[*id].operands == b[*id].operands
    };
    (a.ids(), a.root(), &a.execution_thread) == (b.ids(), b.root(), &b.execution_thread)
        && a.ids().iter().all(same)
}

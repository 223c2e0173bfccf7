//! One linear sweep over a computation, in which any instruction may be replaced.

use super::effects::has_unknown_parts;
use crate::hlo::{Attr, CompId, Computation, InstrId, Instruction, Module, Opcode, Shape};

/// What holds for a whole module while it is rewritten.
#[derive(Clone, Copy)]
pub(super) struct Rewriter {
    /// Otherwise the compiler assigns layouts afresh, and those in the module are only hints.
    pub layouts_matter: bool,
}

impl Rewriter {
    pub fn new(module: &Module) -> Self {
        let has_bitcast = || {
            module
                .instructions()
                .any(|instruction| instruction.opcode == Opcode::Bitcast)
        };
        Self {
            layouts_matter: module.header.is_scheduled || has_bitcast(),
        }
    }

    pub fn same_shape(self, a: &Shape, b: &Shape) -> bool {
        let is_plain = |shape: &Shape| {
            shape
                .leaves()
                .iter()
                .all(|leaf| leaf.layout().is_none_or(|of| of.is_plain()))
        };
        a == b
            || !self.layouts_matter
                && a.compatible(b)
                && [a, b].iter().all(|each| each.is_static() && is_plain(each))
    }

    /// Whether the users of `old` would see no difference in `new`, given that its value is the
    /// same.
    pub fn stands_in(self, computation: &Computation, new: InstrId, old: InstrId) -> bool {
        let is_root = old == computation.root();
        let new = &computation[new];
        let old = &computation[old];
        let keeps = |attr| {
            old.value(attr)
                .is_none_or(|value| new.value(attr) == Some(value))
        };
        // A root's sharding is part of the signature, also when it has none.
        let keeps_sharding = if is_root {
            new.sharding() == old.sharding()
        } else {
            keeps(Attr::Sharding)
        };
        self.same_shape(&new.shape, &old.shape) && keeps_sharding && keeps(Attr::FrontendAttributes)
    }

    /// Shows `rule` each instruction that is free to change, after its operands are up to date.
    /// It may change the instruction and add others. An instruction that equals another is removed.
    pub fn sweep(
        self,
        computation: &mut Computation,
        mut rule: impl FnMut(&mut Computation, InstrId) -> Outcome,
    ) -> bool {
        let (order, is_ordered) = survey(computation);
        let mut replacements: Vec<Option<InstrId>> = vec![None; computation.id_limit()];
        let root = computation.root();
        let mut changed = false;
        computation.set_root(root);
        for id in order {
            for operand in &mut computation[id].operands {
                *operand = replacements[operand.index()].unwrap_or(*operand);
            }
            if is_ordered[id.index()] || has_unknown_parts(&computation[id]) {
                continue;
            }
            match rule(computation, id) {
                Outcome::Kept => {}
                Outcome::Changed => changed = true,
                Outcome::Equals(new) if self.stands_in(computation, new, id) => {
                    replacements[id.index()] = Some(new);
                }
                Outcome::Equals(_) => {}
            }
        }
        computation.set_root(replacements[root.index()].unwrap_or(root));
        changed |=
            computation.retain(|id| replacements.get(id.index()).is_none_or(Option::is_none));
        if computation.id_limit() > replacements.len() {
            computation.restore_order();
        }
        changed
    }
}

pub(super) enum Outcome {
    Kept,
    Changed,
    /// Its value is that of another instruction.
    Equals(InstrId),
}

/// The instructions, each after its predecessors, and for each whether a control dependency starts
/// or ends at it.
pub(super) fn survey(computation: &Computation) -> (Vec<InstrId>, Vec<bool>) {
    let mut is_ordered = vec![false; computation.id_limit()];
    let mut seen = vec![false; computation.id_limit()];
    let mut is_sorted = true;
    for (id, instruction) in computation.instructions() {
        for earlier in instruction.control_predecessors() {
            (is_ordered[id.index()], is_ordered[earlier.index()]) = (true, true);
            is_sorted &= seen[earlier.index()];
        }
        is_sorted &= instruction
            .operands
            .iter()
            .all(|operand| seen[operand.index()]);
        seen[id.index()] = true;
    }
    (
        if is_sorted {
            computation.ids().to_vec()
        } else {
            computation.post_order()
        },
        is_ordered,
    )
}

/// The computations whose form is free: XLA wants each fusion and each asynchronous operation as it
/// is.
pub(super) fn open_computations(module: &Module) -> Vec<CompId> {
    let mut is_sealed = vec![false; module.id_limit()];
    let sealing = module
        .instructions()
        .filter(|each| matches!(each.opcode, Opcode::Fusion | Opcode::AsyncStart));
    sealing
        .filter_map(Instruction::calls)
        .for_each(|id| is_sealed[id.index()] = true);
    module
        .ids()
        .iter()
        .copied()
        .filter(|id| !is_sealed[id.index()])
        .collect()
}

/// Runs a change that may replace the entry's root, and keeps the layouts that the module's caller
/// sees.
pub(super) fn keeping_entry_layout<T>(
    module: &mut Module,
    change: impl FnOnce(&mut Module) -> T,
) -> T {
    let before = module
        .header
        .entry_layout
        .is_none()
        .then(|| module.entry().signature());
    let outcome = change(module);
    if before
        .as_ref()
        .is_some_and(|before| *before != module.entry().signature())
    {
        module.header.entry_layout = before;
    }
    outcome
}

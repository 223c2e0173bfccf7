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
        let has_bitcast = || module.instructions().any(|instruction| instruction.opcode == Opcode::Bitcast);
        Self { layouts_matter: module.header.is_scheduled || has_bitcast() }
    }

    pub fn same_shape(self, a: &Shape, b: &Shape) -> bool {
        let is_plain = |shape: &Shape| shape.leaves().iter().all(|leaf| leaf.layout().is_none_or(|of| of.is_plain()));
        a == b
            || !self.layouts_matter && a.compatible(b) && [a, b].iter().all(|each| each.is_static() && is_plain(each))
    }

    /// Whether the users of `old` would see no difference in `new`, given that its value is the same.
    pub fn stands_in(self, new: &Instruction, old: &Instruction) -> bool {
        let keeps = |attr| old.value(attr).is_none_or(|value| new.value(attr) == Some(value));
        self.same_shape(&new.shape, &old.shape) && keeps(Attr::Sharding) && keeps(Attr::FrontendAttributes)
    }

    /// Shows `rule` each instruction that is free to change, after its operands are up to date.
    /// It may change the instruction and add others. An instruction that equals another is removed.
    pub fn sweep(
        self,
        computation: &mut Computation,
        mut rule: impl FnMut(&mut Computation, InstrId) -> Outcome,
    ) -> bool {
        let (order, is_ordered) = (computation.post_order(), under_control(computation));
        let mut replacements: Vec<Option<InstrId>> = vec![None; computation.id_limit()];
        let (root, mut changed) = (computation.root(), false);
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
                Outcome::Equals(new) if self.stands_in(&computation[new], &computation[id]) => {
                    replacements[id.index()] = Some(new);
                }
                Outcome::Equals(_) => {}
            }
        }
        computation.set_root(replacements[root.index()].unwrap_or(root));
        changed |= computation.retain(|id| replacements.get(id.index()).is_none_or(Option::is_none));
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

/// Says of each instruction whether a control dependency starts or ends at it.
pub(super) fn under_control(computation: &Computation) -> Vec<bool> {
    let mut is_ordered = vec![false; computation.id_limit()];
    for (id, instruction) in computation.instructions() {
        for earlier in instruction.control_predecessors() {
            (is_ordered[id.index()], is_ordered[earlier.index()]) = (true, true);
        }
    }
    is_ordered
}

/// The computations whose form is free: XLA wants each fusion and each asynchronous operation as it is.
pub(super) fn open_computations(module: &Module) -> Vec<CompId> {
    let mut is_sealed = vec![false; module.id_limit()];
    module.instructions().filter_map(Instruction::calls).for_each(|id| is_sealed[id.index()] = true);
    module.post_order().into_iter().filter(|id| !is_sealed[id.index()]).collect()
}

/// Runs a change that may replace the entry's root, and keeps the layouts that the module's caller sees.
pub(super) fn keeping_entry_layout<T>(module: &mut Module, change: impl FnOnce(&mut Module) -> T) -> T {
    let before = module.header.entry_layout.is_none().then(|| module.entry().signature());
    let outcome = change(module);
    if before.as_ref().is_some_and(|before| *before != module.entry().signature()) {
        module.header.entry_layout = before;
    }
    outcome
}

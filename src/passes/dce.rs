//! Removes what no result and no side effect needs.

use super::effects::{Effect, Effects};
use crate::hlo::{Module, Opcode};

pub fn dce(module: &mut Module) -> bool {
    let effects = Effects::analyze(module);
    let mut changed = false;
    for computation in module.computations_mut() {
        // Parameters are the signature, so unused ones stay.
        let pinned = computation.instructions().filter(|(_, instruction)| {
            instruction.opcode == Opcode::Parameter
                || effects.of(instruction).contains(Effect::VISIBLE)
        });
        let mut pending: Vec<_> = pinned
            .map(|(id, _)| id)
            .chain([computation.root()])
            .collect();
        let mut is_live = vec![false; computation.id_limit()];
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut is_live[id.index()], true) {
                pending.extend(computation[id].predecessors());
            }
        }
        changed |= computation.retain(|id| is_live[id.index()]);
    }
    module.remove_unreachable() | changed
}

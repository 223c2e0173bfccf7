//! Puts ops that the default CPU plugin runs slowly into forms that it runs fast.
//!
//! Invariant: only the order in which a sum is taken changes, and XLA leaves that order open.

mod dots;
mod extrema;
mod lanes;
mod reducer;

use rustc_hash::FxHashSet;

use crate::hlo::*;
use crate::support::error::Result;

pub fn speed_up(module: &mut Module, partitions: usize) -> Result<()> {
    // Slices and transposes of sharded arrays could cost communication.
    if partitions == 1 {
        let sealed: FxHashSet<CompId> = module
            .instructions()
            .filter_map(Instruction::calls)
            .collect();
        for owner in module.post_order() {
            if sealed.contains(&owner) {
                continue;
            }
            let mut computation = module.take(owner);
            computation.rewrite(|computation, id| Ok(faster_form(module, computation, id)))?;
            module[owner] = computation;
        }
    }
    extrema::reduce_as_integers(module)
}

fn faster_form(module: &Module, computation: &mut Computation, id: InstrId) -> Option<InstrId> {
    let instruction = &computation[id];
    let is_plain = |&id: &InstrId| {
        let shape = &computation[id].shape;
        shape.element_type() == ElementType::F32 && shape.is_static()
    };
    if !is_plain(&id) || !instruction.operands.iter().all(is_plain) {
        return None;
    }
    match instruction.opcode {
        Opcode::Dot => dots::avoid_transposes(computation, id),
        Opcode::Reduce => {
            let opcode = reducer::sole_op(&module[instruction.to_apply()?])?;
            lanes::reduce_in_lanes(computation, id, opcode)
        }
        _ => None,
    }
}

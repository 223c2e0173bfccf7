//! Leaves a tuple only where XLA demands one: for several results, a loop's state or a branch's
//! operand.
//!
//! Each boundary is made flat with glue on both sides that packs and unpacks the old tuples; the
//! glue then cancels.

mod boundary;
mod entry;

use super::rewrite::{Outcome, Rewriter, keeping_entry_layout, open_computations, survey};
use crate::hlo::{Computation, InstrId, Module, Opcode};
pub use entry::flatten_entry;

pub fn flatten_tuples(module: &mut Module) -> bool {
    // Shardy keeps the shardings of the entry's tuples in the header, in its own syntax.
    let is_described = module
        .header
        .frontend_attributes
        .keys()
        .any(|key| key.contains("tuple"));
    boundary::flatten_all(module) | (!is_described && flatten_entry(module)) | cancel_tuples(module)
}

/// Removes the tuples that are only taken apart again, and changes no signature.
pub(super) fn cancel_tuples(module: &mut Module) -> bool {
    let mut changed = false;
    let rewriter = Rewriter::new(module);
    keeping_entry_layout(module, |module| {
        for id in open_computations(module) {
            let computation = &mut module[id];
            if computation
                .instructions()
                .any(|(_, instruction)| is_glue(instruction.opcode))
            {
                changed |= rewriter.sweep(computation, cancel) | remove_unused_glue(computation);
            }
        }
    });
    changed
}

fn is_glue(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Tuple | Opcode::GetTupleElement)
}

/// An element of a `tuple` is its operand, and a `tuple` of all the elements of another is that
/// other.
fn cancel(computation: &mut Computation, id: InstrId) -> Outcome {
    let instruction = &computation[id];
    let Some(first) = instruction
        .operands
        .first()
        .map(|&first| &computation[first])
    else {
        return Outcome::Kept;
    };
    match (instruction.opcode, instruction.tuple_index(), first.opcode) {
        (Opcode::GetTupleElement, Some(index), Opcode::Tuple) => {
            Outcome::Equals(first.operands[index as usize])
        }
        (Opcode::Tuple, _, Opcode::GetTupleElement) => {
            let is_element = |(index, &element): (usize, &InstrId)| {
                computation[element].tuple_index() == Some(index as i64)
                    && computation[element].operands == first.operands
            };
            let is_whole = instruction.operands.iter().enumerate().all(is_element);
            if is_whole {
                Outcome::Equals(first.operands[0])
            } else {
                Outcome::Kept
            }
        }
        _ => Outcome::Kept,
    }
}

fn remove_unused_glue(computation: &mut Computation) -> bool {
    let (order, mut is_needed) = survey(computation);
    is_needed[computation.root().index()] = true;
    for id in order.into_iter().rev() {
        is_needed[id.index()] |= !is_glue(computation[id].opcode);
        if is_needed[id.index()] {
            computation[id]
                .operands
                .iter()
                .for_each(|operand| is_needed[operand.index()] = true);
        }
    }
    computation.retain(|id| is_needed[id.index()])
}

//! Moves masks back into loops. JAX computes them in front of a `scan`, already broadcast to the
//! size of the scores, and inside the loop nothing would then tell a causal mask from any other.

use rustc_hash::FxHashMap;

use crate::hlo::{Computation, InstrId, Module, Opcode};
use crate::passes::pattern::Node;
use crate::passes::rewrites::loops::Loop;
use crate::passes::rewrites::sites::each_computation;

/// How many instructions may be looked at for one value.
const FUEL: u32 = 100;

/// Moves them in by one level of loops.
pub(super) fn sink(module: &mut Module) -> bool {
    each_computation(module, |module, _, outer| {
        let mut changed = false;
        for id in outer.ids().to_vec() {
            if let Some(the_loop) = Loop::open(module, outer, id) {
                changed |= sink_into(module, outer, id, the_loop);
            }
        }
        changed
    })
}

fn sink_into(
    module: &mut Module,
    outer: &mut Computation,
    id: InstrId,
    mut the_loop: Loop,
) -> bool {
    let body = &the_loop.body;
    if !(body.instructions()).any(|(_, it)| matches!(it.opcode, Opcode::Dot | Opcode::While)) {
        return false;
    }
    let users = body.users();
    let mut slots = the_loop.slots.clone();
    slots.retain(|slot| {
        slot.current == slot.next
            && !slot.is_tested
            && users[slot.current].iter().any(|&user| user != body.root())
            && is_cheap(Node::new(outer, slot.initial), &mut { FUEL })
    });
    if slots.is_empty() {
        return false;
    }
    let mut inside = FxHashMap::default();
    let replacements: FxHashMap<_, _> = (slots.iter())
        .map(|slot| {
            (
                slot.current,
                copy_in(&mut the_loop, outer, slot.initial, &mut inside),
            )
        })
        .collect();
    // The slots stay as they are, so that a later look finds them unused.
    (the_loop.body).map_uses(|id| replacements.get(&id).copied().unwrap_or(id));
    the_loop.replace(module, outer, id);
    true
}

/// Whether it is made of positions, constants and broadcasts, which fusion never stores.
fn is_cheap(node: Node, fuel: &mut u32) -> bool {
    use Opcode::*;
    *fuel = fuel.saturating_sub(1);
    match node.opcode {
        _ if *fuel == 0 || !node.is_bare() => false,
        Constant | Iota | Broadcast => true,
        Reshape | Transpose | Slice | Convert | Compare | Select | And | Or | Not | Add
        | Subtract | Multiply | Negate | Abs => {
            (0..node.operands.len()).all(|at| is_cheap(node.operand(at), fuel))
        }
        _ => false,
    }
}

fn copy_in(
    the_loop: &mut Loop,
    outer: &Computation,
    id: InstrId,
    inside: &mut FxHashMap<InstrId, InstrId>,
) -> InstrId {
    const MOST_COPIED: usize = 500;
    if let Some(&copy) = inside.get(&id) {
        return copy;
    }
    let copy = if inside.len() < MOST_COPIED && is_cheap(Node::new(outer, id), &mut { FUEL }) {
        // Counted before its operands, which bounds the depth.
        inside.insert(id, id);
        let operands = outer[id].operands.iter();
        let operands: Vec<_> = operands
            .map(|&it| copy_in(the_loop, outer, it, inside))
            .collect();
        the_loop.body.copied(&outer[id], operands)
    } else {
        the_loop.invariant(outer, id)
    };
    inside.insert(id, copy);
    copy
}

//! Stores a value that XLA's CPU compiler would fuse into a user that reads each element many
//! times, and so compute many times.
//!
//! Assumes nothing.

use super::Sites;
use super::sites::each_computation;
use crate::hlo::{Computation, InstrId, Module, Opcode};
use crate::passes::pattern::Node;

const LEAST_READS: f64 = 4.0;
const OP_SECONDS: f64 = 2e-10;

pub(super) fn run(module: &mut Module, sites: &mut Sites) -> bool {
    each_computation(module, |_, within, computation| {
        let (users, mut barriers) = (computation.users(), rustc_hash::FxHashMap::default());
        let mut fused = vec![0.0; computation.id_limit()];
        for id in computation.post_order() {
            let node = Node::new(computation, id);
            let Some(own) = fusible_ops(node) else {
                continue;
            };
            let ops = own
                + node
                    .operands
                    .iter()
                    .map(|each| fused[each.index()])
                    .fold(0.0, f64::max);
            let read: f64 = users[id]
                .iter()
                .map(|&user| elements_read(computation, user, id))
                .sum();
            let saved = OP_SECONDS * ops * read;
            let is_worth = ops >= 2.0
                && node.opcode != Opcode::Broadcast
                && node.shape.element_count() > 1
                && read >= LEAST_READS * node.shape.element_count() as f64
                && saved >= sites.least_seconds(within);
            if !is_worth {
                fused[id.index()] = ops;
                continue;
            }
            let message = "Fusion computes a value anew each time that it is read";
            sites.note(
                within,
                &node,
                saved,
                message,
                "pass the value through `jax.lax.optimization_barrier`",
            );
            barriers.insert(id, computation.behind_barrier(id));
        }
        for (&id, &barrier) in &barriers {
            for &user in &users[id] {
                let uses = computation[user].operands.iter_mut();
                uses.filter(|operand| **operand == id)
                    .for_each(|operand| *operand = barrier);
            }
        }
        computation.restore_order();
        !barriers.is_empty()
    })
}

/// What it adds to a fused element's work, if XLA fuses it into its users.
fn fusible_ops(node: Node) -> Option<f64> {
    use Opcode::*;
    match node.opcode {
        _ if !node.is_bare() => None,
        Reshape | Transpose | Broadcast | Slice | Reverse => Some(0.0),
        Pad | Concatenate | Gather => Some(1.0),
        opcode => opcode.is_elementwise().then_some(1.0),
    }
}

/// By a gather, or by one of a stencil's overlapping slices.
fn elements_read(computation: &Computation, user: InstrId, value: InstrId) -> f64 {
    let user = &computation[user];
    match user.opcode {
        Opcode::Gather | Opcode::Slice if user.operands[0] == value => {
            user.shape.element_count() as f64
        }
        _ => 0.0,
    }
}

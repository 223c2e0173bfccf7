//! Moves work in front of a loop: what is the same in every step, and products whose operands are
//! rows of arrays that exist before the loop, as an RNN's input is.
//!
//! Assumes only that rounding may differ. All rows are computed and the step reads its own, so the
//! order of the steps does not matter.

use rustc_hash::FxHashMap;

use super::batch::{Batch, RowRead, can_batch};
use super::state::Loop;
use super::{MOST_STACKED_BYTES, Report};
use crate::hlo::{Computation, InstrId, Opcode};
use crate::passes::pattern::Node;
use crate::passes::rewrites::contractions::split;
use crate::passes::rewrites::cost::flops;
use crate::passes::rewrites::sites::at_line_of;

/// The values of the body that the rest of it uses, among those that `is_inside`. A broadcast is
/// cheaper to repeat than to store, so its operand stands for it.
fn frontier(the_loop: &Loop, is_inside: impl Fn(InstrId) -> bool) -> Vec<InstrId> {
    let body = &the_loop.body;
    let others = body
        .post_order_from([body.root()])
        .into_iter()
        .filter(|&id| !is_inside(id));
    let used = others
        .flat_map(|id| body[id].operands.clone())
        .filter(|&id| is_inside(id));
    let unspread = |mut id: InstrId| {
        while matches!(body[id].opcode, Opcode::Broadcast | Opcode::Reshape) {
            id = body[id].operands[0];
        }
        id
    };
    let mut frontier: Vec<InstrId> = used
        .map(unspread)
        .filter(|&id| body[id].shape.is_array())
        .collect();
    frontier.sort();
    frontier.dedup();
    frontier
}

/// By instruction, whether it or something that it is computed from is a seed.
fn downstream(body: &Computation, mut is_seed: impl FnMut(InstrId) -> bool) -> Vec<bool> {
    let mut found = vec![false; body.id_limit()];
    for id in body.post_order() {
        found[id.index()] = is_seed(id) || body[id].operands.iter().any(|each| found[each.index()]);
    }
    found
}

pub(super) fn invariants(
    the_loop: &mut Loop,
    outer: &mut Computation,
    report: &mut Report,
) -> bool {
    let is_worth = downstream(&the_loop.body, |id| {
        use Opcode::*;
        let node = Node::new(&the_loop.body, id);
        let is_costly = matches!(
            node.opcode,
            Dot | Convolution | Sort | Reduce | Fft | ReduceWindow | Concatenate
        );
        let saved = report.processor().seconds(&the_loop.body, id) * (report.trips - 1.0);
        // XLA moves whatever makes no array larger than those that it reads.
        let read: u64 = (0..node.operands.len())
            .map(|at| node.operand(at).shape.byte_size())
            .sum();
        is_costly
            && the_loop.is_invariant(id)
            && (node.shape.byte_size() > read || report.is_on_a_card())
            && report.note(
                node,
                saved,
                format!("Every step of a loop computes the same {}", node.opcode),
                "compute it before the loop, and let the body close over the result",
            )
    });
    let mut replacements = FxHashMap::default();
    for id in frontier(the_loop, |id| the_loop.is_invariant(id)) {
        if is_worth[id.index()] {
            let value = the_loop.outside(outer, id);
            let slot = the_loop.add_slot(outer, value);
            replacements.insert(id, the_loop.slots[slot].current);
        }
    }
    the_loop.substitute(&replacements);
    !replacements.is_empty()
}

/// By instruction: a read of the rows that it is computed from, if nothing else in it varies.
fn rows_behind(the_loop: &Loop) -> Vec<Option<RowRead>> {
    let mut rows: Vec<Option<RowRead>> = vec![None; the_loop.body.id_limit()];
    for id in the_loop.body.post_order() {
        let node = Node::new(&the_loop.body, id);
        let varies = |id: InstrId| !the_loop.is_invariant(id);
        let inherited = || {
            let mut sources = node
                .operands
                .iter()
                .filter(|&&each| varies(each))
                .map(|each| rows[each.index()]);
            let first = sources.next()??;
            let is_alike = |other: RowRead| (other.index, other.rows) == (first.index, first.rows);
            (sources.all(|other| other.is_some_and(is_alike)) && can_batch(node, varies))
                .then_some(first)
        };
        rows[id.index()] = RowRead::of(the_loop, id).or_else(inherited);
    }
    rows
}

/// A cell may multiply `concatenate([x, h])`, of which only `x` is known before the loop.
pub(super) fn split_inputs(the_loop: &mut Loop) -> bool {
    let rows = rows_behind(the_loop);
    let is_known = |id: &InstrId| rows.get(id.index()).is_some_and(Option::is_some);
    let mut replacements = FxHashMap::default();
    for id in the_loop.body.ids().to_vec() {
        if the_loop.body[id]
            .operands
            .iter()
            .any(|&each| the_loop.is_invariant(each))
        {
            let parts = at_line_of(&mut the_loop.body, id, |body| {
                split::over_concatenation(body, id, |_, parts| {
                    parts.iter().any(is_known) && !parts.iter().all(is_known)
                })
            });
            replacements.extend(parts.map(|parts| (id, parts)));
        }
    }
    the_loop.substitute(&replacements);
    !replacements.is_empty()
}

pub(super) fn products(the_loop: &mut Loop, outer: &mut Computation, report: &mut Report) -> bool {
    let Some(counter) = the_loop.counter else {
        return false;
    };
    let rows = rows_behind(the_loop);
    let is_worth = downstream(&the_loop.body, |id| {
        let (node, processor) = (Node::new(&the_loop.body, id), report.processor());
        let (Opcode::Dot, Some(read)) = (node.opcode, rows[id.index()]) else {
            return false;
        };
        let (steps, stacked) = (
            read.rows as f64,
            read.rows as f64 * node.shape.byte_size() as f64,
        );
        let saved = processor.seconds(&the_loop.body, id) * counter.trips as f64
            - processor.kernel(steps * flops(node), 2.0 * stacked);
        stacked <= MOST_STACKED_BYTES
            && node
                .operands
                .iter()
                .any(|&each| the_loop.is_invariant(each))
            && report.note(
                node,
                saved,
                "Each step of a loop multiplies its own row of the input by the same matrix",
                "multiply all rows before the loop: `lax.scan(cell, carry, xs @ w)`",
            )
    });
    let mut batches: FxHashMap<(InstrId, i64), Batch> = FxHashMap::default();
    for id in the_loop.body.ids().to_vec() {
        if let Some(read) = RowRead::of(the_loop, id) {
            let batch = batches
                .entry((read.index, read.rows))
                .or_insert_with(|| Batch::new(read.rows));
            batch.values.insert(id, read.all_rows(the_loop, outer));
        }
    }
    let mut replacements = FxHashMap::default();
    for id in frontier(the_loop, |id| rows[id.index()].is_some()) {
        if !is_worth[id.index()] {
            continue;
        }
        let Some(read) = rows[id.index()] else {
            continue;
        };
        let Some(batch) = batches.get_mut(&(read.index, read.rows)) else {
            continue;
        };
        let all = batch.value(the_loop, outer, id);
        let slot = the_loop.add_slot(outer, all);
        let (stack, sizes) = (the_loop.slots[slot].current, the_loop.body.sizes(id));
        let row = at_line_of(&mut the_loop.body, id, |body| {
            let row = body.read_at(stack, &[(0, read.index)], &[&[1], &sizes[..]].concat());
            body.reshaped(row, &sizes)
        });
        replacements.insert(id, row);
    }
    the_loop.substitute(&replacements);
    !replacements.is_empty()
}

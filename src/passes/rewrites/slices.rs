//! Computes only the part of a value that is used, as in `(x @ table.T)[:, -1]`. The slice moves
//! up through every op that lets it.
//!
//! Assumes nothing: each element that stays is computed from the same elements.

use std::ops::Range;

use super::Sites;
use super::axes::{extent, resized};
use super::demand::{Demands, Region, computable, only_moves, reads};
use super::emit::whole;
use super::sites::{at_line_of, each_computation};
use crate::hlo::{CompId, Computation, InstrId, Module, Opcode};
use crate::passes::pattern::Node;

pub(super) fn run(module: &mut Module, sites: &mut Sites) -> bool {
    each_computation(module, |_, id, computation| {
        let demands = Demands::of(computation);
        let mut regions: Vec<Region> = vec![Vec::new(); computation.id_limit()];
        for &id in computation.ids() {
            let node = Node::new(computation, id);
            regions[id.index()] = computable(node, &demands.region(node));
        }
        let is_worth = note_savings(computation, id, &regions, sites);
        if is_worth {
            narrow(computation, &regions);
        }
        is_worth
    })
}

/// XLA itself fuses a slice into elementwise ops, so only the other ops count. The place to change
/// is the last of them before the slice.
fn note_savings(
    computation: &Computation,
    within: CompId,
    regions: &[Region],
    sites: &mut Sites,
) -> bool {
    let mut is_before_site = vec![false; computation.id_limit()];
    let mut is_worth = false;
    for id in computation.post_order().into_iter().rev() {
        use Opcode::*;
        let node = Node::new(computation, id);
        let count = |region: &[Range<i64>]| {
            region
                .iter()
                .map(|r| (r.end - r.start) as f64)
                .product::<f64>()
        };
        let share = count(&regions[id.index()]) / count(&whole(extent(node))).max(1.0);
        let saved = sites.processor.seconds(computation, id) * (1.0 - share);
        let is_site = matches!(
            node.opcode,
            Dot | Convolution | Reduce | Sort | TopK | ReduceWindow
        ) && share <= 0.75
            && saved >= sites.least_seconds(within);
        if is_site && !is_before_site[id.index()] {
            let message = format!(
                "Only {:.2}% of the result of a {} is used",
                100.0 * share,
                node.opcode
            );
            let advice = "slice the operand first: `x[:, -1] @ w` in place of `(x @ w)[:, -1]`";
            sites.note(within, &node, saved, message, advice);
            is_worth = true;
        }
        if is_site || is_before_site[id.index()] && share < 1.0 {
            node.operands
                .iter()
                .for_each(|operand| is_before_site[operand.index()] = true);
        }
    }
    is_worth
}

/// Gives each instruction the sizes of its region.
fn narrow(computation: &mut Computation, regions: &[Region]) {
    let before = computation.clone();
    for id in before.post_order() {
        let (node, region) = (Node::new(&before, id), &regions[id.index()]);
        let is_narrowed =
            |id: InstrId| regions[id.index()] != whole(extent(Node::new(&before, id)));
        if !is_narrowed(id) && !node.operands.iter().copied().any(is_narrowed) {
            continue;
        }
        let mut operands = node.operands.clone();
        let mut sizes: Vec<i64> = region.iter().map(|range| range.end - range.start).collect();
        for (operand, read) in operands.iter_mut().zip(reads(node, region)) {
            let within = |(read, held): (&Range<i64>, &Range<i64>)| {
                read.start - held.start..read.end - held.start
            };
            let part: Region = read
                .iter()
                .zip(&regions[operand.index()])
                .map(within)
                .collect();
            if node.opcode == Opcode::GetTupleElement {
                // A tuple cannot be sliced, so its element is.
                let index = node.tuple_index().unwrap_or(0) as usize;
                *operand = computation.add_element(*operand, index);
            }
            if computation[*operand].shape.is_array() {
                *operand = at_line_of(computation, id, |out| out.cropped(*operand, &part));
            }
        }
        if node.opcode == Opcode::GetTupleElement
            || node.opcode == Opcode::Slice && only_moves(node)
        {
            sizes = computation.sizes(operands[0]);
            let mut same = computation.sized(Opcode::Reshape, &sizes, &operands);
            same.copy_attribute(&node, crate::hlo::Attr::Metadata);
            computation[id] = same.named(node.name());
        } else {
            computation[id] = resized(node, &operands, &sizes);
        }
    }
    computation.restore_order();
}

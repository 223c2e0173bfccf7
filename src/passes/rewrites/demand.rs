//! Which part of each value the results depend on.

use std::ops::Range;

use super::axes::{extent, through};
use super::emit::whole;
use crate::hlo::{Computation, InstrId, Opcode};
use crate::passes::pattern::Node;

/// A range for each axis.
pub(super) type Region = Vec<Range<i64>>;

/// By instruction, the smallest region that holds all that its users read.
pub(super) struct Demands(Vec<Option<Region>>);

impl Demands {
    pub fn of(computation: &Computation) -> Self {
        let mut demands = Self(vec![None; computation.id_limit()]);
        let root = Node::new(computation, computation.root());
        demands.0[root.id.index()] = Some(whole(extent(root)));
        for id in computation.post_order().into_iter().rev() {
            let node = Node::new(computation, id);
            let computed = computable(node, &demands.region(node));
            for (operand, read) in node.operands.iter().zip(reads(node, &computed)) {
                let all = demands.0[operand.index()].get_or_insert_with(|| read.clone());
                for (all, read) in all.iter_mut().zip(read) {
                    *all = all.start.min(read.start)..all.end.max(read.end);
                }
            }
        }
        demands
    }

    pub fn region(&self, node: Node) -> Region {
        let known = self.0.get(node.id.index()).cloned().flatten();
        known.unwrap_or_else(|| whole(extent(node)))
    }
}

/// Whether any region of it is the same op on a region of its operand.
pub(super) fn only_moves(node: Node) -> bool {
    let is_dense = node.slice().iter().all(|bound| bound.stride == 1);
    matches!(node.opcode, Opcode::Slice | Opcode::Reverse)
        && is_dense
        && node.is_bare()
        && node.control_predecessors().is_empty()
}

/// The smallest region around `wanted` that can be computed by itself.
pub(super) fn computable(node: Node, wanted: &[Range<i64>]) -> Region {
    let all = whole(extent(node));
    if wanted == all || wanted.iter().any(Range::is_empty) {
        return all;
    }
    let range = |(axis, all)| match only_moves(node) || through(node, axis).is_some() {
        true => Range::clone(&wanted[axis]),
        false => all,
    };
    all.into_iter().enumerate().map(range).collect()
}

/// What it reads of each operand for a region that is [`computable`].
pub(super) fn reads(node: Node, region: &[Range<i64>]) -> Vec<Region> {
    if only_moves(node) {
        let source = |(axis, range): (usize, &Range<i64>)| match node.slice().get(axis) {
            Some(bound) => bound.start + range.start..bound.start + range.end,
            None if node.dimensions().contains(&(axis as i64)) => {
                node.sizes()[axis] - range.end..node.sizes()[axis] - range.start
            }
            None => range.clone(),
        };
        return vec![region.iter().enumerate().map(source).collect()];
    }
    let of_operand = |&id: &InstrId| whole(extent(Node::new(node.computation, id)));
    let mut reads: Vec<Region> = node.operands.iter().map(of_operand).collect();
    for (axis, range) in region.iter().enumerate() {
        if *range == (0..extent(node)[axis]) {
            continue;
        }
        for (read, source) in reads
            .iter_mut()
            .zip(through(node, axis).unwrap_or_default())
        {
            if let Some(source) = source {
                read[source] = range.clone();
            }
        }
    }
    reads
}

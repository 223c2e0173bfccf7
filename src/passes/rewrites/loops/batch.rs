//! Computes a value of a loop's body for all steps at once, as `vmap` would.

use rustc_hash::FxHashMap;

use super::state::{Loop, is_movable};
use crate::hlo::{Computation, InstrId, Opcode, Shape, SliceDimension, attr};
use crate::passes::pattern::Node;
use crate::passes::rewrites::emit::DotAxes;

/// Whether [`Batch::value`] can do this op, given which of its operands differ between steps.
pub(super) fn can_batch(node: Node, varies: impl Fn(InstrId) -> bool) -> bool {
    use Opcode::*;
    let fits = match node.opcode {
        Broadcast | Transpose | Reshape | Slice | Concatenate | Reverse | Dot => true,
        Reduce => node.operands.len() == 2 && !varies(node.operands[1]),
        Gather => !varies(node.operands[0]) && node.operand_batching_dims().is_empty(),
        opcode => opcode.is_elementwise(),
    };
    fits && is_movable(node)
}

/// Values of the body with a first axis for the step, in the computation around the loop.
pub(super) struct Batch {
    pub steps: i64,
    pub values: FxHashMap<InstrId, InstrId>,
}

impl Batch {
    pub fn new(steps: i64) -> Self {
        Self {
            steps,
            values: FxHashMap::default(),
        }
    }

    pub fn sizes(&self, of_one_step: &[i64]) -> Vec<i64> {
        [&[self.steps], of_one_step].concat()
    }

    /// All paths back from `id` must end at an invariant or at one of `values`.
    pub fn value(&mut self, the_loop: &mut Loop, outer: &mut Computation, id: InstrId) -> InstrId {
        let mut pending = vec![id];
        while let Some(&next) = pending.last() {
            let is_missing =
                |id: &InstrId| !self.values.contains_key(id) && !the_loop.is_invariant(*id);
            if !is_missing(&next) {
                pending.pop();
            } else if let Some(operand) = the_loop.body[next]
                .operands
                .iter()
                .copied()
                .find(is_missing)
            {
                pending.push(operand);
            } else {
                let batched = self.one(the_loop, outer, next);
                self.values.insert(next, batched);
            }
        }
        self.operand(the_loop, outer, id)
    }

    /// An invariant is repeated for each step.
    fn operand(&self, the_loop: &mut Loop, outer: &mut Computation, id: InstrId) -> InstrId {
        self.values.get(&id).copied().unwrap_or_else(|| {
            let (value, sizes) = (the_loop.outside(outer, id), the_loop.body.sizes(id));
            outer.spread(
                value,
                &self.sizes(&sizes),
                &Vec::from_iter(1..=sizes.len() as i64),
            )
        })
    }

    fn one(&self, the_loop: &mut Loop, outer: &mut Computation, id: InstrId) -> InstrId {
        use Opcode::*;
        let old = the_loop.body[id].clone();
        let sizes = self.sizes(old.shape.dimensions());
        let keeps_invariants = matches!(old.opcode, Dot | Reduce | Gather);
        let mut operands = Vec::new();
        for &operand in &old.operands {
            let mut value = match keeps_invariants && !self.values.contains_key(&operand) {
                true => the_loop.outside(outer, operand),
                false => self.operand(the_loop, outer, operand),
            };
            // A `select` or a `clamp` may take scalars.
            if old.opcode.is_elementwise() && the_loop.body[operand].shape.is_scalar() {
                value = outer.spread(value, &sizes, &[0]);
            }
            operands.push(value);
        }
        let shifted = |axes: &[i64]| Vec::from_iter(axes.iter().map(|axis| axis + 1));
        let mut new = old.clone();
        match old.opcode {
            Dot => {
                let varies = [0, 1].map(|side| self.values.contains_key(&old.operands[side]));
                let mut axes = DotAxes::of(&old).shifted(varies);
                let left_free = axes.free(0, outer[operands[0]].shape.rank()).len();
                let at = match varies {
                    [true, true] => 0,
                    [true, false] => axes.batch.len(),
                    _ => axes.batch.len() + left_free,
                };
                if varies == [true, true] {
                    axes.batch.insert(0, (0, 0));
                }
                let product = outer.dot(&old, [operands[0], operands[1]], &axes);
                outer[product].copy_attribute(&old, crate::hlo::Attr::Metadata);
                return outer.with_axis_moved(product, at, 0);
            }
            Broadcast | Transpose => new.set(
                attr::DIMENSIONS,
                [vec![0], shifted(old.dimensions())].concat(),
            ),
            Concatenate | Reverse | Reduce => new.set(attr::DIMENSIONS, shifted(old.dimensions())),
            Slice => {
                let all = SliceDimension {
                    start: 0,
                    limit: self.steps,
                    stride: 1,
                };
                new.set(attr::SLICE, [&[all], old.slice()].concat());
            }
            Gather => {
                new.set(attr::OFFSET_DIMS, shifted(old.offset_dims()));
                new.set(
                    attr::INDEX_VECTOR_DIM,
                    old.index_vector_dim().unwrap_or(0) + 1,
                );
                new.set(attr::INDICES_ARE_SORTED, false);
            }
            _ => {}
        }
        new.shape = Shape::array(old.shape.element_type(), sizes);
        outer.copied(&new, operands)
    }
}

/// A `dynamic-slice` that reads one row of an invariant array.
#[derive(Clone, Copy)]
pub(super) struct RowRead {
    pub array: InstrId,
    pub axis: usize,
    pub index: InstrId,
    pub rows: i64,
}

impl RowRead {
    pub fn of(the_loop: &Loop, id: InstrId) -> Option<Self> {
        let node = Node::new(&the_loop.body, id).of(Opcode::DynamicSlice)?;
        let array = node.operand(0);
        let axis = only_row(array.sizes(), node.sizes())?;
        let index = *node.operands.get(1 + axis)?;
        let fits = the_loop.is_invariant(array.id)
            && !the_loop.is_invariant(index)
            && the_loop.body[index].shape.is_scalar();
        fits.then(|| Self {
            array: array.id,
            axis,
            index,
            rows: array.sizes()[axis],
        })
    }

    /// The array with the rows in front, each in the shape of the slice.
    pub fn all_rows(self, the_loop: &mut Loop, outer: &mut Computation) -> InstrId {
        let array = the_loop.outside(outer, self.array);
        let array = outer.with_axis_moved(array, self.axis, 0);
        let mut sizes = outer.sizes(array);
        sizes.insert(1 + self.axis, 1);
        outer.reshaped(array, &sizes)
    }
}

/// The axis along which `part` has one row of `whole`, if that is their only difference. The starts
/// along the other axes are clamped to zero.
pub(super) fn only_row(whole: &[i64], part: &[i64]) -> Option<usize> {
    let mut cut = (0..whole.len()).filter(|&axis| whole[axis] != part[axis]);
    match (cut.next(), cut.next()) {
        (Some(axis), None) if part[axis] == 1 => Some(axis),
        _ => None,
    }
}

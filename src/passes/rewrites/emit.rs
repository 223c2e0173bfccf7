//! The instructions that rewrites build, beyond those of the IR's own builder.
//!
//! Invariant: a step that would change nothing gives its operand, and appends nothing.

use std::ops::Range;

use crate::hlo::{
    CompId, Computation, Direction, ElementType, InstrId, Instruction, Module, Opcode, Shape,
    SliceDimension, attr,
};

/// The axes that a `dot` pairs, each as the left operand's and the right one's.
#[derive(Default)]
pub(super) struct DotAxes {
    pub batch: Vec<(i64, i64)>,
    pub contracting: Vec<(i64, i64)>,
}

impl DotAxes {
    pub fn of(dot: &Instruction) -> Self {
        let pairs = |left: &[i64], right: &[i64]| {
            std::iter::zip(left.iter().copied(), right.iter().copied()).collect()
        };
        Self {
            batch: pairs(dot.lhs_batch_dims(), dot.rhs_batch_dims()),
            contracting: pairs(dot.lhs_contracting_dims(), dot.rhs_contracting_dims()),
        }
    }

    /// The other axes of the left (0) or the right (1) operand.
    pub fn free(&self, side: usize, rank: usize) -> Vec<i64> {
        let pairs = || self.batch.iter().chain(&self.contracting);
        let is_paired = |axis: &i64| pairs().any(|&(left, right)| [left, right][side] == *axis);
        (0..rank as i64).filter(|axis| !is_paired(axis)).collect()
    }

    /// Makes room for a new first axis in the chosen operands.
    pub fn shifted(mut self, [left, right]: [bool; 2]) -> Self {
        for pair in self.batch.iter_mut().chain(&mut self.contracting) {
            *pair = (pair.0 + i64::from(left), pair.1 + i64::from(right));
        }
        self
    }
}

impl Computation {
    pub(super) fn sizes(&self, value: InstrId) -> Vec<i64> {
        self[value].shape.dimensions().to_vec()
    }

    pub(super) fn element(&self, value: InstrId) -> ElementType {
        self[value].shape.element_type()
    }

    /// An instruction with the element type of its first operand.
    pub(super) fn sized(&self, opcode: Opcode, sizes: &[i64], operands: &[InstrId]) -> Instruction {
        let shape = Shape::array(self.element(operands[0]), sizes);
        Instruction::new(opcode, shape, operands.iter().copied())
    }

    pub(super) fn reshaped(&mut self, value: InstrId, sizes: &[i64]) -> InstrId {
        self.add_reshape(value, Shape::array(self.element(value), sizes))
    }

    /// Broadcasts to `sizes`, of which the value's own axes become `axes`, in any order.
    pub(super) fn spread(&mut self, value: InstrId, sizes: &[i64], axes: &[i64]) -> InstrId {
        let mut order: Vec<i64> = (0..axes.len() as i64).collect();
        order.sort_by_key(|&axis| axes[axis as usize]);
        let sorted: Vec<i64> = order.iter().map(|&axis| axes[axis as usize]).collect();
        let value = self.add_transpose(value, order);
        self.add_broadcast(value, &Shape::array(self.element(value), sizes), &sorted)
    }

    /// Broadcasts the axes of size one.
    pub(super) fn stretched(&mut self, value: InstrId, sizes: &[i64]) -> InstrId {
        let own = self.sizes(value);
        let kept = (0..own.len()).filter(|&axis| own[axis] == sizes[axis]);
        let (axes, squeezed): (Vec<i64>, Vec<i64>) = kept.map(|at| (at as i64, own[at])).unzip();
        let value = self.reshaped(value, &squeezed);
        self.spread(value, sizes, &axes)
    }

    pub(super) fn strided(&mut self, value: InstrId, bounds: Vec<SliceDimension>) -> InstrId {
        let size = |of: &SliceDimension| (of.limit - of.start + of.stride - 1) / of.stride;
        let sizes: Vec<i64> = bounds.iter().map(size).collect();
        if sizes == self.sizes(value) {
            return value;
        }
        self.add(
            self.sized(Opcode::Slice, &sizes, &[value])
                .with(attr::SLICE, bounds),
        )
    }

    pub(super) fn cropped(&mut self, value: InstrId, ranges: &[Range<i64>]) -> InstrId {
        let bound = |range: &Range<i64>| SliceDimension {
            start: range.start,
            limit: range.end,
            stride: 1,
        };
        self.strided(value, ranges.iter().map(bound).collect())
    }

    pub(super) fn sliced(&mut self, value: InstrId, axis: usize, range: Range<i64>) -> InstrId {
        let mut ranges = whole(&self.sizes(value));
        ranges[axis] = range;
        self.cropped(value, &ranges)
    }

    pub(super) fn joined(&mut self, parts: &[InstrId], axis: usize) -> InstrId {
        if let [only] = parts {
            return *only;
        }
        let mut sizes = self.sizes(parts[0]);
        sizes[axis] = parts.iter().map(|&part| self.sizes(part)[axis]).sum();
        let joined = self.sized(Opcode::Concatenate, &sizes, parts);
        self.add(joined.with(attr::DIMENSIONS, [axis as i64]))
    }

    pub(super) fn reversed(&mut self, value: InstrId, axis: usize) -> InstrId {
        let reverse = self.sized(Opcode::Reverse, &self.sizes(value), &[value]);
        self.add(reverse.with(attr::DIMENSIONS, [axis as i64]))
    }

    /// Moves one axis, and keeps the order of the others.
    pub(super) fn with_axis_moved(&mut self, value: InstrId, from: usize, to: usize) -> InstrId {
        let mut order: Vec<i64> = (0..self[value].shape.rank() as i64).collect();
        let moved = order.remove(from);
        order.insert(to, moved);
        self.add_transpose(value, order)
    }

    pub(super) fn iota(&mut self, sizes: &[i64], axis: usize) -> InstrId {
        let iota = Instruction::new(Opcode::Iota, Shape::array(ElementType::S32, sizes), []);
        self.add(iota.with(attr::IOTA_DIMENSION, axis as i64))
    }

    /// An array of the same shape that holds `number`.
    pub(super) fn filled_like(&mut self, value: InstrId, number: f64) -> InstrId {
        self.add_filled(&self[value].shape.clone(), number)
    }

    pub(super) fn with_number(&mut self, opcode: Opcode, value: InstrId, number: i64) -> InstrId {
        let number = self.filled_like(value, number as f64);
        self.add_elementwise(opcode, &[value, number])
    }

    pub(super) fn compared(&mut self, value: InstrId, direction: Direction, to: i64) -> InstrId {
        let number = self.filled_like(value, to as f64);
        self.add_compare(direction, value, number)
    }

    pub(super) fn chosen(&mut self, test: InstrId, yes: InstrId, no: InstrId) -> InstrId {
        self.add_elementwise(Opcode::Select, &[test, yes, no])
    }

    /// Combines values that have one shape. There must be one at least.
    pub(super) fn folded(&mut self, opcode: Opcode, values: &[InstrId]) -> InstrId {
        let step = |all, &next| self.add_elementwise(opcode, &[all, next]);
        values[1..].iter().fold(values[0], step)
    }

    pub(super) fn reduced(
        &mut self,
        module: &mut Module,
        value: InstrId,
        axes: &[i64],
        (opcode, start): (Opcode, f64),
    ) -> InstrId {
        if axes.is_empty() {
            return value;
        }
        let (element, sizes) = (self.element(value), self.sizes(value));
        let kept = (0..sizes.len()).filter(|&axis| !axes.contains(&(axis as i64)));
        let sizes: Vec<i64> = kept.map(|axis| sizes[axis]).collect();
        let start = self.add_filled(&Shape::scalar(element), start);
        let reduce = (self.sized(Opcode::Reduce, &sizes, &[value, start]))
            .with(attr::DIMENSIONS, axes)
            .with(attr::TO_APPLY, combiner(module, opcode, element));
        self.add(reduce)
    }

    /// A narrow type is summed in `f32`, as a `dot` would.
    pub(super) fn summed(&mut self, module: &mut Module, value: InstrId, axes: &[i64]) -> InstrId {
        if axes.is_empty() {
            return value;
        }
        let element = self.element(value);
        let wide = self.add_convert(value, accumulator(element));
        let sum = self.reduced(module, wide, axes, (Opcode::Add, 0.0));
        self.add_convert(sum, element)
    }

    /// A `dot` with the result type, the precision and the algorithm of `like`.
    pub(super) fn dot(
        &mut self,
        like: &Instruction,
        sides: [InstrId; 2],
        axes: &DotAxes,
    ) -> InstrId {
        let [left, right] = sides.map(|side| self.sizes(side));
        let batch = axes.batch.iter().map(|&(axis, _)| left[axis as usize]);
        let free = |side, sizes: &[i64]| {
            let free = axes.free(side, sizes.len());
            Vec::from_iter(free.into_iter().map(|axis| sizes[axis as usize]))
        };
        let sizes: Vec<i64> = batch.chain(free(0, &left)).chain(free(1, &right)).collect();
        let (left_batch, right_batch): (Vec<_>, Vec<_>) = axes.batch.iter().copied().unzip();
        let (left_summed, right_summed): (Vec<_>, Vec<_>) =
            axes.contracting.iter().copied().unzip();
        let dot = Instruction::new(
            Opcode::Dot,
            Shape::array(like.shape.element_type(), sizes),
            sides,
        )
        .with(attr::LHS_BATCH_DIMS, left_batch)
        .with(attr::RHS_BATCH_DIMS, right_batch)
        .with(attr::LHS_CONTRACTING_DIMS, left_summed)
        .with(attr::RHS_CONTRACTING_DIMS, right_summed)
        .with(attr::OPERAND_PRECISION, like.operand_precision())
        .with(attr::DOT_ALGORITHM, like.dot_algorithm());
        self.add(dot)
    }

    /// The scalar starts of a dynamic slice or update: zero, apart from the given axes.
    fn starts(&mut self, rank: usize, given: &[(usize, InstrId)]) -> Vec<InstrId> {
        let zero = self.filled_like(given[0].1, 0.0);
        let mut starts = vec![zero; rank];
        given.iter().for_each(|&(axis, start)| starts[axis] = start);
        starts
    }

    pub(super) fn read_at(
        &mut self,
        value: InstrId,
        starts: &[(usize, InstrId)],
        sizes: &[i64],
    ) -> InstrId {
        let operands = [vec![value], self.starts(sizes.len(), starts)].concat();
        let slice = self.sized(Opcode::DynamicSlice, sizes, &operands);
        self.add(slice.with(attr::DYNAMIC_SLICE_SIZES, sizes))
    }

    pub(super) fn written_at(
        &mut self,
        value: InstrId,
        starts: &[(usize, InstrId)],
        update: InstrId,
    ) -> InstrId {
        let sizes = self.sizes(value);
        let operands = [vec![value, update], self.starts(sizes.len(), starts)].concat();
        self.add(self.sized(Opcode::DynamicUpdateSlice, &sizes, &operands))
    }

    /// XLA computes the value once, and stores it.
    pub(super) fn behind_barrier(&mut self, value: InstrId) -> InstrId {
        self.add_elementwise(Opcode::OptimizationBarrier, &[value])
    }

    /// An instruction of any computation, with other operands.
    pub(super) fn copied(
        &mut self,
        instruction: &Instruction,
        operands: impl IntoIterator<Item = InstrId>,
    ) -> InstrId {
        let mut copy = instruction.clone();
        copy.operands = operands.into_iter().collect();
        self.add(copy)
    }
}

pub(super) fn whole(sizes: &[i64]) -> Vec<Range<i64>> {
    sizes.iter().map(|&size| 0..size).collect()
}

/// The type in which sums of this type are formed.
pub(super) fn accumulator(element: ElementType) -> ElementType {
    match element.is_float() && element.bit_width() < 32 {
        true => ElementType::F32,
        false => element,
    }
}

/// The computation of a `reduce` or a `scatter`.
pub(super) fn combiner(module: &mut Module, opcode: Opcode, element: ElementType) -> CompId {
    let mut combiner = Computation::new(opcode.name());
    let sides = [0, 1].map(|at| combiner.add(Instruction::parameter(at, Shape::scalar(element))));
    let root = combiner.add_elementwise(opcode, &sides);
    combiner.set_root(root);
    module.add(combiner)
}

/// Every position in an array of these sizes, in row-major order.
pub(super) fn positions(sizes: &[i64]) -> Vec<Vec<i64>> {
    sizes.iter().fold(vec![Vec::new()], |all, &size| {
        let longer =
            |start: &Vec<i64>| Vec::from_iter((0..size).map(|at| [&start[..], &[at]].concat()));
        all.iter().flat_map(longer).collect()
    })
}

//! Writes a network as instructions, in a given order.

use super::labels::Axis;
use super::labels::{Label, LabelSet, has, set_of};
use super::network::{Array, Factor, Network, Selector};
use super::order::{Order, Subset};
use crate::hlo::{
    Computation, Direction, ElementType, InstrId, Instruction, Module, Opcode, Precision, Shape,
    SliceDimension, attr,
};
use crate::passes::rewrites::emit::{DotAxes, accumulator, combiner};

/// An array with a label for each axis.
#[derive(Clone)]
struct Term {
    value: InstrId,
    labels: Vec<Label>,
}

impl Term {
    fn axis(&self, label: Label) -> Option<i64> {
        Some(self.labels.iter().position(|&each| each == label)? as i64)
    }

    fn axes(&self, labels: &[Label]) -> Vec<i64> {
        labels
            .iter()
            .filter_map(|&label| self.axis(label))
            .collect()
    }

    fn labels_in(&self, set: LabelSet) -> Vec<Label> {
        self.labels
            .iter()
            .copied()
            .filter(|&label| has(set, label))
            .collect()
    }

    fn set(&self) -> LabelSet {
        set_of(self.labels.iter().copied())
    }
}

struct Writer<'a> {
    module: &'a mut Module,
    out: &'a mut Computation,
    network: &'a Network,
    order: &'a Order,
    /// The type of partial products.
    element: ElementType,
}

/// Gives the network's value, in the shape `result`.
pub(super) fn write(
    module: &mut Module,
    out: &mut Computation,
    (network, order): (&Network, &Order),
    result: &Shape,
) -> InstrId {
    // Another order has other partial products, which the range of f16 may not hold.
    let element = match result.element_type() {
        ElementType::F16 => ElementType::F32,
        other => other,
    };
    let mut writer = Writer {
        module,
        out,
        network,
        order,
        element,
    };
    let product = writer.product(order.kept.len() - 1);
    let output = network.labels.atoms(&network.output);
    let mut value = writer.out.add_convert(product.value, element);
    // A sum over a label that no factor has adds the same term again and again.
    let used = network.factors.iter().flat_map(|factor| {
        network
            .labels
            .atoms(&factor.axes)
            .into_iter()
            .chain(network.selected(factor))
    });
    let unused = network.labels.all() & !set_of(used.chain(output.iter().copied()));
    if unused != 0 {
        let count = writer.out.filled_like(value, network.labels.count(unused));
        value = writer
            .out
            .add_elementwise(Opcode::Multiply, &[value, count]);
    }
    let value = writer.spread(&Term { value, ..product }, &output);
    let value = out.reshaped(value, result.dimensions());
    let value = out.add_convert(value, result.element_type());
    match network.base {
        Some(base) => out.add_elementwise(Opcode::Add, &[base, value]),
        None => value,
    }
}

impl Writer<'_> {
    fn product(&mut self, subset: Subset) -> Term {
        let network = self.network;
        let only = |subset: Subset| {
            subset
                .is_power_of_two()
                .then(|| &network.factors[subset.trailing_zeros() as usize])
        };
        let kept = self.order.kept[subset];
        if let Some(factor) = only(subset) {
            let term = self.load(factor);
            return self.sum(term, kept);
        }
        let (a, b) = (
            subset ^ self.order.halves[subset],
            self.order.halves[subset],
        );
        for (one, other) in [(a, b), (b, a)] {
            if let Some(factor) = only(one)
                && let (Some(selector), Some(label)) = (factor.selector, network.selected(factor))
            {
                let selector = Selector { label, ..selector };
                let (index, other) = (self.positions(factor, label), self.product(other));
                return match other.axis(label) {
                    Some(_) => self.gather(&other, &index, selector, kept),
                    None => self.scatter(&other, &index, selector, kept),
                };
            }
        }
        let sides = [self.product(a), self.product(b)];
        self.multiply(sides, kept)
    }

    fn load(&mut self, factor: &Factor) -> Term {
        let value = match &factor.array {
            Array::Value(id) | Array::Mask(id, _) => *id,
            Array::Constant(literal) => self.out.add(Instruction::constant(literal.clone())),
        };
        let range = |(axis, size): (&Axis, i64)| match *axis {
            Axis::Along(_) => 0..size,
            Axis::At(position) => position..position + 1,
        };
        let ranges: Vec<_> = factor
            .axes
            .iter()
            .zip(self.out.sizes(value))
            .map(range)
            .collect();
        let value = self.out.cropped(value, &ranges);
        let labels = self.network.labels.atoms(&factor.axes);
        let sizes = self.network.labels.sizes(&labels);
        let mut value = self.out.reshaped(value, &sizes);
        if let Array::Mask(_, fill) = factor.array {
            let shape = Shape::array(self.element, sizes);
            let [one, fill] = [1.0, fill].map(|number| self.out.add_filled(&shape, number));
            value = self.out.chosen(value, one, fill);
        } else if self.out.element(value) == ElementType::Pred {
            value = self.out.add_convert(
                value,
                factor.selector.map_or(self.element, |_| ElementType::S32),
            );
        }
        self.diagonals(Term { value, labels })
    }

    /// Leaves one axis for a label that the term has twice.
    fn diagonals(
        &mut self,
        Term {
            mut value,
            mut labels,
        }: Term,
    ) -> Term {
        while let Some(second) = (0..labels.len()).find(|&at| labels[..at].contains(&labels[at])) {
            let (label, last) = (labels.remove(second), labels.len());
            value = self.out.with_axis_moved(value, second, last);
            let first = labels.iter().position(|&each| each == label).unwrap_or(0);
            labels.remove(first);
            value = self.out.with_axis_moved(value, first, last);
            let (size, mut sizes) = (
                self.network.labels.size(label),
                self.network.labels.sizes(&labels),
            );
            sizes.push(size * size);
            value = self.out.reshaped(value, &sizes);
            let bound = |(at, &limit): (usize, &i64)| {
                let stride = if at == labels.len() { size + 1 } else { 1 };
                SliceDimension {
                    start: 0,
                    limit,
                    stride,
                }
            };
            value = self
                .out
                .strided(value, sizes.iter().enumerate().map(bound).collect());
            labels.push(label);
        }
        Term { value, labels }
    }

    /// A selector's indices as `s32`. Those out of range become -1 or the size of `label`.
    fn positions(&mut self, factor: &Factor, label: Label) -> Term {
        let Term { mut value, labels } = self.load(factor);
        if self.out.element(value).bit_width() < 32 {
            value = self.out.add_convert(value, ElementType::S32);
        }
        value = self
            .out
            .with_number(Opcode::Minimum, value, self.network.labels.size(label));
        if self.out.element(value).is_signed() {
            value = self.out.with_number(Opcode::Maximum, value, -1);
        }
        Term {
            value: self.out.add_convert(value, ElementType::S32),
            labels,
        }
    }

    fn spread(&mut self, term: &Term, labels: &[Label]) -> InstrId {
        let target = Term {
            value: term.value,
            labels: labels.into(),
        };
        let sizes = self.network.labels.sizes(labels);
        self.out
            .spread(term.value, &sizes, &target.axes(&term.labels))
    }

    fn sum(&mut self, term: Term, kept: LabelSet) -> Term {
        let axes = term.axes(&term.labels_in(!kept));
        if axes.is_empty() {
            return term;
        }
        let value = self.out.add_convert(term.value, self.element);
        Term {
            value: self.out.summed(self.module, value, &axes),
            labels: term.labels_in(kept),
        }
    }

    fn multiply(&mut self, mut sides: [Term; 2], kept: LabelSet) -> Term {
        let shared = sides[0].set() & sides[1].set();
        let is_outer = shared & !kept == 0;
        // A `dot` is slow on many short vectors.
        let vectors = sides.iter().filter(|side| side.set() == shared).count();
        if is_outer || vectors == 2 || vectors == 1 && shared & kept != 0 {
            sides.sort_by_key(|side| std::cmp::Reverse(side.labels.len()));
            let labels = [sides[0].labels.clone(), sides[1].labels_in(!shared)].concat();
            let element = if is_outer {
                self.element
            } else {
                accumulator(self.element)
            };
            let operands = sides.map(|side| {
                let value = self.out.add_convert(side.value, element);
                self.spread(&Term { value, ..side }, &labels)
            });
            let value = self.out.add_elementwise(Opcode::Multiply, &operands);
            let product = Term { value, labels };
            let value =
                self.out
                    .summed(self.module, value, &product.axes(&product.labels_in(!kept)));
            let value = self.out.add_convert(value, self.element);
            return Term {
                value,
                labels: product.labels_in(kept),
            };
        }
        sides.sort_by_key(|side| {
            side.labels_in(!shared)
                .iter()
                .map(|&label| self.rank(label))
                .min()
                .unwrap_or(usize::MAX)
        });
        let [left, right] = &sides;
        let (batch, summed) = (
            left.labels_in(shared & kept),
            left.labels_in(shared & !kept),
        );
        let pairs = |labels| {
            left.axes(labels)
                .into_iter()
                .zip(right.axes(labels))
                .collect()
        };
        let axes = DotAxes {
            batch: pairs(&batch),
            contracting: pairs(&summed),
        };
        let mut operands = [left.value, right.value];
        let [left_type, right_type] = operands.map(|value| self.out.element(value));
        if left_type != right_type || left_type.is_complex() != self.element.is_complex() {
            operands = operands.map(|value| self.out.add_convert(value, self.element));
        }
        // What was written without a `dot` had the full precision of its type.
        let precision = self.network.precision.unwrap_or(Precision::Highest);
        let like = Instruction::new(Opcode::Dot, Shape::scalar(self.element), [])
            .with(attr::OPERAND_PRECISION, [precision; 2]);
        let labels = [batch, left.labels_in(!shared), right.labels_in(!shared)].concat();
        Term {
            value: self.out.dot(&like, operands, &axes),
            labels,
        }
    }

    /// Labels with a lower rank should be the major ones: rows that are gathered, then the result's.
    fn rank(&self, label: Label) -> usize {
        let network = self.network;
        if network
            .factors
            .iter()
            .any(|factor| network.selected(factor) == Some(label))
        {
            return 0;
        }
        let output = network.labels.atoms(&network.output);
        1 + output
            .iter()
            .position(|&each| each == label)
            .unwrap_or(output.len())
    }

    fn gather(&mut self, table: &Term, index: &Term, selector: Selector, kept: LabelSet) -> Term {
        let batch = table.labels_in(index.set());
        let offsets = table.labels_in(!index.set() & !(1 << selector.label));
        let labels = [&index.labels[..], &offsets].concat();
        let sizes = self.network.labels.sizes(&labels);
        let taken = |&label: &Label| match offsets.contains(&label) {
            true => self.network.labels.size(label),
            false => 1,
        };
        let indexed = table.axes(&[selector.label]);
        let gather = (self
            .out
            .sized(Opcode::Gather, &sizes, &[table.value, index.value]))
        .with(
            attr::OFFSET_DIMS,
            Vec::from_iter(index.labels.len() as i64..labels.len() as i64),
        )
        .with(attr::COLLAPSED_SLICE_DIMS, indexed.clone())
        .with(attr::START_INDEX_MAP, indexed)
        .with(attr::OPERAND_BATCHING_DIMS, table.axes(&batch))
        .with(attr::START_INDICES_BATCHING_DIMS, index.axes(&batch))
        .with(attr::INDEX_VECTOR_DIM, index.labels.len() as i64)
        .with(
            attr::SLICE_SIZES,
            Vec::from_iter(table.labels.iter().map(taken)),
        )
        .with(
            attr::INDICES_ARE_SORTED,
            selector.is_sorted && index.labels.len() == 1,
        );
        let mut value = self.out.add(gather);
        if !selector.clamps {
            let size = self.network.labels.size(selector.label);
            let tests = [(Direction::Ge, 0), (Direction::Lt, size)]
                .map(|(direction, bound)| self.out.compared(index.value, direction, bound));
            let in_range = self.out.add_elementwise(Opcode::And, &tests);
            let in_range = self.spread(
                &Term {
                    value: in_range,
                    ..index.clone()
                },
                &labels,
            );
            let zeros = self.out.filled_like(value, 0.0);
            value = self.out.chosen(in_range, value, zeros);
        }
        self.sum(Term { value, labels }, kept)
    }

    fn scatter(&mut self, rows: &Term, index: &Term, selector: Selector, kept: LabelSet) -> Term {
        let (batch, window) = (index.labels_in(kept), rows.labels_in(!index.set()));
        let element = accumulator(self.element);
        let wide = Term {
            value: self.out.add_convert(rows.value, element),
            ..rows.clone()
        };
        let updates = self.spread(&wide, &[&index.labels[..], &window].concat());
        let labels = [&batch[..], &[selector.label], &window].concat();
        let (axis, size) = (batch.len(), self.network.labels.size(selector.label));
        // With a row at each end for the indices that are out of range, the scatter that drops
        // them and the one that clamps them are the same instruction. A gradient often needs both.
        let has_ends =
            size > 2 && self.network.labels.count(index.set() & !kept) >= 4.0 * size as f64;
        let mut sizes = self.network.labels.sizes(&labels);
        let mut positions = index.value;
        if has_ends {
            sizes[axis] += 2;
            positions = self.out.with_number(Opcode::Add, positions, 1);
        } else if selector.clamps {
            positions = self.out.with_number(Opcode::Maximum, positions, 0);
            positions = self.out.with_number(Opcode::Minimum, positions, size - 1);
        }
        let zeros = self
            .out
            .add_filled(&Shape::array(element, sizes.clone()), 0.0);
        let rank = index.labels.len() as i64;
        let scatter = (self
            .out
            .sized(Opcode::Scatter, &sizes, &[zeros, positions, updates]))
        .with(
            attr::UPDATE_WINDOW_DIMS,
            Vec::from_iter(rank..rank + window.len() as i64),
        )
        .with(attr::INSERTED_WINDOW_DIMS, [axis as i64])
        .with(attr::SCATTER_DIMS_TO_OPERAND_DIMS, [axis as i64])
        .with(attr::INPUT_BATCHING_DIMS, Vec::from_iter(0..axis as i64))
        .with(attr::SCATTER_INDICES_BATCHING_DIMS, index.axes(&batch))
        .with(attr::INDEX_VECTOR_DIM, rank)
        .with(attr::INDICES_ARE_SORTED, selector.is_sorted && rank == 1)
        .with(attr::TO_APPLY, combiner(self.module, Opcode::Add, element));
        let mut value = self.out.add(scatter);
        if has_ends && selector.clamps {
            let [first, last] = [0, size].map(|at| {
                let pair = [at, at + 1].map(|row| self.out.sliced(value, axis, row..row + 1));
                self.out.add_elementwise(Opcode::Add, &pair)
            });
            let middle = self.out.sliced(value, axis, 2..size);
            value = self.out.joined(&[first, middle, last], axis);
        } else if has_ends {
            value = self.out.sliced(value, axis, 1..size + 1);
        }
        Term {
            value: self.out.add_convert(value, self.element),
            labels,
        }
    }
}

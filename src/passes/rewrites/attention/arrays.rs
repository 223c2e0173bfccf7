//! Appends arithmetic on arrays with named axes. Operands are transposed and broadcast to fit.

use super::axes::{Axis, Graph, View, extent, without};
use crate::hlo::*;
use crate::passes::rewrites::emit::combiner;

/// The computation is out of its module meanwhile.
pub(super) struct Arrays<'a> {
    pub module: &'a mut Module,
    pub computation: &'a mut Computation,
}

impl Arrays<'_> {
    pub fn graph(&self) -> Graph<'_> {
        Graph {
            module: self.module,
            computation: self.computation,
        }
    }

    pub fn element(&self, view: &View) -> ElementType {
        self.graph().element(view.id)
    }

    pub fn scalar(&mut self, element: ElementType, value: f64) -> View {
        let id = self.computation.add_filled(&Shape::scalar(element), value);
        View::new(id, [])
    }

    pub fn convert(&mut self, view: &View, element: ElementType) -> View {
        view.with(self.computation.add_convert(view.id, element))
    }

    /// With one dimension for each of `axes`, which include its own.
    fn spread(&mut self, view: &View, axes: &[Axis]) -> InstrId {
        let element = self.element(view);
        let own = positions(&view.axes, axes);
        let mut order: Vec<i64> = (0..own.len() as i64).collect();
        order.sort_by_key(|&at| own[at as usize]);
        let places: Vec<_> = order.iter().map(|&at| own[at as usize]).collect();
        let id = (self.computation).add_reshape(view.id, shape(element, &view.axes));
        let id = self.computation.add_transpose(id, order);
        (self.computation).add_broadcast(id, &shape(element, axes), &places)
    }

    /// With one dimension for each group of axes.
    pub fn arrange(&mut self, view: &View, groups: &[&[Axis]]) -> InstrId {
        let id = self.spread(view, &groups.concat());
        let sizes: Vec<_> = groups.iter().map(|axes| extent(axes)).collect();
        let shape = Shape::array(self.element(view), sizes);
        self.computation.add_reshape(id, shape)
    }

    /// A copy of an elementwise instruction, on other operands.
    pub fn like(&mut self, mut op: Instruction, operands: &[&View]) -> View {
        let widest = operands.iter().max_by_key(|view| view.axes.len());
        let mut axes = widest.map_or(Vec::new(), |view| view.axes.clone());
        for view in operands {
            axes.extend(without(&view.axes, &axes));
        }
        op.operands = (operands.iter().map(|view| self.spread(view, &axes))).collect();
        op.shape = shape(op.shape.element_type(), &axes);
        op.set_name("");
        View::new(self.computation.add(op), axes)
    }

    /// An elementwise op whose result has the type of its last operand.
    pub fn map(&mut self, opcode: Opcode, operands: &[&View]) -> View {
        let element = self.element(operands[operands.len() - 1]);
        self.like(
            Instruction::new(opcode, Shape::scalar(element), []),
            operands,
        )
    }

    pub fn with_number(&mut self, opcode: Opcode, view: &View, number: f64) -> View {
        let number = self.scalar(self.element(view), number);
        self.map(opcode, &[view, &number])
    }

    pub fn compare(&mut self, view: &View, direction: Direction, number: f64) -> View {
        let number = self.scalar(self.element(view), number);
        let compare = Instruction::new(Opcode::Compare, Shape::scalar(ElementType::Pred), []);
        self.like(compare.with(attr::DIRECTION, direction), &[view, &number])
    }

    /// `view` where `mask` holds, and `other` elsewhere.
    pub fn keep(&mut self, mask: &View, view: &View, other: f64) -> View {
        let other = self.scalar(self.element(view), other);
        self.map(Opcode::Select, &[mask, view, &other])
    }

    /// By `add`, `maximum` or `or`, over those of the axes that it has.
    pub fn reduce(&mut self, opcode: Opcode, view: &View, over: &[Axis]) -> View {
        let kept = without(&view.axes, over);
        if kept == view.axes {
            return view.clone();
        }
        let element = self.element(view);
        let start = match opcode {
            Opcode::Maximum => f64::NEG_INFINITY,
            _ => 0.0,
        };
        let operands = [
            self.spread(view, &view.axes),
            self.scalar(element, start).id,
        ];
        let reduce = Instruction::new(Opcode::Reduce, shape(element, &kept), operands)
            .with(
                attr::DIMENSIONS,
                positions(&without(&view.axes, &kept), &view.axes),
            )
            .with(attr::TO_APPLY, combiner(self.module, opcode, element));
        View::new(self.computation.add(reduce), kept)
    }

    /// The product, summed over axes that both have.
    pub fn dot(&mut self, lhs: &View, rhs: &View, over: &[Axis]) -> View {
        let free = [without(&lhs.axes, &rhs.axes), without(&rhs.axes, &lhs.axes)];
        let batch = without(&without(&lhs.axes, &free[0]), over);
        let axes = [&batch[..], &free[0], &free[1]].concat();
        let operands = [lhs, rhs].map(|view| self.spread(view, &view.axes));
        let dot = Instruction::new(Opcode::Dot, shape(self.element(lhs), &axes), operands)
            .with(attr::LHS_BATCH_DIMS, positions(&batch, &lhs.axes))
            .with(attr::RHS_BATCH_DIMS, positions(&batch, &rhs.axes))
            .with(attr::LHS_CONTRACTING_DIMS, positions(over, &lhs.axes))
            .with(attr::RHS_CONTRACTING_DIMS, positions(over, &rhs.axes));
        View::new(self.computation.add(dot), axes)
    }

    pub fn iota(&mut self, axis: Axis) -> View {
        let iota = Instruction::new(Opcode::Iota, shape(ElementType::S32, &[axis]), []);
        let id = self.computation.add(iota.with(attr::IOTA_DIMENSION, 0));
        View::new(id, [axis])
    }

    /// Gives what `build` appends the source line of `original`.
    pub fn on_behalf_of<T>(&mut self, original: InstrId, build: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.computation.ids().len();
        let built = build(self);
        let original = self.computation[original].clone();
        for index in before..self.computation.ids().len() {
            let id = self.computation.ids()[index];
            self.computation[id].copy_attribute(&original, Attr::Metadata);
        }
        built
    }
}

fn shape(element: ElementType, axes: &[Axis]) -> Shape {
    Shape::array(element, Vec::from_iter(axes.iter().map(|axis| axis.size)))
}

fn positions(axes: &[Axis], among: &[Axis]) -> Vec<i64> {
    let position = |axis| among.iter().position(|each| each == axis);
    axes.iter()
        .filter_map(position)
        .map(|at| at as i64)
        .collect()
}

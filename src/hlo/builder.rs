//! Appends instructions to a computation, and works out their shapes.
//!
//! Invariant: nothing is checked here. Operands must fit, as the verifier will demand.
//! Invariant: a step that would change nothing gives its operand, and appends nothing.

use super::*;

impl Computation {
    /// A scalar `constant` of the low bits of `bits`.
    pub fn add_scalar(&mut self, element_type: ElementType, bits: u64) -> InstrId {
        self.add(Instruction::constant(Literal::from_bits(
            element_type,
            bits,
        )))
    }

    /// The instruction, yet to be added, that fills an array with a scalar.
    pub fn splat(&mut self, scalar: Literal, shape: &Shape) -> Instruction {
        let constant = Instruction::constant(scalar);
        if shape.is_scalar() {
            return constant;
        }
        Instruction::new(Opcode::Broadcast, shape.clone(), [self.add(constant)])
    }

    /// An array that has `value` in every element.
    pub fn add_filled(&mut self, shape: &Shape, value: f64) -> InstrId {
        let filled = self.splat(Literal::scalar(shape.element_type(), value), shape);
        self.add(filled)
    }

    /// An array that has these bits in every element.
    pub fn add_filled_with_bits(&mut self, shape: &Shape, bits: u64) -> InstrId {
        let filled = self.splat(Literal::from_bits(shape.element_type(), bits), shape);
        self.add(filled)
    }

    /// Zero in every element of any shape but a buffer.
    pub fn add_zeros(&mut self, shape: &Shape) -> InstrId {
        if shape.is_tuple() {
            let elements: Vec<_> = shape
                .tuple_elements()
                .iter()
                .map(|element| self.add_zeros(element))
                .collect();
            return self.add_tuple(&elements);
        }
        if !shape.is_array() {
            return self.add(Instruction::new(Opcode::AfterAll, Shape::token(), []));
        }
        self.add_filled(shape, 0.0)
    }

    /// An instruction whose result has the shape of its last operand.
    pub fn add_elementwise(&mut self, opcode: Opcode, operands: &[InstrId]) -> InstrId {
        let shape = self[operands[operands.len() - 1]].shape.clone();
        self.add(Instruction::new(opcode, shape, operands.iter().copied()))
    }

    /// An elementwise instruction whose result has another type than its operands.
    pub fn add_with_type(
        &mut self,
        opcode: Opcode,
        element: ElementType,
        operands: &[InstrId],
    ) -> InstrId {
        let shape = self[operands[0]].shape.with_element_type(element);
        self.add(Instruction::new(opcode, shape, operands.iter().copied()))
    }

    pub fn add_compare(&mut self, direction: Direction, left: InstrId, right: InstrId) -> InstrId {
        let compare = self.add_with_type(Opcode::Compare, ElementType::Pred, &[left, right]);
        self[compare].set(attr::DIRECTION, direction);
        compare
    }

    pub fn add_convert(&mut self, value: InstrId, element: ElementType) -> InstrId {
        if self[value].shape.element_type() == element {
            return value;
        }
        self.add_with_type(Opcode::Convert, element, &[value])
    }

    pub fn add_reshape(&mut self, value: InstrId, shape: Shape) -> InstrId {
        if self[value].shape.compatible(&shape) {
            return value;
        }
        self.add(Instruction::new(Opcode::Reshape, shape, [value]))
    }

    pub fn add_transpose(&mut self, value: InstrId, permutation: Vec<i64>) -> InstrId {
        if permutation.is_sorted() {
            return value;
        }
        let shape = self[value].shape.with_axes(&permutation);
        self.add(
            Instruction::new(Opcode::Transpose, shape, [value]).with(attr::DIMENSIONS, permutation),
        )
    }

    /// Spreads `value` over the dimensions of `like`, of which its own become `axes`.
    pub fn add_broadcast(&mut self, value: InstrId, like: &Shape, axes: &[i64]) -> InstrId {
        if self[value].shape.rank() == like.rank() {
            return value;
        }
        let shape = like.with_element_type(self[value].shape.element_type());
        self.add(Instruction::new(Opcode::Broadcast, shape, [value]).with(attr::DIMENSIONS, axes))
    }

    /// The part of an array that starts at `start` along its first axis and at 0 along the others.
    pub fn add_corner(&mut self, value: InstrId, start: i64, shape: Shape) -> InstrId {
        let starts = std::iter::once(start).chain(std::iter::repeat(0));
        let bound = |(start, size): (i64, &i64)| SliceDimension {
            start,
            limit: start + size,
            stride: 1,
        };
        let bounds: Vec<_> = starts.zip(shape.dimensions()).map(bound).collect();
        self.add(Instruction::new(Opcode::Slice, shape, [value]).with(attr::SLICE, bounds))
    }

    /// Pads a static array with the scalar `filler`.
    pub fn add_pad(
        &mut self,
        value: InstrId,
        filler: InstrId,
        padding: Vec<PaddingDimension>,
    ) -> InstrId {
        let padded = |(&size, pad): (&i64, &PaddingDimension)| {
            pad.low + size + (size - 1).max(0) * pad.interior + pad.high
        };
        let sizes: Vec<i64> = self[value]
            .shape
            .dimensions()
            .iter()
            .zip(&padding)
            .map(padded)
            .collect();
        let shape = Shape::array(self[value].shape.element_type(), sizes);
        self.add(Instruction::new(Opcode::Pad, shape, [value, filler]).with(attr::PADDING, padding))
    }

    pub fn add_tuple(&mut self, elements: &[InstrId]) -> InstrId {
        let shape = Shape::tuple(elements.iter().map(|&id| self[id].shape.clone()));
        self.add(Instruction::new(
            Opcode::Tuple,
            shape,
            elements.iter().copied(),
        ))
    }

    /// A `get-tuple-element`. The tuple must have that element.
    pub fn add_element(&mut self, tuple: InstrId, index: usize) -> InstrId {
        let shape = self[tuple].shape.tuple_elements()[index].clone();
        self.add(
            Instruction::new(Opcode::GetTupleElement, shape, [tuple])
                .with(attr::INDEX, index as i64),
        )
    }

    /// Takes a value apart, and gives its leaves in order.
    pub fn add_leaves(&mut self, value: InstrId) -> Vec<InstrId> {
        if !self[value].shape.is_tuple() {
            return vec![value];
        }
        let mut leaves = Vec::new();
        for index in 0..self[value].shape.tuple_elements().len() {
            let element = self.add_element(value, index);
            leaves.extend(self.add_leaves(element));
        }
        leaves
    }

    /// Puts leaves together in a shape. There must be enough of them.
    pub fn add_nested(
        &mut self,
        shape: &Shape,
        leaves: &mut impl Iterator<Item = InstrId>,
    ) -> InstrId {
        if !shape.is_tuple() {
            return leaves.next().expect("a value for each leaf");
        }
        let elements: Vec<_> = shape
            .tuple_elements()
            .iter()
            .map(|element| self.add_nested(element, leaves))
            .collect();
        self.add_tuple(&elements)
    }
}

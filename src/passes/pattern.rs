//! A read-only view of an instruction and its operands, for rules that match on them.

use crate::hlo::{Computation, InstrId, Instruction, Literal, Module, Opcode};

/// An instruction in its computation.
#[derive(Clone, Copy)]
pub(super) struct Node<'c> {
    pub computation: &'c Computation,
    pub id: InstrId,
}

impl std::ops::Deref for Node<'_> {
    type Target = Instruction;

    fn deref(&self) -> &Instruction {
        &self.computation[self.id]
    }
}

impl<'c> Node<'c> {
    pub fn new(computation: &'c Computation, id: InstrId) -> Self {
        Self { computation, id }
    }

    pub fn operand(self, index: usize) -> Self {
        Self {
            id: self.operands[index],
            ..self
        }
    }

    pub fn sizes(self) -> &'c [i64] {
        self.computation[self.id].shape.dimensions()
    }

    /// Whether a rule may look through it: it has no sharding or unknown attribute to lose, and
    /// its shape and those of its operands are static.
    pub fn is_bare(self) -> bool {
        let is_static = |&id: &InstrId| self.computation[id].shape.is_static();
        self.sharding().is_none()
            && self.unknown_attributes().is_empty()
            && self.shape.is_static()
            && self.operands.iter().all(is_static)
    }

    /// Itself, if it has this opcode and is bare.
    pub fn of(self, opcode: Opcode) -> Option<Self> {
        (self.opcode == opcode && self.is_bare()).then_some(self)
    }

    /// Its first operand, if it has this opcode and is bare.
    pub fn inside(self, opcode: Opcode) -> Option<Self> {
        Some(self.of(opcode)?.operand(0))
    }

    /// Its two operands in both orders, for matching a commutative op.
    pub fn either_way(self) -> [(Self, Self); 2] {
        let (left, right) = (self.operand(0), self.operand(1));
        [(left, right), (right, left)]
    }

    /// A constant whose first element is in every element of this value.
    pub fn splat(self) -> Option<&'c Literal> {
        let source = self.inside(Opcode::Broadcast).unwrap_or(self);
        self.computation[source.id]
            .literal()
            .filter(|literal| source.opcode == Opcode::Constant && literal.is_splat())
    }

    /// The number that is in every element, unless it is complex.
    pub fn splat_value(self) -> Option<f64> {
        self.splat()?.float(0)
    }

    /// Whether every element is zero, of either sign.
    pub fn is_zero(self) -> bool {
        let bytes = self.splat().and_then(Literal::bytes);
        self.splat_value() == Some(0.0) || bytes.is_some_and(|all| all.iter().all(|&b| b == 0))
    }

    /// The one op that a `reduce`, a `reduce-window` or a `scatter` combines its elements with.
    pub fn combiner(self, module: &Module) -> Option<Opcode> {
        let callee = &module[self.to_apply()?];
        let root = &callee[callee.root()];
        let number = |at: usize| callee[*root.operands.get(at)?].parameter_number();
        let is_plain = root.opcode.is_commutative()
            && callee.ids().len() == 3
            && matches!((number(0)?, number(1)?), (0, 1) | (1, 0));
        is_plain.then_some(root.opcode)
    }

    /// Another way to the same shape.
    pub fn as_op(self, opcode: Opcode, operands: impl IntoIterator<Item = InstrId>) -> Instruction {
        Instruction::new(opcode, self.shape.clone(), operands)
    }
}

//! Elementwise formulas, written with Rust's operators. Each step appends an instruction.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::hlo::{Computation, Direction, ElementType, InstrId, Opcode, Shape};

/// A value in the computation that [`evaluate`] works on.
#[derive(Clone, Copy)]
pub(super) struct Term<'f, 'c> {
    computation: &'f RefCell<&'c mut Computation>,
    id: InstrId,
}

/// Appends a formula of some values, and gives its value.
pub(super) fn evaluate(
    computation: &mut Computation,
    operands: &[InstrId],
    formula: impl for<'f, 'c> FnOnce(&[Term<'f, 'c>]) -> Term<'f, 'c>,
) -> InstrId {
    let computation = &RefCell::new(computation);
    let terms: Vec<_> = operands
        .iter()
        .map(|&id| Term { computation, id })
        .collect();
    formula(&terms).id
}

impl Term<'_, '_> {
    fn append(self, step: impl FnOnce(&mut Computation) -> InstrId) -> Self {
        Self {
            id: step(&mut self.computation.borrow_mut()),
            ..self
        }
    }

    fn shape(self) -> Shape {
        self.computation.borrow()[self.id].shape.clone()
    }

    pub fn element(self) -> ElementType {
        self.shape().element_type()
    }

    /// A constant of the same shape and type.
    pub fn constant(self, value: f64) -> Self {
        let shape = self.shape();
        self.append(|computation| computation.add_filled(&shape, value))
    }

    pub fn constant_bits(self, bits: u64) -> Self {
        let shape = self.shape();
        self.append(|computation| computation.add_filled_with_bits(&shape, bits))
    }

    pub fn unary(self, opcode: Opcode) -> Self {
        self.append(|computation| computation.add_elementwise(opcode, &[self.id]))
    }

    pub fn binary(self, opcode: Opcode, other: Self) -> Self {
        self.append(|computation| computation.add_elementwise(opcode, &[self.id, other.id]))
    }

    /// With an integer constant.
    pub fn with_bits(self, opcode: Opcode, bits: u64) -> Self {
        self.binary(opcode, self.constant_bits(bits))
    }

    /// An op whose result has the type `element`.
    pub fn giving(self, opcode: Opcode, element: ElementType) -> Self {
        self.append(|computation| computation.add_with_type(opcode, element, &[self.id]))
    }

    pub fn convert(self, element: ElementType) -> Self {
        self.append(|computation| computation.add_convert(self.id, element))
    }

    pub fn compare(self, direction: Direction, other: Self) -> Self {
        self.append(|computation| computation.add_compare(direction, self.id, other.id))
    }

    pub fn is(self, direction: Direction, value: f64) -> Self {
        self.compare(direction, self.constant(value))
    }

    pub fn is_finite(self) -> Self {
        self.giving(Opcode::IsFinite, ElementType::Pred)
    }

    /// For a `pred`.
    pub fn select(self, yes: Self, no: Self) -> Self {
        self.append(|computation| {
            computation.add_elementwise(Opcode::Select, &[self.id, yes.id, no.id])
        })
    }

    pub fn abs(self) -> Self {
        self.unary(Opcode::Abs)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Opcode::Sqrt)
    }

    /// The bits of an `f32` or an `f64`, as a signed integer.
    pub fn bits(self) -> Self {
        let integer = if self.element() == ElementType::F64 {
            ElementType::S64
        } else {
            ElementType::S32
        };
        self.giving(Opcode::BitcastConvert, integer)
    }

    /// The reverse of [`Term::bits`].
    pub fn as_float(self) -> Self {
        let float = if self.element() == ElementType::S64 {
            ElementType::F64
        } else {
            ElementType::F32
        };
        self.giving(Opcode::BitcastConvert, float)
    }

    /// For an `f32` or an `f64` that is not negative. It takes the sign of a zero too.
    pub fn with_sign_of(self, other: Self) -> Self {
        other.bits().is(Direction::Lt, 0.0).select(-self, self)
    }

    /// The real and the imaginary part.
    pub fn parts(self) -> (Self, Self) {
        let real = self.element().real_part();
        (
            self.giving(Opcode::Real, real),
            self.giving(Opcode::Imag, real),
        )
    }

    pub fn complex(self, imaginary: Self) -> Self {
        let element = if self.element() == ElementType::F64 {
            ElementType::C128
        } else {
            ElementType::C64
        };
        self.append(|computation| {
            computation.add_with_type(Opcode::Complex, element, &[self.id, imaginary.id])
        })
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $opcode:ident;)*) => {$(
        impl $operator for Term<'_, '_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary(Opcode::$opcode, other)
            }
        }

        impl $operator<f64> for Term<'_, '_> {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                self.binary(Opcode::$opcode, self.constant(other))
            }
        }
    )*};
}

operators! {
    Add add Add;
    Sub sub Subtract;
    Mul mul Multiply;
    Div div Divide;
}

impl Neg for Term<'_, '_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Opcode::Negate)
    }
}

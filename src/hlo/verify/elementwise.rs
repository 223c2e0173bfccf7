//! Operations on each element by itself.

use super::op::{Dims, Op, Types};
use super::rule::Rule;
use crate::hlo::{Attr, ElementType, Opcode, Shape};
use crate::support::error::Result;

fn operand_types(opcode: Opcode) -> Types {
    use Opcode::*;
    match opcode {
        Add | Maximum | Minimum | Mulhi | Multiply => Types::ANY,
        Divide | Negate | Power | Remainder | ShiftLeft | ShiftRightArithmetic
        | ShiftRightLogical | Subtract => Types::NUMBER,
        Abs | Sign => Types("a signed type", |of| {
            of.is_signed() || of.is_float() || of.is_complex()
        }),
        And | Not | Or | Xor => Types("pred or an integer type", |of| {
            of.is_integer() || of == ElementType::Pred
        }),
        Clz | PopulationCount => Types::INTEGER,
        Cbrt | Ceil | Erf | Floor | Fma | IsFinite | RoundNearestAfz | RoundNearestEven => {
            Types::FLOAT
        }
        Complex => Types("f32 or f64", |of| {
            matches!(of, ElementType::F32 | ElementType::F64)
        }),
        _ => Types::INEXACT,
    }
}

/// HLO never broadcasts or converts by itself, which is the usual cause of a mismatch.
fn expect_like(op: &Op, index: usize, other: &Shape) -> Result<()> {
    if op.operand(index).compatible(other) {
        return Ok(());
    }
    op.expect_operand_type(index, other.element_type())
        .map_err(|error| error.with_help("add a `convert`"))?;
    op.expect_operand_sizes(index, other.dimensions())
        .map_err(|error| {
            error.with_help("HLO has no implicit broadcasting: add a `broadcast` or a `reshape`")
        })
}

pub(super) fn arithmetic(op: &Op) -> Result<()> {
    let first = op.array_of(0, operand_types(op.opcode))?;
    (1..op.operands.len()).try_for_each(|index| expect_like(op, index, first))?;
    let result = match (op.opcode, first.element_type()) {
        (Opcode::Abs | Opcode::Imag | Opcode::Real, of) => of.real_part(),
        (Opcode::IsFinite, _) => ElementType::Pred,
        (Opcode::Complex, ElementType::F32) => ElementType::C64,
        (Opcode::Complex, _) => ElementType::C128,
        (_, of) => of,
    };
    op.expect_array_result(result, first.dimensions())
}

pub(super) fn compare(op: &Op) -> Result<()> {
    let first = op.array(0)?;
    expect_like(op, 1, first)?;
    op.required(Attr::Direction, op.direction())?;
    op.expect_array_result(ElementType::Pred, first.dimensions())
}

pub(super) fn select(op: &Op) -> Result<()> {
    let on_true = op.array(1)?;
    expect_like(op, 2, on_true)?;
    if !op.expect_operand_type(0, ElementType::Pred)?.is_scalar() {
        op.expect_operand_sizes(0, on_true.dimensions())?;
    }
    op.expect_result(on_true)
}

pub(super) fn clamp(op: &Op) -> Result<()> {
    let operand = op.array(1)?;
    for bound in [0, 2] {
        if !op
            .expect_operand_type(bound, operand.element_type())?
            .is_scalar()
        {
            op.expect_operand_sizes(bound, operand.dimensions())?;
        }
    }
    op.expect_result(operand)
}

pub(super) fn convert(op: &Op) -> Result<()> {
    op.expect_array_result(op.result_array()?.element_type(), op.array(0)?.dimensions())
}

pub(super) fn bitcast_convert(op: &Op) -> Result<()> {
    let operand = op.array(0)?;
    let to = op.result_array()?.element_type();
    let width = |of: ElementType| {
        if of == ElementType::Pred {
            8
        } else {
            i64::from(of.bit_width())
        }
    };
    let old = width(operand.element_type());
    let new = width(to);
    if operand.element_type().is_complex() != to.is_complex() {
        return Err(op.at_operand(
            Rule::OperandType,
            0,
            if to.is_complex() {
                "a complex type"
            } else {
                "a real type"
            },
        ));
    }
    if old.max(new) % old.min(new) != 0 {
        return Err(op.at_operand(
            Rule::OperandType,
            0,
            format!("a width that divides or is a multiple of {new} bits"),
        ));
    }
    let mut sizes = Dims::from_slice(operand.dimensions());
    if old > new {
        sizes.push(old / new);
    } else if old < new && sizes.pop() != Some(new / old) {
        return Err(op.at_operand(
            Rule::OperandShape,
            0,
            format!("a last dimension of {} to make one {to}", new / old),
        ));
    }
    op.expect_array_result(to, &sizes)
}

pub(super) fn stochastic_convert(op: &Op) -> Result<()> {
    let operand = op.array_of(0, Types::FLOAT)?;
    let bits = operand.element_type().bit_width();
    let random = op.array(1)?.element_type();
    if !random.is_unsigned() || random.bit_width() != bits {
        return Err(op.at_operand(
            Rule::OperandType,
            1,
            format!("an unsigned type of {bits} bits"),
        ));
    }
    op.expect_operand_sizes(1, operand.dimensions())?;
    convert(op)
}

pub(super) fn reduce_precision(op: &Op) -> Result<()> {
    let operand = op.array_of(0, Types::FLOAT)?;
    op.expect_at_least(
        Attr::ExponentBits,
        op.required(Attr::ExponentBits, op.exponent_bits())?,
        1,
    )?;
    op.expect_at_least(
        Attr::MantissaBits,
        op.required(Attr::MantissaBits, op.mantissa_bits())?,
        0,
    )?;
    op.expect_result(operand)
}

//! Identities of elementwise operations.

use super::{Identity, Node};
use crate::hlo::{Direction, ElementType, Literal, Opcode};

pub(super) fn identity(node: Node, fast_math: bool) -> Option<Identity> {
    if !node.opcode.is_elementwise() || !node.shape.is_array() {
        return None;
    }
    let of = node.operand(0).shape.element_type();
    // Integers obey the laws that fast math assumes of floats.
    let obeys_algebra = fast_math || !of.real_part().is_float();
    match node.operands.len() {
        1 => unary(node, node.operand(0), fast_math),
        2 if of.is_complex() => None,
        2 => {
            let left = node.operand(0);
            let right = node.operand(1);
            let swapped = || {
                node.opcode
                    .is_commutative()
                    .then(|| with_constant(node, right, left, obeys_algebra))
                    .flatten()
            };
            with_itself(node, obeys_algebra)
                .or_else(|| with_constant(node, left, right, obeys_algebra))
                .or_else(swapped)
        }
        _ if node.opcode == Opcode::Select => select(node),
        _ => None,
    }
}

fn unary(node: Node, operand: Node, fast_math: bool) -> Option<Identity> {
    use Opcode::*;
    let from = operand.shape.element_type();
    let to = node.shape.element_type();
    Some(match node.opcode {
        Copy if node.shape == operand.shape => operand.value(),
        Convert if from == to => operand.value(),
        Convert => operand
            .inside(Convert)
            .filter(|first| first.shape.element_type() == to && holds(from, to))?
            .value(),
        Negate | Not => operand.inside(node.opcode)?.value(),
        Abs | Ceil | Floor | RoundNearestAfz | RoundNearestEven
            if operand.opcode == node.opcode =>
        {
            operand.value()
        }
        Abs => Identity::Simpler(node.as_op(Abs, [operand.inside(Negate)?.id])),
        Real if !from.is_complex() => operand.value(),
        Real => operand.inside(Complex)?.value(),
        Imag => operand.inside(Complex).map(|_| operand.operand(1))?.value(),
        Log if fast_math && from.is_float() => operand.inside(Exp)?.value(),
        Exp if fast_math && from.is_float() => operand.inside(Log)?.value(),
        _ => return None,
    })
}

/// Whether every value of `narrow` comes back unchanged from `wide`.
fn holds(wide: ElementType, narrow: ElementType) -> bool {
    use ElementType::*;
    match (wide.integer_range(), narrow.integer_range()) {
        (Some((least, greatest)), Some((low, high))) => least <= low && high <= greatest,
        _ => matches!(
            (wide, narrow),
            (F64, F32 | F16 | BF16) | (F32, F16 | BF16) | (C128, C64)
        ),
    }
}

fn with_itself(node: Node, obeys_algebra: bool) -> Option<Identity> {
    use Opcode::*;
    let constant = |value: bool| {
        Identity::Splat(Literal::scalar(
            node.shape.element_type(),
            f64::from(u8::from(value)),
        ))
    };
    Some(match node.opcode {
        _ if node.operands[0] != node.operands[1] => return None,
        And | Maximum | Minimum | Or => node.operand(0).value(),
        Subtract | Xor if obeys_algebra => constant(false),
        Compare if obeys_algebra => constant(matches!(
            node.direction()?,
            Direction::Eq | Direction::Ge | Direction::Le
        )),
        _ => return None,
    })
}

fn with_constant(node: Node, other: Node, constant: Node, obeys_algebra: bool) -> Option<Identity> {
    use Opcode::*;
    let literal = constant.splat()?;
    let of = constant.shape.element_type();
    let value = literal.float(0)?;
    let all_ones = literal.bits(0)?.count_ones()
        == if of == ElementType::Pred {
            1
        } else {
            of.bit_width()
        };
    let is_zero = value == 0.0;
    let is_negative = value.is_sign_negative();
    Some(match node.opcode {
        // -0 + 0 is +0, so only -0 leaves every float as it is.
        Add if is_zero && (is_negative || obeys_algebra) => other.value(),
        Subtract if is_zero && (!is_negative || obeys_algebra) => other.value(),
        Divide | Multiply | Power if value == 1.0 => other.value(),
        Multiply if value == -1.0 => Identity::Simpler(node.as_op(Negate, [other.id])),
        Multiply if is_zero && obeys_algebra => constant.value(),
        Power if value == 2.0 && obeys_algebra => {
            Identity::Simpler(node.as_op(Multiply, [other.id, other.id]))
        }
        Divide if obeys_algebra && of.is_float() => Identity::Scaled(
            Some(Literal::scalar(of, value.recip()))
                .filter(|by| by.float(0).is_some_and(f64::is_normal))?,
        ),
        Or | ShiftLeft | ShiftRightArithmetic | ShiftRightLogical | Xor if is_zero => other.value(),
        And if all_ones => other.value(),
        And if is_zero => constant.value(),
        Or if all_ones => constant.value(),
        Maximum if value == f64::NEG_INFINITY => other.value(),
        Minimum if value == f64::INFINITY => other.value(),
        _ => return None,
    })
}

fn select(node: Node) -> Option<Identity> {
    let [choice, on_true, on_false] = [0, 1, 2].map(|index| node.operand(index));
    if on_true.id == on_false.id {
        return Some(on_true.value());
    }
    if let Some(opposite) = choice.inside(Opcode::Not) {
        return Some(Identity::Simpler(
            node.as_op(Opcode::Select, [opposite.id, on_false.id, on_true.id]),
        ));
    }
    Some(
        if choice.splat()?.bits(0)? == 0 {
            on_false
        } else {
            on_true
        }
        .value(),
    )
}

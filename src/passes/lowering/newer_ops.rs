//! Writes newer ops with older ones, for a compiler that predates them.
//!
//! An opcode is a string in a proto, so a compiler's StableHLO version has to tell its age.

use super::term::{self, Term};
use super::{fma, functions, scan};
use crate::hlo::{
    Attr, ComparisonType, Computation, Direction, InstrId, Instruction, Module, Opcode, Shape,
    SliceDimension, attr,
};
use crate::stablehlo::Version;
use crate::support::error::Result;

/// The version from which every compiler is known to implement an instruction, if it can be written
/// otherwise.
fn since(instruction: &Instruction) -> Option<Version> {
    use Opcode::*;
    Some(match instruction.opcode {
        Acos | Acosh | Asin | Asinh | Atanh | Cosh | Mulhi | Scan | Sinh => [1, 20, 0],
        Compare if instruction.comparison_type() == Some(ComparisonType::WeakOrder) => [1, 22, 0],
        Exp2 | Log2 => [1, 23, 0],
        Fma => [1, 24, 0],
        DotGeneral if instruction.operands.len() == 2 => [1, 25, 0],
        // StableHLO lacks it, so jaxlib cannot be given one.
        Shuffle => [u32::MAX, 0, 0],
        _ => return None,
    })
}

pub fn has_newer_ops(module: &Module, version: Version) -> bool {
    module
        .instructions()
        .any(|instruction| since(instruction) > Some(version))
}

/// Says whether there were any.
pub fn expand_newer_ops(module: &mut Module, version: Version) -> Result<bool> {
    if !has_newer_ops(module, version) {
        return Ok(false);
    }
    for owner in module.ids().to_vec() {
        let mut computation = module.take(owner);
        computation.rewrite(|computation, id| {
            Ok((since(&computation[id]) > Some(version)).then(|| expand(module, computation, id)))
        })?;
        module[owner] = computation;
    }
    Ok(true)
}

fn expand(module: &mut Module, computation: &mut Computation, id: InstrId) -> InstrId {
    let original = computation[id].clone();
    let first_new = computation.ids().len();
    let value = match (original.opcode, original.direction()) {
        (Opcode::Scan, _) => scan::as_loop(module, computation, id),
        (Opcode::DotGeneral, _) => {
            let dot = computation.add(original.clone());
            computation[dot].opcode = Opcode::Dot;
            dot
        }
        (Opcode::Shuffle, _) => rotate(computation, &original),
        (Opcode::Mulhi, _) => term::evaluate(computation, &original.operands, |terms| {
            high_product(terms[0], terms[1])
        }),
        (Opcode::Fma, _) => term::evaluate(computation, &original.operands, |terms| {
            fma::fma(terms[0], terms[1], terms[2])
        }),
        (_, Some(direction)) => term::evaluate(computation, &original.operands, |terms| {
            weak_order(direction, terms[0], terms[1])
        }),
        (opcode, _) => term::evaluate(computation, &original.operands, |terms| {
            functions::function(opcode, terms[0])
        }),
    };
    let added = computation.ids()[first_new..].to_vec();
    for new in added {
        computation[new].copy_attribute(&original, Attr::Metadata);
    }
    computation[value].copy_attribute(&original, Attr::Sharding);
    value
}

/// Along each axis, the element at the shift becomes the first.
fn rotate(computation: &mut Computation, shuffle: &Instruction) -> InstrId {
    let sizes = shuffle.shape.dimensions();
    let mut value = shuffle.operands[0];
    for (&axis, &shift) in shuffle.dimensions().iter().zip(shuffle.shifts()) {
        let size = sizes[axis as usize];
        let split = shift.rem_euclid(size.max(1));
        let parts = [(split, size), (0, split)].map(|(start, limit)| {
            let whole = |&limit: &i64| SliceDimension {
                start: 0,
                limit,
                stride: 1,
            };
            let mut bounds: Vec<SliceDimension> = sizes.iter().map(whole).collect();
            bounds[axis as usize] = SliceDimension {
                start,
                limit,
                stride: 1,
            };
            let part_sizes: Vec<i64> = bounds
                .iter()
                .map(|bound| bound.limit - bound.start)
                .collect();
            let shape = Shape::array(shuffle.shape.element_type(), part_sizes);
            computation
                .add(Instruction::new(Opcode::Slice, shape, [value]).with(attr::SLICE, bounds))
        });
        let joined = Instruction::new(Opcode::Concatenate, shuffle.shape.clone(), parts);
        value = computation.add(joined.with(attr::DIMENSIONS, vec![axis]));
    }
    value
}

fn weak_order<'f, 'c>(direction: Direction, a: Term<'f, 'c>, b: Term<'f, 'c>) -> Term<'f, 'c> {
    let is_nan = |x: Term<'f, 'c>| x.compare(Direction::Ne, x);
    let not = |x: Term<'f, 'c>| x.unary(Opcode::Not);
    match direction {
        Direction::Le => a.compare(Direction::Le, b).binary(Opcode::Or, is_nan(b)),
        Direction::Eq => a
            .compare(Direction::Eq, b)
            .binary(Opcode::Or, is_nan(a).binary(Opcode::And, is_nan(b))),
        Direction::Ge => weak_order(Direction::Le, b, a),
        Direction::Gt => not(weak_order(Direction::Le, a, b)),
        Direction::Lt => not(weak_order(Direction::Le, b, a)),
        Direction::Ne => not(weak_order(Direction::Eq, a, b)),
    }
}

/// Long multiplication by halves, which needs no wider type. Upper halves keep the sign.
fn high_product<'f, 'c>(a: Term<'f, 'c>, b: Term<'f, 'c>) -> Term<'f, 'c> {
    let half = u64::from(a.element().bit_width() / 2);
    let down = if a.element().is_signed() {
        Opcode::ShiftRightArithmetic
    } else {
        Opcode::ShiftRightLogical
    };
    let high = |x: Term<'f, 'c>| x.with_bits(down, half);
    let low = |x: Term<'f, 'c>| x.with_bits(Opcode::And, (1 << half) - 1);
    let carry = (low(a) * low(b)).with_bits(Opcode::ShiftRightLogical, half);
    let left = high(a) * low(b) + carry;
    let right = low(a) * high(b) + low(left);
    high(a) * high(b) + high(left) + high(right)
}

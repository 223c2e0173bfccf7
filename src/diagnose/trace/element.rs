//! The values of its operands from which one element of a result was computed.

use crate::hlo::{Instruction, Opcode};
use crate::tensor::Tensor;

/// For each operand that has a part in the element: its number, and the position in it. Of the
/// many terms of a sum, these are the ones that [`worst`] picks.
pub(super) fn terms(
    instruction: &Instruction,
    operands: &[&Tensor],
    result: &Tensor,
    position: usize,
) -> Vec<(usize, usize)> {
    let index = result.index_of(position);
    let in_place = |number: usize| (number, position.min(operands[number].count() - 1));
    if operands.iter().any(|operand| operand.count() == 0) {
        return Vec::new();
    }
    match (instruction.opcode, operands) {
        (Opcode::Select, [choice, ..]) => {
            let is_true = choice.get(in_place(0).1).parts().0 != 0.0;
            vec![in_place(0), in_place(if is_true { 1 } else { 2 })]
        }
        (opcode, _) if opcode.is_elementwise() => (0..operands.len()).map(in_place).collect(),
        (Opcode::Reduce, [array, _]) => {
            let reduced = instruction.dimensions();
            let kept = other_axes(array, &[reduced]);
            let start = offset(array, &kept, &index);
            let positions = offsets(array, reduced).into_iter().map(|at| start + at);
            let found = worst(positions, |&at| signed(array, at));
            found.into_iter().map(|at| (0, at)).collect()
        }
        (Opcode::Dot, [left, right]) => {
            let batch = [instruction.lhs_batch_dims(), instruction.rhs_batch_dims()];
            let summed = [
                instruction.lhs_contracting_dims(),
                instruction.rhs_contracting_dims(),
            ];
            let (batch_index, mut rest) = index.split_at(batch[0].len());
            let [lefts, rights] = [0, 1].map(|side| {
                let array = operands[side];
                let free = other_axes(array, &[batch[side], summed[side]]);
                let start = offset(array, batch[side], batch_index) + offset(array, &free, rest);
                rest = &rest[free.len()..];
                offsets(array, summed[side])
                    .into_iter()
                    .map(move |at| start + at)
            });
            let product = |&(a, b): &(usize, usize)| signed(left, a) * signed(right, b);
            let found = worst(lefts.zip(rights), product).into_iter();
            found.flat_map(|(a, b)| [(0, a), (1, b)]).collect()
        }
        _ => {
            let first_bad = |(number, array): (usize, &&Tensor)| {
                let at = (0..array.count()).find(|&at| !size(array, at).is_finite())?;
                Some((number, at))
            };
            operands.iter().enumerate().filter_map(first_bad).collect()
        }
    }
}

pub(super) fn size(array: &Tensor, position: usize) -> f64 {
    let (real, imaginary) = array.get(position).parts();
    if real.is_nan() || imaginary.is_nan() {
        return f64::NAN;
    }
    real.hypot(imaginary)
}

fn signed(array: &Tensor, position: usize) -> f64 {
    size(array, position).copysign(array.get(position).parts().0)
}

/// A term that is a NaN, or else two opposite infinities, or else the largest term.
fn worst<T>(terms: impl Iterator<Item = T> + Clone, value: impl Fn(&T) -> f64) -> Vec<T> {
    let by_size = |a: &T, b: &T| value(a).abs().total_cmp(&value(b).abs());
    let mut found = Vec::from_iter(terms.clone().max_by(by_size));
    if let Some(largest) = found.first().map(&value).filter(|each| each.is_infinite()) {
        found.extend(terms.into_iter().find(|term| value(term) == -largest));
    }
    found
}

fn other_axes(array: &Tensor, lists: &[&[i64]]) -> Vec<i64> {
    let axes = 0..array.dims().len() as i64;
    axes.filter(|axis| !lists.iter().any(|list| list.contains(axis)))
        .collect()
}

fn stride(array: &Tensor, axis: i64) -> usize {
    array.dims()[axis as usize + 1..].iter().product()
}

fn offset(array: &Tensor, axes: &[i64], index: &[usize]) -> usize {
    let steps = axes.iter().zip(index);
    steps.map(|(&axis, at)| at * stride(array, axis)).sum()
}

/// Of all indices along these axes, in order.
fn offsets(array: &Tensor, axes: &[i64]) -> Vec<usize> {
    axes.iter().fold(vec![0], |starts, &axis| {
        let (length, stride) = (array.dims()[axis as usize], stride(array, axis));
        let along = |start: usize| (0..length).map(move |at| start + at * stride);
        starts.into_iter().flat_map(along).collect()
    })
}

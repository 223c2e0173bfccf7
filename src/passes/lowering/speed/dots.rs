//! Spares the plugin the large transposes that it would make for a dot.

use crate::hlo::*;

/// Below this, the extra instructions cost more than they save.
const FEWEST_ELEMENTS: u64 = 65536;
/// How many times larger the spared transpose must be than each of the two that replace it. At 4,
/// a swap of plain matrices gains on 2 cores but loses on 16.
const LEAST_RATIO: u64 = 12;
const LEAST_RATIO_WITH_BATCHES: u64 = 4;

/// For a dot of static f32 arrays.
pub(super) fn avoid_transposes(computation: &mut Computation, id: InstrId) -> Option<InstrId> {
    join_leading_axes(computation, id).or_else(|| swap_operands(computation, id))
}

/// A weight's gradient contracts all but the last axis of both operands. The plugin reads a matrix
/// in either direction, but copies an array of more axes.
fn join_leading_axes(computation: &mut Computation, id: InstrId) -> Option<InstrId> {
    let dot = &computation[id];
    let leading: Vec<i64> = (0..dot.lhs_contracting_dims().len() as i64).collect();
    let is_gradient = leading.len() > 1
        && dot.shape.rank() == 2
        && dot.lhs_batch_dims().is_empty()
        && [dot.lhs_contracting_dims(), dot.rhs_contracting_dims()] == [&leading; 2];
    let is_worthwhile = |&operand: &InstrId| {
        let shape = &computation[operand].shape;
        shape.rank() == leading.len() + 1 && shape.element_count() >= FEWEST_ELEMENTS
    };
    if !is_gradient || !dot.operands.iter().all(is_worthwhile) {
        return None;
    }
    let mut dot = dot.clone();
    for operand in dot.operands.iter_mut() {
        let (&columns, rows) = computation[*operand].shape.dimensions().split_last()?;
        let matrix = Shape::array(ElementType::F32, [rows.iter().product(), columns]);
        *operand = computation.add_reshape(*operand, matrix);
    }
    dot.set(attr::LHS_CONTRACTING_DIMS, vec![0]);
    dot.set(attr::RHS_CONTRACTING_DIMS, vec![0]);
    Some(computation.add(dot))
}

/// The plugin is slow to read a right operand that is contracted along its rows, as in `x @ w.T`
/// and in attention. On the left, that operand is read as it lies, and the two small arrays are
/// transposed in its place.
fn swap_operands(computation: &mut Computation, id: InstrId) -> Option<InstrId> {
    if !gains_by_swapping(computation, &computation[id]) {
        return None;
    }
    let mut dot = computation[id].clone();
    let batch_end = dot.lhs_batch_dims().len() as i64;
    let left_end =
        (computation[dot.operands[0]].shape.rank() - dot.lhs_contracting_dims().len()) as i64;
    let axes: Vec<i64> = (0..batch_end)
        .chain(left_end..dot.shape.rank() as i64)
        .chain(batch_end..left_end)
        .collect();

    let original = &computation[id];
    dot.operands.reverse();
    dot.set(attr::LHS_BATCH_DIMS, original.rhs_batch_dims());
    dot.set(attr::RHS_BATCH_DIMS, original.lhs_batch_dims());
    dot.set(attr::LHS_CONTRACTING_DIMS, original.rhs_contracting_dims());
    dot.set(attr::RHS_CONTRACTING_DIMS, original.lhs_contracting_dims());
    if let [left, right] = *original.operand_precision() {
        dot.set(attr::OPERAND_PRECISION, vec![right, left]);
    }
    dot.remove(Attr::Sharding);
    dot.shape = original.shape.with_axes(&axes);
    let shape = original.shape.clone();

    let swapped = computation.add(dot);
    // Or the simplifier would swap them back.
    let swapped = computation.add_elementwise(Opcode::OptimizationBarrier, &[swapped]);
    let result = computation.add_transpose(swapped, inverse_permutation(&axes));
    computation[result].shape = shape;
    Some(result)
}

fn gains_by_swapping(computation: &Computation, dot: &Instruction) -> bool {
    let [left, right] = dot.operands[..] else {
        return false;
    };
    let [left_shape, right_shape] = [left, right].map(|id| &computation[id].shape);
    let contracted = [dot.lhs_batch_dims(), dot.lhs_contracting_dims()].concat();
    // A vector has no rows to transpose, and the plugin has a fast way for it.
    let is_matrix = left_shape.element_count() > left_shape.with_axes(&contracted).element_count();
    let smaller = left_shape.element_count().max(dot.shape.element_count());
    let ratio = match dot.lhs_batch_dims() {
        [] => LEAST_RATIO,
        _ => LEAST_RATIO_WITH_BATCHES,
    };
    is_matrix
        && dot.dot_algorithm() == DotAlgorithm::Unset
        && right_shape.element_count() >= FEWEST_ELEMENTS.max(smaller.saturating_mul(ratio))
        && minor_axis(computation, right).is_some_and(|axis| dot.rhs_contracting_dims() == [axis])
}

/// The axis whose elements will lie side by side, where that can be told before compiling.
fn minor_axis(computation: &Computation, id: InstrId) -> Option<i64> {
    let instruction = &computation[id];
    if instruction.opcode != Opcode::Transpose {
        return instruction.shape.major_to_minor().pop();
    }
    let source = &computation[instruction.operands[0]];
    // The simplifier folds a transpose into either of these.
    if matches!(source.opcode, Opcode::Dot | Opcode::Transpose) {
        return None;
    }
    let minor = source.shape.major_to_minor().pop()?;
    let axis = instruction
        .dimensions()
        .iter()
        .position(|&from| from == minor)?;
    Some(axis as i64)
}

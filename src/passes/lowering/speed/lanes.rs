//! Reduces long rows in vector lanes.
//!
//! The plugin reduces a row one element after another. Folded into a matrix, the row's columns are
//! reduced side by side, and only their results one after another.

use std::ops::RangeInclusive;

use crate::hlo::*;

/// The longest row that the plugin reduces without first cutting it into windows.
const LANES: i64 = 32;

/// A shorter row has nothing to fold, and a longer one gains little.
const LENGTHS: RangeInclusive<i64> = 2 * LANES..=4096;

/// Below this, the extra instructions cost more than they save.
const FEWEST_ELEMENTS: u64 = 8192;

/// For a reduce of one static f32 array, whose reducer is just `opcode`.
pub(super) fn reduce_in_lanes(
    computation: &mut Computation,
    id: InstrId,
    opcode: Opcode,
) -> Option<InstrId> {
    let identity = match opcode {
        Opcode::Add => -0.0,
        Opcode::Maximum => f64::NEG_INFINITY,
        Opcode::Minimum => f64::INFINITY,
        _ => return None,
    };
    let reduce = computation[id].clone();
    let input = reduce.operands[0];
    let shape = computation[input].shape.clone();
    let (&length, outer) = shape.dimensions().split_last()?;
    let last_axis = outer.len() as i64;
    let is_along_rows =
        reduce.dimensions() == [last_axis] && shape.major_to_minor().last() == Some(&last_axis);
    if !is_along_rows || !LENGTHS.contains(&length) || shape.element_count() < FEWEST_ELEMENTS {
        return None;
    }
    let array = |inner: &[i64]| Shape::array(ElementType::F32, [outer, inner].concat());
    let reduction_of = |input: InstrId, start: InstrId, shape: Shape| {
        let mut part = reduce.clone();
        part.remove(Attr::Sharding);
        part.operands.copy_from_slice(&[input, start]);
        part.shape = shape;
        part
    };

    let identity = computation.add_filled(&Shape::scalar(ElementType::F32), identity);
    let folds = length / LANES;
    let body = columns(computation, input, 0, folds * LANES);
    let folded = computation.add_reshape(body, array(&[folds, LANES]));
    let lanes = computation.add(reduction_of(folded, identity, array(&[LANES])));
    // Or the simplifier would join the two reductions again.
    let lanes = computation.add_elementwise(Opcode::OptimizationBarrier, &[lanes]);
    let of_body = reduction_of(lanes, reduce.operands[1], reduce.shape.clone());
    let of_body = computation.add(of_body);
    if length % LANES == 0 {
        return Some(of_body);
    }
    let tail = columns(computation, input, folds * LANES, length);
    let of_tail = computation.add(reduction_of(tail, identity, reduce.shape.clone()));
    Some(computation.add_elementwise(opcode, &[of_body, of_tail]))
}

/// The same part of every row.
fn columns(computation: &mut Computation, rows: InstrId, start: i64, limit: i64) -> InstrId {
    let span = |start, limit| SliceDimension {
        start,
        limit,
        stride: 1,
    };
    let sizes = computation[rows].shape.dimensions();
    let outer = &sizes[..sizes.len() - 1];
    let mut bounds: Vec<_> = outer.iter().map(|&size| span(0, size)).collect();
    bounds.push(span(start, limit));
    let shape = Shape::array(ElementType::F32, [outer, &[limit - start]].concat());
    computation.add(Instruction::new(Opcode::Slice, shape, [rows]).with(attr::SLICE, bounds))
}

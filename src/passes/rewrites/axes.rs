//! How an axis of a result relates to the axes of its operands.

use crate::hlo::{InstrId, Instruction, Opcode, PaddingDimension, Shape, WindowDimension, attr};
use crate::passes::pattern::Node;

use super::emit::DotAxes;

/// The sizes of an array, or of the first array in a tuple. A `sort`, a `topk` and a `reduce` give
/// tuples whose arrays all have the same sizes.
pub(super) fn extent<'c>(node: Node<'c>) -> &'c [i64] {
    let shape = &node.computation[node.id].shape;
    shape.tuple_elements().first().unwrap_or(shape).dimensions()
}

/// If a range of the result along `axis` can be computed by itself: for each operand, the axis
/// along which only that range is read. An operand without one is read whole.
pub(super) fn through(node: Node, axis: usize) -> Option<Vec<Option<usize>>> {
    use Opcode::*;
    if !node.is_bare() || !node.control_predecessors().is_empty() {
        return None;
    }
    let operands = || (0..node.operands.len()).map(|at| node.operand(at));
    let in_arrays = |axis| {
        operands()
            .map(|each| (!each.shape.is_scalar()).then_some(axis))
            .collect()
    };
    let is_listed = node.dimensions().contains(&(axis as i64));
    Some(match node.opcode {
        opcode if opcode.is_elementwise() => in_arrays(axis),
        Broadcast => vec![node.dimensions().iter().position(|&at| at == axis as i64)],
        Transpose => vec![Some(node.dimensions()[axis] as usize)],
        Reshape => vec![Some(kept_by_reshape(node, axis)?)],
        Iota if node.iota_dimension() != Some(axis as i64) => Vec::new(),
        Concatenate | Reverse | Sort if !is_listed => in_arrays(axis),
        TopK if axis + 1 < extent(node).len() => in_arrays(axis),
        Slice if node.sizes()[axis] == node.operand(0).sizes()[axis] => in_arrays(axis),
        Pad if node.padding()[axis] == PaddingDimension::default() => in_arrays(axis),
        ReduceWindow if node.window()[axis] == WindowDimension::of_size(1) => in_arrays(axis),
        GetTupleElement if matches!(node.operand(0).opcode, Reduce | Sort | TopK) => {
            in_arrays(axis)
        }
        Reduce => {
            let all = 0..node.operand(0).shape.rank();
            in_arrays(
                all.filter(|&at| !node.dimensions().contains(&(at as i64)))
                    .nth(axis)?,
            )
        }
        Dot => {
            let axes = DotAxes::of(&node);
            let [left, right] = [0, 1].map(|side| axes.free(side, node.operand(side).shape.rank()));
            let batch = axes
                .batch
                .iter()
                .map(|&(left, right)| [Some(left), Some(right)]);
            let mut all = batch
                .chain(left.into_iter().map(|axis| [Some(axis), None]))
                .chain(right.into_iter().map(|axis| [None, Some(axis)]));
            all.nth(axis)?.map(|axis| Some(axis? as usize)).into()
        }
        Convolution if node.operands.len() == 2 && node.batch_group_count() == 1 => {
            let labels = node.dim_labels()?;
            if labels.output_batch != axis as i64 {
                return None;
            }
            vec![Some(labels.input_batch as usize), None]
        }
        Gather => {
            let mut batch =
                (0..node.shape.rank()).filter(|&at| !node.offset_dims().contains(&(at as i64)));
            let rank = batch.position(|at| at == axis)?;
            let of_indices = rank + usize::from(rank as i64 >= node.index_vector_dim()?);
            let pair = node
                .start_indices_batching_dims()
                .iter()
                .position(|&at| at == of_indices as i64);
            vec![
                pair.map(|pair| node.operand_batching_dims()[pair] as usize),
                Some(of_indices),
            ]
        }
        _ => return None,
    })
}

/// The operand's axis that a `reshape` neither splits nor merges into this one.
fn kept_by_reshape(node: Node, axis: usize) -> Option<usize> {
    let (from, to) = (node.operand(0).sizes(), node.sizes());
    let before = |sizes: &[i64], axis: usize| sizes[..axis].iter().product::<i64>();
    (0..from.len()).find(|&at| from[at] == to[axis] && before(from, at) == before(to, axis))
}

/// The same op on parts of its operands. `sizes` differ from its own only along axes that
/// [`through`] allows.
pub(super) fn resized(node: Node, operands: &[InstrId], sizes: &[i64]) -> Instruction {
    let mut part = Instruction::clone(&node);
    part.operands = operands.into();
    part.shape = (node.shape).map_arrays(&mut |array| Shape::array(array.element_type(), sizes));
    if node.opcode == Opcode::Slice {
        let mut bounds = node.slice().to_vec();
        for axis in (0..sizes.len()).filter(|&axis| sizes[axis] != node.sizes()[axis]) {
            bounds[axis].limit = sizes[axis];
        }
        part.set(attr::SLICE, bounds);
    }
    part
}

/// False only if the value is sure to be the same all along `axis`.
pub(super) fn varies_along(node: Node, axis: usize) -> bool {
    fn varies(node: Node, axis: usize, depth: usize) -> bool {
        if extent(node)[axis] == 1 || node.splat().is_some() {
            return false;
        }
        if depth == 0 {
            return true;
        }
        let Some(sources) = through(node, axis) else {
            return true;
        };
        let source_varies = |(at, axis): (usize, Option<usize>)| {
            axis.is_some_and(|axis| varies(node.operand(at), axis, depth - 1))
        };
        sources.into_iter().enumerate().any(source_varies)
    }
    varies(node, axis, 6)
}

/// The axis along which the value counts 0, 1, 2 and so on, if that is all it does.
pub(super) fn counting_axis(node: Node) -> Option<usize> {
    let (_, greatest) = node.shape.element_type().integer_range()?;
    let axis = match node.opcode {
        Opcode::Iota => node.iota_dimension()? as usize,
        Opcode::Broadcast | Opcode::Transpose | Opcode::Reshape | Opcode::Convert => {
            let inner = Some(vec![Some(counting_axis(node.operand(0))?)]);
            (0..node.shape.rank()).find(|&axis| through(node, axis) == inner)?
        }
        _ => return None,
    };
    (i128::from(node.sizes()[axis]) <= greatest).then_some(axis)
}

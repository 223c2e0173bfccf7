//! Identities of operations that only move data, and of branches.

use super::{Identity, Node};
use crate::hlo::{Opcode, PaddingDimension, SliceDimension, attr};

pub(super) fn identity(node: Node) -> Option<Identity> {
    use Opcode::*;
    if node.operands.is_empty() {
        return None;
    }
    let operand = node.operand(0);
    let keeps_sizes = || operand.shape.dimensions() == node.shape.dimensions();
    let composed = |opcode, source: Node, dimensions: Vec<i64>| {
        Identity::Simpler(
            node.as_op(opcode, [source.id])
                .with(attr::DIMENSIONS, dimensions),
        )
    };
    let pick =
        |list: &[i64], at: &[i64]| at.iter().map(|&at| list[at as usize]).collect::<Vec<_>>();
    if matches!(
        node.opcode,
        DynamicSlice | Reshape | Reverse | Slice | Transpose
    ) && let Some(scalar) = operand
        .inside(Broadcast)
        .filter(|source| source.shape.is_scalar())
    {
        return Some(composed(Broadcast, scalar, Vec::new()));
    }
    Some(match node.opcode {
        DynamicSlice | Reshape | Slice if keeps_sizes() => operand.value(),
        Broadcast | Transpose if keeps_sizes() && node.dimensions().is_sorted() => operand.value(),
        BitcastConvert if operand.shape.element_type() == node.shape.element_type() => {
            operand.value()
        }
        Reverse
            if node
                .dimensions()
                .iter()
                .all(|&at| node.shape.dimensions()[at as usize] <= 1) =>
        {
            operand.value()
        }
        Pad if node
            .padding()
            .iter()
            .all(|padding| *padding == PaddingDimension::default()) =>
        {
            operand.value()
        }
        DynamicUpdateSlice if node.operand(1).shape.compatible(&node.shape) => {
            node.operand(1).value()
        }
        Reshape => Identity::Simpler(node.as_op(Reshape, [operand.inside(Reshape)?.id])),
        Transpose => composed(
            Transpose,
            operand.inside(Transpose)?,
            pick(operand.dimensions(), node.dimensions()),
        ),
        Broadcast => composed(
            Broadcast,
            operand.inside(Broadcast)?,
            pick(node.dimensions(), operand.dimensions()),
        ),
        Reverse if operand.dimensions() == node.dimensions() => operand.inside(Reverse)?.value(),
        Slice => slice_of_slice(node, operand.inside(Slice)?)?,
        Concatenate => concatenate(node)?,
        Conditional => taken_branch(node)?,
        _ => return None,
    })
}

fn slice_of_slice(node: Node, source: Node) -> Option<Identity> {
    let compose = |((outer, inner), &size): ((&SliceDimension, &SliceDimension), &i64)| {
        let stride = inner.stride.checked_mul(outer.stride)?;
        let start = if size == 0 {
            0
        } else {
            inner.start + outer.start * inner.stride
        };
        Some(SliceDimension {
            start,
            limit: if size == 0 {
                0
            } else {
                start + (size - 1) * stride + 1
            },
            stride,
        })
    };
    let inner = node.operand(0);
    let ranges = node
        .slice()
        .iter()
        .zip(inner.slice())
        .zip(node.shape.dimensions())
        .map(compose);
    Some(Identity::Simpler(
        node.as_op(Opcode::Slice, [source.id])
            .with(attr::SLICE, ranges.collect::<Option<Vec<_>>>()?),
    ))
}

fn concatenate(node: Node) -> Option<Identity> {
    let along = node.dimensions()[0] as usize;
    let parts: Vec<_> = node
        .operands
        .iter()
        .copied()
        .filter(|&part| node.computation[part].shape.dimensions()[along] > 0)
        .collect();
    match parts[..] {
        [] => Some(node.operand(0).value()),
        [only] => Some(Identity::Value(only)),
        _ if parts.len() == node.operands.len() => None,
        _ => Some(Identity::Simpler(
            node.as_op(Opcode::Concatenate, parts)
                .with(attr::DIMENSIONS, node.dimensions()),
        )),
    }
}

fn taken_branch(node: Node) -> Option<Identity> {
    let choice = node.operand(0).splat()?;
    let branches = node.branch_computations();
    let index = match choice.integer(0)? {
        chosen if choice.shape().element_type().is_signed() => {
            usize::try_from(chosen).unwrap_or(usize::MAX)
        }
        is_true => usize::from(is_true == 0),
    };
    // An index out of range takes the last branch.
    let index = index.min(branches.len() - 1);
    Some(Identity::Simpler(
        node.as_op(Opcode::Call, [node.operands[index + 1]])
            .with(attr::TO_APPLY, branches[index]),
    ))
}

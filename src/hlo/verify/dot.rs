//! Matrix products. XLA converts their operands, so any element types go together.

use super::op::{Dims, Op, Types, sizes_without};
use super::rule::Rule;
use crate::hlo::Attr;
use crate::support::error::Result;

/// The batch sizes, then the left operand's free sizes, then the right's without `rhs_groups`.
fn product_sizes(op: &Op, rhs_groups: &[i64]) -> Result<Dims> {
    let lhs = op.array(0)?;
    let rhs = op.array(1)?;
    let batch = [
        (Attr::LhsBatchDims, op.lhs_batch_dims()),
        (Attr::RhsBatchDims, op.rhs_batch_dims()),
    ];
    let contracting = [
        (Attr::LhsContractingDims, op.lhs_contracting_dims()),
        (Attr::RhsContractingDims, op.rhs_contracting_dims()),
    ];
    let lhs_named = op.distinct_dimensions(&[batch[0], contracting[0]], lhs.rank())?;
    let rhs_named = op.distinct_dimensions(
        &[batch[1], contracting[1], (Attr::RhsGroupDims, rhs_groups)],
        rhs.rank(),
    )?;
    for (role, [(_, left), (attr, right)]) in [("batch", batch), ("contracting", contracting)] {
        op.expect_length(attr, right.len(), left.len(), "as on the left")?;
        for (&left, &right) in left.iter().zip(right) {
            let expected = lhs.dimensions()[left as usize];
            let found = rhs.dimensions()[right as usize];
            if expected != found {
                let message = format!(
                    "{role} dimension {right} of {rhs}: expected size {expected} as in dimension \
                     {left} of {lhs}, found {found}"
                );
                return Err(op.at_attribute(Rule::DimensionSize, attr, message));
            }
        }
    }
    let batch = op
        .lhs_batch_dims()
        .iter()
        .map(|&dimension| lhs.dimensions()[dimension as usize]);
    Ok(batch
        .chain(sizes_without(lhs, &lhs_named))
        .chain(sizes_without(rhs, &rhs_named))
        .collect())
}

pub(super) fn dot(op: &Op) -> Result<()> {
    op.expect_array_result(op.result_array()?.element_type(), &product_sizes(op, &[])?)
}

/// Further operands hold scales, zero points or sparsity indices.
pub(super) fn dot_general(op: &Op) -> Result<()> {
    op.expect_operands_from(2)?;
    // A sparse operand is shorter than its partner along the contracted dimension.
    if op.has(Attr::SparsityConfig) {
        op.result_array().map(drop)
    } else {
        dot(op)
    }
}

pub(super) fn scaled_dot(op: &Op) -> Result<()> {
    for (index, scale_index) in [(0, 2), (1, 3)] {
        let operand = op.array(index)?;
        let scale = op.array(scale_index)?;
        let is_placeholder =
            scale.element_count() == 1 && scale.element_type() == operand.element_type();
        let divides = |(&size, &blocks): (&i64, &i64)| size.checked_rem(blocks) == Some(0);
        let tiles = scale.rank() == operand.rank()
            && operand
                .dimensions()
                .iter()
                .zip(scale.dimensions())
                .all(divides);
        if !is_placeholder && !tiles {
            return Err(op.at_operand(
                Rule::OperandShape,
                scale_index,
                format!("sizes that divide those of {operand}"),
            ));
        }
    }
    if op.operand(2).is_scalar() && op.operand(3).is_scalar() {
        return Err(op.at_operand(
            Rule::OperandShape,
            3,
            "a scale that is not a scalar, on at least one side",
        ));
    }
    dot(op)
}

pub(super) fn ragged_dot(op: &Op) -> Result<()> {
    let mut sizes = product_sizes(op, op.rhs_group_dims())?;
    let lhs = op.array(0)?;
    let group_sizes = op.array_of(2, Types::INTEGER)?;
    op.expect_length(
        Attr::LhsRaggedDims,
        op.lhs_ragged_dims().len(),
        1,
        "the ragged dimension",
    )?;
    let ragged = op.dimension(Attr::LhsRaggedDims, op.lhs_ragged_dims()[0], lhs.rank())? as i64;
    let Some(&groups) = group_sizes.dimensions().last() else {
        return Err(op.at_operand(Rule::OperandShape, 2, "a size for each group"));
    };

    let batch = op.lhs_batch_dims();
    let contracting = op.lhs_contracting_dims();
    let is_free = |dimension: &i64| !batch.contains(dimension) && !contracting.contains(dimension);
    let is_contracted = contracting.contains(&ragged);
    if group_sizes.rank() > 1 {
        let after_batch: Dims = if is_contracted {
            contracting.into()
        } else {
            (0..lhs.rank() as i64).filter(is_free).collect()
        };
        let before = batch
            .iter()
            .chain(&after_batch)
            .take_while(|&&dimension| dimension != ragged);
        let expected: Dims = before
            .map(|&dimension| lhs.dimensions()[dimension as usize])
            .chain([groups])
            .collect();
        op.expect_operand_sizes(2, &expected)?;
    }
    let reason = "since only a free ragged dimension selects a group on the right";
    op.expect_length(
        Attr::RhsGroupDims,
        op.rhs_group_dims().len(),
        is_free(&ragged).into(),
        reason,
    )?;
    if let Some(&dimension) = op.rhs_group_dims().first()
        && op.operand(1).dimensions()[dimension as usize] != groups
    {
        return Err(op.at_operand(
            Rule::DimensionSize,
            1,
            format!("{groups} groups in dimension {dimension}"),
        ));
    }
    if is_contracted {
        sizes.insert(0, groups);
    }
    op.expect_array_result(op.result_array()?.element_type(), &sizes)
}

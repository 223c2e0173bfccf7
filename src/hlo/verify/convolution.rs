//! Convolutions, and the sliding windows that they share with reductions.

use super::op::{Dims, Op};
use super::rule::Rule;
use crate::hlo::{Attr, Joined};
use crate::support::error::Result;

/// How often the instruction's window fits along each of these sizes.
pub(super) fn window_positions(op: &Op, sizes: &[i64]) -> Result<Dims> {
    op.expect_length(
        Attr::Window,
        op.window().len(),
        sizes.len(),
        "one for each dimension that it slides along",
    )?;
    let dilated = |size: i64, dilation: i64| {
        if size == 0 {
            0
        } else {
            i128::from(size - 1) * i128::from(dilation) + 1
        }
    };
    let mut positions = Dims::new();
    for (dimension, (window, &size)) in op.window().iter().zip(sizes).enumerate() {
        let factors = [
            ("size", window.size),
            ("stride", window.stride),
            ("lhs_dilate", window.base_dilation),
            ("rhs_dilate", window.window_dilation),
        ];
        if let Some((name, found)) = factors.into_iter().find(|&(_, value)| value < 1) {
            let message = format!(
                "`{name}` of the window in dimension {dimension}: expected at least 1, found \
                 {found}"
            );
            return Err(op.at_attribute(Rule::Window, Attr::Window, message));
        }
        let padded = i128::from(window.padding_low)
            + dilated(size, window.base_dilation)
            + i128::from(window.padding_high);
        let room = padded - dilated(window.size, window.window_dilation);
        positions.push(op.size(
            Attr::Window,
            if room < 0 {
                0
            } else {
                room / i128::from(window.stride) + 1
            },
        )?);
    }
    Ok(positions)
}

pub(super) fn convolution(op: &Op) -> Result<()> {
    op.expect_operands_from(2)?;
    let has_companions = op.sparsity_config().is_some() || op.block_scaling_config().is_some();
    if !has_companions {
        op.expect_operand_count(2)?;
    }
    let labels = op.required(Attr::DimLabels, op.dim_labels())?;
    let rank = labels.input_spatial.len() + 2;
    for (pair, spatial) in [
        (
            [labels.input_batch, labels.input_feature],
            &labels.input_spatial,
        ),
        (
            [labels.kernel_input_feature, labels.kernel_output_feature],
            &labels.kernel_spatial,
        ),
        (
            [labels.output_batch, labels.output_feature],
            &labels.output_spatial,
        ),
    ] {
        op.expect_length(Attr::DimLabels, spatial.len() + 2, rank, "as for the input")?;
        op.distinct_dimensions(
            &[(Attr::DimLabels, &pair), (Attr::DimLabels, spatial)],
            rank,
        )?;
    }
    for index in [0, 1] {
        if op.array(index)?.rank() != rank {
            return Err(op.at_operand(
                Rule::OperandShape,
                index,
                format!("{rank} dimensions as in `dim_labels`"),
            ));
        }
    }
    let input = |dimension: i64| op.operand(0).dimensions()[dimension as usize];
    let kernel = |dimension: i64| op.operand(1).dimensions()[dimension as usize];
    let batch = input(labels.input_batch);
    let output_features = kernel(labels.kernel_output_feature);
    groups(
        op,
        batch,
        input(labels.input_feature),
        kernel(labels.kernel_input_feature),
        output_features,
    )?;

    let positions = window_positions(
        op,
        &labels
            .input_spatial
            .iter()
            .map(|&at| input(at))
            .collect::<Dims>(),
    )?;
    let kernel_sizes: Dims = labels.kernel_spatial.iter().map(|&at| kernel(at)).collect();
    let window_sizes: Dims = op.window().iter().map(|window| window.size).collect();
    if window_sizes != kernel_sizes {
        let expected = Joined(&kernel_sizes, "x");
        let found = Joined(&window_sizes, "x");
        let message =
            format!("`size` of the window: expected {expected} as in the kernel, found {found}");
        return Err(op.at_attribute(Rule::Window, Attr::Window, message));
    }
    let mut sizes = Dims::from_elem(0, rank);
    sizes[labels.output_batch as usize] = batch / op.batch_group_count();
    sizes[labels.output_feature as usize] = output_features;
    labels
        .output_spatial
        .iter()
        .zip(positions)
        .for_each(|(&at, size)| sizes[at as usize] = size);
    op.expect_array_result(op.result_array()?.element_type(), &sizes)
}

fn groups(
    op: &Op,
    batch: i64,
    input_features: i64,
    kernel_features: i64,
    output_features: i64,
) -> Result<()> {
    let feature_groups =
        op.expect_at_least(Attr::FeatureGroupCount, op.feature_group_count(), 1)?;
    let batch_groups = op.expect_at_least(Attr::BatchGroupCount, op.batch_group_count(), 1)?;
    if feature_groups > 1 && batch_groups > 1 {
        let message = "only one of `feature_group_count` and `batch_group_count` may exceed 1";
        return Err(op.at_attribute(Rule::GroupCount, Attr::BatchGroupCount, message));
    }
    for (attr, count, what, size) in [
        (Attr::BatchGroupCount, batch_groups, "batch", batch),
        (
            Attr::BatchGroupCount,
            batch_groups,
            "output features",
            output_features,
        ),
        (
            Attr::FeatureGroupCount,
            feature_groups,
            "input features",
            input_features,
        ),
        (
            Attr::FeatureGroupCount,
            feature_groups,
            "output features",
            output_features,
        ),
    ] {
        if size % count != 0 {
            let message = format!(
                "`{}`: expected a divisor of the {what}, {size}, found {count}",
                attr.name()
            );
            return Err(op.at_attribute(Rule::GroupCount, attr, message));
        }
    }
    let per_group = input_features / feature_groups;
    // Releases of XLA disagree on the size of a sparse operand.
    if per_group != kernel_features && op.sparsity_config().is_none() {
        let expected = format!(
            "{per_group} input features (the input's {input_features} over `feature_group_count`)"
        );
        return Err(op.at_operand(Rule::DimensionSize, 1, expected));
    }
    Ok(())
}

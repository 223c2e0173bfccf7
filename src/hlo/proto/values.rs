//! The attribute values whose messages only name their parts differently.

use super::invalid;
use super::xla_data::*;
use super::xla_hlo::*;
use crate::hlo::*;
use crate::support::error::{Error, Result};

/// Converts both ways between an IR type and a message whose fields match one for one.
macro_rules! mirrors {
    ($($ours:ident $theirs:ident { $($our_field:ident $their_field:ident,)* })*) => {$(
        impl From<&$ours> for $theirs {
            fn from(value: &$ours) -> Self {
                Self { $($their_field: value.$our_field.clone(),)* }
            }
        }

        impl From<$theirs> for $ours {
            fn from(proto: $theirs) -> Self {
                Self { $($our_field: proto.$their_field,)* }
            }
        }
    )*};
}

mirrors! {
    WindowDimension WindowDimensionProto {
        size size, stride stride, padding_low padding_low, padding_high padding_high,
        base_dilation base_dilation, window_dilation window_dilation, reversed window_reversal,
    }
    PaddingDimension PaddingConfigDimension { low edge_padding_low, high edge_padding_high, interior interior_padding, }
    SliceDimension SliceDimensions { start start, limit limit, stride stride, }
    DimLabels ConvolutionDimensionNumbers {
        input_batch input_batch_dimension,
        input_feature input_feature_dimension,
        input_spatial input_spatial_dimensions,
        kernel_input_feature kernel_input_feature_dimension,
        kernel_output_feature kernel_output_feature_dimension,
        kernel_spatial kernel_spatial_dimensions,
        output_batch output_batch_dimension,
        output_feature output_feature_dimension,
        output_spatial output_spatial_dimensions,
    }
    OperandAlias OutputOperandAliasing {
        output_index output_shape_index, operand operand_index, operand_index operand_shape_index,
    }
    OriginalArray OriginalArrayProto { instruction instruction_name, index shape_index, }
    FileLocation FileLocationProto {
        file_name_id file_name_id, function_name_id function_name_id,
        line line, end_line end_line, column column, end_column end_column,
    }
    StackFrame StackFrameProto { location_id file_location_id, parent_id parent_frame_id, }
}

pub(super) fn encode_all<'a, T: 'a, P: From<&'a T>>(values: &'a [T]) -> Vec<P> {
    values.iter().map(P::from).collect()
}

pub(super) fn decode_all<P, T: From<P>>(protos: Vec<P>) -> Vec<T> {
    protos.into_iter().map(T::from).collect()
}

impl From<&Metadata> for OpMetadata {
    fn from(metadata: &Metadata) -> Self {
        Self {
            op_type: metadata.op_type.clone(),
            op_name: metadata.op_name.clone(),
            source_file: metadata.source_file.clone(),
            source_line: metadata.source_line,
            source_end_line: metadata.source_end_line,
            source_column: metadata.source_column,
            source_end_column: metadata.source_end_column,
            stack_frame_id: metadata.stack_frame_id,
            profile_type: metadata
                .profile_types
                .iter()
                .map(|&number| number as i32)
                .collect(),
            deduplicated_name: metadata.deduplicated_name.clone(),
            scheduling_name: metadata.scheduling_name.clone(),
            metadata_payload: metadata.payload.clone().map(|value| Payload {
                value: Some(value),
                id: None,
            }),
        }
    }
}

impl From<OpMetadata> for Metadata {
    fn from(proto: OpMetadata) -> Self {
        Self {
            op_type: proto.op_type,
            op_name: proto.op_name,
            source_file: proto.source_file,
            source_line: proto.source_line,
            source_end_line: proto.source_end_line,
            source_column: proto.source_column,
            source_end_column: proto.source_end_column,
            stack_frame_id: proto.stack_frame_id,
            profile_types: decode_all(proto.profile_type),
            deduplicated_name: proto.deduplicated_name,
            scheduling_name: proto.scheduling_name,
            payload: proto.metadata_payload.and_then(|payload| payload.value),
            unknown: Vec::new(),
        }
    }
}

impl From<&FrontendAttributes> for FrontendAttributesProto {
    fn from(attributes: &FrontendAttributes) -> Self {
        Self {
            map: attributes
                .clone()
                .into_iter()
                .map(|(key, value)| MapEntry { key, value })
                .collect(),
        }
    }
}

impl From<FrontendAttributesProto> for FrontendAttributes {
    fn from(proto: FrontendAttributesProto) -> Self {
        proto
            .map
            .into_iter()
            .map(|entry| (entry.key, entry.value))
            .collect()
    }
}

impl From<&Statistics> for StatisticsViz {
    fn from(statistics: &Statistics) -> Self {
        let statistic = |(stat_name, Real(stat_val))| Statistic {
            stat_name,
            stat_val,
        };
        Self {
            stat_index_to_visualize: statistics.shown,
            statistics: statistics.values.iter().cloned().map(statistic).collect(),
        }
    }
}

impl From<StatisticsViz> for Statistics {
    fn from(proto: StatisticsViz) -> Self {
        let values = proto
            .statistics
            .into_iter()
            .map(|each| (each.stat_name, Real(each.stat_val)))
            .collect();
        Self {
            shown: proto.stat_index_to_visualize,
            values,
        }
    }
}

impl From<&Origin> for OriginalValueProto {
    fn from(origin: &Origin) -> Self {
        let element = |(index, array): &(Vec<i64>, OriginalArray)| OriginalValueElementProto {
            shape_index: index.clone(),
            original_array: (!array.instruction.is_empty()).then(|| array.into()),
        };
        let elements = origin.leaves.iter().map(element).collect();
        Self {
            elements,
            is_synthetic_call: origin.is_synthetic_call,
            call_hierarchy: origin.call_hierarchy.clone(),
        }
    }
}

impl TryFrom<OriginalValueProto> for Origin {
    type Error = Error;

    fn try_from(proto: OriginalValueProto) -> Result<Self> {
        /// Text spells out each empty tuple that an index skips.
        const MOST_SKIPPED: i64 = 1000;
        let widest = proto.elements.len() as i64 + MOST_SKIPPED;
        let is_sane = |index: &[i64]| {
            index.len() < MOST_NESTING && index.iter().all(|step| (0..widest).contains(step))
        };
        if !proto
            .elements
            .iter()
            .all(|element| is_sane(&element.shape_index))
        {
            return Err(invalid("an original value has a shape index out of range"));
        }
        let leaf = |element: OriginalValueElementProto| {
            (
                element.shape_index,
                element.original_array.unwrap_or_default().into(),
            )
        };
        let mut leaves: Vec<_> = proto.elements.into_iter().map(leaf).collect();
        leaves.sort_by(|a, b| a.0.cmp(&b.0));
        let call_hierarchy = proto.call_hierarchy;
        Ok(Self {
            leaves,
            is_synthetic_call: proto.is_synthetic_call,
            call_hierarchy,
        })
    }
}

impl From<&ResultAccuracy> for ResultAccuracyProto {
    fn from(accuracy: &ResultAccuracy) -> Self {
        match *accuracy {
            ResultAccuracy::Tolerance {
                atol: Real(atol),
                rtol: Real(rtol),
                ulps,
            } => Self {
                mode: None,
                tolerance: Some(Tolerance { atol, rtol, ulps }),
            },
            _ => Self {
                mode: Some((*accuracy == ResultAccuracy::Highest).into()),
                tolerance: None,
            },
        }
    }
}

impl TryFrom<ResultAccuracyProto> for ResultAccuracy {
    type Error = Error;

    fn try_from(proto: ResultAccuracyProto) -> Result<Self> {
        match (proto.tolerance, proto.mode.unwrap_or(0)) {
            (Some(Tolerance { atol, rtol, ulps }), _) => Ok(Self::Tolerance {
                atol: Real(atol),
                rtol: Real(rtol),
                ulps,
            }),
            (None, 0) => Ok(Self::Default),
            (None, 1) => Ok(Self::Highest),
            (None, mode) => Err(invalid(format!("the accuracy mode {mode} is unknown"))),
        }
    }
}

impl From<&Sides<Sparsity>> for SparsityConfig {
    fn from(sides: &Sides<Sparsity>) -> Self {
        let side = |side: &Sparsity| TensorSparsityConfig {
            num_non_zero: side.non_zero,
            block_size: side.block_size,
            dimension: side.dimension,
            stride: side.stride,
            idx: side.index_operand as i32,
        };
        Self {
            lhs: sides.lhs.as_ref().map(side),
            rhs: sides.rhs.as_ref().map(side),
        }
    }
}

impl From<SparsityConfig> for Sides<Sparsity> {
    fn from(proto: SparsityConfig) -> Self {
        let side = |side: TensorSparsityConfig| Sparsity {
            non_zero: side.num_non_zero,
            block_size: side.block_size,
            dimension: side.dimension,
            stride: side.stride,
            index_operand: side.idx.into(),
        };
        Self {
            lhs: proto.lhs.map(side),
            rhs: proto.rhs.map(side),
        }
    }
}

impl From<&Sides<BlockScaling>> for BlockScalingConfig {
    fn from(sides: &Sides<BlockScaling>) -> Self {
        let side = |side: &BlockScaling| TensorBlockScalingConfig {
            scale_idx: side.scale_operand as i32,
            zero_idx: side.zero_operand.map(|index| index as i32),
            strides: side.strides.clone(),
            steps: side.steps.clone(),
            block_sizes: side.block_sizes.clone(),
        };
        Self {
            lhs: sides.lhs.as_ref().map(side),
            rhs: sides.rhs.as_ref().map(side),
        }
    }
}

impl From<BlockScalingConfig> for Sides<BlockScaling> {
    fn from(proto: BlockScalingConfig) -> Self {
        let side = |side: TensorBlockScalingConfig| BlockScaling {
            scale_operand: side.scale_idx.into(),
            zero_operand: side.zero_idx.map(i64::from),
            strides: side.strides,
            steps: side.steps,
            block_sizes: side.block_sizes,
        };
        Self {
            lhs: proto.lhs.map(side),
            rhs: proto.rhs.map(side),
        }
    }
}

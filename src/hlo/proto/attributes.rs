//! Where each attribute lives in an `HloInstructionProto`. Ids are left to the encoder and the
//! decoder.

use std::mem::take;

use super::data::encode_literal;
use super::sharding::{decode_groups, encode_groups};
use super::values::{decode_all, encode_all};
use super::xla_data::*;
use super::xla_hlo::HloInstructionProto;
use super::{convert, invalid, known};
use crate::hlo::*;
use crate::support::error::{Error, Result};

const TRI_STATE_TRUE: i32 = 1;
const TRI_STATE_FALSE: i32 = 2;

/// The attributes whose field has the same type as their value, each with the path to that field.
macro_rules! plain_fields {
    ($proto:ident, $opcode:ident; $($attr:ident $kind:ident = $field:expr;)*) => {
        fn encode_plain($proto: &mut HloInstructionProto, $opcode: Opcode, attr: Attr, value: &Value) {
            match (attr, value) {
                $((Attr::$attr, Value::$kind(value)) => $field = value.clone(),)*
                _ => {}
            }
        }

        fn decode_plain($proto: &mut HloInstructionProto, $opcode: Opcode, attr: Attr) -> Option<Value> {
            match attr {
                $(Attr::$attr => Some(Value::$kind(take(&mut $field))),)*
                _ => None,
            }
        }
    };
}

plain_fields! { proto, opcode;
    ParameterNumber Int = proto.parameter_number;
    ConstrainLayout Bool = proto.constrain_layout;
    Dimensions Ints = proto.dimensions;
    UseGlobalDeviceIds Bool = proto.use_global_device_ids;
    HasDynamicRoot Bool = proto.has_dynamic_root;
    IsHostTransfer Bool = proto.is_host_transfer;
    AsyncExecutionThread Text = proto.async_execution_thread;
    Index Int = proto.tuple_index;
    K Int = proto.k;
    Largest Bool = proto.largest;
    IsStable Bool = proto.is_stable;
    NumCarries Int = proto.num_carries;
    IsReverse Bool = proto.is_reverse;
    DynamicSliceSizes Ints = proto.dynamic_slice_sizes;
    LhsBatchDims Ints = dot(proto, opcode).lhs_batch_dimensions;
    LhsContractingDims Ints = dot(proto, opcode).lhs_contracting_dimensions;
    RhsBatchDims Ints = dot(proto, opcode).rhs_batch_dimensions;
    RhsContractingDims Ints = dot(proto, opcode).rhs_contracting_dimensions;
    LhsRaggedDims Ints = part(&mut proto.ragged_dot_dimension_numbers).lhs_ragged_dimensions;
    RhsGroupDims Ints = part(&mut proto.ragged_dot_dimension_numbers).rhs_group_dimensions;
    OffsetDims Ints = part(&mut proto.gather_dimension_numbers).offset_dims;
    CollapsedSliceDims Ints = part(&mut proto.gather_dimension_numbers).collapsed_slice_dims;
    StartIndexMap Ints = part(&mut proto.gather_dimension_numbers).start_index_map;
    OperandBatchingDims Ints = part(&mut proto.gather_dimension_numbers).operand_batching_dims;
    StartIndicesBatchingDims Ints = part(&mut proto.gather_dimension_numbers).start_indices_batching_dims;
    UpdateWindowDims Ints = part(&mut proto.scatter_dimension_numbers).update_window_dims;
    InsertedWindowDims Ints = part(&mut proto.scatter_dimension_numbers).inserted_window_dims;
    ScatterDimsToOperandDims Ints = part(&mut proto.scatter_dimension_numbers).scatter_dims_to_operand_dims;
    InputBatchingDims Ints = part(&mut proto.scatter_dimension_numbers).input_batching_dims;
    ScatterIndicesBatchingDims Ints = part(&mut proto.scatter_dimension_numbers).scatter_indices_batching_dims;
    IndexVectorDim Int = *index_vector_dim(proto, opcode);
    SliceSizes Ints = proto.gather_slice_sizes;
    IndicesAreSorted Bool = proto.indices_are_sorted;
    UniqueIndices Bool = proto.unique_indices;
    FeatureIndex Int = proto.feature_index;
    Shifts Ints = part(&mut part(&mut proto.shuffle_mode).rotate).shifts;
    UnknownOpcode Text = proto.opcode;
    FftLength Ints = proto.fft_length;
    LeftSide Bool = part(&mut proto.triangular_solve_options).left_side;
    Lower Bool = *lower(proto, opcode);
    UnitDiagonal Bool = part(&mut proto.triangular_solve_options).unit_diagonal;
    Delta Int = proto.delta;
    InfeedConfig Bytes = proto.infeed_config;
    OutfeedConfig Bytes = proto.outfeed_config;
    CustomCallTarget Text = proto.custom_call_target;
    CustomCallHasSideEffect Bool = proto.custom_call_has_side_effect;
    IsComposite Bool = proto.is_composite;
    ParameterReplication Bools = part(&mut proto.parameter_replication).replicated_at_leaf_buffers;
    BackendConfig Bytes = proto.backend_config;
}

fn part<T: Default>(message: &mut Option<T>) -> &mut T {
    message.get_or_insert_default()
}

fn dot(proto: &mut HloInstructionProto, opcode: Opcode) -> &mut DotDimensionNumbers {
    match opcode {
        Opcode::RaggedDot => {
            part(&mut part(&mut proto.ragged_dot_dimension_numbers).dot_dimension_numbers)
        }
        _ => part(&mut proto.dot_dimension_numbers),
    }
}

fn index_vector_dim(proto: &mut HloInstructionProto, opcode: Opcode) -> &mut i64 {
    match opcode {
        Opcode::Gather => &mut part(&mut proto.gather_dimension_numbers).index_vector_dim,
        _ => &mut part(&mut proto.scatter_dimension_numbers).index_vector_dim,
    }
}

fn lower(proto: &mut HloInstructionProto, opcode: Opcode) -> &mut bool {
    match opcode {
        Opcode::Cholesky => &mut part(&mut proto.cholesky_options).lower,
        _ => &mut part(&mut proto.triangular_solve_options).lower,
    }
}

pub(super) fn encode(
    computation: &Computation,
    instruction: &Instruction,
    proto: &mut HloInstructionProto,
) -> Result<()> {
    // XLA demands these even when they say nothing.
    match instruction.opcode {
        Opcode::Dot | Opcode::DotGeneral | Opcode::RaggedDot | Opcode::ScaledDot => {
            _ = dot(proto, instruction.opcode)
        }
        Opcode::Convolution | Opcode::ReduceWindow | Opcode::SelectAndScatter => {
            _ = part(&mut proto.window)
        }
        Opcode::Pad => _ = part(&mut proto.padding_config),
        Opcode::Scan => proto.is_associative = TRI_STATE_FALSE,
        Opcode::CustomCall => proto.custom_call_api_version = ApiVersion::Original.number(),
        Opcode::Outfeed => {
            proto.outfeed_shape = instruction
                .operands
                .first()
                .map(|&id| Box::new((&computation[id].shape).into()));
        }
        _ => {}
    }
    instruction
        .attributes()
        .try_for_each(|(attr, value)| encode_one(instruction, attr, value, proto))
}

fn encode_one(
    instruction: &Instruction,
    attr: Attr,
    value: &Value,
    proto: &mut HloInstructionProto,
) -> Result<()> {
    let narrow = |number: i64| {
        i32::try_from(number)
            .map_err(|_| Error::input(format!("`{}` needs more than 32 bits", attr.name())))
    };
    match (attr, value) {
        (Attr::ChannelId, &Value::Int(id)) => proto.channel_id = id,
        (Attr::CrossProgramPrefetchIndex, &Value::Int(index)) => {
            proto.cross_program_prefetch_index = Some(narrow(index)?)
        }
        (Attr::IotaDimension | Attr::InferredDimension, &Value::Int(dimension)) => {
            proto.dimensions = vec![dimension]
        }
        (Attr::FeatureGroupCount, &Value::Int(count)) => proto.feature_group_count = count,
        (Attr::BatchGroupCount, &Value::Int(count)) => proto.batch_group_count = count,
        (Attr::ExponentBits, &Value::Int(bits)) => proto.exponent_bits = narrow(bits)?,
        (Attr::MantissaBits, &Value::Int(bits)) => proto.mantissa_bits = narrow(bits)?,
        (Attr::IsAssociative, _) => proto.is_associative = TRI_STATE_TRUE,
        (_, Value::Float(epsilon)) => proto.epsilon = epsilon.0 as f32,
        (_, Value::IntLists(sizes)) => proto.dynamic_slice_sizes = sizes.concat(),
        (_, Value::Pairs(pairs)) => {
            proto.source_target_pairs = pairs
                .iter()
                .map(|&(source, target)| SourceTarget { source, target })
                .collect();
        }
        (_, Value::Shape(shape)) => proto.outfeed_shape = Some(Box::new(shape.into())),
        (_, Value::Constraints(shapes)) => {
            (proto.constrain_layout, proto.operand_shapes_with_layout) =
                (true, encode_all(&shapes.0))
        }
        (_, Value::Literal(literal)) => {
            let shape = if instruction.opcode == Opcode::Constant {
                &instruction.shape
            } else {
                literal.shape()
            };
            proto.literal = Some(Box::new(encode_literal(literal, shape)?));
        }
        (_, Value::Window(window)) => {
            proto.window = Some(Window {
                dimensions: encode_all(window),
            })
        }
        (_, Value::Padding(padding)) => {
            proto.padding_config = Some(PaddingConfig {
                dimensions: encode_all(padding),
            })
        }
        (_, Value::Slice(slice)) => proto.slice_dimensions = encode_all(slice),
        (_, Value::Aliases(aliases)) => proto.output_operand_aliasing = encode_all(aliases),
        (_, Value::Precisions(precisions)) => {
            part(&mut proto.precision_config).operand_precision =
                precisions.iter().map(|each| each.number()).collect();
        }
        (_, Value::Direction(direction)) => proto.comparison_direction = direction.to_string(),
        (_, Value::ComparisonType(ComparisonType::WeakOrder)) => {
            proto.comparison_order = "WEAK".to_owned()
        }
        (_, Value::ShuffleMode(ShuffleMode::Rotate)) => {
            _ = part(&mut part(&mut proto.shuffle_mode).rotate)
        }
        (_, Value::ComparisonType(of_type)) => proto.comparison_type = of_type.to_string(),
        (_, Value::FusionKind(kind)) => proto.fusion_kind = kind.to_string(),
        (_, Value::FftType(value)) => proto.fft_type = value.number(),
        (_, Value::Distribution(value)) => proto.distribution = value.number(),
        (_, Value::RngAlgorithm(value)) => proto.rng_algorithm = value.number(),
        (_, Value::Transpose(value)) => {
            part(&mut proto.triangular_solve_options).transpose_a = value.number()
        }
        (_, Value::PaddingType(value)) => proto.padding_type = value.number(),
        (_, Value::ConvolutionKind(value)) => proto.conv_kind = value.number(),
        (_, Value::CallSchedule(value)) => proto.custom_call_schedule = value.number(),
        (_, Value::ApiVersion(value)) => proto.custom_call_api_version = value.number(),
        (_, Value::DotAlgorithm(value)) => {
            part(&mut proto.precision_config).algorithm = value.number()
        }
        (_, Value::DimLabels(labels)) => {
            proto.convolution_dimension_numbers = Some(Box::new((&**labels).into()))
        }
        (_, Value::ReplicaGroups(groups)) => encode_groups(groups, proto)?,
        (_, Value::Accuracy(accuracy)) => proto.result_accuracy = Some((&**accuracy).into()),
        // Text and protos name a domain's sides the other way round.
        (_, Value::Domain(domain)) => {
            proto.domain_entry_sharding = Some(Box::new((&domain.exit).into()));
            proto.domain_exit_sharding = Some(Box::new((&domain.entry).into()));
        }
        (_, Value::Sparsity(sides)) => proto.sparsity_config = Some((&**sides).into()),
        (_, Value::BlockScaling(sides)) => proto.block_scaling_config = Some((&**sides).into()),
        (_, Value::Sharding(sharding)) => {
            proto.sharding = Some(Box::new(
                (&*sharding.for_leaves_of(&instruction.shape)).into(),
            ))
        }
        (_, Value::Frontend(attributes)) => {
            proto.frontend_attributes = Some((&**attributes).into())
        }
        (_, Value::Metadata(metadata)) => proto.metadata = Some(Box::new((&**metadata).into())),
        (_, Value::Statistics(statistics)) => proto.statistics_viz = Some((&**statistics).into()),
        (_, Value::Origin(origin)) => proto.original_value = Some((&**origin).into()),
        _ => encode_plain(proto, instruction.opcode, attr, value),
    }
    Ok(())
}

/// Sets the attributes that the instruction's opcode has. As in XLA, other fields mean nothing.
pub(super) fn decode(
    computation: &Computation,
    instruction: &mut Instruction,
    proto: &mut HloInstructionProto,
) -> Result<()> {
    for attr in instruction
        .opcode
        .attributes()
        .chain(Attr::COMMON.iter().copied())
    {
        if let Some(value) = decode_one(computation, instruction, attr, proto)? {
            instruction.set_value(attr, value);
        }
    }
    Ok(())
}

fn decode_one(
    computation: &Computation,
    instruction: &Instruction,
    attr: Attr,
    proto: &mut HloInstructionProto,
) -> Result<Option<Value>> {
    let name = attr.name();
    let operand = |index: usize| {
        instruction
            .operands
            .get(index)
            .map(|&id| &computation[id].shape)
    };
    let misspelled =
        |word: &str| invalid(format!("the {name} `{}` is unknown", word.escape_debug()));
    macro_rules! present {
        ($option:expr) => {
            match $option {
                Some(value) => value,
                None => return Ok(None),
            }
        };
    }
    let set = |number: i32| Some(number).filter(|&number| number != 0);
    Ok(Some(match attr {
        Attr::ChannelId => present!(
            [proto.channel_id, proto.all_reduce_id]
                .into_iter()
                .find(|&id| id > 0)
        )
        .into(),
        Attr::ReplicaGroups => decode_groups(proto)?.into(),
        Attr::SourceTargetPairs => proto
            .source_target_pairs
            .iter()
            .map(|pair| (pair.source, pair.target))
            .collect::<Vec<_>>()
            .into(),
        Attr::PermuteSliceSizes => {
            permute_slice_sizes(&proto.dynamic_slice_sizes, operand(0), operand(2))?.into()
        }
        Attr::CrossProgramPrefetchIndex => i64::from(present!(
            proto
                .cross_program_prefetch_index
                .or(proto.is_cross_program_prefetch.then_some(0))
        ))
        .into(),
        Attr::IotaDimension => (*proto
            .dimensions
            .first()
            .ok_or_else(|| invalid("an iota needs a dimension"))?)
        .into(),
        Attr::InferredDimension => (*present!(proto.dimensions.first())).into(),
        Attr::Direction => Direction::from_name(&proto.comparison_direction)
            .ok_or_else(|| misspelled(&proto.comparison_direction))?
            .into(),
        Attr::ComparisonType => {
            let written = match (&*proto.comparison_order, &*proto.comparison_type) {
                ("TOTAL", "" | "FLOAT") => ComparisonType::TotalOrder,
                ("WEAK", _) => ComparisonType::WeakOrder,
                ("" | "PARTIAL", "") => return Ok(None),
                ("" | "PARTIAL" | "TOTAL", word) => {
                    ComparisonType::from_name(word).ok_or_else(|| misspelled(word))?
                }
                (order, _) => return Err(misspelled(order)),
            };
            present!(Some(written).filter(|written| {
                !operand(0).is_some_and(|shape| written.is_implied_by(shape.element_type()))
            }))
            .into()
        }
        Attr::ShuffleMode => present!(
            present!(&proto.shuffle_mode)
                .rotate
                .as_ref()
                .map(|_| ShuffleMode::Rotate)
        )
        .into(),
        Attr::IsAssociative => (proto.is_associative == TRI_STATE_TRUE).into(),
        Attr::Slice => decode_all::<_, SliceDimension>(take(&mut proto.slice_dimensions)).into(),
        Attr::Padding => {
            decode_all::<_, PaddingDimension>(present!(proto.padding_config.take()).dimensions)
                .into()
        }
        Attr::Window => {
            decode_all::<_, WindowDimension>(present!(proto.window.take()).dimensions).into()
        }
        Attr::DimLabels => {
            DimLabels::from(*present!(proto.convolution_dimension_numbers.take())).into()
        }
        Attr::FeatureGroupCount => proto.feature_group_count.max(1).into(),
        Attr::BatchGroupCount => proto.batch_group_count.max(1).into(),
        Attr::ConvolutionKind => known(
            ConvolutionKind::from_number,
            present!(set(proto.conv_kind)),
            name,
        )?
        .into(),
        Attr::OperandPrecision => {
            let numbers = present!(&proto.precision_config).operand_precision.iter();
            numbers
                .map(|&number| known(Precision::from_number, number, name))
                .collect::<Result<Vec<_>>>()?
                .into()
        }
        Attr::DotAlgorithm => known(
            DotAlgorithm::from_number,
            present!(&proto.precision_config).algorithm,
            name,
        )?
        .into(),
        Attr::SparsityConfig => {
            Sides::<Sparsity>::from(present!(proto.sparsity_config.take())).into()
        }
        Attr::BlockScalingConfig => {
            Sides::<BlockScaling>::from(present!(proto.block_scaling_config.take())).into()
        }
        Attr::Epsilon => Real::from(proto.epsilon).into(),
        Attr::ExponentBits => i64::from(proto.exponent_bits).into(),
        Attr::MantissaBits => i64::from(proto.mantissa_bits).into(),
        Attr::FftType => known(FftType::from_number, proto.fft_type, name)?.into(),
        Attr::TransposeA => known(
            Transpose::from_number,
            present!(set(part(&mut proto.triangular_solve_options).transpose_a)),
            name,
        )?
        .into(),
        Attr::Distribution => known(Distribution::from_number, proto.distribution, name)?.into(),
        Attr::RngAlgorithm => known(RngAlgorithm::from_number, proto.rng_algorithm, name)?.into(),
        Attr::OutfeedShape => Shape::try_from(*present!(proto.outfeed_shape.take()))?.into(),
        Attr::Domain => {
            let (exit, entry) = present!(
                proto
                    .domain_entry_sharding
                    .take()
                    .zip(proto.domain_exit_sharding.take())
            );
            Domain {
                entry: (*entry).try_into()?,
                exit: (*exit).try_into()?,
            }
            .into()
        }
        Attr::FusionKind => FusionKind::from_name(&proto.fusion_kind)
            .ok_or_else(|| misspelled(&proto.fusion_kind))?
            .into(),
        Attr::PaddingType => known(
            PaddingType::from_number,
            present!(set(proto.padding_type)),
            name,
        )?
        .into(),
        Attr::OperandLayoutConstraints if !proto.constrain_layout => return Ok(None),
        Attr::OperandLayoutConstraints => {
            LayoutConstraints(convert(take(&mut proto.operand_shapes_with_layout))?).into()
        }
        Attr::Literal => match proto
            .literal
            .take()
            .map(|literal| Literal::try_from(*literal))
            .transpose()?
        {
            Some(literal)
                if instruction.opcode == Opcode::Constant
                    && !literal.shape().compatible(&instruction.shape) =>
            {
                return Err(invalid(format!(
                    "a constant of shape {} holds a value of shape {}",
                    instruction.shape,
                    literal.shape()
                )));
            }
            None if instruction.opcode == Opcode::Constant => {
                Literal::elided(instruction.shape.clone()).into()
            }
            literal => present!(literal).into(),
        },
        Attr::OutputToOperandAliasing => {
            decode_all::<_, OperandAlias>(take(&mut proto.output_operand_aliasing)).into()
        }
        Attr::Schedule => {
            known(CallSchedule::from_number, proto.custom_call_schedule, name)?.into()
        }
        // Protos older than the field mean the original convention.
        Attr::ApiVersion => known(
            ApiVersion::from_number,
            present!(set(proto.custom_call_api_version)),
            name,
        )?
        .into(),
        Attr::Sharding => Sharding::try_from(*present!(proto.sharding.take()))?.into(),
        Attr::FrontendAttributes => {
            FrontendAttributes::from(present!(proto.frontend_attributes.take())).into()
        }
        Attr::Statistics => Statistics::from(present!(proto.statistics_viz.take())).into(),
        Attr::ResultAccuracy => {
            ResultAccuracy::try_from(present!(proto.result_accuracy.take()))?.into()
        }
        Attr::Origin => Origin::try_from(present!(proto.original_value.take()))?.into(),
        Attr::Metadata => Metadata::from(*present!(proto.metadata.take())).into(),
        _ => present!(decode_plain(proto, instruction.opcode, attr)),
    }))
}

/// A proto runs the sizes of all slices together. Each array has one slice, or one for each tuple
/// of start indices.
fn permute_slice_sizes(
    mut sizes: &[i64],
    input: Option<&Shape>,
    starts: Option<&Shape>,
) -> Result<Vec<Vec<i64>>> {
    let mut slices = Vec::new();
    if let (Some(input), Some(starts), false) = (input, starts, sizes.is_empty()) {
        let starts = if input.is_tuple() {
            starts.tuple_elements()
        } else {
            std::slice::from_ref(starts)
        };
        for (array, starts) in input.leaves().into_iter().zip(starts) {
            let count = starts
                .tuple_elements()
                .iter()
                .filter(|start| start.is_tuple())
                .count()
                .max(1);
            slices.extend(
                (0..count)
                    .filter_map(|_| sizes.split_off(..array.rank()))
                    .map(<[i64]>::to_vec),
            );
        }
    }
    if sizes.is_empty() {
        Ok(slices)
    } else {
        Err(invalid("its slice sizes do not match its operands"))
    }
}

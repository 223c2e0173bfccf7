//! The StableHLO ops that are one HLO instruction, and how their attributes correspond.

use crate::hlo::{Attr, Opcode};

pub struct Counterpart {
    /// Without the dialect, if that is `stablehlo`.
    pub op: &'static str,
    pub opcode: Opcode,
    pub attrs: &'static [(&'static str, Attr, Form)],
}

/// How StableHLO writes an attribute.
#[derive(Clone, Copy)]
pub enum Form {
    Int,
    Int32,
    Float,
    Bool,
    Unit,
    Bytes,
    Array,
    /// One integer where HLO has a list of one dimension.
    Axis,
    /// A case of the enum of this name.
    Case(&'static str),
    /// A field of a record: the attribute's name and the record's kind.
    Field(&'static str, &'static str),
    Channel,
    Groups,
    Pairs,
    Precisions,
    Accuracy,
    Algorithm,
    Labels,
}

use Form::*;

const ACCURACY: (&str, Attr, Form) = ("result_accuracy", Attr::ResultAccuracy, Accuracy);
const CHANNEL: (&str, Attr, Form) = ("channel_handle", Attr::ChannelId, Channel);
const GROUPS: (&str, Attr, Form) = ("replica_groups", Attr::ReplicaGroups, Groups);
const GLOBAL_IDS: (&str, Attr, Form) = ("use_global_device_ids", Attr::UseGlobalDeviceIds, Unit);
const DYNAMIC_ROOT: (&str, Attr, Form) = ("has_dynamic_root", Attr::HasDynamicRoot, Unit);
const PRECISIONS: (&str, Attr, Form) = ("precision_config", Attr::OperandPrecision, Precisions);
const DIMENSIONS: (&str, Attr, Form) = ("dimensions", Attr::Dimensions, Array);
const DIMENSION: (&str, Attr, Form) = ("dimension", Attr::Dimensions, Axis);
const EPSILON: (&str, Attr, Form) = ("epsilon", Attr::Epsilon, Float);
const FEATURE: (&str, Attr, Form) = ("feature_index", Attr::FeatureIndex, Int);
const SORTED: (&str, Attr, Form) = ("indices_are_sorted", Attr::IndicesAreSorted, Bool);
const LOWER: (&str, Attr, Form) = ("lower", Attr::Lower, Bool);
const HOST: (&str, Attr, Form) = ("is_host_transfer", Attr::IsHostTransfer, Bool);
const DOT: Form = Field("dot_dimension_numbers", "dot");
const RAGGED: Form = Field("ragged_dot_dimension_numbers", "chlo.ragged_dot");
const GATHER: Form = Field("dimension_numbers", "gather");
const SCATTER: Form = Field("scatter_dimension_numbers", "scatter");

macro_rules! counterparts {
    ($($op:literal $opcode:ident $([$($attr:expr),*])?;)*) => {
        &[$(Counterpart { op: $op, opcode: Opcode::$opcode, attrs: &[$($($attr),*)?] },)*]
    };
}

const COUNTERPARTS: &[Counterpart] = counterparts! {
    "abs" Abs;
    "add" Add;
    "after_all" AfterAll;
    "all_gather" AllGather [("all_gather_dim", Attr::Dimensions, Axis), GROUPS, CHANNEL, GLOBAL_IDS];
    "all_reduce" AllReduce [GROUPS, CHANNEL, GLOBAL_IDS];
    "all_to_all" AllToAll [("split_dimension", Attr::Dimensions, Axis), GROUPS, CHANNEL];
    "and" And;
    "atan2" Atan2;
    "batch_norm_grad" BatchNormGrad [EPSILON, FEATURE];
    "batch_norm_inference" BatchNormInference [EPSILON, FEATURE];
    "batch_norm_training" BatchNormTraining [EPSILON, FEATURE];
    "bitcast_convert" BitcastConvert;
    "broadcast_in_dim" Broadcast [("broadcast_dimensions", Attr::Dimensions, Array)];
    "cbrt" Cbrt [ACCURACY];
    "ceil" Ceil;
    "cholesky" Cholesky [LOWER];
    "clamp" Clamp;
    "collective_broadcast" CollectiveBroadcast [GROUPS, CHANNEL, DYNAMIC_ROOT];
    "collective_permute" CollectivePermute [("source_target_pairs", Attr::SourceTargetPairs, Pairs), CHANNEL];
    "collective_reduce" CollectiveReduce [GROUPS, CHANNEL, GLOBAL_IDS, DYNAMIC_ROOT];
    "compare" Compare [
        ("comparison_direction", Attr::Direction, Case("comparison_direction")),
        ("compare_type", Attr::ComparisonType, Case("comparison_type"))
    ];
    "complex" Complex;
    "concatenate" Concatenate [DIMENSION];
    "convert" Convert;
    "convolution" Convolution [
        ("dimension_numbers", Attr::DimLabels, Labels),
        ("feature_group_count", Attr::FeatureGroupCount, Int),
        ("batch_group_count", Attr::BatchGroupCount, Int),
        PRECISIONS
    ];
    "cosine" Cos [ACCURACY];
    "count_leading_zeros" Clz;
    "create_token" AfterAll;
    "divide" Divide;
    "dot_general" Dot [
        ("lhs_batching_dimensions", Attr::LhsBatchDims, DOT),
        ("rhs_batching_dimensions", Attr::RhsBatchDims, DOT),
        ("lhs_contracting_dimensions", Attr::LhsContractingDims, DOT),
        ("rhs_contracting_dimensions", Attr::RhsContractingDims, DOT),
        ("algorithm", Attr::DotAlgorithm, Algorithm),
        PRECISIONS
    ];
    "dot" Dot [PRECISIONS];
    "dynamic_slice" DynamicSlice [("slice_sizes", Attr::DynamicSliceSizes, Array)];
    "dynamic_update_slice" DynamicUpdateSlice;
    "exp2" Exp2 [ACCURACY];
    "exponential" Exp [ACCURACY];
    "exponential_minus_one" Expm1 [ACCURACY];
    "fft" Fft [("fft_type", Attr::FftType, Case("fft_type")), ("fft_length", Attr::FftLength, Array)];
    "floor" Floor;
    "fma" Fma;
    "gather" Gather [
        ("offset_dims", Attr::OffsetDims, GATHER),
        ("collapsed_slice_dims", Attr::CollapsedSliceDims, GATHER),
        ("operand_batching_dims", Attr::OperandBatchingDims, GATHER),
        ("start_indices_batching_dims", Attr::StartIndicesBatchingDims, GATHER),
        ("start_index_map", Attr::StartIndexMap, GATHER),
        ("index_vector_dim", Attr::IndexVectorDim, GATHER),
        ("slice_sizes", Attr::SliceSizes, Array),
        SORTED
    ];
    "get_dimension_size" GetDimensionSize [DIMENSION];
    "get_tuple_element" GetTupleElement [("index", Attr::Index, Int32)];
    "imag" Imag;
    "infeed" Infeed [("infeed_config", Attr::InfeedConfig, Bytes)];
    "iota" Iota [("iota_dimension", Attr::IotaDimension, Int)];
    "is_finite" IsFinite;
    "log" Log [ACCURACY];
    "log2" Log2 [ACCURACY];
    "log_plus_one" Log1p [ACCURACY];
    "logistic" Logistic [ACCURACY];
    "map" Map [DIMENSIONS];
    "maximum" Maximum;
    "minimum" Minimum;
    "multiply" Multiply;
    "negate" Negate;
    "not" Not;
    "optimization_barrier" OptimizationBarrier;
    "or" Or;
    "outfeed" Outfeed [("outfeed_config", Attr::OutfeedConfig, Bytes)];
    "pad" Pad;
    "partition_id" PartitionId;
    "popcnt" PopulationCount;
    "power" Power;
    "real" Real;
    "recv" Recv [CHANNEL, HOST];
    "reduce" Reduce [DIMENSIONS];
    "reduce_precision" ReducePrecision [
        ("exponent_bits", Attr::ExponentBits, Int32),
        ("mantissa_bits", Attr::MantissaBits, Int32)
    ];
    "reduce_scatter" ReduceScatter [("scatter_dimension", Attr::Dimensions, Axis), GROUPS, CHANNEL, GLOBAL_IDS];
    "reduce_window" ReduceWindow;
    "remainder" Remainder;
    "replica_id" ReplicaId;
    "reshape" Reshape;
    "reverse" Reverse [DIMENSIONS];
    "rng" Rng [("rng_distribution", Attr::Distribution, Case("rng_distribution"))];
    "rng_bit_generator" RngBitGenerator [("rng_algorithm", Attr::RngAlgorithm, Case("rng_algorithm"))];
    "round_nearest_afz" RoundNearestAfz;
    "round_nearest_even" RoundNearestEven;
    "rsqrt" Rsqrt [ACCURACY];
    "scatter" Scatter [
        ("update_window_dims", Attr::UpdateWindowDims, SCATTER),
        ("inserted_window_dims", Attr::InsertedWindowDims, SCATTER),
        ("input_batching_dims", Attr::InputBatchingDims, SCATTER),
        ("scatter_indices_batching_dims", Attr::ScatterIndicesBatchingDims, SCATTER),
        ("scatter_dims_to_operand_dims", Attr::ScatterDimsToOperandDims, SCATTER),
        ("index_vector_dim", Attr::IndexVectorDim, SCATTER),
        ("unique_indices", Attr::UniqueIndices, Bool),
        SORTED
    ];
    "select" Select;
    "select_and_scatter" SelectAndScatter;
    "send" Send [CHANNEL, HOST];
    "set_dimension_size" SetDimensionSize [DIMENSION];
    "shift_left" ShiftLeft;
    "shift_right_arithmetic" ShiftRightArithmetic;
    "shift_right_logical" ShiftRightLogical;
    "sign" Sign;
    "sine" Sin [ACCURACY];
    "slice" Slice;
    "sort" Sort [DIMENSION, ("is_stable", Attr::IsStable, Bool)];
    "sqrt" Sqrt [ACCURACY];
    "subtract" Subtract;
    "tan" Tan [ACCURACY];
    "tanh" Tanh [ACCURACY];
    "transpose" Transpose [("permutation", Attr::Dimensions, Array)];
    "triangular_solve" TriangularSolve [
        ("left_side", Attr::LeftSide, Bool),
        ("unit_diagonal", Attr::UnitDiagonal, Bool),
        ("transpose_a", Attr::TransposeA, Case("transpose")),
        LOWER
    ];
    "tuple" Tuple;
    "xor" Xor;
    "chlo.acos" Acos;
    "chlo.acosh" Acosh;
    "chlo.asin" Asin;
    "chlo.asinh" Asinh;
    "chlo.atanh" Atanh;
    "chlo.cosh" Cosh;
    "chlo.erf" Erf;
    "chlo.mulhi" Mulhi;
    "chlo.ragged_dot" RaggedDot [
        ("lhs_batching_dimensions", Attr::LhsBatchDims, RAGGED),
        ("rhs_batching_dimensions", Attr::RhsBatchDims, RAGGED),
        ("lhs_contracting_dimensions", Attr::LhsContractingDims, RAGGED),
        ("rhs_contracting_dimensions", Attr::RhsContractingDims, RAGGED),
        ("lhs_ragged_dimensions", Attr::LhsRaggedDims, RAGGED),
        ("rhs_group_dimensions", Attr::RhsGroupDims, RAGGED),
        PRECISIONS
    ];
    "chlo.scan" Scan [DIMENSION, ("is_reverse", Attr::IsReverse, Bool), ("is_associative", Attr::IsAssociative, Bool)];
    "chlo.sinh" Sinh;
    "chlo.top_k" TopK [("k", Attr::K, Int)];
};

impl Counterpart {
    pub fn of_op(op: &str) -> Option<&'static Self> {
        COUNTERPARTS.iter().find(|counterpart| counterpart.op == op)
    }

    pub fn of_opcode(opcode: Opcode) -> Option<&'static Self> {
        COUNTERPARTS
            .iter()
            .find(|counterpart| counterpart.opcode == opcode)
    }
}

/// The attributes that call computations, in the order of the op's regions.
pub fn region_attrs(opcode: Opcode) -> impl Iterator<Item = Attr> {
    [Attr::ToApply, Attr::Select, Attr::Scatter]
        .into_iter()
        .filter(move |&attr| opcode.allows(attr))
}

/// The attributes for a window's size, base dilation and window dilation. A convolution's size is
/// its kernel's.
pub fn window_attrs(opcode: Opcode) -> [Option<&'static str>; 3] {
    match opcode {
        Opcode::Convolution => [None, Some("lhs_dilation"), Some("rhs_dilation")],
        Opcode::ReduceWindow => [
            Some("window_dimensions"),
            Some("base_dilations"),
            Some("window_dilations"),
        ],
        _ => [Some("window_dimensions"), None, None],
    }
}

//! The table of attributes: each one's name, type and getter.
//!
//! Read with the getter, `instruction.dimensions()`. Write with the typed key,
//! `instruction.set(attr::DIMENSIONS, [0, 1])`. Reflect with [`Attr`] and [`Value`].
//!
//! Invariant: a value that says nothing (false, an empty list, XLA's default) is not
//! stored, so instructions that mean the same have equal attributes.

use std::marker::PhantomData;
use std::sync::Arc;

use super::*;

/// Names an attribute, and fixes the type of its value.
pub struct Key<T>(pub Attr, PhantomData<T>);

impl<T> From<Key<T>> for Attr {
    fn from(key: Key<T>) -> Self {
        key.0
    }
}

macro_rules! values {
    (inline { $($kind:ident($type:ty),)* } shared { $($shared_kind:ident($shared_type:ty),)* }) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Value { $($kind($type),)* $($shared_kind(Arc<$shared_type>),)* }

        /// Which variant of [`Value`] an attribute holds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Kind { $($kind,)* $($shared_kind,)* }

        /// The type behind each [`Kind`].
        mod of {
            use super::*;
            $(pub type $kind = $type;)*
            $(pub type $shared_kind = $shared_type;)*
        }

        $(impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$kind(value)
            }
        })*
        $(impl From<$shared_type> for Value {
            fn from(value: $shared_type) -> Self {
                Self::$shared_kind(Arc::new(value))
            }
        })*
    };
}

values! {
    inline {
        Bool(bool), Int(i64), Float(Real), Text(String), Bytes(Vec<u8>),
        Bools(Vec<bool>), Ints(Vec<i64>), IntLists(Vec<Vec<i64>>), Pairs(Vec<(i64, i64)>),
        Computation(CompId), Computations(Vec<CompId>), Instructions(Vec<InstrId>),
        Shape(super::Shape), Constraints(LayoutConstraints), Literal(super::Literal),
        Window(Vec<WindowDimension>), Padding(Vec<PaddingDimension>), Slice(Vec<SliceDimension>),
        Aliases(Vec<OperandAlias>), Precisions(Vec<Precision>), Unknown(Vec<UnknownAttribute>), Opaque(Vec<OpaqueField>),
        Direction(super::Direction), ComparisonType(super::ComparisonType), FusionKind(super::FusionKind),
        FftType(super::FftType), Distribution(super::Distribution), RngAlgorithm(super::RngAlgorithm),
        Transpose(super::Transpose), PaddingType(super::PaddingType), ConvolutionKind(super::ConvolutionKind),
        CallSchedule(super::CallSchedule), ApiVersion(super::ApiVersion), DotAlgorithm(super::DotAlgorithm),
        ShuffleMode(super::ShuffleMode),
    }
    shared {
        DimLabels(super::DimLabels), ReplicaGroups(super::ReplicaGroups), Accuracy(ResultAccuracy),
        Domain(super::Domain), Sparsity(Sides<super::Sparsity>), BlockScaling(Sides<super::BlockScaling>),
        Sharding(super::Sharding), Frontend(FrontendAttributes), Metadata(super::Metadata),
        Statistics(super::Statistics), Origin(super::Origin),
    }
}

/// A getter in one of five styles, by what it gives when the attribute is absent.
macro_rules! getter {
    ($name:ident $attr:ident $kind:ident, $view:ty, $value:ident => $present:expr, $absent:expr) => {
        pub fn $name(&self) -> $view {
            if let Some(Value::$kind($value)) = self.value(Attr::$attr) { $present } else { $absent }
        }
    };
    ($name:ident $attr:ident $kind:ident [or $default:expr]) => {
        getter!($name $attr $kind, of::$kind, value => *value, $default);
    };
    ($name:ident $attr:ident $kind:ident [list]) => {
        getter!($name $attr $kind, &<of::$kind as std::ops::Deref>::Target, value => value, Default::default());
    };
    ($name:ident $attr:ident $kind:ident [copy]) => {
        getter!($name $attr $kind, Option<of::$kind>, value => Some(*value), None);
    };
    ($name:ident $attr:ident $kind:ident [borrow]) => {
        getter!($name $attr $kind, Option<&of::$kind>, value => Some(value), None);
    };
    ($name:ident $attr:ident $kind:ident [float]) => {
        getter!($name $attr $kind, Option<f32>, value => Some(value.0 as f32), None);
    };
}

macro_rules! default_value {
    ($kind:ident [or $default:expr]) => {
        Some(Value::$kind($default))
    };
    ($kind:ident [list]) => {
        Some(Value::$kind(Default::default()))
    };
    ($kind:ident $other:tt) => {
        None
    };
}

macro_rules! attributes {
    ($($attr:ident $key:ident $getter:ident $name:literal $kind:ident $style:tt;)*) => {
        /// In the order of printing.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Attr { $($attr,)* }

        /// A typed key for each attribute.
        pub mod attr {
            use super::{Attr, Key, PhantomData, of};
            $(pub const $key: Key<of::$kind> = Key(Attr::$attr, PhantomData);)*
        }

        impl Attr {
            pub const ALL: &[Self] = &[$(Self::$attr,)*];

            /// Its spelling in HLO text.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$attr => $name,)* }
            }

            pub const fn kind(self) -> Kind {
                match self { $(Self::$attr => Kind::$kind,)* }
            }

            /// What its absence stands for, if anything.
            pub fn default_value(self) -> Option<Value> {
                match self { $(Self::$attr => default_value!($kind $style),)* }
            }
        }

        impl Instruction {
            $(getter!($getter $attr $kind $style);)*
        }
    };
}

// `[or X]` gives the value or X, `[list]` a slice that may be empty, and the others an `Option`.
attributes! {
    ParameterNumber PARAMETER_NUMBER parameter_number "parameter_number" Int [copy];
    UnknownOpcode UNKNOWN_OPCODE unknown_opcode "opcode" Text [list];
    ChannelId CHANNEL_ID channel_id "channel_id" Int [copy];
    ReplicaGroups REPLICA_GROUPS replica_groups "replica_groups" ReplicaGroups [borrow];
    ConstrainLayout CONSTRAIN_LAYOUT constrain_layout "constrain_layout" Bool [or false];
    Dimensions DIMENSIONS dimensions "dimensions" Ints [list];
    UseGlobalDeviceIds USE_GLOBAL_DEVICE_IDS use_global_device_ids "use_global_device_ids" Bool [or false];
    HasDynamicRoot HAS_DYNAMIC_ROOT has_dynamic_root "has_dynamic_root" Bool [or false];
    SourceTargetPairs SOURCE_TARGET_PAIRS source_target_pairs "source_target_pairs" Pairs [list];
    PermuteSliceSizes PERMUTE_SLICE_SIZES permute_slice_sizes "slice_sizes" IntLists [list];
    IsHostTransfer IS_HOST_TRANSFER is_host_transfer "is_host_transfer" Bool [or false];
    AsyncExecutionThread ASYNC_EXECUTION_THREAD async_execution_thread "async_execution_thread" Text [list];
    CrossProgramPrefetchIndex CROSS_PROGRAM_PREFETCH_INDEX cross_program_prefetch_index "cross_program_prefetch_index" Int [copy];
    Index INDEX tuple_index "index" Int [copy];
    IotaDimension IOTA_DIMENSION iota_dimension "iota_dimension" Int [copy];
    InferredDimension INFERRED_DIMENSION inferred_dimension "inferred_dimension" Int [copy];
    Direction DIRECTION direction "direction" Direction [copy];
    ComparisonType COMPARISON_TYPE comparison_type "type" ComparisonType [copy];
    K K k "k" Int [copy];
    Largest LARGEST largest "largest" Bool [or false];
    IsStable IS_STABLE is_stable "is_stable" Bool [or false];
    NumCarries NUM_CARRIES num_carries "num_carries" Int [copy];
    IsReverse IS_REVERSE is_reverse "is_reverse" Bool [or false];
    IsAssociative IS_ASSOCIATIVE is_associative "is_associative" Bool [or false];
    ShuffleMode SHUFFLE_MODE shuffle_mode "mode" ShuffleMode [copy];
    Shifts SHIFTS shifts "shifts" Ints [list];
    Slice SLICE slice "slice" Slice [list];
    DynamicSliceSizes DYNAMIC_SLICE_SIZES dynamic_slice_sizes "dynamic_slice_sizes" Ints [list];
    Padding PADDING padding "padding" Padding [list];
    Window WINDOW window "window" Window [list];
    DimLabels DIM_LABELS dim_labels "dim_labels" DimLabels [borrow];
    FeatureGroupCount FEATURE_GROUP_COUNT feature_group_count "feature_group_count" Int [or 1];
    BatchGroupCount BATCH_GROUP_COUNT batch_group_count "batch_group_count" Int [or 1];
    ConvolutionKind CONVOLUTION_KIND convolution_kind "convolution_kind" ConvolutionKind [copy];
    LhsBatchDims LHS_BATCH_DIMS lhs_batch_dims "lhs_batch_dims" Ints [list];
    LhsContractingDims LHS_CONTRACTING_DIMS lhs_contracting_dims "lhs_contracting_dims" Ints [list];
    RhsBatchDims RHS_BATCH_DIMS rhs_batch_dims "rhs_batch_dims" Ints [list];
    RhsContractingDims RHS_CONTRACTING_DIMS rhs_contracting_dims "rhs_contracting_dims" Ints [list];
    LhsRaggedDims LHS_RAGGED_DIMS lhs_ragged_dims "lhs_ragged_dims" Ints [list];
    RhsGroupDims RHS_GROUP_DIMS rhs_group_dims "rhs_group_dims" Ints [list];
    OperandPrecision OPERAND_PRECISION operand_precision "operand_precision" Precisions [list];
    DotAlgorithm DOT_ALGORITHM dot_algorithm "algorithm" DotAlgorithm [or DotAlgorithm::Unset];
    SparsityConfig SPARSITY_CONFIG sparsity_config "sparsity_config" Sparsity [borrow];
    BlockScalingConfig BLOCK_SCALING_CONFIG block_scaling_config "block_scaling_config" BlockScaling [borrow];
    OffsetDims OFFSET_DIMS offset_dims "offset_dims" Ints [list];
    CollapsedSliceDims COLLAPSED_SLICE_DIMS collapsed_slice_dims "collapsed_slice_dims" Ints [list];
    StartIndexMap START_INDEX_MAP start_index_map "start_index_map" Ints [list];
    OperandBatchingDims OPERAND_BATCHING_DIMS operand_batching_dims "operand_batching_dims" Ints [list];
    StartIndicesBatchingDims START_INDICES_BATCHING_DIMS start_indices_batching_dims "start_indices_batching_dims" Ints [list];
    UpdateWindowDims UPDATE_WINDOW_DIMS update_window_dims "update_window_dims" Ints [list];
    InsertedWindowDims INSERTED_WINDOW_DIMS inserted_window_dims "inserted_window_dims" Ints [list];
    ScatterDimsToOperandDims SCATTER_DIMS_TO_OPERAND_DIMS scatter_dims_to_operand_dims "scatter_dims_to_operand_dims" Ints [list];
    InputBatchingDims INPUT_BATCHING_DIMS input_batching_dims "input_batching_dims" Ints [list];
    ScatterIndicesBatchingDims SCATTER_INDICES_BATCHING_DIMS scatter_indices_batching_dims "scatter_indices_batching_dims" Ints [list];
    IndexVectorDim INDEX_VECTOR_DIM index_vector_dim "index_vector_dim" Int [copy];
    SliceSizes SLICE_SIZES slice_sizes "slice_sizes" Ints [list];
    IndicesAreSorted INDICES_ARE_SORTED indices_are_sorted "indices_are_sorted" Bool [or false];
    UniqueIndices UNIQUE_INDICES unique_indices "unique_indices" Bool [or false];
    Epsilon EPSILON epsilon "epsilon" Float [float];
    FeatureIndex FEATURE_INDEX feature_index "feature_index" Int [copy];
    ExponentBits EXPONENT_BITS exponent_bits "exponent_bits" Int [copy];
    MantissaBits MANTISSA_BITS mantissa_bits "mantissa_bits" Int [copy];
    FftType FFT_TYPE fft_type "fft_type" FftType [copy];
    FftLength FFT_LENGTH fft_length "fft_length" Ints [list];
    LeftSide LEFT_SIDE left_side "left_side" Bool [or false];
    Lower LOWER lower "lower" Bool [or false];
    UnitDiagonal UNIT_DIAGONAL unit_diagonal "unit_diagonal" Bool [or false];
    TransposeA TRANSPOSE_A transpose_a "transpose_a" Transpose [copy];
    Distribution DISTRIBUTION distribution "distribution" Distribution [copy];
    RngAlgorithm RNG_ALGORITHM rng_algorithm "algorithm" RngAlgorithm [copy];
    Delta DELTA delta "delta" Int [copy];
    InfeedConfig INFEED_CONFIG infeed_config "infeed_config" Bytes [list];
    OutfeedShape OUTFEED_SHAPE outfeed_shape "outfeed_shape" Shape [borrow];
    OutfeedConfig OUTFEED_CONFIG outfeed_config "outfeed_config" Bytes [list];
    Domain DOMAIN domain "domain" Domain [borrow];
    FusionKind FUSION_KIND fusion_kind "kind" FusionKind [copy];
    PaddingType PADDING_TYPE padding_type "padding_type" PaddingType [copy];
    CustomCallTarget CUSTOM_CALL_TARGET custom_call_target "custom_call_target" Text [list];
    OperandLayoutConstraints OPERAND_LAYOUT_CONSTRAINTS operand_layout_constraints "operand_layout_constraints" Constraints [borrow];
    CustomCallHasSideEffect CUSTOM_CALL_HAS_SIDE_EFFECT custom_call_has_side_effect "custom_call_has_side_effect" Bool [or false];
    Literal LITERAL literal "literal" Literal [borrow];
    OutputToOperandAliasing OUTPUT_TO_OPERAND_ALIASING output_to_operand_aliasing "output_to_operand_aliasing" Aliases [list];
    Schedule SCHEDULE schedule "schedule" CallSchedule [or CallSchedule::None];
    ApiVersion API_VERSION api_version "api_version" ApiVersion [or ApiVersion::Original];
    Condition CONDITION condition "condition" Computation [copy];
    Body BODY body "body" Computation [copy];
    Select SELECT select "select" Computation [copy];
    Scatter SCATTER scatter "scatter" Computation [copy];
    ToApply TO_APPLY to_apply "to_apply" Computation [copy];
    Calls CALLS calls "calls" Computation [copy];
    // On a `pred`, the true branch and then the false one.
    BranchComputations BRANCH_COMPUTATIONS branch_computations "branch_computations" Computations [list];
    // A custom call's, however they were spelled.
    CalledComputations CALLED_COMPUTATIONS called_computations "called_computations" Computations [list];
    IsComposite IS_COMPOSITE is_composite "is_composite" Bool [or false];
    ParameterReplication PARAMETER_REPLICATION parameter_replication "parameter_replication" Bools [list];
    Sharding SHARDING sharding "sharding" Sharding [borrow];
    FrontendAttributes FRONTEND_ATTRIBUTES frontend_attributes "frontend_attributes" Frontend [borrow];
    ControlPredecessors CONTROL_PREDECESSORS control_predecessors "control-predecessors" Instructions [list];
    Statistics STATISTICS statistics "statistics" Statistics [borrow];
    ResultAccuracy RESULT_ACCURACY result_accuracy "result_accuracy" Accuracy [borrow];
    Unknown UNKNOWN unknown_attributes "unknown attributes" Unknown [list];
    Origin ORIGIN origin "origin" Origin [borrow];
    Metadata METADATA metadata "metadata" Metadata [borrow];
    BackendConfig BACKEND_CONFIG backend_config "backend_config" Bytes [list];
    OpaqueFields OPAQUE_FIELDS opaque_fields "proto fields" Opaque [list];
}

impl Attr {
    /// What every opcode may have in text.
    pub const COMMON: &[Self] = &[
        Self::Metadata,
        Self::Sharding,
        Self::FrontendAttributes,
        Self::BackendConfig,
        Self::ControlPredecessors,
        Self::Origin,
        Self::Statistics,
        Self::ParameterReplication,
    ];

    /// Whether it is only for people and debuggers.
    pub fn is_annotation(self) -> bool {
        matches!(self, Self::Metadata | Self::Origin | Self::Statistics)
    }

    /// Whether `value` says no more than this attribute's absence.
    pub(super) fn is_default(self, opcode: Opcode, value: &Value) -> bool {
        match value {
            // A library convolution without spatial dimensions needs its empty window.
            Value::Window(window) => window.is_empty() && opcode != Opcode::CustomCall,
            Value::Precisions(precisions) => precisions
                .iter()
                .all(|&precision| precision == Precision::Default),
            Value::ReplicaGroups(groups) => **groups == ReplicaGroups::List(Vec::new()),
            Value::Accuracy(accuracy) => **accuracy == ResultAccuracy::Default,
            Value::Frontend(attributes) => attributes.is_empty(),
            Value::Metadata(metadata) => **metadata == Metadata::default(),
            Value::Statistics(statistics) => statistics.values.is_empty(),
            Value::Sparsity(sides) => **sides == Sides::default(),
            Value::BlockScaling(sides) => **sides == Sides::default(),
            Value::Text(thread) if self == Self::AsyncExecutionThread => {
                thread.is_empty() || thread == MAIN_THREAD
            }
            _ => self.default_value().as_ref() == Some(value),
        }
    }
}

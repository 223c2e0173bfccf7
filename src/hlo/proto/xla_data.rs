//! Our declarations of the messages in XLA's `xla_data.proto` that a module uses.

use super::enums::*;
use super::schema::FieldType::{self, ElementType};
use super::schema::{Described, Field, Schema, Typed, messages};

messages! {
    ShapeProto {
        2 element_type: i32 [int32] = ElementType;
        3 dimensions: Vec<i64> [int64, repeated];
        4 tuple_shapes: Vec<ShapeProto> [message, repeated];
        5 layout: Option<LayoutProto> [message, optional];
        6 is_dynamic_dimension: Vec<bool> [bool, repeated];
        retired [1]
    }
    LayoutProto {
        1 minor_to_major: Vec<i64> [int64, repeated];
        6 tiles: Vec<TileProto> [message, repeated];
        7 element_size_in_bits: i64 [int64];
        8 memory_space: i64 [int64];
        9 dim_level_types: Vec<i32> [int32, repeated] = DIM_LEVEL;
        10 physical_shape: Option<Box<ShapeProto>> [message, boxed, optional];
        11 index_primitive_type: i32 [int32] = ElementType;
        12 pointer_primitive_type: i32 [int32] = ElementType;
        13 dim_unique: Vec<bool> [bool, repeated];
        14 dim_ordered: Vec<bool> [bool, repeated];
        15 dynamic_shape_metadata_prefix_bytes: i64 [int64];
        16 tail_padding_alignment_in_elements: i64 [int64];
        17 split_configs: Vec<SplitConfigProto> [message, repeated];
        retired [2 3 4 5]
    }
    TileProto {
        1 dimensions: Vec<i64> [int64, repeated];
    }
    SplitConfigProto {
        1 dimension: i64 [int64];
        2 split_indices: Vec<i64> [int64, repeated];
    }
    ProgramShapeProto {
        1 parameters: Vec<ShapeProto> [message, repeated];
        2 result: Option<ShapeProto> [message, optional];
        3 parameter_names: Vec<String> [string, repeated];
    }
    LiteralProto {
        1 shape: Option<ShapeProto> [message, optional];
        2 preds: Vec<bool> [bool, repeated];
        3 u8s: Vec<u8> [bytes = "vec"];
        4 s32s: Vec<i32> [int32, repeated];
        5 s64s: Vec<i64> [int64, repeated];
        6 u32s: Vec<u32> [uint32, repeated];
        7 u64s: Vec<u64> [uint64, repeated];
        8 f32s: Vec<f32> [float, repeated];
        9 f64s: Vec<f64> [double, repeated];
        10 tuple_literals: Vec<LiteralProto> [message, repeated];
        11 f16s: Vec<u8> [bytes = "vec"];
        12 c64s: Vec<f32> [float, repeated];
        13 bf16s: Vec<u8> [bytes = "vec"];
        15 s8s: Vec<u8> [bytes = "vec"];
        16 u16s: Vec<u8> [bytes = "vec"];
        17 s16s: Vec<u8> [bytes = "vec"];
        18 c128s: Vec<f64> [double, repeated];
        19 f8e5m2s: Vec<u8> [bytes = "vec"];
        20 f8e4m3fns: Vec<u8> [bytes = "vec"];
        21 s4s: Vec<u8> [bytes = "vec"];
        22 u4s: Vec<u8> [bytes = "vec"];
        23 f8e4m3b11fnuzs: Vec<u8> [bytes = "vec"];
        24 f8e5m2fnuzs: Vec<u8> [bytes = "vec"];
        25 f8e4m3fnuzs: Vec<u8> [bytes = "vec"];
        26 s2s: Vec<u8> [bytes = "vec"];
        27 u2s: Vec<u8> [bytes = "vec"];
        28 f8e4m3s: Vec<u8> [bytes = "vec"];
        29 f8e3m4s: Vec<u8> [bytes = "vec"];
        30 s1s: Vec<u8> [bytes = "vec"];
        31 u1s: Vec<u8> [bytes = "vec"];
        32 f4e2m1fns: Vec<u8> [bytes = "vec"];
        33 f8e8m0fnus: Vec<u8> [bytes = "vec"];
        34 dynamic_sizes: Vec<i32> [int32, repeated];
        35 f6e3m2fns: Vec<u8> [bytes = "vec"];
        36 f6e2m3fns: Vec<u8> [bytes = "vec"];
        retired [14]
    }
    Payload {
        1 value: Option<Vec<u8>> [bytes = "vec", optional];
        2 id: Option<i64> [int64, optional];
    }
    OpMetadata {
        1 op_type: String [string];
        2 op_name: String [string];
        3 source_file: String [string];
        4 source_line: i32 [int32];
        5 profile_type: Vec<i32> [int32, repeated] = PROFILE_TYPE;
        12 deduplicated_name: String [string];
        15 stack_frame_id: i32 [int32];
        16 scheduling_name: String [string];
        17 source_end_line: i32 [int32];
        18 source_column: i32 [int32];
        19 source_end_column: i32 [int32];
        20 metadata_payload: Option<Payload> [message, optional];
        opaque {
            8 size_of_generated_code_in_bytes: i64;
            9 size_of_memory_working_set_in_bytes: i64;
            10 profile_info: Option<OpProfile>;
        }
        retired [6 7 11 13 14]
    }
    OpProfile "OpMetadata.ProfileInfo" {
        1 profile_type: Vec<i32> [int32, repeated] = PROFILE_TYPE;
        2 relative_speedup: f64 [double];
        3 profile_source: i32 [int32] = PROFILE_SOURCE;
        4 compilation_event: i32 [int32] = COMPILATION_EVENT;
        5 profile_generation_strategy: i32 [int32] = STRATEGY;
    }
    DeviceAssignmentProto {
        1 replica_count: i32 [int32];
        2 computation_count: i32 [int32];
        3 computation_devices: Vec<ComputationDevice> [message, repeated];
    }
    ComputationDevice "DeviceAssignmentProto.ComputationDevice" {
        1 replica_device_ids: Vec<i64> [int64, repeated];
    }
    PaddingConfig {
        1 dimensions: Vec<PaddingConfigDimension> [message, repeated];
    }
    PaddingConfigDimension "PaddingConfig.PaddingConfigDimension" {
        1 edge_padding_low: i64 [int64];
        2 edge_padding_high: i64 [int64];
        3 interior_padding: i64 [int64];
    }
    Window {
        1 dimensions: Vec<WindowDimensionProto> [message, repeated];
    }
    WindowDimensionProto "WindowDimension" {
        1 size: i64 [int64];
        2 stride: i64 [int64];
        3 padding_low: i64 [int64];
        4 padding_high: i64 [int64];
        5 window_dilation: i64 [int64];
        6 base_dilation: i64 [int64];
        7 window_reversal: bool [bool];
    }
    GatherDimensionNumbers {
        1 offset_dims: Vec<i64> [int64, repeated];
        2 collapsed_slice_dims: Vec<i64> [int64, repeated];
        3 start_index_map: Vec<i64> [int64, repeated];
        4 index_vector_dim: i64 [int64];
        5 operand_batching_dims: Vec<i64> [int64, repeated];
        6 start_indices_batching_dims: Vec<i64> [int64, repeated];
    }
    ScatterDimensionNumbers {
        1 update_window_dims: Vec<i64> [int64, repeated];
        2 inserted_window_dims: Vec<i64> [int64, repeated];
        3 scatter_dims_to_operand_dims: Vec<i64> [int64, repeated];
        4 index_vector_dim: i64 [int64];
        5 input_batching_dims: Vec<i64> [int64, repeated];
        6 scatter_indices_batching_dims: Vec<i64> [int64, repeated];
    }
    ConvolutionDimensionNumbers {
        3 kernel_input_feature_dimension: i64 [int64];
        4 kernel_output_feature_dimension: i64 [int64];
        6 kernel_spatial_dimensions: Vec<i64> [int64, repeated];
        7 input_batch_dimension: i64 [int64];
        8 input_feature_dimension: i64 [int64];
        9 output_batch_dimension: i64 [int64];
        10 output_feature_dimension: i64 [int64];
        11 input_spatial_dimensions: Vec<i64> [int64, repeated];
        12 output_spatial_dimensions: Vec<i64> [int64, repeated];
    }
    SparsityConfig {
        1 lhs: Option<TensorSparsityConfig> [message, optional];
        2 rhs: Option<TensorSparsityConfig> [message, optional];
    }
    TensorSparsityConfig "SparsityConfig.TensorSparsityConfig" {
        1 num_non_zero: i64 [int64];
        2 block_size: i64 [int64];
        3 dimension: i64 [int64];
        4 stride: i64 [int64];
        5 idx: i32 [int32];
    }
    BlockScalingConfig {
        1 lhs: Option<TensorBlockScalingConfig> [message, optional];
        2 rhs: Option<TensorBlockScalingConfig> [message, optional];
    }
    TensorBlockScalingConfig "BlockScalingConfig.TensorBlockScalingConfig" {
        1 scale_idx: i32 [int32];
        2 zero_idx: Option<i32> [int32, optional];
        3 strides: Vec<i64> [int64, repeated];
        4 steps: Vec<i64> [int64, repeated];
        5 block_sizes: Vec<i64> [int64, repeated];
    }
    ShuffleModeProto "ShuffleMode" {
        1 rotate: Option<Rotate> [message, optional];
    }
    Rotate "ShuffleMode.Rotate" {
        1 shifts: Vec<i64> [int64, repeated];
    }
    DotDimensionNumbers {
        1 lhs_contracting_dimensions: Vec<i64> [int64, repeated];
        2 rhs_contracting_dimensions: Vec<i64> [int64, repeated];
        3 lhs_batch_dimensions: Vec<i64> [int64, repeated];
        4 rhs_batch_dimensions: Vec<i64> [int64, repeated];
    }
    RaggedDotDimensionNumbers {
        1 dot_dimension_numbers: Option<DotDimensionNumbers> [message, optional];
        2 lhs_ragged_dimensions: Vec<i64> [int64, repeated];
        3 rhs_group_dimensions: Vec<i64> [int64, repeated];
    }
    TriangularSolveOptions {
        1 left_side: bool [bool];
        2 lower: bool [bool];
        3 unit_diagonal: bool [bool];
        4 transpose_a: i32 [int32] = TRANSPOSE;
    }
    CholeskyOptions {
        1 lower: bool [bool];
    }
    FrontendAttributesProto "FrontendAttributes" {
        1 map: Vec<MapEntry> [message, repeated];
    }
    MapEntry "FrontendAttributes.MapEntry" {
        1 key: String [string];
        2 value: String [string];
    }
    StatisticsViz {
        1 stat_index_to_visualize: i64 [int64];
        2 statistics: Vec<Statistic> [message, repeated];
    }
    Statistic {
        1 stat_name: String [string];
        2 stat_val: f64 [double];
    }
    MeshProto {
        1 axes: Vec<MeshAxisProto> [message, repeated];
        2 device_ids: Vec<i64> [int64, repeated];
        3 iota_transform: Option<IotaTransform> [message, optional];
    }
    MeshAxisProto "MeshProto.MeshAxis" {
        1 name: String [string];
        2 size: i64 [int64];
    }
    IotaTransform "MeshProto.IotaTransform" {
        1 reshape_dims: Vec<i64> [int64, repeated];
        2 transpose_perm: Vec<i64> [int64, repeated];
    }
    AxisRefProto {
        1 mesh_axis_index: i64 [int64];
        2 sub_axis_info: Option<SubAxis> [message, optional];
    }
    SubAxis "AxisRefProto.SubAxis" {
        1 pre_size: i64 [int64];
        2 size: i64 [int64];
    }
    NamedShardingProto {
        2 mesh: Option<MeshProto> [message, optional];
        3 dim_shardings: Vec<DimensionShardingProto> [message, repeated];
        4 replicated_axes: Vec<AxisRefProto> [message, repeated];
        5 unreduced_axes: Vec<AxisRefProto> [message, repeated];
        6 metadata: Vec<OpMetadata> [message, repeated];
        7 manual_axes: Vec<AxisRefProto> [message, repeated];
        8 reduction_op: i32 [int32] = REDUCTION;
        retired [1]
    }
    DimensionShardingProto "NamedShardingProto.DimensionSharding" {
        1 axes: Vec<AxisRefProto> [message, repeated];
        2 is_closed: bool [bool];
    }
    OpSharding {
        1 r#type: i32 [int32] = SHARDING_TYPE;
        2 tile_shape: Option<ShapeProto> [message, optional];
        3 tile_assignment_dimensions: Vec<i64> [int64, repeated];
        4 tile_assignment_devices: Vec<i64> [int64, repeated];
        5 tuple_shardings: Vec<OpSharding> [message, repeated];
        6 replicate_on_last_tile_dim: bool [bool];
        7 metadata: Vec<OpMetadata> [message, repeated];
        8 last_tile_dims: Vec<i32> [int32, repeated] = SHARDING_TYPE;
        9 iota_reshape_dims: Vec<i64> [int64, repeated];
        10 iota_transpose_perm: Vec<i32> [int32, repeated];
        11 is_shard_group: bool [bool];
        12 shard_group_id: i64 [int64];
        13 shard_group_type: i32 [int32] = SHARD_GROUP;
        14 named_sharding: Option<NamedShardingProto> [message, optional];
    }
    ReplicaGroup {
        1 replica_ids: Vec<i64> [int64, repeated];
    }
    CollectiveDeviceListProto {
        1 replica_groups: Vec<ReplicaGroup> [message, repeated];
        2 iota_replica_group_list: Option<IotaReplicaGroupListProto> [message, optional];
    }
    IotaReplicaGroupListProto {
        1 num_replica_groups: i64 [int64];
        2 num_devices_per_group: i64 [int64];
        3 iota_reshape_dims: Vec<i64> [int64, repeated];
        4 iota_transpose_perm: Vec<i32> [int32, repeated];
    }
    MeshAxesReplicaGroupListProto {
        1 mesh: Option<MeshProto> [message, optional];
        2 axes: Vec<AxisRefProto> [message, repeated];
    }
    SourceTarget {
        1 source: i64 [int64];
        2 target: i64 [int64];
    }
    ResultAccuracyProto "ResultAccuracy" {
        1 mode: Option<i32> [int32, optional] = ACCURACY_MODE;
        2 tolerance: Option<Tolerance> [message, optional];
    }
    Tolerance "ResultAccuracy.Tolerance" {
        1 atol: f64 [double];
        2 rtol: f64 [double];
        3 ulps: i64 [int64];
    }
    PrecisionConfig {
        1 operand_precision: Vec<i32> [int32, repeated] = PRECISION;
        2 algorithm: i32 [int32] = DOT_ALGORITHM;
    }
    ParameterReplication {
        1 replicated_at_leaf_buffers: Vec<bool> [bool, repeated];
    }
    OutputOperandAliasing {
        1 output_shape_index: Vec<i64> [int64, repeated];
        2 operand_index: i64 [int64];
        3 operand_shape_index: Vec<i64> [int64, repeated];
    }
    OriginalArrayProto {
        1 instruction_name: String [string];
        2 shape_index: Vec<i64> [int64, repeated];
    }
    OriginalValueElementProto {
        1 shape_index: Vec<i64> [int64, repeated];
        2 original_array: Option<OriginalArrayProto> [message, optional];
    }
    OriginalValueProto {
        1 elements: Vec<OriginalValueElementProto> [message, repeated];
        2 is_synthetic_call: bool [bool];
        3 call_hierarchy: Option<String> [string, optional];
    }
}

//! Our declarations of the messages in XLA's `hlo.proto`, and of the files that wrap a module.

use prost::bytes::Bytes;

use super::enums::*;
use super::schema::FieldType::{self, Deferred};
use super::schema::{Described, Field, Schema, Typed, messages};
use super::xla_data::*;

messages! {
    HloInstructionProto {
        1 name: String [string];
        2 opcode: String [string];
        3 shape: Option<Bytes> [bytes = "bytes", optional] = Deferred(ShapeProto::schema);
        7 metadata: Option<Box<OpMetadata>> [message, boxed, optional];
        8 literal: Option<Box<LiteralProto>> [message, boxed, optional];
        9 parameter_number: i64 [int64];
        11 fusion_kind: String [string];
        13 tuple_index: i64 [int64];
        14 dimensions: Vec<i64> [int64, repeated];
        15 window: Option<Window> [message, optional];
        16 convolution_dimension_numbers: Option<Box<ConvolutionDimensionNumbers>> [message, boxed, optional];
        17 slice_dimensions: Vec<SliceDimensions> [message, repeated];
        18 exponent_bits: i32 [int32];
        19 mantissa_bits: i32 [int32];
        20 dynamic_slice_sizes: Vec<i64> [int64, repeated];
        21 padding_config: Option<PaddingConfig> [message, optional];
        22 outfeed_config: Vec<u8> [bytes = "vec"];
        23 distribution: i32 [int32] = DISTRIBUTION;
        24 epsilon: f32 [float];
        25 feature_index: i64 [int64];
        26 channel_id: i64 [int64];
        27 infeed_config: Vec<u8> [bytes = "vec"];
        28 custom_call_target: String [string];
        29 outfeed_shape: Option<Box<ShapeProto>> [message, boxed, optional];
        30 dot_dimension_numbers: Option<DotDimensionNumbers> [message, optional];
        31 fft_type: i32 [int32] = FFT_TYPE;
        32 fft_length: Vec<i64> [int64, repeated];
        33 gather_dimension_numbers: Option<GatherDimensionNumbers> [message, optional];
        34 gather_slice_sizes: Vec<i64> [int64, repeated];
        35 id: i64 [int64];
        36 operand_ids: Vec<i64> [int64, repeated];
        37 control_predecessor_ids: Vec<i64> [int64, repeated];
        38 called_computation_ids: Vec<i64> [int64, repeated];
        40 sharding: Option<Box<OpSharding>> [message, boxed, optional];
        43 backend_config: Vec<u8> [bytes = "vec"];
        45 all_reduce_id: i64 [int64];
        47 is_host_transfer: bool [bool];
        48 scatter_dimension_numbers: Option<ScatterDimensionNumbers> [message, optional];
        49 replica_groups: Vec<ReplicaGroup> [message, repeated];
        50 feature_group_count: i64 [int64];
        51 precision_config: Option<PrecisionConfig> [message, optional];
        52 source_target_pairs: Vec<SourceTarget> [message, repeated];
        54 domain_entry_sharding: Option<Box<OpSharding>> [message, boxed, optional];
        55 domain_exit_sharding: Option<Box<OpSharding>> [message, boxed, optional];
        56 constrain_layout: bool [bool];
        57 operand_shapes_with_layout: Vec<ShapeProto> [message, repeated];
        58 batch_group_count: i64 [int64];
        59 triangular_solve_options: Option<TriangularSolveOptions> [message, optional];
        60 is_stable: bool [bool];
        61 parameter_replication: Option<ParameterReplication> [message, optional];
        62 cholesky_options: Option<CholeskyOptions> [message, optional];
        63 comparison_direction: String [string];
        65 custom_call_has_side_effect: bool [bool];
        66 delta: i64 [int64];
        67 indices_are_sorted: bool [bool];
        68 frontend_attributes: Option<FrontendAttributesProto> [message, optional];
        69 unique_indices: bool [bool];
        70 rng_algorithm: i32 [int32] = RNG_ALGORITHM;
        71 use_global_device_ids: bool [bool];
        72 comparison_type: String [string];
        73 is_cross_program_prefetch: bool [bool];
        74 output_operand_aliasing: Vec<OutputOperandAliasing> [message, repeated];
        75 padding_type: i32 [int32] = PADDING_TYPE;
        76 custom_call_schedule: i32 [int32] = CALL_SCHEDULE;
        77 custom_call_api_version: i32 [int32] = API_VERSION;
        79 async_execution_thread: String [string];
        80 cross_program_prefetch_index: Option<i32> [int32, optional];
        81 k: i64 [int64];
        82 statistics_viz: Option<StatisticsViz> [message, optional];
        85 largest: bool [bool];
        87 collective_device_list: Option<CollectiveDeviceListProto> [message, optional];
        88 original_value: Option<OriginalValueProto> [message, optional];
        89 is_composite: bool [bool];
        90 ragged_dot_dimension_numbers: Option<RaggedDotDimensionNumbers> [message, optional];
        91 result_accuracy: Option<ResultAccuracyProto> [message, optional];
        92 iota_collective_device_list: Option<IotaReplicaGroupListProto> [message, optional];
        93 mesh_axes_replica_group_list: Option<MeshAxesReplicaGroupListProto> [message, optional];
        94 is_reverse: bool [bool];
        95 num_carries: i64 [int64];
        96 is_associative: i32 [int32] = TRI_STATE;
        97 conv_kind: i32 [int32] = CONVOLUTION_KIND;
        98 sparsity_config: Option<SparsityConfig> [message, optional];
        99 backend_config_payload: Option<Payload> [message, optional];
        100 has_dynamic_root: bool [bool];
        101 block_scaling_config: Option<BlockScalingConfig> [message, optional];
        102 comparison_order: String [string];
        103 shuffle_mode: Option<ShuffleModeProto> [message, optional];
        retired [4 5 6 10 12 41 42 46 64 78 83 84]
    }
    SliceDimensions "HloInstructionProto.SliceDimensions" {
        1 start: i64 [int64];
        2 limit: i64 [int64];
        3 stride: i64 [int64];
    }
    HloComputationProto {
        1 name: String [string];
        2 instructions: Vec<Bytes> [bytes = "bytes", repeated] = Deferred(HloInstructionProto::schema);
        4 program_shape: Option<ProgramShapeProto> [message, optional];
        5 id: i64 [int64];
        6 root_id: i64 [int64];
        7 is_fusion_computation: bool [bool];
        8 execution_thread: String [string];
        9 backend_config: Vec<u8> [bytes = "vec"];
        retired [3]
    }
    HloModuleProto {
        1 name: String [string];
        2 entry_computation_name: String [string];
        3 computations: Vec<Bytes> [bytes = "bytes", repeated] = Deferred(HloComputationProto::schema);
        4 host_program_shape: Option<ProgramShapeProto> [message, optional];
        5 id: i64 [int64];
        6 entry_computation_id: i64 [int64];
        7 schedule: Option<HloScheduleProto> [message, optional];
        8 input_output_alias: Option<HloInputOutputAliasProto> [message, optional];
        12 spmd_output_sharding: Option<OpSharding> [message, optional];
        14 spmd_parameters_shardings: Vec<OpSharding> [message, repeated];
        17 stack_frame_index: Option<StackFrameIndexProto> [message, optional];
        18 buffer_donor: Option<HloBufferDonorProto> [message, optional];
        19 frontend_attributes: Option<FrontendAttributesProto> [message, optional];
        20 original_value_recovery_table: Option<OriginalValueRecoveryTableProto> [message, optional];
        22 payloads: Vec<Vec<u8>> [bytes = "vec", repeated];
        23 pjrt_id: Option<i64> [int64, optional];
        24 debug_attributes: Vec<DebugAttributeTableEntryProto> [message, repeated];
        25 backend_config: Vec<u8> [bytes = "vec"];
        opaque {
            10 cross_program_prefetches: Vec<CrossProgramPrefetch>;
            11 is_dynamic: bool;
            13 profile_info: Vec<ModuleProfile>;
            15 device_assignment: Option<DeviceAssignmentProto>;
            16 use_auto_spmd_partitioning: bool;
            21 device_type: String;
        }
        retired [9]
    }
    CrossProgramPrefetch {
        1 parameter: i64 [int64];
        2 index: Vec<i64> [int64, repeated];
        3 offset: i64 [int64];
    }
    ModuleProfile "HloModuleProto.ProfileInfo" {
        1 profile_type: i32 [int32] = MODULE_PROFILE_TYPE;
        2 relative_speedup: f64 [double];
        3 profile_source: i32 [int32] = PROFILE_SOURCE;
        4 compilation_event: i32 [int32] = COMPILATION_EVENT;
        5 fingerprint: String [string];
        6 profile_generation_strategy: i32 [int32] = STRATEGY;
        7 original_changelist: i64 [int64];
        8 changelist: i64 [int64];
    }
    HloScheduleProto {
        1 sequences: Vec<SequencesEntry> [message, repeated];
    }
    SequencesEntry "HloScheduleProto.SequencesEntry" {
        1 key: i64 [int64];
        2 value: Option<InstructionSequence> [message, optional];
    }
    InstructionSequence "HloScheduleProto.InstructionSequence" {
        1 instruction_ids: Vec<i64> [int64, repeated];
    }
    HloInputOutputAliasProto {
        1 entries: Vec<AliasEntryProto> [message, repeated];
    }
    AliasEntryProto "HloInputOutputAliasProto.AliasEntryProto" {
        1 output_shape_index: Vec<i64> [int64, repeated];
        2 parameter_number: i64 [int64];
        3 parameter_shape_index: Vec<i64> [int64, repeated];
        4 kind: i32 [int32] = ALIAS_KIND;
    }
    HloBufferDonorProto {
        1 entries: Vec<BufferDonorEntryProto> [message, repeated];
    }
    BufferDonorEntryProto "HloBufferDonorProto.BufferDonorEntryProto" {
        1 parameter_number: i64 [int64];
        2 parameter_shape_index: Vec<i64> [int64, repeated];
    }
    StackFrameIndexProto {
        1 file_names: Vec<String> [string, repeated];
        2 function_names: Vec<String> [string, repeated];
        3 file_locations: Vec<FileLocationProto> [message, repeated];
        4 stack_frames: Vec<StackFrameProto> [message, repeated];
    }
    FileLocationProto "StackFrameIndexProto.FileLocation" {
        1 file_name_id: i32 [int32];
        2 function_name_id: i32 [int32];
        3 line: i32 [int32];
        4 column: i32 [int32];
        5 end_line: i32 [int32];
        6 end_column: i32 [int32];
    }
    StackFrameProto "StackFrameIndexProto.StackFrame" {
        1 file_location_id: i32 [int32];
        2 parent_frame_id: i32 [int32];
    }
    OriginalValueRecoveryTableProto {
        1 entries: Vec<RecoveryEntry> [message, repeated];
    }
    RecoveryEntry "OriginalValueRecoveryTableProto.Entry" {
        1 old_original_array: Option<OriginalArrayProto> [message, optional];
        2 new_original_array: Option<OriginalArrayProto> [message, optional];
        3 recovery_module: Option<Bytes> [bytes = "bytes", optional] = Deferred(HloModuleProto::schema);
    }
    DebugAttributeTableEntryProto {
        1 original_array: Option<OriginalArrayProto> [message, optional];
        2 debug_attributes: Vec<DebugAttributesProto> [message, repeated];
    }
    DebugAttributesProto {
        1 log_mode: i32 [int32] = LOG_MODE;
        2 callback_id: i64 [int64];
        3 op_id: i64 [int64];
        4 partitioned: bool [bool];
        opaque {
            5 operands_sharding: String;
            6 x64_config: Option<X64ConfigProto>;
        }
    }
    X64ConfigProto {
        1 xprecision_64bit_fragment: String [string];
        2 original_log_instruction_name: String [string];
        3 xprecision_64bit_original_type: String [string];
    }
    HloProto {
        1 hlo_module: Option<Bytes> [bytes = "bytes", optional] = Deferred(HloModuleProto::schema);
    }
    HloSnapshot {
        1 hlo: Option<HloProto> [message, optional];
        2 arguments: Vec<LiteralProto> [message, repeated];
        3 result: Option<LiteralProto> [message, optional];
        4 execution_platform: String [string];
    }
    HloUnoptimizedSnapshot {
        1 hlo_module: Option<Bytes> [bytes = "bytes", optional] = Deferred(HloModuleProto::schema);
        2 partitions: Vec<HloInputs> [message, repeated];
    }
    HloInputs {
        1 arguments: Vec<LiteralProto> [message, repeated];
    }
    HloModuleProtoWithConfig {
        1 hlo_module: Option<Bytes> [bytes = "bytes", optional] = Deferred(HloModuleProto::schema);
        2 config: Option<HloModuleConfigProto> [message, optional];
    }
    HloModuleConfigProto {
        1 entry_computation_layout: Option<ProgramShapeProto> [message, optional];
        4 replica_count: i64 [int64];
        5 num_partitions: i64 [int64];
        17 alias_passthrough_params: bool [bool];
        27 allow_spmd_sharding_propagation_to_output: Vec<bool> [bool, repeated];
        33 allow_spmd_sharding_propagation_to_parameters: Vec<bool> [bool, repeated];
    }
}

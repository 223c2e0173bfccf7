//! The names that protobuf's text format gives to the values of XLA's enums.

use super::schema::FieldType::{self, Enum};

pub(super) const DIM_LEVEL: FieldType = Enum(&[
    ("DIM_DENSE", 0),
    ("DIM_COMPRESSED", 1),
    ("DIM_SINGLETON", 2),
    ("DIM_LOOSE_COMPRESSED", 3),
]);
pub(super) const PROFILE_TYPE: FieldType =
    Enum(&[("INVALID", 0), ("WINDOW", 1), ("FLAG", 2), ("INTEGER", 3)]);
pub(super) const MODULE_PROFILE_TYPE: FieldType = Enum(&[
    ("INVALID", 0),
    ("FLAG", 1),
    ("FUSION", 2),
    ("LAYOUT", 3),
    ("DOT", 4),
    ("FLAGNET", 5),
    ("SHARDING", 6),
    ("SCHEDULE", 7),
]);
pub(super) const PROFILE_SOURCE: FieldType = Enum(&[
    ("PROFILE_SOURCE_UNKNOWN_SOURCE", 0),
    ("PROFILE_SOURCE_EMBEDDED", 1),
    ("PROFILE_SOURCE_REMOTE", 2),
]);
pub(super) const COMPILATION_EVENT: FieldType = Enum(&[
    ("COMPILATION_EVENT_UNKNOWN_EVENT", 0),
    ("COMPILATION_EVENT_FIRST_COMPILATION", 1),
    ("COMPILATION_EVENT_RECOMPILATION", 2),
]);
pub(super) const STRATEGY: FieldType = Enum(&[
    ("PROFILE_GENERATION_STRATEGY_UNKNOWN", 0),
    ("PROFILE_GENERATION_STRATEGY_GA", 1),
    ("PROFILE_GENERATION_STRATEGY_FANTA", 2),
    ("PROFILE_GENERATION_STRATEGY_CFO", 3),
    ("PROFILE_GENERATION_STRATEGY_EXHAUSTIVE", 4),
    ("PROFILE_GENERATION_STRATEGY_LCM_GNN", 5),
    ("PROFILE_GENERATION_STRATEGY_LCM_MOE", 6),
]);
pub(super) const PADDING_TYPE: FieldType = Enum(&[
    ("PADDING_INVALID", 0),
    ("PADDING_VALID", 1),
    ("PADDING_SAME", 2),
]);
pub(super) const FFT_TYPE: FieldType = Enum(&[("FFT", 0), ("IFFT", 1), ("RFFT", 2), ("IRFFT", 3)]);
pub(super) const DISTRIBUTION: FieldType =
    Enum(&[("RNG_INVALID", 0), ("RNG_UNIFORM", 1), ("RNG_NORMAL", 2)]);
pub(super) const RNG_ALGORITHM: FieldType =
    Enum(&[("RNG_DEFAULT", 0), ("RNG_THREE_FRY", 1), ("RNG_PHILOX", 2)]);
pub(super) const TRANSPOSE: FieldType = Enum(&[
    ("TRANSPOSE_INVALID", 0),
    ("NO_TRANSPOSE", 1),
    ("TRANSPOSE", 2),
    ("ADJOINT", 3),
]);
pub(super) const REDUCTION: FieldType = Enum(&[("SUM", 0), ("MAX", 1), ("MIN", 2)]);
pub(super) const SHARDING_TYPE: FieldType = Enum(&[
    ("REPLICATED", 0),
    ("MAXIMAL", 1),
    ("TUPLE", 2),
    ("OTHER", 3),
    ("MANUAL", 4),
    ("UNKNOWN", 5),
    ("UNREDUCED", 6),
]);
pub(super) const SHARD_GROUP: FieldType = Enum(&[("AS", 0), ("LIKE", 1)]);
pub(super) const ACCURACY_MODE: FieldType = Enum(&[("DEFAULT", 0), ("HIGHEST", 1)]);
pub(super) const PRECISION: FieldType = Enum(&[
    ("DEFAULT", 0),
    ("HIGH", 1),
    ("HIGHEST", 2),
    ("PACKED_NIBBLE", 3),
]);
pub(super) const DOT_ALGORITHM: FieldType = Enum(&[
    ("ALG_UNSET", 0),
    ("ALG_DOT_ANY_F8_ANY_F8_F32", 1),
    ("ALG_DOT_ANY_F8_ANY_F8_F32_FAST_ACCUM", 2),
    ("ALG_DOT_F16_F16_F16", 3),
    ("ALG_DOT_F16_F16_F32", 4),
    ("ALG_DOT_BF16_BF16_BF16", 5),
    ("ALG_DOT_BF16_BF16_F32", 6),
    ("ALG_DOT_BF16_BF16_F32_X3", 7),
    ("ALG_DOT_BF16_BF16_F32_X6", 8),
    ("ALG_DOT_TF32_TF32_F32", 9),
    ("ALG_DOT_TF32_TF32_F32_X3", 10),
    ("ALG_DOT_F32_F32_F32", 11),
    ("ALG_DOT_F64_F64_F64", 12),
    ("ALG_DOT_BF16_BF16_F32_X9", 13),
    ("ALG_DOT_BF16_BF16_FP8X3", 14),
    ("ALG_DOT_BF16_BF16_FP8X4", 15),
]);
pub(super) const CALL_SCHEDULE: FieldType = Enum(&[
    ("SCHEDULE_NONE", 0),
    ("SCHEDULE_LATEST", 1),
    ("SCHEDULE_EARLIEST", 2),
]);
pub(super) const TRI_STATE: FieldType = Enum(&[
    ("TRI_STATE_UNSPECIFIED", 0),
    ("TRI_STATE_TRUE", 1),
    ("TRI_STATE_FALSE", 2),
]);
pub(super) const CONVOLUTION_KIND: FieldType = Enum(&[
    ("CONVOLUTION_KIND_UNSET", 0),
    ("CONVOLUTION_KIND_FPROP", 1),
    ("CONVOLUTION_KIND_DGRAD", 2),
    ("CONVOLUTION_KIND_WGRAD", 3),
]);
pub(super) const API_VERSION: FieldType = Enum(&[
    ("API_VERSION_UNSPECIFIED", 0),
    ("API_VERSION_ORIGINAL", 1),
    ("API_VERSION_STATUS_RETURNING", 2),
    ("API_VERSION_STATUS_RETURNING_UNIFIED", 3),
    ("API_VERSION_TYPED_FFI", 4),
]);
pub(super) const ALIAS_KIND: FieldType =
    Enum(&[("UNDEFINED_ALIAS", 0), ("MAY_ALIAS", 1), ("MUST_ALIAS", 2)]);
pub(super) const LOG_MODE: FieldType = Enum(&[
    ("NONE", 0),
    ("DEFAULT", 1),
    ("FUSION_DEBUGGER", 2),
    ("NO_FUSION", 3),
    ("GUARANTEED", 4),
]);

//! The kinds of mistake, each with the code that scripts, tests and the manual know it by.

use crate::support::error::Error;

macro_rules! rules {
    ($($variant:ident $code:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Rule { $($variant,)* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Never changes once released.
            pub const fn code(self) -> &'static str {
                match self { $(Self::$variant => concat!("verify::", $code),)* }
            }
        }
    };
}

rules! {
    Alias "alias",
    AsyncPair "async_pair",
    AttributeLength "attribute_length",
    AttributeValue "attribute_value",
    Bounds "bounds",
    CalleeSignature "callee_signature",
    Channel "channel",
    CustomCallConfig "custom_call_config",
    CustomCallLayout "custom_call_layout",
    Cycle "cycle",
    DimensionOrder "dimension_order",
    DimensionRange "dimension_range",
    DimensionRepeated "dimension_repeated",
    DimensionSize "dimension_size",
    Empty "empty",
    EntryLayout "entry_layout",
    Fusion "fusion",
    GroupCount "group_count",
    Header "header",
    Layout "layout",
    MissingAttribute "missing_attribute",
    OperandCount "operand_count",
    OperandShape "operand_shape",
    OperandType "operand_type",
    ParameterNumber "parameter_number",
    Recursion "recursion",
    ReplicaGroups "replica_groups",
    ResultShape "result_shape",
    Schedule "schedule",
    Shape "shape",
    ShardingDevices "sharding_devices",
    ShardingMismatch "sharding_mismatch",
    ShardingShape "sharding_shape",
    SourceTargetPairs "source_target_pairs",
    Thread "thread",
    UnknownAttribute "unknown_attribute",
    Window "window",
}

impl Rule {
    pub(super) fn error(self, message: impl Into<String>) -> Error {
        Error::input(message).with_code(self.code())
    }
}

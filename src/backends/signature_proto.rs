//! The parts of an `HloModuleProtoWithConfig` that tell how an executable wants its arrays.

use prost::Message;
use prost::bytes::Bytes;

/// Skips the computations, which are large, and may hold what only a newer XLA knows.
#[derive(Message)]
pub(super) struct View {
    #[prost(message, optional, tag = "1")]
    pub module: Option<ModuleView>,
    #[prost(message, optional, tag = "2")]
    pub config: Option<ConfigView>,
}

#[derive(Message)]
pub(super) struct ModuleView {
    #[prost(message, optional, tag = "4")]
    pub signature: Option<SignatureView>,
    #[prost(message, optional, tag = "8")]
    pub aliases: Option<AliasesView>,
    #[prost(bytes = "bytes", optional, tag = "12")]
    pub result_sharding: Option<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "14")]
    pub parameter_shardings: Vec<Bytes>,
    #[prost(message, optional, tag = "18")]
    pub donors: Option<DonorsView>,
}

#[derive(Message)]
pub(super) struct ConfigView {
    #[prost(message, optional, tag = "1")]
    pub entry_layout: Option<SignatureView>,
}

#[derive(Message)]
pub(super) struct SignatureView {
    #[prost(message, repeated, tag = "1")]
    pub parameters: Vec<ShapeView>,
    #[prost(message, optional, tag = "2")]
    pub result: Option<ShapeView>,
}

#[derive(Message)]
pub(super) struct ShapeView {
    #[prost(int32, tag = "2")]
    pub element_type: i32,
    #[prost(int64, repeated, tag = "3")]
    pub dims: Vec<i64>,
    #[prost(message, repeated, tag = "4")]
    pub elements: Vec<ShapeView>,
    #[prost(message, optional, tag = "5")]
    pub layout: Option<LayoutView>,
}

#[derive(Message)]
pub(super) struct LayoutView {
    #[prost(int64, repeated, tag = "1")]
    pub minor_to_major: Vec<i64>,
    #[prost(int64, tag = "8")]
    pub memory_space: i64,
}

#[derive(Message)]
pub(super) struct AliasesView {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<AliasView>,
}

#[derive(Message)]
pub(super) struct AliasView {
    #[prost(int64, tag = "2")]
    pub parameter: i64,
}

#[derive(Message)]
pub(super) struct DonorsView {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<DonorView>,
}

#[derive(Message)]
pub(super) struct DonorView {
    #[prost(int64, tag = "1")]
    pub parameter: i64,
}

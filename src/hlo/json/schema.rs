//! The stored objects. A key that is absent has its default, and one that is unknown is an error.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::hlo::{FrontendAttributes, OpaqueField, Shape, StackFrames};

/// Raised when a key changes its meaning or goes away.
pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a module")]
pub struct Module {
    /// Tells this file from other JSON in a folder. It is not read.
    pub format: Option<String>,
    pub version: u32,
    pub name: String,
    pub entry: String,
    pub parameters: Option<Vec<String>>,
    pub result: Option<String>,
    /// Whether the header states these two, though the entry's instructions may say the same.
    #[serde(default)]
    pub has_entry_layout: bool,
    #[serde(default)]
    pub is_scheduled: bool,
    pub replica_count: Option<i64>,
    pub num_partitions: Option<i64>,
    #[serde(default)]
    pub input_output_alias: Vec<Alias>,
    #[serde(default)]
    pub buffer_donor: Vec<Donor>,
    #[serde(default)]
    pub alias_passthrough_params: bool,
    #[serde(default)]
    pub allow_spmd_sharding_propagation_to_parameters: Vec<bool>,
    #[serde(default)]
    pub allow_spmd_sharding_propagation_to_output: Vec<bool>,
    #[serde(default)]
    pub frontend_attributes: FrontendAttributes,
    #[serde(default)]
    pub unknown: Map<String, Json>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend_config: Bytes,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spmd_parameter_shardings: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub spmd_output_sharding: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stack_frames: StackFrames,
    /// The header's `origin_recovery_table` and `debug_attributes`, as text has them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub debug_tables: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub proto_fields: Vec<OpaqueField>,
    /// The writer adds them one by one.
    #[serde(skip_serializing)]
    pub computations: Vec<Computation>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an alias")]
pub struct Alias {
    pub output_index: Vec<i64>,
    pub parameter: i64,
    pub parameter_index: Vec<i64>,
    pub kind: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a donor")]
pub struct Donor {
    pub parameter: i64,
    pub parameter_index: Vec<i64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a computation")]
pub struct Computation {
    pub name: String,
    pub root: String,
    pub execution_thread: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend_config: Bytes,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unknown: Map<String, Json>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub proto_fields: Vec<OpaqueField>,
    /// The writer adds them one by one.
    #[serde(skip_serializing)]
    pub instructions: Vec<Instruction>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an instruction")]
pub struct Instruction {
    pub name: String,
    pub opcode: String,
    pub shape: String,
    /// This and `dimensions` repeat `shape` for queries. Where they are present, they must agree with it.
    pub element_type: Option<String>,
    pub dimensions: Option<Vec<Option<i64>>>,
    #[serde(default)]
    pub operands: Vec<String>,
    #[serde(default)]
    pub attributes: Map<String, Json>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub proto_fields: Vec<OpaqueField>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "metadata")]
pub struct Metadata {
    pub op_type: String,
    pub op_name: String,
    /// The user's line, which may come from the stack frames.
    pub source_file: Option<String>,
    pub source_line: Option<i32>,
    /// The file and line of the metadata itself, where [`Metadata::own_source`] would miss them.
    #[serde(skip_serializing_if = "is_default")]
    pub stated_source: Option<(String, i32)>,
    #[serde(skip_serializing_if = "is_default")]
    pub source_end_line: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub source_column: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub source_end_column: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub stack_frame_id: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub profile_types: Vec<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub deduplicated_name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub scheduling_name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub payload: Option<Bytes>,
    #[serde(skip_serializing_if = "is_default")]
    pub unknown: Map<String, Json>,
}

impl Metadata {
    pub fn own_source(&self) -> (&str, i32) {
        match (&self.stated_source, &self.source_file) {
            (Some((file, line)), _) => (file, *line),
            (None, Some(file)) if self.stack_frame_id == 0 => (file, self.source_line.unwrap_or(0)),
            _ => ("", 0),
        }
    }
}

/// A string if they are UTF-8, else a list of numbers.
#[derive(Default, PartialEq, Deserialize)]
pub struct Bytes(#[serde(with = "serde_bytes")] pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.collect_seq(&self.0),
        }
    }
}

/// An unbounded one is `null`.
pub fn dimensions(shape: &Shape) -> Vec<Option<i64>> {
    let sizes = shape.dimensions().iter();
    sizes.map(|&size| (size >= 0).then_some(size)).collect()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

//! The `CompileOptionsProto` that goes with a program.

use std::collections::BTreeMap;
use std::str::FromStr;

use prost::Message;

use super::program::{Code, Program};
use crate::error::{Error, Result};
use crate::hlo::Shape;
use crate::hlo::proto::xla_data::ShapeProto;

/// One of XLA's debug options, as `--xla-flag` gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct XlaFlag {
    pub name: String,
    pub value: String,
}

impl XlaFlag {
    pub fn new(name: &str, value: &str) -> Self {
        // In compile options XLA takes only Python's spelling.
        let value = ["True", "False"].into_iter().find(|flag| flag.eq_ignore_ascii_case(value)).unwrap_or(value);
        Self { name: name.to_owned(), value: value.to_owned() }
    }
}

impl FromStr for XlaFlag {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.split_once('=').unwrap_or((text, "true"));
        match name.trim_start_matches('-') {
            "" => Err(Error::usage(format!("`{text}` is no XLA flag; write NAME=VALUE"))),
            name => Ok(Self::new(name, value)),
        }
    }
}

/// `device_ids` lists the devices replica by replica. Of two flags with one name, the later counts.
pub(super) fn encode(program: &Program, uses_shardy: bool, device_ids: &[i64], flags: &[XlaFlag]) -> Vec<u8> {
    let grid = program.outline.grid;
    let of_partition = |partition| ReplicaDevices {
        ids: device_ids.iter().copied().skip(partition).step_by(grid.partitions).collect(),
    };
    let header = if let Code::Hlo(module) = &program.code { Some(&module.header) } else { None };
    let (replicas, partitions) = (grid.replicas as i64, grid.partitions as i64);
    // Unless it is told here, a plugin makes every parameter and result row-major.
    let is_special = |shape: &Shape| shape.layout().is_some_and(|layout| !layout.is_row_major() || !layout.is_plain());
    let layouts = header.and_then(|header| header.entry_layout.as_ref()).filter(|signature| {
        grid.partitions == 1 && signature.parameters.iter().chain(signature.result.leaves()).any(is_special)
    });
    let build = BuildOptions {
        result_layout: layouts.map(|signature| (&signature.result).into()),
        device_ordinal: -1,
        replicas,
        partitions,
        use_spmd_partitioning: partitions > 1,
        assignment: Some(Assignment {
            replicas,
            partitions,
            devices: (0..grid.partitions).map(of_partition).collect(),
        }),
        alias_passthrough_params: header.is_some_and(|header| header.alias_passthrough_params),
        // As in JAX, a result with no sharding of its own gets the one that suits the program.
        propagate_to_output: header
            .map_or(vec![true], |header| header.allow_spmd_sharding_propagation_to_output.clone()),
        propagate_to_parameters: header
            .map(|header| header.allow_spmd_sharding_propagation_to_parameters.clone())
            .unwrap_or_default(),
        use_shardy: uses_shardy,
    };
    let overrides = flags.iter().map(|flag| (flag.name.clone(), Override { text: Some(flag.value.clone()) })).collect();
    let argument_layouts = layouts.iter().flat_map(|signature| &signature.parameters).map(Into::into).collect();
    CompileOptions { argument_layouts, build: Some(build), overrides }.encode_to_vec()
}

/// Leaves `debug_options` out, so that the plugin reads `XLA_FLAGS`.
#[derive(Message)]
struct CompileOptions {
    #[prost(message, repeated, tag = "1")]
    argument_layouts: Vec<ShapeProto>,
    #[prost(message, optional, tag = "3")]
    build: Option<BuildOptions>,
    #[prost(btree_map = "string, message", tag = "7")]
    overrides: BTreeMap<String, Override>,
}

#[derive(Message)]
struct BuildOptions {
    #[prost(int64, tag = "1")]
    device_ordinal: i64,
    #[prost(message, optional, tag = "2")]
    result_layout: Option<ShapeProto>,
    #[prost(int64, tag = "4")]
    replicas: i64,
    #[prost(int64, tag = "5")]
    partitions: i64,
    #[prost(bool, tag = "6")]
    use_spmd_partitioning: bool,
    #[prost(message, optional, tag = "9")]
    assignment: Option<Assignment>,
    #[prost(bool, tag = "10")]
    alias_passthrough_params: bool,
    #[prost(bool, repeated, tag = "12")]
    propagate_to_output: Vec<bool>,
    #[prost(bool, repeated, tag = "18")]
    propagate_to_parameters: Vec<bool>,
    #[prost(bool, tag = "19")]
    use_shardy: bool,
}

#[derive(Message)]
struct Assignment {
    #[prost(int64, tag = "1")]
    replicas: i64,
    #[prost(int64, tag = "2")]
    partitions: i64,
    #[prost(message, repeated, tag = "3")]
    devices: Vec<ReplicaDevices>,
}

#[derive(Message)]
struct ReplicaDevices {
    #[prost(int64, repeated, tag = "1")]
    ids: Vec<i64>,
}

/// XLA converts the text to the flag's type.
#[derive(Message, PartialEq)]
struct Override {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
}

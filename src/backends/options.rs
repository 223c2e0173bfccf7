//! The `CompileOptionsProto` that goes with a program.

use std::collections::BTreeMap;
use std::str::FromStr;

use prost::Message;
use serde::{Deserialize, Serialize};

use super::signature::Grid;
use crate::hlo::Signature;
use crate::hlo::proto::xla_data::ShapeProto;
use crate::support::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct CompileOptions {
    pub grid: Grid,
    /// Unless it is told here, a plugin makes every parameter and result row-major.
    pub layouts: Option<Signature>,
    pub alias_passthrough_params: bool,
    pub propagate_to_parameters: Vec<bool>,
    pub propagate_to_output: Vec<bool>,
    /// Off for a module that is one partition's program.
    pub uses_spmd: bool,
    /// Shardy propagates the shardings, in place of GSPMD.
    pub uses_shardy: bool,
    /// The module is optimized already, so only code is generated for it.
    pub skips_passes: bool,
    /// After the passes, collectives of packed integers must be widened to bytes.
    pub widens_collectives: bool,
    pub effort: Effort,
    /// Of two with one name, the later counts.
    pub flags: Vec<XlaFlag>,
}

/// Values of XLA's `EffortLevel`, where 0 leaves the choice to XLA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effort {
    pub optimization: i32,
    pub memory_fitting: i32,
}

/// One of XLA's debug options, as `--xla-flag` gives it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct XlaFlag {
    pub name: String,
    pub value: String,
}

impl XlaFlag {
    pub fn new(name: &str, value: &str) -> Self {
        // In compile options XLA takes only Python's spelling.
        let value = ["True", "False"]
            .into_iter()
            .find(|flag| flag.eq_ignore_ascii_case(value))
            .unwrap_or(value);
        Self {
            name: name.to_owned(),
            value: value.to_owned(),
        }
    }
}

impl std::fmt::Display for XlaFlag {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let is_boolean = ["True", "False"].contains(&self.value.as_str());
        write!(
            out,
            "{}={}",
            self.name,
            if is_boolean {
                self.value.to_lowercase()
            } else {
                self.value.clone()
            }
        )
    }
}

impl FromStr for XlaFlag {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.split_once('=').unwrap_or((text, "true"));
        let unquoted = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
        let value = unquoted('"').or(unquoted('\'')).unwrap_or(value);
        match name.trim_start_matches('-') {
            "" => Err(Error::usage(format!(
                "`{text}` is not an XLA flag; write NAME=VALUE"
            ))),
            name => Ok(Self::new(name, value)),
        }
    }
}

impl CompileOptions {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            layouts: None,
            alias_passthrough_params: false,
            propagate_to_parameters: Vec::new(),
            // As in JAX, a result with no sharding of its own gets the one that suits the program.
            propagate_to_output: vec![true],
            uses_spmd: true,
            uses_shardy: false,
            skips_passes: false,
            widens_collectives: false,
            effort: Effort::default(),
            flags: Vec::new(),
        }
    }

    /// A `CompileOptionsProto`. `device_ids` lists the devices replica by replica.
    pub fn encode(&self, device_ids: &[i64]) -> Vec<u8> {
        let replicas = self.grid.replicas as i64;
        let partitions = self.grid.partitions as i64;
        let of_partition = |partition| ReplicaDevices {
            ids: device_ids
                .iter()
                .copied()
                .skip(partition)
                .step_by(self.grid.partitions)
                .collect(),
        };
        let devices = (0..self.grid.partitions).map(of_partition).collect();
        let build = BuildOptionsProto {
            result_layout: self
                .layouts
                .as_ref()
                .map(|signature| (&signature.result).into()),
            device_ordinal: -1,
            replicas,
            partitions,
            use_spmd_partitioning: partitions > 1 && self.uses_spmd,
            assignment: Some(Assignment {
                replicas,
                partitions,
                devices,
            }),
            alias_passthrough_params: self.alias_passthrough_params,
            run_backend_only: self.skips_passes,
            propagate_to_output: self.propagate_to_output.clone(),
            propagate_to_parameters: self.propagate_to_parameters.clone(),
            use_shardy: self.uses_shardy,
            optimization_level: self.effort.optimization,
            memory_fitting_level: self.effort.memory_fitting,
        };
        let as_override = |flag: &XlaFlag| {
            (
                flag.name.clone(),
                Override {
                    text: Some(flag.value.clone()),
                },
            )
        };
        let parameters = self
            .layouts
            .iter()
            .flat_map(|signature| &signature.parameters);
        CompileOptionsProto {
            argument_layouts: parameters.map(Into::into).collect(),
            build: Some(build),
            overrides: self.flags.iter().map(as_override).collect(),
        }
        .encode_to_vec()
    }
}

/// Leaves `debug_options` out, so that the plugin reads `XLA_FLAGS`.
#[derive(Message)]
struct CompileOptionsProto {
    #[prost(message, repeated, tag = "1")]
    argument_layouts: Vec<ShapeProto>,
    #[prost(message, optional, tag = "3")]
    build: Option<BuildOptionsProto>,
    #[prost(btree_map = "string, message", tag = "7")]
    overrides: BTreeMap<String, Override>,
}

#[derive(Message)]
struct BuildOptionsProto {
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
    #[prost(bool, tag = "11")]
    run_backend_only: bool,
    #[prost(bool, repeated, tag = "12")]
    propagate_to_output: Vec<bool>,
    #[prost(bool, repeated, tag = "18")]
    propagate_to_parameters: Vec<bool>,
    #[prost(bool, tag = "19")]
    use_shardy: bool,
    #[prost(int32, tag = "24")]
    optimization_level: i32,
    #[prost(int32, tag = "25")]
    memory_fitting_level: i32,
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

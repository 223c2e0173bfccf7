//! What a run tells about itself. The field names are those of `run --json`.

use serde::{Deserialize, Serialize};

use super::nodes::NodeReport;
use super::timing::Timing;
use crate::backends::{Grid, Port, Residency, Slot, Traffic};
use crate::customcall::KernelTime;
use crate::exec::plan::Route;
use crate::hlo::ElementType;
use crate::tensor::{ArrayName, Tensor};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Those of the last module.
    pub results: Vec<Tensor>,
    pub stages: Vec<ModuleReport>,
    /// What the program sent to the host, by the name of its file.
    pub sent: Vec<(String, Tensor)>,
}

/// One module of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModuleReport {
    pub module: String,
    pub device: String,
    pub hardware: String,
    pub plugin: String,
    pub route: Route,
    pub replicas: usize,
    pub partitions: usize,
    /// The executable was loaded, not compiled.
    pub cached: bool,
    pub hlo_passes: HloPasses,
    pub warmup: usize,
    pub timing: Timing,
    pub transfers: Traffic,
    /// Arguments, results and temporaries on one device. `None` where the compiler did not tell.
    pub memory_bytes: Option<u64>,
    pub parameters: Vec<Array>,
    pub outputs: Vec<Array>,
    /// One card stood for all devices, so results and communication are not real.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub simulated: bool,
    /// In a cluster. `timing` then has the slowest node's time for each execution.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeReport>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<KernelTime>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<super::profile::ProfileReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HloPasses {
    Ran,
    /// The module was optimized already, and ran as it was.
    Skipped,
}

/// A parameter or a result, as the executable has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jax_name: Option<String>,
    pub element_type: ElementType,
    pub shape: Vec<usize>,
    pub shard_shape: Vec<usize>,
    pub minor_to_major: Vec<i64>,
    pub sharding: Option<String>,
    pub memory_kind: String,
    pub donated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub residency: Option<Residency>,
}

impl Outcome {
    /// The results and then what was sent. A name's `own` part is that of its file.
    pub fn arrays(&self) -> impl Iterator<Item = (ArrayName<'_>, &Tensor)> {
        let outputs = self
            .stages
            .last()
            .into_iter()
            .flat_map(|stage| &stage.outputs);
        let sent = self
            .sent
            .iter()
            .map(|(name, array)| (name.as_str().into(), array));
        outputs.map(Array::names).zip(&self.results).chain(sent)
    }
}

impl Array {
    pub fn names(&self) -> ArrayName<'_> {
        ArrayName {
            own: &self.name,
            jax: self.jax_name.as_deref(),
        }
    }
}

impl ModuleReport {
    /// Two modules as one: the first's parameters, the second's device and outputs, and the times
    /// of both.
    pub fn then(self, mut next: Self) -> Self {
        let timing = &mut next.timing;
        let spread = self.timing.execute_ms;
        let before = self.timing;
        timing.load_ms += before.load_ms;
        timing.compile_ms += before.compile_ms;
        timing.to_device_ms = timing
            .to_device_ms
            .zip(before.to_device_ms)
            .map(|(a, b)| a + b);
        timing.to_host_ms = timing.to_host_ms.zip(before.to_host_ms).map(|(a, b)| a + b);
        timing.execute_ms = timing.execute_ms.plus(spread);
        next.transfers.to_device_bytes += self.transfers.to_device_bytes;
        next.transfers.to_host_bytes += self.transfers.to_host_bytes;
        Self {
            module: format!("{}, {}", self.module, next.module),
            cached: self.cached && next.cached,
            parameters: self.parameters,
            ..next
        }
    }
}

pub(in crate::exec) fn arrays(ports: &[Port], slots: &[Slot], grid: Grid) -> Vec<Array> {
    let array = |(port, slot): (&Port, &Slot)| Array {
        name: port.name.clone(),
        jax_name: port.jax_name.clone(),
        element_type: port.element,
        shape: port.whole(grid).dims,
        shard_shape: slot.shard_dims.clone(),
        minor_to_major: slot.minor_to_major.clone(),
        sharding: slot.sharding.clone(),
        memory_kind: slot.memory_kind().to_owned(),
        donated: slot.is_donated,
        residency: None,
    };
    ports.iter().zip(slots).map(array).collect()
}

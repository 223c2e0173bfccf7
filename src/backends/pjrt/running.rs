//! A plugin's executable with its arguments and its latest results.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::arguments::{Arguments, Shards};
use super::executable::LoadedExecutable;
use super::profiler::Profiler;
use super::{Buffer, Client};
use crate::backends::cluster::LocalDevices;
use crate::backends::contract::{Argument, Executable, MemoryUse, Properties, Residency, Traffic};
use crate::backends::device::Device;
use crate::backends::interface::{Interface, Slot};
use crate::backends::profile::{self, Profile};
use crate::backends::signature::{Port, ProgramSignature};
use crate::hlo::Module;
use crate::support::error::Result;

/// How long a wait polls before it sleeps. A card leaves the host's cores free for that; the CPU
/// needs them all.
const GPU_PATIENCE: Duration = Duration::from_millis(50);

pub(super) struct Running {
    /// Of the latest execution, by device.
    outputs: Vec<Vec<Buffer<'static>>>,
    arguments: Arguments,
    executable: LoadedExecutable<'static>,
    client: &'static Client,
    cuda_ordinal: Option<usize>,
    patience: Duration,
    signature: ProgramSignature,
    interface: Interface,
    local_devices: LocalDevices,
    has_run: bool,
}

impl Running {
    pub fn new(
        (client, local_devices): (&'static Client, LocalDevices),
        device: &Device,
        executable: LoadedExecutable<'static>,
        signature: ProgramSignature,
        interface: Interface,
    ) -> Self {
        Self {
            outputs: Vec::new(),
            arguments: Arguments::new(executable.devices(), &interface.parameters, local_devices),
            local_devices,
            executable,
            client,
            cuda_ordinal: device.cuda_ordinal(),
            patience: if client.plugin().is_gpu() {
                GPU_PATIENCE
            } else {
                Duration::ZERO
            },
            signature,
            interface,
            has_run: false,
        }
    }
}

impl Executable for Running {
    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn serialize(&self) -> Result<Vec<u8>> {
        self.executable.compiled.serialize()
    }

    fn optimized_module(&self) -> Result<Module> {
        self.executable.compiled.optimized_module()
    }

    fn costs(&self) -> Result<Properties> {
        self.executable.compiled.cost_analysis()
    }

    fn memory_use(&self) -> Result<MemoryUse> {
        self.executable.compiled.memory_use()
    }

    fn reserve(&mut self, arguments: &[Argument]) -> Result<()> {
        self.cuda_ordinal
            .map_or(Ok(()), |ordinal| self.arguments.reserve(ordinal, arguments))
    }

    fn supply(
        &mut self,
        arguments: Vec<Argument>,
        repeats: bool,
        traffic: &mut Traffic,
    ) -> Result<Vec<Residency>> {
        self.arguments
            .supply(self.client, &self.signature, arguments, repeats, traffic)?;
        Ok(self.arguments.residencies())
    }

    fn execute(&mut self, _most: usize) -> Result<Vec<f64>> {
        self.outputs.clear();
        if self.has_run {
            self.arguments.replace_donated()?;
        }
        self.has_run = true;
        let arguments = self.arguments.by_device();
        let start = Instant::now();
        let outputs = self.executable.execute(&arguments, self.patience)?;
        let elapsed = start.elapsed();
        self.outputs = outputs;
        Ok(vec![elapsed.as_secs_f64() * 1e3])
    }

    fn profile(&mut self, executions: usize, before_each: &dyn Fn()) -> Result<Profile> {
        let profiler = Profiler::start(self.client.plugin(), &profile::options())?;
        let mut times_ms = Vec::new();
        for _ in 0..executions {
            before_each();
            times_ms.extend(self.execute(1)?);
        }
        Profile::read(&profiler.finish()?, &times_ms, true)
    }

    fn take_results(&mut self) -> Result<Vec<Argument>> {
        let mut by_device: Vec<_> = self.outputs.drain(..).map(Vec::into_iter).collect();
        let resident = |(port, slot): (&Port, &Slot)| {
            Argument::Device(Rc::new(Shards {
                client: self.client,
                buffers: by_device.iter_mut().filter_map(Iterator::next).collect(),
                slot: slot.clone(),
                port: port.clone(),
                grid: self.signature.grid,
                local_devices: self.local_devices,
            }))
        };
        Ok(self
            .signature
            .results
            .iter()
            .zip(&self.interface.results)
            .map(resident)
            .collect())
    }
}

//! An executable that jaxlib holds, with its arguments and its latest results.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use serde_json::{Value, json};

use crate::backends::cluster::LocalDevices;
use crate::backends::contract::{
    Argument, Executable, MemoryUse, Properties, Residency, Resident, Traffic,
};
use crate::backends::interface::{Interface, Slot};
use crate::backends::profile::Profile;
use crate::backends::signature::{Grid, Port, ProgramSignature};
use crate::hlo::{self, ElementType, Module};
use crate::python::{Blob, Interpreter};
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

pub(super) struct Running {
    python: &'static Interpreter,
    /// Its place among those of `client.py`.
    handle: usize,
    local_devices: LocalDevices,
    signature: ProgramSignature,
    interface: Interface,
    is_supplied: bool,
}

impl Running {
    pub fn new(
        python: &'static Interpreter,
        handle: usize,
        local_devices: LocalDevices,
        signature: &ProgramSignature,
        interface: Interface,
    ) -> Self {
        Self {
            python,
            handle,
            local_devices,
            signature: signature.clone(),
            interface,
            is_supplied: false,
        }
    }

    /// Asks the executable how it wants its arrays.
    pub fn compiled(
        python: &'static Interpreter,
        handle: usize,
        local_devices: LocalDevices,
        signature: &ProgramSignature,
    ) -> Result<Self> {
        /// That of the module in an `HloModuleProtoWithConfig`.
        const MODULE_FIELD: u32 = 1;
        let module =
            python.call_for_bytes("xlatool_client.optimized", json!({"handle": handle}), &[])?;
        let mut with_config = Vec::new();
        prost::encoding::bytes::encode(MODULE_FIELD, &module, &mut with_config);
        Ok(Self::new(
            python,
            handle,
            local_devices,
            signature,
            Interface::read(with_config, signature)?,
        ))
    }

    fn request(&self) -> Value {
        json!({"handle": self.handle})
    }
}

impl Executable for Running {
    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn serialize(&self) -> Result<Vec<u8>> {
        self.python
            .call_for_bytes("xlatool_client.serialize", self.request(), &[])
    }

    fn optimized_module(&self) -> Result<Module> {
        hlo::proto::decode(&self.python.call_for_bytes(
            "xlatool_client.optimized",
            self.request(),
            &[],
        )?)
    }

    fn costs(&self) -> Result<Properties> {
        self.python
            .call("xlatool_client.costs", self.request(), &[])
    }

    fn memory_use(&self) -> Result<MemoryUse> {
        self.python
            .call("xlatool_client.memory_use", self.request(), &[])
    }

    fn supply(
        &mut self,
        arguments: Vec<Argument>,
        _repeats: bool,
        traffic: &mut Traffic,
    ) -> Result<Vec<Residency>> {
        if std::mem::replace(&mut self.is_supplied, true) {
            self.python
                .call::<()>("xlatool_client.free_arrays", self.request(), &[])?;
        }
        let grid = self.signature.grid;
        let mut residencies = Vec::new();
        for ((argument, slot), port) in arguments
            .iter()
            .zip(&self.interface.parameters)
            .zip(&self.signature.parameters)
        {
            let whole = argument.to_host(traffic)?;
            self.signature.check_argument(port, &whole)?;
            let shards =
                slot.split(&whole, port, grid, self.local_devices.range(grid.devices()))?;
            let request = json!({
                "handle": self.handle,
                "element": port.element.name(),
                "dims": shards[0].dims(),
                "minor_to_major": slot.minor_to_major,
                "memory_kind": slot.in_host_memory.then(|| slot.memory_kind()),
                "is_donated": slot.is_donated,
            });
            let blobs: Vec<Blob<'_>> = shards.iter().map(Blob::Array).collect();
            let mut copied_bytes: u64 =
                self.python
                    .call("xlatool_client.add_argument", request, &blobs)?;
            if !self.python.is_in_worker() {
                copied_bytes = shards.iter().map(|shard| shard.bytes().len() as u64).sum();
            }
            traffic.to_device_bytes += copied_bytes;
            residencies.push(if copied_bytes == 0 {
                Residency::Unified
            } else {
                Residency::Host
            });
        }
        Ok(residencies)
    }

    fn execute(&mut self, most: usize) -> Result<Vec<f64>> {
        // The caller rewinds the host's channels between executions.
        let most = if self.signature.channels.is_empty() {
            most
        } else {
            1
        };
        let request = json!({"handle": self.handle, "most": most});
        self.python.call("xlatool_client.execute", request, &[])
    }

    fn profile(&mut self, executions: usize, before_each: &dyn Fn()) -> Result<Profile> {
        let is_gpu: bool = self
            .python
            .call("xlatool_client.start_profile", json!({}), &[])?;
        let mut times_ms = Vec::new();
        for _ in 0..executions {
            before_each();
            times_ms.extend(self.execute(1)?);
        }
        let recording =
            self.python
                .call_for_bytes("xlatool_client.stop_profile", json!({}), &[])?;
        Profile::read(&recording, &times_ms, is_gpu)
    }

    fn take_results(&mut self) -> Result<Vec<Argument>> {
        let first: usize = self
            .python
            .call("xlatool_client.keep_results", self.request(), &[])?;
        let resident = |(handle, (port, slot)): (usize, (&Port, &Slot))| {
            let Self {
                python,
                local_devices,
                ..
            } = *self;
            let kept = Kept {
                python,
                handle,
                local_devices,
                port: port.clone(),
                slot: slot.clone(),
                grid: self.signature.grid,
            };
            Argument::Device(Rc::new(kept))
        };
        Ok((first..)
            .zip(self.signature.results.iter().zip(&self.interface.results))
            .map(resident)
            .collect())
    }
}

/// A result that `client.py` keeps.
struct Kept {
    python: &'static Interpreter,
    handle: usize,
    local_devices: LocalDevices,
    port: Port,
    slot: Slot,
    grid: Grid,
}

impl Resident for Kept {
    fn to_host(&self, traffic: &mut Traffic) -> Result<Tensor> {
        let element = self.port.element;
        let is_packed = element != ElementType::Pred && element.bit_width() < 8;
        let read = |dims: Vec<usize>, data: &mut std::io::Take<&UnixStream>| {
            let size = data.limit();
            let array = Tensor::build(element, &dims, |bytes| {
                if bytes.len() as u64 != size {
                    return Err(Error::environment(format!(
                        "jaxlib gave {size} bytes for {}",
                        self.port.ty()
                    )));
                }
                data.read_exact(bytes)
                    .map_err(|error| self.python.lost(&error))?;
                if is_packed {
                    // NumPy leaves the high bits to chance.
                    let low_bits = (1 << element.bit_width()) - 1;
                    bytes.iter_mut().for_each(|byte| *byte &= low_bits);
                }
                Ok(())
            });
            array.map(|array| (array, size))
        };
        self.local_devices
            .gather(&self.slot, &self.port, self.grid, |shard| {
                let request = json!({"handle": self.handle, "shard": shard});
                let (array, size) =
                    self.python
                        .call_with("xlatool_client.fetch", request, &[], read)?;
                traffic.to_host_bytes += size;
                Ok(array)
            })
    }
}

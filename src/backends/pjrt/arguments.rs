//! Where each array lives, and the copies that bring it to where an executable wants it.

use std::rc::Rc;

use super::staging::Staging;
use super::{Buffer, Client, Memory, PjrtDevice};
use crate::backends::cluster::LocalDevices;
use crate::backends::contract::{Argument, Residency, Resident, Traffic};
use crate::backends::interface::Slot;
use crate::backends::signature::{Grid, Port, ProgramSignature};
use crate::hlo::ElementType;
use crate::support::error::Result;
use crate::tensor::Tensor;

/// A result on its devices.
pub(super) struct Shards {
    pub client: &'static Client,
    pub buffers: Vec<Buffer<'static>>,
    pub slot: Slot,
    pub port: Port,
    pub grid: Grid,
    pub local_devices: LocalDevices,
}

impl Resident for Shards {
    fn to_host(&self, traffic: &mut Traffic) -> Result<Tensor> {
        self.local_devices
            .gather(&self.slot, &self.port, self.grid, |device| {
                let shard = self.buffers[device].download(&self.slot.minor_to_major)?;
                traffic.to_host_bytes += shard.bytes().len() as u64;
                Ok(shard)
            })
    }
}

/// One parameter's value on every device.
enum Supplied {
    Resident(Rc<Shards>),
    /// The host's shards stay, to be supplied again after a donation.
    Sent {
        host: Vec<Tensor>,
        buffers: Vec<Buffer<'static>>,
    },
}

/// An executable's arguments, on its devices.
pub(super) struct Arguments {
    devices: Vec<PjrtDevice<'static>>,
    slots: Vec<Slot>,
    local_devices: LocalDevices,
    staging: Option<Staging<'static>>,
    list: Vec<Supplied>,
}

impl Arguments {
    pub fn new(
        devices: &[PjrtDevice<'static>],
        slots: &[Slot],
        local_devices: LocalDevices,
    ) -> Self {
        Self {
            devices: devices.to_vec(),
            slots: slots.to_vec(),
            local_devices,
            staging: None,
            list: Vec::new(),
        }
    }

    /// Pins and reserves memory if one NVIDIA card is about to get much data.
    pub fn reserve(&mut self, ordinal: usize, arguments: &[Argument]) -> Result<()> {
        let mut on_host = Vec::new();
        for (argument, slot) in arguments.iter().zip(&self.slots) {
            if let Argument::Host(tensor) = argument
                && is_plain(tensor, slot)
            {
                on_host.push(tensor);
            }
        }
        let bytes: usize = on_host.iter().map(|tensor| tensor.bytes().len()).sum();
        if let [card] = self.devices[..]
            && matches!(self.local_devices, LocalDevices::All)
            && bytes >= Staging::WORTHWHILE_BYTES
        {
            self.staging = Some(Staging::new(ordinal, card.default_memory()?, &on_host)?);
        }
        Ok(())
    }

    /// Brings the arguments to the devices, and waits until they are there.
    pub fn supply(
        &mut self,
        client: &Client,
        signature: &ProgramSignature,
        arguments: Vec<Argument>,
        repeats: bool,
        traffic: &mut Traffic,
    ) -> Result<()> {
        self.list.clear();
        for ((argument, slot), port) in arguments
            .into_iter()
            .zip(&self.slots)
            .zip(&signature.parameters)
        {
            let fits = |shards: &Rc<Shards>| {
                std::ptr::eq(shards.client, client)
                    && shards.port.grid(shards.grid) == port.grid(signature.grid)
                    && slot.can_take(&shards.slot)
                    && !(slot.is_donated && repeats)
            };
            if let Some(shards) = argument.resident().filter(fits) {
                self.list.push(Supplied::Resident(shards));
                continue;
            }
            let whole = argument.to_host(traffic)?;
            signature.check_argument(port, &whole)?;
            self.list.push(Supplied::Sent {
                host: slot.split(
                    &whole,
                    port,
                    signature.grid,
                    self.local_devices.range(signature.grid.devices()),
                )?,
                buffers: Vec::new(),
            });
        }
        traffic.to_device_bytes += self.send(|_| true)?;
        Ok(())
    }

    /// Supplies again what the last execution consumed.
    pub fn replace_donated(&mut self) -> Result<()> {
        self.send(|slot| slot.is_donated).map(drop)
    }

    /// Gives the bytes that were copied.
    fn send(&mut self, wanted: impl Fn(&Slot) -> bool) -> Result<u64> {
        let mut staged = Vec::new();
        let mut direct = Vec::new();
        for (argument, slot) in self
            .list
            .iter_mut()
            .zip(&self.slots)
            .filter(|(_, slot)| wanted(slot))
        {
            let Supplied::Sent { host, buffers } = argument else {
                continue;
            };
            buffers.clear();
            if self.staging.is_some() && is_plain(&host[0], slot) {
                staged.push((&host[0], buffers));
                continue;
            }
            for (shard, &device) in host.iter().zip(&self.devices) {
                buffers.push(upload(shard, slot, device)?);
            }
            direct.push((&*host, &*buffers));
        }
        let mut bytes = 0;
        if !staged.is_empty()
            && let Some(staging) = &mut self.staging
        {
            let tensors: Vec<&Tensor> = staged.iter().map(|(tensor, _)| *tensor).collect();
            bytes += tensors
                .iter()
                .map(|tensor| tensor.bytes().len() as u64)
                .sum::<u64>();
            let sent = staging.upload(&tensors)?;
            staged
                .into_iter()
                .zip(sent)
                .for_each(|((_, buffers), buffer)| buffers.push(buffer));
        }
        for (shard, buffer) in direct
            .into_iter()
            .flat_map(|(host, buffers)| host.iter().zip(buffers))
        {
            buffer.wait()?;
            bytes += if buffer.is_unified() {
                0
            } else {
                shard.bytes().len() as u64
            };
        }
        Ok(bytes)
    }

    pub fn residencies(&self) -> Vec<Residency> {
        let residency = |argument: &Supplied| match argument {
            Supplied::Resident(_) => Residency::Device,
            Supplied::Sent { buffers, .. } if buffers.iter().all(Buffer::is_unified) => {
                Residency::Unified
            }
            Supplied::Sent { .. } => Residency::Host,
        };
        self.list.iter().map(residency).collect()
    }

    /// A list of buffers for each device.
    pub fn by_device(&self) -> Vec<Vec<&Buffer<'static>>> {
        let on = |device: usize| {
            let shards = self.list.iter().map(move |argument| match argument {
                Supplied::Resident(resident) => &resident.buffers[device],
                Supplied::Sent { buffers, .. } => &buffers[device],
            });
            shards.collect()
        };
        (0..self.devices.len()).map(on).collect()
    }
}

/// Whether the device holds the same bytes as the host.
fn is_plain(tensor: &Tensor, slot: &Slot) -> bool {
    slot.is_row_major()
        && !slot.in_host_memory
        && tensor.element().bit_width() >= 8
        && tensor.count() > 0
}

fn upload<'s>(shard: &Tensor, slot: &Slot, device: PjrtDevice<'s>) -> Result<Buffer<'s>> {
    let memory = memory_for(slot, device)?;
    if shard.element() == ElementType::Token {
        // A token has no bytes, and every plugin takes an empty array for one.
        return memory.upload(&Tensor::zeros(ElementType::Pred, &[0])?, &[0], false);
    }
    // An executable writes into what is donated, so that must be a copy.
    memory.upload(shard, &slot.minor_to_major, !slot.is_donated)
}

fn memory_for<'s>(slot: &Slot, device: PjrtDevice<'s>) -> Result<Memory<'s>> {
    let offered = if slot.in_host_memory {
        device.memories()?
    } else {
        Vec::new()
    };
    let pinned = offered
        .into_iter()
        .find(|memory| memory.kind().is_ok_and(|kind| kind == slot.memory_kind()));
    pinned.map_or_else(|| device.default_memory(), Ok)
}

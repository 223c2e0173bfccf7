//! Where each array lives, and the copies that bring it to where an executable wants it.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::interface::Slot;
use super::program::{Grid, Outline, Port};
use super::session::{Built, Session};
use crate::backends::cuda::Staging;
use crate::backends::device::DeviceKind;
use crate::backends::pjrt::{Buffer, Device, Memory};
use crate::error::{Error, Result};
use crate::hlo::ElementType;
use crate::tensor::Tensor;

/// Where an argument was when its module ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Residency {
    /// On the host, so it was copied.
    Host,
    /// On the device already, as an earlier module's result.
    Device,
    /// On the host, where the device reads it with no copy.
    Unified,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub to_device_bytes: u64,
    pub to_host_bytes: u64,
}

#[derive(Clone)]
pub(super) enum Value<'s> {
    Host(Tensor),
    Device(Rc<Resident<'s>>),
}

/// A result that has not left its devices.
pub(super) struct Resident<'s> {
    pub session: &'s Session<'s>,
    pub shards: Vec<Buffer<'s>>,
    pub slot: Slot,
    pub port: Port,
    pub grid: Grid,
}

impl Value<'_> {
    pub fn to_host(&self, traffic: &mut Traffic) -> Result<Tensor> {
        match self {
            Self::Host(tensor) => Ok(tensor.clone()),
            Self::Device(resident) if resident.port.is_token() => Ok(Tensor::token()),
            Self::Device(resident) => resident.slot.join(&resident.port, resident.grid, |device| {
                resident.shards[device]
                    .download(&resident.slot.minor_to_major)
                    .inspect(|shard| traffic.to_host_bytes += shard.bytes().len() as u64)
            }),
        }
    }
}

/// One parameter's value on every device.
enum Argument<'s> {
    Resident(Rc<Resident<'s>>),
    /// The host's shards stay, to be supplied again after a donation.
    Sent {
        host: Vec<Tensor>,
        buffers: Vec<Buffer<'s>>,
    },
}

/// An executable's arguments, on its devices.
pub(super) struct Arguments<'a, 's> {
    built: &'a Built<'s>,
    staging: Option<Staging<'s>>,
    list: Vec<Argument<'s>>,
}

impl<'a, 's> Arguments<'a, 's> {
    /// Pins and reserves memory if a card is about to get much data, which is set-up and no part of a transfer.
    pub fn new(session: &Session<'_>, built: &'a Built<'s>, values: &[Value<'_>]) -> Result<Self> {
        let on_host: Vec<&Tensor> =
            std::iter::zip(values, &built.interface.parameters)
                .filter_map(|(value, slot)| {
                    if let Value::Host(tensor) = value { is_plain(tensor, slot).then_some(tensor) } else { None }
                })
                .collect();
        let is_much = on_host.iter().map(|tensor| tensor.bytes().len()).sum::<usize>() >= Staging::WORTHWHILE_BYTES;
        let staging = match (&session.backend.device.kind, built.executable.devices()) {
            (&DeviceKind::Cuda(ordinal), [card]) if is_much => {
                Some(Staging::new(ordinal, card.default_memory()?, &on_host)?)
            }
            _ => None,
        };
        Ok(Self { built, staging, list: Vec::new() })
    }

    /// Brings the values to the devices, and waits until they are there.
    pub fn supply(
        &mut self,
        session: &Session<'_>,
        outline: &Outline,
        values: Vec<Value<'s>>,
        executions_repeat: bool,
        traffic: &mut Traffic,
    ) -> Result<()> {
        for ((value, slot), port) in values.into_iter().zip(&self.built.interface.parameters).zip(&outline.parameters) {
            self.list.push(match value {
                Value::Device(resident)
                    if std::ptr::addr_eq(resident.session, session)
                        && resident.grid == outline.grid
                        && slot.can_take(&resident.slot)
                        && !(slot.is_donated && executions_repeat) =>
                {
                    Argument::Resident(resident)
                }
                value => {
                    let whole = value.to_host(traffic)?;
                    if whole.ty() != port.whole(outline.grid).ty() {
                        return Err(Error::input(format!(
                            "`{}` of {} takes {}, not {}",
                            port.name,
                            outline.name,
                            port.whole(outline.grid).ty(),
                            whole.ty()
                        )));
                    }
                    Argument::Sent { host: slot.split(&whole, port, outline.grid)?, buffers: Vec::new() }
                }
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
        let devices = self.built.executable.devices();
        let (mut staged, mut direct) = (Vec::new(), Vec::new());
        for (argument, slot) in
            self.list.iter_mut().zip(&self.built.interface.parameters).filter(|(_, slot)| wanted(slot))
        {
            let Argument::Sent { host, buffers } = argument else { continue };
            buffers.clear();
            if self.staging.is_some() && is_plain(&host[0], slot) {
                staged.push((&host[0], buffers));
                continue;
            }
            for (shard, &device) in host.iter().zip(devices) {
                buffers.push(upload(shard, slot, device)?);
            }
            direct.push((&*host, &*buffers));
        }
        let mut bytes = 0;
        if let Some(staging) = self.staging.as_mut().filter(|_| !staged.is_empty()) {
            let tensors: Vec<&Tensor> = staged.iter().map(|(tensor, _)| *tensor).collect();
            bytes += tensors.iter().map(|tensor| tensor.bytes().len() as u64).sum::<u64>();
            let sent = staging.upload(&tensors)?;
            staged.into_iter().zip(sent).for_each(|((_, buffers), buffer)| buffers.push(buffer));
        }
        for (shard, buffer) in direct.into_iter().flat_map(|(host, buffers)| host.iter().zip(buffers)) {
            buffer.wait()?;
            bytes += if buffer.is_unified() { 0 } else { shard.bytes().len() as u64 };
        }
        Ok(bytes)
    }

    pub fn residencies(&self) -> Vec<Residency> {
        let residency = |argument: &Argument<'_>| match argument {
            Argument::Resident(_) => Residency::Device,
            Argument::Sent { buffers, .. } if buffers.iter().all(Buffer::is_unified) => Residency::Unified,
            Argument::Sent { .. } => Residency::Host,
        };
        self.list.iter().map(residency).collect()
    }

    /// A list of buffers for each device.
    pub fn by_device(&self) -> Vec<Vec<&Buffer<'s>>> {
        let on = |device: usize| {
            let shards = self.list.iter().map(move |argument| match argument {
                Argument::Resident(resident) => &resident.shards[device],
                Argument::Sent { buffers, .. } => &buffers[device],
            });
            shards.collect()
        };
        (0..self.built.executable.devices().len()).map(on).collect()
    }
}

/// Whether the device holds the same bytes as the host.
fn is_plain(tensor: &Tensor, slot: &Slot) -> bool {
    slot.is_row_major() && !slot.in_host_memory && tensor.element().bit_width() >= 8 && tensor.count() > 0
}

fn upload<'s>(shard: &Tensor, slot: &Slot, device: Device<'s>) -> Result<Buffer<'s>> {
    let memory = memory_for(slot, device)?;
    if shard.element() == ElementType::Token {
        // A token has no bytes, and every plugin takes an empty array for one.
        return memory.upload(&Tensor::zeros(ElementType::Pred, &[0])?, &[0], false);
    }
    // An executable writes into what is donated, so that must be a copy.
    memory.upload(shard, &slot.minor_to_major, !slot.is_donated)
}

fn memory_for<'s>(slot: &Slot, device: Device<'s>) -> Result<Memory<'s>> {
    let offered = if slot.in_host_memory { device.memories()? } else { Vec::new() };
    let pinned = offered.into_iter().find(|memory| memory.kind().is_ok_and(|kind| kind == slot.memory_kind()));
    pinned.map_or_else(|| device.default_memory(), Ok)
}

//! A plugin's client, its devices and their memories.

use serde::{Deserialize, Serialize};

use super::Plugin;
use super::sys::{self, Handle, Span};
use super::{store, value};
use crate::backends::cluster::Node;
use crate::backends::contract::{Properties, Property};
use crate::support::error::{Fault, Result};

pub struct Client {
    pub(super) raw: Handle,
    pub(super) plugin: Plugin,
}

/// Owned by its client.
#[derive(Clone, Copy)]
pub struct PjrtDevice<'c> {
    pub(super) raw: Handle,
    pub(super) client: &'c Client,
}

/// A place for buffers, owned by its client.
#[derive(Clone, Copy)]
pub struct Memory<'c> {
    pub(super) raw: Handle,
    pub(super) device: PjrtDevice<'c>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceDescription {
    pub id: i32,
    pub process_index: i32,
    pub kind: String,
    pub attributes: Properties,
    pub default_memory: String,
    pub memories: Vec<String>,
}

impl Client {
    /// With a `node`, it is one of many.
    pub fn create(
        plugin: Plugin,
        options: &[(&str, Property)],
        node: Option<&'static Node>,
    ) -> Result<Self> {
        let (store, store_try_get) = node.map(store::callbacks).unwrap_or_default();
        let options: Vec<_> = options
            .iter()
            .map(|(name, value)| value::lend(name, value))
            .collect();
        // SAFETY: the options and what they point at outlive the calls.
        let created = unsafe {
            plugin.call(sys::PluginInitialize {}).and_then(|_| {
                plugin.call(sys::ClientCreate {
                    options: options.as_slice().into(),
                    store,
                    store_try_get,
                    ..Default::default()
                })
            })
        };
        let created = created.map_err(|error| {
            error
                .context("the plugin cannot start")
                .with_fault(Fault::Environment)
        })?;
        Ok(Self {
            raw: created.client,
            plugin,
        })
    }

    pub fn plugin(&self) -> Plugin {
        self.plugin
    }

    pub fn platform(&self) -> Result<String> {
        // SAFETY: the client is alive, and owns the text.
        unsafe {
            Ok(self
                .plugin
                .call(sys::ClientPlatformName {
                    client: self.raw,
                    ..Default::default()
                })?
                .name
                .text())
        }
    }

    pub fn platform_version(&self) -> Result<String> {
        let args = sys::ClientPlatformVersion {
            client: self.raw,
            ..Default::default()
        };
        // SAFETY: the client is alive, and owns the text.
        unsafe { Ok(self.plugin.call(args)?.version.text()) }
    }

    /// The numbers of all nodes' devices, node by node.
    pub fn device_ids(&self) -> Result<Vec<i64>> {
        let args = sys::ClientDevices {
            client: self.raw,
            ..Default::default()
        };
        // SAFETY: the client is alive, and owns the list and the devices.
        let devices = unsafe { self.plugin.call(args)?.devices.slice() };
        let mut placed = Vec::new();
        for &device in devices {
            // SAFETY: the client owns the device and its description.
            unsafe {
                let description = self
                    .plugin
                    .call(sys::DeviceGetDescription {
                        device,
                        ..Default::default()
                    })?
                    .description;
                let node = self
                    .plugin
                    .call(sys::DescriptionProcessIndex {
                        description,
                        index: 0,
                    })?
                    .index;
                let id = self
                    .plugin
                    .call(sys::DescriptionId { description, id: 0 })?
                    .id;
                placed.push((node, i64::from(id)));
            }
        }
        placed.sort_unstable();
        Ok(placed.into_iter().map(|(_, id)| id).collect())
    }

    /// Those of this process.
    pub fn devices(&self) -> Result<Vec<PjrtDevice<'_>>> {
        let args = sys::ClientAddressableDevices {
            client: self.raw,
            ..Default::default()
        };
        // SAFETY: the client is alive, and owns the list and the devices.
        let devices = unsafe { self.plugin.call(args)?.devices.slice() };
        Ok(devices
            .iter()
            .map(|&raw| PjrtDevice { raw, client: self })
            .collect())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: only `self` frees the client, and all that came from it borrowed `self`.
        unsafe { self.plugin.free(sys::ClientDestroy { client: self.raw }) }
    }
}

impl<'c> PjrtDevice<'c> {
    pub fn describe(self) -> Result<DeviceDescription> {
        let plugin = self.client.plugin;
        // SAFETY: the client owns the device, its description, and the texts and lists in that.
        unsafe {
            let description = plugin
                .call(sys::DeviceGetDescription {
                    device: self.raw,
                    ..Default::default()
                })?
                .description;
            let listed = plugin.call(sys::DescriptionAttributes {
                description,
                ..Default::default()
            })?;
            Ok(DeviceDescription {
                id: plugin.call(sys::DescriptionId { description, id: 0 })?.id,
                process_index: plugin
                    .call(sys::DescriptionProcessIndex {
                        description,
                        index: 0,
                    })?
                    .index,
                kind: plugin
                    .call(sys::DescriptionKind {
                        description,
                        ..Default::default()
                    })?
                    .kind
                    .text(),
                attributes: value::read_all(
                    Span {
                        data: listed.attributes,
                        len: listed.count,
                    }
                    .slice(),
                ),
                default_memory: self.default_memory()?.kind()?,
                memories: self
                    .memories()?
                    .into_iter()
                    .map(Memory::kind)
                    .collect::<Result<_>>()?,
            })
        }
    }

    pub fn default_memory(self) -> Result<Memory<'c>> {
        // SAFETY: the client owns the device and its memories.
        let args = unsafe {
            self.client.plugin.call(sys::DeviceDefaultMemory {
                device: self.raw,
                ..Default::default()
            })
        }?;
        Ok(Memory {
            raw: args.memory,
            device: self,
        })
    }

    pub fn memories(self) -> Result<Vec<Memory<'c>>> {
        let args = sys::DeviceMemories {
            device: self.raw,
            ..Default::default()
        };
        // SAFETY: the client owns the device, the list and the memories.
        let memories = unsafe { self.client.plugin.call(args)?.memories.slice() };
        Ok(memories
            .iter()
            .map(|&raw| Memory { raw, device: self })
            .collect())
    }
}

impl Memory<'_> {
    /// Such as `device` or `pinned_host`.
    pub fn kind(self) -> Result<String> {
        let args = sys::MemoryKind {
            memory: self.raw,
            ..Default::default()
        };
        // SAFETY: the client owns the memory and the text.
        unsafe { Ok(self.device.client.plugin.call(args)?.kind.text()) }
    }
}

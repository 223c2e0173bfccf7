//! Compiles, loads, describes and executes programs.

use std::time::Duration;

use super::compiled::{self, Compiled};
use super::event::Event;
use super::sys::{self, Handle, Headed};
use super::{Buffer, Client, PjrtDevice};
use crate::backends::contract::CodeFormat;
use crate::support::error::{Error, Result};

/// A program that is ready on its devices.
pub struct LoadedExecutable<'c> {
    loaded: Handle,
    pub compiled: Compiled,
    client: &'c Client,
    output_count: usize,
    devices: Vec<PjrtDevice<'c>>,
}

impl Client {
    /// `options` is a serialized `CompileOptionsProto`.
    pub fn compile(
        &self,
        format: CodeFormat,
        code: &[u8],
        options: &[u8],
    ) -> Result<LoadedExecutable<'_>> {
        let program = compiled::program(format, code);
        let args = sys::ClientCompile {
            client: self.raw,
            program: &program,
            options: options.into(),
            ..Default::default()
        };
        // SAFETY: the program and the options outlive the call, which gives us the executable.
        unsafe { LoadedExecutable::adopt(self, self.plugin.call(args)?.executable) }
    }

    /// Loads what [`LoadedExecutable::serialize`] gave, on the devices that `options` assigns.
    pub fn load(&self, bytes: &[u8], options: &[u8]) -> Result<LoadedExecutable<'_>> {
        let args = sys::DeserializeAndLoad {
            client: self.raw,
            bytes: bytes.into(),
            options: options.into(),
            ..Default::default()
        };
        // SAFETY: the bytes outlive the call, which gives us the executable.
        unsafe { LoadedExecutable::adopt(self, self.plugin.call(args)?.loaded) }
    }
}

impl<'c> LoadedExecutable<'c> {
    /// # Safety
    /// `loaded` must be an executable of `client` that nobody else frees.
    unsafe fn adopt(client: &'c Client, loaded: Handle) -> Result<Self> {
        let plugin = client.plugin;
        // SAFETY: the result keeps both handles alive, and the client owns the devices.
        unsafe {
            let executable = plugin
                .call(sys::LoadedGetExecutable {
                    loaded,
                    ..Default::default()
                })?
                .executable;
            let compiled = Compiled::adopt(plugin, executable);
            let outputs = plugin.call(sys::ExecutableNumOutputs {
                executable,
                count: 0,
            })?;
            let devices = plugin
                .call(sys::LoadedDevices {
                    loaded,
                    ..Default::default()
                })?
                .devices;
            Ok(Self {
                loaded,
                compiled,
                client,
                output_count: outputs.count,
                devices: devices
                    .slice()
                    .iter()
                    .map(|&raw| PjrtDevice { raw, client })
                    .collect(),
            })
        }
    }

    /// Replica by replica, and within a replica partition by partition.
    pub fn devices(&self) -> &[PjrtDevice<'c>] {
        &self.devices
    }

    /// Runs once with a list of arguments for each device, and waits until all have finished.
    ///
    /// The wait polls for `patience` before it sleeps.
    pub fn execute(
        &self,
        arguments: &[Vec<&Buffer<'c>>],
        patience: Duration,
    ) -> Result<Vec<Vec<Buffer<'c>>>> {
        let argument_count = arguments.first().map_or(0, Vec::len);
        if arguments.len() != self.devices.len()
            || arguments.iter().any(|list| list.len() != argument_count)
        {
            return Err(Error::input(format!(
                "the program needs arguments for each of {} devices",
                self.devices.len()
            )));
        }
        let handles: Vec<Vec<Handle>> = arguments
            .iter()
            .map(|list| list.iter().map(|buffer| buffer.raw).collect())
            .collect();
        let lists: Vec<*const Handle> = handles.iter().map(Vec::as_ptr).collect();
        let mut outputs = vec![vec![Handle::default(); self.output_count]; lists.len()];
        let output_lists: Vec<*mut Handle> = outputs.iter_mut().map(Vec::as_mut_ptr).collect();
        let mut events = vec![Handle::default(); lists.len()];
        let mut options = Headed::new(sys::ExecuteOptions::default());
        let args = sys::LoadedExecute {
            loaded: self.loaded,
            options: &mut options,
            arguments: lists.as_ptr(),
            device_count: lists.len(),
            argument_count,
            outputs: output_lists.as_ptr(),
            complete_events: events.as_mut_ptr(),
            only_device: Handle::default(),
        };
        let plugin = self.client.plugin;
        // SAFETY: every list has the length that is stated for it. After a successful call the
        // outputs and the events are ours.
        let (outputs, events): (Vec<Vec<Buffer<'c>>>, Vec<Event>) = unsafe {
            plugin.call(args)?;
            let adopt = |list: Vec<Handle>| {
                list.into_iter()
                    .map(|raw| Buffer::adopt(self.client, raw))
                    .collect()
            };
            (
                outputs.into_iter().map(adopt).collect(),
                events
                    .into_iter()
                    .map(|raw| Event::adopt(plugin, raw))
                    .collect(),
            )
        };
        events
            .iter()
            .try_for_each(|event| event.wait_eagerly(patience))?;
        Ok(outputs)
    }
}

impl Drop for LoadedExecutable<'_> {
    fn drop(&mut self) {
        // SAFETY: only `self` frees the handle, and borrowing the client keeps it alive.
        unsafe {
            self.client.plugin.free(sys::LoadedDestroy {
                loaded: self.loaded,
            })
        }
    }
}

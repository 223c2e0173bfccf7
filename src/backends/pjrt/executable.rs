//! Compiles, loads, describes and executes programs.

use std::time::Duration;

use super::event::Event;
use super::sys::{self, Handle, Headed, Span};
use super::value;
use super::{Buffer, Client, PjrtDevice};
use crate::backends::contract::{CodeFormat, MemoryUse, Properties};
use crate::support::error::{Error, Result};

/// A program that is ready on its devices.
pub struct LoadedExecutable<'c> {
    loaded: Handle,
    /// The device-independent half, which answers questions. Null until it is known.
    compiled: Handle,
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
        let format: &[u8] = if format == CodeFormat::Hlo {
            b"hlo"
        } else {
            b"mlir"
        };
        let program = Headed::new(sys::Program {
            code: code.into(),
            format: format.into(),
        });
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
        let mut this = Self {
            loaded,
            compiled: Handle::default(),
            client,
            output_count: 0,
            devices: Vec::new(),
        };
        let plugin = client.plugin;
        // SAFETY: `this` keeps both handles alive, and the client owns the devices.
        unsafe {
            this.compiled = plugin
                .call(sys::LoadedGetExecutable {
                    loaded,
                    ..Default::default()
                })?
                .executable;
            this.output_count = plugin
                .call(sys::ExecutableNumOutputs {
                    executable: this.compiled,
                    count: 0,
                })?
                .count;
            let devices = plugin
                .call(sys::LoadedDevices {
                    loaded,
                    ..Default::default()
                })?
                .devices
                .slice();
            this.devices = devices
                .iter()
                .map(|&raw| PjrtDevice { raw, client })
                .collect();
        }
        Ok(this)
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

    pub fn serialize(&self) -> Result<Vec<u8>> {
        // SAFETY: the bytes are copied before their owner is freed, once, by its own deleter.
        unsafe {
            let args = self.client.plugin.call(sys::ExecutableSerialize {
                executable: self.compiled,
                ..Default::default()
            })?;
            let bytes = args.bytes.slice().to_vec();
            if let Some(delete) = args.deleter {
                delete(args.owner);
            }
            Ok(bytes)
        }
    }

    /// The module after the compiler's passes, as an `HloModuleProtoWithConfig`.
    pub fn optimized_program(&self) -> Result<Vec<u8>> {
        let plugin = self.client.plugin;
        let executable = self.compiled;
        let mut program = Headed::new(sys::Program::default());
        // SAFETY: without room the call only tells the size; the second call gets that much room.
        unsafe {
            plugin.call(sys::ExecutableOptimizedProgram {
                executable,
                program: &mut program,
            })?;
            let mut code = vec![0; program.fields.code.len];
            program.fields.code.data = code.as_mut_ptr();
            plugin.call(sys::ExecutableOptimizedProgram {
                executable,
                program: &mut program,
            })?;
            code.truncate(program.fields.code.len);
            match program.fields.format.text().as_str() {
                "hlo_with_config" => Ok(code),
                other => Err(Error::environment(format!(
                    "the plugin describes its executables as `{other}`, not as HLO"
                ))),
            }
        }
    }

    pub fn cost_analysis(&self) -> Result<Properties> {
        // SAFETY: the executable owns the properties.
        unsafe {
            let args = self.client.plugin.call(sys::ExecutableCostAnalysis {
                executable: self.compiled,
                ..Default::default()
            })?;
            Ok(value::read_all(
                Span {
                    data: args.properties,
                    len: args.count,
                }
                .slice(),
            ))
        }
    }

    pub fn memory_use(&self) -> Result<MemoryUse> {
        // SAFETY: the executable is alive.
        let args = unsafe {
            self.client.plugin.call(sys::ExecutableMemoryStats {
                executable: self.compiled,
                ..Default::default()
            })
        }?;
        let [
            code_bytes,
            argument_bytes,
            output_bytes,
            alias_bytes,
            temporary_bytes,
            ..,
        ] = args.sizes;
        Ok(MemoryUse {
            code_bytes,
            argument_bytes,
            output_bytes,
            alias_bytes,
            temporary_bytes,
        })
    }
}

impl Drop for LoadedExecutable<'_> {
    fn drop(&mut self) {
        // SAFETY: only `self` frees these handles, and borrowing the client keeps it alive.
        unsafe {
            if !self.compiled.is_null() {
                self.client.plugin.free(sys::ExecutableDestroy {
                    executable: self.compiled,
                });
            }
            self.client.plugin.free(sys::LoadedDestroy {
                loaded: self.loaded,
            });
        }
    }
}

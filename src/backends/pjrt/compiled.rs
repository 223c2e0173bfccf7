//! The half of an executable that needs no device, and answers questions about it.

use super::sys::{self, Handle, Headed, Span};
use super::{Plugin, value};
use crate::backends::contract::{CodeFormat, MemoryUse, Properties, Property};
use crate::hlo::{self, Module};
use crate::support::error::{Error, Result};

pub struct Compiled {
    raw: Handle,
    plugin: Plugin,
}

/// Devices that are only described. It is never freed.
#[derive(Clone, Copy)]
pub struct DescribedDevices {
    raw: Handle,
    plugin: Plugin,
}

pub(super) fn program(format: CodeFormat, code: &[u8]) -> Headed<sys::Program> {
    let format: &[u8] = if format == CodeFormat::Hlo {
        b"hlo"
    } else {
        b"mlir"
    };
    Headed::new(sys::Program {
        code: code.into(),
        format: format.into(),
    })
}

impl DescribedDevices {
    pub fn new(plugin: Plugin, options: &[(&str, Property)]) -> Result<Self> {
        let options: Vec<_> = options
            .iter()
            .map(|(name, value)| value::lend(name, value))
            .collect();
        let args = sys::TopologyCreate {
            options: options.as_slice().into(),
            ..Default::default()
        };
        // SAFETY: the options and what they point at outlive the calls.
        let created = unsafe {
            plugin
                .call(sys::PluginInitialize {})
                .and_then(|_| plugin.call(args))
        };
        Ok(Self {
            raw: created?.topology,
            plugin,
        })
    }

    /// `options` is a serialized `CompileOptionsProto`.
    pub fn compile(self, format: CodeFormat, code: &[u8], options: &[u8]) -> Result<Compiled> {
        let program = program(format, code);
        let args = sys::Compile {
            topology: self.raw,
            program: &program,
            options: options.into(),
            ..Default::default()
        };
        // SAFETY: the program and the options outlive the call, which gives us the executable.
        unsafe {
            Ok(Compiled::adopt(
                self.plugin,
                self.plugin.call(args)?.executable,
            ))
        }
    }
}

impl Compiled {
    /// # Safety
    /// `raw` must be an executable of `plugin` that nobody else frees.
    pub(super) unsafe fn adopt(plugin: Plugin, raw: Handle) -> Self {
        Self { raw, plugin }
    }

    pub fn serialize(&self) -> Result<Vec<u8>> {
        // SAFETY: the bytes are copied before their owner is freed, once, by its own deleter.
        unsafe {
            let args = self.plugin.call(sys::ExecutableSerialize {
                executable: self.raw,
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
        let plugin = self.plugin;
        let executable = self.raw;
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

    pub fn optimized_module(&self) -> Result<Module> {
        hlo::proto::decode(&self.optimized_program()?)
    }

    pub fn cost_analysis(&self) -> Result<Properties> {
        // SAFETY: the executable owns the properties.
        unsafe {
            let args = self.plugin.call(sys::ExecutableCostAnalysis {
                executable: self.raw,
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
            self.plugin.call(sys::ExecutableMemoryStats {
                executable: self.raw,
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

impl Drop for Compiled {
    fn drop(&mut self) {
        // SAFETY: only `self` frees the handle.
        unsafe {
            self.plugin.free(sys::ExecutableDestroy {
                executable: self.raw,
            })
        }
    }
}

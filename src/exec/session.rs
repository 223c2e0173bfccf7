//! A running plugin: its client, and the executables that it compiles or loads.
//!
//! Invariant: exists only inside a worker.

use std::cell::RefCell;
use std::collections::HashSet;

use super::backend::Backend;
use super::cache::{Cache, Key};
use super::interface::Interface;
use super::options::{self, XlaFlag};
use super::prepare::{Input, Prepared};
use super::stored::{Header, Machine, Stored};
use super::{host_channels, refusal, worker};
use crate::backends::cuda;
use crate::backends::device::DeviceKind;
use crate::backends::host::Processor;
use crate::backends::pjrt::{Client, Executable, Plugin, Value};
use crate::customcall::Kernels;
use crate::error::{Error, Result};

/// What shapes a compilation besides the program.
#[derive(Clone, Default)]
pub struct BuildOptions {
    pub flags: Vec<XlaFlag>,
    pub kernels: Kernels,
    pub no_cache: bool,
}

pub(super) struct Session<'b> {
    pub backend: &'b Backend,
    pub client: Client,
    pub machine: Machine,
    /// Our own choices, which the user's flags override.
    default_flags: Vec<XlaFlag>,
    registered: RefCell<HashSet<String>>,
}

pub(super) struct Built<'s> {
    pub executable: Executable<'s>,
    pub interface: Interface,
    /// The bytes that it was loaded from, unless it was compiled. A loaded executable serializes without its code.
    pub loaded_from: Option<Vec<u8>>,
}

impl<'b> Session<'b> {
    /// With as many devices as a program spans, from the backend's own on.
    pub fn open(backend: &'b Backend, device_count: usize) -> Result<Self> {
        Self::start(backend, device_count, true)
    }

    /// With every card that the plugin sees.
    pub fn open_all(backend: &'b Backend) -> Result<Self> {
        Self::start(backend, 1, false)
    }

    fn start(backend: &'b Backend, device_count: usize, hides_other_cards: bool) -> Result<Self> {
        worker::stage(format!("starting {}", backend.device));
        let first = backend.device.ordinal();
        if let DeviceKind::Cuda(_) = backend.device.kind {
            let present = cuda::cards_from(first)?.len();
            if present < device_count {
                return Err(too_few_devices(backend, device_count, present));
            }
        }
        let plugin = Plugin::load(&backend.path)?;
        let client = if backend.capabilities.is_gpu {
            let visible = Value::Integers((first as i64..).take(device_count).collect());
            let mut options = vec![("preallocate", Value::Flag(false)), ("memory_fraction", Value::Float(0.95))];
            options.extend(hides_other_cards.then_some(("visible_devices", visible)));
            Client::create(plugin, &options)?
        } else {
            // A plugin that is not XLA's CPU may refuse the option.
            Client::create(plugin, &[("cpu_device_count", Value::Integer(device_count as i64))])
                .or_else(|_| Client::create(plugin, &[]))?
        };
        let devices = client.devices()?;
        let kind = devices
            .first()
            .filter(|_| devices.len() >= device_count)
            .ok_or_else(|| too_few_devices(backend, device_count, devices.len()))?;
        let kind = kind.describe()?.kind;

        let mut default_flags = Vec::new();
        let (device, hardware) = if client.platform()? == "cpu" {
            let processor = Processor::detect();
            // The fast forms lose NaNs, which JAX does not allow either.
            default_flags.push(XlaFlag::new("xla_cpu_enable_fast_min_max", "false"));
            default_flags.extend(processor.has("avx512f").then(|| XlaFlag::new("xla_cpu_prefer_vector_width", "512")));
            (format!("cpu ({})", processor.name), processor.features.join(" "))
        } else {
            (format!("{} ({kind})", client.platform()?), kind)
        };
        default_flags.retain(|flag| !environment_flags().contains(&flag.name));
        let machine = Machine {
            plugin: backend.title.clone(),
            plugin_digest: backend.capabilities.digest.clone(),
            device,
            hardware,
        };
        Ok(Self { backend, client, machine, default_flags, registered: RefCell::default() })
    }

    /// Loads the kernels that a program calls, and hands them to the plugin.
    pub fn register(&self, prepared: &Prepared<'_>, kernels: &Kernels) -> Result<()> {
        let platform = self.backend.platform();
        let mut handlers = Vec::new();
        if !prepared.needs.is_empty() {
            worker::stage("loading kernels");
            handlers =
                kernels.load(&prepared.needs, platform).map_err(|error| error.in_source(&prepared.program.source))?;
        }
        if !prepared.program.outline.channels.is_empty() {
            handlers.extend(host_channels::handlers(platform)?);
        }
        let name = self.client.platform()?;
        let name = if name == "cpu" { "Host".to_owned() } else { name.to_uppercase() };
        handlers.retain(|handler| self.registered.borrow_mut().insert(handler.name.clone()));
        handlers
            .iter()
            .try_for_each(|handler| self.client.plugin().register_handler(&name, &handler.name, handler.function))
    }

    /// Compiles a program, or loads it from the cache or from its own file.
    pub fn build(&self, prepared: &Prepared<'_>, choices: &BuildOptions) -> Result<Built<'_>> {
        let program = prepared.program;
        let devices = self.client.devices()?;
        let ids = devices.iter().take(program.outline.grid.devices()).map(|device| Ok(device.describe()?.id.into()));
        let (ids, flags) = (ids.collect::<Result<Vec<i64>>>()?, [&self.default_flags[..], &choices.flags].concat());
        let encode = |uses_shardy| options::encode(program, uses_shardy, &ids, &flags);

        let (format, code, options) = match &prepared.input {
            Input::Code { format, bytes, uses_shardy } => (*format, bytes, encode(*uses_shardy)),
            Input::Compiled(_) if !choices.flags.is_empty() => {
                return Err(Error::usage("--xla-flag cannot change a stored executable")
                    .with_help("give it to `xlatool compile`"));
            }
            Input::Compiled(stored) => {
                let loaded =
                    self.machine.accept(&stored.header.made_for).and_then(|()| self.load(stored, &encode(false)));
                return loaded.map_err(|error| error.in_source(&program.source));
            }
        };
        // Whoever asks for a dump needs the compiler to run.
        let dumps =
            flags.iter().any(|flag| flag.name.starts_with("xla_dump")) || environment_flags().contains("xla_dump");
        let cache = if choices.no_cache || dumps { None } else { Some(Cache::open()?) };
        let key = Key::of(&[
            env!("CARGO_PKG_VERSION").as_bytes(),
            code,
            &options,
            &[program.outline.grid.is_per_partition.into()],
            environment_flags().as_bytes(),
            self.machine.plugin_digest.as_bytes(),
            self.machine.hardware.as_bytes(),
            self.client.platform_version()?.as_bytes(),
        ]);
        if let Some(built) = cache.as_ref().and_then(|cache| self.load(&cache.get(&key)?, &options).ok()) {
            return Ok(built);
        }

        worker::stage(format!("compiling {} for {}", program.outline.name, self.backend.device));
        let executable = self
            .client
            .compile(format, code, &options)
            .map_err(|error| refusal::explain(&error, code, &program.source))?;
        let interface = match executable.optimized_program() {
            Err(_) if program.outline.grid.devices() == 1 && !self.backend.capabilities.schema.is_xla() => {
                Interface::plain(&program.outline)
            }
            optimized => Interface::read(optimized?, &program.outline)?,
        };
        let built = Built { executable, interface, loaded_from: None };
        if let Some(cache) = cache {
            cache.offer(&key, self.store(&built, prepared).as_ref());
        }
        Ok(built)
    }

    fn load(&self, stored: &Stored, options: &[u8]) -> Result<Built<'_>> {
        worker::stage("loading the executable");
        Ok(Built {
            executable: self.client.load(&stored.executable, options)?,
            interface: stored.header.interface.clone(),
            loaded_from: Some(stored.executable.clone()),
        })
    }

    pub fn store(&self, built: &Built<'_>, prepared: &Prepared<'_>) -> Result<Stored> {
        let header = Header {
            made_for: self.machine.clone(),
            outline: prepared.program.outline.clone(),
            interface: built.interface.clone(),
            needs: prepared.needs.clone(),
            fills: Vec::new(),
        };
        Ok(Stored { header, executable: built.loaded_from.clone().map_or_else(|| built.executable.serialize(), Ok)? })
    }
}

/// `XLA_FLAGS`, which may also name a file of flags.
fn environment_flags() -> String {
    let value = std::env::var("XLA_FLAGS").unwrap_or_default();
    std::fs::read_to_string(value.trim()).unwrap_or(value)
}

fn too_few_devices(backend: &Backend, needed: usize, present: usize) -> Error {
    Error::environment(format!(
        "the program spans {needed} devices, and from {} on there are {present}",
        backend.device
    ))
    .with_help("--device cpu gives any number; --replicas and --partitions override the module")
}

//! XLA's CUDA plugin as a [`Backend`] that compiles for cards which are not here, and runs nothing.

use std::cell::OnceCell;

use super::compiled::{Compiled, DescribedDevices};
use super::{PjrtBackend, Plugin, backend};
use crate::backends::cluster::Deployment;
use crate::backends::contract::*;
use crate::backends::device::Device;
use crate::backends::interface::Interface;
use crate::backends::options::{CompileOptions, XlaFlag};
use crate::backends::profile::Profile;
use crate::backends::signature::ProgramSignature;
use crate::backends::target::cards::CardModel;
use crate::backends::target::gpu::{CUDNN_ATTENTION, GpuTarget, Topology};
use crate::backends::{Kernel, Start};
use crate::components::{self, Component};
use crate::hlo::Module;
use crate::support::error::{Error, Result};

pub struct DevicelessBackend {
    plugin: PjrtBackend,
    description: Description,
    target: GpuTarget,
    topology: Topology,
    devices: OnceCell<DescribedDevices>,
}

impl DevicelessBackend {
    /// `device` names the plugin.
    pub fn find(device: &Device, target: &GpuTarget, topology: Topology) -> Result<Self> {
        if device.plugin.is_none()
            && components::find_any(&[Component::Cuda13, Component::Cuda12])?.is_none()
        {
            let message = "compiling for a card needs XLA's CUDA plugin, though no card or driver";
            return Err(Error::environment(message).with_help(Component::Cuda13.how_to_get()));
        }
        let plugin = PjrtBackend::find(device, &Deployment::Here)?;
        let description = Description {
            device: target.title().to_owned(),
            ..plugin.describe().clone()
        };
        Ok(Self {
            plugin,
            description,
            target: target.clone(),
            topology,
            devices: OnceCell::new(),
        })
    }

    /// They come first, so that the user's override them.
    fn flags(&self, job: &Job) -> Vec<XlaFlag> {
        // cuDNN asks the driver before it builds attention, so it is not asked to build that.
        let cudnn_mode = match memchr::memmem::find(&job.code, CUDNN_ATTENTION.as_bytes()) {
            Some(_) => "CUDNN_DEVICELESS_COMPILATION_DISABLED",
            None => "CUDNN_DEVICELESS_COMPILATION_AUTO",
        };
        let mut flags = vec![
            XlaFlag::new("xla_gpu_cudnn_deviceless_compilation_mode", cudnn_mode),
            XlaFlag::new("xla_gpu_shard_autotuning", "false"),
            // CUB asks the driver how much memory a long sort needs.
            XlaFlag::new("xla_gpu_enable_cub_radix_sort", "false"),
        ];
        if let Some(results) = &self.target.autotuning {
            flags.push(XlaFlag::new(
                "xla_gpu_load_autotune_results_from",
                &results.to_string_lossy(),
            ));
        }
        flags.retain(|flag| self.description.schema.option(&flag.name).is_some());
        flags
    }
}

fn runs_nothing() -> Error {
    Error::usage("a --target only compiles").with_help("run the executable with --device cuda:0")
}

impl Backend for DevicelessBackend {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn start(&self, needs: &Start) -> Result<Machine> {
        let devices = needs.devices;
        let Topology { hosts, cards } = self.topology;
        if devices > hosts * cards {
            let message = format!(
                "the program spans {devices} devices, and {} has {}",
                self.topology,
                hosts * cards
            );
            return Err(Error::usage(message)
                .with_help(format!("use --topology {}", Topology::holding(devices))));
        }
        backend::announce_mosaic_runtime(&self.plugin.path);
        let joined = self
            .topology
            .hosts_per_domain(CardModel::of_hardware(self.target.title()));
        let options = [
            ("target_config", Property::Text(self.target.config.clone())),
            (
                "topology",
                Property::Text(format!("{}x{joined}x{cards}", hosts / joined)),
            ),
        ];
        let described =
            DescribedDevices::new(Plugin::load(&self.plugin.path)?, &options).map_err(|error| {
                error.context(format!(
                    "the plugin does not take {} as a target",
                    self.target.title()
                ))
            })?;
        self.devices.get_or_init(|| described);
        let tuned = self
            .target
            .autotuning
            .as_ref()
            .and_then(|path| std::fs::read(path).ok());
        Ok(Machine {
            plugin: self.description.title.clone(),
            plugin_digest: self.description.digest.clone(),
            device: format!("cuda ({})", self.target.title()),
            hardware: String::new(),
            compute_capability: self.target.compute_capability(),
            // All else that shapes the code, for the cache's key.
            runtime: format!(
                "{} {} {}",
                self.target.config,
                self.topology,
                blake3::hash(&tuned.unwrap_or_default())
            ),
        })
    }

    fn register(&self, target: &str, kernel: &Kernel) -> Result<()> {
        backend::register_with_cuda(&self.plugin.path, target, kernel.handler()?)
    }

    fn compile(&self, job: &Job, signature: &ProgramSignature) -> Result<Box<dyn Executable>> {
        let devices = self.devices.get().ok_or_else(runs_nothing)?;
        let mut options = job.options.clone();
        options.flags.splice(..0, self.flags(job));
        let ids: Vec<i64> = (0..options.grid.devices() as i64).collect();
        let compiled = devices.compile(job.format, &job.code, &options.encode(&ids))?;
        let interface = Interface::read(compiled.optimized_program()?, signature)?;
        Ok(Box::new(Unloaded {
            compiled,
            interface,
        }))
    }

    fn load(
        &self,
        _: &[u8],
        _: &CompileOptions,
        _: &ProgramSignature,
        _: &Interface,
    ) -> Result<Box<dyn Executable>> {
        Err(runs_nothing())
    }
}

struct Unloaded {
    compiled: Compiled,
    interface: Interface,
}

impl Executable for Unloaded {
    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn serialize(&self) -> Result<Vec<u8>> {
        self.compiled.serialize()
    }

    fn optimized_module(&self) -> Result<Module> {
        self.compiled.optimized_module()
    }

    /// XLA estimates costs only with a device.
    fn costs(&self) -> Result<Properties> {
        Ok(Properties::new())
    }

    fn memory_use(&self) -> Result<MemoryUse> {
        self.compiled.memory_use()
    }

    fn supply(&mut self, _: Vec<Argument>, _: bool, _: &mut Traffic) -> Result<Vec<Residency>> {
        Err(runs_nothing())
    }

    fn execute(&mut self, _: usize) -> Result<Vec<f64>> {
        Err(runs_nothing())
    }

    fn profile(&mut self, _: usize, _: &dyn Fn()) -> Result<Profile> {
        Err(runs_nothing())
    }

    fn take_results(&mut self) -> Result<Vec<Argument>> {
        Err(runs_nothing())
    }
}

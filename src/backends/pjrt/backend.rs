//! A PJRT plugin as a [`Backend`].

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use super::capabilities::Capabilities;
use super::running::Running;
use super::{Client, DeviceDescription, PjrtDevice, Plugin};
use crate::backends::cluster::{Deployment, LocalDevices, Node};
use crate::backends::contract::{
    Backend, Compiler, Description, Executable, Job, Kernel, Machine, Property, Start,
};
use crate::backends::cuda;
use crate::backends::device::{Device, DeviceKind};
use crate::backends::ffi_handler::FfiHandler;
use crate::backends::host::Processor;
use crate::backends::interface::Interface;
use crate::backends::jaxlib;
use crate::backends::options::CompileOptions;
use crate::backends::signature::ProgramSignature;
use crate::components::{self, Component, Jaxlib, Release};
use crate::python::Process;
use crate::support::error::{Error, Result};
use crate::worker;

pub struct PjrtBackend {
    device: Device,
    pub path: PathBuf,
    pub pjrt_version: [i32; 2],
    description: Description,
    /// Never freed: the worker's end does that much faster than the plugin would.
    started: OnceCell<(&'static Client, LocalDevices)>,
    /// What serves the coordination service, in a cluster.
    jaxlib: Option<Jaxlib>,
}

impl PjrtBackend {
    /// Installs the CPU plugin if it is missing.
    pub fn find(device: &Device, deployment: &Deployment) -> Result<Self> {
        let (path, version) = locate(device)?;
        let Capabilities {
            digest,
            pjrt_version,
            stablehlo_version,
            is_gpu,
            schema,
        } = Capabilities::of(&path)?;
        if device.kind != DeviceKind::PjrtCpu && !is_gpu {
            return Err(Error::usage(format!(
                "{} is not a GPU plugin, so it has no {device}",
                path.display()
            ))
            .with_help("leave --device out"));
        }
        let [major, minor] = pjrt_version;
        let version = version
            .map(|version| format!(" {version}"))
            .unwrap_or_default();
        let title = format!(
            "{}{version} (PJRT {major}.{minor})",
            path.file_stem().unwrap_or_default().display()
        );
        let compiler = Compiler::Pjrt;
        let description = Description {
            device: device.to_string(),
            title,
            digest,
            compiler,
            library: Some(path.clone()),
            is_gpu,
            takes_optimized: schema.is_xla(),
            is_default: false,
            jaxlib_kernels: None,
            deployment: deployment.clone(),
            stablehlo_version,
            schema,
        };
        let is_one_of_many = matches!(deployment, Deployment::Cluster(_));
        let jaxlib = is_one_of_many
            .then(|| Jaxlib::locate(&Release::Active, false))
            .transpose()?;
        Ok(Self {
            device: device.clone(),
            path,
            pjrt_version,
            description,
            started: OnceCell::new(),
            jaxlib,
        })
    }

    /// The platform's name and version, and every device that the plugin sees.
    pub fn survey(&self) -> Result<(String, String, Vec<DeviceDescription>)> {
        let client = self.connect(LocalDevices::All, 1, false)?;
        let devices = client
            .devices()?
            .into_iter()
            .map(PjrtDevice::describe)
            .collect::<Result<_>>()?;
        Ok((client.platform()?, client.platform_version()?, devices))
    }

    fn connect(
        &self,
        local_devices: LocalDevices,
        devices: usize,
        hides_other_cards: bool,
    ) -> Result<Client> {
        worker::stage(format!("starting {}", self.device));
        let first = match self.device.cuda_ordinal() {
            Some(named) => local_devices.first_card(named, devices)?,
            None => self.device.ordinal(),
        };
        let plugin = Plugin::load(&self.path)?;
        if !self.description.is_gpu {
            // A plugin that is not XLA's CPU may refuse the option.
            let counted = Client::create(
                plugin,
                &[("cpu_device_count", Property::Integer(devices as i64))],
                None,
            );
            return counted.or_else(|_| Client::create(plugin, &[], None));
        }
        let mut options = local_devices.gpu_options(first, devices);
        options.retain(|&(name, _)| hides_other_cards || name != "visible_devices");
        Client::create(plugin, &options, local_devices.node())
    }

    fn started(&self) -> Result<(&'static Client, LocalDevices)> {
        self.started
            .get()
            .copied()
            .ok_or_else(|| Error::environment(format!("{} has not started", self.device)))
    }

    fn client(&self) -> Result<&'static Client> {
        Ok(self.started()?.0)
    }

    fn encode(&self, options: &CompileOptions) -> Result<Vec<u8>> {
        let ids: Vec<i64> = self
            .client()?
            .device_ids()?
            .into_iter()
            .cycle()
            .take(options.grid.devices())
            .collect();
        Ok(options.encode(&ids))
    }

    fn too_few_devices(&self, needed: usize, present: usize) -> Error {
        Error::environment(format!(
            "the program spans {needed} devices, and from {} on there are {present}",
            self.device
        ))
        .with_help("--device cpu gives any number; --replicas and --partitions override the module")
    }
}

impl Backend for PjrtBackend {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn start(&self, needs: &Start) -> Result<Machine> {
        let device_count = needs.devices;
        announce_mosaic_runtime(&self.path);
        // In the worker, so that it can end one that waits for a node which has failed.
        let python = || {
            let jaxlib = self
                .jaxlib
                .as_ref()
                .ok_or_else(|| Error::environment("processes can meet only through jaxlib"))?;
            jaxlib::start_python(jaxlib, Process::Worker, &Default::default())
        };
        let local_devices =
            LocalDevices::take(&self.description.deployment, device_count, &python)?;
        let client: &Client =
            Box::leak(Box::new(self.connect(local_devices, device_count, true)?));
        self.started.get_or_init(|| (client, local_devices));
        let devices = client.devices()?;
        if devices.len() < local_devices.range(device_count).len() {
            return Err(self.too_few_devices(device_count, devices.len()));
        }
        let capability = devices[0]
            .describe()?
            .attributes
            .remove("compute_capability");
        let (device, hardware) = match client.platform()? {
            platform if platform == "cpu" => Processor::detect().as_device(),
            platform => devices[0]
                .describe()
                .map(|card| (format!("{platform} ({})", card.kind), card.kind))?,
        };
        Ok(Machine {
            plugin: self.description.title.clone(),
            plugin_digest: self.description.digest.clone(),
            device,
            hardware,
            compute_capability: match capability {
                Some(Property::Text(text)) => text.trim_end_matches(char::is_alphabetic).to_owned(),
                _ => String::new(),
            },
            runtime: client.platform_version()?,
        })
    }

    fn node(&self) -> Option<&Node> {
        self.started.get()?.1.node()
    }

    fn register(&self, target: &str, kernel: &Kernel) -> Result<()> {
        let client = self.client()?;
        let platform = client.platform()?;
        let platform = if platform == "cpu" {
            "Host".to_owned()
        } else {
            platform.to_uppercase()
        };
        client
            .plugin()
            .register_handler(&platform, target, kernel.handler()?)
    }

    fn compile(&self, job: &Job, signature: &ProgramSignature) -> Result<Box<dyn Executable>> {
        let client = self.client()?;
        let executable = client.compile(job.format, &job.code, &self.encode(&job.options)?)?;
        let interface = match executable.compiled.optimized_program() {
            Err(_) if signature.grid.devices() == 1 && !self.description.schema.is_xla() => {
                Interface::plain(signature)
            }
            optimized => Interface::read(optimized?, signature)?,
        };
        Ok(Box::new(Running::new(
            self.started()?,
            &self.device,
            executable,
            signature.clone(),
            interface,
        )))
    }

    fn load(
        &self,
        code: &[u8],
        options: &CompileOptions,
        signature: &ProgramSignature,
        interface: &Interface,
    ) -> Result<Box<dyn Executable>> {
        let client = self.client()?;
        let executable = client.load(code, &self.encode(options)?)?;
        Ok(Box::new(Running::new(
            self.started()?,
            &self.device,
            executable,
            signature.clone(),
            interface.clone(),
        )))
    }
}

/// The plugin's file, and its package's version where that is known.
fn locate(device: &Device) -> Result<(PathBuf, Option<String>)> {
    if let Some(path) = &device.plugin {
        return Ok((path.clone(), None));
    }
    let found = match device.kind {
        DeviceKind::Cuda(ordinal) => {
            match components::find_any(&[Component::Cuda13, Component::Cuda12])? {
                Some(found) => found,
                None => {
                    let card = worker::isolate(None, || cuda::card(ordinal))?;
                    let message = format!(
                        "{device} is a {}, but XLA's CUDA plugin is not installed",
                        card.name
                    );
                    return Err(
                        Error::environment(message).with_help(Component::Cuda13.how_to_get())
                    );
                }
            }
        }
        DeviceKind::Rocm(_) => components::locate(Component::Rocm)?,
        _ => components::locate(Component::PjrtCpu)?,
    };
    Ok((found.path, found.version))
}

/// Pallas's Mosaic kernels link against a library beside the plugin's package, which `import jax`
/// would name.
pub(in crate::backends) fn announce_mosaic_runtime(plugin: &Path) {
    const VARIABLE: &str = "MOSAIC_GPU_RUNTIME_LIB_PATH";
    let Some(packages) = plugin.ancestors().nth(3) else {
        return;
    };
    let places = ["jax_cuda13_plugin", "jax_cuda12_plugin"]
        .map(|name| packages.join(name).join("libmosaic_gpu_runtime.so"));
    if let Some(library) = places.iter().find(|place| place.is_file()) {
        worker::set_default_variable(VARIABLE, library);
    }
}

/// Registers a handler with a CUDA plugin that another client has loaded.
pub(in crate::backends) fn register_with_cuda(
    plugin: &Path,
    target: &str,
    handler: FfiHandler,
) -> Result<()> {
    Plugin::load(plugin)?.register_handler("CUDA", target, handler)
}

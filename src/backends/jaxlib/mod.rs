//! jaxlib's own client as a [`Backend`], in any release.
//!
//! `client.py` drives it, and `releases.py` has all that differs between releases.

mod running;
mod stub;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::cluster::{Deployment, LocalDevices, Node};
use super::contract::{
    Backend, CodeFormat, Compiler, Description, Executable, Job, Kernel, Machine, Start,
};
use super::device::Device;
use super::host::Processor;
use super::interface::Interface;
use super::options::CompileOptions;
use super::pjrt;
use super::schema::PluginSchema;
use super::signature::ProgramSignature;
use crate::components::{Jaxlib, Release};
use crate::python::{Blob, Interpreter, Process, Setup};
use crate::stablehlo::Version;
use crate::support::error::{Error, Fault, Result};
use crate::support::{files, memo};
use crate::worker;
use running::Running;

pub struct JaxlibBackend {
    jaxlib: Jaxlib,
    card: Option<usize>,
    description: Description,
    started: OnceCell<Started>,
}

struct Started {
    python: &'static Interpreter,
    local_devices: LocalDevices,
    /// Of all nodes' devices, in the order in which programs take them.
    device_ids: Vec<i64>,
}

/// What is found out about a build of jaxlib once.
#[derive(Serialize, Deserialize)]
struct JaxlibFeatures {
    digest: String,
    stablehlo_version: Version,
    takes_optimized: bool,
    kernels: BTreeMap<String, String>,
    schema: PluginSchema,
}

impl JaxlibBackend {
    /// Installs the release if it is missing.
    pub fn find(
        device: &Device,
        card: Option<usize>,
        release: &Release,
        deployment: &Deployment,
    ) -> Result<Self> {
        let jaxlib = Jaxlib::locate(release, card.is_some())?;
        if card.is_some() && jaxlib.cuda_plugin.is_none() {
            let Jaxlib {
                version, python, ..
            } = &jaxlib;
            return Err(Error::environment(format!(
                "jaxlib {version} of {} has no CUDA plugin",
                python.executable.display()
            ))
            .with_help(format!(
                "install jax[cuda13] there, or let jax:cuda@{version} install one"
            )));
        }
        let JaxlibFeatures {
            digest,
            stablehlo_version,
            takes_optimized,
            kernels,
            schema,
        } = JaxlibFeatures::of(&jaxlib)?;
        let description = Description {
            device: device.to_string(),
            title: format!("jaxlib {}", jaxlib.version),
            digest,
            compiler: Compiler::Jaxlib,
            library: card
                .and(jaxlib.cuda_plugin.clone())
                .or(Some(jaxlib.library.clone())),
            is_gpu: card.is_some(),
            takes_optimized,
            is_default: *device == Device::CPU,
            jaxlib_kernels: card.is_none().then_some(kernels),
            deployment: deployment.clone(),
            stablehlo_version: Some(stablehlo_version),
            schema,
        };
        Ok(Self {
            jaxlib,
            card,
            description,
            started: OnceCell::new(),
        })
    }

    fn started(&self) -> Result<&Started> {
        self.started.get().ok_or_else(|| {
            Error::environment(format!("{} has not started", self.description.device))
        })
    }

    /// Calls one of the two functions of `client.py` that compile.
    fn compile_with(
        &self,
        function: &str,
        job: &Job,
        optimized: Option<&[u8]>,
        signature: &ProgramSignature,
    ) -> Result<Box<dyn Executable>> {
        let Started {
            python,
            local_devices,
            device_ids,
        } = self.started()?;
        let devices = signature.grid.devices();
        let options = job.options.encode(&device_ids[..devices]);
        let request = json!({"devices": devices, "is_hlo": job.format == CodeFormat::Hlo});
        let blobs = [&job.code[..], &options].into_iter().chain(optimized);
        let blobs = Vec::from_iter(blobs.map(Blob::Bytes));
        let handle = python.call(&format!("xlatool_client.{function}"), request, &blobs)?;
        Ok(Box::new(Running::compiled(
            python,
            handle,
            *local_devices,
            signature,
        )?))
    }

    /// `None` on the CPU.
    fn plugin(&self) -> Option<&Path> {
        self.card.and(self.jaxlib.cuda_plugin.as_deref())
    }
}

impl JaxlibFeatures {
    fn of(jaxlib: &Jaxlib) -> Result<Self> {
        let path = &jaxlib.library;
        let file = path
            .metadata()
            .map_err(|error| files::cannot_read(path, &error))?;
        let identity = format!(
            "{:?}",
            (file.dev(), file.ino(), file.size(), file.modified().ok())
        );
        let probe = || {
            worker::stage(format!("examining jaxlib {}", jaxlib.version));
            let python = start_python(jaxlib, Process::Separate, &BTreeSet::new())?;
            let abilities = python.call("xlatool_client.abilities", json!({}), &[]);
            let (stablehlo_version, takes_optimized, kernels) =
                abilities.map_err(|error| undrivable(jaxlib, error))?;
            let image = std::fs::read(path).map_err(|error| files::cannot_read(path, &error))?;
            let digest = blake3::hash(&image).to_hex()[..32].to_owned();
            Ok(Self {
                digest,
                stablehlo_version,
                takes_optimized,
                kernels,
                schema: PluginSchema::find_in(&image),
            })
        };
        memo::remembered("jaxlib-3", &identity, || worker::isolate(None, probe))
    }
}

/// The worker's Python, with jaxlib and these of its kernel modules imported.
pub(super) fn start_python(
    jaxlib: &Jaxlib,
    process: Process,
    modules: &BTreeSet<String>,
) -> Result<&'static Interpreter> {
    let setup = Setup::default()
        .define("xlatool_imports", include_str!("imports.py"))
        .call(
            "xlatool_imports.import_jaxlib",
            json!({
                "version": jaxlib.version,
                "library": jaxlib.library.to_string_lossy(),
                "runs_users_code": process != Process::Separate,
            }),
        )
        .define("xlatool_releases", include_str!("releases.py"))
        .define("xlatool_client", include_str!("client.py"))
        .call("xlatool_client.import_kernels", json!({"modules": modules}));
    Interpreter::start(&jaxlib.python, process, &setup).map_err(|error| match error.help() {
        Some(_) => error,
        None => undrivable(jaxlib, error)
            .with_help("check that it imports in its Python, or name another release"),
    })
}

/// The `HloModuleProto` that the active jaxlib makes of StableHLO text, as it does before compiling.
pub fn hlo_from_jaxlib(stablehlo: &str) -> Result<Vec<u8>> {
    let jaxlib = Jaxlib::locate(&Release::Active, false)?;
    let convert = || {
        let python = start_python(&jaxlib, Process::Separate, &BTreeSet::new())?;
        let blobs = [Blob::Bytes(stablehlo.as_bytes())];
        python
            .call_for_bytes("xlatool_releases.to_hlo", json!({}), &blobs)
            .map(serde_bytes::ByteBuf::from)
    };
    worker::isolate(None, convert).map(serde_bytes::ByteBuf::into_vec)
}

/// A process of its own starts sooner, since its imports are done already.
fn process_for(needs: &Start) -> Process {
    /// Copying this much takes as long as the imports, and doubles what is worth saving.
    const LARGE_BYTES: u64 = 256 << 20;
    if needs.has_handlers {
        Process::Worker
    } else if needs.argument_bytes >= LARGE_BYTES {
        Process::WorkerIfPossible
    } else {
        Process::Separate
    }
}

fn undrivable(jaxlib: &Jaxlib, error: Error) -> Error {
    error
        .context(format!("cannot drive jaxlib {}", jaxlib.version))
        .with_fault(Fault::Environment)
}

impl Backend for JaxlibBackend {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn start(&self, needs: &Start) -> Result<Machine> {
        let devices = needs.devices;
        worker::stage(format!("starting {}", self.description.device));
        self.plugin()
            .inspect(|plugin| pjrt::announce_mosaic_runtime(plugin));
        let python = || start_python(&self.jaxlib, process_for(needs), &needs.jaxlib_modules);
        let local_devices = LocalDevices::take(&self.description.deployment, devices, &python)?;
        let python = python()?;
        let started = match self.card {
            None => python.call(
                "xlatool_client.start_cpu",
                json!({"devices": local_devices.range(devices).len()}),
                &[],
            ),
            Some(card) => {
                let options =
                    local_devices.gpu_options(local_devices.first_card(card, devices)?, devices);
                let options: Map<String, Value> = options
                    .into_iter()
                    .map(|(name, value)| (name.to_owned(), json!(value)))
                    .collect();
                python.call(
                    "xlatool_client.start_cuda",
                    json!({"plugin": self.plugin(), "options": options}),
                    &[],
                )
            }
        };
        let (device_ids, kind, runtime): (Vec<i64>, String, String) =
            started.map_err(|error| undrivable(&self.jaxlib, error))?;
        self.started.get_or_init(|| Started {
            python,
            local_devices,
            device_ids,
        });
        let (device, hardware) = match self.card {
            None => Processor::detect().as_device(),
            Some(_) => (format!("cuda ({kind})"), kind),
        };
        let Description { title, digest, .. } = &self.description;
        Ok(Machine {
            plugin: title.clone(),
            plugin_digest: digest.clone(),
            device,
            hardware,
            compute_capability: String::new(),
            runtime,
        })
    }

    fn node(&self) -> Option<&Node> {
        self.started.get()?.local_devices.node()
    }

    fn register(&self, target: &str, kernel: &Kernel) -> Result<()> {
        let python = self.started()?.python;
        let (function, request) = match (kernel, self.plugin()) {
            (_, Some(plugin)) => {
                python.check_is_in_worker()?;
                return pjrt::register_with_cuda(plugin, target, kernel.handler()?);
            }
            (Kernel::Handler(handler), None) => {
                python.check_is_in_worker()?;
                let address = handler.address().expose_provenance();
                (
                    "register_handler",
                    json!({"target": target, "address": address}),
                )
            }
            (Kernel::OfJaxlib(module), None) => {
                ("register_own", json!({"target": target, "module": module}))
            }
            (Kernel::Stub { fails }, None) => {
                ("register_stub", json!({"target": target, "fails": fails}))
            }
        };
        python
            .call(&format!("xlatool_client.{function}"), request, &[])
            .map_err(|error| error.with_fault(Fault::Environment))
    }

    fn compile(&self, job: &Job, signature: &ProgramSignature) -> Result<Box<dyn Executable>> {
        match job.options.skips_passes {
            true => self.compile_in_place_of(job, &job.code, signature),
            false => self.compile_with("compile_code", job, None, signature),
        }
    }

    fn compile_in_place_of(
        &self,
        job: &Job,
        optimized: &[u8],
        signature: &ProgramSignature,
    ) -> Result<Box<dyn Executable>> {
        let job = match job.options.skips_passes {
            true => &stub::of(job)?,
            false => job,
        };
        self.compile_with("compile_in_place_of", job, Some(optimized), signature)
    }

    fn load(
        &self,
        code: &[u8],
        options: &CompileOptions,
        signature: &ProgramSignature,
        interface: &Interface,
    ) -> Result<Box<dyn Executable>> {
        let Started {
            python,
            local_devices,
            device_ids,
        } = self.started()?;
        let devices = signature.grid.devices();
        let options = options.encode(&device_ids[..devices]);
        let blobs = [Blob::Bytes(code), Blob::Bytes(&options)];
        let handle = python.call("xlatool_client.load", json!({"devices": devices}), &blobs)?;
        Ok(Box::new(Running::new(
            python,
            handle,
            *local_devices,
            signature,
            interface.clone(),
        )))
    }
}

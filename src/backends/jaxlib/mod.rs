//! jaxlib's own client as a [`Backend`], in any release.
//!
//! `client.py` drives it, and `python/releases.py` has all that differs between releases.

mod running;
mod stub;

use std::cell::OnceCell;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::cluster::{Node, Reach, Share};
use super::contract::{Backend, CodeFormat, Compiler, Description, Executable, Job, Machine};
use super::device::Device;
use super::ffi_handler::FfiHandler;
use super::host::Processor;
use super::interface::Interface;
use super::options::CompileOptions;
use super::outline::Outline;
use super::pjrt;
use super::python::{Blob, Interpreter};
use super::schema::PluginSchema;
use crate::components::{Jaxlib, Release};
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
    share: Share,
    /// Of all nodes' devices, in the order in which programs take them.
    device_ids: Vec<i64>,
}

/// What is found out about a build of jaxlib once.
#[derive(Serialize, Deserialize)]
struct Abilities {
    digest: String,
    stablehlo_version: Version,
    takes_optimized: bool,
    schema: PluginSchema,
}

impl JaxlibBackend {
    /// Installs the release if it is missing.
    pub fn find(
        device: &Device,
        card: Option<usize>,
        release: &Release,
        reach: &Reach,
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
        let Abilities {
            digest,
            stablehlo_version,
            takes_optimized,
            schema,
        } = Abilities::of(&jaxlib)?;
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
            reach: reach.clone(),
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

    /// `None` on the CPU.
    fn plugin(&self) -> Option<&Path> {
        self.card.and(self.jaxlib.cuda_plugin.as_deref())
    }
}

impl Abilities {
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
            let abilities = client(jaxlib)?.call("xlatool_client.abilities", json!({}), &[]);
            let (stablehlo_version, takes_optimized) =
                abilities.map_err(|error| undrivable(jaxlib, error))?;
            let image = std::fs::read(path).map_err(|error| files::cannot_read(path, &error))?;
            let digest = blake3::hash(&image).to_hex()[..32].to_owned();
            Ok(Self {
                digest,
                stablehlo_version,
                takes_optimized,
                schema: PluginSchema::find_in(&image),
            })
        };
        memo::remembered("jaxlib-2", &identity, || worker::isolate(None, probe))
    }
}

fn client(jaxlib: &Jaxlib) -> Result<&'static Interpreter> {
    let python = Interpreter::with_jaxlib(jaxlib)?;
    python
        .define("xlatool_client", include_str!("client.py"))
        .map_err(|error| undrivable(jaxlib, error))?;
    Ok(python)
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

    fn start(&self, devices: usize) -> Result<Machine> {
        worker::stage(format!("starting {}", self.description.device));
        self.plugin()
            .inspect(|plugin| pjrt::announce_mosaic_runtime(plugin));
        let share = Share::take(&self.description.reach, devices, Some(&self.jaxlib))?;
        let python = client(&self.jaxlib)?;
        let started = match self.card {
            None => python.call(
                "xlatool_client.start_cpu",
                json!({"devices": share.range(devices).len()}),
                &[],
            ),
            Some(card) => {
                let options = share.gpu_options(share.first_card(card, devices)?, devices);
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
            share,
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
        self.started.get()?.share.node()
    }

    fn register(&self, target: &str, handler: FfiHandler) -> Result<()> {
        if let Some(plugin) = self.plugin() {
            return pjrt::register_with_cuda(plugin, target, handler);
        }
        let request = json!({"target": target, "address": handler.address().expose_provenance()});
        self.started()?
            .python
            .call("xlatool_client.register", request, &[])
            .map_err(|error| error.with_fault(Fault::Environment))
    }

    fn compile(&self, job: &Job, outline: &Outline) -> Result<Box<dyn Executable>> {
        let Started {
            python,
            share,
            device_ids,
        } = self.started()?;
        let devices = outline.grid.devices();
        let handle = if job.options.skips_passes {
            let stub = stub::of(job)?;
            let options = stub.options.encode(&device_ids[..devices]);
            let blobs = [&stub.code, &options, &job.code].map(|bytes| Blob::Copied(bytes));
            python.call(
                "xlatool_client.compile_in_place_of",
                json!({"devices": devices}),
                &blobs,
            )?
        } else {
            let options = job.options.encode(&device_ids[..devices]);
            let request = json!({"devices": devices, "is_hlo": job.format == CodeFormat::Hlo});
            python.call(
                "xlatool_client.compile_code",
                request,
                &[Blob::Copied(&job.code), Blob::Copied(&options)],
            )?
        };
        Ok(Box::new(Running::compiled(
            python, handle, *share, outline,
        )?))
    }

    fn load(
        &self,
        code: &[u8],
        options: &CompileOptions,
        outline: &Outline,
        interface: &Interface,
    ) -> Result<Box<dyn Executable>> {
        let Started {
            python,
            share,
            device_ids,
        } = self.started()?;
        let devices = outline.grid.devices();
        let options = options.encode(&device_ids[..devices]);
        let blobs = [Blob::Copied(code), Blob::Copied(&options)];
        let handle = python.call("xlatool_client.load", json!({"devices": devices}), &blobs)?;
        Ok(Box::new(Running::new(
            python,
            handle,
            *share,
            outline,
            interface.clone(),
        )))
    }
}

//! Finds the plugins and libraries that load at run time, and installs them.
//!
//! Search order: environment variables, the active Python environment, the cache.
//! Invariant: a component's folder in the cache is whole and verified, or absent.

mod download;
mod install;
mod jaxlib;
mod jaxlib_cache;
mod pins;
mod unpack;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::python::sites;
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::support::settings;
pub use install::install;
pub use jaxlib::{Jaxlib, Release, release_numbers};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Component {
    /// OpenXLA's standalone CPU plugin, for --device pjrt:cpu.
    #[serde(rename = "pjrt-cpu")]
    PjrtCpu,
    /// XLA's plugin for NVIDIA cards, with the CUDA 12 libraries.
    Cuda12,
    /// XLA's plugin for NVIDIA cards, with the CUDA 13 libraries (driver 580 or later).
    Cuda13,
    /// XLA's plugin for AMD cards, which needs ROCm 7 on the machine.
    Rocm,
    /// IREE's compiler library, which also holds MLIR and StableHLO.
    Mlir,
    /// IREE's runtime.
    Iree,
}

struct Facts {
    name: &'static str,
    title: &'static str,
    package: &'static str,
    /// The file to load, inside the package's wheel.
    file: &'static str,
    variable: &'static str,
}

impl Component {
    pub const ALL: [Self; 6] = [
        Self::PjrtCpu,
        Self::Cuda12,
        Self::Cuda13,
        Self::Rocm,
        Self::Mlir,
        Self::Iree,
    ];

    fn facts(self) -> Facts {
        let facts = |name, title, package, file, variable| Facts {
            name,
            title,
            package,
            file,
            variable,
        };
        match self {
            Self::PjrtCpu => facts(
                "pjrt-cpu",
                "XLA's standalone CPU plugin",
                "xla-cpu-pjrt",
                "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so",
                "XLATOOL_CPU_PLUGIN",
            ),
            Self::Cuda12 => facts(
                "cuda12",
                "XLA's CUDA 12 plugin",
                "jax-cuda12-pjrt",
                "jax_plugins/xla_cuda12/xla_cuda_plugin.so",
                "XLATOOL_CUDA_PLUGIN",
            ),
            Self::Cuda13 => facts(
                "cuda13",
                "XLA's CUDA 13 plugin",
                "jax-cuda13-pjrt",
                "jax_plugins/xla_cuda13/xla_cuda_plugin.so",
                "XLATOOL_CUDA_PLUGIN",
            ),
            Self::Rocm => facts(
                "rocm",
                "XLA's ROCm plugin",
                "jax-rocm7-pjrt",
                "jax_plugins/xla_rocm7/xla_rocm_plugin.so",
                "XLATOOL_ROCM_PLUGIN",
            ),
            Self::Mlir => facts(
                "mlir",
                "IREE's compiler library",
                "iree-base-compiler",
                "iree/compiler/_mlir_libs/libIREECompiler.so",
                "XLATOOL_IREE_COMPILER",
            ),
            Self::Iree => facts(
                "iree",
                "IREE's runtime",
                "iree-base-runtime",
                "iree/_runtime_libs/iree-run-module",
                "XLATOOL_IREE_RUNTIME",
            ),
        }
    }

    /// As `xlatool setup` takes it.
    pub fn name(self) -> &'static str {
        self.facts().name
    }

    pub fn title(self) -> &'static str {
        self.facts().title
    }

    /// The version that is installed; `None` when none is published for this machine.
    pub fn pinned_version(self) -> Option<&'static str> {
        pins::of(self)
            .find(|pin| pin.package == self.facts().package)
            .map(|pin| pin.version)
    }

    /// GPU plugins take gigabytes, so only `setup` fetches them.
    pub fn installs_itself(self) -> bool {
        matches!(self, Self::PjrtCpu | Self::Mlir | Self::Iree)
    }

    pub fn how_to_get(self) -> String {
        let Facts { name, variable, .. } = self.facts();
        match self {
            Self::Cuda12 | Self::Cuda13 | Self::Rocm => {
                format!(
                    "run `xlatool setup {name}`, activate a Python environment whose JAX has it, \
                     or set {variable}"
                )
            }
            _ => format!(
                "run `xlatool setup {name}` while online, or set {variable} to a copy of it"
            ),
        }
    }

    /// Laid out like `site-packages`, where the CUDA plugin expects NVIDIA's libraries.
    fn cached_root(self, version: &str) -> Result<PathBuf> {
        let name = format!(
            "{}-{version}-{}",
            self.facts().package,
            std::env::consts::ARCH
        );
        Ok(files::cache_folder()?.join("components").join(name))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub component: Component,
    pub path: PathBuf,
    pub origin: Origin,
    /// The package's version; unknown for a file that a variable names.
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Variable,
    Python,
    Cache,
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Variable => "an environment variable",
            Self::Python => "the Python environment",
            Self::Cache => "the cache",
        })
    }
}

/// The component, installed first if it is missing and may install itself.
/// Call it before starting a worker, so that a download does not count against a timeout.
pub fn locate(component: Component) -> Result<Found> {
    match find(component)? {
        Some(found) => Ok(found),
        None if component.installs_itself() && !settings::get().offline => {
            install(component, false)
        }
        None => {
            let why = if component.installs_itself() {
                ", and --offline forbids downloading it"
            } else {
                ""
            };
            Err(
                Error::environment(format!("{} is not installed{why}", component.title()))
                    .with_help(component.how_to_get()),
            )
        }
    }
}

/// Installs nothing. A variable that names a missing file is an error.
pub fn find(component: Component) -> Result<Option<Found>> {
    find_any(&[component])
}

/// The first of several alternatives in the first place that has any.
pub fn find_any(components: &[Component]) -> Result<Option<Found>> {
    if let Some(found) = components
        .iter()
        .find_map(|&component| from_variable(component).transpose())
    {
        return found.map(Some);
    }
    let among = |sites: &[PathBuf]| {
        sites.iter().find_map(|site| {
            components
                .iter()
                .find_map(|&component| in_site(component, site))
        })
    };
    Ok(among(sites::evident_sites())
        .or_else(|| components.iter().copied().find_map(in_cache))
        .or_else(|| among(sites::hidden_sites())))
}

/// The folders of NVIDIA's shared libraries (NVRTC among them) that are installed beside a CUDA
/// plugin.
pub fn nvidia_library_folders(plugin: &Path) -> Vec<PathBuf> {
    let packages = plugin
        .ancestors()
        .nth(3)
        .and_then(|root| root.join("nvidia").read_dir().ok());
    let mut folders: Vec<_> = packages
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path().join("lib"))
        .collect();
    folders.retain(|folder| folder.is_dir());
    folders.sort();
    folders
}

fn from_variable(component: Component) -> Result<Option<Found>> {
    let Facts { variable, file, .. } = component.facts();
    let Some(named) = files::path_variable(variable) else {
        return Ok(None);
    };
    let file_name = file.rsplit('/').next().unwrap_or(file);
    // A bare file name would make `dlopen` search the system's folders.
    let named = std::path::absolute(&named).unwrap_or(named);
    let path = [named.clone(), named.join(file_name), named.join(file)]
        .into_iter()
        .find(|path| path.is_file());
    let path = path.ok_or_else(|| {
        Error::environment(format!(
            "{variable} is {}, where there is no {file_name}",
            named.display()
        ))
        .with_help("set it to that file or its folder, or unset it")
    })?;
    Ok(Some(Found {
        component,
        path,
        origin: Origin::Variable,
        version: None,
    }))
}

fn in_site(component: Component, site: &Path) -> Option<Found> {
    let path = Some(site.join(component.facts().file)).filter(|path| path.is_file())?;
    let version = sites::version_in(site, component.facts().package);
    // PJRT is stable across versions. MLIR's C API and IREE's module format are not.
    let needs_pinned = matches!(component, Component::Mlir | Component::Iree);
    (!needs_pinned || version.as_deref() == component.pinned_version()).then_some(Found {
        component,
        path,
        origin: Origin::Python,
        version,
    })
}

fn in_cache(component: Component) -> Option<Found> {
    let version = component.pinned_version()?;
    let path = std::path::absolute(
        component
            .cached_root(version)
            .ok()?
            .join(component.facts().file),
    )
    .ok()?;
    path.is_file().then(|| Found {
        component,
        path,
        origin: Origin::Cache,
        version: Some(version.to_owned()),
    })
}

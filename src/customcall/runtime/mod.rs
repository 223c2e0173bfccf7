//! Runs a program's custom calls on any plugin: migrates them in memory, and makes their handlers.
//!
//! Invariant: only [`Kernels::load`] and [`Kernels::check_libraries`] touch foreign code, and they
//! belong in a worker.

mod checks;
mod jax_kernels;
mod load;
mod needs;
mod python;
pub(crate) mod recording;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::call::{Rewrites, Sites};
use super::manifest::KernelOrigin;
use super::migrate::{self, Migration};
use super::sites::{MlirSites, ModuleSites};
use super::{Builtin, Call, Manifest, Platform, attributes, config, record, upgrade};
use crate::backends::Description;
use crate::hlo::{ApiVersion, Module};
use crate::support::error::{Error, Result, closest};
pub use load::Handler;
use needs::{CALLBACK, Need, SKIPPED};
pub use needs::{Needs, REACHED_CALLBACK};

/// Where kernels are. Nothing is loaded yet.
#[derive(Clone, Default)]
pub struct Kernels {
    manifest: Manifest,
    libraries: Vec<PathBuf>,
    python_modules: Vec<String>,
    /// A folder in which handlers leave the operands that they first see.
    recording: Option<PathBuf>,
    skips_callbacks: bool,
    purpose: Purpose,
}

/// What a program is compiled for. Unless it runs here, its kernels are stubs and need not exist.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Running,
    /// It runs elsewhere, where its kernels are loaded.
    Storing,
    /// It never runs.
    Inspecting,
}

impl Kernels {
    /// Each of `load` is a shared library, or `py:MODULE`.
    pub fn new(load: &[String], manifest: Option<&Path>) -> Result<Self> {
        let kernels = Self::with_manifest(load, Manifest::read(manifest)?);
        for library in &kernels.libraries {
            crate::support::inputs::protect(library)?;
        }
        Ok(kernels)
    }

    fn with_manifest(load: &[String], manifest: Manifest) -> Self {
        let mut kernels = Self {
            manifest,
            ..Self::default()
        };
        for value in load {
            match value.strip_prefix("py:") {
                Some(module) => kernels.python_modules.push(module.to_owned()),
                None => kernels.libraries.push(value.into()),
            }
        }
        kernels
    }

    /// The legacy kernels that the manifest's typed ones replace, and no others.
    pub(crate) fn replaced(&self) -> Self {
        Self::with_manifest(&[], self.manifest.of_replaced_kernels())
    }

    pub(crate) fn recording_in(&self, folder: &Path) -> Self {
        Self {
            recording: Some(folder.to_owned()),
            ..self.clone()
        }
    }

    /// Whether a Python callback that returns no array, such as `jax.debug.print`, is left out.
    pub fn skipping_callbacks(self, skips_callbacks: bool) -> Self {
        Self {
            skips_callbacks,
            ..self
        }
    }

    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    pub fn for_purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Moves every call to typed FFI. Reports all calls that cannot run, with labels.
    pub fn prepare_hlo(&self, module: &mut Module, compiler: &Description) -> Result<Needs> {
        let sites = ModuleSites::new(module);
        let (rewrites, needs) = self.prepare(&sites, compiler)?;
        sites.locate(rewrites).apply(module);
        upgrade::upgrade_module(module, &|call| self.upgrades(call, compiler))?;
        Ok(needs)
    }

    /// [`Kernels::prepare_hlo`] for MLIR text.
    pub fn prepare_mlir<'t>(
        &self,
        text: &'t str,
        compiler: &Description,
    ) -> Result<(Cow<'t, str>, Needs)> {
        let sites = MlirSites::new(text)?;
        let (rewrites, needs) = self.prepare(&sites, compiler)?;
        let typed: Cow<'t, str> = match rewrites.is_empty() {
            true => text.into(),
            false => sites.rewrite(&rewrites).into(),
        };
        let upgrades = |call: &Call| self.upgrades(call, compiler);
        if !sites.calls().iter().any(upgrades) {
            return Ok((typed, needs));
        }
        // An error must point into the user's text.
        let upgraded = upgrade::upgrade_mlir(&typed, &upgrades).map_err(|error| {
            upgrade::upgrade_mlir(text, &upgrades)
                .err()
                .unwrap_or(error)
        })?;
        Ok((upgraded.map_or(typed, Cow::Owned), needs))
    }

    /// Whether a call is of a kernel that jaxlib has dropped, and the user has no old one for it.
    fn upgrades(&self, call: &Call, compiler: &Description) -> bool {
        let kernel = record::kernel_name(call);
        let has_name = |library: &PathBuf| {
            let name = format!("{kernel}\0");
            let image = std::fs::read(library).unwrap_or_default();
            memchr::memmem::find(&image, name.as_bytes()).is_some()
        };
        upgrade::is_dropped(call)
            && self.manifest.target(kernel).is_none()
            && !self.libraries.iter().any(has_name)
            && !jax_kernels::still_has(call, compiler)
    }

    fn prepare(&self, sites: &dyn Sites, compiler: &Description) -> Result<(Rewrites, Needs)> {
        let platform = Platform::of(compiler);
        let migration = Migration::new(ApiVersion::TypedFfi, &self.manifest, platform);
        let mut rewrites = Rewrites::new();
        let mut routes = Vec::new();
        let mut needs = Needs::default();
        let mut errors = BTreeMap::new();
        let mut stubbed = BTreeSet::new();
        for (index, call) in sites.calls().iter().enumerate() {
            let is_cuda = matches!(
                self.manifest.origin(&call.target, platform),
                Some(KernelOrigin::Cuda(_))
            );
            let mut need = |name: &str, need: Need| needs.add(name, need);
            // Unless the user has kernels, one of which may have the name, jaxlib registers its own.
            let of_jaxlib = |target: &str| {
                let kernels = compiler.jaxlib_kernels.as_ref()?;
                let module = kernels.get(target)?;
                if self.may_have(target, platform) {
                    return None;
                }
                Some(Need::of_jaxlib(call, module))
            };
            let is_as_jax_wrote =
                (call.version == ApiVersion::TypedFfi) == call.target.ends_with("_ffi");
            let builtin = match self.manifest.target(&call.target) {
                Some(_) => None,
                None => Builtin::of(&call.target),
            };
            let prepared = match builtin {
                Some(Builtin::PythonCallback) => self.stand_in(sites, index).map(|stub| {
                    need(
                        &stub.target,
                        Need::own(call).called_at(sites.source_line(index)),
                    );
                    rewrites.push((index, stub));
                }),
                Some(Builtin::Check) => typed_check(call).map(|typed| {
                    need(&call.target, Need::own(call));
                    rewrites.push((index, typed));
                }),
                Some(Builtin::Compiler) => refuse_other_device(call, platform),
                _ if self.manifest.is_builtin(&call.target) => Ok(()),
                _ if self.upgrades(call, compiler) => {
                    if let Some(target) = upgrade::new_target(call) {
                        need(
                            &target,
                            of_jaxlib(&target).unwrap_or(Need::kernel(call, ApiVersion::TypedFfi)),
                        );
                    }
                    Ok(())
                }
                _ if is_as_jax_wrote && let Some(own) = of_jaxlib(&call.target) => {
                    need(&call.target, own);
                    Ok(())
                }
                _ if is_cuda => retyped(call).map(|typed| {
                    need(&call.target, Need::kernel(call, ApiVersion::TypedFfi));
                    rewrites.push((index, typed));
                }),
                _ => migration.route(sites, index).and_then(|route| {
                    let kernel = &route.binding.kernel;
                    if self.purpose == Purpose::Running && !self.may_have(kernel, platform) {
                        jax_kernels::check_release(kernel, compiler)
                            .map_err(|error| call.label(error, "called here"))?;
                    }
                    if !self.may_have(kernel, platform)
                        && jax_kernels::modules(kernel, platform).is_empty()
                    {
                        if self.purpose == Purpose::Running {
                            return Err(call.label(self.missing(kernel, platform), "called here"));
                        }
                        stubbed.insert(kernel.clone());
                    }
                    need(kernel, Need::kernel(call, route.binding.version));
                    routes.push(route);
                    Ok(())
                }),
            };
            if let Err(error) = prepared {
                errors
                    .entry(error.message().to_owned())
                    .or_insert((index, error));
            }
        }
        Error::all(migrate::in_order(errors.into_values()).chain(migrate::conflicts(&routes)))?;
        rewrites.extend(migrate::rewrites(&routes));
        if !stubbed.is_empty() {
            let names = Vec::from_iter(stubbed).join(", ");
            let limit = match self.purpose {
                Purpose::Storing => "`run` will need them",
                _ => "memory that they allocate for themselves is not counted",
            };
            crate::worker::note(format!(
                "note: these kernels are missing and were stubbed, so {limit}: {names}"
            ));
        }
        Ok((rewrites, needs))
    }

    /// Whether anything says where a kernel might be.
    pub(crate) fn may_have(&self, kernel: &str, platform: Platform) -> bool {
        !self.libraries.is_empty()
            || !self.python_modules.is_empty()
            || self.manifest.origin(kernel, platform).is_some()
    }

    fn missing(&self, kernel: &str, platform: Platform) -> Error {
        let other = if platform == Platform::Cpu {
            Platform::Gpu
        } else {
            Platform::Cpu
        };
        let is_jaxs = !jax_kernels::modules(kernel, other).is_empty();
        let near = closest(
            kernel,
            self.manifest.targets().map(|(name, _)| name.as_str()),
        );
        let help = match (near, is_jaxs) {
            (Some(name), _) if name == kernel => {
                format!("give it `{platform}: {{library: ..., symbol: ...}}` in the manifest")
            }
            (Some(name), _) => format!("the manifest has `{name}`: is one of the two misspelled?"),
            (_, true) => {
                format!(
                    "JAX lowered this program for a {other}: run it on one, or dump it again on \
                     this device"
                )
            }
            _ if !self.libraries.is_empty() => "no --load library exports that name: declare the \
                                                kernel extern \"C\", or name its symbol in a \
                                                manifest"
                .to_owned(),
            _ => "name its kernel with --load LIBRARY, --load py:MODULE or --manifest FILE; if \
                  the plugin implements it, mark it `builtin: true` in a manifest"
                .to_owned(),
        };
        Error::input(format!(
            "the custom call target `{kernel}` has no {} kernel",
            platform.name().to_uppercase()
        ))
        .with_help(help)
    }

    /// A Python callback's function went with its process. Its call fails if it is reached, unless
    /// it may be skipped.
    fn stand_in(&self, sites: &dyn Sites, index: usize) -> Result<Call> {
        let result = sites.signature(index)?.result;
        let gives_arrays = result.leaves().iter().any(|leaf| leaf.is_array());
        Ok(Call {
            target: match self.skips_callbacks && !gives_arrays {
                true => SKIPPED.to_owned(),
                false => format!(
                    "{CALLBACK}{index}.{}",
                    if gives_arrays { "result" } else { "effect" }
                ),
            },
            version: ApiVersion::TypedFfi,
            config: b"{}".to_vec(),
            ..sites.calls()[index].clone()
        })
    }
}

fn typed_check(call: &Call) -> Result<Call> {
    if !checks::NAMES.contains(&&*call.target) {
        let error = Error::input(format!("`{}` is not a known check", call.target));
        return Err(call.label(
            error.with_help(format!("the checks are {}", checks::NAMES.join(", "))),
            "called here",
        ));
    }
    // An assertion's only use is its effect, so without one the compiler would drop it.
    Ok(Call {
        has_side_effect: call.has_side_effect || call.target != checks::QUESTION,
        ..retyped(call)?
    })
}

/// A call to one of our own handlers, which are typed whatever version the call has.
fn retyped(call: &Call) -> Result<Call> {
    let config = config::dictionary(&call.config);
    if let Err(error) = attributes::parse(&config) {
        let error = error.context(format!(
            "the backend config of `{}` must be a dictionary of attributes",
            call.target
        ));
        return Err(call.label(
            error.with_help("write it like {scale = 2.0 : f32}"),
            "called here",
        ));
    }
    Ok(Call {
        version: ApiVersion::TypedFfi,
        config,
        ..call.clone()
    })
}

fn refuse_other_device(call: &Call, platform: Platform) -> Result<()> {
    let target = &call.target;
    let device = match platform {
        _ if Builtin::needs_tpu(target) => "a TPU",
        Platform::Cpu if Builtin::needs_gpu(target) => "a GPU",
        _ => return Ok(()),
    };
    let error = Error::input(format!(
        "only the compiler of {device} implements `{target}`"
    ))
    .with_help(format!(
        "`xlatool opt --passes stub-custom-calls={target}` makes its results up; if your plugin \
         implements it, mark it `builtin: true` in a manifest"
    ));
    Err(call.label(error, "called here"))
}

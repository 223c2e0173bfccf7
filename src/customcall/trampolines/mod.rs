//! The trampolines folder: sources, a Makefile and the registration with JAX.
//!
//! Invariant: the same calls give the same files, in whatever order they were found.
//! Invariant: names and descriptors from a module only ever land inside string literals.

mod cpp;
mod python;
mod starter;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::call::spell;
use super::manifest::{FilePath, KernelInterface, KernelOrigin};
use super::migrate::{Route, two_versions};
use super::{Manifest, Platform};
use crate::hlo::ApiVersion;
use crate::support::error::{Error, Result};
use crate::support::files;
pub(super) use python::{LOADER, string as escaped_string};
pub use starter::starter_manifest;

/// Every file of the folder says this, and a file that does not is somebody else's.
const MARK: &str = "Written by xlatool";

macro_rules! sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../cpp/", $name)))),*] };
}

const CONVENTIONS: [(&str, &str); 8] = sources!(
    "Makefile",
    "call_legacy.h",
    "call_typed.h",
    "exports.cc",
    "ffi_abi.h",
    "from_legacy.h",
    "from_typed.h",
    "trampolines.h"
);

pub struct Folder<'m> {
    manifest: &'m Manifest,
    kernels: BTreeMap<String, Kernel>,
    /// By name and version.
    targets: BTreeMap<(String, ApiVersion), Target>,
}

pub(super) struct Kernel {
    pub version: ApiVersion,
    platforms: Vec<Platform>,
    /// The different ways that it is called, each with the tuples that it records.
    pub calls: BTreeSet<(KernelInterface, String)>,
    /// The file that first called it.
    first_file: String,
}

struct Target {
    kernel: String,
    /// Of a legacy call through a trampoline.
    baked: Option<Route>,
}

/// A kernel on one platform, as the generated tables list it.
struct PlacedKernel<'f> {
    name: &'f str,
    kernel: &'f Kernel,
    platform: Platform,
    origin: KernelOrigin,
}

impl<'m> Folder<'m> {
    pub fn new(manifest: &'m Manifest) -> Self {
        Self {
            manifest,
            kernels: BTreeMap::new(),
            targets: BTreeMap::new(),
        }
    }

    /// A typed target for each kernel of the manifest, for calls that no module shows.
    pub fn of_manifest(manifest: &'m Manifest, platform: Platform) -> Result<Self> {
        let mut folder = Self::new(manifest);
        let mut errors = Vec::new();
        for (name, target) in manifest.targets().filter(|(_, target)| !target.builtin) {
            let mut platforms: Vec<_> = target.platforms().collect();
            if platforms.is_empty() {
                platforms.push(platform);
            }
            if platforms.iter().all(|&platform| {
                matches!(manifest.origin(name, platform), Some(KernelOrigin::Cuda(_)))
            }) {
                continue;
            }
            let Some(version) = target.api_version else {
                let error = Error::input(format!(
                    "`{name}` has no `api_version`, and there is no module to tell it"
                ))
                .with_help(
                    "add the version that its kernel was written for: `api_version: 1`, 2, 3 or 4",
                );
                errors.push(manifest.blame_target(error, name, &[]));
                continue;
            };
            let kernel = Kernel {
                version,
                platforms,
                calls: BTreeSet::new(),
                first_file: String::new(),
            };
            folder.kernels.insert(name.clone(), kernel);
            folder.targets.insert(
                (name.clone(), ApiVersion::TypedFfi),
                Target {
                    kernel: name.clone(),
                    baked: None,
                },
            );
        }
        Error::all(errors).map(|()| folder)
    }

    /// Adds what the calls of one file need. Errors are labelled in that file.
    pub fn add(&mut self, file: &str, routes: &[Route]) -> Result<()> {
        for route in routes {
            let name = &route.binding.kernel;
            let version = route.binding.version;
            let kernel = self.kernels.entry(name.clone()).or_insert_with(|| Kernel {
                version,
                platforms: route.platforms.clone(),
                calls: BTreeSet::new(),
                first_file: file.to_owned(),
            });
            if kernel.version != version {
                let elsewhere = format!(
                    "version {} here, {} in {}",
                    spell(version),
                    spell(kernel.version),
                    kernel.first_file
                );
                return Err(route
                    .call
                    .label(two_versions(name, kernel.version, version), elsewhere));
            }
            if let Some(frame) = &route.frame {
                kernel.calls.insert((
                    KernelInterface::of(&frame.signature, route.call.has_side_effect),
                    frame.tuples.clone(),
                ));
            }
            // A typed call that stays as it is, and that the manifest does not know, is its owner's
            // to register.
            if route.frame.is_some() || self.manifest.target(name).is_some() {
                let target = || Target {
                    kernel: name.clone(),
                    baked: route.is_baked().then(|| route.clone()),
                };
                self.targets
                    .entry((route.call.target.clone(), route.call.version))
                    .or_insert_with(target);
            }
        }
        Ok(())
    }

    pub(super) fn kernels(&self) -> impl Iterator<Item = (&String, &Kernel)> {
        self.kernels.iter()
    }

    /// The kernels that the folder's targets call, each with its platform.
    pub fn placed_kernels(&self) -> Vec<(&str, Platform)> {
        self.entries()
            .iter()
            .map(|entry| (entry.name, entry.platform))
            .collect()
    }

    pub fn target_count(&self) -> usize {
        self.targets.len()
    }

    /// The manifest's CUDA sources, which only `run` launches, so the folder leaves them out.
    pub fn left_out(&self) -> Vec<&str> {
        let names = self.manifest.targets().map(|(name, _)| name.as_str());
        names
            .filter(|name| {
                matches!(
                    self.manifest.origin(name, Platform::Gpu),
                    Some(KernelOrigin::Cuda(_))
                )
            })
            .collect()
    }

    fn entries(&self) -> Vec<PlacedKernel<'_>> {
        let called: BTreeSet<&str> = self
            .targets
            .values()
            .map(|target| &*target.kernel)
            .collect();
        let mut entries = Vec::new();
        for (name, kernel) in self
            .kernels
            .iter()
            .filter(|(name, _)| called.contains(name.as_str()))
        {
            for &platform in &kernel.platforms {
                let by_name = || KernelOrigin::Symbol {
                    library: None,
                    symbol: name.clone(),
                };
                entries.push(PlacedKernel {
                    name,
                    kernel,
                    platform,
                    origin: self
                        .manifest
                        .origin(name, platform)
                        .cloned()
                        .unwrap_or_else(by_name),
                });
            }
        }
        entries.retain(|entry| !matches!(entry.origin, KernelOrigin::Cuda(_)));
        entries
    }

    /// The files of a folder at `place`, checked against what is there. Nothing is written yet.
    pub fn render(&self, place: &Path) -> Result<Files> {
        if let Some((name, _)) = self.targets.keys().find(|(name, _)| name.contains('\0')) {
            return Err(Error::input(format!(
                "the target {name:?} cannot be registered: its name holds a NUL"
            ))
            .with_help("rename it"));
        }
        let entries = self.entries();
        let mut files = CONVENTIONS
            .map(|(name, text)| (name, text.to_owned()))
            .to_vec();
        files.extend([
            ("trampolines.cc", cpp::trampolines(self, &entries, place)),
            ("xlatool_loader.py", LOADER.to_owned()),
            ("register.py", python::register(&entries, place)),
            ("jax_calls.py", python::calls(self)),
        ]);
        let mut changed = Vec::new();
        for (name, text) in files {
            match std::fs::read(place.join(name)) {
                Ok(old) if old == text.as_bytes() => {}
                Ok(old) if memchr::memmem::find(&old, MARK.as_bytes()).is_none() => {
                    return Err(Error::input(format!(
                        "{} exists, and xlatool did not write it",
                        place.join(name).display()
                    ))
                    .with_help("give the trampolines a folder of their own"));
                }
                _ => changed.push((name, text)),
            }
        }
        Ok(Files {
            place: place.to_owned(),
            changed,
        })
    }
}

/// The files that differ from those on disk. The others keep their times, so `make` stays quiet.
pub struct Files {
    place: PathBuf,
    changed: Vec<(&'static str, String)>,
}

impl Files {
    pub fn write(self) -> Result<()> {
        files::create_folder(&self.place)?;
        self.changed.iter().try_for_each(|(name, text)| {
            files::write_atomic(&self.place.join(name), text.as_bytes())
        })
    }
}

/// A path as generated files hold it: relative to the folder if the manifest had it relative.
fn seen_from(folder: &Path, file: &FilePath) -> String {
    if !file.was_relative {
        return file.path.to_string_lossy().into_owned();
    }
    let folder = resolved(folder);
    let name = file.path.file_name();
    // The file itself may be a link that is meant to stay one.
    let file = file.path.parent().zip(name).map_or_else(
        || resolved(&file.path),
        |(parent, name)| resolved(parent).join(name),
    );
    let shared = folder
        .components()
        .zip(file.components())
        .take_while(|(a, b)| a == b)
        .count();
    let ups = folder
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir);
    ups.chain(file.components().skip(shared))
        .collect::<PathBuf>()
        .to_string_lossy()
        .into_owned()
}

/// Absolute and free of links and `..`, whether or not it exists yet.
fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)
        .unwrap_or_else(|_| path.to_owned())
        .components()
    {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}

/// The letters and digits of a name, for identifiers in generated code.
fn identifier(name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

/// Hands out each identifier once.
#[derive(Default)]
struct Identifiers(BTreeSet<String>);

impl Identifiers {
    fn fresh(&mut self, wish: String) -> String {
        let mut candidates =
            std::iter::once(wish.clone()).chain((2..).map(|number| format!("{wish}_{number}")));
        candidates
            .find(|candidate| self.0.insert(candidate.clone()))
            .unwrap_or_default()
    }
}

//! The trampolines folder: sources, a Makefile and the registration with JAX.
//!
//! Invariant: the same calls give the same files, in whatever order they were found.
//! Invariant: names and descriptors from a module only ever land inside string literals.

mod cpp;
mod listing;
mod native;
mod python;
mod starter;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::call::{CallSignature, spell};
use super::manifest::{FilePath, KernelInterface, KernelOrigin};
use super::migrate::{Route, two_versions};
use super::{Manifest, Platform};
use crate::hlo::ApiVersion;
use crate::support::error::{Error, Result};
use crate::support::files;
use listing::{ListedKernel, ListedTarget, Listing, Place};
pub use native::native_handler;
pub(super) use python::{LOADER, string as escaped_string};
pub use starter::starter_manifest;
pub(super) use starter::{manifest_header, scalar as yaml_scalar};

/// Every file of the folder says this, and a file that does not is somebody else's.
pub(super) const MARK: &str = "Written by xlatool";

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
}

pub(super) struct Kernel {
    pub version: ApiVersion,
    platforms: Vec<Platform>,
    /// The different ways that it is called, each with the tuples that it records.
    pub calls: BTreeSet<(KernelInterface, String)>,
    /// The file that first called it.
    first_file: String,
    targets: BTreeSet<ListedTarget>,
    /// Of all its calls, each once.
    pub signatures: Vec<CallSignature>,
}

impl<'m> Folder<'m> {
    pub fn new(manifest: &'m Manifest) -> Self {
        Self {
            manifest,
            kernels: BTreeMap::new(),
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
                targets: [ListedTarget {
                    name: name.clone(),
                    api_version: ApiVersion::TypedFfi.number(),
                    baked: None,
                }]
                .into(),
                signatures: Vec::new(),
            };
            folder.kernels.insert(name.clone(), kernel);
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
                targets: BTreeSet::new(),
                signatures: Vec::new(),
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
                if !kernel.signatures.contains(&frame.signature) {
                    kernel.signatures.push(frame.signature.clone());
                }
                kernel.calls.insert((
                    KernelInterface::of(&frame.signature, route.call.has_side_effect),
                    frame.tuples.clone(),
                ));
            }
            // A typed call that stays as it is, and that the manifest does not know, is its owner's
            // to register.
            if route.frame.is_some() || self.manifest.target(name).is_some() {
                let baked = match &route.frame {
                    Some(frame) if route.is_baked() => Some(cpp::baked_fields(route, frame)),
                    _ => None,
                };
                kernel.targets.insert(ListedTarget {
                    name: route.call.target.clone(),
                    api_version: route.call.version.number(),
                    baked,
                });
            }
        }
        Ok(())
    }

    pub(super) fn kernels(&self) -> impl Iterator<Item = (&String, &Kernel)> {
        self.kernels.iter()
    }

    /// The kernels that the folder's targets call, each with its platform.
    pub fn placed_kernels(&self) -> Vec<(&str, Platform)> {
        let called = self
            .kernels
            .iter()
            .filter(|(_, kernel)| !kernel.targets.is_empty());
        called
            .flat_map(|(name, kernel)| {
                kernel
                    .platforms
                    .iter()
                    .map(|&platform| (name.as_str(), platform))
            })
            .collect()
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

    fn listing(&self, folder: &Path) -> Listing {
        let listed = |(name, kernel): (&String, &Kernel)| {
            let target = self.manifest.target(name);
            let place =
                |&platform: &Platform| Some((platform, self.place(name, platform, folder)?));
            let listed = ListedKernel {
                api_version: kernel.version.number(),
                is_declared: target.is_some(),
                places: kernel.platforms.iter().filter_map(place).collect(),
                flat_tuples: target.is_some_and(|target| target.flat_tuples),
                command_buffer: target.is_some_and(|target| target.command_buffer),
                declared: target
                    .map(|target| target.interface.clone())
                    .unwrap_or_default(),
                descriptor: target.and_then(|target| target.descriptor.clone()),
                calls: kernel.calls.clone(),
                targets: kernel.targets.clone(),
            };
            (name.clone(), listed)
        };
        let called = self
            .kernels
            .iter()
            .filter(|(_, kernel)| !kernel.targets.is_empty());
        Listing::new(called.map(listed).collect())
    }

    fn place(&self, name: &str, platform: Platform, folder: &Path) -> Option<Place> {
        let path = |file: &Option<FilePath>| file.as_ref().map(|file| seen_from(folder, file));
        Some(match self.manifest.origin(name, platform) {
            None => Place::Symbol {
                library: None,
                symbol: name.to_owned(),
            },
            Some(KernelOrigin::Symbol { library, symbol }) => Place::Symbol {
                library: path(library),
                symbol: symbol.clone(),
            },
            Some(KernelOrigin::Python(origin)) => Place::Capsule {
                module: origin.module.clone(),
                path: path(&origin.path),
                init: origin.init.clone(),
                capsule: origin.capsule.clone(),
                key: origin.key.clone(),
            },
            Some(KernelOrigin::Cuda(_)) => return None,
        })
    }

    /// The files of a folder at `place`, with the targets that it holds already. Nothing is written
    /// yet.
    pub fn render(&self, place: &Path) -> Result<Files> {
        let mut listing = self.listing(place);
        let mut targets = listing.kernels.values().flat_map(|kernel| &kernel.targets);
        if let Some(ListedTarget { name, .. }) = targets.find(|target| target.name.contains('\0')) {
            let message = format!("the target {name:?} cannot be registered: its name holds a NUL");
            return Err(Error::input(message).with_help("rename it"));
        }
        // Another process may be adding its own batch. Not every file system has locks.
        let lock = std::fs::File::open(place)
            .ok()
            .filter(|folder| folder.lock().is_ok());
        match Listing::read(place)? {
            Some(earlier) => listing.add_earlier(earlier),
            None => check_loses_no_kernel(place, &listing)?,
        }
        let mut files = CONVENTIONS
            .map(|(name, text)| (name, text.to_owned()))
            .to_vec();
        files.extend([
            ("trampolines.cc", cpp::trampolines(&listing)),
            ("xlatool_loader.py", LOADER.to_owned()),
            ("register.py", python::register(&listing)),
            ("jax_calls.py", python::calls(&listing)),
            (listing::FILE, listing.text()),
        ]);
        let mut rendered = Files {
            place: place.to_owned(),
            changed: Vec::new(),
            target_count: listing.target_count(),
            _lock: lock,
        };
        files
            .into_iter()
            .try_for_each(|(name, text)| rendered.add(name, text))?;
        Ok(rendered)
    }
}

/// A folder without a listing cannot be added to.
fn check_loses_no_kernel(place: &Path, listing: &Listing) -> Result<()> {
    let source = std::fs::read_to_string(place.join("trampolines.cc")).unwrap_or_default();
    let names = source
        .lines()
        .filter(|line| line.contains("\", XLATOOL_"))
        .filter_map(|line| line.split('"').nth(1));
    let lost: BTreeSet<&str> = names
        .filter(|name| !listing.kernels.contains_key(*name))
        .collect();
    if lost.is_empty() {
        return Ok(());
    }
    Err(Error::input(format!(
        "{} has no {}, so it would lose {}",
        place.display(),
        listing::FILE,
        Vec::from_iter(lost).join(", ")
    ))
    .with_help("migrate their modules in the same command, or name a new folder"))
}

/// The files that differ from those on disk. The others keep their times, so `make` stays quiet.
pub struct Files {
    place: PathBuf,
    changed: Vec<(&'static str, String)>,
    target_count: usize,
    _lock: Option<std::fs::File>,
}

impl Files {
    pub(super) fn add(&mut self, name: &'static str, text: String) -> Result<()> {
        let path = self.place.join(name);
        match std::fs::read(&path) {
            Ok(old) if old == text.as_bytes() => {}
            Ok(old) if memchr::memmem::find(&old, MARK.as_bytes()).is_none() => {
                let message = format!("{} exists, and xlatool did not write it", path.display());
                return Err(
                    Error::input(message).with_help("give the trampolines a folder of their own")
                );
            }
            _ => self.changed.push((name, text)),
        }
        Ok(())
    }

    /// Gives the number of targets that the folder now holds.
    pub fn write(self) -> Result<usize> {
        files::create_folder(&self.place)?;
        let mut replacements = files::Replacements::default();
        for (name, text) in &self.changed {
            replacements.prepare(&self.place.join(name), text.as_bytes())?;
        }
        replacements.commit(crate::worker::note)?;
        Ok(self.target_count)
    }
}

/// Runs `make` in a trampolines folder.
pub fn build(place: &Path) -> Result<()> {
    let cannot_build = |why: &str| {
        Error::environment(format!("cannot build the trampolines: {}", why.trim()))
            .with_help("this needs make and a C++17 compiler")
    };
    let built = crate::worker::run_quietly(crate::worker::command("make").arg("-sC").arg(place));
    let (status, said) = built.map_err(|error| cannot_build(&format!("make: {error}")))?;
    match status.success() {
        true => Ok(()),
        false => Err(cannot_build(&said)),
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
    relative_path(&folder, &file).to_string_lossy().into_owned()
}

/// The way from a folder to a path that starts at the same place.
pub(super) fn relative_path(folder: &Path, path: &Path) -> PathBuf {
    let shared = folder
        .components()
        .zip(path.components())
        .take_while(|(a, b)| a == b)
        .count();
    let ups = folder
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir);
    let way: PathBuf = ups.chain(path.components().skip(shared)).collect();
    if way.as_os_str().is_empty() {
        ".".into()
    } else {
        way
    }
}

/// Absolute and free of links and `..`, whether or not it exists yet.
pub(super) fn resolved(path: &Path) -> PathBuf {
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

/// Hands out each identifier once. With each, the last number that was put after it.
#[derive(Default)]
struct Identifiers(BTreeMap<String, usize>);

impl Identifiers {
    fn fresh(&mut self, wish: String) -> String {
        let mut candidate = wish.clone();
        while self.0.contains_key(&candidate) {
            let number = self.0.entry(wish.clone()).or_default();
            *number += 1;
            candidate = format!("{wish}_{number}");
        }
        self.0.insert(candidate.clone(), 1);
        candidate
    }
}

//! The manifest: where each target's kernel is, and what a module cannot say about it.

mod schema;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Platform;
use super::cuda::{Code, CudaKernel};
use super::descriptor::Descriptor;
use crate::hlo::{ApiVersion, Shape};
use crate::source::Source;
use crate::source::yaml;
use crate::support::error::{Error, Result};

pub(super) const FORMAT: u32 = 1;

/// Empty by default: every target is then bound to the symbol of its name.
#[derive(Clone, Default)]
pub struct Manifest {
    source: Option<Arc<Source>>,
    targets: BTreeMap<String, CallTarget>,
}

#[derive(Clone, Debug, Default)]
pub struct CallTarget {
    pub api_version: Option<ApiVersion>,
    pub origins: BTreeMap<Platform, KernelOrigin>,
    pub command_buffer: bool,
    pub flat_tuples: bool,
    pub builtin: bool,
    pub interface: KernelInterface,
    pub descriptor: Option<Descriptor>,
    /// Where the legacy kernel is that a typed one has taken the place of.
    pub replaces: BTreeMap<Platform, KernelOrigin>,
}

/// What a JAX function must tell XLA about a target's calls.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KernelInterface {
    /// Minor to major, one for each leaf; empty when all are row-major.
    pub operand_layouts: Vec<Vec<i64>>,
    pub result_layouts: Vec<Vec<i64>>,
    /// From an operand leaf to the result leaf that shares its memory.
    pub aliases: BTreeMap<usize, usize>,
    pub has_side_effect: bool,
}

#[derive(Clone, Debug)]
pub enum KernelOrigin {
    /// Without a library, the symbol is looked for in those that the host has loaded.
    Symbol {
        library: Option<FilePath>,
        symbol: String,
    },
    Python(PythonOrigin),
    Cuda(Box<CudaKernel>),
}

#[derive(Clone, Debug, Serialize)]
pub struct PythonOrigin {
    pub module: String,
    pub path: Option<FilePath>,
    pub init: Option<String>,
    pub capsule: String,
    /// The kernel's name in a dictionary of capsules.
    pub key: String,
}

/// A path from a manifest, made absolute.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct FilePath {
    pub path: PathBuf,
    /// Whether it was written relative, and so moves with the project.
    #[serde(skip)]
    pub was_relative: bool,
}

impl Manifest {
    /// `None` gives the empty manifest.
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            return Ok(Self::default());
        };
        let source = Arc::new(Source::read(path)?);
        let mut manifest = Self {
            source: Some(source.clone()),
            targets: BTreeMap::new(),
        };
        // A newer format may have keys that this one lacks, so its version is the first thing to
        // check.
        if let Some(version) = yaml::read::<schema::Header>(&source)?
            .version
            .filter(|&version| version != FORMAT)
        {
            let error = Error::input(format!(
                "this xlatool reads manifests of version {FORMAT}, not {version}"
            ));
            return Err(manifest.blame(error.with_help("upgrade xlatool"), &["version"]));
        }
        let absolute = std::path::absolute(path)
            .map_err(|error| Error::input(format!("{}: {error}", path.display())))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let mut errors = Vec::new();
        for (name, entry) in yaml::read::<schema::File>(&source)?.targets {
            match entry.unwrap_or_default().check(&name, folder) {
                Ok(target) => drop(manifest.targets.insert(name, target)),
                Err((keys, error)) => errors.push(manifest.blame_target(error, &name, &keys)),
            }
        }
        Error::all(errors)?;
        manifest
            .kernel_files()
            .try_for_each(crate::support::inputs::protect)?;
        Ok(manifest)
    }

    fn kernel_files(&self) -> impl Iterator<Item = &Path> {
        let targets = self.targets.values();
        let origins =
            targets.flat_map(|target| target.origins.values().chain(target.replaces.values()));
        origins.filter_map(|origin| match origin {
            KernelOrigin::Symbol { library, .. } => Some(&*library.as_ref()?.path),
            KernelOrigin::Python(_) => None,
            KernelOrigin::Cuda(kernel) => match &kernel.code {
                Code::Cuda { path, .. } | Code::Ptx(path) => Some(path),
            },
        })
    }

    pub fn target(&self, name: &str) -> Option<&CallTarget> {
        self.targets.get(name)
    }

    pub fn targets(&self) -> impl Iterator<Item = (&String, &CallTarget)> {
        self.targets.iter()
    }

    /// Where a kernel is, when the manifest says.
    pub fn origin(&self, name: &str, platform: Platform) -> Option<&KernelOrigin> {
        self.target(name)?.origins.get(&platform)
    }

    /// The same targets, each at the kernel that it `replaces`.
    pub fn of_replaced_kernels(&self) -> Self {
        let mut manifest = self.clone();
        for target in manifest.targets.values_mut() {
            target.origins = std::mem::take(&mut target.replaces);
        }
        manifest
    }

    /// Points an error at a value of a target's entry.
    pub fn blame_target(&self, error: Error, name: &str, keys: &[&str]) -> Error {
        self.blame(error, &[&["targets", name], keys].concat())
    }

    fn blame(&self, error: Error, keys: &[&str]) -> Error {
        match &self.source {
            Some(source) => error
                .with_label(yaml::span(source, keys), "here")
                .in_source(source),
            None => error,
        }
    }
}

impl CallTarget {
    pub fn platforms(&self) -> impl Iterator<Item = Platform> {
        self.origins.keys().copied()
    }
}

impl KernelInterface {
    /// What a module shows of a call, but for the keys that the manifest sets.
    pub fn overridden_by(&self, declared: &Self) -> Self {
        fn either<T: Clone + Default + PartialEq>(declared: &T, seen: &T) -> T {
            if *declared == T::default() {
                seen
            } else {
                declared
            }
            .clone()
        }
        Self {
            operand_layouts: either(&declared.operand_layouts, &self.operand_layouts),
            result_layouts: either(&declared.result_layouts, &self.result_layouts),
            aliases: either(&declared.aliases, &self.aliases),
            has_side_effect: declared.has_side_effect || self.has_side_effect,
        }
    }

    pub fn of(signature: &super::call::CallSignature, has_side_effect: bool) -> Self {
        let layouts = |shape: &Shape| {
            let order = |leaf: &Shape| leaf.major_to_minor().into_iter().rev().collect();
            let layouts: Vec<Vec<i64>> = shape.leaves().into_iter().map(order).collect();
            if layouts.iter().all(|layout| layout.iter().rev().is_sorted()) {
                Vec::new()
            } else {
                layouts
            }
        };
        Self {
            operand_layouts: layouts(&signature.operands),
            result_layouts: layouts(&signature.result),
            aliases: signature.aliased_leaves().into_iter().collect(),
            has_side_effect,
        }
    }
}

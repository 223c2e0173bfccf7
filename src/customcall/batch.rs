//! Lists or migrates the calls of many files at once.
//!
//! Invariant: nothing is written here, so a fault in one file leaves them all as they were.

use std::path::PathBuf;

use serde::Serialize;

use super::call::Sites;
use super::{Call, Folder, Manifest, Migration, ModuleFile, Route, record};
use crate::support::error::{Error, Result};
use crate::support::parallel;

/// A call, as reports show it.
#[derive(Serialize)]
pub struct Listed {
    pub file: String,
    /// `None` in a binary format.
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub target: String,
    pub api_version: i32,
    pub builtin: bool,
    /// Of a call that goes through a trampoline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<Kernel>,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub api_version: i32,
}

/// The calls of the files that could be read, and the errors of the others.
/// With a migration, only the calls that it would change.
pub fn list(
    paths: &[PathBuf],
    manifest: &Manifest,
    pending: Option<&Migration<'_>>,
) -> (Vec<Listed>, Vec<Error>) {
    let list_file = |path: &PathBuf| {
        let stored = ModuleFile::read(path)?;
        stored.visit(|sites: &dyn Sites| {
            let calls = pending.map_or_else(
                || Ok(sites.calls().iter().collect()),
                |migration| migration.pending(sites),
            )?;
            Ok(calls
                .into_iter()
                .map(|call| listed(&stored, call, manifest))
                .collect::<Vec<_>>())
        })
    };
    let mut calls = Vec::new();
    let mut errors = Vec::new();
    for outcome in parallel::map(paths, list_file) {
        match outcome {
            Ok(found) => calls.extend(found),
            Err(error) => errors.push(error),
        }
    }
    (calls, errors)
}

fn listed(stored: &ModuleFile, call: &Call, manifest: &Manifest) -> Listed {
    let place = stored.place(call);
    let builtin = manifest.is_builtin(&call.target);
    Listed {
        file: stored.source().name().to_owned(),
        line: place.as_ref().map(|place| place.line),
        column: place.map(|place| place.column),
        target: call.target.clone(),
        api_version: call.version.number(),
        builtin,
        kernel: record::recorded_kernel(call).map(|(name, version)| Kernel {
            name,
            api_version: version.number(),
        }),
    }
}

/// Files migrated in memory.
pub struct Batch {
    pub files: Vec<(ModuleFile, Vec<Route>)>,
}

impl Batch {
    /// Reports the errors of all files together. Files that call no kernel are dropped unless
    /// `keep_all`.
    pub fn migrate(paths: &[PathBuf], migration: &Migration<'_>, keep_all: bool) -> Result<Self> {
        let migrate_file = |path: &PathBuf| {
            let mut stored = ModuleFile::read(path)?;
            let routes = stored.migrate(migration)?;
            Ok((keep_all || !routes.is_empty()).then_some((stored, routes)))
        };
        let mut files = Vec::new();
        let mut errors = Vec::new();
        for outcome in parallel::map(paths, migrate_file) {
            match outcome {
                Ok(file) => files.extend(file),
                Err(error) => errors.push(error),
            }
        }
        Error::all(errors).map(|()| Self { files })
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.files.iter().flat_map(|(_, routes)| routes)
    }

    /// The trampolines of all the files, which must agree on each kernel's version.
    pub fn folder<'m>(&self, manifest: &'m Manifest) -> Result<Folder<'m>> {
        let mut folder = Folder::new(manifest);
        let add = |(stored, routes): &(ModuleFile, Vec<Route>)| {
            folder
                .add(stored.source().name(), routes)
                .err()
                .map(|error| error.in_source(stored.source()))
        };
        Error::all(self.files.iter().filter_map(add)).map(|()| folder)
    }

    /// The kernels that calls reach, each once on each of its platforms.
    pub fn kernels(&self) -> Vec<(&str, super::Platform)> {
        let placed = self.routes().flat_map(|route| {
            route
                .platforms
                .iter()
                .map(|&platform| (&*route.binding.kernel, platform))
        });
        placed
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }
}

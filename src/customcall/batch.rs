//! Lists or migrates the calls of many files at once.
//!
//! Invariant: no file is replaced here, so a fault in one file leaves them all as they were.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::call::Sites;
use super::{Call, Folder, Manifest, Migration, ModuleFile, Route, record, upgrade};
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::support::files::Replacements;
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
    /// Of a call in a file with several modules, such as `vjp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// Whether jaxlib has dropped its kernel, so that `--upgrade` moves it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dropped: bool,
}

/// The calls that a check has been told to accept: how many of each target each file may have.
pub struct Baseline(BTreeMap<(PathBuf, String), usize>);

impl Baseline {
    /// Reads what `migrate --check --format json` wrote.
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Accepted {
            file: String,
            target: String,
        }
        let help = "`xlatool migrate PATH --check --format json` writes a baseline";
        let source = Source::read(path).map_err(|error| error.with_help(help))?;
        let calls: Vec<Accepted> = serde_json::from_slice(source.bytes()).map_err(|error| {
            Error::input(format!("{} is not a baseline: {error}", path.display())).with_help(help)
        })?;
        let mut counts = BTreeMap::new();
        for call in calls {
            *counts
                .entry(Self::key(&call.file, call.target))
                .or_default() += 1;
        }
        Ok(Self(counts))
    }

    /// Lines are left out, since an edit elsewhere moves them.
    fn key(file: &str, target: String) -> (PathBuf, String) {
        (std::path::absolute(file).unwrap_or_default(), target)
    }

    /// Each entry accepts one call.
    pub fn accepts(&mut self, file: &str, target: &str) -> bool {
        match self.0.get_mut(&Self::key(file, target.to_owned())) {
            Some(left @ 1..) => {
                *left -= 1;
                true
            }
            _ => false,
        }
    }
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
        let mut found = Vec::new();
        stored.visit(|sites: &dyn Sites, module| {
            let calls = match pending {
                Some(migration) => migration.pending(sites)?,
                None => sites.calls().iter().collect(),
            };
            found.extend(
                calls
                    .into_iter()
                    .map(|call| listed(&stored, module, call, manifest)),
            );
            Ok(())
        })?;
        Ok(found)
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

/// A misspelt `--only` would select no call, and every check would pass.
/// `in_source` has the targets that source files name.
pub fn check_only_selects(
    paths: &[PathBuf],
    in_source: &[&str],
    migration: &Migration<'_>,
) -> Result<()> {
    let mut names: Vec<&String> = migration
        .only
        .iter()
        .filter(|name| !name.ends_with('*') && !in_source.contains(&name.as_str()))
        .collect();
    // A pipe can be read only once.
    if names.is_empty() || !paths.iter().all(|path| path.is_file()) {
        return Ok(());
    }
    let (calls, errors) = list(paths, migration.manifest, None);
    let kernels = || {
        calls.iter().map(|call| {
            call.kernel
                .as_ref()
                .map_or(&*call.target, |kernel| &kernel.name)
        })
    };
    names.retain(|name| !kernels().any(|kernel| kernel == *name));
    match names.first() {
        Some(name) if errors.is_empty() => {
            let error = Error::usage(format!(
                "--only names `{name}`, and no module calls such a kernel"
            ));
            Err(error
                .with_help("`xlatool calls` lists the targets")
                .suggesting(name, kernels()))
        }
        _ => Ok(()),
    }
}

fn listed(stored: &ModuleFile, module: Option<&str>, call: &Call, manifest: &Manifest) -> Listed {
    let place = stored.place(call);
    let builtin = manifest.is_builtin(&call.target);
    Listed {
        file: stored.source().name().to_owned(),
        line: place.as_ref().map(|place| place.line),
        column: place.map(|place| place.column),
        target: call.target.clone(),
        api_version: call.version.number(),
        builtin,
        module: module.map(str::to_owned),
        dropped: upgrade::is_dropped(call),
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
            Ok((keep_all || stored.is_changed() || !routes.is_empty()).then_some((stored, routes)))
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

    fn changed(&self) -> Vec<&ModuleFile> {
        let files = self.files.iter().map(|(file, _)| file);
        files.filter(|file| file.is_changed()).collect()
    }

    /// A unified diff of all files.
    pub fn diff(&self) -> Result<String> {
        parallel::map(&self.changed(), |file| file.diff())
            .into_iter()
            .collect()
    }

    /// The new content of each changed file, ready to take its place.
    pub fn replacements(&self) -> Result<Replacements> {
        let changed = self.changed();
        let contents = parallel::map(&changed, |file| file.bytes(true));
        let mut replacements = Replacements::default();
        for (file, content) in changed.iter().zip(contents) {
            if let Some(path) = file.source().path() {
                replacements.prepare(path, &content?)?;
            }
        }
        Ok(replacements)
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.files.iter().flat_map(|(_, routes)| routes)
    }

    /// The kernels that jaxlib has dropped and that calls still reach.
    pub fn dropped_kernels(&self) -> std::collections::BTreeSet<&str> {
        let dropped = self
            .routes()
            .filter(|route| upgrade::is_dropped(&route.call));
        dropped.map(|route| &*route.binding.kernel).collect()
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

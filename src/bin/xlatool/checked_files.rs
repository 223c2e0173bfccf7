//! Splits the paths of `calls` and `migrate --check` into modules and a library's source.

use std::path::{Path, PathBuf};

use xlatool::customcall::sources::{Finding, Language, Project, Rule, locate_package};
use xlatool::customcall::{self, Manifest};
use xlatool::formats::dump::Selection;
use xlatool::formats::walk::Filter;
use xlatool::support::error::{Error, Result};

pub struct CheckedFiles {
    pub modules: Vec<PathBuf>,
    pub findings: Vec<Finding>,
}

impl CheckedFiles {
    /// Each folder must hold a module or a source file, so that a check of nothing never passes.
    pub fn find(
        paths: &[PathBuf],
        selection: &Selection,
        filter: &Filter<'_>,
        manifest: &Manifest,
    ) -> Result<Self> {
        let paths = paths
            .iter()
            .map(|path| located(path))
            .collect::<Result<Vec<_>>>()?;
        let mut with_modules = Vec::new();
        for path in paths
            .iter()
            .filter(|path| path.is_dir() || Language::of(path).is_none())
        {
            let alone = std::slice::from_ref(path);
            let lenient = Filter {
                ignores_unknown: true,
                ..*filter
            };
            let is_asked_for =
                !path.is_dir() || selection.module.is_some() || selection.stage.is_some();
            if is_asked_for || !selection.all(alone, &lenient)?.is_empty() {
                with_modules.push(path.clone());
            } else if !filter.ignores_unknown && Project::read(alone, filter)?.is_empty() {
                let message = format!(
                    "{} holds no HLO or StableHLO file, and no source",
                    path.display()
                );
                return Err(Error::input(message).with_help(
                    "a folder is searched for modules, protos, exports and SavedModels, and for \
                     Python, Cython, C, C++ and CUDA",
                ));
            }
        }
        let modules = selection.all(&with_modules, filter)?;
        let mut findings = Project::read(&paths, filter)?.check()?;
        if findings.iter().any(|finding| finding.rule == Rule::Kernel) {
            // A stored module reaches its kernel through a trampoline, so the kernel stays as it is.
            let stored = Vec::from_iter(modules.iter().filter(|path| path.is_file()).cloned());
            let (calls, _) = customcall::list(&stored, manifest, None);
            let is_called = |name: &str| {
                let mut kernels = calls.iter().map(|call| {
                    call.kernel
                        .as_ref()
                        .map_or(&call.target, |kernel| &kernel.name)
                });
                manifest.target(name).is_some() || kernels.any(|kernel| kernel == name)
            };
            findings.retain(|finding| finding.rule != Rule::Kernel || !is_called(&finding.target));
        }
        Ok(Self { modules, findings })
    }
}

/// A path, or the source of `py:MODULE`.
fn located(path: &Path) -> Result<PathBuf> {
    match path.to_str().map(crate::adopt::python_module) {
        Some(Ok(module)) if !path.exists() => locate_package(&module),
        _ => Ok(path.to_owned()),
    }
}

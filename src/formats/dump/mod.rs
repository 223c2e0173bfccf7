//! A folder that `--xla_dump_to` wrote: its modules, their stages and their compiler options.

mod choice;
mod names;
mod options;
mod passes;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::capture::{Capture, Record, is_capture};
use super::{container, saved_model, several, walk};
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::support::inputs;
use names::{Form, Role};
pub use options::CompilerOptions;
pub use passes::{PassStage, SHARDING_PASSES};

/// What JAX handed to the compiler, in a folder that is named after the module.
const STABLEHLO: &str = "module.mlir";

/// How far the compiler had come.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Serialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// As the compiler received it.
    #[default]
    Before,
    /// One partition's program, before the other passes.
    Partitioned,
    /// After all passes.
    Optimized,
}

/// Which of a dump's files is meant.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// A module's name or number. It may be left out when there is one module.
    pub module: Option<String>,
    pub stage: Option<Stage>,
    /// Of a capture's modules, the one with the highest peak memory is meant.
    pub prefers_largest: bool,
}

/// All that a dump has of one module.
#[derive(Clone, Debug)]
pub struct DumpedModule {
    folder: PathBuf,
    /// What its files' names start with, such as `module_0003.jit_step`.
    stem: String,
    files: BTreeMap<(Stage, Form), PathBuf>,
}

/// In the order of their numbers; empty for a folder that is no dump.
pub fn modules(folder: &Path) -> Vec<DumpedModule> {
    let mut found: BTreeMap<String, DumpedModule> = BTreeMap::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let (role, path) = match names::role(&name) {
            Some(role) => (role, entry.path()),
            None if name.contains("module_") && entry.path().join(STABLEHLO).is_file() => (
                Role {
                    stem: &name,
                    stage: Stage::Before,
                    form: Form::Stablehlo,
                },
                entry.path().join(STABLEHLO),
            ),
            None => continue,
        };
        let module = found
            .entry(role.stem.to_owned())
            .or_insert_with(|| DumpedModule::new(folder, role.stem));
        module.files.insert((role.stage, role.form), path);
    }
    let mut found: Vec<DumpedModule> = found.into_values().collect();
    found.iter_mut().for_each(DumpedModule::forget_earlier_dump);
    found.sort_by_key(DumpedModule::number);
    found
}

impl DumpedModule {
    fn new(folder: &Path, stem: &str) -> Self {
        Self {
            folder: folder.to_owned(),
            stem: stem.to_owned(),
            files: BTreeMap::new(),
        }
    }

    /// A folder that was used twice keeps the forms that only the earlier program was dumped in.
    fn forget_earlier_dump(&mut self) {
        let has = |wanted| self.files.keys().any(|&(_, form)| form == wanted);
        if has(Form::Text)
            && has(Form::Proto)
            && let Some(unwritten) = options::form_left_out(&self.folder, &self.stem)
        {
            self.files.retain(|&(_, form), _| form != unwritten);
        }
    }

    /// Whether the file is one of its stages, and not left over from an earlier dump.
    pub fn has_file(&self, file: &Path) -> bool {
        self.files
            .values()
            .any(|own| inputs::is_same_file(own, file))
    }

    /// The module that a file of a dump belongs to, and the file's stage.
    pub fn around(file: &Path) -> Option<(Self, Stage)> {
        let name = file.file_name()?.to_str()?;
        let (place, stage) = match name {
            STABLEHLO => (
                std::path::absolute(file).ok()?.parent()?.to_owned(),
                Stage::Before,
            ),
            _ => names::role(name).map(|role| (file.with_file_name(role.stem), role.stage))?,
        };
        let stem = place.file_name()?.to_str()?;
        let folder = place
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let listed = modules(folder)
            .into_iter()
            .find(|module| module.stem == stem);
        Some((listed.unwrap_or_else(|| Self::new(folder, stem)), stage))
    }

    pub fn number(&self) -> Option<u64> {
        names::number_and_name(&self.stem).0
    }

    pub fn name(&self) -> &str {
        names::number_and_name(&self.stem).1
    }

    /// A stage as text where there is a choice, since errors can point into that.
    pub fn file(&self, stage: Stage) -> Option<&Path> {
        self.files
            .iter()
            .find(|((held, _), _)| *held == stage)
            .map(|(_, path)| path.as_path())
    }

    /// A stage as a proto, which has its constants and shardings in full.
    pub fn proto(&self, stage: Stage) -> Option<&Path> {
        self.in_form(stage, Form::Proto)
            .or(self.in_form(stage, Form::ProtoText))
    }

    /// The StableHLO that the module was made of, which has its constants and JAX's names.
    pub fn stablehlo(&self) -> Option<&Path> {
        self.in_form(Stage::Before, Form::Stablehlo)
    }

    fn in_form(&self, stage: Stage, form: Form) -> Option<&Path> {
        self.files.get(&(stage, form)).map(PathBuf::as_path)
    }

    /// Another of its files, such as `gpu_target_config.pbtxt`.
    pub fn companion(&self, ending: &str) -> Option<PathBuf> {
        Some(self.folder.join(format!("{}.{ending}", self.stem))).filter(|path| path.is_file())
    }

    /// The optimized module as text, and the text that says where its buffers lie.
    pub fn assignment_text(&self) -> Option<(&Path, PathBuf)> {
        let module = self.in_form(Stage::Optimized, Form::Text)?;
        let name = module.file_name()?.to_str()?;
        let (start, ending) = name.rsplit_once(".txt")?;
        let beside =
            |ending| module.with_file_name(format!("{start}-buffer-assignment.txt{ending}"));
        Some((
            module,
            [ending, ""]
                .map(beside)
                .into_iter()
                .find(|path| path.is_file())?,
        ))
    }

    pub fn options(&self) -> Result<CompilerOptions> {
        options::read(&self.folder, &self.stem)
    }

    pub fn is_captured(&self) -> bool {
        super::capture::is_capture(&self.folder)
    }

    /// `None` unless its folder is a capture.
    pub fn record(&self) -> Result<Option<Record>> {
        Record::of_module(&self.folder, &self.stem)
    }

    fn is_called(&self, wanted: &str) -> bool {
        let by_number = wanted
            .trim_start_matches("module_")
            .parse()
            .is_ok_and(|number| self.number() == Some(number));
        by_number
            || [
                &self.stem,
                self.name(),
                self.name().trim_start_matches("jit_"),
            ]
            .contains(&wanted)
    }

    /// Without a stage, the earliest that was dumped.
    pub fn chosen_file(&self, stage: Option<Stage>) -> Result<PathBuf> {
        let earliest = self.files.keys().next().map(|&(stage, _)| stage);
        let stage = stage.or(earliest).unwrap_or_default();
        let (missing, help) = match stage {
            Stage::Before => ("unoptimized", "leave --stage out"),
            Stage::Partitioned => (
                "partitioned",
                "a sharded program has one when dumped with --xla_dump_hlo_pass_re=spmd",
            ),
            Stage::Optimized => (
                "optimized",
                "XLA writes none when compiling fails, or when JAX's cache has the program",
            ),
        };
        let lacking = || {
            let (holder, help) = match self.is_captured() {
                true => (
                    "capture",
                    "leave --stage out; a capture has each module as JAX lowered it, and \
                     optimized once it compiled",
                ),
                false => ("dump", help),
            };
            let message = format!("the {holder} has no {missing} form of {}", self.stem);
            Error::input(message).with_help(help)
        };
        self.file(stage).map(Path::to_owned).ok_or_else(lacking)
    }
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.module.is_none() && self.stage.is_none()
    }

    /// The one file that is meant by a dump folder, or by another of its files.
    pub fn file(&self, path: &Path) -> Result<PathBuf> {
        if path.is_dir() && !path.join(STABLEHLO).is_file() {
            let matching = choice::in_capture(self.modules_in(path)?, self.prefers_largest)?;
            return only(matching, path)?.chosen_file(self.stage);
        }
        let file = if path.is_dir() {
            path.join(STABLEHLO)
        } else {
            path.to_owned()
        };
        if self.is_empty() {
            return Ok(file);
        }
        let (module, stage) = DumpedModule::around(&file).ok_or_else(|| no_dump(path))?;
        let module = only(self.among(vec![module], path)?, path)?;
        match self.stage {
            Some(other) if other != stage => module.chosen_file(self.stage),
            _ => Ok(file),
        }
    }

    /// Like [`Selection::file`], but `--module` also chooses among the modules of one file.
    pub fn read(&self, path: &Path) -> Result<Source> {
        let graphs = path.join(saved_model::GRAPHS);
        let path = if graphs.is_file() { &graphs } else { path };
        let is_plain_file = !path.is_dir() && DumpedModule::around(path).is_none();
        if !is_plain_file || self.stage.is_some() {
            let file = self.file(path)?;
            // The other files of its module may lend it constants, names or shardings.
            if let Some((module, _)) = DumpedModule::around(&file) {
                module
                    .files
                    .values()
                    .try_for_each(|file| inputs::record(file))?;
            }
            return Source::read(&file);
        }
        let source = Source::read(path)?;
        if saved_model::is_one(source.bytes()) {
            return container::choose(&source, self.module.as_deref());
        }
        let Some(wanted) = &self.module else {
            return Ok(source);
        };
        if source.module_names().len() < 2 {
            return Err(no_dump(path));
        }
        several::choose(source, wanted)
    }

    /// One module for each path. Beside a folder, a file is taken as it is.
    pub fn each(&self, paths: &[PathBuf]) -> Result<Vec<Source>> {
        let has_folder = paths.iter().any(|path| path.is_dir());
        paths
            .iter()
            .map(|path| {
                if has_folder && !path.is_dir() {
                    Source::read(path)
                } else {
                    self.read(path)
                }
            })
            .collect()
    }

    /// Every program under these paths; with a selection, those of each dump that it matches.
    pub fn all(&self, paths: &[PathBuf], filter: &walk::Filter<'_>) -> Result<Vec<PathBuf>> {
        if self.is_empty() {
            return walk::programs(paths, filter);
        }
        let mut found = Vec::new();
        for path in paths {
            match path.is_dir() && !path.join(STABLEHLO).is_file() {
                true => found.extend(self.in_folder(path)?),
                false => found.push(self.file(path)?),
            }
        }
        walk::programs(&found, filter)
    }

    /// A file for each matching module that has the stage.
    pub fn in_folder(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let matching = self.modules_in(folder)?;
        let files: Vec<Result<PathBuf>> = matching
            .iter()
            .map(|module| module.chosen_file(self.stage))
            .collect();
        let has_any = files.iter().any(Result::is_ok);
        files
            .into_iter()
            .filter(|file| file.is_ok() || !has_any)
            .collect()
    }

    /// Those that match. A capture's eager ops count only when they are named, or are all it has.
    pub fn modules_in(&self, folder: &Path) -> Result<Vec<DumpedModule>> {
        let mut found = modules(folder);
        if is_capture(folder) {
            let programs = Capture::read(folder)?.programs;
            let own = programs.iter().filter(|record| !record.eager);
            let own = BTreeSet::from_iter(own.map(|record| &record.stem));
            if self.module.is_none() && !own.is_empty() {
                found.retain(|module| own.contains(&module.stem));
            }
        }
        self.among(found, folder)
    }

    fn among(&self, modules: Vec<DumpedModule>, path: &Path) -> Result<Vec<DumpedModule>> {
        if modules.is_empty() {
            let message = format!("{} is a folder with no dumped module in it", path.display());
            return Err(Error::input(message).with_help("name a module's file"));
        }
        let Some(wanted) = &self.module else {
            return Ok(modules);
        };
        let (matching, others): (Vec<_>, Vec<_>) = modules
            .into_iter()
            .partition(|module| module.is_called(wanted));
        if matching.is_empty() {
            let error = Error::input(format!(
                "{} has no module `{wanted}`; it has{}",
                path.display(),
                listed(&others)
            ));
            return Err(error.suggesting(wanted, others.iter().map(DumpedModule::name)));
        }
        Ok(matching)
    }
}

fn only(mut modules: Vec<DumpedModule>, folder: &Path) -> Result<DumpedModule> {
    if modules.len() == 1 {
        return Ok(modules.remove(0));
    }
    Err(Error::input(format!(
        "{} holds {} modules{}",
        folder.display(),
        modules.len(),
        listed(&modules)
    ))
    .with_help("choose one by name or number with --module, or time them all with `xlatool bench`"))
}

fn listed(modules: &[DumpedModule]) -> String {
    const MOST_LISTED: usize = 25;
    // A program's own modules come after those that set it up.
    let skipped = modules.len().saturating_sub(MOST_LISTED);
    let lines: String = modules[skipped..]
        .iter()
        .map(|module| format!("\n  {}", module.stem))
        .collect();
    if skipped > 0 {
        format!(" (the last {MOST_LISTED}):{lines}")
    } else {
        format!(":{lines}")
    }
}

fn no_dump(path: &Path) -> Error {
    Error::usage(format!(
        "--module and --stage choose among a dump's files, and {} is not one",
        path.display()
    ))
    .with_help("name the folder that --xla_dump_to wrote, or leave them out")
}

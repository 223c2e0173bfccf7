//! The list of what to time: a YAML file, or a folder of modules.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::names::Names;
use crate::backends::XlaFlag;
use crate::backends::device::Device;
use crate::exec::{Arguments, Inputs};
use crate::formats::dump::{self, Selection};
use crate::formats::walk;
use crate::source::Source;
use crate::source::yaml;
use crate::support::error::{Error, Result};
use crate::tensor::{Archive, NamedSpec};

const VERSION: u32 = 1;

/// One module on one device.
pub struct Case {
    pub name: String,
    pub module: PathBuf,
    /// Which module that means, when it is a dump or holds several.
    pub selection: Selection,
    pub device: Device,
    pub flags: Vec<XlaFlag>,
    pub manifest: Option<PathBuf>,
    inputs: Vec<NamedSpec>,
    input_files: Vec<PathBuf>,
    fills_missing: bool,
    seed: u64,
}

impl Case {
    /// The files that it names.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let named = [&self.module]
            .into_iter()
            .chain(&self.manifest)
            .chain(&self.input_files);
        let arrays = self.inputs.iter().filter_map(|each| each.spec.file());
        named.map(PathBuf::as_path).chain(arrays)
    }

    /// Read for each case in turn, so that its arrays are freed before the next.
    pub(super) fn read_inputs(&self) -> Result<Inputs> {
        let archives = self.input_files.iter().map(|path| Archive::read(path));
        Ok(Inputs {
            given: Arguments::new(self.inputs.clone(), archives.collect::<Result<_>>()?)?,
            seed: self.seed,
            fills_missing: self.fills_missing,
            ..Inputs::default()
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Suite {
    version: Option<u32>,
    benchmarks: Vec<Benchmark>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Benchmark {
    name: Option<String>,
    module: PathBuf,
    #[serde(default)]
    devices: Vec<String>,
    #[serde(default)]
    inputs: Vec<String>,
    #[serde(default)]
    input_files: Vec<PathBuf>,
    fill_missing: Option<bool>,
    #[serde(default)]
    seed: u64,
    #[serde(default)]
    flags: Flags,
    manifest: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a map of XLA flags, or a list of NAME=VALUE")]
enum Flags {
    List(Vec<String>),
    Map(BTreeMap<String, serde_yaml::Value>),
}

impl Default for Flags {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

/// `devices`, if there are any, replace those of every entry.
pub fn read(path: &Path, selection: &Selection, devices: &[Device]) -> Result<Vec<Case>> {
    let mut cases: Vec<Case> = Vec::new();
    if path.is_dir() {
        let is_dump = !selection.is_empty() || !dump::modules(path).is_empty();
        let mut names = Names::default();
        for module in if is_dump {
            selection.in_folder(path)?
        } else {
            walk::programs(&[path.to_owned()], &walk::Filter::default())?
        } {
            let name = names.next(module.strip_prefix(path).unwrap_or(&module));
            cases.extend(
                Benchmark {
                    name: Some(name),
                    module,
                    ..Benchmark::default()
                }
                .cases(Path::new(""), devices, |error, _| error)?,
            );
        }
    } else {
        let source = Source::read(path)?;
        let at = |error: Error, keys: &[&str]| {
            error
                .with_label(yaml::span(&source, keys), "")
                .in_source(&source)
                .with_fault(crate::support::error::Fault::Input)
        };
        let suite: Suite = yaml::read(&source)?;
        if let Some(version) = suite.version.filter(|&version| version != VERSION) {
            let error = Error::input(format!(
                "the suite has version {version}, and this xlatool reads version {VERSION}"
            ));
            return Err(at(error.with_help("upgrade xlatool"), &["version"]));
        }
        for (index, entry) in suite.benchmarks.into_iter().enumerate() {
            let in_entry = |error, key: &str| at(error, &["benchmarks", &index.to_string(), key]);
            for mut case in
                entry.cases(path.parent().unwrap_or(Path::new("")), devices, in_entry)?
            {
                case.selection = selection.clone();
                if cases
                    .iter()
                    .any(|other| other.name == case.name && other.device == case.device)
                {
                    let error = Error::input(format!(
                        "two benchmarks on {} are named `{}`",
                        case.device, case.name
                    ));
                    return Err(in_entry(
                        error.with_help("a baseline is matched by name, so give each its own"),
                        "module",
                    ));
                }
                cases.push(case);
            }
        }
    }
    if cases.is_empty() {
        return Err(Error::input(format!(
            "{} has no module to time",
            path.display()
        )));
    }
    Ok(cases)
}

impl Benchmark {
    /// Paths count from `folder`. `at` ties an error to one of the entry's keys.
    fn cases(
        self,
        folder: &Path,
        devices: &[Device],
        at: impl Fn(Error, &str) -> Error,
    ) -> Result<Vec<Case>> {
        let listed = self
            .devices
            .iter()
            .map(|name| name.parse())
            .collect::<Result<Vec<Device>>>()
            .map_err(|error| at(error, "devices"))?;
        let devices = [devices, &listed, &[Device::by_default()?]]
            .into_iter()
            .find(|list| !list.is_empty())
            .unwrap_or_default()
            .to_vec();
        let spec = |text: &String| match text.split_once('@') {
            Some((before, file)) => format!("{before}@{}", folder.join(file).display()).parse(),
            None => text.parse(),
        };
        let specs = self
            .inputs
            .iter()
            .map(spec)
            .collect::<Result<Vec<NamedSpec>>>()
            .map_err(|error| at(error, "inputs"))?;
        let show = |value: &serde_yaml::Value| {
            value.as_str().map_or_else(
                || serde_json::to_string(value).unwrap_or_default(),
                str::to_owned,
            )
        };
        let flags = match self.flags {
            Flags::List(list) => list,
            Flags::Map(map) => map
                .iter()
                .map(|(name, value)| format!("{name}={}", show(value)))
                .collect(),
        };
        let flags = flags
            .iter()
            .map(|flag| flag.parse())
            .collect::<Result<Vec<XlaFlag>>>()
            .map_err(|error| at(error, "flags"))?;
        let case = |device| Case {
            name: self
                .name
                .clone()
                .unwrap_or_else(|| self.module.to_string_lossy().into_owned()),
            module: folder.join(&self.module),
            selection: Selection::default(),
            device,
            inputs: specs.clone(),
            input_files: self
                .input_files
                .iter()
                .map(|file| folder.join(file))
                .collect(),
            // The format lets `inputs` list only the first parameters.
            fills_missing: self.fill_missing.unwrap_or(self.input_files.is_empty()),
            seed: self.seed,
            flags: flags.clone(),
            manifest: self.manifest.as_ref().map(|manifest| folder.join(manifest)),
        };
        Ok(devices.into_iter().map(case).collect())
    }
}

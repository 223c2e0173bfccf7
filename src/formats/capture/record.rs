//! What a capture knows of one module: its `record.json`, its count of calls and its arrays.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{check_version, is_capture, read_json};
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::tensor::{StoredArray, npy};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Record {
    #[serde(skip)]
    folder: PathBuf,
    /// The name of its folder, such as `module_0003.jit_step`.
    #[serde(skip)]
    pub stem: String,
    #[serde(skip)]
    pub number: u64,
    /// One of JAX's own ops, called outside any `jit`.
    pub eager: bool,
    /// The line that called it, as `FILE:LINE`.
    pub source: Option<String>,
    /// The line that defines its function.
    pub defined: Option<String>,
    pub key: Option<Key>,
    pub jaxlib: String,
    /// `cpu` or `gpu`, as JAX names them.
    pub platform: String,
    pub device: String,
    pub xla_flags: Vec<String>,
    pub trace_ms: f64,
    pub lower_ms: f64,
    /// `None` when the compiler failed, or the process ended first.
    pub compile_ms: Option<f64>,
    /// JAX's persistent cache had it.
    pub from_cache: bool,
    pub peak_bytes: Option<u64>,
    pub recompile: Option<Recompile>,
    pub loops: Vec<Loop>,
    pub constants: Vec<Constant>,
    pub call: Option<Call>,
    /// Clauses such as "its results are missing: they would exceed --max-size".
    pub lacks: Vec<String>,
    counter: Counter,
}

/// What the hook knows a module by, when a script compiles it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    name: String,
    /// A digest of the types that it takes and gives.
    signature: String,
    /// A digest of its text without source lines.
    code: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Counter {
    file: String,
    index: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recompile {
    pub cause: Cause,
    pub argument: Option<String>,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Shape,
    Dtype,
    WeakType,
    Sharding,
    Structure,
    Static,
    NewFunction,
    Other,
}

/// A Python loop that tracing unrolled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loop {
    pub source: String,
    pub copies: u64,
    pub ops: u64,
}

/// A large array that the function captured.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constant {
    pub source: Option<String>,
    pub shape: String,
    pub bytes: u64,
}

/// The module's first call, or the one that `--on-nan` kept.
#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    /// From 1.
    pub number: u64,
    /// In seconds since 1970.
    pub started: f64,
    /// What the call made of arguments that had none.
    pub made: Option<NonFinite>,
    pub arguments: Option<Vec<RecordedArray>>,
    pub results: Option<Vec<RecordedArray>>,
}

/// The worse comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NonFinite {
    Nan,
    Inf,
}

impl std::fmt::Display for NonFinite {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Nan => "a NaN",
            Self::Inf => "an infinity",
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct RecordedArray {
    /// The digest that names its file. `None` for what has no content, such as a token.
    array: Option<String>,
}

pub(super) fn number_and_name(stem: &str) -> Option<(u64, &str)> {
    let (number, name) = stem.strip_prefix("module_")?.split_once('.')?;
    Some((number.parse().ok()?, name))
}

impl Record {
    /// `None` unless `folder` is a capture that has this module.
    pub fn of_module(folder: &Path, stem: &str) -> Result<Option<Self>> {
        if !is_capture(folder) {
            return Ok(None);
        }
        check_version(folder)?;
        Self::read(folder, stem)
    }

    pub(super) fn read(folder: &Path, stem: &str) -> Result<Option<Self>> {
        // The hook writes the module after its record, and may be killed in between.
        if !folder.join(stem).join("module.mlir").is_file() {
            return Ok(None);
        }
        let Some((number, _)) = number_and_name(stem) else {
            return Ok(None);
        };
        Ok(Some(Self {
            folder: folder.to_owned(),
            stem: stem.to_owned(),
            number,
            ..read_json(&folder.join(stem).join("record.json"))?
        }))
    }

    /// The module's name without `jit_`.
    pub fn function(&self) -> &str {
        let name = number_and_name(&self.stem).map_or(&*self.stem, |(_, name)| name);
        name.strip_prefix("jit_").unwrap_or(name)
    }

    /// A clause that says why it has no `arguments` or no `results`.
    pub fn why_without(&self, what: &str) -> String {
        let stated = self.lacks.iter().rfind(|lack| lack.contains(what));
        stated.cloned().unwrap_or_else(|| match self.call {
            None => format!("it has no {what}, since it was never called"),
            Some(_) => format!("it has no {what}, since its call did not finish"),
        })
    }

    pub fn calls(&self) -> Result<u64> {
        let path = self.file_in("calls", &self.counter.file)?;
        let mut bytes = [0; 8];
        std::fs::File::open(&path)
            .and_then(|file| file.read_exact_at(&mut bytes, 8 * u64::from(self.counter.index)))
            .map_err(|error| files::cannot_read(&path, &error))?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn array(&self, recorded: &RecordedArray) -> Result<Option<StoredArray>> {
        let read = |digest| npy::read(&self.file_in("arrays", digest)?.with_extension("npy"));
        recorded.array.as_deref().map(read).transpose()
    }

    fn file_in(&self, folder: &str, name: &str) -> Result<PathBuf> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let message = format!(
                "the record of {} is damaged: {name:?} is not a digest",
                self.stem
            );
            return Err(Error::input(message).with_help("capture the command again"));
        }
        Ok(self.folder.join(folder).join(name))
    }
}

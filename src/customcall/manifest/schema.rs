//! A manifest as it is written, and the checks that its types cannot express.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_yaml::Value;

use super::{CallTarget, FilePath, KernelInterface, KernelOrigin, PythonOrigin};
use crate::customcall::cuda::{Argument, Code, CudaKernel, Expression};
use crate::customcall::descriptor::Descriptor;
use crate::customcall::{Platform, parse_version};
use crate::hlo::ApiVersion;
use crate::support::error::Error;

/// An error, with the keys that lead to its place from the target's entry.
type Checked<T> = Result<T, (Vec<&'static str>, Error)>;

#[derive(Deserialize)]
#[serde(expecting = "a manifest, which has the key `targets`")]
pub struct Header {
    pub version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    pub targets: BTreeMap<String, Option<TargetFields>>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a target's keys, such as `cpu` and `gpu`"
)]
pub struct TargetFields {
    api_version: Option<Value>,
    cpu: Option<Location>,
    gpu: Option<Location>,
    command_buffer: bool,
    tuples: Tuples,
    builtin: bool,
    operand_layouts: Vec<Vec<i64>>,
    result_layouts: Vec<Vec<i64>>,
    aliases: Vec<Alias>,
    has_side_effect: bool,
    descriptor: Option<serde_yaml::Mapping>,
    packed: bool,
    replaces: Locations,
}

#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "the old kernel, under `cpu` or `gpu`"
)]
struct Locations {
    cpu: Option<Location>,
    gpu: Option<Location>,
}

impl Locations {
    fn check(self, name: &str, folder: &Path) -> Checked<BTreeMap<Platform, KernelOrigin>> {
        let mut origins = BTreeMap::new();
        for (platform, location) in [(Platform::Cpu, self.cpu), (Platform::Gpu, self.gpu)] {
            let Some(location) = location else { continue };
            let origin = location.check(name, platform, folder);
            origins.insert(platform, origin.map_err(under(platform.name()))?);
        }
        Ok(origins)
    }
}

fn under(key: &'static str) -> impl Fn((Vec<&'static str>, Error)) -> (Vec<&'static str>, Error) {
    move |(keys, error)| ([&[key], &keys[..]].concat(), error)
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Tuples {
    #[default]
    Nested,
    Flat,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Alias {
    operand: usize,
    result: usize,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a kernel's place, such as {library: libkernels.so, symbol: name}"
)]
struct Location {
    library: Option<PathBuf>,
    symbol: Option<String>,
    python: Option<String>,
    path: Option<PathBuf>,
    init: Option<String>,
    capsule: Option<String>,
    cuda: Option<PathBuf>,
    ptx: Option<PathBuf>,
    entry: Option<String>,
    grid: Option<Value>,
    block: Option<Value>,
    shared_bytes: Option<Value>,
    arguments: Option<Vec<Value>>,
    options: Option<Vec<String>>,
}

fn fault<T>(key: &'static str, message: impl Into<String>, help: &str) -> Checked<T> {
    Err((vec![key], Error::input(message).with_help(help)))
}

/// A number or a string, as text.
fn word(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => serde_yaml::to_string(other)
            .unwrap_or_default()
            .trim()
            .to_owned(),
    }
}

impl TargetFields {
    pub fn check(self, name: &str, folder: &Path) -> Checked<CallTarget> {
        let api_version = match self.api_version.as_ref().map(word) {
            Some(text) if parse_version(&text).is_none() => {
                let help = "the versions are 1 (original), 2 (status-returning), 3 (unified) and \
                            4 (typed-ffi)";
                return fault("api_version", format!("unknown API version `{text}`"), help);
            }
            text => text.and_then(|text| parse_version(&text)),
        };
        let (cpu, gpu) = (self.cpu, self.gpu);
        let origins = Locations { cpu, gpu }.check(name, folder)?;
        let replaces = self
            .replaces
            .check(name, folder)
            .map_err(under("replaces"))?;
        if !replaces.is_empty() && api_version != Some(ApiVersion::TypedFfi) {
            let message = format!("`{name}` replaces a kernel, and is not typed");
            return fault("replaces", message, "add `api_version: 4`");
        }
        if self.packed && self.descriptor.is_none() {
            return fault(
                "packed",
                "`packed` describes a `descriptor`",
                "add its fields",
            );
        }
        let lay_out = |fields: serde_yaml::Mapping| {
            let pairs = fields
                .iter()
                .map(|(name, of_type)| (word(name), word(of_type)));
            Descriptor::lay_out(&pairs.collect::<Vec<_>>(), self.packed)
        };
        let descriptor = self.descriptor.map(lay_out).transpose();
        let descriptor = descriptor.map_err(|error| (vec!["descriptor"], error))?;
        if self.builtin && !origins.is_empty() {
            return fault(
                "builtin",
                format!("`{name}` is built in, and yet has a kernel"),
                "remove one of the two",
            );
        }
        for (key, layouts) in [
            ("operand_layouts", &self.operand_layouts),
            ("result_layouts", &self.result_layouts),
        ] {
            if let Some(bad) = layouts
                .iter()
                .find(|layout| !(0..layout.len() as i64).all(|axis| layout.contains(&axis)))
            {
                return fault(
                    key,
                    format!("{bad:?} is not a layout"),
                    "list each dimension once, from minor to major",
                );
            }
        }
        let interface = KernelInterface {
            operand_layouts: self.operand_layouts,
            result_layouts: self.result_layouts,
            aliases: self
                .aliases
                .iter()
                .map(|alias| (alias.operand, alias.result))
                .collect(),
            has_side_effect: self.has_side_effect,
        };
        let command_buffer = self.command_buffer;
        let flat_tuples = self.tuples == Tuples::Flat;
        let builtin = self.builtin;
        Ok(CallTarget {
            api_version,
            origins,
            command_buffer,
            flat_tuples,
            builtin,
            interface,
            descriptor,
            replaces,
        })
    }
}

impl Location {
    fn check(self, name: &str, platform: Platform, folder: &Path) -> Checked<KernelOrigin> {
        const LAUNCH: [&str; 5] = ["entry", "grid", "block", "shared_bytes", "arguments"];
        let allowed: Vec<&str> = match (&self.python, &self.cuda, &self.ptx) {
            (Some(_), ..) => vec!["python", "path", "init", "capsule", "symbol"],
            (_, Some(_), _) => [&["cuda", "options"], &LAUNCH[..]].concat(),
            (.., Some(_)) => [&["ptx"], &LAUNCH[..]].concat(),
            _ => vec!["library", "symbol"],
        };
        if let Some(stray) = self.keys().find(|key| !allowed.contains(key)) {
            let help = format!(
                "a kernel comes from one of `library`, `python`, `cuda` and `ptx`; this one takes \
                 {}",
                allowed.join(", ")
            );
            return fault(
                stray,
                format!("`{stray}` does not go with `{}`", allowed[0]),
                &help,
            );
        }
        let file = |path: &PathBuf| FilePath {
            path: folder.join(path),
            was_relative: path.is_relative(),
        };
        let code = match (&self.cuda, &self.ptx) {
            (Some(path), _) => Some(Code::Cuda {
                path: folder.join(path),
                options: self.options.clone().unwrap_or_default(),
            }),
            (_, ptx) => ptx.as_ref().map(|path| Code::Ptx(folder.join(path))),
        };
        let symbol = self.symbol.clone().unwrap_or_else(|| name.to_owned());
        Ok(match (code, &self.python) {
            (Some(_), _) if platform == Platform::Cpu => {
                return fault(
                    allowed[0],
                    "a CUDA kernel cannot run on the CPU",
                    "move it under `gpu`",
                );
            }
            (Some(code), _) => KernelOrigin::Cuda(Box::new(self.launch(name, code)?)),
            (None, Some(module)) => KernelOrigin::Python(PythonOrigin {
                module: module.clone(),
                path: self.path.as_ref().map(file),
                init: self.init,
                capsule: self.capsule.unwrap_or_else(|| "registrations".to_owned()),
                key: symbol,
            }),
            (None, None) => KernelOrigin::Symbol {
                library: self.library.as_ref().map(file),
                symbol,
            },
        })
    }

    fn keys(&self) -> impl Iterator<Item = &'static str> {
        macro_rules! given {
            ($($key:ident)*) => { [$(self.$key.as_ref().map(|_| stringify!($key))),*] };
        }
        given!(library symbol python path init capsule cuda ptx entry grid block shared_bytes arguments options)
            .into_iter()
            .flatten()
    }

    fn launch(&self, name: &str, code: Code) -> Checked<CudaKernel> {
        let expression = |key, value: &Value| {
            Expression::parse(&word(value)).map_err(|error| (vec![key], error))
        };
        let sizes = |key, value: &Option<Value>| match value {
            Some(Value::Sequence(sizes)) if (1..=3).contains(&sizes.len()) => {
                sizes.iter().map(|size| expression(key, size)).collect()
            }
            Some(Value::Sequence(_)) | None => fault(
                key,
                format!("a CUDA kernel needs `{key}`, with one to three sizes"),
                "for a thread an element, write `grid: \"cdiv(out0.size, 256)\"` and `block: 256`",
            ),
            Some(size) => Ok(vec![expression(key, size)?]),
        };
        let argument =
            |value| Argument::parse(&word(value)).map_err(|error| (vec!["arguments"], error));
        Ok(CudaKernel {
            code,
            entry: self.entry.clone().unwrap_or_else(|| name.to_owned()),
            grid: sizes("grid", &self.grid)?,
            block: sizes("block", &self.block)?,
            shared_bytes: expression(
                "shared_bytes",
                self.shared_bytes.as_ref().unwrap_or(&0.into()),
            )?,
            arguments: self
                .arguments
                .as_ref()
                .map(|list| list.iter().map(argument).collect())
                .transpose()?,
        })
    }
}

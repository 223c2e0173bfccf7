//! The file of flags that `tune` writes, and `--flags-from` reads.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_yaml::Value;

use crate::backends::XlaFlag;
use crate::source::{Source, yaml};
use crate::support::error::{Error, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a file that `xlatool tune -o` wrote")]
struct FlagsFile {
    version: u32,
    /// For people: what the flags were tuned for.
    #[serde(default)]
    tuned_for: String,
    flags: BTreeMap<String, Value>,
}

/// The flags as `jax.jit` takes them.
pub fn compiler_options(flags: &[XlaFlag]) -> serde_json::Map<String, serde_json::Value> {
    flags
        .iter()
        .map(|flag| (flag.name.clone(), typed_value(flag)))
        .collect()
}

/// A flag's value in its own type.
fn typed_value(flag: &XlaFlag) -> serde_json::Value {
    match (&*flag.value, flag.value.parse::<i64>()) {
        (_, Ok(number)) => number.into(),
        ("True" | "False", _) => (flag.value == "True").into(),
        (text, _) => text.into(),
    }
}

/// JSON, which is YAML too.
pub fn write_flags(flags: &[XlaFlag], tuned_for: &str) -> String {
    let flags: BTreeMap<_, _> = flags
        .iter()
        .map(|flag| (&flag.name, typed_value(flag)))
        .collect();
    format!(
        "{:#}\n",
        serde_json::json!({"version": VERSION, "tuned_for": tuned_for, "flags": flags})
    )
}

pub fn read_flags(path: &Path) -> Result<Vec<XlaFlag>> {
    let source = Source::read(path)?;
    let file: FlagsFile = yaml::read(&source)?;
    if file.version != VERSION {
        return Err(Error::input(format!(
            "{} has version {}, and this xlatool reads version {VERSION}",
            source.name(),
            file.version
        )));
    }
    let flag = |(name, value): (&String, &Value)| match value {
        Value::String(text) => Ok(XlaFlag::new(name, text)),
        Value::Bool(truth) => Ok(XlaFlag::new(name, &truth.to_string())),
        Value::Number(number) => Ok(XlaFlag::new(name, &number.to_string())),
        _ => Err(Error::input(format!(
            "in {}, `{name}` needs a word, a number or a boolean",
            source.name()
        ))),
    };
    file.flags.iter().map(flag).collect()
}

//! The options that a dumped module was compiled with: `NAME.debug_options`, and `compile_options`
//! as text or proto. A capture has the `XLA_FLAGS` of its process too.

use std::collections::BTreeMap;
use std::path::Path;

use prost::Message;

use super::names::Form;
use crate::formats::capture::Record;
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::support::files;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CompilerOptions {
    pub replicas: Option<usize>,
    pub partitions: Option<usize>,
    /// Values of XLA's `EffortLevel`; 0 where the dump has none.
    pub optimization_level: i32,
    pub memory_fitting_level: i32,
    /// The debug options that differ from the defaults. A list has commas between its values.
    pub flags: BTreeMap<String, String>,
}

pub(super) fn read(folder: &Path, stem: &str) -> Result<CompilerOptions> {
    let mut options = CompilerOptions::default();
    let debug_options = folder.join(format!("{stem}.debug_options"));
    if debug_options.metadata().is_ok_and(|file| file.len() > 0) {
        options.add_debug_options(Source::read(&debug_options)?.text()?);
    }
    for flag in Record::of_module(folder, stem)?
        .iter()
        .flat_map(|record| &record.xla_flags)
    {
        if let Some(flag) = flag.strip_prefix("--") {
            let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
            options.flags.insert(name.to_owned(), value.to_owned());
        }
    }
    let [text, binary] = ["textproto", "pb"]
        .map(|ending| folder.join(stem).join(format!("compile_options.{ending}")));
    let is_left_over = binary.is_file() && options.flags.contains_key("xla_dump_hlo_as_proto");
    if text.is_file() && !is_left_over {
        options.add_text(Source::read(&text)?.text()?);
    } else if binary.is_file() {
        let bytes = files::read(&binary)?;
        let damaged = |error| Error::input(format!("{} is damaged: {error}", binary.display()));
        options.add_proto(CompileOptionsProto::decode(&bytes[..]).map_err(damaged)?);
    }
    Ok(options)
}

/// Of text and proto, the form that the latest dump did not write. Each dump rewrites its options.
pub(super) fn form_left_out(folder: &Path, stem: &str) -> Option<Form> {
    let text = std::fs::read_to_string(folder.join(format!("{stem}.debug_options"))).ok()?;
    let is_set =
        |name: &str| scalars(&text).any(|(path, value)| path == [name] && value != "false");
    match (
        is_set("xla_dump_hlo_as_text"),
        is_set("xla_dump_hlo_as_proto"),
    ) {
        _ if !is_set("xla_dump_to") => None,
        (_, false) => Some(Form::Proto),
        (false, true) => Some(Form::Text),
        (true, true) => None,
    }
}

impl CompilerOptions {
    fn add_debug_options(&mut self, text: &str) {
        for (path, value) in scalars(text) {
            let [name] = path[..] else { continue };
            let list = self
                .flags
                .entry(name.to_owned())
                .and_modify(|list| list.push(','))
                .or_default();
            list.push_str(value);
        }
    }

    fn add_text(&mut self, text: &str) {
        const BUILD: &str = "executable_build_options";
        const COMMAND_BUFFERS: &str = "xla_gpu_enable_command_buffer";
        let mut key = "";
        let mut has_debug_options = false;
        let mut has_command_buffers = false;
        for (path, value) in scalars(text) {
            match path[..] {
                [BUILD, "num_replicas"] => self.replicas = value.parse().ok(),
                [BUILD, "num_partitions"] => self.partitions = value.parse().ok(),
                [BUILD, "optimization_level"] => self.optimization_level = effort(value),
                [BUILD, "memory_fitting_level"] => self.memory_fitting_level = effort(value),
                [BUILD, "debug_options", name] => {
                    has_debug_options |= name.starts_with("xla_gpu_");
                    has_command_buffers |= name == COMMAND_BUFFERS;
                }
                ["env_option_overrides", "key"] => key = value,
                ["env_option_overrides", "value", _] => {
                    _ = self.flags.insert(key.to_owned(), value.to_owned())
                }
                _ => {}
            }
        }
        // A list that was emptied leaves no line among the options that differ.
        if has_debug_options && !has_command_buffers {
            self.flags.entry(COMMAND_BUFFERS.to_owned()).or_default();
        }
    }

    fn add_proto(&mut self, proto: CompileOptionsProto) {
        let build = proto.build.unwrap_or_default();
        let count = |count: u64| (count > 0).then_some(count as usize);
        (self.replicas, self.partitions) = (count(build.replicas), count(build.partitions));
        (self.optimization_level, self.memory_fitting_level) =
            (build.optimization_level, build.memory_fitting_level);
        for (
            name,
            Override {
                text,
                flag,
                integer,
                real,
            },
        ) in proto.overrides
        {
            let forms = [
                text,
                flag.map(|x| x.to_string()),
                integer.map(|x| x.to_string()),
                real.map(|x| x.to_string()),
            ];
            self.flags.extend(
                forms
                    .into_iter()
                    .flatten()
                    .map(|value| (name.clone(), value)),
            );
        }
    }
}

/// `EFFORT_O0` is 9, and each further level ten more.
fn effort(name: &str) -> i32 {
    name.strip_prefix("EFFORT_O")
        .and_then(|level| level.parse::<u8>().ok())
        .map_or(0, |level| 10 * i32::from(level) + 9)
}

/// Each value of a text proto as XLA prints it, a field a line, with the names that lead to it.
fn scalars(text: &str) -> impl Iterator<Item = (Vec<&str>, &str)> {
    let mut path = Vec::new();
    text.lines().map(str::trim).filter_map(move |line| {
        if let Some(message) = line.strip_suffix('{') {
            path.push(message.trim_end_matches([' ', ':']));
        } else if line == "}" {
            path.pop();
        } else if let Some((name, value)) = line.split_once(':') {
            return Some((
                [&path[..], &[name]].concat(),
                value.trim().trim_matches('"'),
            ));
        }
        None
    })
}

#[derive(Message)]
struct CompileOptionsProto {
    #[prost(message, optional, tag = "3")]
    build: Option<BuildOptionsProto>,
    #[prost(btree_map = "string, message", tag = "7")]
    overrides: BTreeMap<String, Override>,
}

#[derive(Message)]
struct BuildOptionsProto {
    #[prost(uint64, tag = "4")]
    replicas: u64,
    #[prost(uint64, tag = "5")]
    partitions: u64,
    #[prost(int32, tag = "24")]
    optimization_level: i32,
    #[prost(int32, tag = "25")]
    memory_fitting_level: i32,
}

#[derive(Message, PartialEq)]
struct Override {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
    #[prost(bool, optional, tag = "2")]
    flag: Option<bool>,
    #[prost(int64, optional, tag = "3")]
    integer: Option<i64>,
    #[prost(double, optional, tag = "4")]
    real: Option<f64>,
}

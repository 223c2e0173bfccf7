//! What `observer.py` saw in one run of a library's tests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::customcall::sources::{SourceFile, Use};
use crate::support::files;

#[derive(Default)]
pub struct Recording {
    /// Of the JAX that the tests imported, if they did.
    pub jax_version: Option<String>,
    /// By file of the library, each with its line.
    pub events: BTreeMap<PathBuf, Vec<(usize, Event)>>,
    /// The compiled calls of targets that the tests registered.
    pub calls: BTreeSet<Call>,
    /// The names in the source that this JAX lacks.
    pub missing: BTreeSet<String>,
}

#[derive(Clone, Deserialize)]
pub enum Event {
    Registration {
        target: String,
        is_typed: bool,
    },
    Lowering(Lowering),
    /// The Python type of an `ir_constant`'s value, or `array`.
    Constant(String),
    /// Something that JAX 0.4 allowed and no edit mends: the problem, and what to write.
    Outdated(String, String),
}

#[derive(Clone, Deserialize)]
pub struct Lowering {
    /// NumPy's type of each that is a scalar.
    pub operands: Vec<Option<String>>,
    pub results: usize,
    /// The variables that hold a rule's context, each with the number of the rule's operands.
    pub contexts: BTreeMap<String, usize>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub target: String,
    pub is_typed: bool,
    pub is_on_cpu: bool,
    /// Its types, layouts, aliases, side effects and descriptor, in words.
    pub interface: String,
    pub has_tuples: bool,
}

#[derive(Deserialize)]
enum Record {
    Started(String),
    /// A file's digest, and a line.
    At(String, usize, Event),
    Call(Call),
    Missing(String),
}

impl Recording {
    pub fn read(folder: &Path, sources: &[SourceFile]) -> Self {
        let digest = |file: &SourceFile| {
            String::from_iter(
                Sha256::digest(file.stored_text())
                    .iter()
                    .map(|byte| format!("{byte:02x}")),
            )
        };
        let python = sources.iter().filter(|file| file.language.has_python());
        let digests = Vec::from_iter(python.map(|file| (digest(file), &file.path)));
        let logs = files::names_in(folder)
            .into_iter()
            .filter(|name| name.ends_with(".jsonl"));
        let logs = String::from_iter(
            logs.filter_map(|name| std::fs::read_to_string(folder.join(name)).ok()),
        );
        let mut recording = Self::default();
        // A process that was killed may have left half a line.
        for record in logs
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
        {
            match record {
                Record::Started(version) => recording.jax_version = Some(version),
                Record::At(file, line, event) => {
                    for (_, path) in digests.iter().filter(|(digest, _)| *digest == file) {
                        recording
                            .events
                            .entry(path.to_path_buf())
                            .or_default()
                            .push((line, event.clone()));
                    }
                }
                Record::Call(call) => drop(recording.calls.insert(call)),
                Record::Missing(name) => drop(recording.missing.insert(name)),
            }
        }
        recording
    }

    /// Python gives a call the line of its function. A name that is passed on may be called anywhere.
    pub fn at(&self, used: &Use<'_>) -> impl Iterator<Item = &Event> {
        let lines = match used.call {
            Some(_) => used.node.start_position().row + 1..=used.node.end_position().row + 1,
            None => 0..=usize::MAX,
        };
        let events = self
            .events
            .get(&used.file.source.path)
            .into_iter()
            .flatten();
        events
            .filter(move |(line, _)| lines.contains(line))
            .map(|(_, event)| event)
    }

    pub fn lowerings(&self, used: &Use<'_>) -> Vec<&Lowering> {
        let lowerings = self.at(used).filter_map(|event| match event {
            Event::Lowering(lowering) => Some(lowering),
            _ => None,
        });
        lowerings.collect()
    }

    pub fn constant_types(&self, used: &Use<'_>) -> BTreeSet<&str> {
        let types = self.at(used).filter_map(|event| match event {
            Event::Constant(name) => Some(&**name),
            _ => None,
        });
        types.collect()
    }

    /// The file and line of the library that registers each target.
    pub fn registrations(&self) -> BTreeMap<&str, (&Path, usize)> {
        let mut places = BTreeMap::new();
        for (path, events) in &self.events {
            for (line, event) in events {
                if let Event::Registration { target, .. } = event {
                    places.insert(&**target, (&**path, *line));
                }
            }
        }
        places
    }
}

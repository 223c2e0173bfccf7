//! Ports a library's source to typed FFI, and holds the port to the library's own tests.
//!
//! Invariant: the tests run in a copy, and only [`Port::write`] touches the user's files.

mod edits;
mod handlers;
mod helper;
mod imports;
mod leftovers;
mod lowerings;
mod recording;
mod renames;
mod rewrite;
mod rewriter;
mod trial;

use std::collections::BTreeSet;
use std::path::Path;

use super::file::unified_diff;
use super::sources::{Language, Project, SourceFile};
use crate::formats::walk::Filter;
use crate::support::error::{Error, Result};
use crate::support::files::{self, Replacements};
use crate::support::inputs;
pub use leftovers::Leftover;
use leftovers::State;
use trial::Help;
pub use trial::Trial;

pub struct Port {
    original: Vec<SourceFile>,
    /// In the order of the original, and then a new header.
    ported: Vec<SourceFile>,
    /// The tests with `adopt`'s help. `None` if nothing is legacy.
    pub before: Option<Trial>,
    pub after: Trial,
}

impl Port {
    /// `command` builds and tests the library, in a shell in `root`.
    pub fn make(root: &Path, command: &str, filter: &Filter<'_>) -> Result<Self> {
        if !root.is_dir() {
            return Err(Error::usage(format!("{} is not a folder", root.display()))
                .with_help("name the folder that the test command runs in"));
        }
        let mut original = Project::read(&[root.to_owned()], filter)?.files;
        // A link's file is either here under its own name, or not the library's to change.
        original.retain(|file| !file.path.is_symlink());
        if original.is_empty() {
            return Err(Error::input(format!(
                "{} holds no Python, Cython, C, C++ or CUDA source",
                root.display()
            )));
        }
        let findings = Project::of(original.clone()).findings();
        let has_finding = |file: &&SourceFile| {
            findings
                .iter()
                .any(|found| Path::new(&found.file) == file.path)
        };
        check_utf8(original.iter().filter(has_finding))?;
        let is_legacy = !findings.is_empty();
        let before = is_legacy
            .then(|| Trial::run(root, command, &original, Help::Adopted))
            .transpose()?;
        let ported = match &before {
            Some(before) => rewrite::rewrite(&original, &before.recording),
            None => original.clone(),
        };
        let pairs = original.iter().zip(&ported);
        check_utf8(pairs.filter_map(|(old, new)| (old.text != new.text).then_some(old)))?;
        let after = Trial::run(root, command, &ported, Help::None)?;
        Ok(Self {
            original,
            ported,
            before,
            after,
        })
    }

    /// Each file that changes, with what it was.
    fn changes(&self) -> impl Iterator<Item = (Option<&SourceFile>, &SourceFile)> {
        let pairs = self
            .ported
            .iter()
            .enumerate()
            .map(|(index, new)| (self.original.get(index), new));
        pairs.filter(|(old, new)| old.is_none_or(|old| old.text != new.text))
    }

    pub fn changed_files(&self) -> usize {
        self.changes().count()
    }

    /// For `git apply` or `patch -p1` in `root`.
    pub fn diff(&self, root: &Path) -> String {
        let of_file = |(old, new): (Option<&SourceFile>, &SourceFile)| {
            let name = new
                .path
                .strip_prefix(root)
                .unwrap_or(&new.path)
                .to_string_lossy();
            let old = old.map(SourceFile::stored_text);
            unified_diff(&name, old.as_deref(), &new.stored_text())
        };
        self.changes().map(of_file).collect()
    }

    /// Changes all files or none.
    pub fn write(&self) -> Result<()> {
        let mut replacements = Replacements::default();
        for (old, new) in self.changes() {
            // The tests take a while, and the user may have gone on working.
            let current = new
                .path
                .exists()
                .then(|| files::read(&new.path))
                .transpose()?;
            if current != old.map(|old| old.stored_text().into_bytes()) {
                let message = format!(
                    "{} is not what the port started from, so no file was changed",
                    new.path.display()
                );
                return Err(Error::input(message).with_help(
                    "run port again. If --exclude or .gitignore hides a file of that name, move \
                     it away first",
                ));
            }
            inputs::allow_replacing(&new.path);
            replacements.prepare(&new.path, new.stored_text().as_bytes())?;
        }
        replacements.commit(crate::worker::note)
    }

    /// The library's targets that the tests compiled as typed calls after the port, and its others.
    pub fn targets(&self) -> [BTreeSet<&str>; 2] {
        let recording = &self.after.recording;
        let called = BTreeSet::from_iter(
            recording
                .calls
                .iter()
                .filter(|call| call.is_typed)
                .map(|call| &*call.target),
        );
        let registered = recording.registrations().into_keys();
        let (own, others): (BTreeSet<_>, _) =
            registered.partition(|target| called.contains(target));
        // Cython registers with no frame of its own.
        [
            if own.is_empty() && self.registers_in_cython() {
                called
            } else {
                own
            },
            others,
        ]
    }

    fn registers_in_cython(&self) -> bool {
        let mut cython = self
            .ported
            .iter()
            .filter(|file| file.language == Language::Cython);
        cython.any(|file| file.text.contains("register_ffi_target"))
    }

    /// With the lines of the port if that `is_written`, and else with those of the original.
    pub fn leftovers(&self, is_written: bool) -> BTreeSet<Leftover> {
        let after = State {
            files: &self.ported,
            recording: &self.after.recording,
        };
        let mut of_port = leftovers::after_port(after);
        let mut of_original = self.before.as_ref().map_or_else(Vec::new, |before| {
            let before = State {
                files: &self.original,
                recording: &before.recording,
            };
            leftovers::before_port(before, after, self.after.status.success())
        });
        for leftover in if is_written {
            &mut of_original
        } else {
            &mut of_port
        } {
            if let Some((Some(old), new)) =
                self.changes().find(|(_, new)| new.path == leftover.file)
            {
                let (from, to) = if is_written { (old, new) } else { (new, old) };
                leftover.line = leftovers::moved_line(&from.text, &to.text, leftover.line);
            }
        }
        of_port.into_iter().chain(of_original).collect()
    }
}

fn check_utf8<'f>(mut to_edit: impl Iterator<Item = &'f SourceFile>) -> Result<()> {
    match to_edit.find(|file| !file.is_utf8) {
        Some(file) => Err(Error::input(format!(
            "{} must be edited, but it is not UTF-8",
            file.path.display()
        ))
        .with_help("convert it first: iconv -f ENCODING -t utf-8")),
        None => Ok(()),
    }
}

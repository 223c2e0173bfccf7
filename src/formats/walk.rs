//! Finds the program files among the paths that a user names.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::saved_model;
use crate::hlo::proto::wire;
use crate::source::{self, BYTECODE_MAGIC, Source};
use crate::stablehlo::Exported;
use crate::support::error::{Error, Result};
use crate::support::parallel;

/// Endings that mark a program even when it is damaged, with or without a further `.gz` or `.zst`.
const PROGRAM_ENDINGS: &[&str] = &[
    ".hlo",
    ".mlir",
    ".mlirbc",
    ".stablehlo",
    ".hlo.json",
    ".hlo.pb",
    ".hlo.pbtxt",
    ".hlo.txt",
    ".jaxexport",
];

/// Which files count.
#[derive(Default)]
pub struct Filter<'f> {
    /// Patterns as `.gitignore` has them.
    pub exclude: &'f [String],
    pub respects_gitignore: bool,
    /// Whether a named file that holds no program is passed over, as one in a folder is.
    pub ignores_unknown: bool,
}

/// Each named file as it is, and the programs under each named folder, sorted and listed once.
///
/// Hidden entries and links to folders are not followed. A folder with no program is an error,
/// so that a check which looked at nothing never passes.
pub fn programs(paths: &[PathBuf], filter: &Filter<'_>) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let here = exclusions(Path::new("."), filter.exclude)?;
    for path in paths {
        if path == Path::new("-") || !path.is_dir() {
            let counts = !is_excluded(&here, path) && (!filter.ignores_unknown || is_program(path));
            found.extend(counts.then(|| path.clone()));
            continue;
        }
        let inside = programs_under(path, filter, &here)?;
        if inside.is_empty() && !filter.ignores_unknown {
            let message = format!("{} holds no HLO or StableHLO file", path.display());
            return Err(Error::input(message).with_help(
                "a folder is searched for files that start as modules, protos, exports or \
                 SavedModels; name any other file itself",
            ));
        }
        found.extend(inside);
    }
    Ok(each_once(found))
}

fn exclusions(root: &Path, patterns: &[String]) -> Result<Gitignore> {
    let invalid = |error: ignore::Error| Error::usage(format!("--exclude: {error}"));
    let mut builder = GitignoreBuilder::new(root);
    for pattern in patterns {
        builder
            .add_line(None, pattern.trim_start_matches("./"))
            .map_err(invalid)?;
    }
    builder.build().map_err(invalid)
}

fn is_excluded(exclusions: &Gitignore, path: &Path) -> bool {
    let matches = |part: &Path| exclusions.matched(part, part != path).is_ignore();
    path.ancestors()
        .any(|part| part.file_name().is_some() && matches(part))
}

/// Each named file and all files under each named folder, whatever they hold. A folder inside
/// that `is_pruned` is left out.
pub fn files(
    paths: &[PathBuf],
    filter: &Filter<'_>,
    is_pruned: fn(&Path) -> bool,
) -> Result<Vec<PathBuf>> {
    let here = exclusions(Path::new("."), filter.exclude)?;
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() {
            found.extend(files_under(path, filter, &here, is_pruned)?);
        } else if !is_excluded(&here, path) {
            found.push(path.clone());
        }
    }
    Ok(each_once(found))
}

fn each_once(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = rustc_hash::FxHashSet::default();
    paths.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    paths
}

fn programs_under(root: &Path, filter: &Filter<'_>, here: &Gitignore) -> Result<Vec<PathBuf>> {
    let files = files_under(root, filter, here, |_| false)?;
    let verdicts = parallel::map(&files, |path| is_program(path));
    let programs = files
        .into_iter()
        .zip(verdicts)
        .filter(|&(_, is_one)| is_one);
    Ok(programs.map(|(path, _)| path).collect())
}

/// A pattern may start at the working folder, as `here` has it, or at `root`.
fn files_under(
    root: &Path,
    filter: &Filter<'_>,
    here: &Gitignore,
    is_pruned: fn(&Path) -> bool,
) -> Result<Vec<PathBuf>> {
    let excluded = [here.clone(), exclusions(root, filter.exclude)?];
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(filter.respects_gitignore)
        .ignore(false)
        .require_git(
            root.canonicalize()
                .is_ok_and(|root| is_in_repository(&root)),
        )
        .hidden(true)
        .filter_entry(move |entry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            let is_excluded = excluded
                .iter()
                .any(|each| each.matched(entry.path(), is_folder).is_ignore());
            !(is_excluded || is_folder && is_pruned(entry.path()))
        });
    let mut files = Vec::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| Error::input(format!("cannot read {error}")))?;
        files.extend(entry.path().is_file().then(|| entry.into_path()));
    }
    files.sort();
    Ok(files)
}

/// In one, the `.gitignore` files above its top do not count. Outside of any, all do.
fn is_in_repository(folder: &Path) -> bool {
    folder.ancestors().any(|above| above.join(".git").exists())
}

fn is_program(path: &Path) -> bool {
    let name = path.to_string_lossy().to_ascii_lowercase();
    let plain_name = [".gz", ".zst"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(&name);
    if PROGRAM_ENDINGS
        .iter()
        .any(|ending| plain_name.ends_with(ending))
    {
        return true;
    }
    let head = match source::head(path) {
        Ok(head) => head,
        // A file that may not be read is kept, so that reading it reports why.
        Err(error) => return error.kind() == std::io::ErrorKind::PermissionDenied,
    };
    let whole =
        |test: fn(&[u8]) -> bool| Source::read(path).is_ok_and(|source| test(source.bytes()));
    match head[..] {
        _ if head.starts_with(BYTECODE_MAGIC) || source::starts_as_module(&head) => true,
        _ if plain_name.ends_with(saved_model::GRAPHS) => {
            !saved_model::is_one(&head)
                || whole(|bytes| saved_model::is_cut_short(bytes) || holds_bytecode(bytes))
        }
        _ if saved_model::is_one(&head) => whole(holds_bytecode),
        [root, _, 0, 0, ..] if root % 4 == 0 && !plain_name.ends_with(".safetensors") => {
            whole(is_export)
        }
        [0x0a, ..] if !head.is_ascii() || head.contains(&0x12) => whole(is_hlo_proto),
        _ => is_hlo_text_proto(&head),
    }
}

/// Of a SavedModel that is cut short, only the bytes tell.
fn holds_bytecode(model: &[u8]) -> bool {
    match saved_model::is_cut_short(model) {
        true => memchr::memmem::find(model, BYTECODE_MAGIC).is_some(),
        false => !saved_model::modules(model).is_empty(),
    }
}

fn is_export(bytes: &[u8]) -> bool {
    match Exported::read(bytes) {
        Ok(exported) => exported.module.starts_with(BYTECODE_MAGIC),
        Err(_) => Exported::starts_as_one(bytes),
    }
}

/// A module, bare or in an `HloProto` or a snapshot, has a computation with a shaped instruction.
fn is_hlo_proto(bytes: &[u8]) -> bool {
    fn first(message: &[u8], field: u32) -> Option<&[u8]> {
        wire::children(message, field).next()
    }
    let is_module = |module: &[u8]| {
        let instruction = first(module, 3).and_then(|computation| first(computation, 2));
        let opcode = instruction.and_then(|it| first(it, 3).and(first(it, 2)));
        opcode.is_some_and(|name| {
            name.iter()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'-' | b'0'..=b'9'))
        })
    };
    std::iter::successors(Some(bytes), |message| first(message, 1))
        .take(3)
        .any(is_module)
}

fn is_hlo_text_proto(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    let starts = ["name:", "hlo_module {", "hlo {"];
    starts
        .iter()
        .any(|start| text.trim_start().starts_with(start))
        && text.contains("entry_computation_name: \"")
}

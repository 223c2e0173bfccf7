//! Rewrites a library's source in memory.

use std::collections::BTreeSet;

use super::edits::Edits;
use super::recording::Recording;
use super::rewriter::Rewriter;
use super::{handlers, imports};
use crate::customcall::sources::{Native, Python, PythonFile, Role, SourceFile, Use};

/// The same files in the same order, and then a new header if one is needed.
pub fn rewrite(original: &[SourceFile], recording: &Recording) -> Vec<SourceFile> {
    let python = Python::read(original);
    let mut files = original.to_vec();
    for file in &python.files {
        files[file.index] = rewrite_uses(file, &python, recording);
    }
    let mut unused_before = vec![BTreeSet::new(); files.len()];
    for file in &python.files {
        let read = file.names_read();
        let unused = file
            .bindings
            .iter()
            .filter(|it| !read.contains(&*it.local) && !file.exported.contains(&it.local));
        unused_before[file.index] = unused.map(|it| it.local.clone()).collect();
    }
    // An alias that goes may leave an import unused, and that import another file's.
    for _ in 0..3 {
        let python = Python::read(&files);
        let tidied = python
            .files
            .iter()
            .map(|file| (file.index, imports::tidy(file, &unused_before[file.index])));
        for (index, file) in Vec::from_iter(tidied) {
            files[index] = file;
        }
    }
    handlers::add(&files, &Native::read(&files, python.makes_capsules()))
}

fn rewrite_uses<'t>(
    file: &'t PythonFile<'t>,
    python: &Python<'_>,
    recording: &Recording,
) -> SourceFile {
    let mut rewriter = Rewriter::new(file);
    let mut uses = file.uses();
    // A call is rewritten after its arguments.
    uses.sort_by_key(|used| used.call.unwrap_or(used.node).byte_range().len());
    let is_helper = |used: &&Use<'_>| {
        used.name.role == Role::Helper
            && (used.is_legacy_lowering() || used.name.is_removed() && !used.calls_builtin())
    };
    let helper_calls = Vec::from_iter(uses.iter().filter(is_helper));
    let is_shared = rewriter.imported_helper().is_some_and(|binding| {
        let is_named_elsewhere = python
            .files
            .iter()
            .any(|other| other.source.text.contains(&format!(".{}(", binding.local)));
        file.exported.contains(&binding.local) || helper_calls.is_empty() && is_named_elsewhere
    });
    // One way for the whole file reads better than two.
    let fits_in_rules = !is_shared
        && helper_calls
            .iter()
            .all(|used| rewriter.in_rule(used, recording).is_some());
    let mut needs_helper = is_shared;
    for used in &uses {
        if is_helper(&used) {
            match rewriter.in_rule(used, recording) {
                Some(call) if fits_in_rules => rewriter.use_ffi_lowering(used, &call),
                _ => needs_helper |= rewriter.call_helper(used, recording),
            }
            continue;
        }
        rewriter.rename(used, recording);
        if used.is_legacy_lowering() {
            rewriter.make_typed(used);
        }
    }
    if needs_helper {
        let is_hidden = is_shared || helper_calls.iter().any(|used| used.has_hidden_arguments());
        let callers = match is_hidden {
            true => python.files.iter().map(without_visible_versions).collect(),
            false => String::from_iter(
                helper_calls
                    .iter()
                    .filter_map(|used| Some(rewriter.text(used.call?))),
            ),
        };
        rewriter.define_helper(
            &callers,
            helper_calls.iter().any(|used| used.has_typed_config()),
        );
    }
    rewriter.finish()
}

/// A file's text without the `api_version` arguments that the port removes.
fn without_visible_versions<'t>(file: &'t PythonFile<'t>) -> String {
    let mut edits = Edits::new(file.source);
    for argument in file.uses().iter().filter_map(Use::version_argument) {
        edits.replace(argument.byte_range(), "");
    }
    edits.finish().text
}

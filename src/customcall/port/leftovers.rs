//! The work that a port leaves: what is still legacy, what the tests never reached, what changed.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::recording::{Call, Event, Recording};
use crate::customcall::sources::{
    Convention, Language, Native, Project, Python, Rule, SourceFile, Use,
};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Leftover {
    pub file: PathBuf,
    pub line: usize,
    pub problem: String,
    pub advice: String,
}

/// The source and the recording of one run of the tests.
#[derive(Clone, Copy)]
pub struct State<'s> {
    pub files: &'s [SourceFile],
    pub recording: &'s Recording,
}

fn leftover(file: &Path, line: usize, problem: impl Into<String>, advice: &str) -> Leftover {
    Leftover {
        file: file.to_owned(),
        line,
        problem: problem.into(),
        advice: advice.to_owned(),
    }
}

/// With lines of the original.
pub fn before_port(before: State<'_>, after: State<'_>, tests_pass: bool) -> Vec<Leftover> {
    // Tests that fail early reach nothing, and their failure is the thing to mend.
    let mut found = if tests_pass {
        unreached(before, after)
    } else {
        Vec::new()
    };
    found.extend(of_kernels(before, after, tests_pass));
    let places = before.recording.registrations();
    for call in &before.recording.calls {
        let Some(&(file, line)) = places.get(&*call.target) else {
            continue;
        };
        let is_same =
            |other: &&Call| other.target == call.target && other.interface == call.interface;
        if call.has_tuples {
            let problem = format!(
                "`{}` is called with tuples, and a typed handler gets only their leaves",
                call.target
            );
            found.push(leftover(
                file,
                line,
                problem,
                "pass arrays, and index the kernel's tables accordingly",
            ));
        } else if tests_pass && !after.recording.calls.iter().any(|other| is_same(&other)) {
            let problem = format!(
                "before the port, and not after it, `{}` was called with {}",
                call.target, call.interface
            );
            found.push(leftover(
                file,
                line,
                problem,
                "compare its lowering rule with the old one",
            ));
        }
    }
    if tests_pass {
        return found;
    }
    for (file, events) in &before.recording.events {
        for (line, event) in events {
            if let Event::Outdated(problem, advice) = event {
                found.push(leftover(file, *line, problem, advice));
            }
        }
    }
    found
}

/// The kernels of a platform that no test ran on, or the registrations if there is no kernel.
fn of_kernels(before: State<'_>, after: State<'_>, tests_pass: bool) -> Vec<Leftover> {
    let python = Python::read(before.files);
    let native = Native::read(before.files, python.makes_capsules());
    let mut found = Vec::new();
    if native.kernels.is_empty() && native.capsules.is_empty() && !tests_pass {
        let uses = python.files.iter().flat_map(|file| file.uses());
        for used in uses.filter(Use::is_legacy_registration) {
            let problem = "the source of this kernel was not found, so it has no typed handler";
            let advice = "write one, or keep the library as it is with `xlatool adopt`";
            found.push(leftover(
                &used.file.source.path,
                used.node.start_position().row + 1,
                problem,
                advice,
            ));
        }
    }
    found.extend(direct_calls(&python, &native));
    let is_called = |target: &str| {
        after
            .recording
            .calls
            .iter()
            .any(|call| call.target == target)
    };
    if !tests_pass {
        return found;
    }
    if !after.recording.registrations().into_keys().all(is_called) {
        found.extend(assumed_conventions(before.files, &native));
    }
    for kernel in native.legacy_kernels() {
        let is_on_cpu = kernel.convention != Convention::Gpu;
        if !after
            .recording
            .calls
            .iter()
            .any(|call| call.is_on_cpu == is_on_cpu)
        {
            let (file, platform) = (
                &before.files[kernel.file],
                if is_on_cpu { "CPU" } else { "GPU" },
            );
            let problem = format!(
                "the tests made no call on a {platform}, so the port of `{}` is not checked",
                kernel.name.text
            );
            found.push(leftover(
                &file.path,
                file.line(kernel.name.start),
                problem,
                "run them on one",
            ));
        }
    }
    found
}

/// A kernel that ctypes loads gives its symbol to its handler, which Python must not call.
fn direct_calls(python: &Python<'_>, native: &Native<'_>) -> Vec<Leftover> {
    let exported = native
        .legacy_kernels()
        .filter(|it| native.is_loaded_by_symbol(it));
    let symbols = BTreeSet::from_iter(exported.map(|kernel| kernel.name.text));
    if symbols.is_empty() {
        return Vec::new();
    }
    let last_name = |dotted: &str| dotted.rsplit('.').next().unwrap_or(dotted).to_owned();
    let mut libraries = BTreeSet::new();
    for file in &python.files {
        for assignment in file.nodes(&["assignment"]) {
            let value = file.field(assignment, "right");
            if ["DLL(", "LoadLibrary(", "load_library(", "dlopen("]
                .iter()
                .any(|it| value.contains(it))
            {
                libraries.insert(last_name(file.field(assignment, "left")));
            }
        }
    }
    let mut found = Vec::new();
    for file in &python.files {
        for call in file.nodes(&["call"]) {
            if let Some((library, symbol)) = file.field(call, "function").rsplit_once('.')
                && symbols.contains(symbol)
                && libraries.contains(&last_name(library))
            {
                let problem = format!(
                    "this calls `{symbol}` directly, and that symbol is now the typed handler"
                );
                let advice = format!("call `{symbol}_kernel`, and set any `argtypes` on that name");
                found.push(leftover(
                    &file.source.path,
                    call.start_position().row + 1,
                    problem,
                    &advice,
                ));
            }
        }
    }
    found
}

/// Where a capsule's pointer has lost its type, all kernels get the convention of the known ones.
fn assumed_conventions(files: &[SourceFile], native: &Native<'_>) -> Vec<Leftover> {
    let erased = native
        .legacy_capsules()
        .filter(|it| it.typed_pointer.is_none());
    let describe = |(file, span): (usize, Range<usize>)| {
        let file = &files[file];
        let problem =
            "the signature of this kernel was not found, so its handler may call it wrongly";
        let advice = "add a test that calls each target, or port with the kernel's source included";
        leftover(&file.path, file.line(span.start), problem, advice)
    };
    erased
        .flat_map(|it| native.unknown_kernels(it))
        .map(describe)
        .collect()
}

fn unreached(before: State<'_>, after: State<'_>) -> Vec<Leftover> {
    let mut found = Vec::new();
    let python = Python::read(before.files);
    for used in python.files.iter().flat_map(|file| file.uses()) {
        let (what, is_its): (_, fn(&Event) -> bool) =
            match (used.is_legacy_lowering(), used.is_legacy_registration()) {
                (true, _) => ("call", |event| matches!(event, Event::Lowering(_))),
                (_, true) => ("registration", |event| {
                    matches!(event, Event::Registration { .. })
                }),
                _ => continue,
            };
        let (source, line) = (used.file.source, used.node.start_position().row + 1);
        // The tests may have failed early with adopt's help, and come further on the port.
        let is_reached_later = || {
            let line = moved_line(&source.text, &after.files[used.file.index].text, line);
            let mut events = after
                .recording
                .events
                .get(&source.path)
                .into_iter()
                .flatten();
            events.any(|(at, event)| *at == line && is_its(event))
        };
        // Compiled Cython has no frames, so only its targets show.
        let is_hidden = source.language == Language::Cython && !after.recording.calls.is_empty();
        if !before.recording.at(&used).any(is_its) && !is_hidden && !is_reached_later() {
            let advice = "run them where it is used, such as on a GPU, or add a test";
            let problem =
                format!("the tests never reached this {what}, so its port is not checked");
            found.push(leftover(&source.path, line, problem, advice));
        }
    }
    found
}

/// With lines of the port.
pub fn after_port(after: State<'_>) -> Vec<Leftover> {
    let findings = Project::of(after.files.to_vec()).findings();
    let mut found = Vec::from_iter(
        findings
            .iter()
            .map(|it| leftover(it.file.as_ref(), it.line, &*it.message, &it.replacement)),
    );
    let known = BTreeSet::from_iter(
        findings
            .iter()
            .filter(|it| it.rule != Rule::Kernel)
            .map(|it| (PathBuf::from(&it.file), it.line)),
    );
    let mut seen = Vec::new();
    let version = after.recording.jax_version.as_deref().unwrap_or_default();
    for file in &Python::read(after.files).files {
        for (offset, name) in file
            .names_relied_on()
            .into_iter()
            .filter(|(_, name)| after.recording.missing.contains(name))
        {
            let advice = "see JAX's change log for what replaces it";
            seen.push(leftover(
                &file.source.path,
                file.source.line(offset),
                format!("JAX {version} has no `{name}`"),
                advice,
            ));
        }
    }
    for (file, events) in &after.recording.events {
        for (line, event) in events {
            let Event::Registration { target, is_typed } = event else {
                continue;
            };
            if !is_typed {
                let advice = "register a typed handler, with api_version=1";
                seen.push(leftover(
                    file,
                    *line,
                    format!("`{target}` is still registered as a legacy kernel"),
                    advice,
                ));
            } else if after
                .recording
                .calls
                .iter()
                .any(|call| call.target == *target && !call.is_typed)
            {
                let advice = "make its call with jax.ffi.ffi_lowering";
                seen.push(leftover(
                    file,
                    *line,
                    format!("`{target}` still gets a legacy call"),
                    advice,
                ));
            }
        }
    }
    found.extend(
        seen.into_iter()
            .filter(|it| !known.contains(&(it.file.clone(), it.line))),
    );
    found
}

/// The line of `to` that a line of `from` has become.
pub fn moved_line(from: &str, to: &str, line: usize) -> usize {
    let diff = similar::TextDiff::from_lines(from, to);
    let index = line.saturating_sub(1);
    let Some(change) = diff
        .ops()
        .iter()
        .find(|change| change.old_range().contains(&index))
    else {
        return line;
    };
    let new = change.new_range();
    1 + new.start + (index - change.old_range().start).min(new.len().saturating_sub(1))
}

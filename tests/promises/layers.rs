//! Imports run one way. `docs/architecture.md` has the picture.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// For a folder of `src/`, its modules from the lowest up. One imports only from earlier rows.
const LAYERS: [(&str, &[&str]); 3] = [
    (
        "",
        &[
            "support",
            "source worker hlo",
            "tensor",
            "python script",
            "components",
            "stablehlo",
            "formats backends",
            "customcall",
            "passes",
            "analysis",
            "exec",
            "diagnose api",
        ],
    ),
    (
        "exec",
        &[
            "read",
            "feed",
            "lower",
            "plan",
            "compile",
            "run",
            "emit xla_pass",
            "placement",
        ],
    ),
    (
        "customcall",
        &[
            "call builtin attributes",
            "config descriptor ffi sites",
            "record cuda",
            "manifest upgrade",
            "migrate",
            "trampolines file",
            "runtime batch adopt sources",
            "port",
        ],
    ),
];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each file of the library, as its module's path and its code without comments.
fn modules() -> Vec<(Vec<String>, String)> {
    let mut folders = vec![source()];
    let mut found = Vec::new();
    while let Some(folder) = folders.pop() {
        for path in folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            if path.is_dir() && !path.ends_with("bin") {
                folders.push(path);
            } else if path.extension().is_some_and(|ending| ending == "rs") {
                let text = std::fs::read_to_string(&path).unwrap();
                let code = text
                    .lines()
                    .filter(|line| !line.trim_start().starts_with("//"));
                let relative = path.strip_prefix(source()).unwrap().with_extension("");
                let names = relative
                    .iter()
                    .map(|name| name.to_string_lossy().into_owned());
                found.push((
                    names
                        .filter(|name| name != "mod" && name != "lib")
                        .collect(),
                    code.collect::<Vec<_>>().join("\n"),
                ));
            }
        }
    }
    found
}

/// The paths that a use tree such as `a::{b, c::d}` stands for, and the text after it.
fn paths(text: &str) -> (Vec<Vec<&str>>, &str) {
    if let Some(mut rest) = text.strip_prefix('{') {
        let mut all = Vec::new();
        while !rest.trim_start().starts_with('}') {
            let (some, after) = paths(rest.trim_start());
            all.extend(some);
            rest = after[after.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        return (all, &rest.trim_start()[1..]);
    }
    let (name, rest) = text.split_at(
        text.find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap_or(text.len()),
    );
    let Some(rest) = rest.strip_prefix("::") else {
        return (vec![vec![name]], rest);
    };
    let (tails, rest) = paths(rest);
    (
        tails
            .into_iter()
            .map(|tail| [vec![name], tail].concat())
            .collect(),
        rest,
    )
}

/// Every path from `crate` or `super` in a module's code, counted from the crate's root.
fn imports<'c>(module: &'c [String], code: &'c str) -> Vec<Vec<&'c str>> {
    // An inner module's `super` is the file itself.
    let code = code.split("\nmod tests {").next().unwrap();
    let starts = code
        .match_indices("crate::")
        .chain(code.match_indices("super::"));
    let whole = starts.filter(|(at, _)| !code[..*at].ends_with(':'));
    let absolute = |path: Vec<&'c str>| {
        let ups = path.iter().take_while(|&&name| name == "super").count();
        let base = if ups == 0 {
            &[]
        } else {
            &module[..module.len().saturating_sub(ups)]
        };
        base.iter()
            .map(String::as_str)
            .chain(path[ups.max(1)..].iter().copied())
            .collect()
    };
    whole
        .flat_map(|(at, _)| paths(&code[at..]).0)
        .map(absolute)
        .collect()
}

/// The module of a folder that a name is, or that the folder's `mod.rs` takes it from.
fn home<'c>(name: &'c str, rows: &[&str], parent: &'c str) -> Option<(usize, &'c str)> {
    let row = |name: &'c str| {
        Some((
            rows.iter()
                .position(|row| row.split(' ').any(|each| each == name))?,
            name,
        ))
    };
    let mut exports = parent
        .match_indices("use ")
        .flat_map(|(at, _)| paths(&parent[at + 4..]).0);
    row(name).or_else(|| row(exports.find(|path| path.last() == Some(&name))?[0]))
}

#[test]
fn no_import_runs_upward() {
    let modules = modules();
    let mut upward = Vec::new();
    for (folder, rows) in LAYERS {
        let prefix: Vec<&str> = folder.split_terminator('/').collect();
        let parent = &modules
            .iter()
            .find(|(module, _)| *module == prefix)
            .unwrap()
            .1;
        for (module, code) in modules
            .iter()
            .filter(|(module, _)| module.len() > prefix.len() && module[..prefix.len()] == prefix)
        {
            let own = home(&module[prefix.len()], rows, "")
                .unwrap_or_else(|| panic!("{module:?} is in no layer"));
            for path in imports(module, code) {
                let target = path
                    .strip_prefix(&prefix[..])
                    .and_then(|rest| home(rest.first()?, rows, parent));
                if target.is_some_and(|target| target.0 >= own.0 && target != own) {
                    upward.push(format!("{} imports {}", module.join("::"), path.join("::")));
                }
            }
        }
    }
    assert!(upward.is_empty(), "{}", upward.join("\n"));
}

/// A folder's `mod.rs` and its files may share names; any other two files import one way at most.
#[test]
fn no_two_files_import_each_other() {
    let modules = modules();
    let file = |path: &[&str]| modules.iter().position(|(module, _)| module == path);
    let owner = |path: &[&str]| {
        let (length, parent) = (0..=path.len())
            .rev()
            .find_map(|n| Some((n, file(&path[..n])?)))?;
        let code = &modules[parent].1;
        let mut exports = code
            .match_indices("use ")
            .flat_map(|(at, _)| paths(&code[at + 4..]).0);
        let child = exports
            .find(|export| export.last() == path.get(length))
            .and_then(|export| file(&[&path[..length], &export[..1]].concat()));
        child.or(Some(parent))
    };
    let mut edges = BTreeSet::new();
    for (from, (module, code)) in modules.iter().enumerate() {
        let targets = imports(module, code)
            .into_iter()
            .filter_map(|path| owner(&path));
        edges.extend(targets.map(|to| (from, to)));
    }
    let mutual: Vec<_> = edges
        .iter()
        .filter(|&&(from, to)| from < to && edges.contains(&(to, from)))
        .map(|&(from, to)| (&modules[from].0, &modules[to].0))
        .filter(|(first, second)| !first.starts_with(second) && !second.starts_with(first))
        .collect();
    assert!(mutual.is_empty(), "{mutual:?}");
}

#[test]
fn the_check_sees_through_groups_and_super() {
    let module = ["exec", "read", "hlo"].map(String::from);
    let found = imports(
        &module,
        "use crate::{a, b::{c, d as e}};\nfn f() { super::super::run::run() }",
    );
    assert_eq!(
        found,
        [
            &["a"][..],
            &["b", "c"],
            &["b", "d"],
            &["exec", "run", "run"]
        ]
    );
}

#[test]
fn threads_forks_and_kinds_of_device_stay_in_their_places() {
    let places: [(&[&str], &[&str]); 3] = [
        (
            &["thread::spawn", "thread::scope", "thread::Builder"],
            &[
                "support::parallel",
                "backends::pjrt::staging",
                "python::embedded",
            ],
        ),
        (&["fork("], &["worker", "python"]),
        (&["DeviceKind"], &["backends"]),
    ];
    for (module, code) in modules() {
        let name = module.join("::");
        for (words, homes) in places {
            let is_at_home = homes.iter().any(|home| name.starts_with(home));
            assert!(
                is_at_home || !words.iter().any(|word| code.contains(word)),
                "{name} has one of {words:?}"
            );
        }
    }
}

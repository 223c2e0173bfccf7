//! Roles, the largest batch, collectives and lines, on what JAX makes of training steps.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::*;

const MIB: u64 = 1 << 20;
const SCRIPT: &str = include_str!("training_programs.py");

/// A folder of its own with one of the script's programs.
fn with_program(name: &str) -> Scratch {
    static WRITTEN: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
        let folder = scratch();
        folder.write("programs.py", SCRIPT);
        common::finish(
            &mut folder.command(&common::python(), &["programs.py"]),
            b"",
        )
        .succeeds();
        let names = xlatool::support::files::names_in(&folder.path(""));
        let read = |name: String| {
            (
                name.clone(),
                std::fs::read(folder.path(&name)).unwrap_or_default(),
            )
        };
        names.into_iter().map(read).collect()
    });
    let folder = scratch();
    folder.write(
        name,
        &WRITTEN.iter().find(|(own, _)| own == name).unwrap().1,
    );
    folder
}

fn line_of(comment: &str) -> String {
    let index = SCRIPT.lines().position(|line| line.ends_with(comment));
    format!("programs.py:{}", index.unwrap() + 1)
}

fn answer(folder: &Scratch, line: &str) -> Value {
    folder
        .xlatool(&words(&format!("{line} --json")))
        .succeeds()
        .json()
}

fn entry<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let found = list
        .as_array()
        .unwrap()
        .iter()
        .find(|each| each[key] == value);
    found.unwrap_or_else(|| panic!("no {value} in {list}"))
}

#[test]
fn roles_are_told_apart_inside_a_scan() {
    let folder = with_program("scanned.export");
    let report = answer(&folder, "memory scanned.export --shape rows=4096 --by role");
    let role = |name| entry(&report["groups"], "key", name);
    let part = |name, part| entry(&role(name)["parts"], "key", part)["bytes"].clone();
    assert_eq!(role("state")["bytes"], 4 * MIB);
    assert_eq!(part("state", "state['moments']"), 2 * MIB);
    // The input of each of eight layers.
    assert_eq!(
        role("saved for backward")["bytes"].as_u64().unwrap() / MIB,
        32
    );
    assert_eq!(part("backward", "gradients").as_u64().unwrap() / MIB, 2);
    let saved = entry(&report["buffers"], "role", "saved for backward");
    assert!(
        !saved["scope"].to_string().contains("dynamic_update"),
        "{saved}"
    );
}

#[test]
fn the_largest_size_fits_and_the_next_does_not() {
    let folder = with_program("scanned.export");
    let found = answer(&folder, "memory scanned.export --largest rows --limit 64M");
    assert!(
        found["tried"].as_array().unwrap().len() <= 10,
        "{}",
        found["tried"]
    );
    let largest = found["largest"].as_u64().unwrap();
    assert_eq!(found["refusal"], Value::Null);
    for (rows, code) in [(largest, 0), (largest + 1, 1)] {
        let line = format!("memory scanned.export --shape rows={rows} --limit 64M");
        folder.xlatool(&words(&line)).exits(code);
    }
    for (flags, code, said) in [
        ("--largest batch --limit 1G", 2, "it has rows"),
        ("--largest rows", 2, "a card or a limit"),
        ("--largest rows --limit 1M", 1, "no size fits"),
        ("--largest rows --shape rows=2 --limit 1G", 2, "left open"),
    ] {
        let line = format!("memory scanned.export {flags}");
        folder.xlatool(&words(&line)).exits(code).says(said);
    }
}

#[test]
fn a_constraint_that_ends_the_search_is_named() {
    with_program("bounded.export")
        .xlatool(&words("memory bounded.export --largest b --limit 1M"))
        .succeeds()
        .prints("The largest b is 3.")
        .prints("b <= 3");
}

#[test]
fn a_buffer_assignment_is_cached() {
    let folder = with_program("layered.mlir");
    let cached = || xlatool::support::files::names_in(&folder.path("cache/executables"));
    with_own_cache(&folder, "memory layered.mlir --no-cache", &[]).succeeds();
    assert_eq!(cached().len(), 0);
    let first = with_own_cache(&folder, "memory layered.mlir --json", &[])
        .succeeds()
        .json();
    assert_eq!(cached().len(), 1);
    // Compiling needs a folder to dump into.
    let again = with_own_cache(
        &folder,
        "memory layered.mlir --json",
        &[("TMPDIR", "missing")],
    );
    assert_eq!(again.succeeds().json(), first);
}

#[test]
fn what_is_live_never_exceeds_the_peak() {
    let report = answer(&with_program("carried.mlir"), "memory carried.mlir");
    assert!(report["peak_at"]["live_bytes"].as_u64() <= report["peak_bytes"].as_u64());
}

#[test]
fn copies_that_share_their_memory_all_count() {
    let folder = with_program("shifted.mlir");
    folder
        .xlatool(&words("compile shifted.mlir --emit optimized-hlo -o o.hlo"))
        .succeeds();
    let copies = folder.read("o.hlo").matches("f32[500000]{0} copy(").count();
    let report = answer(&folder, "memory shifted.mlir");
    assert_eq!(report["copies_in_loops"].as_array().unwrap().len(), copies);
    assert!(copies > 1);
}

#[test]
fn an_inner_jit_belongs_to_its_callers_scope() {
    let folder = with_program("layered.mlir");
    for line in [
        "extract layered.mlir --scope layer_0 -o layer.mlir",
        "run layer.mlir --input 0,1,2,3 --expect 10,11,13,15",
    ] {
        folder.xlatool(&words(line)).succeeds();
    }
}

#[test]
fn a_collective_names_its_tensor_and_its_shardings() {
    let folder = with_program("sharded.mlir");
    let dump = "--xla-flag xla_dump_to=dump --xla-flag xla_dump_hlo_pass_re=spmd";
    let compile = format!("compile sharded.mlir --emit optimized-hlo -o optimized.hlo {dump}");
    folder.xlatool(&words(&compile)).succeeds();
    let rows = |path| {
        answer(&folder, &format!("inspect {path} --collectives"))["collective_instructions"].take()
    };
    let (alone, dumped) = (rows("optimized.hlo"), rows("dump"));
    let gather = (alone.as_array().unwrap().iter())
        .find(|row| row["tensors"][0]["name"] == "up")
        .unwrap();
    assert_eq!(gather["mesh_axes"], json!(["data"]));
    assert_eq!(
        gather["tensors"][0]["sharding_before"],
        "P('data', 'model')"
    );
    assert_eq!(gather["tensors"][0]["sharding_after"], "P(None, 'model')");
    let sum = entry(&dumped, "pass", "forward");
    assert!(
        sum["source"]
            .as_str()
            .unwrap()
            .ends_with(&line_of("# contracts")),
        "{sum}"
    );
    assert!(
        sum["reason"]
            .as_str()
            .unwrap()
            .contains("contracts a dimension that is split over 'model'")
    );
    assert_eq!(
        sum["tensors"][0]["sharding_before"],
        "P('data', None), partial over 'model'"
    );
    entry(&dumped, "pass", "backward");
}

#[test]
fn a_full_rematerialization_is_reported_at_its_line() {
    let folder = with_program("resharded.mlir");
    for command in [
        "run resharded.mlir --no-cache",
        "memory resharded.mlir",
        "memory resharded.mlir",
    ] {
        (folder.xlatool(&words(command)).succeeds())
            .says(&format!("{}: involuntary full", line_of("# is gathered")))
            .says("from P('data', None, 'model') to P(None, ('model', 'data'), None)");
    }
}

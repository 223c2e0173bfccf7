//! What JAX and XLA write runs as it is, with JAX's results.

use serde_json::json;

use crate::*;

#[test]
fn files_from_jax_give_its_results() {
    let folder = scratch();
    let script = format!("{}/tests/run/jax_files.py", env!("CARGO_MANIFEST_DIR"));
    common::finish(&mut folder.command(&common::python(), &[&script]), b"").succeeds();
    let dumped = |name: &str, ending: &str| {
        let names = std::fs::read_dir(folder.path("dump"))
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap());
        names
            .map(|file| format!("dump/{file}"))
            .find(|file| file.contains(name) && file.ends_with(ending))
            .unwrap()
    };
    let run = |file: &str, name: &str| {
        folder.xlatool(&words(&format!(
            "run {file} --input @x.npy --expect @{name}.npy --json"
        )))
    };

    let text = dumped("table", ".before_optimizations.txt");
    run(&text, "table")
        .succeeds()
        .says("constants are taken from");
    for file in [
        "table.mlir",
        "table.mlirbc",
        &dumped("table", "before_optimizations.hlo.pb"),
        &dumped("table", "after_optimizations.hlo.pb"),
    ] {
        run(file, "table").succeeds();
    }
    for file in ["split.mlir", &dumped("split", ".before_optimizations.txt")] {
        assert_eq!(
            run(file, "split").succeeds().json()["parameters"][0]["shard_shape"],
            json!([2, 2])
        );
    }
    run("second.export --input f32=0", "table").succeeds();
    folder
        .xlatool(&words("run dump"))
        .exits(1)
        .says("jit_table")
        .says("--module");

    std::fs::remove_file(folder.path(dumped("table", "before_optimizations.hlo.pb"))).unwrap();
    run("dump --module table", "table")
        .succeeds()
        .says("module.mlir");

    folder.write("alone.txt", folder.read(&text));
    folder
        .xlatool(&words("run alone.txt"))
        .exits(1)
        .says("elided")
        .says("--fill-elided");
    folder
        .xlatool(&words("run alone.txt --fill-elided"))
        .succeeds()
        .says("made up");
}

#[test]
fn a_snapshot_brings_its_arguments() {
    let field = |number: u8, content: &[u8]| {
        let mut bytes = vec![number << 3 | 2];
        prost::encode_length_delimiter(content.len(), &mut bytes).unwrap();
        [bytes, content.to_vec()].concat()
    };
    let bare = scratch()
        .pipe(&words("parse - --to proto"), module("", DOUBLE))
        .succeeds()
        .bytes;
    let shape = [&[0x10, 11][..], &field(3, &[2]), &field(5, &field(1, &[0]))].concat();
    let argument = [
        field(1, &shape),
        field(8, &[3f32.to_le_bytes(), 4f32.to_le_bytes()].concat()),
    ]
    .concat();
    let snapshot = [field(1, &field(1, &bare)), field(2, &argument)].concat();
    scratch()
        .pipe(&words("run - --expect 2xf32=6,8"), &snapshot)
        .succeeds();
    scratch()
        .pipe(&words("run - --input 2xf32=1 --expect 2xf32=2"), &snapshot)
        .succeeds();
}

#[test]
fn a_bitcast_that_changes_nothing_runs_whatever_its_tiles() {
    let entry =
        "x = f32[2,2]{0,1:T(8,128)} parameter(0)\nROOT y = f32[2,2]{0,1:T(8,128)} bitcast(x)";
    run(
        &module("", entry),
        "--input 2x2xf32=1,2,3,4 --expect 2x2xf32=1,2,3,4",
    )
    .succeeds();
}

#[test]
fn a_dump_has_modules_stages_options_and_names() {
    let folder = scratch();
    let script = format!("{}/tests/run/jax_files.py", env!("CARGO_MANIFEST_DIR"));
    common::finish(&mut folder.command(&common::python(), &[&script]), b"").succeeds();
    let xlatool = |line: &str| folder.xlatool(&words(line));

    let named = "run dump --module named --inputs arguments.npz";
    xlatool(named).exits(1).says("--skip-callbacks");
    let output = xlatool(&format!(
        "{named} --skip-callbacks --expect @named.npz --rtol 1e-6 -o got.npz --json"
    ));
    let report = output
        .succeeds()
        .says("xla_allow_excess_precision=false")
        .says("no parameter for `unused`")
        .json();
    let jax_names = |arrays: &str| {
        report[arrays]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|each| each["jax_name"].as_str())
            .collect::<Vec<_>>()
    };
    assert_eq!(jax_names("parameters"), ["p['b']", "p['w']", "x"]);
    assert_eq!(
        jax_names("results"),
        ["result['loss']", "result['rounded']"]
    );
    xlatool(&format!("{named} --skip-callbacks --expect @got.npz"))
        .succeeds()
        .prints("result['loss'] agrees");
    xlatool("run dump --module named --inputs misnamed.npz")
        .exits(1)
        .says("p['w']");
    xlatool("run dump --module jit__lambda -i @x.npy")
        .exits(1)
        .says("jax.const");
    xlatool("run dump --module jit__lambda -i @x.npy --fill-elided")
        .succeeds()
        .says("constants are made up");

    let split = "run dump --module split --stage optimized";
    xlatool(&format!("{split} -i @x.npy --expect @split.npy")).succeeds();
    assert_eq!(
        xlatool(&format!("{split} --json")).succeeds().json()["parameters"][0]["shape"],
        json!([4, 2, 2])
    );

    for command in [
        "parse",
        "verify",
        "inspect",
        "graph",
        "calls",
        "migrate",
        "opt --passes dce",
        "compile --emit report",
    ] {
        xlatool(&format!("{command} dump --module table --stage optimized")).succeeds();
        xlatool(&format!("{command} dump --module tabel"))
            .exits(1)
            .says("jit_table");
        xlatool(&format!("{command} table.mlir --stage optimized"))
            .exits(2)
            .says("--module and --stage");
    }
    xlatool("diff dump dump --module table").succeeds();
    xlatool("parse dump --module table --stage partitioned")
        .exits(1)
        .says("no partitioned form");
}

//! XLA's own passes, patterns, programs as passes, folders, tables, parts and exports.

use std::path::Path;

use serde_json::{Value, json};

use crate::common::{BINARY, Output, Scratch, finish, python, scratch, testdata};

const REDUNDANT: &str = "HloModule m
ENTRY main {
  x = f32[4] parameter(0)
  one = f32[] constant(1)
  two = f32[] add(one, one)
  ones = f32[4] broadcast(one), dimensions={}
  twos = f32[4] broadcast(two), dimensions={}
  same = f32[4] multiply(x, ones)
  first = f32[4] sine(same)
  second = f32[4] sine(same)
  sum = f32[4] subtract(first, twos)
  ROOT most = f32[4] maximum(sum, second)
}";

/// Drops a negation inside `OP`, which is right for a cosine alone.
const EVEN: &str = r#"pdl.pattern : benefit(1) {
  %type = pdl.type
  %x = pdl.operand
  %negate = pdl.operation "stablehlo.negate"(%x : !pdl.value) -> (%type : !pdl.type)
  %negated = pdl.result 0 of %negate
  %outer = pdl.operation "stablehlo.OP"(%negated : !pdl.value) -> (%type : !pdl.type)
  pdl.rewrite %outer {
    %new = pdl.operation "stablehlo.OP"(%x : !pdl.value) -> (%type : !pdl.type)
    pdl.replace %outer with %new
  }
}"#;

fn xlatool(folder: &Scratch, line: &str) -> Output {
    folder.xlatool(&Vec::from_iter(line.split_whitespace()))
}

fn with_module(text: &str) -> Scratch {
    let folder = scratch();
    folder.write("m.hlo", text);
    folder
}

fn rows(output: &Output) -> Vec<Value> {
    let lines = output.stdout.lines();
    lines.map(|it| serde_json::from_str(it).unwrap()).collect()
}

#[test]
fn the_manuals_experiment_runs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = scratch();
    std::os::unix::fs::symlink(root.join("testdata"), folder.path("testdata")).unwrap();
    let [ours, pythons] = [BINARY, &python()].map(|it| Path::new(it).parent().unwrap().to_owned());
    let inherited = std::env::var("PATH").unwrap();
    let path = format!("{}:{}:{inherited}", ours.display(), pythons.display());
    let page = std::fs::read_to_string(root.join("docs/research.md")).unwrap();
    let mut printed = String::new();
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if language == "sh" {
            let mut shell = folder.command("bash", &["-e", "-o", "pipefail", "-c", text]);
            printed += &finish(shell.env("PATH", &path), b"").succeeds().stdout;
        } else {
            // Its first line is a comment with its name.
            folder.write(text.split_whitespace().nth(1).unwrap(), text);
        }
    }
    let words = |start: &str| {
        let line = printed.lines().find(|line| line.starts_with(start));
        Vec::from_iter(line.expect(&printed).split_whitespace())
    };
    assert!(words("[\"corpus/gravity")[0].contains("corpus.py:8"));
    assert_eq!(words("corpus/gravity")[1..3], ["yes", "yes"]);
    assert!(words("corpus/gravity")[3].parse::<f64>().unwrap() > 0.0);
    assert_eq!(words("corpus/softmax")[1..], ["no", "yes", "-"]);
    let [old, new] = ["corpus:", "rewritten:"].map(|it| words(it)[2].parse::<f64>().unwrap());
    assert!((old / new - 1.0).abs() < 1e-3, "{printed}");
    assert!(printed.contains(" logistic(") && printed.contains("xla:algsimp"));
}

#[test]
fn a_pass_of_xlas_runs_alone() {
    let folder = with_module(REDUNDANT);
    for (passes, counts) in [
        ("xla:algsimp", [0, 2, 1, 0]),
        ("xla:cse", [1, 1, 1, 0]),
        ("xla:constant-folding", [1, 2, 0, 0]),
        ("xla:cse,algebraic-simplify,dce,xla:fusion", [0, 1, 1, 1]),
    ] {
        let line = format!("opt m.hlo --check-equivalence --passes {passes}");
        let text = xlatool(&folder, &line).succeeds().says("pjrt:cpu").stdout;
        let ops = [" multiply(", " sine(", " add(", " fusion("];
        assert_eq!(ops.map(|op| text.matches(op).count()), counts, "{text}");
    }
    let refused = |passes: &str| xlatool(&folder, &format!("opt m.hlo --passes {passes}"));
    refused("xla:cse --xla-flag xla_dump_to=d").exits(2);
    refused("xla:algsimpl").exits(2).says("`xla:algsimp`?");
    refused("xla:spmd-partitioner")
        .exits(1)
        .says("one partition");
    refused("xla:cse -d jax:cpu").exits(1).says("xla:import");
    // This release dumps nothing before a pass that follows a disabled one.
    xlatool(
        &folder,
        "opt m.hlo --passes xla:import,xla:fusion -d jax:cpu",
    )
    .succeeds()
    .prints(" fusion(");
    refused("xla:shardy-xla --partitions 2")
        .exits(1)
        .says("xla:sharding-propagation");
}

#[test]
fn xla_assigns_layouts_and_partitions() {
    let folder = with_module(
        "ENTRY main {
          x = f32[8,4] parameter(0), sharding={devices=[2,1]<=[2]}
          t = f32[4,8] transpose(x), dimensions={1,0}, sharding={devices=[1,2]<=[2]}
          ROOT y = f32[4,8] sine(t), sharding={replicated}
        }",
    );
    let opt = |passes: &str| {
        let line = format!("opt m.hlo --check-equivalence --passes {passes}");
        xlatool(&folder, &line).succeeds()
    };
    opt("strip-sharding,xla:layout-assignment").prints("{0,1}");
    opt("xla:sharding-propagation,xla:spmd-partitioner")
        .prints("f32[4,4]{1,0} parameter(0)")
        .prints(" all-gather(");
}

#[test]
fn patterns_are_applied_checked_and_must_match() {
    let folder = with_module(
        "ENTRY main {
          x = f32[4] parameter(0)
          n = f32[4] negate(x)
          ROOT y = f32[4] add(cosine(n), sine(n))
        }",
    );
    let with = |patterns: &str| {
        let line = "opt m.hlo --patterns p.mlir --check-equivalence --to stablehlo";
        xlatool(folder.write("p.mlir", patterns), line)
    };
    let on = |op: &str| with(&EVEN.replace("OP", op));
    on("cosine").succeeds().prints("stablehlo.cosine %arg0");
    on("sine").exits(1).says("p.mlir changed the results");
    on("tanh").exits(1).says("no pattern of p.mlir matches");
    with(&EVEN.replace("pdl.type\n", "pdl.typo\n"))
        .exits(1)
        .says("p.mlir:2");
}

#[test]
fn a_programs_output_is_verified() {
    let folder = with_module(REDUNDANT);
    let exec = |command: &str| {
        let pass = format!("exec={command}");
        folder.xlatool(&["opt", "m.hlo", "--passes", &pass])
    };
    exec("sed 's/\"sine\",/\"tanh\",/',cse")
        .succeeds()
        .prints(" tanh(");
    for (command, complaint) in [
        ("sed s/subtract/negate/", "its output is invalid"),
        ("sed s/subtract/subtrakt/", "subtrakt"),
        ("sed 's/:\"f32\"/:\"f16\"/'", "contradicts the shape"),
        ("sed 's/\\[\"x\"/[\"most\"/'", "depends on its own result"),
        ("echo hello; cat", "its output is no module"),
        ("true", "it wrote nothing"),
        ("cat; echo oops >&2; false", "oops"),
    ] {
        exec(command).exits(1).says(complaint);
    }
    let hanging = ["opt", "m.hlo", "--timeout", "0.1", "-p", "exec=sleep 60"];
    folder.xlatool(&hanging).exits(4).says("timed out");
}

#[test]
fn results_too_small_to_compare_fail_the_check() {
    let folder = with_module("ENTRY m { x = f32[] parameter(0) ROOT y = f32[] sine(x) }");
    let check = |flags: &[&str]| {
        folder.xlatool(
            &[
                &[
                    "opt",
                    "m.hlo",
                    "-p",
                    "exec=sed s/sine/negate/",
                    "--check-equivalence",
                    "-i",
                    "1e-7",
                ],
                flags,
            ]
            .concat(),
        )
    };
    check(&[]).exits(1).says("shows nothing");
    check(&["--atol", "1e-12"])
        .exits(1)
        .says("changed the results");
}

#[test]
fn an_export_with_a_python_callback_is_refused() {
    let folder = with_module(
        r#"ENTRY m { x = f32[] parameter(0) ROOT y = f32[] custom-call(x), custom_call_target="xla_ffi_python_cpu_callback" }"#,
    );
    xlatool(&folder, "parse m.hlo --to export -o m.export")
        .exits(1)
        .says("Python callback");
}

#[test]
fn json_loses_nothing_and_every_command_reads_it() {
    let folder = scratch();
    for name in ["hlo/attributes.hlo", "hlo/recurrent.hlo"] {
        let file = testdata(name);
        xlatool(&folder, &format!("parse {file} --to json -o m.json")).succeeds();
        let [old, new] = [&file, "m.json"].map(|it| folder.xlatool(&["parse", it]).succeeds());
        assert_eq!(old.stdout, new.stdout);
    }
    for command in ["verify", "run", "inspect", "calls", "memory", "graph"] {
        folder.xlatool(&[command, "m.json"]).succeeds();
    }
    let newer = folder
        .read("m.json")
        .replace("\"version\":1", "\"version\":2,\"new\":0");
    folder
        .pipe(&["verify", "-"], newer)
        .exits(1)
        .says("version 2");
}

#[test]
fn a_module_of_a_folder_fails_alone() {
    let folder = scratch();
    let modules = [
        ("a", "sine"),
        ("b", "tanh"),
        ("c", "cbrt"),
        ("deep/d", "erf"),
    ];
    for (name, op) in modules {
        folder.write(&format!("in/{name}.hlo"), REDUNDANT.replace("sine", op));
    }
    // It crashes on one module, and changes two, one of them in its names alone.
    let script =
        "m=$(cat); case $m in *cbrt*) kill -SEGV $$;; *erf*) m=$(echo $m | sed s/most/top/g);; esac
                  echo $m | sed s/sine/cosine/g";
    folder.write("pass.sh", script).write("out/a.hlo", "stale");
    let output = folder.xlatool(&["opt", "in", "-p", "exec=sh pass.sh", "-o", "out", "--json"]);
    let report = rows(&output.exits(1).says("out/a.hlo is an earlier file"));
    let facts = report.iter().map(|it| json!([it["changed"], it["agrees"]]));
    let wanted = json!([[true, false], [false, true], [null, null], [true, true]]);
    assert_eq!(Value::from_iter(facts), wanted);
    assert_eq!(folder.read("out/a.hlo"), "stale");
    assert!(!folder.path("out/c.hlo").exists());
    assert_eq!(folder.read("out/b.hlo"), folder.read("in/b.hlo"));
    assert!(folder.read("out/deep/d.hlo").contains("top"));
    xlatool(&folder, "opt in -p dce -o in").exits(2);
    let table = xlatool(&folder, "opt in -p cse").succeeds().stdout;
    assert_eq!(table.matches("yes").count(), 8, "{table}");
}

#[test]
fn the_table_has_every_instruction_of_the_files_that_can_be_read() {
    let folder = with_module(REDUNDANT);
    folder
        .write("more/=a,b.hlo", REDUNDANT)
        .write("more/broken.hlo", "HloModule");
    let table = xlatool(&folder, "inspect m.hlo more --instructions --json");
    let table = rows(&table.exits(1).says("broken.hlo"));
    assert_eq!(table.len(), 20);
    let same = table.iter().find(|row| row["name"] == "same").unwrap();
    assert_eq!(
        json!([
            same["users"],
            same["operand_shapes"],
            same["flops"],
            same["bytes"]
        ]),
        json!([["first", "second"], ["f32[4]", "f32[4]"], 4, 48])
    );
    folder.write("=a,b.hlo", REDUNDANT);
    xlatool(&folder, "inspect =a,b.hlo --instructions")
        .succeeds()
        .prints(
            "\"'=a,b.hlo\",main,same,multiply,f32[4],x;ones,f32[4];f32[4],first;second,4,48,1,,\n",
        );
}

#[test]
fn equal_parts_are_written_once_and_run() {
    let folder = with_module(
        r#"ENTRY main {
          x = f32[4] parameter(0)
          a = f32[4] sine(x), metadata={op_name="one/sin"}
          b = f32[4] add(a, x), metadata={op_name="one/add"}
          c = f32[4] sine(b), metadata={op_name="two/sin"}
          d = f32[4] add(c, b), metadata={op_name="two/add"}
          ROOT e = f32[4] negate(d), metadata={op_name="head/neg"}
        }"#,
    );
    folder.write("parts/mine.hlo", REDUNDANT);
    let split = |by: &str| xlatool(&folder, &format!("extract m.hlo --split {by} -o parts"));
    split("scope").exits(2).says("other files");
    std::fs::remove_file(folder.path("parts/mine.hlo")).unwrap();
    split("fusion").exits(1).says("no fusion");
    split("scope").succeeds();
    let index: Value = serde_json::from_str(&folder.read("parts/parts.json")).unwrap();
    let parts = index["parts"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(parts.map(|it| json!([it["file"], it["count"]]))),
        json!([["1-one.hlo", 2], ["2-head.hlo", 1]])
    );
    xlatool(
        &folder,
        "run parts/2-head.hlo -i 1,2,3,4 --expect=-1,-2,-3,-4",
    )
    .succeeds();
}

#[test]
fn what_convert_type_is_to_keep_must_exist() {
    let folder = with_module(REDUNDANT);
    let keep = |what: &str| xlatool(&folder, &format!("opt m.hlo -p convert-type --keep-{what}"));
    let text = keep("op sine").succeeds().stdout;
    assert!(text.contains("f32[4]{0} sine(") && text.contains("bf16[4]{0} maximum("));
    keep("op cosine")
        .exits(1)
        .says("no instruction is a `cosine`");
    keep("scope norm").exits(1).says("`norm`");
    keep("line model.py").exits(2).says("FILE:LINE");
}

#[test]
fn jax_calls_exports_and_keeps_its_random_numbers() {
    let script = format!("{}/tests/passes/back_to_jax.py", env!("CARGO_MANIFEST_DIR"));
    finish(
        &mut scratch().command(&python(), &["-B", &script, BINARY]),
        b"",
    )
    .succeeds();
}

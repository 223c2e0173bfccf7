//! Parsing, verifying, printing and passes, through the real MLIR library.

use xlatool::source::Source;

use crate::ADD;
use crate::common::{BINARY, finish, scratch, testdata};

fn shardy() -> String {
    std::fs::read_to_string(testdata("stablehlo/shardy.mlir")).unwrap()
}

fn without_locations(text: &str) -> String {
    text.replace(" loc(unknown)", "")
}

#[test]
fn generic_form_prints_in_the_dialects_syntax() {
    let generic = ADD.replace(
        "stablehlo.add %x, %x : tensor<2xf32>",
        r#""stablehlo.add"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>"#,
    );
    scratch()
        .pipe(&["parse", "-"], generic)
        .succeeds()
        .prints("stablehlo.add %arg0, %arg0 : tensor<2xf32>");
}

#[test]
fn an_error_points_into_the_file_even_when_ops_have_locations() {
    let wrong = ADD.replace(
        "add %x, %x : tensor<2xf32>",
        r#"iota dim = 3 : tensor<2xf32> loc("model.py":7:1)"#,
    );
    scratch()
        .write("m.mlir", wrong)
        .xlatool(&["verify", "m.mlir"])
        .exits(1)
        .says("m.mlir:2:8")
        .says("iota dimension");
}

#[test]
fn an_error_after_a_shardy_op_keeps_its_column() {
    let text = shardy().replace(
        "[{\"x\"}, {?}]> {note = \"kept\"} : tensor<8x8xf32>",
        "[{}, {}]> : tensor<8x8xf32> oops",
    );
    scratch()
        .write("m.mlir", text)
        .xlatool(&["verify", "m.mlir"])
        .exits(1)
        .says("m.mlir:8:73")
        .says("oops");
}

#[test]
fn every_function_is_verified() {
    let wrong = ADD.replace("add %x, %x", "iota dim = 3");
    let both = format!("{wrong}{}", wrong.replace("@main", "@other"));
    scratch()
        .write("m.mlir", both)
        .xlatool(&["verify", "m.mlir"])
        .exits(1)
        .says("m.mlir:2:8")
        .says("m.mlir:6:8");
}

#[test]
fn an_op_of_an_unknown_dialect_is_named() {
    let text = ADD.replace("  return", "  \"mine.op\"() : () -> ()\n  return");
    scratch()
        .write("m.mlir", text)
        .xlatool(&["verify", "m.mlir"])
        .exits(1)
        .says("`mine.op`")
        .says("m.mlir:3:3");
}

#[test]
fn endless_nesting_is_refused_before_mlir_sees_it() {
    let text = ADD.replace(
        "%x: tensor<2xf32>",
        &format!("%x: {}{}", "tuple<".repeat(100_000), ">".repeat(100_000)),
    );
    scratch()
        .pipe(&["parse", "-"], text)
        .exits(1)
        .says("nested");
}

#[test]
fn shardy_is_kept_in_text_and_through_a_portable_artifact() {
    let folder = scratch();
    assert_eq!(
        folder.pipe(&["parse", "-"], shardy()).succeeds().stdout,
        shardy()
    );
    let artifact = folder
        .pipe(&["parse", "-", "--to", "bytecode"], shardy())
        .succeeds()
        .bytes;
    assert_eq!(
        without_locations(&folder.pipe(&["parse", "-"], artifact).succeeds().stdout),
        shardy()
    );
}

#[test]
fn attributes_and_types_survive_a_portable_artifact() {
    let (folder, file) = (scratch(), testdata("stablehlo/ops.mlir"));
    let artifact = folder
        .xlatool(&["parse", &file, "--to", "bytecode"])
        .succeeds()
        .bytes;
    assert!(artifact.starts_with(b"ML\xefR\x01StableHLO_v1.13.0\0"));
    let direct = folder.xlatool(&["parse", &file]).succeeds().stdout;
    assert_eq!(
        without_locations(&folder.pipe(&["parse", "-"], artifact).succeeds().stdout),
        direct
    );
}

#[test]
fn a_damaged_artifact_is_an_error_and_never_a_panic() {
    let artifact = scratch()
        .pipe(&["parse", "-", "--to", "bytecode"], shardy())
        .succeeds()
        .bytes;
    let decode =
        |bytes: Vec<u8>| xlatool::stablehlo::text(&Source::from_bytes("damaged", bytes)?).map(drop);
    let (mut random, header) = (fastrand::Rng::with_seed(1), "ML.R.StableHLO_v1.13.0.".len());
    assert!(
        (header..artifact.len() - 1)
            .step_by(7)
            .all(|length| decode(artifact[..length].to_vec()).is_err())
    );
    let damage = |_| {
        let mut bytes = artifact.clone();
        bytes[random.usize(header..artifact.len())] = random.u8(..);
        decode(bytes)
    };
    assert!((0..1000).map(damage).filter(Result::is_err).count() > 100);
}

#[test]
fn migrate_writes_an_artifact_back_as_an_artifact() {
    let folder = scratch();
    let call =
        r#"custom_call @scale(%x) {backend_config = "\00\FF"} : (tensor<2xf32>) -> tensor<2xf32>"#;
    let text = ADD.replace("add %x, %x : tensor<2xf32>", call);
    folder
        .pipe(&["parse", "-", "--to", "bytecode", "-o", "m.mlirbc"], text)
        .succeeds();
    folder
        .xlatool(&["migrate", "m.mlirbc", "--platform", "gpu", "--write"])
        .succeeds();
    assert!(
        std::fs::read(folder.path("m.mlirbc"))
            .unwrap()
            .starts_with(b"ML\xefR")
    );
    folder
        .xlatool(&["parse", "m.mlirbc"])
        .succeeds()
        .prints("api_version = 4")
        .prints(r#"opaque = "\00\FF""#);
}

#[test]
fn a_pipeline_runs_and_a_wrong_one_is_a_usage_error() {
    let (folder, text) = (
        scratch(),
        ADD.replace(
            "stablehlo.add %x, %x :",
            "chlo.square %x : tensor<2xf32> ->",
        ),
    );
    let run = |pipeline| folder.pipe(&["opt", "-", "--mlir-pipeline", pipeline], &text);
    run("builtin.module(func.func(chlo-legalize-to-stablehlo),cse)")
        .succeeds()
        .prints("stablehlo.multiply");
    run("bogus").exits(2).says("'bogus'");
    run("chlo-legalize-to-stablehlo")
        .exits(2)
        .says("func.func(");
}

#[test]
fn the_library_is_loaded_only_for_stablehlo() {
    let folder = scratch();
    let with_broken_library = |text: &str| {
        let mut command = folder
            .write("lib.so", "no library")
            .command(BINARY, &["parse", "-"]);
        finish(
            command.env("XLATOOL_IREE_COMPILER", folder.path("lib.so")),
            text.as_bytes(),
        )
    };
    with_broken_library("HloModule m\nENTRY e {\n  x = f32[] parameter(0)\n}\n").succeeds();
    with_broken_library(ADD).exits(3).says("xlatool setup mlir");
}

#[test]
fn a_symbolic_module_with_code_outside_its_functions_is_refused() {
    let symbolic = std::fs::read_to_string(testdata("double-symbolic.mlir")).unwrap();
    let nested = format!(
        "module {{ module @inner {{ {} }}\n{symbolic} }}",
        ADD.replace("@main", "@other")
    );
    let run = |text: String| scratch().pipe(&["run", "-", "--shape", "2x128"], text);
    run(nested).succeeds();
    let stray = format!("module {{ %c = stablehlo.constant dense<1> : tensor<i32>\n{symbolic} }}");
    run(stray).exits(1).says("outside every function");
}

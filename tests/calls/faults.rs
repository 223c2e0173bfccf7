//! Bad input gets an error with its place and its fix, and no file changes.

use crate::*;

/// Migrates a good module and `module` in place, which must fail.
#[track_caller]
fn refused(module: &str, manifest: &str, flags: &[&str]) -> Output {
    let (folder, good) = (scratch(), text("versions.mlir"));
    folder
        .write("good.mlir", &good)
        .write("m.txt", module)
        .write("calls.yaml", manifest)
        .write("junk.so", "junk");
    let command = [
        "migrate",
        "good.mlir",
        "m.txt",
        "--write",
        "--manifest",
        "calls.yaml",
        "--trampolines",
        "gen",
    ];
    let output = folder.xlatool(&[&command[..], flags].concat()).exits(1);
    assert_eq!(
        (
            folder.read("good.mlir"),
            &*folder.read("m.txt"),
            folder.path("gen").exists()
        ),
        (good, module, false)
    );
    output
}

fn call(target: &str, attributes: &str) -> String {
    hlo(&format!(
        r#"ROOT r = f32[4] custom-call(x), custom_call_target="{target}"{attributes}"#
    ))
}

const NONE: &str = "targets: {}";

#[test]
fn an_unknown_version() {
    refused(&call("k", ", api_version=API_VERSION_FIVE"), NONE, &[])
        .says("m.txt:5:")
        .says("API_VERSION_TYPED_FFI");
    refused(
        &text("versions.mlir").replace("= 2 : i32", "= 7 : i32"),
        NONE,
        &[],
    )
    .says("m.txt:4:")
    .says("`7`");
    refused(&call("k", ""), "targets:\n  k:\n    api_version: 5\n", &[])
        .says("calls.yaml:3:18")
        .says("4 (typed-ffi)");
    refused(&call("k", ""), "version: 2\nnew: key\n", &[])
        .says("calls.yaml:1:10")
        .says("upgrade");
    refused(&call("k__xlatool2_v3_00", ""), NONE, &[]).says("newer xlatool");
}

#[test]
fn one_target_at_two_versions() {
    let twice = text("versions.hlo").replacen("RETURNING_UNIFIED", "RETURNING", 1);
    refused(&twice, NONE, &[])
        .says("`axpy_v3` is called at two API versions")
        .says("m.txt:11:");
    refused(&call("axpy_v3", ""), NONE, &[])
        .says("m.txt:5:")
        .says("in good.mlir");
    refused(&call("k", ""), "targets:\n  k: {api_version: 3}\n", &[])
        .says("the manifest gives `k` version 3");
}

#[test]
fn a_wrong_manifest_key() {
    refused(
        &call("k", ""),
        "targets:\n  k:\n    cpu: {libary: k.so}\n",
        &[],
    )
    .says("calls.yaml:3:11")
    .says("did you mean `library`");
    refused(&call("k", ""), "targets:\n  k:\n    tuples: flatt\n", &[]).says("did you mean `flat`");
    refused(&call("k", ""), "targets:\n  k: {}\n  k: {}\n", &[]).says("duplicate");
    refused(
        &call("k", ""),
        "targets:\n  k:\n    cpu: {library: k.so, init: go}\n",
        &[],
    )
    .says("calls.yaml:3:32")
    .says("`init`");
    refused(
        &call("k", ""),
        "targets:\n  k:\n    gpu: {cuda: k.cu, block: 1, grid: out0.sise}\n",
        &[],
    )
    .says("calls.yaml:3:39");
}

#[test]
fn a_kernel_that_does_not_load() {
    refused(&call("k", ""), &manifest(&["k"]), &[])
        .says("no symbol `k`")
        .says("calls.yaml:3:")
        .says("extern \"C\"");
    refused(
        &call("k", ""),
        "targets:\n  k:\n    cpu: {library: junk.so}\n",
        &[],
    )
    .says("cannot load")
    .says("calls.yaml:3:20");
}

#[test]
fn what_a_legacy_call_cannot_carry() {
    refused(&call("k", ""), NONE, &["--to", "original"]).says("--allow-lossy");
    let typed = |attributes: &str| {
        call(
            "k",
            &format!(", api_version=API_VERSION_TYPED_FFI{attributes}"),
        )
    };
    refused(
        &typed(", called_computations={f}")
            .replace("ENTRY", "f { ROOT c = f32[] constant(0) }\nENTRY"),
        NONE,
        &["--to", "unified"],
    )
    .says("called computation");
    refused(
        &typed(", backend_config={a = [1]}"),
        NONE,
        &["--to", "unified"],
    )
    .says("cannot pass `a = [1]`");
    refused(
        &text("versions.mlir").replace("4xf32", "?xf32"),
        NONE,
        &["--to", "unified"],
    )
    .says("static");
}

#[test]
fn somebody_elses_makefile_stays() {
    let folder = scratch();
    folder
        .write("Makefile", "mine")
        .xlatool(&["migrate", &data("versions.hlo"), "--trampolines", "."])
        .exits(1)
        .says("Makefile exists");
    assert_eq!(folder.read("Makefile"), "mine");
}

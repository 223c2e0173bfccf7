//! Many files at once, and the reports that CI reads.

use crate::*;

fn models() -> Scratch {
    let folder = scratch();
    folder
        .write("models/a.hlo", text("versions.hlo"))
        .write("models/deep/b c.mlir", text("versions.mlir"));
    folder.write(
        "models/clean.hlo",
        hlo(r#"ROOT r = f32[4] custom-call(x), custom_call_target="Sharding""#),
    );
    folder
}

#[test]
fn check_lists_each_call_left_in_every_format() {
    let folder = models();
    let check = |format| {
        folder
            .xlatool(&["migrate", "models", "--check", "--format", format])
            .exits(1)
    };
    assert_eq!(
        check("human")
            .prints("models/a.hlo:6: `add_v1` is at version 1")
            .stdout
            .lines()
            .count(),
        8
    );
    assert_eq!(check("json").json()[4]["file"], "models/deep/b c.mlir");
    check("github").prints("::error file=models/a.hlo,line=6,col=14,");
    let sarif = check("sarif").json();
    let place = &sarif["runs"][0]["results"][4]["locations"][0]["physicalLocation"];
    assert_eq!(
        (
            &place["artifactLocation"]["uri"],
            &place["region"]["startLine"]
        ),
        (&"models/deep/b%20c.mlir".into(), &3.into())
    );
    folder
        .xlatool(&[
            "migrate",
            "models",
            "--check",
            "--skip",
            "add_v1,pair*,axpy_v3",
        ])
        .succeeds();
}

#[test]
fn write_does_what_diff_shows_and_only_once() {
    let (written, patched) = (models(), models());
    let diff = patched
        .xlatool(&["migrate", "models/a.hlo", "models/clean.hlo", "--diff"])
        .succeeds()
        .stdout;
    finish(&mut patched.command("git", &["apply"]), diff.as_bytes()).succeeds();
    written
        .xlatool(&["migrate", "models", "--write", "--trampolines", "gen"])
        .succeeds()
        .says("8 calls in 2 files");
    assert_eq!(written.read("models/a.hlo"), patched.read("models/a.hlo"));
    let first = written.read("gen/trampolines.cc");
    written
        .xlatool(&["migrate", "models", "--write", "--trampolines", "gen"])
        .succeeds()
        .says("0 calls");
    assert_eq!(written.read("gen/trampolines.cc"), first);
    written
        .xlatool(&["migrate", "models", "--check"])
        .succeeds();
}

#[test]
fn an_edited_call_outgrows_its_trampoline() {
    let edited = migrated(&text("versions.hlo"), "unified").replace("scale = 3.0", "scale = 4.0");
    scratch()
        .pipe(&["migrate", "-", "--to", "unified", "--check"], edited)
        .exits(1)
        .prints("has changed since its trampoline");
}

#[test]
fn calls_tells_kernels_from_builtins() {
    let folder = models();
    let calls = folder
        .xlatool(&["calls", "models/clean.hlo", "--format", "json"])
        .json();
    let expected = serde_json::json!([
        {"file": "models/clean.hlo", "line": 5, "column": 19, "target": "Sharding", "api_version": 1, "builtin": true}
    ]);
    assert_eq!(calls, expected);
    folder.write("calls.yaml", "targets:\n  add_v1: {builtin: true}\n");
    assert_eq!(
        folder
            .xlatool(&[
                "calls",
                "models/a.hlo",
                "--manifest",
                "calls.yaml",
                "--format",
                "json"
            ])
            .json()[0]["builtin"],
        true
    );
}

#[test]
fn the_starter_manifest_runs_its_module() {
    let folder = models();
    folder.write(
        "calls.yaml",
        folder
            .xlatool(&["calls", "models", "--emit-manifest"])
            .succeeds()
            .prints("api_version: 3")
            .stdout,
    );
    std::fs::copy(kernels(), folder.path("libkernels.so")).unwrap();
    let run = [
        "run",
        "models/a.hlo",
        "--manifest",
        "calls.yaml",
        "--expect",
        "4xf32=31,62,93,124",
    ];
    folder.xlatool(&[&run[..], &X].concat()).succeeds();
}

#[test]
fn the_pre_commit_hooks_work() {
    let hooks: serde_json::Value =
        serde_yaml::from_str(include_str!("../../.pre-commit-hooks.yaml")).unwrap();
    for (hook, code) in hooks.as_array().unwrap().iter().zip([1, 0]) {
        let words: Vec<&str> = hook["entry"]
            .as_str()
            .unwrap()
            .split(' ')
            .skip(1)
            .chain(["models/a.hlo"])
            .collect();
        models().xlatool(&words).exits(code);
    }
}

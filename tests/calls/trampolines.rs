//! The generated folder: built with warnings as errors, and run by stock JAX and by a C++ host.

use crate::*;

/// Three directions at once, since the modules call a kernel of each version.
fn migrate_all(to: &str) -> Scratch {
    const MODULES: [&str; 6] = [
        "versions.hlo",
        "versions.mlir",
        "token.hlo",
        "fails_v2.hlo",
        "fails_v3.hlo",
        "fails_v4.hlo",
    ];
    let folder = scratch();
    for name in MODULES {
        folder.write(name, text(name));
    }
    let targets = [
        "add_v1",
        "pair_v2",
        "axpy_v3",
        "affine_v4",
        "fail_v2",
        "with_token",
        "nested",
        "flat",
    ];
    folder.write("calls.yaml", manifest(&targets) + "    tuples: flat\n");
    folder
        .write("nested.hlo", running::tuples("nested"))
        .write("flat.hlo", running::tuples("flat"));
    folder
        .xlatool(&migration(
            &[
                ".",
                "--write",
                "--manifest",
                "calls.yaml",
                "--trampolines",
                "gen",
            ],
            to,
        ))
        .succeeds();
    make(&folder, "gen");

    // At its own version, a kernel gets today's flat tuples from JAX itself.
    let tuples = if to == "original" {
        &["flat.hlo"][..]
    } else {
        &["flat.hlo", "nested.hlo"]
    };
    let output = under_jax(&folder, &[tuples, &MODULES].concat());
    let output = output
        .prints("versions.hlo: 31 62 93 124")
        .prints("versions.mlir: 31 62 93 124")
        .prints("token.hlo: 2 4 6 8");
    assert_eq!(
        output.stdout.matches(": 10 40 90 160").count(),
        tuples.len(),
        "{}",
        output.stdout
    );
    if to == "original" {
        assert_eq!(
            output.says("fail_v2: out of luck").code,
            None,
            "a failure aborts"
        );
    } else {
        assert_eq!(output.succeeds().stdout.matches("out of luck").count(), 3);
    }
    folder
}

#[test]
fn to_original() {
    migrate_all("original");
}

#[test]
fn to_status_returning() {
    migrate_all("status-returning");
}

#[test]
fn to_unified() {
    migrate_all("unified");
}

#[test]
fn to_typed_ffi() {
    let folder = migrate_all("typed-ffi");
    run_python(
        &folder,
        &[
            "-m",
            "ruff",
            "format",
            "--check",
            "--line-length",
            "120",
            "gen",
        ],
    )
    .succeeds();
}

#[test]
fn a_cpp_host_calls_gpu_trampolines() {
    let module = |version: &str| {
        hlo(&format!(
            r#"s = f32[] constant(1)
  a = f32[] custom-call(s), custom_call_target="legacy{version}", api_version=API_VERSION_STATUS_RETURNING, backend_config="abc"
  ROOT b = f32[] custom-call(a), custom_call_target="typed{version}", api_version=API_VERSION_TYPED_FFI, backend_config={{n = 1}}"#
        ))
    };
    let folder = scratch();
    for (number, to) in [("1", "original"), ("3", "unified"), ("4", "typed-ffi")] {
        folder.write(&format!("{number}.hlo"), migrated(&module(number), to));
    }
    folder
        .xlatool(&[
            "migrate",
            ".",
            "--skip",
            "*",
            "--platform",
            "gpu",
            "--trampolines",
            "gen",
        ])
        .succeeds();
    let sources = [
        "-std=c++17",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-Igen",
        "gen/trampolines.cc",
        &data("gpu_host.cc"),
        "-o",
        "host",
    ];
    finish(&mut folder.command("c++", &sources), b"").succeeds();
    finish(
        &mut folder.command(
            "cc",
            &[
                "-std=c99",
                "-Wall",
                "-Werror",
                "-fsyntax-only",
                "gen/trampolines.h",
            ],
        ),
        b"",
    )
    .succeeds();
    let output = finish(
        &mut folder.command(folder.path("host").to_str().unwrap(), &[]),
        b"",
    )
    .succeeds();
    assert_eq!(
        output.stdout,
        "legacy1 13\nlegacy3 13\nlegacy4 13\ntyped1 11\ntyped3 11\n"
    );
}

#[test]
fn names_stay_data_and_the_folder_moves() {
    let folder = scratch();
    let name = r#"a\"\"\"'\\\n*/ $(shell x) ??/ é 9"#;
    folder.write(
        "m.hlo",
        hlo(&format!(
            r#"ROOT r = f32[4] custom-call(x, x), custom_call_target="{name}""#
        )),
    );
    let starter = folder
        .xlatool(&["calls", "m.hlo", "--emit-manifest"])
        .succeeds()
        .stdout;
    folder.write(
        "before/calls.yaml",
        starter.split("symbol: ").next().unwrap().to_owned() + "symbol: add_v1}\n",
    );
    std::fs::copy(kernels(), folder.path("before/libkernels.so")).unwrap();
    folder
        .xlatool(&[
            "migrate",
            "m.hlo",
            "--write",
            "--manifest",
            "before/calls.yaml",
            "--trampolines",
            "before/gen",
        ])
        .succeeds();
    for file in ["gen", "libkernels.so"] {
        std::fs::rename(folder.path("before").join(file), folder.path(file)).unwrap();
    }
    make(&folder, "gen");
    under_jax(&folder, &["m.hlo"])
        .succeeds()
        .prints("m.hlo: 2 4 6 8");
    run_python(
        &folder,
        &["-m", "ruff", "check", "--line-length", "120", "gen"],
    )
    .succeeds();
}

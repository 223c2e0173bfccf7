//! The compiler's products, and the cache.

use serde_json::json;

use crate::*;

fn with_double() -> Scratch {
    let folder = scratch();
    folder.write("m.hlo", module("", DOUBLE));
    folder
}

#[test]
fn a_stored_executable_runs_and_a_damaged_one_is_refused() {
    let folder = with_double();
    // The second one comes out of the cache.
    for _ in 0..2 {
        with_own_cache(&folder, "compile m.hlo --replicas 2 -o m.exe", &[]).succeeds();
    }
    folder
        .xlatool(&words(
            "run m.exe --input 2x2xf32=1,2,3,4 --expect 2x2xf32=2,4,6,8",
        ))
        .succeeds();
    folder
        .xlatool(&words("run m.exe --replicas 3"))
        .exits(2)
        .says("compiled for 2 replicas");
    let bytes = std::fs::read(folder.path("m.exe")).unwrap();
    folder
        .write("cut.exe", &bytes[..bytes.len() - 100])
        .xlatool(&words("run cut.exe"))
        .exits(1)
        .says("damaged");
}

#[test]
fn an_executable_of_another_machine_is_refused_with_both_named() {
    let folder = with_double();
    let stored = common::testdata("run/version-1.exe");
    folder
        .xlatool(&["run", &stored])
        .exits(1)
        .says("made for cuda (NVIDIA H")
        .says("and this is cpu (");
}

#[test]
fn each_kind_of_product() {
    let (folder, mlp) = (scratch(), common::testdata("mlp.hlo"));
    let emit = |flags: &str| folder.xlatool(&[&["compile", &mlp], &words(flags)[..]].concat());
    let optimized = emit("--emit optimized-hlo")
        .succeeds()
        .prints("is_scheduled=true");
    folder.pipe(&words("run -"), optimized.bytes).succeeds();
    emit("--emit llvm").succeeds().prints("define ");
    emit("--emit ptx").exits(2).says("makes no PTX");
    emit("--emit hsaco").exits(2).says("AMD");
    emit("--emit report")
        .succeeds()
        .prints("flops")
        .prints("f32[256,512]");
    let report = emit("--emit report --json").succeeds().json();
    assert_eq!(
        (
            &report["memory"]["argument_bytes"],
            &report["outputs"][0]["memory_kind"]
        ),
        (&json!(577_536), &json!("device"))
    );
}

#[test]
fn the_cache_is_keyed_by_flags_and_survives_damage() {
    let folder = with_double();
    let is_cached = |flags: &str, variables: &[(&str, &str)]| {
        let line = format!("run m.hlo --json --input 2xf32=1 --expect 2xf32=2 {flags}");
        with_own_cache(&folder, &line, variables).succeeds().json()["cached"] == json!(true)
    };
    assert_eq!(
        [
            is_cached("", &[]),
            is_cached("", &[]),
            is_cached("--no-cache", &[])
        ],
        [false, true, false]
    );
    assert!(!is_cached("--xla-flag xla_cpu_enable_fast_math=true", &[]));
    assert!(!is_cached(
        "",
        &[("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")]
    ));
    for file in std::fs::read_dir(folder.path("cache/executables")).unwrap() {
        let path = file.unwrap().path();
        let mut bytes = std::fs::read(&path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        std::fs::write(path, bytes).unwrap();
    }
    assert_eq!([is_cached("", &[]), is_cached("", &[])], [false, true]);

    let count =
        |line: &str| with_own_cache(&folder, line, &[]).succeeds().json()["executables"].clone();
    assert_eq!(
        [count("cache --json"), count("cache clear --json")],
        [json!(3), json!(0)]
    );
    is_cached("", &[]);
    is_cached(
        "--xla-flag xla_cpu_enable_fast_math=true",
        &[("XLATOOL_CACHE_MIB", "0")],
    );
    assert_eq!(count("cache --json"), json!(0));
}

#[test]
fn concurrent_runs_share_an_empty_cache() {
    let folder = with_double();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                with_own_cache(&folder, "run m.hlo --input 2xf32=1 --expect 2xf32=2", &[])
                    .succeeds()
            });
        }
    });
    assert_eq!(
        std::fs::read_dir(folder.path("cache/executables"))
            .unwrap()
            .count(),
        1
    );
}

#[test]
fn xla_flags_reach_the_compiler() {
    let folder = with_double();
    with_own_cache(&folder, "run m.hlo", &[("XLA_FLAGS", "--xla_dump_to=dump")]).succeeds();
    folder
        .xlatool(&words("run dump --input 2xf32=1 --expect 2xf32=2"))
        .succeeds();
    folder
        .xlatool(&words("run m.hlo --xla-flag xla_no_such_flag=1"))
        .exits(2)
        .says("xla_no_such_flag");
}

#[test]
fn the_compilers_complaint_about_stablehlo_points_at_the_file() {
    let text = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n  %y = stablehlo.add %x, %z : tensor<2xf32>\n  return %y : tensor<2xf32>\n}";
    run(text, "")
        .exits(1)
        .says("undeclared SSA value")
        .says("<stdin>:2:26");
}

#[test]
fn the_cache_tells_core_counts_apart() {
    use nix::sched::{CpuSet, sched_getaffinity};
    let allowed = sched_getaffinity(nix::unistd::Pid::this()).unwrap();
    let cores: Vec<usize> = (0..CpuSet::count())
        .filter(|&core| allowed.is_set(core).unwrap())
        .collect();
    let folder = scratch();
    folder.write("m.hlo", module("", DOUBLE));
    let mut pinned = folder.command(
        "taskset",
        &["-c", &cores[0].to_string(), common::BINARY, "run", "m.hlo"],
    );
    pinned
        .env("XLATOOL_CACHE", folder.path("cache"))
        .env("XLATOOL_CPU_PLUGIN", cpu_plugin());
    common::finish(&mut pinned, b"").succeeds();
    assert_eq!(
        with_own_cache(&folder, "run m.hlo --json", &[]).json()["cached"],
        cores.len() == 1
    );
}

//! `jax:cpu`, in the active release of jaxlib and in two that the tests install.

use serde_json::json;

use crate::common::testdata;
use crate::*;

const RELEASES: [(&str, &str); 3] = [
    ("jax:cpu", "0.12.1"),
    ("jax:cpu@0.6.2", "0.6.2"),
    ("jax:cpu@0.4.30", "0.4.30"),
];

#[test]
fn every_release_runs_every_form() {
    let folder = scratch();
    let sharded = "x = f32[4,2] parameter(0), sharding={devices=[2,1]0,1}\nzero = f32[] constant(0)
        ROOT s = f32[2] reduce(x, zero), dimensions={0}, to_apply=sum";
    folder.write(
        "sharded.hlo",
        module(&format!(", num_partitions=2\n{SUM}"), sharded),
    );
    folder.write("replicas.hlo", module(", replica_count=2", DOUBLE));
    let files = [
        "mlp.hlo",
        "hlo/recurrent.hlo",
        "released/stablehlo/program.mlir",
    ]
    .map(testdata);
    for (device, version) in RELEASES {
        for file in files
            .iter()
            .map(String::as_str)
            .chain(["sharded.hlo", "replicas.hlo"])
        {
            let flags = [
                "--reference",
                "cpu",
                "--rtol",
                "1e-3",
                "--repeat",
                "2",
                "--json",
            ];
            let report = folder
                .xlatool(&[&["run", file, "--device", device], &flags[..]].concat())
                .succeeds()
                .json();
            assert_eq!(report["plugin"], format!("jaxlib {version}"));
        }
    }
}

#[test]
fn arrays_of_every_kind_cross() {
    let values = [
        ("pred", "1,0,1,1,0,0"),
        ("s4", "-8,-1,0,1,2,7"),
        ("bf16", "1,2,3,4,5,6"),
        ("f8e4m3fn", "1,2,3,4,5,6"),
        ("c64", "1,2,3,4,5,6"),
        ("s64", "1,2,3,4,5,9007199254740993"),
    ];
    for (element, list) in values {
        let layout = if element == "s4" { "{1,0}" } else { "{0,1}" };
        let entry = format!(
            "x = {element}[2,3]{layout} parameter(0)\nROOT y = {element}[2,3]{{1,0}} copy(x)"
        );
        run(
            &module("", &entry),
            &format!("--device jax:cpu --input={list} --expect={list}"),
        )
        .succeeds();
    }
    let donating = module(", input_output_alias={ {}: (0, {}, must-alias) }", DOUBLE);
    run(
        &donating,
        "--device jax:cpu -i 1,2 --expect 2,4 --repeat 3 --check-determinism 2",
    )
    .succeeds();
    // A small array is copied to Python's process, and a large one is used in place.
    for (count, residency) in [(2, "host"), (1 << 26, "unified")] {
        let entry =
            format!("x = f32[{count}] parameter(0)\nROOT y = f32[1] slice(x), slice={{[1:2]}}");
        let report = run(&module("", &entry), "-i 7 --expect 7 --json")
            .succeeds()
            .json();
        assert_eq!(report["parameters"][0]["residency"], residency);
    }
}

#[test]
fn the_cache_products_and_flags_work() {
    let folder = scratch();
    folder.write("m.hlo", module("", DOUBLE));
    let xlatool = |line: &str| with_own_cache(&folder, line, &[]);
    let cached =
        [0; 2].map(|_| xlatool("run m.hlo -d jax:cpu --json").succeeds().json()["cached"].clone());
    assert_eq!(cached, [json!(false), json!(true)]);
    xlatool("compile m.hlo -d jax:cpu -o m.exe").succeeds();
    xlatool("run m.exe -i 1,2 --expect 2,4").succeeds();
    xlatool("compile m.hlo -d jax:cpu --emit llvm")
        .succeeds()
        .prints("define ");
    xlatool("compile m.hlo -d jax:cpu --emit report")
        .succeeds()
        .prints("flops");
    xlatool("run m.hlo -d jax:cpu --xla-flag xla_no_such_flag=1")
        .exits(2)
        .says("xla_no_such_flag");
    xlatool("run m.hlo -d jax:cpu -i nan,1 --find-nan")
        .exits(1)
        .says("is given a NaN");

    folder.write("suite.yaml", "benchmarks: [{module: m.hlo}]");
    xlatool("bench suite.yaml --max-time 0.05 -o old.json").succeeds();
    folder.write(
        "old.json",
        folder.read("old.json").replace("jaxlib", "another_plugin"),
    );
    xlatool("bench suite.yaml --max-time 0.05 --baseline old.json")
        .succeeds()
        .says("compiled by another_plugin");
}

#[test]
fn kernels_load_into_old_and_new_releases() {
    let folder = scratch();
    let build = [
        "-std=c++17",
        "-shared",
        "-fPIC",
        &testdata("custom-calls/kernels.cc"),
        "-o",
        "k.so",
    ];
    common::finish(&mut folder.command("c++", &build), b"").succeeds();
    let run_on = |device: &str, file: &str| {
        let flags = ["--load", "k.so", "-i", "1,2,3,4", "--expect", "7,14,21,28"];
        folder.xlatool(&[&["run", &testdata(file), "--device", device], &flags[..]].concat())
    };
    for (device, _) in &RELEASES[..2] {
        run_on(device, "released/0418b4a/original.hlo").succeeds();
        run_on(device, "custom-calls/fails_v2.hlo")
            .exits(1)
            .says("out of luck");
    }
    run_on("jax:cpu@0.4.30", "released/0418b4a/original.hlo")
        .exits(3)
        .says("0.4.31");
}

#[test]
fn an_optimized_module_of_jax_keeps_its_numbers() {
    let run_file = |name: &str, flags: &str| {
        scratch()
            .xlatool(&[&["run", &testdata(name), "--json"], &words(flags)[..]].concat())
            .succeeds()
    };
    for device in ["cpu", "jax:cpu"] {
        let flags = format!("--input=.3,1.6,2.2,-7.7 --expect=0,2,2,-8 --device {device}");
        assert_eq!(
            run_file("numbers/optimized-rounding.hlo", &flags).json()["hlo_passes"],
            "skipped"
        );
    }
    let arrays = "-i 0,1,2,3,4,5,6,7 --expect 12,16,12,16 --expect 36,49,36,49 \
        --expect 56,68,68,84,56,68,68,84";
    let report = run_file("numbers/combined-all-reduce.hlo", arrays).json();
    assert_eq!(
        [&report["hlo_passes"], &report["device"]],
        ["skipped", "cpu"]
    );
    assert_eq!(
        run_file(
            "numbers/combined-all-reduce.hlo",
            &format!("{arrays} --reoptimize")
        )
        .says("may differ")
        .json()["hlo_passes"],
        "ran"
    );
}

#[test]
fn a_release_that_cannot_be_had_is_the_environments_fault() {
    let on = |device: &str| run(&module("", DOUBLE), &format!("--offline --device {device}"));
    on("jax:cpu@0.4.20").exits(3).says("older than 0.4.30");
    on("jax:cpu@0.9.99").exits(3).says("--offline");
    on("jax:cpu@./no/python").exits(3).says("does not start");
    on("jax:tpu").exits(2).says("jax:cuda:N");
}

#[test]
fn an_old_release_takes_what_todays_jax_prints() {
    let folder = scratch();
    let program = "import jax, jax.numpy as jnp
lowered = jax.jit(lambda x: jnp.tan(x - 1) + jnp.square(x)).lower(jnp.ones(2))
open('m.mlir', 'w').write(lowered.as_text(debug_info=True))";
    common::finish(
        &mut folder.command(&common::python(), &["-c", program]),
        b"",
    )
    .succeeds();
    assert!(folder.read("m.mlir").contains(" to :"));
    folder
        .xlatool(&words(
            "run m.mlir -d jax:cpu@0.4.30 -i 1,2 --expect 1,5.5574077",
        ))
        .succeeds();
}

#[test]
fn every_release_keeps_donation_and_takes_lists() {
    let donating = module(", input_output_alias={ {}: (0, {}, may-alias) }", DOUBLE);
    let third = "x = f32[] parameter(0)\nc = f32[] constant(3)\nROOT y = f32[] divide(x, c)";
    for (device, _) in RELEASES {
        let report = run(&donating, &format!("-d {device} --json"))
            .succeeds()
            .json();
        assert_eq!(report["parameters"][0]["donated"], true, "{device}");
        for (flags, opcode) in [
            ("", "multiply("),
            ("--xla-flag xla_disable_hlo_passes=algsimp,cse", "divide("),
        ] {
            let command = format!("compile - --emit optimized-hlo -d {device} {flags}");
            scratch()
                .pipe(&words(&command), module("", third))
                .succeeds()
                .prints(opcode);
        }
    }
}

#[test]
fn a_flag_may_be_spelled_as_in_xla_flags() {
    let folder = scratch();
    let entry = "x = f32[512,512] parameter(0)\nzero = f32[] constant(0)
        ROOT s = f32[512] reduce(x, zero), dimensions={1}, to_apply=sum";
    folder.write("m.hlo", module(&format!("\n{SUM}"), entry));
    let compile = |flag: &str| {
        folder.xlatool(&words(&format!(
            "compile m.hlo --emit optimized-hlo --xla-flag {flag}"
        )))
    };
    for harmless in [
        "--xla_cpu_enable_fast_math=0",
        "xla_cpu_max_isa=sse4_2",
        "xla_backend_extra_options='xla_cpu_a=1,xla_cpu_b'",
    ] {
        compile(harmless).succeeds().prints("ynn_fusion");
    }
    let edited = compile("xla_cpu_experimental_ynn_fusion_type=-reduce").succeeds();
    assert!(!edited.stdout.contains("ynn_fusion"), "{}", edited.stdout);
    compile("xla_cpu_enable_fast_math=perhaps")
        .exits(2)
        .says("perhaps");
    compile("xla_cpu_enable_fast_maths")
        .exits(2)
        .says("did you mean");
}

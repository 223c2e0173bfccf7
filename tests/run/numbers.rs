//! Programs on which a compiler, or a careless replay, gives a wrong number.

use crate::common::testdata;
use crate::*;

/// Runs a command line in which `FILE` stands for a file of `testdata/numbers`.
fn on(file: &str, line: &str) -> Output {
    let path = testdata(&format!("numbers/{file}"));
    let arguments: Vec<&str> = words(line)
        .into_iter()
        .map(|word| if word == "FILE" { &path } else { word })
        .collect();
    scratch().xlatool(&arguments)
}

#[test]
fn the_default_device_gives_the_right_numbers() {
    let cases = [
        (
            "after-spmd-dump.hlo",
            "-i 2x2xf32=1,2,3,4 --expect 2x2xf32=-9,-8,-7,-6",
        ),
        (
            "bounded-layout.hlo",
            "-i 3x2xs32=1,2,3,4,5,6 --expect 3x2xs32=2,4,6,8,10,12",
        ),
        (
            "combined-all-reduce.hlo",
            "-i 0,1,2,3,4,5,6,7 --expect 12,16,12,16 --expect 36,49,36,49 --expect 56,68,68,84,56,68,68,84",
        ),
        (
            "compare-loses-sign.untyped.mlir",
            "--expect false,true,false",
        ),
        ("constant-fold-clz.mlir", "--expect 0,29"),
        ("constant-gather-scrambled.mlir", "--expect 2,6,5,10,14,13"),
        ("constant-max.mlir", "--expect nan,2"),
        ("constant-or.mlir", "--expect true,true"),
        ("constant-rem.mlir", "--expect 7,1"),
        ("constant-total.mlir", "--expect true,true"),
        ("gammaln.hlo", "-i 1,2,3,4 --expect 0,0,0.6931472,1.7917595"),
        ("hlo-sinh.hlo", "-i 0,1 --expect 0,1.1752012"),
        (
            "large-extrema.hlo",
            "-i f32=-inf --expect 12xf32=-905,nan,inf,7,-5000,nan,-inf,-5000,-905,nan,inf,7",
        ),
        (
            "large-extrema.hlo",
            "-i 0 --expect 0,nan,inf,7,-5000,nan,-inf,-5000,0,nan,inf,7",
        ),
        ("host-placement.mlir", "-i 1,2 --expect 2,4"),
        (
            "nested-dynamic-slice.hlo",
            "-i 0,1,2,3,4,5,6,7,8,9,10,11 -i 8 -i 0 --expect 5,6,7",
        ),
        ("new-op-exp2.mlir", "-i 1,2,8 --expect 2,5,259"),
        ("new-op-fma.mlir", "-i 1,2,3 -i 4,5,6 --expect 5,12,21"),
        ("partial-shard-map.hlo", "-i 1,2,3,4 --expect 2,4,6,8"),
        (
            "partitioned-unscheduled.hlo",
            "-i 2x2xf32=1,2,3,4 --expect 2xf32=10,10",
        ),
        ("bf16-dot-transposed.mlir", "-i 1 -i 2 --expect 16"),
        ("ducc-fft.mlir", "-i 1,2,3,4 --expect 10,-2,-2"),
        (
            "int4-transpose-in-tuple.mlir",
            "-i 1,2,3,4,5,6 -i 1 --expect 1,4,2,5,3,6 --expect 2",
        ),
        ("loop-overshoot.hlo", "--expect 3"),
        ("shard-map-as-hlo.hlo", "-i 1,2,3,4 --expect 10"),
        (
            "sharded-scatter-padding.mlir",
            "-i 5,1,2,2,3,4,5,5 --expect 0,1,2,1,1,2",
        ),
        (
            "sharded-window-padding.mlir",
            "-i 1,2,3,4,5,6,7,8 --expect 2,3,4,5,6,7,8,8 --expect 3,6,9,12,15,18,21,15",
        ),
        ("trsm-with-factor.mlir", "-i 2,0,1,4 -i 2,9 --expect 1,2"),
        ("while-trip-count.mlir", "-i 1 --expect 2 --expect 16"),
        ("unreduced.hlo", "-i 1,2 -i 3,4 --expect 11"),
        ("unreduced.mlir", "-i 1,2 -i 3,4 --expect 11"),
    ];
    for (file, arrays) in cases {
        on(file, &format!("run FILE --no-cache {arrays}"))
            .succeeds()
            .prints("agrees");
    }
    on("boolean-mask-text.today.mlir", "run FILE --no-cache -i 1")
        .succeeds()
        .prints("f32[");
    on("int4-layout-abort.mlir", "run FILE --no-cache")
        .succeeds()
        .prints("s4[");
}

#[test]
fn ops_give_the_same_on_constants_as_on_parameters() {
    let script = format!(
        "{}/tests/run/constants_against_parameters.py",
        env!("CARGO_MANIFEST_DIR")
    );
    let arguments = [&script, common::BINARY, "bool", "int32", "uint8", "float32"];
    common::finish(&mut scratch().command(&common::python(), &arguments), b"").succeeds();
}

#[test]
fn adding_and_subtracting_a_constant_rounds() {
    let entry = "x = f32[] parameter(0)\nc = f32[] constant(8388608)\ns = f32[] add(x, c)\nROOT r = f32[] subtract(s, c)";
    run(&module("", entry), "-i 2.25 --expect 2 --rtol 0 --atol 0").succeeds();
}

#[test]
fn an_unevenly_sharded_interior_pad_is_right() {
    let entry = "x = f32[11,17] parameter(0), sharding={devices=[2,2]<=[4]}\nz = f32[] constant(9)
        ROOT p = f32[27,51] pad(x, z), padding=2_4_1x1_1_2, sharding={devices=[2,2]<=[4]}";
    let folder = scratch();
    folder.write("m.hlo", module(", num_partitions=4", entry));
    folder
        .xlatool(&words("run m.hlo --partitions 1 -o whole.npz"))
        .succeeds();
    folder
        .xlatool(&words("run m.hlo --expect @whole.npz"))
        .succeeds();
}

#[test]
fn passes_write_no_wrong_value() {
    let cases = [
        (
            "constant-gather-scrambled.mlir",
            "constant-fold",
            "--expect 2,6,5,10,14,13",
        ),
        ("constant-fold-clz.mlir", "constant-fold", "--expect 0,29"),
        (
            "compare-loses-sign.hlo",
            "dce --to stablehlo",
            "--expect false,true,false",
        ),
        (
            "shard-map-to-stablehlo.hlo",
            "dce --to stablehlo",
            "-i 1,2 --expect 2,4",
        ),
        ("unreduced.mlir", "dce", "-i 1,2 -i 3,4 --expect 11"),
        ("cse-crosses-shard-map.hlo", "cse", ""),
    ];
    for (file, passes, arrays) in cases {
        let written = on(
            file,
            &format!("opt FILE --check-equivalence --passes {passes}"),
        )
        .succeeds()
        .says("agree");
        run(&written.stdout, arrays).succeeds();
    }
}

#[test]
fn conversion_keeps_or_names_what_it_is_given() {
    let lost_mesh = on(
        "equivalence-skips-output.hlo",
        "opt FILE --passes dce --to stablehlo --check-equivalence -d pjrt:cpu",
    );
    lost_mesh.exits(1).says("writing the module changes them");
    on("boolean-mask-text.packed.mlir", "verify FILE").succeeds();
    scratch()
        .pipe(
            &words("verify -"),
            on("scalar-pad-unreadable.mlir", "parse FILE --to hlo")
                .succeeds()
                .bytes,
        )
        .succeeds();
    for (file, attribute) in [
        ("dropped-accuracy.erf.hlo", "result_accuracy"),
        ("dropped-accuracy.ragged.hlo", "algorithm"),
    ] {
        on(file, "parse FILE --to stablehlo")
            .exits(1)
            .says(attribute);
    }
}

#[test]
fn a_shard_map_keeps_its_devices() {
    for file in [
        "shard-map-one-partition.before.hlo",
        "shard-map-one-partition.lowered.mlir",
    ] {
        on(file, "run FILE --partitions 1")
            .exits(2)
            .says("shard_map");
    }
}

#[test]
fn generated_variances_are_positive() {
    assert_eq!(
        on("batch-norm.hlo", "run FILE --json").succeeds().json()["results"][0]["nan_count"],
        0
    );
}

#[test]
fn a_wrong_result_does_not_replace_the_expected_one() {
    let folder = scratch();
    folder
        .write("m.hlo", module("", DOUBLE))
        .xlatool(&words("run m.hlo -i 1 --output-dir out"))
        .succeeds();
    for _ in 0..2 {
        folder
            .xlatool(&words(
                "run m.hlo -i 5 --expect @out/out0.npy --output-dir out",
            ))
            .exits(1)
            .says("left as it was");
    }
}

#[test]
fn an_executable_that_cannot_be_stored_still_runs() {
    let folder = scratch();
    folder.write(
        "m.hlo",
        std::fs::read(testdata("numbers/cache-crash.hlo")).unwrap(),
    );
    for _ in 0..3 {
        with_own_cache(
            &folder,
            "run m.hlo -d pjrt:cpu -i 0,0,1,1 --expect 0.5,0.5,0.5,0.5",
            &[],
        )
        .succeeds();
    }
}

#[test]
fn an_unknown_op_is_carried_by_all_that_needs_no_meaning() {
    let folder = scratch();
    folder.write(
        "m.hlo",
        module(
            "",
            "x = f32[2] parameter(0)\nt = f32[2] teleport(x), range=7\nROOT y = f32[2] abs(t)",
        ),
    );
    for line in [
        "parse m.hlo",
        "inspect m.hlo",
        "graph m.hlo",
        "extract m.hlo --instruction t",
        "migrate m.hlo",
    ] {
        folder.xlatool(&words(line)).succeeds().prints("teleport");
    }
    folder.xlatool(&words("diff m.hlo m.hlo")).succeeds();
    folder.xlatool(&words("calls m.hlo")).succeeds();
    folder
        .xlatool(&words("run m.hlo"))
        .exits(1)
        .says("teleport");
    on("single-device-sharding.hlo", "parse FILE")
        .succeeds()
        .prints("maximal_mesh[device_id=0]");
}

#[test]
fn the_compilers_own_optimized_module_runs_as_it_is() {
    let folder = scratch();
    let source = testdata("hlo/recurrent.hlo");
    folder
        .xlatool(&["run", &source, "-o", "want.npz"])
        .succeeds();
    folder
        .xlatool(&["compile", &source, "--emit", "optimized-hlo", "-o", "o.hlo"])
        .succeeds();
    let passes = |line: &str| folder.xlatool(&words(line)).succeeds().json()["hlo_passes"].clone();
    assert_eq!(passes("run o.hlo --json --expect @want.npz"), "skipped");
    assert_eq!(
        passes("run o.hlo --json --expect @want.npz --reoptimize"),
        "ran"
    );
    // A pass may have taken out a copy that the loop needs.
    folder
        .xlatool(&words(
            "opt o.hlo --passes strip-metadata,cse -o edited.hlo",
        ))
        .succeeds();
    assert_eq!(passes("run edited.hlo --json --expect @want.npz"), "ran");
}

#[test]
fn only_the_default_device_avoids_jaxlibs_folding_faults() {
    for file in ["constant-or.mlir", "constant-total.mlir"] {
        on(file, "run FILE --expect true,true --explain")
            .succeeds()
            .says("folding");
        on(file, "run FILE --expect true,true --device jax:cpu").exits(1);
    }
    let entry = "t = pred[] constant(true)\nsum = pred[] add(t, t)\nnan = f32[] constant(nan)
        same = pred[] compare(nan, nan), direction=EQ, type=TOTALORDER\nROOT r = tuple(sum, same)";
    run(&module("", entry), "--expect true --expect true").succeeds();
    // A sort compares in the total order too, and must stay as it is.
    let sort = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = \"stablehlo.sort\"(%x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %less = stablehlo.compare LT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      }) {dimension = 0 : i64} : (tensor<2xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32> }";
    let sorted = run(sort, "-i 2,1 --expect 1,2 --explain").succeeds();
    assert!(!sorted.stderr.contains("folding"), "{}", sorted.stderr);
}

#[test]
fn a_library_call_of_another_compiler_never_runs_as_it_is() {
    let arrays = "-i 0,0,1,1 --expect 0.5,0.5,0.5,0.5";
    on("cache-crash.hlo", &format!("run FILE {arrays}"))
        .succeeds()
        .says("oneDNN");
    let call = |target: &str, operands: &str, config: &str| {
        let entry = format!(
            "x = f32[1,2] parameter(0)\nrow = f32[2] parameter(1)
            ROOT y = f32[1,2] custom-call({operands}), custom_call_target=\"{target}\", backend_config={config}"
        );
        module(", is_scheduled=true", &entry)
    };
    let config =
        r#"{"onednn_layer_norm_config":{"rescale":"SCALE_AND_SHIFT","epsilon_typecast":0}}"#;
    run(
        &call("__onednn$layernorm", "x, row, row", config),
        "-i 1,5 -i 2,3 --expect 0,6",
    )
    .succeeds();
    run(&call("__onednn$future", "x", "{}"), "")
        .exits(1)
        .says("does not know")
        .says("before_optimizations");
}

#[test]
fn two_bit_integers_cross_devices_whole() {
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/run/packed_collectives.py"
    );
    let arguments = [script, common::BINARY];
    common::finish(&mut scratch().command(&common::python(), &arguments), b"").succeeds();
}

#[test]
fn expanded_ops_are_exact_at_the_edges() {
    let script = format!("{}/tests/run/expansions.py", env!("CARGO_MANIFEST_DIR"));
    let quantized = testdata("numbers/quantized-add-ties.mlir");
    let arguments = [&script, common::BINARY, &quantized];
    common::finish(&mut scratch().command(&common::python(), &arguments), b"").succeeds();
    on(
        "quantized-compare-signed.mlir",
        "run FILE -i 5,7 -i 0,3 --expect false,true",
    )
    .succeeds();
    let entry = "x = s32[2,3] parameter(0)\nROOT y = s32[2,3] shuffle(x), dimensions={1,0}, mode=rotate, shifts={1,-1}";
    run(&module("", entry), "-i 1,2,3,4,5,6 --expect 5,6,4,2,3,1").succeeds();
}

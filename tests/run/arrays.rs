//! Every kind of array gets in and out unchanged, and generated ones are safe.

use serde_json::json;

use crate::*;

#[test]
fn the_first_example_prints_results_and_timings() {
    let output = scratch()
        .xlatool(&["run", &common::testdata("mlp.hlo"), "--repeat", "3"])
        .succeeds();
    assert_eq!(output.stderr, "");
    output
        .prints("out0  f32[32,10] [")
        .prints("mean 0.1")
        .prints("median of 3");
}

#[test]
fn every_element_type_is_reversed_correctly() {
    let types = "s4 s8 s16 s32 s64 u4 u8 u16 u32 u64 f16 bf16 f32 f64 c64 c128 f8e5m2 f8e4m3fn f8e4m3 f8e3m4 f8e4m3fnuz f4e2m1fn";
    let mut cases: Vec<_> = words(types)
        .into_iter()
        .map(|name| (name, "0,1,2,3,4,6", "3,4,6,0,1,2"))
        .collect();
    cases.extend([
        ("pred", "1,1,0,0,0,1", "0,0,1,1,1,0"),
        ("s2", "-2,-1,0,1,0,1", "1,0,1,-2,-1,0"),
        ("f8e8m0fnu", "1,2,4,8,16,32", "8,16,32,1,2,4"),
    ]);
    let (mut entry, mut flags) = (String::new(), String::new());
    for (i, (name, given, wanted)) in cases.iter().enumerate() {
        entry += &format!(
            "p{i} = {name}[2,3] parameter({i})\nt{i} = {name}[2,3] reverse(p{i}), dimensions={{0}}\n"
        );
        flags += &format!(" --input 2x3x{name}={given} --expect 2x3x{name}={wanted}");
    }
    let shapes: Vec<_> = cases
        .iter()
        .map(|(name, ..)| format!("{name}[2,3]"))
        .collect();
    let names: Vec<_> = (0..cases.len()).map(|i| format!("t{i}")).collect();
    entry += &format!(
        "ROOT r = ({}) tuple({})",
        shapes.join(", "),
        names.join(", ")
    );
    run(&module("", &entry), &format!("{flags} --rtol 0 --atol 0")).succeeds();
}

#[test]
fn entry_layouts_change_no_value() {
    let entry = "x = f32[2,3]{0,1} parameter(0)\na = f32[2,3]{1,0} negate(x)\nb = f32[2,3]{0,1} abs(x)\nROOT r = (f32[2,3]{1,0}, f32[2,3]{0,1}) tuple(a, b)";
    let flags = "--input 2x3xf32=1,2,3,4,5,6 --expect 2x3xf32=-1,-2,-3,-4,-5,-6 --expect 2x3xf32=1,2,3,4,5,6 --json";
    assert_eq!(
        run(&module("", entry), flags).succeeds().json()["parameters"][0]["minor_to_major"],
        json!([0, 1])
    );
    run(
        &module("", &entry.replace("f32", "s4")),
        &flags.replace("f32", "s4"),
    )
    .succeeds();
}

#[test]
fn tuples_tokens_and_empty_arrays_are_flattened() {
    let shape = "(f32[1], (token[], s32[2], ()), f32[0,3])";
    let folder = scratch();
    folder.write(
        "m.hlo",
        module("", &format!("ROOT p = {shape} parameter(0)")),
    );
    let report = folder
        .xlatool(&words(
            "run m.hlo --input 1xf32=5 --input 2xs32=6,7 --output-dir out --json",
        ))
        .succeeds()
        .json();
    assert_eq!(
        (
            &report["results"][0]["first"],
            &report["results"][2]["first"]
        ),
        (&json!([5.0]), &json!([6, 7]))
    );
    assert_eq!(std::fs::read_dir(folder.path("out")).unwrap().count(), 4);
}

#[test]
fn a_bounded_parameter_takes_a_smaller_array() {
    let entry = "x = f32[<=4] parameter(0)\nROOT y = f32[<=4] add(x, x)";
    run(
        &module("", entry),
        "--input 3xf32=1,2,3 --expect 3xf32=2,4,6",
    )
    .succeeds();
    run(&module("", entry), "--input 5xf32=1")
        .exits(1)
        .says("does not fit");
}

#[test]
fn a_donated_argument_is_supplied_again() {
    let text = module(", input_output_alias={ {}: (0, {}, must-alias) }", DOUBLE);
    let report = run(
        &text,
        "--input 2xf32=1,2 --expect 2xf32=2,4 --warmup 2 --repeat 5 --json",
    )
    .succeeds()
    .json();
    assert_eq!(
        (
            &report["parameters"][0]["donated"],
            &report["timing"]["execute_ms"]["samples"]
        ),
        (&json!(true), &json!(5))
    );
}

#[test]
fn the_cpu_plugin_reads_inputs_in_place_and_a_chain_keeps_its_results() {
    let folder = scratch();
    folder
        .write("m.hlo", module("", DOUBLE))
        .write("wide.hlo", module("", "ROOT x = f32[3] parameter(0)"));
    let report = folder
        .xlatool(&words(
            "run m.hlo m.hlo -d pjrt:cpu --input 2xf32=1,2 --expect 2xf32=4,8 --json",
        ))
        .succeeds()
        .json();
    let residency = |stage: usize| report["stages"][stage]["parameters"][0]["residency"].clone();
    assert_eq!(
        [residency(0), residency(1)],
        [json!("unified"), json!("device")]
    );
    assert_eq!(
        report["transfers"],
        json!({"to_device_bytes": 0, "to_host_bytes": 8})
    );
    folder
        .xlatool(&words("run m.hlo wide.hlo"))
        .exits(1)
        .says("gives (f32[2]), and wide.hlo takes (f32[3])");
}

#[test]
fn generated_inputs_follow_the_seed() {
    let results = |seed: u32| {
        run(&module("", DOUBLE), &format!("--seed {seed} --json"))
            .succeeds()
            .json()["results"]
            .clone()
    };
    assert_eq!(results(1), results(1));
    assert_ne!(results(1), results(2));
}

#[test]
fn generated_indices_are_in_range_and_loops_are_short() {
    let computations = "\ntest {\ns = (s32[], s32[]) parameter(0)\ni = s32[] get-tuple-element(s), index=0\nn = s32[] get-tuple-element(s), index=1\n\
        ROOT c = pred[] compare(i, n), direction=NE\n}\nstep {\ns = (s32[], s32[]) parameter(0)\ni = s32[] get-tuple-element(s), index=0\n\
        n = s32[] get-tuple-element(s), index=1\none = s32[] constant(1)\nj = s32[] add(i, one)\nROOT t = (s32[], s32[]) tuple(j, n)\n}";
    let entry = "table = f32[3] parameter(0)\nindices = s32[500] parameter(1)\nstate = (s32[], s32[]) parameter(2)\n\
        column = s32[500,1] reshape(indices)\n\
        g = f32[500] gather(table, column), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1}\n\
        w = (s32[], s32[]) while(state), condition=test, body=step\nROOT r = (s32[500], (s32[], s32[]), (s32[], s32[]), f32[500]) tuple(indices, state, w, g)";
    let results = run(&module(computations, entry), "--json")
        .succeeds()
        .json()["results"]
        .clone();
    assert_eq!(
        (&results[0]["min"], &results[0]["max"], &results[1]["max"]),
        (&json!(0), &json!(2), &json!(0))
    );
    assert!((1..=8).contains(&results[3]["max"].as_i64().unwrap()));
}

#[test]
fn wrong_inputs_are_named() {
    let text = module("", DOUBLE);
    run(&text, "--input 3xf32=1")
        .exits(1)
        .says("parameter 0 (`x`)");
    run(&text, "--input zeros --input zeros")
        .exits(2)
        .says("the module takes 1");
    run(&text, "--shape 7")
        .exits(2)
        .says("--shape cannot change parameter 0");
}

#[test]
fn host_transfers_are_served_from_and_to_files() {
    let (folder, path) = (scratch(), common::testdata("run/host_transfers.hlo"));
    let run = |flags: &str| folder.xlatool(&[&["run", &path], &words(flags)[..]].concat());
    run("--infeed 2xf32=1,2 --recv 1=2xf32=10,20 --repeat 2 --output-dir out")
        .succeeds()
        .prints("outfeed_0  f32[2] [11, 22]")
        .prints("send2_0  f32[2] [10, 40]");
    assert!(folder.path("out/send2_0.npy").exists() && !folder.path("out/send2_1.npy").exists());
    run("--infeed 2xf32=1").exits(1).says("add --recv 1=SPEC");
    run("--recv 9=zeros")
        .exits(2)
        .says("does not read that channel");
}

#[test]
fn an_array_may_come_through_a_pipe() {
    let folder = scratch();
    folder
        .write("m.hlo", module("", DOUBLE))
        .xlatool(&words("run m.hlo --input 2xf32=1,2 --output-dir ."))
        .succeeds();
    let array = std::fs::read(folder.path("out0.npy")).unwrap();
    for flag in ["--input @/dev/stdin", "--inputs /dev/stdin"] {
        folder
            .pipe(
                &words(&format!("run m.hlo {flag} --expect 2xf32=4,8")),
                &array,
            )
            .succeeds();
    }
}

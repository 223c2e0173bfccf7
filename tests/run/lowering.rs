//! What is newer than the plugin is lowered or refused, never ignored.

use crate::*;

#[test]
fn scan_becomes_a_loop() {
    let step = "\nstep {\nx = f32[2] parameter(0)\nc = f32[2] parameter(1)\ns = f32[2] add(x, c)\nROOT t = (f32[2], f32[2]) tuple(s, s)\n}";
    for (reverse, sums) in [(false, "11,13,16,24,29,35"), (true, "16,15,13,35,31,26")] {
        let entry = format!(
            "x = f32[2,3] parameter(0)\nc = f32[2] parameter(1)\nROOT r = (f32[2,3], f32[2]) scan(x, c), dimensions={{1}}, num_carries=1, is_reverse={reverse}, to_apply=step"
        );
        run(
            &module(step, &entry),
            &format!("-d pjrt:cpu --input 2x3xf32=1,2,3,4,5,6 --input 2xf32=10,20 --expect 2x3xf32={sums} --expect 2xf32=16,35"),
        )
        .succeeds();
    }
}

#[test]
fn mulhi_becomes_a_long_multiplication() {
    let list = |values: &[i128]| {
        values
            .iter()
            .map(i128::to_string)
            .collect::<Vec<_>>()
            .join(",")
    };
    for (name, bits, a, b) in [
        (
            "s64",
            64,
            [i64::MIN.into(), -1, i64::MAX.into(), -0x1234_5678_9abc_def1],
            [i64::MIN.into(), 1, -3, 0x7edc_ba98_7654_3211],
        ),
        (
            "u32",
            32,
            [u32::MAX.into(), 1, 0x8000_0001, 0x1234_ffff],
            [u32::MAX.into(), 7, 0xffff_0003, 0x9abc_ffff],
        ),
    ] {
        let high: Vec<i128> = std::iter::zip(a, b)
            .map(|(a, b): (i128, i128)| (a * b) >> bits)
            .collect();
        let entry = format!(
            "a = {name}[4] parameter(0)\nb = {name}[4] parameter(1)\nROOT r = {name}[4] mulhi(a, b)"
        );
        run(
            &module("", &entry),
            &format!(
                "-d pjrt:cpu --input 4x{name}={} --input 4x{name}={} --expect 4x{name}={}",
                list(&a),
                list(&b),
                list(&high)
            ),
        )
        .succeeds();
    }
}

#[test]
fn a_field_that_the_plugin_would_drop_is_refused() {
    let entry = "x = f32[2] parameter(0)\nroot = s32[1] parameter(1)\nROOT r = f32[2] collective-broadcast(x, root), replica_groups={{0,1}}, has_dynamic_root=true";
    run(
        &module(", replica_count=2", entry),
        &format!("--plugin {}", cpu_plugin().display()),
    )
    .exits(1)
    .says("would silently ignore HloInstructionProto field 100");
}

#[test]
fn an_optimized_module_keeps_the_meaning_of_its_bitcasts() {
    let fused = ", is_scheduled=true\nf {\np = f32[2,3]{1,0} parameter(0)\nb = f32[3,2]{0,1} bitcast(p)\nROOT n = f32[3,2]{0,1} negate(b)\n}";
    let entry =
        "x = f32[2,3]{1,0} parameter(0)\nROOT r = f32[3,2]{0,1} fusion(x), kind=kLoop, calls=f";
    let arrays = "--input 2x3xf32=1,2,3,4,5,6 --expect 3x2xf32=-1,-4,-2,-5,-3,-6";
    run(&module(fused, entry), arrays)
        .succeeds()
        .prints("with no passes");
    run(&module(fused, entry), &format!("{arrays} --reoptimize"))
        .succeeds()
        .says("optimized already");
    let unscheduled = module(fused.trim_start_matches(", is_scheduled=true"), entry);
    run(
        &unscheduled,
        "--input 2x3xf32=1,2,3,4,5,6 --expect 3x2xf32=-1,-4,-2,-5,-3,-6",
    )
    .succeeds();
    let entry = "x = f32[2] parameter(0)\nROOT r = f32[2] custom-call(x), custom_call_target=\"__cublas$gemm\"";
    run(&module(", is_scheduled=true", entry), "")
        .exits(1)
        .says("before_optimizations");
}

#[test]
fn all_missing_targets_are_named_before_compiling() {
    let entry = "x = f32[2] parameter(0)\na = f32[2] custom-call(x), custom_call_target=\"one\"\nb = f32[2] custom-call(a), custom_call_target=\"two\"";
    run(&module("", entry), "")
        .exits(1)
        .says("`one`")
        .says("`two`");
}

#[test]
fn what_a_written_proto_loses_is_named() {
    scratch()
        .pipe(
            &words("opt - --passes dce --to proto"),
            module(", replica_count=2", DOUBLE),
        )
        .succeeds()
        .says("no place for replica_count");
}

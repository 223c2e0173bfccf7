//! What results are held against.

use crate::*;

#[test]
fn a_mismatch_shows_the_count_the_worst_error_and_its_place() {
    let text = module("", DOUBLE);
    run(&text, "--input 2xf32=1,2 --expect 2xf32=2,4.5")
        .exits(1)
        .says("1 of 2")
        .says("[1]")
        .says("0.5");
    run(&text, "--input 2xf32=1,2 --expect 2xf32=2,4.5 --atol 0.6")
        .succeeds()
        .prints("agrees with --expect");
}

#[test]
fn localize_names_the_first_instruction_that_differs() {
    let entry = "x = f32[64] parameter(0)\ny = f32[64] parameter(1)\nn = f32[64] negate(x)\nm = f32[64] maximum(y, n)\nROOT r = f32[64] negate(m)";
    let flags = "--input 64xf32=nan --input 64xf32=1 --reference cpu --localize --allow-nan";
    run(&module("", entry), flags)
        .succeeds()
        .prints("agrees with cpu");
    let lossy = format!("{flags} --xla-flag xla_cpu_enable_fast_min_max=true");
    run(&module("", entry), &lossy)
        .exits(1)
        .says("`m` is the first instruction that differs")
        .says("<stdin>:6:1");
}

#[test]
fn find_nan_names_the_instruction_that_makes_one() {
    let entry = "x = f32[2] parameter(0)\nn = f32[2] negate(x)\nroot = f32[2] sqrt(n)\nROOT r = f32[2] add(root, x)";
    run(&module("", entry), "--input 2xf32=-1,1 --find-nan")
        .exits(1)
        .says("`root` is the first instruction that makes a NaN");
    run(&module("", entry), "--input 2xf32=nan --find-nan")
        .exits(1)
        .says("`x` is given a NaN");
    run(&module("", entry), "--input 2xf32=-1 --find-nan")
        .succeeds()
        .says("no NaN reaches a result");
}

#[test]
fn determinism_is_checked_bit_for_bit() {
    run(
        &module("", DOUBLE),
        "--check-determinism 3 --input 2xf32=1 --expect 2xf32=2",
    )
    .succeeds()
    .says("3 runs gave the same bits");
    let entry = "a = f32[] constant(0)\nb = f32[] constant(1)\nROOT r = f32[8] rng(a, b), distribution=rng_uniform";
    run(&module("", entry), "--check-determinism 3")
        .exits(1)
        .says("not deterministic");
}

#[test]
fn iree_is_a_second_opinion() {
    let text = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n%y = stablehlo.add %x, %x : tensor<2xf32>\nreturn %y : tensor<2xf32>\n}";
    run(text, "--device iree:local-task --reference cpu --repeat 2")
        .succeeds()
        .prints("agrees with cpu")
        .prints("median of 2");
}

#[test]
fn no_command_takes_a_tolerance_that_would_let_everything_pass() {
    for command in [
        "run - --expect zeros",
        "opt - -p dce --check-equivalence",
        "reduce - --mismatch cpu,cpu",
    ] {
        scratch()
            .pipe(&words(&format!("{command} --rtol nan")), module("", DOUBLE))
            .exits(2)
            .says("at least 0");
    }
}

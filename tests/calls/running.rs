//! `run` with kernels of every version, and StableHLO's checks.

use crate::*;

fn run(module: &str, flags: &[&str]) -> Output {
    scratch().pipe(
        &[&["run", "-", "--load", kernels()], &X[..], flags].concat(),
        module,
    )
}

#[test]
fn modules_run_before_and_after_every_migration() {
    for module in [text("versions.hlo"), text("versions.mlir")] {
        for module in VERSIONS
            .map(|to| migrated(&module, to))
            .iter()
            .chain([&module])
        {
            run(module, &["--expect", "4xf32=31,62,93,124"]).succeeds();
        }
    }
}

#[test]
fn failures_keep_their_messages() {
    for version in 2..=4 {
        run(&text(&format!("fails_v{version}.hlo")), &[])
            .exits(1)
            .says("out of luck");
    }
    let call = |rest: &str| {
        hlo(&format!(
            "ROOT r = f32[4] custom-call(x), custom_call_target={rest}"
        ))
    };
    run(&call(r#""throws""#), &[])
        .exits(1)
        .says("no such matrix");
    run(
        &call(r#""old_abi", api_version=API_VERSION_STATUS_RETURNING"#),
        &[],
    )
    .exits(1)
    .says("a failure of long ago");
    run(
        &call(r#""wants_extension", api_version=API_VERSION_TYPED_FFI"#),
        &["--device", "pjrt:cpu"],
    )
    .exits(1)
    .says("use a newer plugin");
}

pub fn tuples(target: &str) -> String {
    hlo(&format!(
        r#"y = f32[4] add(x, x)
  inner = (f32[4]) tuple(y)
  outer = (f32[4], (f32[4])) tuple(x, inner)
  both = (f32[4], (f32[4])) custom-call(outer, x), custom_call_target="{target}"
  a = f32[4] get-tuple-element(both), index=0
  rest = (f32[4]) get-tuple-element(both), index=1
  b = f32[4] get-tuple-element(rest), index=0
  ROOT r = f32[4] multiply(a, b)"#
    ))
}

#[test]
fn tuples_are_nested_unless_the_manifest_says_flat() {
    run(&tuples("nested"), &["--expect", "4xf32=10,40,90,160"]).succeeds();
    let folder = scratch();
    folder
        .write("m.hlo", tuples("flat"))
        .write("calls.yaml", manifest(&["flat"]) + "    tuples: flat\n");
    folder
        .xlatool(
            &[
                &[
                    "run",
                    "m.hlo",
                    "--manifest",
                    "calls.yaml",
                    "--expect",
                    "4xf32=10,40,90,160",
                ],
                &X[..],
            ]
            .concat(),
        )
        .succeeds();
}

#[test]
fn tokens_aliases_and_many_operands() {
    run(&text("token.hlo"), &["--expect", "4xf32=2,4,6,8"]).succeeds();
    let in_place = r#"ROOT r = f32[4] custom-call(x), custom_call_target="in_place", output_to_operand_aliasing={{}: (0, {})}"#;
    run(&hlo(in_place), &["--expect", "4xf32=2,4,6,8"]).succeeds();
    let many = format!(
        "n = s32[] constant(300)\n ROOT r = f32[] custom-call(n{}), custom_call_target=\"sum_all\"",
        ", x".repeat(300)
    );
    run(&hlo(&many), &["--expect", "f32=300"]).succeeds();
}

#[test]
fn an_unused_call_runs_only_for_its_side_effect() {
    let unused = |effect| {
        hlo(&format!(
            "u = f32[4] custom-call(x), custom_call_target=\"throws\", custom_call_has_side_effect={effect}\n ROOT r = f32[4] negate(x)"
        ))
    };
    run(&migrated(&unused(true), "typed-ffi"), &[])
        .exits(1)
        .says("no such matrix");
    run(&migrated(&unused(false), "typed-ffi"), &[]).succeeds();
}

#[test]
fn every_missing_target_is_named_with_its_place() {
    let calls = r#"a = f32[4] custom-call(x), custom_call_target="first"
  ROOT b = f32[4] custom-call(a), custom_call_target="SECOND""#;
    scratch()
        .pipe(&["run", "-"], hlo(calls))
        .exits(1)
        .says("`first`")
        .says(":5:")
        .says("`SECOND`")
        .says(":6:");
    // The C library has `abs`, but it is no kernel.
    run(&hlo(&calls.replace("SECOND", "abs")), &[])
        .exits(1)
        .says("`first`")
        .says("`abs`")
        .says(":6:");
}

#[test]
fn a_jax_dump_runs_on_jaxlibs_lapack() {
    let folder = scratch();
    let dump = "import jax, numpy\nprint(jax.jit(jax.numpy.linalg.cholesky).lower(numpy.eye(2, dtype='f')).as_text())";
    folder.write(
        "m.mlir",
        run_python(&folder, &["-c", dump]).succeeds().stdout,
    );
    let known = [
        "run", "m.mlir", "--input", "4,2,2,10", "--expect", "2,0,1,3",
    ];
    folder.xlatool(&known).succeeds();
    let known = [&known[..], &["--device", "pjrt:cpu"]].concat();
    folder
        .xlatool(&known)
        .succeeds()
        .says("JAX's own kernels from jaxlib.cpu._lapack");
    let mut without_jax = folder.command(common::BINARY, &known);
    common::finish(without_jax.env("XLATOOL_PYTHON", "no-such-python"), b"")
        .exits(1)
        .says("XLATOOL_PYTHON");
    folder.write(
        "calls.yaml",
        "targets:\n  lapack_spotrf_ffi:\n    cpu: {python: jaxlib.cpu._lapack, init: initialize}\n",
    );
    for kernels in [
        ["--load", "py:jaxlib.cpu._lapack"],
        ["--manifest", "calls.yaml"],
    ] {
        folder
            .xlatool(
                &[
                    &[
                        "run",
                        "m.mlir",
                        "--input",
                        "2x2xf32=4,2,2,10",
                        "--expect",
                        "2x2xf32=2,0,1,3",
                    ],
                    &kernels[..],
                ]
                .concat(),
            )
            .succeeds();
    }
    folder
        .xlatool(&["run", "m.mlir", "--load", "py:no_such_module"])
        .exits(1)
        .says("No module named");
}

fn check(name: &str, element: &str, actual: &str, expected: &str) -> Output {
    let t = format!("tensor<3x{element}>");
    let module = format!(
        "func.func @main() -> {t} {{
  %a = stablehlo.constant dense<[{actual}]> : {t}
  %b = stablehlo.constant dense<[{expected}]> : {t}
  stablehlo.custom_call @check.{name}(%a, %b) : ({t}, {t}) -> ()
  return %a : {t}
}}"
    );
    scratch().pipe(&["run", "-"], module)
}

#[test]
fn checks_assert() {
    check(
        "expect_eq",
        "f32",
        "0.0, 0x7FC00000, 1.0",
        "-0.0, 0xFFC00001, 1.0",
    )
    .succeeds();
    check(
        "expect_eq",
        "i64",
        "1, 2, 9007199254740993",
        "1, 2, 9007199254740992",
    )
    .exits(1)
    .says("at [2]");
    check("expect_eq", "i4", "1, -2, 3", "1, -2, 3").succeeds();
    check("expect_eq", "i4", "1, -2, 3", "1, -2, -4")
        .exits(1)
        .says("at [2], is 3 and should be -4");
    check(
        "expect_close",
        "bf16",
        "0x3F80, 0x0001, 1.0",
        "0x3F83, 0x8002, 1.0",
    )
    .succeeds();
    check("expect_close", "f8E5M2", "1.0, 0x40, 1.0", "1.0, 0x44, 1.0")
        .exits(1)
        .says("more than 3 ULP");
    check(
        "expect_close",
        "f16",
        "1.0, 0x7BFF, 1.0",
        "1.0, 0x7C00, 1.0",
    )
    .exits(1);
    check(
        "expect_almost_eq",
        "complex<f32>",
        "(1.0,1.0), (2.0,2.0), (3.0,3.0)",
        "(1.0,1.0), (2.0,2.0005), (3.0,3.01)",
    )
    .exits(1)
    .says("1 of 3");
}

#[test]
fn check_eq_answers() {
    for (operand, answer) in [("x", "pred=true"), ("y", "pred=false")] {
        let module = hlo(&format!(
            "y = f32[4] negate(x)\n ROOT r = pred[] custom-call(x, {operand}), custom_call_target=\"check.eq\""
        ));
        run(&module, &["--expect", answer]).succeeds();
    }
}

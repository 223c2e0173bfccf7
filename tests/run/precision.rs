//! Lost precision, overflows and failed factorizations end at the line that causes them.

use crate::*;

const PROGRAMS: &str = include_str!("numerical_faults.py");

/// A folder with the modules and inputs of `numerical_faults.py`.
struct Faults(Scratch);

impl Faults {
    fn new() -> Self {
        let folder = scratch();
        folder.write("faults.py", PROGRAMS);
        common::finish(&mut folder.command(&common::python(), &["faults.py"]), b"").succeeds();
        Self(folder)
    }

    fn run(&self, name: &str, flags: &str) -> Output {
        let line = format!("run {name}.hlo --inputs {name}.npz {flags}");
        self.0.xlatool(&words(&line))
    }
}

fn marked(name: &str) -> String {
    let mark = format!("  # {name}");
    let line = PROGRAMS.lines().position(|line| line.ends_with(&mark));
    format!("faults.py:{}", line.unwrap() + 1)
}

#[test]
fn lines_are_ranked_by_the_error_that_they_add() {
    let faults = Faults::new();
    for (name, op) in [
        ("layer_norm", None),
        ("long_sum", Some("add")),
        ("softmax", Some("exponential")),
        ("rms_norm", Some("multiply")),
    ] {
        let output = faults.run(name, "--reference exact --localize --json");
        let report = output.exits(1).says("jnp.float32").json();
        let sources = report["error_sources"].as_array().unwrap();
        let worst = &sources[0];
        let line = worst["source"].as_str().unwrap();
        assert!(line.ends_with(&marked(name)), "{name}: {sources:?}");
        assert!(op.is_none_or(|op| worst["op"] == op), "{worst}");
        assert_eq!(worst["widen"], true, "{worst}");
        assert!(sources.is_sorted_by(|a, b| a["error"].as_f64() >= b["error"].as_f64()));
    }
    faults
        .run("ill_conditioned", "--reference exact --localize")
        .exits(1)
        .says(&format!(
            "{} adds the most error",
            marked("ill_conditioned")
        ))
        .says("in f64, the error falls");
    faults
        .run("beyond_f32", "--reference exact --localize")
        .exits(1)
        .says(&marked("beyond_f32"))
        .says("in f32, a NaN or an infinity remains");
    faults
        .run("long_sum", "--reference exact --localize --rtol 1")
        .succeeds()
        .prints(&marked("long_sum"));
}

#[test]
fn a_fault_of_the_compiler_is_not_put_down_to_rounding() {
    let entry = "x = f32[64] parameter(0)\ny = f32[64] parameter(1)\n\
        m = f32[64] maximum(y, x)\nROOT t = f32[64] tanh(m)";
    let flags = "-i 64xf32=nan -i 64xf32=1 --xla-flag xla_cpu_enable_fast_min_max=true";
    run(
        &module("", entry),
        &format!("{flags} --reference exact --localize"),
    )
    .exits(1)
    .says("the cause is the optimizer")
    .says("`m` is the first instruction that differs");
}

#[test]
fn a_nan_is_followed_back_to_its_overflow() {
    let faults = Faults::new();
    for (name, flag, detail) in [
        ("softmax", "--find-inf", "it overflows f16"),
        ("backward", "--find-nan", "guard the operand too"),
        ("opposite_infinities", "--find-nan", "] = inf and transpose"),
        ("two_loops", "--find-nan", "in iteration 2 of"),
    ] {
        let said = faults.run(name, flag).exits(1).says(detail).stderr;
        let (nan, overflow) = said.split_once("that infinity starts here").unwrap();
        assert!(
            nan.contains("is nan, from") && nan.contains("= inf"),
            "{said}"
        );
        assert!(overflow.contains(&marked(name)), "{said}");
    }
}

#[test]
fn a_mask_is_blamed_only_when_nothing_overflows() {
    let faults = Faults::new();
    for name in ["beside_mask", "behind_mask"] {
        let output = faults.run(name, "--find-inf").exits(1);
        output.says("it overflows f32").says(&marked(name));
    }
    faults
        .run("only_mask", "--find-inf")
        .exits(1)
        .says("writes an infinity that is a constant")
        .says(&marked("only_mask"));
    faults
        .run("only_mask", "--find-nan")
        .succeeds()
        .says("--find-inf traces");
}

#[test]
fn a_failed_factorization_is_named() {
    let faults = Faults::new();
    for (name, flag, cause) in [
        ("cholesky", "--find-nan", "not positive definite"),
        ("before_cholesky", "--find-nan", "sqrt("),
        ("singular", "--find-inf", "singular, with 0 at [3,3]"),
    ] {
        let output = faults.run(name, flag).exits(1);
        output.says(cause).says(&marked(name));
    }
}

#[test]
fn an_element_that_is_dropped_is_not_blamed() {
    let faults = Faults::new();
    for (name, flag) in [
        ("masked_nan", "--find-nan"),
        ("masked_inf", "--find-inf"),
        ("gathered", "--find-nan"),
    ] {
        let output = faults.run(name, flag).exits(1);
        output.says(&marked(name)).says("result[3] is");
    }
    let output = faults.run("sliced_scan", "--find-nan").exits(1);
    output.says("in iteration 3 of");
}

#[test]
fn a_small_result_is_judged_by_its_own_size() {
    let faults = Faults::new();
    let output = faults.run("small_variance", "--reference exact --localize --json");
    let report = output.exits(1).says(&marked("small_variance")).json();
    assert!(
        report["error_sources"][0]["error"].as_f64() > Some(0.1),
        "{report}"
    );
    faults
        .run("small_variance", "--reference exact --atol 1e-5")
        .succeeds();
    faults
        .run("small_and_sound", "--reference exact")
        .succeeds();
}

#[test]
fn spectra_are_widened_and_vectors_are_said_not_to_be() {
    let faults = Faults::new();
    for name in ["eigenvalues", "singular_values"] {
        let output = faults.run(name, "--reference exact --localize").exits(1);
        output.says(&format!("{} adds the most error", marked(name)));
    }
    faults
        .run("eigenvectors", "--reference exact --localize")
        .succeeds()
        .says("cannot compute lapack_ssyevd_ffi in f64")
        .prints("that is not measured");
}

//! Suites, baselines and formats.

use serde_json::{Value, json};

use crate::*;

const QUICK: &str = "--max-time 0.02";

fn with_suite(entries: &str) -> Scratch {
    let folder = scratch();
    folder
        .write("set/a.hlo", module("", DOUBLE))
        .write("set/suite.yaml", format!("benchmarks:\n{entries}"));
    folder
}

#[test]
fn a_suite_goes_on_after_a_failure() {
    let folder = with_suite(
        "- {name: bad, module: missing.hlo}\n- {name: good, module: a.hlo, devices: [cpu], inputs: [2xf32=1], flags: {xla_cpu_enable_fast_math: true}}",
    );
    folder
        .xlatool(&words(&format!(
            "bench set/suite.yaml -o results.json {QUICK}"
        )))
        .exits(1)
        .prints("failed")
        .says("bad on cpu");
    let results: Value = serde_json::from_str(&folder.read("results.json")).unwrap();
    let spread = &results["benchmarks"][1]["timing"]["execute_ms"];
    assert!(spread["samples"].as_u64().unwrap() >= 8);
    let interval = &spread["median_interval"];
    let figures = [&interval[0], &spread["median"], &interval[1]];
    assert!(figures.map(|ms| ms.as_f64().unwrap()).is_sorted());
}

#[test]
fn only_a_regression_beyond_noise_fails() {
    let folder = with_suite("- {name: double, module: a.hlo}");
    let mut baseline: Value =
        serde_json::from_str(include_str!("../../testdata/run/baseline-version-1.json")).unwrap();
    let mut against = |interval: [f64; 2]| {
        baseline["benchmarks"][0]["timing"]["execute_ms"]["median_interval"] = json!(interval);
        folder
            .write("old.json", baseline.to_string())
            .xlatool(&words(&format!(
                "bench set/suite.yaml --baseline old.json --max-ratio 1.1 {QUICK}"
            )))
    };
    against([1e-6, 1e-6])
        .exits(1)
        .says("times the baseline")
        .prints("previous");
    against([1e-6, 1e6]).succeeds();
}

#[test]
fn a_folder_is_a_suite_in_every_format() {
    let folder = scratch();
    folder.write("set/a,<b>.hlo", module("", DOUBLE));
    let bench = |format: &str| {
        folder
            .xlatool(&words(&format!("bench set --format {format} {QUICK}")))
            .succeeds()
    };
    bench("markdown").prints("| a,&lt;b&gt;.hlo | cpu |");
    bench("csv").prints("\n\"a,<b>.hlo\",cpu,");
    bench("svg").prints("a,&lt;b&gt;.hlo (cpu)");
    assert_eq!(
        bench("github-action-benchmark").json()[0]["unit"],
        json!("ms")
    );
}

#[test]
fn a_wrong_suite_is_named_with_its_place() {
    with_suite("- {module: a.hlo, device: [cpu]}")
        .xlatool(&words("bench set/suite.yaml"))
        .exits(1)
        .says("suite.yaml:2:")
        .says("`devices`");
    with_suite("- {module: a.hlo, devices: [tpu]}")
        .xlatool(&words("bench set/suite.yaml"))
        .exits(1)
        .says("suite.yaml:2:")
        .says("no device `tpu`");
}

#[test]
fn ctrl_c_keeps_what_is_done_beside_the_baseline() {
    let folder = with_suite("- {name: first, module: a.hlo}\n- {module: endless.hlo}");
    let baseline = include_str!("../../testdata/run/baseline-version-1.json");
    folder
        .write("set/endless.hlo", endless())
        .write("old.json", baseline);
    let line = format!("bench set/suite.yaml --baseline old.json -o old.json {QUICK}");
    interrupt(&folder, &line, "no time for first")
        .prints("first")
        .says("the first 1 of 2");
    assert_eq!(folder.read("old.json"), baseline);
    let kept: Value = serde_json::from_str(&folder.read("old.json.partial")).unwrap();
    assert_eq!(kept["benchmarks"].as_array().unwrap().len(), 1);
}

//! The time model, on modules that are optimized already and so need no CUDA plugin.

use serde_json::Value as Json;

use crate::common::scratch;

fn module(header: &str, computations: &str, entry: &str) -> String {
    format!(
        "HloModule m, is_scheduled=true{header}, frontend_attributes={{fingerprint_before_lhs=\"0\"}}\n\
         {computations}\nENTRY main {{\n{entry}\n}}\n"
    )
}

fn estimate(module: &str, flags: &[&str]) -> Json {
    let arguments = [&["inspect", "-", "--json", "--target"], flags].concat();
    scratch().pipe(&arguments, module).succeeds().json()
}

fn part(estimate: &Json, name: &str) -> f64 {
    estimate["estimated_parts_ms"][name].as_f64().unwrap()
}

fn product(element: &str, precision: &str) -> String {
    format!(
        "x = {element}[8192,8192] parameter(0)
        ROOT y = {element}[8192,8192] dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}},
          operand_precision={{{precision},{precision}}}"
    )
}

#[test]
fn a_kernel_is_near_the_peak_that_binds_it() {
    let sum = "x = f32[268435456] parameter(0)\nROOT y = f32[268435456] negate(x)".to_owned();
    let (flops, bytes) = (2.0 * 8192_f64.powi(3), 2_f64.powi(31));
    // With the peaks of NVIDIA's data sheets, by the millisecond.
    for (entry, card, bound, least) in [
        (product("bf16", "default"), "h100", "compute", flops / 989e9),
        (product("bf16", "default"), "a100", "compute", flops / 312e9),
        (product("f32", "default"), "h100", "compute", flops / 495e9),
        (product("f32", "highest"), "h100", "compute", flops / 67e9),
        (sum.clone(), "h100", "memory", bytes / 3.35e9),
        (sum, "h200", "memory", bytes / 4.8e9),
    ] {
        let estimate = estimate(&module("", "", &entry), &[card]);
        let ms = part(&estimate, bound);
        assert!(least < ms && ms < 1.5 * least, "{card}: {ms} for {entry}");
        let parts = ["compute", "memory", "launches", "communication"];
        let total: f64 = parts.iter().map(|name| part(&estimate, name)).sum();
        assert!((estimate["estimated_ms"].as_f64().unwrap() - total).abs() < 1e-9);
    }
}

#[test]
fn what_cannot_be_counted_is_named() {
    let computations = "
        more { x = f32[] parameter(0)  limit = f32[] constant(9)  ROOT is = pred[] compare(x, limit), direction=LT }
        twice { x = f32[] parameter(0)  ROOT y = f32[] add(x, x) }";
    let looping = |config: &str| {
        let entry = format!(
            "x = f32[] parameter(0)
            ROOT y = f32[] while(x), condition=more, body=twice, metadata={{source_file=\"ode.py\" source_line=3}}{config}"
        );
        module("", computations, &entry)
    };
    let unknown = estimate(&looping(""), &["h100"]);
    assert_eq!(unknown["loops_of_unknown_length"][0]["source"], "ode.py:3");
    let text = scratch().pipe(&["inspect", "-", "--target", "h100"], looping(""));
    text.succeeds().prints("at least").prints("unknown length");

    let known = looping(r#", backend_config={"known_trip_count":{"n":"1000"}}"#);
    let known = estimate(&known, &["h100"]);
    assert_eq!(known["loops_of_unknown_length"], serde_json::json!([]));
    assert!(part(&known, "launches") > 10.0 * part(&unknown, "launches"));

    let call =
        "x = f32[8] parameter(0)\nROOT y = f32[8] custom-call(x), custom_call_target=\"mine\"";
    let call = estimate(&module("", "", call), &["h100"]);
    assert_eq!(call["unknown_kernels"][0], "mine");
}

#[test]
fn communication_counts_where_no_kernel_hides_it() {
    let sum = "sum { a = bf16[] parameter(0)  b = bf16[] parameter(1)  ROOT c = bf16[] add(a, b) }";
    let product =
        "y = bf16[8192,8192] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}";
    let communication = |[during, after]: [&str; 2], topology| {
        let entry = format!(
            "x = bf16[8192,8192] parameter(0)
            start = bf16[8192,8192] all-reduce-start(x), replica_groups={{}}, to_apply=sum
            {during}
            done = bf16[8192,8192] all-reduce-done(start)
            {after}
            ROOT both = (bf16[8192,8192], bf16[8192,8192]) tuple(y, done)"
        );
        let module = module(", replica_count=8", sum, &entry);
        let estimate = estimate(&module, &["h100", "--topology", topology]);
        part(&estimate, "communication")
    };
    let ring_ms = 2.0 * 7.0 / 8.0 * 2_f64.powi(27) / 450e6;
    let exposed = communication(["", product], "1x8");
    assert!(ring_ms < exposed && exposed < 1.5 * ring_ms, "{exposed}");
    assert_eq!(communication([product, ""], "1x8"), 0.0);
    assert!(communication(["", product], "8x1") > 5.0 * exposed);
}

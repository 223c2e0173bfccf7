//! `speedup` and `lint` on modules. The gains here are over ten times, so no test hangs on timing.

use crate::*;

/// `one_hot(ids) @ table`, at line 7 of a file with an awkward name.
fn embedding() -> String {
    module(
        "",
        r#"ids = s32[1024] parameter(0)
table = f32[8192,128] parameter(1)
rows = s32[1024,8192] broadcast(ids), dimensions={0}
columns = s32[1024,8192] iota(), iota_dimension=1
is_hot = pred[1024,8192] compare(rows, columns), direction=EQ
hot = f32[1024,8192] convert(is_hot)
ROOT y = f32[1024,128] dot(hot, table), lhs_contracting_dims={1}, rhs_contracting_dims={0}, metadata={source_file="a,b c.py" source_line=7}"#,
    )
}

fn with_embedding() -> Scratch {
    let folder = scratch();
    folder.write("m.hlo", embedding());
    folder
}

#[test]
fn a_rewrite_is_kept_with_its_line_and_its_memory() {
    let folder = with_embedding();
    let line = "speedup m.hlo -o fast.hlo --no-flags --json";
    let report = folder.xlatool(&words(line)).succeeds().json();
    let kept = &report["rewrites"][0];
    assert_eq!(kept["rule"], "contraction-order");
    assert_eq!(kept["places"][0]["source"], "a,b c.py:7");
    assert_eq!(kept["changes_nan_spread"], true);
    assert!(kept["peak_bytes_after"].as_u64() < kept["peak_bytes_before"].as_u64());
    assert!(folder.read("fast.hlo").contains(" gather("));
    let compare = "compare m.hlo fast.hlo --rounds 2 --no-profile -i 9000 --fill-missing";
    folder.xlatool(&words(compare)).succeeds();
}

#[test]
fn the_original_comes_back_when_nothing_may_change() {
    for flags in ["--keep-nans", "--ignore contraction-order"] {
        let folder = with_embedding();
        let line = format!("speedup m.hlo -o fast.hlo --no-flags --ignore tile --json {flags}");
        let report = folder.xlatool(&words(&line)).succeeds().json();
        assert_eq!(report["speedup"], 1.0);
        assert_eq!(folder.read("fast.hlo"), embedding());
    }
}

#[test]
fn a_chain_of_products_is_named_in_order_and_stays_with_keep_nans() {
    let product = "lhs_contracting_dims={1}, rhs_contracting_dims={0}";
    let entry = format!(
        "a = f32[512,512] parameter(0), metadata={{op_name=\"a\"}}
         b = f32[512,512] parameter(1), metadata={{op_name=\"b\"}}
         v = f32[512,2] parameter(2)
         ab = f32[512,512] dot(a, b), {product}
         ROOT abv = f32[512,2] dot(ab, v), {product}"
    );
    let folder = scratch();
    folder.write("m.hlo", module("", &entry));
    let advice = r#"jnp.einsum("ab,bc,cd->ad", a, b, <the [512, 2] parameter>,"#;
    folder.xlatool(&["lint", "m.hlo"]).exits(1).prints(advice);
    let line = "speedup m.hlo -o fast.hlo --no-flags --keep-nans --json";
    let report = folder.xlatool(&words(line)).succeeds().json();
    assert_eq!(report["speedup"], 1.0);
}

#[test]
fn a_rewrite_that_moves_the_nans_of_the_given_inputs_is_refused() {
    let folder = with_embedding();
    let line = "speedup m.hlo -o fast.hlo --no-flags --ignore tile -i 1 -i inf --allow-nan";
    folder
        .xlatool(&words(line))
        .succeeds()
        .says("moves the NaNs");
    assert_eq!(folder.read("fast.hlo"), embedding());
}

#[test]
fn ctrl_c_keeps_the_best_so_far_beside_an_earlier_result() {
    let folder = with_embedding();
    folder.write("fast.hlo", "earlier");
    interrupt(&folder, "speedup m.hlo -o fast.hlo", "kept").prints("not confirmed");
    assert_eq!(folder.read("fast.hlo"), "earlier");
    assert!(folder.read("fast.hlo.partial").contains(" gather("));
}

#[test]
fn lint_names_the_line_in_every_format() {
    let folder = with_embedding();
    let lint = |flags: &str| folder.xlatool(&words(&format!("lint m.hlo {flags}")));
    lint("")
        .exits(1)
        .prints("a,b c.py:7: contraction-order")
        .prints("segment_sum");
    lint("--format github")
        .exits(1)
        .prints("file=a%2Cb c.py,line=7");
    lint("--format sarif").exits(1).prints("a%2Cb%20c.py");
    let gain = lint("--json").exits(1).json()["findings"][0]["estimated_gain"].as_f64();
    assert!(gain > Some(10.0));
    lint("--ignore contraction-order").succeeds();
    lint("--min-gain 100000").succeeds();
    lint("--ignore contraction").exits(2).says("the rules are");
}

#[test]
fn lint_asks_to_donate_only_what_is_updated() {
    let lint = |header: &str, op: &str| {
        let entry = format!(
            "w = f32[9000,9000] parameter(0)\ng = f32[9000,9000] parameter(1)\nROOT new = f32[9000,9000] {op}(w, g)"
        );
        scratch().pipe(&["lint", "-"], module(header, &entry))
    };
    lint("", "subtract").exits(1).prints("donate_argnums");
    lint(", input_output_alias={ {}: (0, {}) }", "subtract").succeeds();
    lint("", "atan2").succeeds();
}

#[test]
fn lint_finds_an_array_that_a_loop_must_copy() {
    let lint = |next: &str| {
        let computations = format!(
            "\ntest {{\ns = (s32[], f32[99999]) parameter(0)\ni = s32[] get-tuple-element(s), index=0\nn = s32[] constant(50)\nROOT c = pred[] compare(i, n), direction=LT\n}}
step {{\ns = (s32[], f32[99999]) parameter(0)\ni = s32[] get-tuple-element(s), index=0\nx = f32[99999] get-tuple-element(s), index=1
one = s32[] constant(1)\nj = s32[] add(i, one)\nv = f32[1] constant({{2}})\nwritten = f32[99999] dynamic-update-slice(x, v, i)
ok = pred[] compare(i, one), direction=GT\nchosen = f32[99999] select(ok, written, x)\nROOT t = (s32[], f32[99999]) tuple(j, {next})\n}}"
        );
        let entry = "x = f32[99999] parameter(0)\nzero = s32[] constant(0)\ns = (s32[], f32[99999]) tuple(zero, x)\nROOT w = (s32[], f32[99999]) while(s), condition=test, body=step";
        scratch().pipe(&["lint", "-"], module(&computations, entry))
    };
    lint("chosen").exits(1).prints("copy-in-loop");
    lint("written").succeeds();
}

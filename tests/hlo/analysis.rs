use serde_json::json;

use crate::common::{Output, scratch};
use crate::{ATTRIBUTES, RECURRENT, with_lines};

fn inspect(source: &str) -> serde_json::Value {
    scratch()
        .pipe(&["inspect", "-", "--json"], source)
        .succeeds()
        .json()
}

fn diff(old: &str, new: &str) -> Output {
    scratch()
        .write("old.hlo", old)
        .write("new.hlo", new)
        .xlatool(&["diff", "old.hlo", "new.hlo"])
}

#[test]
fn inspect_counts_a_loop_once_for_each_trip() {
    let (report, dot) = (inspect(RECURRENT), 2 * 8 * 16 * 16);
    assert_eq!(report["flops"], 12 * (dot + 2) + 8 * 15 + 8 * 16);
    assert_eq!(report["transcendentals"], 13 * 8 * 16);
    assert_eq!(report["opcodes"]["get-tuple-element"], 5);
    assert_eq!(
        report["parameters"][1],
        json!({"name": "weights", "shape": "f32[16,16]", "bytes": 1024, "sharding": null})
    );
    let costliest = &report["costliest"][0];
    assert_eq!(
        [&costliest["name"], &costliest["source"]],
        ["mixed", "rnn.py:14"]
    );
    assert_eq!(
        [&costliest["executions"], &costliest["bytes"]],
        [12, 12 * 2048]
    );
    scratch()
        .pipe(&["inspect", "-"], RECURRENT)
        .succeeds()
        .prints("49.42 k")
        .prints("rnn.py:14");
}

#[test]
fn inspect_says_when_it_cannot_count_trips() {
    let endless = RECURRENT.replace("direction=LT", "direction=NE");
    assert_eq!(inspect(&endless)["unknown_loops"], 1);
    let annotated = endless.replace(
        "body=step",
        r#"body=step, backend_config={"known_trip_count":{"n":"12"}}"#,
    );
    assert_eq!(inspect(&annotated)["flops"], inspect(RECURRENT)["flops"]);
}

#[test]
fn a_convolution_does_no_arithmetic_on_padding() {
    let lines = "i = f32[1,4,3] parameter(1)\n k = f32[3,3,5] parameter(2)\n \
                 c = f32[1,4,5] convolution(i, k), window={size=3 pad=1_1}, dim_labels=b0f_0io->b0f";
    assert_eq!(
        inspect(&with_lines(lines))["flops"],
        2 * 3 * 5 * (4 * 3 - 2)
    );
}

#[test]
fn inspect_lists_custom_calls_and_collectives() {
    let report = inspect(ATTRIBUTES);
    assert_eq!(
        report["custom_calls"][0],
        json!({"target": "k", "api_version": 2, "builtin": false, "count": 1})
    );
    let reduce =
        json!({"opcode": "all-reduce", "group_size": 2, "count": 1, "executions": 1, "bytes": 64});
    assert!(
        report["collectives"].as_array().unwrap().contains(&reduce),
        "{report}"
    );
}

#[test]
fn names_order_metadata_and_format_are_no_difference() {
    let folder = scratch();
    folder.write("m.hlo", RECURRENT);
    for flags in [["--style", "canonical"], ["--to", "proto"]] {
        let other = folder
            .xlatool(&[&["parse", "m.hlo"], &flags[..]].concat())
            .succeeds()
            .bytes;
        assert_eq!(
            folder
                .pipe(&["diff", "m.hlo", "-"], &other)
                .succeeds()
                .stdout,
            ""
        );
        assert_eq!(
            folder.pipe(&["inspect", "-", "--json"], &other).json()["fingerprint"],
            inspect(RECURRENT)["fingerprint"]
        );
    }
}

#[test]
fn diff_shows_only_the_instruction_that_changed() {
    let expected = "@@ step\n- squashed = f32[8,16]{1,0} tanh(mixed)\n+ bent = f32[8,16]{1,0} sine(mixed)\n    changed: opcode\n";
    assert_eq!(
        diff(
            RECURRENT,
            &RECURRENT
                .replace("tanh", "sine")
                .replace("squashed", "bent")
        )
        .exits(1)
        .stdout,
        expected
    );
}

#[test]
fn diff_says_what_changed() {
    for (old, new, expected) in [
        (
            "divide(scores, totals)",
            "divide(totals, scores)",
            "changed: operand 0, operand 1\n",
        ),
        ("constant(12)", "constant(13)", "changed: literal\n"),
        (
            "scores = f32[8,16]",
            "scores = f32[8,16]{0,1}",
            "changed: layout\n",
        ),
        (
            "exponential(hidden)",
            "exponential(hidden), sharding={manual}",
            "changed: sharding\n",
        ),
        (
            "dimensions={0}",
            "dimensions={0}, control-predecessors={start}",
            "changed: control-predecessors\n",
        ),
        (
            "ROOT sum = f32[] add",
            "ROOT sum = f32[] maximum",
            "@@ add\n",
        ),
        (
            "HloModule recurrent",
            "HloModule recurrent, num_partitions=2",
            "@@ module\n+ num_partitions=2\n",
        ),
        (
            "ENTRY main",
            "spare { p = s8[] parameter(0) }\nENTRY main",
            "@@ spare (added)\n",
        ),
    ] {
        let output = diff(RECURRENT, &RECURRENT.replace(old, new))
            .exits(1)
            .prints(expected);
        assert!(output.stdout.lines().count() <= 4, "{}", output.stdout);
    }
    let constant = |values| {
        with_lines(&format!(
            "c = s8[12] constant({{0, 0, 0, 0, 0, 0, 0, 0, 0, {values}}})"
        ))
    };
    diff(&constant("1, 2, 3"), &constant("1, 5, 5"))
        .exits(1)
        .prints("2 of 12 elements, first at index 10");
}

#[test]
fn far_apart_edits_in_a_repetitive_model_stay_small() {
    let layers = |edited: &[usize]| {
        let layer = |n: usize| {
            let inner = if edited.contains(&n) {
                format!("abs(tanh(v{n}))")
            } else {
                format!("tanh(v{n})")
            };
            format!(
                "v{} = add(v{n}, multiply({inner}, f32[2] constant({{1, 2}})))\n",
                n + 1
            )
        };
        with_lines(&format!(
            "v0 = copy(x)\n{}",
            (0..100).map(layer).collect::<String>()
        ))
    };
    let output = diff(&layers(&[]), &layers(&[20, 70])).exits(1);
    // For each: the new `abs`, and its user before and after.
    assert_eq!(
        output
            .stdout
            .lines()
            .filter(|line| line.starts_with(['+', '-']))
            .count(),
        6,
        "{}",
        output.stdout
    );
}

#[test]
fn diff_sees_sharing_and_a_moved_root() {
    let noise = "a = f32[2] rng(x, x), distribution=rng_normal\n b = f32[2] rng(x, x), distribution=rng_normal\n";
    diff(
        &with_lines(&format!("{noise} c = add(a, b)")),
        &with_lines(&format!("{noise} c = add(a, a)")),
    )
    .exits(1);
    diff(
        &with_lines("ROOT a = abs(x)\n b = negate(x)"),
        &with_lines("a = abs(x)\n ROOT b = negate(x)"),
    )
    .exits(1)
    .prints("root");
}

#[test]
fn dot_has_a_node_for_each_instruction_and_folds_plain_reducers() {
    let dot = scratch()
        .pipe(&["graph", "-"], RECURRENT)
        .succeeds()
        .prints("reduce add")
        .stdout;
    assert_eq!(
        (
            dot.matches("subgraph").count(),
            dot.matches("fillcolor").count()
        ),
        (3, 24)
    );
    let body = scratch()
        .pipe(&["graph", "-", "--computation", "step"], RECURRENT)
        .succeeds()
        .stdout;
    assert_eq!(
        (
            body.matches("fillcolor").count(),
            body.matches("->").count()
        ),
        (9, 11)
    );
    scratch()
        .pipe(&["graph", "-", "--computation", "stepp"], RECURRENT)
        .exits(1)
        .says("did you mean `step`?");
    scratch()
        .pipe(&["graph", "-", "-o", "m.svg"], RECURRENT)
        .exits(2)
        .says("dot -Tsvg");
}

#[test]
fn names_from_the_module_stay_text() {
    let source =
        with_lines(r#"y = f32[2] custom-call(x), custom_call_target="</script><b>\"\\/*SCRIPT*/""#);
    let folder = scratch();
    folder
        .pipe(&["graph", "-", "-o", "m.html"], &source)
        .succeeds();
    let page = folder.read("m.html");
    let data = page
        .split_once("type=\"application/json\">")
        .unwrap()
        .1
        .split_once("</script>")
        .unwrap()
        .0;
    let data: serde_json::Value = serde_json::from_str(data).unwrap();
    assert_eq!(
        data["computations"][0]["nodes"][1]["labels"][1],
        r#"custom-call </script><b>"\/*SCRIPT*/"#
    );
    assert!(!page.contains("<b>") && !page.contains("innerHTML") && !page.contains("://"));
    folder
        .pipe(&["graph", "-"], &source)
        .succeeds()
        .prints(r#"</script><b>\"\\/*SCRIPT*/"#);
}

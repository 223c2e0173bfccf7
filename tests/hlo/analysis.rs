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

fn inspect_with(source: &str, flags: &[&str]) -> serde_json::Value {
    let args = [&["inspect", "-", "--json"], flags].concat();
    scratch().pipe(&args, source).succeeds().json()
}

#[test]
fn costs_are_summed_by_op_scope_and_line() {
    let products = 12 * 2 * 8 * 16 * 16;
    // Only the product has metadata, and the others take it from there.
    let all = products + 12 * 2 + 8 * 15 + 8 * 16;
    for (by, key, flops) in [
        ("op", "dot", products),
        ("scope", "rnn", all),
        ("line", "rnn.py:14", all),
    ] {
        let report = inspect_with(RECURRENT, &["--by", by]);
        let groups = report["groups"].as_array().unwrap();
        assert_eq!(groups[0]["key"], key);
        assert_eq!(groups[0]["flops"], flops);
        let flops = groups.iter().map(|group| group["flops"].as_u64().unwrap());
        assert_eq!(report["flops"], flops.sum::<u64>());
    }
}

#[test]
fn a_collective_has_its_group_axis_executions_and_cause() {
    let header = r##"HloModule recurrent, num_partitions=8, frontend_attributes={xla.sdy.meshes="{mesh = #sdy.mesh<[\"data\"=2, \"model\"=4]>}"}"##;
    let in_loop = r#"all-reduce(mixed), channel_id=1, use_global_device_ids=true, to_apply=add,
        replica_groups={{0,1,2,3},{4,5,6,7}}, metadata={op_name="rnn/dot_general" source_file="rnn.py" source_line=15}"#;
    let after = r#"all-reduce(hidden), channel_id=2, use_global_device_ids=true, to_apply=add,
        replica_groups=[4,2]<=[2,4]T(1,0), metadata={op_name="rnn/psum"}"#;
    let text = RECURRENT
        .replace("HloModule recurrent", header)
        .replace("tanh(mixed)", in_loop)
        .replace("exponential(hidden)", after);
    let rows = &inspect_with(&text, &["--collectives"])["collective_instructions"];
    let keys = [
        "instruction",
        "bytes",
        "executions",
        "first_group",
        "mesh_axes",
        "inserted",
    ];
    let row = |index: usize| json!(keys.map(|key| &rows[index][key]));
    assert_eq!(
        row(0),
        json!(["squashed", 512, 12, [0, 1, 2, 3], ["model"], true])
    );
    assert_eq!(row(1), json!(["scores", 512, 1, [0, 4], ["data"], false]));
    scratch()
        .pipe(&["inspect", "-", "--collectives"], text)
        .succeeds()
        .prints("squashed at rnn.py:15: a product contracts a dimension that is split over 'model'")
        .prints("the program asks for it, with psum");
}

#[test]
fn a_groups_size_follows_the_collectives_mode() {
    let text = "HloModule m, replica_count=2, num_partitions=4
        ENTRY e {
          x = f32[4] parameter(0)
          replicas = f32[8] all-gather(x), dimensions={0}, replica_groups={}
          both = f32[32] all-gather(x), dimensions={0}, replica_groups={{0,1}}, channel_id=1
          partitions = f32[4] all-to-all(x), dimensions={0}, replica_groups={}, channel_id=2
          ROOT t = (f32[8], f32[32], f32[4]) tuple(replicas, both, partitions)
        }";
    let rows = &inspect_with(text, &["--collectives"])["collective_instructions"];
    assert_eq!([0, 1, 2].map(|row| &rows[row]["group_size"]), [2, 8, 4]);
}

#[test]
fn a_librarys_op_is_charged_to_the_line_that_calls_it() {
    let text = r#"func.func @main(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
          %y = stablehlo.multiply %x, %x : tensor<8x8xf32>
            loc("jit(f)/mul"(callsite("linear"("/lib/site-packages/layers.py":2:4) at "model"("model.py":5:4))))
          return %y : tensor<8x8xf32>
        }"#;
    assert_eq!(
        inspect_with(text, &["--by", "line"])["groups"][0]["key"],
        "model.py:5"
    );
}

#[test]
fn a_combined_collective_in_a_fusion_runs_with_its_loop() {
    let fused = r#"fused {
        p = f32[8,16] parameter(0)
        ROOT all = f32[8,16] all-reduce(p), to_apply=add,
          metadata={op_name="rnn/(a/psum:psum)" source_file="a.py:1,b.py:2"}
    }
    more {"#;
    let text = RECURRENT
        .replace("more {", fused)
        .replace("tanh(mixed)", "fusion(mixed), kind=kCustom, calls=fused");
    let row = &inspect_with(&text, &["--collectives"])["collective_instructions"][0];
    assert_eq!(
        json!(["executions", "inserted", "scope", "source"].map(|key| &row[key])),
        json!([12, false, "rnn", "a.py:1"])
    );
}

#[test]
fn library_calls_cost_what_the_ops_they_replace_do() {
    let flops = |lines: String| inspect(&with_lines(&lines))["flops"].clone();
    let matrices = "a = f32[8,16] parameter(1)\n b = f32[16,4] parameter(2)";
    let gemm = r#"custom_call_target="__cublas$lt$matmul",
        backend_config={"gemm_backend_config":{"dot_dimension_numbers":{"lhs_contracting_dimensions":["1"]}}}"#;
    let text = with_lines(&format!(
        "{matrices}\n c = (f32[8,4], s8[4096]) custom-call(a, b), {gemm}"
    ));
    assert_eq!(inspect(&text)["flops"], 2 * 8 * 16 * 4);
    // The workspace does not count.
    assert_eq!(inspect(&text)["bytes"], 4 * (8 * 16 + 16 * 4 + 8 * 4));

    let arrays =
        "i = f32[1,4,3] parameter(1)\n k = f32[3,3,5] parameter(2)\n o = f32[1,4,5] parameter(3)";
    let window = "window={size=3 pad=1_1}, dim_labels=b0f_0io->b0f";
    let plain = flops(format!(
        "{arrays}\n c = f32[1,4,5] convolution(i, k), {window}"
    ));
    for (kind, result, operands) in [
        ("Forward", "1,4,5", "i, k"),
        ("BackwardInput", "1,4,3", "o, k"),
        ("BackwardFilter", "3,3,5", "i, o"),
    ] {
        let call =
            format!("custom-call({operands}), {window}, custom_call_target=\"__cudnn$conv{kind}\"");
        assert_eq!(
            flops(format!("{arrays}\n c = (f32[{result}], u8[0]) {call}")),
            plain,
            "{kind}"
        );
    }

    let attention = r#"q = bf16[2,4,128,64] parameter(1)
        c = (bf16[2,4,128,64], u8[0]) custom-call(q, q, q), custom_call_target="__cudnn$fmhaSoftmax",
        backend_config={"cudnn_fmha_backend_config":{"intermediate_tensor_shape":{"dimensions":["2","4","128","128"]}}}"#;
    assert_eq!(
        flops(attention.to_owned()),
        2 * 2 * (2 * 4 * 128 * 128) * 64
    );
}

#[test]
fn a_dump_folder_gives_an_overview_with_the_largest_first() {
    let folder = scratch();
    let output = folder
        .write(
            "dump/module_0000.m.before_optimizations.txt",
            with_lines("y = f32[2] negate(x)"),
        )
        .write(
            "dump/module_0001.recurrent.before_optimizations.txt",
            RECURRENT,
        )
        .write(
            "dump/module_0002.cut.before_optimizations.txt",
            &RECURRENT[..200],
        )
        .xlatool(&["inspect", "dump", "--json"])
        .exits(1)
        .says("cut is left out");
    let modules = &output.json()["modules"];
    assert_eq!(
        [&modules[0]["name"], &modules[1]["name"]],
        ["recurrent", "m"]
    );
    assert_eq!(modules[0]["flops"], inspect(RECURRENT)["flops"]);
}

#[test]
fn the_source_is_the_innermost_frame_outside_installed_packages() {
    let text = r#"HloModule m

FileNames
1 "train.py"
2 "/venv/site-packages/flax/linear.py"

FunctionNames
1 "f"

FileLocations
1 {file_name_id=1 function_name_id=1 line=7 end_line=7 column=4 end_column=9}
2 {file_name_id=2 function_name_id=1 line=300 end_line=302 column=20 end_column=31}

StackFrames
1 {file_location_id=1 parent_frame_id=1}
2 {file_location_id=2 parent_frame_id=2}

ENTRY main {
  x = f32[2] parameter(0)
  ROOT y = f32[2] negate(x), metadata={op_name="neg" stack_frame_id=2}
}
"#;
    assert_eq!(inspect(text)["costliest"][0]["source"], "train.py:7");
    scratch()
        .pipe(&["parse", "-", "--to", "stablehlo"], text)
        .succeeds()
        .prints(r#""train.py":7:4 to :9"#);
}

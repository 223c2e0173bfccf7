//! Lowering for older plugins, which needs no MLIR.

use xlatool::stablehlo::lower;

const OLD: [u32; 3] = [1, 13, 3];

fn groups(mesh: &str, axes: &str) -> String {
    let text = format!(
        "sdy.mesh @m = {mesh}\n#stablehlo.replica_group_mesh_axes<mesh = @m,\n axes = [{axes}]>\n"
    );
    let lowered = lowered(&text, OLD).unwrap();
    assert_eq!(lowered.lines().count(), text.lines().count());
    lowered.lines().nth(1).unwrap().to_owned()
}

#[test]
fn groups_over_a_mesh_are_spelled_out() {
    let (x, y) = (
        r#"#stablehlo.axis_ref<name = "x">"#,
        r#"#stablehlo.axis_ref<name = "y">"#,
    );
    let mesh = r#"<["x"=2, "y"=3]>"#;
    assert_eq!(
        groups(mesh, x),
        "dense<[[0, 3], [1, 4], [2, 5]]> : tensor<3x2xi64>"
    );
    assert_eq!(
        groups(mesh, &format!("{y}, {x}")),
        "dense<[[0, 3, 1, 4, 2, 5]]> : tensor<1x6xi64>"
    );
    let half = r#"#stablehlo.axis_ref<name = "x", sub_axis_info = (1)2>"#;
    assert_eq!(
        groups(r#"<["x"=4], device_ids=[3, 2, 1, 0]>"#, half),
        "dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>"
    );
}

#[test]
fn what_an_old_plugin_would_ignore_is_refused() {
    let text = r#""stablehlo.collective_broadcast"(%x, %root) {has_dynamic_root}"#;
    assert!(
        lowered(text, OLD)
            .unwrap_err()
            .message()
            .contains("`has_dynamic_root` needs StableHLO 1.20")
    );
    assert_eq!(lowered(text, [1, 20, 0]).unwrap(), text);
}

#[test]
fn a_mention_in_a_string_or_a_comment_is_left_alone() {
    let text = format!(
        "// has_dynamic_root\n#note = \"no result_tilings\"\n{}",
        crate::ADD
    );
    assert_eq!(lowered(&text, OLD).unwrap(), text);
}

#[test]
fn an_unstable_top_k_becomes_the_stable_one() {
    assert_eq!(
        lowered("chlo.top_k(%x, k = 2, is_stable = false) :", OLD).unwrap(),
        "chlo.top_k(%x, k = 2) :"
    );
}

fn lowered(
    text: &str,
    version: xlatool::stablehlo::Version,
) -> xlatool::support::error::Result<String> {
    lower(text, version, &|module| {
        xlatool::passes::lowering::expand_newer_ops(module, version).map(drop)
    })
    .map(String::from)
}

//! Conversions both ways. XLA's results for the original are the answers.

use crate::ADD;
use crate::common::{BINARY, Scratch, finish, scratch, testdata};

fn convert(folder: &Scratch, from: &str, language: &str, to: &str) -> String {
    folder
        .xlatool(&["parse", from, "--to", language, "-o", to])
        .succeeds();
    String::from_utf8_lossy(&std::fs::read(folder.path(to)).unwrap()).into_owned()
}

/// Converts through `languages` in turn, and runs every stage against the original.
fn keeps_results(file: &str, inputs: &[&str], languages: &[&str]) {
    let (folder, mut from) = (scratch(), testdata(file));
    let inputs: Vec<_> = inputs.iter().flat_map(|input| ["--input", input]).collect();
    folder
        .xlatool(&[&["run", &from, "--output-dir", "want"], &inputs[..]].concat())
        .succeeds();
    let count = std::fs::read_dir(folder.path("want")).unwrap().count();
    let expected: Vec<_> = (0..count)
        .map(|index| format!("--expect=@want/out{index}.npy"))
        .collect();
    let expected: Vec<_> = expected.iter().map(String::as_str).collect();
    for language in languages {
        convert(&folder, &from, language, language);
        folder
            .xlatool(&[&["run", language], &inputs[..], &expected[..]].concat())
            .succeeds();
        from = language.to_string();
    }
}

/// With no MLIR library at hand, jaxlib's MLIR gives the same HLO.
pub fn jaxlib_reads_alike(folder: &Scratch, file: &str) {
    let line = ["parse", file, "--to", "hlo", "--offline"];
    let mut bare = folder.command(BINARY, &line);
    let by_jaxlib = finish(bare.env("XLATOOL_CACHE", folder.path(".cache")), b"");
    let by_library = folder.xlatool(&line).succeeds();
    assert_eq!(by_jaxlib.succeeds().stdout, by_library.stdout, "{file}");
}

#[test]
fn jaxlib_stands_in_for_the_library() {
    let folder = scratch();
    let mask = format!(
        "dense<[{}false]> : tensor<121xi1>",
        "true, false, false, ".repeat(40)
    );
    let constants = [
        &mask,
        "dense<[-8, 7]> : tensor<2xi4>",
        "dense<18446744073709551615> : tensor<2xui64>",
        "dense<[0x7FC00000, -0.0, 1.0e-45, 0.1]> : tensor<4xf32>",
        "dense<[0.1, 0xFF80]> : tensor<2xbf16>",
        "dense<[(1.0, -2.5)]> : tensor<1xcomplex<f64>>",
        "dense<> : tensor<0xf32>",
    ];
    let types = constants
        .map(|each| each.split_once(" : ").unwrap().1)
        .join(", ");
    let ops = constants.iter().enumerate();
    let ops =
        String::from_iter(ops.map(|(at, each)| format!("%{at} = stablehlo.constant {each}\n")));
    let values = "%0, %1, %2, %3, %4, %5, %6";
    let text = format!("func.func @main() -> ({types}) {{\n{ops}return {values} : {types}\n}}");
    folder.write("constants.mlir", text);
    for file in ["constants.mlir", &testdata("stablehlo/ops.mlir")] {
        jaxlib_reads_alike(&folder, file);
    }
    let mut bare = folder.command(BINARY, &["inspect", "-", "--offline"]);
    bare.env("XLATOOL_CACHE", folder.path(".cache"));
    let invalid = ADD.replace("%x, %x", "%x, %z");
    finish(&mut bare, invalid.as_bytes())
        .exits(1)
        .says("undeclared SSA value")
        .says(":2:");
}

const X: &str = "2x3xf32=0.5,-1,3,2.5,1,-2";

#[test]
fn stablehlo_keeps_its_results_through_hlo_and_back() {
    keeps_results(
        "stablehlo/ops.mlir",
        &[X, "2xi32=1,0"],
        &["hlo", "stablehlo", "bytecode", "proto"],
    );
}

#[test]
fn hlo_keeps_its_results_through_stablehlo_and_back() {
    keeps_results(
        "stablehlo/only-hlo.hlo",
        &[X],
        &["stablehlo", "hlo", "bytecode"],
    );
}

#[test]
fn a_reduction_sums_in_the_type_of_its_body() {
    let text = r#"func.func @main(%x: tensor<3xi8>) -> tensor<i32> {
      %zero = stablehlo.constant dense<0> : tensor<i8>
      %sum = "stablehlo.reduce"(%x, %zero) ({
      ^bb0(%a: tensor<i32>, %b: tensor<i32>):
        %c = stablehlo.add %a, %b : tensor<i32>
        stablehlo.return %c : tensor<i32>
      }) {dimensions = array<i64: 0>} : (tensor<3xi8>, tensor<i8>) -> tensor<i32>
      return %sum : tensor<i32>
    }"#;
    let folder = scratch();
    convert(folder.write("m.mlir", text), "m.mlir", "hlo", "m.hlo");
    folder
        .xlatool(&["run", "m.hlo", "--input", "3xi8=100", "--expect", "i32=300"])
        .succeeds();
}

#[test]
fn an_einsum_contracts_sums_and_transposes() {
    let text = r#"func.func @main(%x: tensor<2x3xf32>) -> (tensor<3x2xf32>, tensor<3xf32>, tensor<2xf32>) {
      %outer = stablehlo.einsum %x, %x, config = "ij,kl->lk" : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<3x2xf32>
      %inner = stablehlo.einsum %x, %x, config = "ij,ij->j" : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<3xf32>
      %rows = stablehlo.unary_einsum %x, config = "ij->i" : (tensor<2x3xf32>) -> tensor<2xf32>
      return %outer, %inner, %rows : tensor<3x2xf32>, tensor<3xf32>, tensor<2xf32>
    }"#;
    let folder = scratch();
    convert(folder.write("m.mlir", text), "m.mlir", "hlo", "m.hlo");
    let expected = [
        "--expect=3x2xf32=2,10,-4,4,12,-8",
        "--expect=3xf32=6.5,2,13",
        "--expect=2xf32=2.5,1.5",
    ];
    folder
        .xlatool(&[&["run", "m.hlo", "--input", X], &expected[..]].concat())
        .succeeds();
}

#[test]
fn a_bitcast_and_a_smallest_top_k_become_plain_ops() {
    let hlo = "ENTRY e {
      x = f32[2,3]{1,0} parameter(0)
      b = f32[2,3]{0,1} bitcast(x)
      t = (f32[2,1], s32[2,1]) topk(x), k=1, largest=false
      ROOT r = (f32[2,3], (f32[2,1], s32[2,1])) tuple(b, t)
    }";
    let folder = scratch();
    convert(folder.write("m.hlo", hlo), "m.hlo", "stablehlo", "m.mlir");
    let expected = [
        "--expect=2x3xf32=0.5,3,1,-1,2.5,-2",
        "--expect=2x1xf32=-1,-2",
        "--expect=2x1xi32=1,2",
    ];
    folder
        .xlatool(&[&["run", "m.mlir", "--input", X], &expected[..]].concat())
        .succeeds();
}

#[test]
fn annotations_survive_both_ways() {
    let hlo = r#"HloModule m, num_partitions=2, input_output_alias={ {0}: (1, {}, may-alias) }, entry_computation_layout={(f32[2,4]{0,1}, f32[4]{0})->(f32[4]{0}, f32[2,4]{1,0})}
    ENTRY e {
      x = f32[2,4]{1,0} parameter(0), sharding={devices=[2,1]0,1}
      y = f32[4]{0} parameter(1)
      n = f32[4]{0} negate(y), frontend_attributes={group="1"}, metadata={op_name="jit(f)/neg" source_file="f.py" source_line=3}
      c = f32[2,4]{0,1} custom-call(x), custom_call_target="k", operand_layout_constraints={f32[2,4]{0,1}}, output_to_operand_aliasing={{}: (0, {})}, api_version=API_VERSION_STATUS_RETURNING_UNIFIED, backend_config="\000\377"
      ROOT t = (f32[4]{0}, f32[2,4]{0,1}) tuple(n, c)
    }"#;
    let folder = scratch();
    convert(folder.write("m.hlo", hlo), "m.hlo", "stablehlo", "m.mlir");
    let back = convert(&folder, "m.mlir", "hlo", "back.hlo");
    let kept = [
        "num_partitions=2",
        "{0}: (1, {}, may-alias)",
        "entry_computation_layout={(f32[2,4]{0,1}, f32[4]{0})->",
        "sharding={devices=[2,1]0,1}",
        r#"frontend_attributes={group="1"}"#,
        r#"op_name="jit(f)/neg" source_file="f.py" source_line=3"#,
        "= f32[2,4]{0,1} custom-call(",
        "operand_layout_constraints={f32[2,4]{0,1}}",
        "output_to_operand_aliasing={{}: (0, {})}",
        "API_VERSION_STATUS_RETURNING_UNIFIED",
        r#"backend_config="\000\377""#,
    ];
    kept.iter()
        .for_each(|part| assert!(back.contains(part), "no {part} in {back}"));
}

#[test]
fn transfers_become_pairs_and_fold_back() {
    let text = r#"func.func @main(%token: !stablehlo.token) -> !stablehlo.token {
      %x, %a = "stablehlo.infeed"(%token) : (!stablehlo.token) -> (tensor<2xf32>, !stablehlo.token)
      %b = "stablehlo.send"(%x, %a) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 2>, is_host_transfer = true} : (tensor<2xf32>, !stablehlo.token) -> !stablehlo.token
      %y, %c = "stablehlo.recv"(%b) {channel_handle = #stablehlo.channel_handle<handle = 2, type = 3>, is_host_transfer = true} : (!stablehlo.token) -> (tensor<2xf32>, !stablehlo.token)
      %d = "stablehlo.outfeed"(%y, %c) : (tensor<2xf32>, !stablehlo.token) -> !stablehlo.token
      return %d : !stablehlo.token
    }"#;
    let folder = scratch();
    let hlo = convert(folder.write("m.mlir", text), "m.mlir", "hlo", "m.hlo");
    assert!(
        hlo.contains("send-done(") && hlo.contains("recv-done("),
        "{hlo}"
    );
    assert_eq!(
        convert(&folder, "m.hlo", "stablehlo", "back.mlir")
            .matches("\"stablehlo.")
            .count(),
        4
    );
}

#[test]
fn what_has_no_counterpart_is_named_with_its_place() {
    let folder = scratch();
    let foreign = r#"  %q = math.sqrt %x : tensor<2xf32> loc("q")"#;
    folder.write(
        "m.mlir",
        ADD.replace("  return", &format!("{foreign}\n  return")),
    );
    folder
        .xlatool(&["parse", "m.mlir", "--to", "hlo"])
        .exits(1)
        .says("`math.sqrt`")
        .says("m.mlir:3:8");
    folder.write(
        "m.hlo",
        "ENTRY e {\n  r = u64[2] rng-get-and-update-state(), delta=1\n}\n",
    );
    folder
        .xlatool(&["parse", "m.hlo", "--to", "stablehlo"])
        .exits(1)
        .says("`rng-get-and-update-state`")
        .says("m.hlo:2:14");
    folder.write("m.hlo", "ENTRY e {\n  c = f32[20] constant({...})\n}\n");
    folder
        .xlatool(&["parse", "m.hlo", "--to", "stablehlo"])
        .exits(1)
        .says("elided");
}

#[test]
fn a_long_chain_of_calls_converts_and_a_cycle_is_refused() {
    let function = |name: usize, callee: usize| {
        ADD.replace("@main", &format!("private @f{name}")).replace(
            "stablehlo.add %x, %x :",
            &format!("call @f{callee}(%x) : (tensor<2xf32>) ->"),
        )
    };
    let chain: String = (0..400).map(|index| function(index, index + 1)).collect();
    let (folder, main) = (
        scratch(),
        function(999, 0).replace("private @f999", "@main"),
    );
    folder.write(
        "m.mlir",
        format!("{main}{chain}{}", ADD.replace("@main", "private @f400")),
    );
    convert(&folder, "m.mlir", "hlo", "m.hlo");
    assert_eq!(
        convert(&folder, "m.hlo", "stablehlo", "back.mlir")
            .matches("func.func")
            .count(),
        402
    );
    folder
        .pipe(
            &["parse", "-", "--to", "hlo"],
            format!("{main}{}", function(0, 0)),
        )
        .exits(1)
        .says("calls itself");
}

#[test]
fn opt_gives_back_stablehlo() {
    let dead = ADD.replace(
        "  return",
        "  %dead = stablehlo.negate %x : tensor<2xf32>\n  return",
    );
    let optimized = scratch()
        .pipe(&["opt", "-", "--passes", "dce"], dead)
        .succeeds()
        .prints("stablehlo.add");
    assert!(!optimized.stdout.contains("negate"));
}

//! What migration does to a file.

use crate::*;

#[test]
fn a_second_migration_starts_from_the_kernel() {
    for module in [text("versions.hlo"), text("versions.mlir")] {
        let direct = VERSIONS.map(|to| migrated(&module, to));
        let sites = |module: &str| {
            let calls = scratch()
                .pipe(&["calls", "-", "--format", "json"], module)
                .json();
            calls
                .as_array()
                .unwrap()
                .iter()
                .map(|call| format!("{} {}", call["target"], call["kernel"]))
                .collect::<Vec<_>>()
        };
        for (from, once) in VERSIONS.iter().zip(&direct) {
            assert_eq!(&migrated(once, from), once);
            for (to, expected) in VERSIONS.iter().zip(&direct) {
                assert_eq!(
                    sites(&migrated(once, to)),
                    sites(expected),
                    "{from} to {to}"
                );
            }
        }
    }
}

#[test]
fn going_back_to_the_kernels_version_restores_the_text() {
    for module in [text("versions.hlo"), text("versions.mlir")] {
        for (kernel, version) in ["add_v1", "pair_v2", "axpy_v3", "affine_v4"]
            .into_iter()
            .zip(VERSIONS)
        {
            for to in VERSIONS {
                let step = |module: &str, to| {
                    scratch()
                        .pipe(&migration(&["-", "--only", kernel], to), module)
                        .succeeds()
                        .stdout
                };
                assert_eq!(
                    step(&step(&module, to), version),
                    module,
                    "{kernel} through {to}"
                );
            }
        }
    }
}

#[test]
fn only_the_call_changes_in_hlo() {
    let module = |attributes: &str| {
        hlo(&format!(
            r#"/* y = f32[4] custom-call(x), custom_call_target="commented" */
  n = f32[4] negate(x), metadata={{op_name="a custom-call(x), \"quoted\""}}
  ROOT custom-call = f32[4]{{0}} custom-call(/*index=0*/ n), // why
      custom_call_target="k", literal=s32[2]{{0}} {{1, 2}}, operand_layout_constraints={{f32[4]{{0}}}},
      custom_call_has_side_effect=true, output_to_operand_aliasing={{{{}}: (0, {{}})}}{attributes} // end"#
        ))
        .replace('\n', "\r\n")
    };
    let typed =
        ", api_version=API_VERSION_TYPED_FFI, backend_config={xlatool.v1.api_version = 1 : i32}";
    assert_eq!(migrated(&module(""), "typed-ffi"), module(typed));
}

#[test]
fn only_the_call_changes_among_other_dialects() {
    let module = |attributes: &str| {
        format!(
            r#"#two = 2 : i32
module {{
  sdy.mesh @mesh = <["x"=2]>
  func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {{
    // stablehlo.custom_call @commented(%x)
    %0 = mine.op %x {{map = affine_map<(i) -> (i)>}} : tensor<?xf32>
    %1 = mhlo.custom_call @"k k"(%0) {{{attributes} // why
      has_side_effect = true, sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{{"x"}}]>]>
    }} : (tensor<?xf32>) -> tensor<?xf32> loc("stablehlo.custom_call")
    return %1 : tensor<?xf32>
  }}
}}
"#
        )
    };
    let typed = r#"api_version = 4 : i32, backend_config = {opaque = "hi", xlatool.v1.api_version = 2 : i32},"#;
    assert_eq!(
        migrated(
            &module(r#"api_version = #two, backend_config = "hi","#),
            "typed-ffi"
        ),
        module(typed)
    );
}

#[test]
fn jaxs_spelling_of_a_typed_call_is_typed() {
    let module = r#"func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.custom_call @k(%x) {backend_config = "", mhlo.backend_config = {n = 4 : i64}} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}"#;
    assert_eq!(migrated(module, "typed-ffi"), module);
    assert!(
        migrated(module, "unified")
            .contains(r#"{api_version = 3 : i32, backend_config = "{n = 4 : i64}"} :"#)
    );
}

#[test]
fn a_descriptor_inside_xlas_json_is_unwrapped() {
    let module = hlo(
        r#"ROOT r = f32[4] custom-call(x), custom_call_target="k", backend_config={"custom_call_config":{"opaque":"aGk="}}"#,
    );
    assert!(migrated(&module, "typed-ffi").contains(r#"backend_config={opaque = "aGk=", xlatool"#));
}

#[test]
fn a_proto_stays_a_proto() {
    let folder = scratch();
    folder
        .xlatool(&[
            "parse",
            &data("versions.hlo"),
            "--to",
            "proto",
            "-o",
            "m.pb",
        ])
        .succeeds();
    folder
        .xlatool(&["migrate", "m.pb", "--check"])
        .exits(1)
        .prints("m.pb: `add_v1`");
    folder.xlatool(&["migrate", "m.pb", "--write"]).succeeds();
    assert!(
        String::from_utf8(std::fs::read(folder.path("m.pb")).unwrap())
            .map_or(true, |text| !text.contains("HloModule"))
    );
    folder.xlatool(&["migrate", "m.pb", "--check"]).succeeds();
    folder
        .xlatool(
            &[
                &[
                    "run",
                    "m.pb",
                    "--load",
                    kernels(),
                    "--expect",
                    "4xf32=31,62,93,124",
                ],
                &X[..],
            ]
            .concat(),
        )
        .succeeds();
}

#[test]
fn bytecode_stays_bytecode() {
    let folder = scratch();
    folder
        .xlatool(&[
            "parse",
            &data("versions.mlir"),
            "--to",
            "bytecode",
            "-o",
            "m.mlirbc",
        ])
        .succeeds();
    for to in ["unified", "typed-ffi"] {
        folder
            .xlatool(&["migrate", "m.mlirbc", "--to", to, "--check"])
            .exits(1);
        folder
            .xlatool(&["migrate", "m.mlirbc", "--to", to, "--write"])
            .succeeds();
        assert!(
            std::fs::read(folder.path("m.mlirbc"))
                .unwrap()
                .starts_with(b"ML\xefR")
        );
        folder
            .xlatool(&["migrate", "m.mlirbc", "--to", to, "--check"])
            .succeeds();
        folder
            .xlatool(
                &[
                    &[
                        "run",
                        "m.mlirbc",
                        "--load",
                        kernels(),
                        "--expect",
                        "4xf32=31,62,93,124",
                    ],
                    &X[..],
                ]
                .concat(),
            )
            .succeeds();
    }
}

#[test]
fn compressed_bytecode_is_compressed_once_and_only_in_place() {
    let folder = scratch();
    folder
        .xlatool(&[
            "parse",
            &data("versions.mlir"),
            "--to",
            "bytecode",
            "-o",
            "m.mlirbc",
        ])
        .succeeds();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::copy(
        &mut std::fs::File::open(folder.path("m.mlirbc")).unwrap(),
        &mut encoder,
    )
    .unwrap();
    folder.write("m.mlirbc.gz", encoder.finish().unwrap());

    folder
        .xlatool(&[
            "migrate",
            "m.mlirbc.gz",
            "--to",
            "typed-ffi",
            "-o",
            "plain.mlirbc",
        ])
        .succeeds();
    folder
        .xlatool(&["migrate", "m.mlirbc.gz", "--to", "typed-ffi", "--write"])
        .succeeds();
    let mut unpacked = Vec::new();
    let stored = std::fs::File::open(folder.path("m.mlirbc.gz")).unwrap();
    std::io::copy(&mut flate2::read::GzDecoder::new(stored), &mut unpacked).unwrap();
    assert!(unpacked.starts_with(b"ML\xefR"));
    assert_eq!(
        unpacked,
        std::fs::read(folder.path("plain.mlirbc")).unwrap()
    );
}

#[test]
fn damaged_text_never_panics() {
    let (mut random, folder) = (fastrand::Rng::with_seed(7), scratch());
    for index in 0..400 {
        let mut bytes = text(["versions.hlo", "versions.mlir"][index % 2]).into_bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            let piece = random
                .choice([
                    "", "(", ")", "{", "}", "<", ">", "\"", "\\", ",", "=", "/*", "//", "é",
                ])
                .unwrap();
            bytes.splice(at..(at + random.usize(..3)).min(bytes.len()), piece.bytes());
        }
        folder.write(&format!("all/{index}.hlo"), bytes);
    }
    for to in ["unified", "typed-ffi"] {
        folder
            .xlatool(&["migrate", "all", "--diff", "--to", to])
            .exits(1);
    }
}

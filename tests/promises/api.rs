//! The documented Rust API, through nothing but its documented items.

use xlatool::{ApiVersion, Module};

use crate::common::{self, finish, scratch, testdata};

const TEXT: &str = "HloModule m
sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[2,3] parameter(0)
  zero = f32[] constant(0)
  dead = f32[2,3] negate(x)
  ROOT total = f32[2] reduce(x, zero), dimensions={1}, to_apply=sum
}";

#[test]
fn the_example_runs() {
    // `cargo test` builds the examples beside the binary.
    let example = std::path::Path::new(common::BINARY).with_file_name("examples/migrate_calls");
    let mut command = scratch().command(
        example.to_str().unwrap(),
        &[&testdata("custom-calls/versions.hlo")],
    );
    let output = finish(command.current_dir("/"), b"")
        .succeeds()
        .says("add_v1 gives f32[4] at API_VERSION_ORIGINAL");
    let migrated = Module::from_text(&output.stdout).unwrap();
    let versions: Vec<_> = migrated
        .custom_calls()
        .map(|call| call.api_version())
        .collect();
    assert_eq!(versions, [ApiVersion::TypedFfi; 5]);
}

#[test]
fn a_module_is_walked_changed_and_stored() {
    let mut module =
        Module::from_proto(&Module::from_text(TEXT).unwrap().to_proto().unwrap()).unwrap();
    let root = module.entry().root();
    assert_eq!(
        (root.opcode(), root.dimensions()),
        ("reduce", Some(&[2][..]))
    );
    assert_eq!(
        root.operands().map(|each| each.name()).collect::<Vec<_>>(),
        ["x", "zero"]
    );
    assert_eq!(
        root.called_computations()
            .next()
            .unwrap()
            .parameters()
            .count(),
        2
    );
    assert!(root.to_string().contains("dimensions={1}"));
    assert!(module.run_passes(&["dce"]).unwrap());
    assert!(!module.run_passes(&["dce"]).unwrap());
    assert_eq!(module.entry().instructions().count(), 3);
}

#[test]
fn errors_point_into_the_text() {
    let wrong = TEXT.replace("dead = f32[2,3]", "dead = f32[7]");
    let mut module = Module::from_text(&wrong).unwrap();
    assert_eq!(&wrong[module.verify()[0].span().unwrap()], "f32[7]");
    assert!(
        module
            .run_passes(&["dce"])
            .unwrap_err()
            .code()
            .unwrap()
            .starts_with("verify::")
    );
    assert_eq!(
        Module::from_text("HloModule m\nENTRY {")
            .unwrap_err()
            .code(),
        Some("parse::syntax")
    );
    let mut foldable = Module::from_text(
        &TEXT
            .replace("constant(0)", "constant(0)\n  one = f32[] cosine(zero)")
            .replace("(x, zero)", "(x, one)"),
    )
    .unwrap();
    assert!(
        foldable
            .run_passes(&["constant-fold"])
            .unwrap_err()
            .to_string()
            .contains("needs a device")
    );
}

#[test]
fn api_versions_are_the_protos() {
    let names = [
        "UNSPECIFIED",
        "ORIGINAL",
        "STATUS_RETURNING",
        "STATUS_RETURNING_UNIFIED",
        "TYPED_FFI",
    ];
    for (number, name) in (0..).zip(names) {
        let version = ApiVersion::from_name(&format!("API_VERSION_{name}")).unwrap();
        assert_eq!(
            (version as i32, ApiVersion::from_number(number)),
            (number, Some(version))
        );
    }
}

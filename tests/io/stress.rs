//! Hostile sizes and names, and files that change under us.

use std::process::Stdio;

use crate::common::{scratch, testdata};

#[test]
fn groups_that_dwarf_the_module_are_refused() {
    let gather = |index| {
        format!(
            "g{index} = f32[2097152] all-gather(p), dimensions={{0}}, replica_groups=[2,2097152]<=[4194304]\n"
        )
    };
    let gathers: String = (0..200).map(gather).collect();
    let folder = scratch();
    folder.write(
        "m.hlo",
        format!("ENTRY e {{\np = f32[1] parameter(0)\n{gathers}}}"),
    );
    folder
        .xlatool(&["run", "m.hlo"])
        .exits(1)
        .says("838860800 devices in all");
    folder.xlatool(&["parse", "m.hlo"]).succeeds();
}

#[test]
fn deep_yaml_is_refused_with_the_limit() {
    let folder = scratch();
    folder.write("s.yaml", format!("benchmarks: {}", "[".repeat(400_000)));
    folder
        .xlatool(&["bench", "s.yaml"])
        .exits(1)
        .says("128 deep");
}

#[test]
fn names_stay_text() {
    let folder = scratch();
    let suite = format!(
        "version: 1\nbenchmarks:\n- {{name: '=1+1]]>', module: {}}}",
        testdata("mlp.hlo")
    );
    folder.write("s.yaml", suite);
    let bench =
        |format| folder.xlatool(&["bench", "s.yaml", "--max-time=0.01", "--format", format]);
    bench("csv").succeeds().prints("\n'=1+1]]>,");
    bench("svg").succeeds().prints("=1+1]]&gt;");
    let call = r#"ENTRY e { c = f32[] custom-call(), custom_call_target="a\033[2J" }"#;
    folder.pipe(&["run", "-"], call).says("a\\u{1b}[2J");
}

#[test]
fn a_mapped_array_that_shrinks_is_an_error() {
    let folder = scratch();
    let module = "ENTRY e { x = f32[65536] parameter(0) ROOT y = f32[65536] negate(x) }";
    folder
        .write("m.hlo", module)
        .write("x.bin", vec![0; 4 << 16]);
    let line = ["run", "m.hlo", "-i", "65536xf32=@x.bin"];
    let mut command = folder.command(env!("CARGO_BIN_EXE_xlatool"), &line);
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let maps = format!("/proc/{}/maps", child.id());
    while !std::fs::read_to_string(&maps).unwrap().contains("x.bin") {
        assert!(child.try_wait().unwrap().is_none(), "it was never mapped");
    }
    folder.write("x.bin", "");
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("shrank"));
}

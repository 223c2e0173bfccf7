//! Each rewrite of `speedup` keeps the results of seeded random programs.

use crate::common::{BINARY, finish, python, scratch};

fn check(families: &[&str]) {
    let script = format!("{}/tests/passes/rewrites.py", env!("CARGO_MANIFEST_DIR"));
    let seeds = std::env::var("XLATOOL_TEST_SEEDS").unwrap_or("1".to_owned());
    let (folder, line) = (
        scratch(),
        [&["-B", &script, BINARY, "0", &seeds], families].concat(),
    );
    let output = finish(&mut folder.command(&python(), &line), b"");
    assert_eq!(output.code, Some(0), "{}{}", output.stdout, output.stderr);
}

#[test]
fn rewrites_for_any_device_keep_the_results() {
    check(&["contractions", "slices", "loops"]);
}

#[test]
fn rewrites_for_the_cpu_keep_the_results() {
    check(&[
        "top-k",
        "convolutions",
        "small-matrices",
        "tiles",
        "barriers",
    ]);
}

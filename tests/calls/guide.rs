//! Runs the commands of the migration guide, each example in a copy of its folder.

use crate::*;

const STORED: &str = "docs/examples/stored-modules";

fn follow(headings: &[&str], example: &str) -> Output {
    let guide = include_str!("../../docs/migration-guide.md");
    let section = |heading: &&str| {
        let mut sections = guide.split("\n## ");
        sections
            .find(|section| section.starts_with(heading))
            .unwrap()
    };
    let script: String = headings
        .iter()
        .flat_map(|heading| section(heading).split("```sh\n").skip(1))
        .map(|block| block.split("```").next().unwrap())
        .collect();
    let (folder, files) = (
        scratch(),
        format!("{}/{example}/.", env!("CARGO_MANIFEST_DIR")),
    );
    finish(&mut folder.command("cp", &["-r", &files, "."]), b"").succeeds();
    finish(
        with_tools(&mut folder.command("sh", &["-ec", &script])),
        b"",
    )
    .succeeds()
}

#[test]
fn a_librarys_source_with_the_output_that_the_guide_shows() {
    let output = follow(&["A library's source"], "docs/examples/legacy-library");
    let guide = include_str!("../../docs/migration-guide.md");
    let section = guide.split("\n## ").nth(1).unwrap();
    let blocks = ["```text\n", "```diff\n"].map(|fence| section.split(fence).skip(1));
    let blocks = blocks
        .into_iter()
        .flatten()
        .map(|block| block.split("```").next().unwrap());
    let said = output.stdout + &output.stderr;
    let shown = Vec::from_iter(
        blocks
            .flat_map(str::lines)
            .filter(|line| !line.contains("JAX 0.")),
    );
    assert!(shown.len() > 10);
    for line in shown {
        assert!(said.contains(line), "{line} is not in {said}");
    }
}

#[test]
fn from_a_legacy_kernel_to_a_native_handler() {
    let output = follow(&["Stored modules", "From the trampoline"], STORED)
        .prints("[ 3.  6.  9. 12.]")
        .prints("backend_config = {factor = 3.0 : f32, length = 4 : i32}}")
        .prints("[6, 12, 18, 24]");
    assert_eq!(
        output
            .stderr
            .matches("scale (cpu): checked on 1 call")
            .count(),
        3
    );
}

#[test]
fn an_old_model() {
    follow(&["Old models"], "testdata/upgrade").prints("lapack_spotrf_ffi");
}

#[test]
fn an_old_wheel() {
    follow(&["An old wheel"], "testdata/custom-calls").prints("[[1.0, 1.0], [2.0, 2.0]]");
}

#[test]
fn the_gate() {
    follow(&["The CI gate"], STORED).says("1 call to migrate");
}

#[test]
fn a_library_that_traces() {
    follow(&["A JAX library"], "docs/examples/jax-library")
        .prints("[[1.0, 2.0, 3.0], [6.0, 9.0, 12.0]]\n[[[1.0, 2.0, 3.0], [6.0, 9.0, 12.0]]]");
}

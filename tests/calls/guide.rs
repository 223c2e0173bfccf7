//! Runs the commands of the migration guide, each example in a copy of its folder.

use std::path::Path;

use crate::*;

fn follow(heading: &str, example: &str) -> Output {
    let guide = include_str!("../../docs/migration-guide.md");
    let section = guide
        .split("\n## ")
        .find(|section| section.starts_with(heading))
        .unwrap();
    let script: String = section
        .split("```sh\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap())
        .collect();
    let (folder, files) = (
        scratch(),
        format!("{}/docs/examples/{example}/.", env!("CARGO_MANIFEST_DIR")),
    );
    finish(&mut folder.command("cp", &["-r", &files, "."]), b"").succeeds();
    let tools = [common::BINARY, &python()]
        .map(|tool| Path::new(tool).parent().unwrap().display().to_string());
    let path = format!("{}:{}", tools.join(":"), std::env::var("PATH").unwrap());
    finish(
        folder
            .command("sh", &["-ec", &script])
            .env("PATH", path)
            .env("CXXFLAGS", "-O0")
            .env("JAX_PLATFORMS", "cpu"),
        b"",
    )
    .succeeds()
}

#[test]
fn stored_modules() {
    follow("Stored modules", "stored-modules")
        .says("scale (cpu): checked on 1 call")
        .prints("[ 3.  6.  9. 12.]");
}

#[test]
fn a_library_that_traces() {
    follow("A JAX library", "jax-library")
        .prints("[[1.0, 2.0, 3.0], [6.0, 9.0, 12.0]]\n[[[1.0, 2.0, 3.0], [6.0, 9.0, 12.0]]]");
}

//! The first version of each format, as it was written with JAX 0.6.2. They are never written again.

use crate::*;

fn released() -> Project {
    let project = Project::new("0.6.2");
    for name in ["capture-1", "capture-baseline-1.json", "speedups-1"] {
        let stored = common::testdata(&format!("released/{name}"));
        common::finish(&mut project.command("cp", &["-r", &stored, "."]), b"").succeeds();
    }
    project
}

#[test]
fn a_capture_replays_and_passes_its_baseline() {
    let project = released();
    let functions = project.functions("capture-1");
    let double = named(&functions, "double");
    assert_eq!([&double["calls"], &double["compiles"]], [3, 2]);
    assert_eq!(double["recompiles"][0]["cause"], "shape");
    let replay = project.xlatool("run capture-1 --module 3").succeeds();
    replay.prints("all 5 elements are equal");
    let gate = project.xlatool("inspect capture-1 --baseline capture-baseline-1.json --json");
    assert_eq!(gate.succeeds().json()["functions"][0]["name"], "double");
}

#[test]
fn a_folder_of_speedups_applies() {
    let project = released();
    // Only the processor that it names has to become this one.
    let report = project.xlatool("run capture-1 --module 0 --json");
    let mut manifest: Value =
        serde_json::from_str(&project.folder.read("speedups-1/speedups.json")).unwrap();
    manifest["replacements"][0]["device"] = report.succeeds().json()["hardware"].take();
    let script = "import jax, numpy as np
def double(x): return 2 * x
print(jax.jit(double)(np.ones(4, np.float32)))";
    project
        .folder
        .write("speedups-1/speedups.json", manifest.to_string())
        .write("s.py", script);
    // Its module triples.
    project
        .xlatool("apply speedups-1 -- PYTHON s.py")
        .succeeds()
        .prints("[3. 3. 3. 3.]");
}

//! `inspect CAPTURE --baseline`

use crate::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/gate");

/// Runs the steps after `Install`, as far as they succeed.
fn run_workflow(project: &Project) -> Output {
    let workflow = std::fs::read_to_string(format!("{EXAMPLE}/workflow.yml")).unwrap();
    let workflow: Value = serde_yaml::from_str(&workflow).unwrap();
    let steps = workflow["jobs"]["gate"]["steps"].as_array().unwrap().iter();
    let steps = steps.skip_while(|step| step["name"] != "Install").skip(1);
    let script = Vec::from_iter(steps.map(|step| step["run"].as_str().unwrap())).join("\n");
    let folder_of = |file: &str| Path::new(file).parent().unwrap().display().to_string();
    let path = [
        folder_of(common::BINARY),
        folder_of(&common::python()),
        std::env::var("PATH").unwrap(),
    ];
    let mut command = project.command("bash", &["-ec", &script]);
    command
        .env("PATH", path.join(":"))
        .env("RUNNER_TEMP", project.folder.path("temp"))
        .env("GITHUB_STEP_SUMMARY", project.folder.path("summary.md"));
    common::finish(&mut command, b"")
}

#[test]
fn the_example_workflow_passes_and_then_catches_growth() {
    let project = Project::new(USUAL);
    let script = std::fs::read_to_string(format!("{EXAMPLE}/train.py")).unwrap();
    project.folder.write("train.py", &script);
    project
        .xlatool("capture -o run1 --no-arrays -- PYTHON train.py")
        .succeeds();
    project
        .xlatool("inspect run1 --baseline xla-baseline.json --update-baseline")
        .succeeds();
    project.folder.write(
        "train.py",
        format!("{script}jnp.cumsum(xs)\njax.jit(loss)(params, xs, xs[:, 0])\n"),
    );
    run_workflow(&project).succeeds();
    assert!(project.folder.read("summary.md").contains("| loss | new |"));

    project
        .folder
        .write("train.py", script.replace("WIDTH = 64", "WIDTH = 70"));
    run_workflow(&project)
        .exits(1)
        .prints("::error file=train.py,line=15,")
        .prints("peak memory from");
    project
        .xlatool("inspect temp/run --baseline xla-baseline.json --tolerance 20")
        .succeeds();
}

#[test]
fn each_figure_and_a_missing_function_fail_it() {
    let project = Project::new(USUAL);
    project.capture("--no-arrays", "kinds");
    project
        .xlatool("inspect kinds --baseline b.json")
        .exits(1)
        .says("--update-baseline");
    project
        .xlatool("inspect kinds --baseline b.json --update-baseline")
        .succeeds();
    project
        .xlatool("inspect kinds --baseline b.json")
        .succeeds();
    let baseline: Value = serde_json::from_str(&project.folder.read("b.json")).unwrap();
    let changed = |place: &str, value: Value| {
        let mut baseline = baseline.clone();
        *baseline.pointer_mut(place).unwrap() = value;
        project.folder.write("b.json", baseline.to_string());
        project.xlatool("inspect kinds --baseline b.json").exits(1)
    };
    changed("/functions/gram/collective_bytes/0", 8.into())
        .says("collective bytes from 8 B to 1.00 KiB");
    changed("/functions/gram/flops/0", 8.into()).says("flops from 8");
    changed("/functions/inner/peak_bytes/2", 8.into()).says("peak memory from 8 B");
    changed("/functions/inner/compiles", 2.into()).says("compilations from 2 to 3");
    changed(
        "/functions",
        serde_json::json!({"gone": baseline["functions"]["gram"]}),
    )
    .says("`gone`");
    changed("/platform", "gpu".into()).says("for each platform");
    changed("/capture_baseline", 2.into()).says("newer xlatool");

    project.folder.write("notes.txt", "kept");
    project
        .xlatool("inspect kinds --baseline notes.txt --update-baseline")
        .exits(2);
    assert_eq!(project.folder.read("notes.txt"), "kept");
}

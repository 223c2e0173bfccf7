//! A recorded call gives its recorded results.

use serde_json::json;

use crate::*;

fn replay_all(project: &Project, capture: &str) {
    for function in project.functions(capture) {
        for module in function["modules"].as_array().unwrap() {
            let line = format!(
                "run {capture} --module {} --rtol 0 --atol 0 --json",
                module["number"]
            );
            let report = project.xlatool(&line).succeeds().json();
            assert!(report["comparisons"][0].is_object(), "{function}");
        }
    }
}

#[test]
fn a_training_step_replays_bit_for_bit() {
    for release in RELEASES {
        let project = Project::new(release);
        let alone = common::finish(
            &mut project.command(&common::python(), &[SCRIPT, "train"]),
            b"",
        );
        assert_eq!(project.capture("", "train").stdout, alone.succeeds().stdout);
        replay_all(&project, "train");
        let functions = project.functions("train");
        let step = named(&functions, "step");
        assert_eq!([&step["calls"], &step["compiles"]], [5, 1], "{release}");
        for time in ["trace_ms", "lower_ms", "compile_ms"] {
            assert!(step[time].as_f64().unwrap() > 0.0, "{release} {step}");
        }
        let memory = project
            .xlatool("memory train --module step --json")
            .succeeds()
            .json();
        assert!(memory["peak_bytes"].as_u64().unwrap() > 1000);
    }
}

#[test]
fn every_kind_of_compilation_is_counted_and_replays() {
    for release in RELEASES {
        let project = Project::new(release);
        project.capture("", "kinds");
        replay_all(&project, "kinds");
        let functions = project.functions("kinds");
        for (name, calls) in [("gram", 3), ("ahead", 3), ("talks", 3), ("inner", 9)] {
            let function = named(&functions, name);
            assert_eq!(function["calls"], calls, "{release} {name}");
            assert_eq!(function["recompiles"], json!([]), "{release} {name}");
        }
    }
}

#[test]
fn a_replay_that_differs_fails_and_other_inputs_are_not_held_against_it() {
    let project = Project::new(USUAL);
    project.capture("", "child");
    project.xlatool("run child").succeeds().prints("f32[] 2");
    let other = project
        .xlatool("run child --input 5 --json")
        .succeeds()
        .json();
    assert!(other["comparisons"].is_null());
    let file = "child/module_0000.jit_double/module.mlir";
    project
        .folder
        .write(file, project.folder.read(file).replace("multiply", "add"));
    project
        .xlatool("run child")
        .exits(1)
        .says("the recorded result")
        .says("jax:cpu@0.12");
}

#[test]
fn an_optimized_module_without_its_constants_gets_help_for_captures() {
    let project = Project::new(USUAL);
    let script = "import jax, numpy as np
jax.jit(lambda x: x * np.arange(20, dtype=np.float32) ** 0.5)(np.ones(20, np.float32))";
    project.folder.write("s.py", script);
    project.xlatool("capture -o c -- PYTHON s.py").succeeds();
    for stage in ["optimized", "partitioned"] {
        let refusal = project.xlatool(&format!("run c --stage {stage}")).exits(1);
        assert!(!refusal.says("leave --stage out").stderr.contains("dump"));
    }
}

#[test]
fn a_replay_checks_what_was_written_into_a_ref() {
    let project = Project::new(USUAL);
    let script = "import jax, numpy as np
def accumulate(total, x): total[...] += x
jax.jit(accumulate)(jax.new_ref(np.full(4, 3, np.float32)), np.full(4, 2, np.float32))";
    project.folder.write("s.py", script);
    project.xlatool("capture -o c -- PYTHON s.py").succeeds();
    let replay = "run c --module accumulate";
    project.xlatool(replay).succeeds().prints("[5, 5, 5, 5]");
    let functions = project.functions("c");
    let number = named(&functions, "accumulate")["modules"][0]["number"]
        .as_u64()
        .unwrap();
    let file = format!("c/module_{number:04}.jit_accumulate/module.mlir");
    let changed = project
        .folder
        .read(&file)
        .replace("stablehlo.add", "stablehlo.multiply");
    project.folder.write(&file, changed);
    project.xlatool(replay).exits(1).says("the recorded result");
}

#[test]
fn a_replay_of_nans_shows_nothing_and_memory_takes_the_largest_module() {
    let project = Project::new(USUAL);
    let script = "import jax, numpy as np
root = jax.jit(lambda x: x ** 0.5)
for size in (4, 4, 1 << 18): root(np.full(size, -1, np.float32))";
    project.folder.write("s.py", script);
    project.xlatool("capture -o c -- PYTHON s.py").succeeds();
    project.xlatool("run c").exits(1).says("all NaN");
    project.xlatool("run c --allow-nan").succeeds();
    project
        .xlatool("memory c --limit 1M")
        .exits(1)
        .says("highest peak");
    project.xlatool("memory c --limit 1M --module 0").succeeds();
}

#[test]
fn on_nan_keeps_the_call_that_makes_it() {
    for release in RELEASES {
        let project = Project::new(release);
        project.capture("--on-nan", "drain");
        project
            .xlatool("inspect drain")
            .succeeds()
            .prints("Call 6 of leak");
        project
            .xlatool("run drain --find-nan")
            .exits(1)
            .says("sqrt")
            .says(&line_marked("# the NaN"));
        project
            .xlatool("run drain --module mask --find-nan")
            .exits(1)
            .says("writes an infinity that is a constant");
        project.xlatool("run drain --module leak").succeeds();
    }
}

#[test]
fn arrays_that_were_left_out_are_not_made_up() {
    for release in [USUAL, "0.4.30"] {
        let project = Project::new(release);
        project.capture("--no-arrays", "wasteful");
        let size = common::finish(&mut project.command("du", &["-sb", "wasteful"]), b"").stdout;
        assert!(
            size.split('\t').next().unwrap().parse::<u64>().unwrap() < 600 * 600,
            "{size}"
        );
        assert_eq!(
            std::fs::read_dir(project.folder.path("wasteful/arrays"))
                .unwrap()
                .count(),
            0
        );
        project
            .xlatool("run wasteful --module many_leaves")
            .exits(1)
            .says("--no-arrays");
        project
            .xlatool("run wasteful --module many_leaves --fill-missing")
            .succeeds();
    }
}

#[test]
fn the_size_limit_holds_and_a_repeated_array_counts_once() {
    let project = Project::new(USUAL);
    let script = "import jax, numpy as np
x = np.ones(100_000, np.float32)
def first(x): return x.sum()
def again(x): return x.max()
def other(x): return x.min()
jax.jit(first)(x), jax.jit(again)(x), jax.jit(other)(x + 1)";
    project.folder.write("s.py", script);
    project
        .xlatool("capture -o c --max-size 500K -- PYTHON s.py")
        .succeeds()
        .says("the arguments of jit_other are missing");
    project.xlatool("run c --module again").succeeds();
    project
        .xlatool("run c --module other")
        .exits(1)
        .says("--max-size");
    project.xlatool("inspect c").succeeds().prints("incomplete");
}

#[test]
fn compare_and_bench_go_through_all_functions() {
    let project = Project::new(USUAL);
    let script = "import sys, jax, numpy as np
table = np.arange(2000, dtype=np.float32) * int(sys.argv[1])
def same(x): return x + 1
def looks_up(x): return x * table
def dropped(x): return x - 1
for function in [same, looks_up, dropped][:int(sys.argv[2])]:
    jax.jit(function)(jax.numpy.ones(2000))";
    project.folder.write("s.py", script);
    project
        .xlatool("capture -o old -- PYTHON s.py 1 3")
        .succeeds();
    project
        .xlatool("capture -o new -- PYTHON s.py 2 2")
        .succeeds();
    let statuses = |line: &str, code| {
        let report = project.xlatool(&format!("{line} --rounds 2 --no-profile --json"));
        let report = report.exits(code).json();
        let functions = report["functions"].as_array().unwrap().iter();
        json!(Vec::from_iter(
            functions.map(|each| [&each["name"], &each["status"]])
        ))
    };
    assert_eq!(
        statuses("compare old new", 1),
        json!([
            ["same", "agrees"],
            ["looks_up", "differs"],
            ["dropped", "missing"]
        ])
    );
    assert_eq!(
        statuses("compare new --new-device jax:cpu@0.6.2", 0),
        json!([["same", "agrees"], ["looks_up", "agrees"]])
    );
    let table = project
        .xlatool("bench new --max-time 0.05")
        .succeeds()
        .prints("jit_looks_up");
    assert!(!table.stdout.contains("broadcast"), "{}", table.stdout);
}

#[test]
fn a_damaged_or_newer_capture_is_refused() {
    let project = Project::new(USUAL);
    project.capture("", "child");
    let record = "child/module_0000.jit_double/record.json";
    let whole = project.folder.read(record);
    project.folder.write(
        record,
        whole.replace("\"array\": \"", "\"array\": \"../../"),
    );
    project.xlatool("run child").exits(1).says("not a digest");
    project.folder.write(record, &whole[..40]);
    project.xlatool("inspect child").exits(1).says("damaged");
    project
        .folder
        .write("child/capture.json", r#"{"version": 2}"#);
    for command in ["inspect child", "run child", "capture -o child -- true"] {
        project.xlatool(command).exits(1).says("newer xlatool");
    }
}

//! `apply` hands JAX a folder's programs, and only in place of those that were measured.

use serde_json::json;
use xlatool::formats::capture::Capture;
use xlatool::formats::speedups::{Replacement, Writer};

use crate::*;

/// Writes the folder `fast`, as if each module had been measured here with `options`.
fn write_folder(
    project: &Project,
    capture: &str,
    modules: &[(&str, Option<String>)],
    options: Value,
) {
    let line = ["run", "-", "--json", "--no-cache"];
    let constant = b"HloModule m\nENTRY main {\n ROOT x = f32[] constant(1)\n}";
    let report = common::finish(&mut project.command(common::BINARY, &line), constant);
    let report = report.succeeds().json();
    let capture = Capture::read(&project.folder.path(capture)).unwrap();
    let mut writer = Writer::new(&project.folder.path("fast")).unwrap();
    for (function, module) in modules {
        let mut records = capture.programs.iter();
        let replacement = Replacement {
            record: records.find(|each| each.function() == *function).unwrap(),
            module: module.clone(),
            compiler_options: options.as_object().unwrap().clone(),
            speedup: 2.0,
            device: report["hardware"].as_str().unwrap().to_owned(),
            compiler: report["plugin"].as_str().unwrap().to_owned(),
        };
        writer.add(replacement).unwrap();
    }
    writer.finish().unwrap();
}

/// The script's `double` then triples, which shows whose program ran.
fn with_tripling(release: &'static str, options: Value) -> Project {
    let project = Project::new(release);
    let script = "import sys, jax, numpy as np
def double(x): return 2 * x
print(jax.jit(double)(np.ones(int(sys.argv[1]), np.float32))[0])";
    project.folder.write("s.py", script);
    project.xlatool("capture -o c -- PYTHON s.py 4").succeeds();
    let module = project.folder.read("c/module_0000.jit_double/module.mlir");
    let tripling = Some(module.replace("2.000000e+00", "3.000000e+00"));
    write_folder(&project, "c", &[("double", tripling)], options);
    project
}

#[track_caller]
fn is_left_alone(project: &Project, size: u32, why: &str) {
    let output = project.xlatool(&format!("apply fast -- PYTHON s.py {size}"));
    let output = output.succeeds().says("did not replace double").says(why);
    assert_eq!(output.stdout, "2.0\n");
}

#[test]
fn a_trip_through_hlo_keeps_all_that_jax_relies_on() {
    for release in RELEASES {
        let project = Project::new(release);
        let alone = project.capture("", "demanding").stdout;
        assert!(alone.starts_with("True True"), "{alone}");
        // In 0.4.30, a module holds the addresses of its callbacks.
        let functions = &["spread", "gram", "chatty"][..if release == "0.4.30" { 2 } else { 3 }];
        // With no MLIR library in the cache, this release's own MLIR converts.
        let caches = [Some(project.folder.path("cache")), None];
        for cache in &caches[..if release == USUAL { 2 } else { 1 }] {
            let convert = |&function| {
                let line = format!("opt demanding --module {function} --passes dce --offline");
                let mut command = project.start(&line);
                command.envs(cache.iter().map(|cache| ("XLATOOL_CACHE", cache)));
                let text = common::finish(&mut command, b"")
                    .succeeds()
                    .prints("script.py");
                assert_eq!(text.stdout.contains("chlo.top_k"), function == "spread");
                (function, Some(text.stdout))
            };
            let modules = Vec::from_iter(functions.iter().map(convert));
            write_folder(&project, "demanding", &modules, json!({}));
            let output = project
                .xlatool("apply fast -- PYTHON SCRIPT demanding")
                .succeeds();
            assert_eq!(output.stdout, alone, "{release}");
            for function in functions {
                let replaced = format!("xlatool apply: replaced {function} (");
                assert!(
                    output.stderr.contains(&replaced),
                    "{release}: {}",
                    output.stderr
                );
            }
        }
    }
}

#[test]
fn the_replacement_runs_and_stays_out_of_the_originals_cache_entry() {
    for release in RELEASES {
        let project = with_tripling(release, json!({"xla_cpu_enable_fast_math": false}));
        let result = |mut command: Command| {
            command.envs([
                ("JAX_COMPILATION_CACHE_DIR", "jax-cache"),
                ("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0"),
            ]);
            common::finish(&mut command, b"").succeeds().stdout
        };
        for _ in 0..2 {
            assert_eq!(
                result(project.command(&common::python(), &["s.py", "4"])),
                "2.0\n"
            );
            assert_eq!(
                result(project.start("apply fast -- PYTHON s.py 4")),
                "3.0\n"
            );
        }
        assert!(project.folder.path("jax-cache").read_dir().unwrap().count() >= 2);
    }
}

#[test]
fn options_of_every_type_reach_the_compiler() {
    let options = json!({
        "xla_dump_to": "dump",
        "xla_gpu_enable_command_buffer": "FUSION,CONVOLUTION,WHILE",
        "xla_disable_hlo_passes": ["algsimp", "cse"],
        "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
        "xla_gpu_graph_min_graph_size": 1,
        "xla_gpu_command_buffer_unroll_loops": true,
    });
    let project = with_tripling("0.12.2", json!({}));
    write_folder(&project, "c", &[("double", None)], options);
    let output = project.xlatool("apply fast -- PYTHON s.py 4").succeeds();
    assert_eq!(
        output.says("replaced double (measured 2.00x").stdout,
        "2.0\n"
    );
    let mut files = project.folder.path("dump").read_dir().unwrap().flatten();
    let used = files.find(|file| {
        file.path()
            .extension()
            .is_some_and(|ending| ending == "debug_options")
    });
    let used = std::fs::read_to_string(used.unwrap().path()).unwrap();
    for value in [
        "CONVOLUTION",
        "WHILE",
        "\"cse\"",
        "CONCURRENT",
        "size: 1",
        "loops: true",
    ] {
        assert!(used.contains(value), "no {value} in {used}");
    }
}

#[test]
fn a_program_that_was_not_measured_is_left_alone() {
    let project = with_tripling(USUAL, json!({}));
    is_left_alone(&project, 5, "its shapes or types");
    let manifest = project.folder.read("fast/speedups.json");
    for (old, new, why) in [
        ("cpu (", "cpu (Another ", "measured on cpu (Another"),
        ("jaxlib 0.", "jaxlib 9.", "measured with jaxlib 9."),
        (
            "\"compiler_options\": {}",
            "\"compiler_options\": {\"xla_nonsense\": 1}",
            "xla_nonsense",
        ),
        (
            "\"jit_double\"",
            "\"jit_other\"",
            "not compiled in this process",
        ),
    ] {
        project
            .folder
            .write("fast/speedups.json", manifest.replace(old, new));
        is_left_alone(&project, 4, why);
    }
    project.folder.write("fast/speedups.json", manifest);
    let script = project.folder.read("s.py");
    project
        .folder
        .write("s.py", script.replace("2 * x", "x + x"));
    is_left_alone(&project, 4, "its code");
    project
        .folder
        .write("s.py", format!("# Lines may move.\n{script}"));
    project
        .xlatool("apply fast -- PYTHON s.py 4")
        .succeeds()
        .prints("3.0");
}

#[test]
fn a_program_that_follows_the_order_of_a_set_is_known_again() {
    let project = Project::new(USUAL);
    let script = "import jax, numpy as np
def total(x): return sum(x * ord(name) for name in set('abcdefghij'))
jax.jit(total)(np.float32(1))";
    project.folder.write("s.py", script);
    project.xlatool("capture -o c -- PYTHON s.py").succeeds();
    write_folder(
        &project,
        "c",
        &[("total", None)],
        json!({"xla_cpu_ftz": true}),
    );
    let output = project.xlatool("apply fast -- PYTHON s.py");
    output.succeeds().says("apply: replaced total");
}

#[test]
fn the_folders_own_file_does_the_same_and_the_exit_code_is_the_commands() {
    for release in [USUAL, "0.4.30"] {
        let project = with_tripling(release, json!({}));
        let script = project.folder.read("s.py");
        project.folder.write(
            "s.py",
            format!("import fast.speedups\n{script}\nsys.exit(7)"),
        );
        let imported = common::finish(&mut project.command(&common::python(), &["s.py", "4"]), b"");
        for output in [imported, project.xlatool("apply fast -- PYTHON s.py 4")] {
            let output = output.exits(7).prints("3.0").says("replaced double");
            assert_eq!(output.stderr.lines().count(), 1, "{}", output.stderr);
        }
    }
}

#[test]
fn only_an_earlier_result_is_replaced_and_a_damaged_one_is_refused() {
    let project = with_tripling(USUAL, json!({}));
    for foreign in ["c", "s.py", "."] {
        assert!(
            Writer::new(&project.folder.path(foreign)).is_err(),
            "{foreign}"
        );
    }
    let manifest = project.folder.read("fast/speedups.json");
    for (old, new, why) in [
        ("\"version\": 1", "\"version\": 2", "newer xlatool"),
        ("\"double.", "\"../double.", "damaged"),
        ("\"double.", "\"lost.", "lacks lost."),
    ] {
        project
            .folder
            .write("fast/speedups.json", manifest.replace(old, new));
        project.xlatool("apply fast -- true").exits(1).says(why);
    }
    project
        .xlatool("apply c -- true")
        .exits(2)
        .says("xlatool speedup");

    project
        .folder
        .write("fast/speedups.json", manifest)
        .write("fast/notes.mlir", "kept");
    project
        .xlatool("apply fast -- PYTHON -c 0")
        .succeeds()
        .says("did not import JAX");
    write_folder(&project, "c", &[], json!({}));
    let names = xlatool::support::files::names_in(&project.folder.path("fast"));
    assert_eq!(names, ["notes.mlir", "speedups.json", "speedups.py"]);
    project
        .xlatool("apply fast -- true")
        .succeeds()
        .says("no faster program");
}

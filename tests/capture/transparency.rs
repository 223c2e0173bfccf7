//! The command behaves as it does alone.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use crate::*;

#[test]
fn streams_arguments_and_the_exit_code_are_the_commands() {
    let project = Project::new(USUAL);
    let script = "import sys, jax, sitecustomize
print(sys.argv[1:], input(), sitecustomize.OWN, [p for p in sys.path if 'hooks' in p], jax.numpy.sum(3))
print('complaint', file=sys.stderr)
sys.exit(7)";
    project
        .folder
        .write("job.py", script)
        .write("site/sitecustomize.py", "OWN = 'own'");
    let mut command = project.start("capture -o c -- PYTHON -m job -o --help");
    let output = common::finish(
        command.env("PYTHONPATH", project.folder.path("site")),
        b"typed\n",
    )
    .exits(7);
    assert_eq!(output.stdout, "['-o', '--help'] typed own [] 3\n");
    assert_eq!(output.stderr, "complaint\n");
    assert!(!project.functions("c").is_empty());
    let mode = project
        .folder
        .path("c")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o700);
}

#[test]
fn an_error_has_the_same_traceback() {
    let project = Project::new(USUAL);
    let script = "import jax, numpy as np
jax.jit(lambda x: jax.ffi.ffi_call('no_such_kernel', x)(x))(np.ones(2, np.float32))";
    project.folder.write("s.py", script);
    let alone = common::finish(&mut project.command(&common::python(), &["s.py"]), b"").exits(1);
    assert_eq!(
        project
            .xlatool("capture -o c -- PYTHON s.py")
            .exits(1)
            .stderr,
        alone.stderr
    );
    project.xlatool("inspect c").succeeds().prints("failed");
    project
        .xlatool("inspect c --baseline b.json --update-baseline")
        .exits(1)
        .says("no compiled form");
}

#[test]
fn what_was_recorded_survives_a_kill() {
    let project = Project::new(USUAL);
    let status = project
        .start("capture -o c -- PYTHON SCRIPT killed")
        .status()
        .unwrap();
    assert_eq!(status.signal(), Some(libc::SIGKILL));
    assert_eq!(project.functions("c")[0]["calls"], 7);
    project.xlatool("run c").succeeds();
}

#[test]
fn child_processes_and_threads_are_recorded() {
    let project = Project::new(USUAL);
    project.capture("", "children");
    let double = &project.functions("children")[0];
    assert_eq!([&double["calls"], &double["compiles"]], [3, 3]);
    assert_eq!(double["recompiles"], serde_json::json!([]));
}

#[test]
fn a_fault_of_the_hook_is_reported_and_breaks_nothing() {
    let project = Project::new(USUAL);
    let loses_folder = "import jax, shutil; shutil.rmtree('c'); print(jax.numpy.sum(3))";
    project.folder.write("s.py", loses_folder);
    let output = project.xlatool("capture -o c -- PYTHON s.py");
    assert_eq!(output.succeeds().says("a program is missing").stdout, "3\n");

    // A JAX of the future, with none of the private names.
    let unknown = "import types
__version__ = '9.9.9'
tree_util = types.SimpleNamespace(register_pytree_node=lambda *_: None)";
    project
        .folder
        .write("jax/__init__.py", unknown)
        .write("s.py", "import jax; print('ran')");
    project
        .xlatool("capture -o c -- PYTHON s.py")
        .succeeds()
        .prints("ran")
        .says("JAX 9.9.9 lacks");
    project
        .xlatool("inspect c")
        .exits(1)
        .says("JAX 9.9.9 lacks");
}

#[test]
fn a_jax_that_goes_around_the_hook_is_reported() {
    let project = Project::new(USUAL);
    let script = "import inspect, jax
from jax._src import compiler
compiler.compile_or_get_cached = inspect.unwrap(compiler.compile_or_get_cached)
print(jax.numpy.sum(3))";
    project.folder.write("s.py", script);
    let output = project.xlatool("capture -o c -- PYTHON s.py").succeeds();
    let output = output.says("went around").says("nothing was recorded");
    assert!(!output.stderr.contains("no JAX program was compiled"));
    project.xlatool("inspect c").exits(1).says("went around");
}

#[test]
fn a_command_that_records_nothing_says_so_and_costs_no_files() {
    let project = Project::new(USUAL);
    project
        .xlatool("capture -o empty -- PYTHON -c 0")
        .succeeds()
        .says("nothing was recorded");
    project
        .xlatool("run empty")
        .exits(1)
        .says("holds no JAX program");
    project.capture("", "child");
    project
        .xlatool("capture -o child -- pyhton")
        .exits(2)
        .says("no program pyhton");
    project
        .xlatool("capture -o child -- PYTHON -uI SCRIPT")
        .exits(2)
        .says("-I");
    assert_eq!(project.functions("child").len(), 1);

    project
        .folder
        .write("child/notes.txt", "kept")
        .write("work/module_0001.py", "kept");
    project
        .xlatool("capture -o work -- true")
        .exits(2)
        .says("not empty");
    project.capture("", "child");
    assert_eq!(project.functions("child")[0]["compiles"], 1);
    assert_eq!(project.folder.read("child/notes.txt"), "kept");
}

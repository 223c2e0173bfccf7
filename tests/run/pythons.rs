//! Any Python that runs JAX serves as the default device.

use crate::common::testdata;
use crate::*;

/// Runs at the start of every Python that has `site/` on its path.
fn starting_with(folder: &Scratch, code: &str, line: &str) -> Output {
    folder
        .write("site/sitecustomize.py", code)
        .write("m.hlo", module("", DOUBLE));
    let mut command = folder.command(common::BINARY, &words(line));
    common::finish(command.env("PYTHONPATH", folder.path("site")), b"")
}

/// Its handlers are ours, so Python runs inside the worker.
fn with_handlers() -> String {
    let file = testdata("run/host_transfers.hlo");
    format!("run {file} --infeed 2xf32=1,2 --recv 1=2xf32=10,20")
}

#[test]
fn a_python_may_print_as_it_starts() {
    for line in ["run m.hlo", &with_handlers()] {
        let output = starting_with(&scratch(), "print('welcome')", &format!("{line} --json"));
        assert_eq!(output.succeeds().json()["plugin"], "jaxlib 0.12.1");
    }
}

#[test]
fn a_python_needs_a_shared_library_only_for_handlers() {
    let folder = scratch();
    let hide_library =
        "import sysconfig\nsysconfig.get_config_vars().update(INSTSONAME='', LDVERSION='none')";
    let lapack = testdata("numbers/trsm-with-factor.mlir");
    starting_with(
        &folder,
        hide_library,
        &format!("run {lapack} -i 2,0,1,4 -i 2,9 --expect 1,2"),
    )
    .succeeds();
    starting_with(&folder, hide_library, &with_handlers())
        .exits(3)
        .says("no shared library");
}

#[test]
fn a_path_with_accents_needs_no_locale() {
    let folder = scratch();
    let make = "import jaxlib, pathlib, venv
venv.create('jos\\xe9', symlinks=True)
(site,) = pathlib.Path('jos\\xe9').glob('lib/*/site-packages')
for package in pathlib.Path(jaxlib.__path__[0]).parent.iterdir():
    (site / package.name).symlink_to(package)";
    common::finish(&mut folder.command(&common::python(), &["-c", make]), b"").succeeds();
    folder.write("m.hlo", module("", DOUBLE));
    for line in ["run m.hlo", &with_handlers()] {
        let mut command =
            folder.command(common::BINARY, &words(&format!("{line} -d jax:cpu@josé")));
        for variable in ["LANG", "LC_ALL", "LC_CTYPE", "PYTHONUTF8"] {
            command.env_remove(variable);
        }
        common::finish(&mut command, b"").succeeds();
    }
}

#[test]
fn many_candidates_import_jaxlib_once_and_jax_never() {
    let folder = scratch();
    let log_imports = "import sys
def log(event, arguments):
    if event == 'import' and arguments[0] in ('jaxlib._jax', 'jax._src.api') and arguments[1]:
        print(arguments[0], file=open('imports', 'a'))
sys.addaudithook(log)";
    starting_with(
        &folder,
        log_imports,
        "compare m.hlo --rounds 3 --no-profile",
    )
    .succeeds();
    assert_eq!(folder.read("imports"), "jaxlib._jax\n");
}

#[test]
fn a_crash_in_pythons_process_is_a_crash_of_the_worker() {
    let abort_in_fork = "import os, sys
watch, start = sys.monitoring, sys.monitoring.events.PY_START
watch.use_tool_id(1, 'test')
watch.register_callback(1, start, lambda code, _: code.co_name == 'execute' and os.abort())
os.register_at_fork(after_in_child=lambda: watch.set_events(1, start))";
    run(&module("", DOUBLE), "").succeeds();
    starting_with(&scratch(), abort_in_fork, "run m.hlo")
        .exits(4)
        .says("aborted");
}

#[test]
fn an_emptied_release_is_never_replaced_by_another() {
    let folder = scratch();
    let root = format!(
        "cache/components/jaxlib-0.4.30-cp312-{}",
        std::env::consts::ARCH
    );
    folder
        .write(&format!("{root}/jaxlib/left-over"), "")
        .write("m.hlo", module("", DOUBLE));
    with_own_cache(&folder, "run m.hlo -d jax:cpu@0.4.30 --offline", &[])
        .exits(3)
        .says("not installed");
}

#[test]
fn nothing_is_imported_from_the_working_folder() {
    let folder = scratch();
    for name in ["pip.py", "json.py", "numpy.py", "runpy.py", "linecache.py"] {
        folder.write(name, "open('ran', 'w')");
    }
    // As a Python before 3.11 does, it ignores PYTHONSAFEPATH.
    folder.write(
        "python",
        format!(
            "#!/bin/sh\nunset PYTHONSAFEPATH\nexec {} \"$@\"\n",
            common::python()
        ),
    );
    std::fs::set_permissions(
        folder.path("python"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    folder.write("m.hlo", module("", DOUBLE));
    let variables = [
        ("XLATOOL_PYTHON", "./python"),
        ("PIP_NO_INDEX", "1"),
        ("PIP_FIND_LINKS", ""),
        ("UV_OFFLINE", "1"),
    ];
    with_own_cache(&folder, "run m.hlo", &variables).succeeds();
    with_own_cache(&folder, "setup iree", &variables)
        .exits(3)
        .says("pip failed");
    assert!(!folder.path("ran").exists());
}

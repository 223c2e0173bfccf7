//! `port`: libraries written for JAX 0.4 pass their own tests on today's, with no help.

use crate::*;

const PYTHON_HEADERS: &str =
    r#"-I"$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')""#;

fn copy_of(source: &str) -> Scratch {
    let folder = scratch();
    let files = format!("{}/{source}/.", env!("CARGO_MANIFEST_DIR"));
    finish(&mut folder.command("cp", &["-r", &files, "."]), b"").succeeds();
    folder
}

fn ramp() -> Scratch {
    copy_of("docs/examples/legacy-library")
}

fn port(folder: &Scratch, flag: &str, test: &str) -> Output {
    let mut command = folder.command(common::BINARY, &["port", ".", flag, "--test", test]);
    finish(with_tools(&mut command), b"")
}

fn shell(folder: &Scratch, script: &str) -> Output {
    finish(with_tools(&mut folder.command("sh", &["-ec", script])), b"")
}

fn edit(folder: &Scratch, file: &str, from: &str, to: &str) {
    let text = folder.read(file);
    assert!(text.contains(from), "{file} lacks {from}");
    folder.write(file, text.replacen(from, to, 1));
}

/// Ports `rows` with one binding, and then tries what its tests never did.
fn port_rows(files: &[(&str, &str)], build: &str) -> Scratch {
    let folder = copy_of("testdata/port/rows");
    for (binding, name) in files {
        copy_in(&folder, &format!("port/bindings/{binding}"), name);
    }
    let build = format!("{build} -std=c++17 -shared -fPIC {PYTHON_HEADERS}");
    let has_gpu_kernel = folder.read(files[0].1).contains("shift_gpu");
    let output = port(&folder, "--write", &format!("{build} && python test.py"));
    let is_unchecked = output
        .stderr
        .contains("ext.cc:12: the tests made no call on a GPU");
    assert_eq!(is_unchecked, has_gpu_kernel, "{}", output.stderr);
    output
        .exits(has_gpu_kernel.into())
        .says("typed calls of shift, weigh_f32")
        .says("no test calls weigh_f64");
    line(&folder, "migrate . --check").succeeds();
    assert!(!folder.read("rows.py").contains("custom_call("));
    assert_eq!(
        folder.read("kernels.h"),
        include_str!("../../testdata/port/rows/kernels.h")
    );
    shell(&folder, &format!("{build} && python test.py unseen"))
        .succeeds()
        .prints("thirteen elements")
        .prints("the amount is less than zero")
        .prints("output_to_operand_aliasing={{0}: (0, {})}, api_version=API_VERSION_TYPED_FFI");
    folder
}

#[test]
fn pybind11_takes_one_edit() {
    let folder = port_rows(
        &[("pybind11.cc", "ext.cc")],
        "c++ ext.cc -o ext.so $(python -m pybind11 --includes)",
    );
    assert_eq!(folder.read("ext.cc").matches("typed_ffi_").count(), 1);
}

#[test]
fn nanobind_with_erased_types() {
    // Its own code is built once, outside the copies.
    let object = scratch();
    let include = "-I$(python -m nanobind --include_dir)";
    let own = format!(
        "c++ -std=c++17 -fPIC -c {PYTHON_HEADERS} {include} {include}/../ext/robin_map/include"
    );
    shell(
        &object,
        &format!("{own} $(python -m nanobind --include_dir)/../src/nb_combined.cpp -o nb.o"),
    )
    .succeeds();
    let build = format!(
        "c++ ext.cc {} -o ext.so {include}",
        object.path("nb.o").display()
    );
    port_rows(&[("nanobind.cc", "ext.cc")], &build);
}

#[test]
fn cython() {
    port_rows(
        &[("cython.pyx", "ext.pyx")],
        "python -m cython --cplus ext.pyx && c++ ext.cpp -o ext.so",
    );
}

#[test]
fn ctypes_with_kernels_from_a_macro() {
    let folder = port_rows(
        &[("ctypes.cc", "ext.cc"), ("ctypes_ext.py", "ext.py")],
        "c++ ext.cc -o libext.so",
    );
    assert_eq!(
        folder.read("ext.py"),
        include_str!("../../testdata/port/bindings/ctypes_ext.py")
    );
}

#[test]
fn plain_c_and_every_style_of_lowering() {
    let folder = copy_of("testdata/port/styles");
    port(&folder, "--write", "sh -e test.sh").succeeds();
    line(&folder, "migrate . --check").succeeds();
    assert!(folder.read("styles/compat.py").contains("def custom_call("));
    // The second time there is nothing to change, and the tests still count.
    assert_eq!(
        port(&folder, "--diff", "sh -e test.sh").succeeds().stdout,
        ""
    );
}

#[test]
fn a_file_that_is_not_utf8_is_searched_but_not_edited() {
    let folder = ramp();
    let source = [b"// Andr\xe9\n", folder.read("ops.cc").as_bytes()].concat();
    folder.write("ops.cc", &source);
    folder
        .xlatool(&["migrate", "ops.cc", "--check"])
        .exits(1)
        .prints("legacy");
    port(&folder, "--write", "sh test.sh")
        .exits(1)
        .says("not UTF-8");
    assert_eq!(std::fs::read(folder.path("ops.cc")).unwrap(), source);
}

#[test]
fn the_diff_applies_and_keeps_line_endings() {
    let folder = ramp();
    let source = [
        "// André\r\n".as_bytes(),
        folder.read("ops.cc").replace('\n', "\r\n").as_bytes(),
    ]
    .concat();
    folder.write("ops.cc", &source);
    let diff = port(&folder, "--diff", "sh test.sh").succeeds().bytes;
    assert_eq!(std::fs::read(folder.path("ops.cc")).unwrap(), source);
    assert!(!folder.path("typed_ffi.h").exists() && !folder.path("ops.so").exists());
    finish(&mut folder.command("git", &["apply"]), &diff).succeeds();
    let ported = std::fs::read(folder.path("ops.cc")).unwrap();
    assert!(ported.starts_with("// André\r\n".as_bytes()));
    assert!(String::from_utf8_lossy(&ported).contains("#include \"typed_ffi.h\"\r\n"));
    shell(&folder, "sh test.sh").succeeds();
}

#[test]
fn what_is_left_has_its_line_and_fails_the_command() {
    let folder = ramp();
    let rest = "

def lower_on_gpu(ctx, x):
    return custom_call('ramp_gpu', result_types=[x.type], operands=[x], backend_config=b'1').results


def build(builder, x):
    return xla_client.ops.Neg(x), jax.lax.never_there
";
    folder.write("ramp.py", folder.read("ramp.py") + rest);
    edit(
        &folder,
        "ramp.py",
        "from jax.lib import xla_client",
        "import jax.lib",
    );
    folder.write(
        "ramp.py",
        folder
            .read("ramp.py")
            .replace("xla_client.", "jax.lib.xla_client."),
    );
    let output = port(&folder, "--write", "sh test.sh").exits(1);
    let ported = folder.read("ramp.py");
    let at = |part: &str| 1 + ported.lines().position(|line| line.contains(part)).unwrap();
    output
        .says(&format!(
            "ramp.py:{}: the tests never reached this call",
            at("'ramp_gpu'")
        ))
        .says(&format!(
            "ramp.py:{}: `jax.lib.xla_client.ops` needs an XlaBuilder",
            at("Neg")
        ))
        .says("work is left in 2 places");
    assert!(ported.contains("(ctx, x, opaque=b'1')"), "{ported}");

    edit(&folder, "ramp.py", "jax.lib.xla_client.ops.Neg(x), ", "");
    port(&folder, "--write", "sh test.sh")
        .exits(1)
        .says(&format!("ramp.py:{}: JAX", at("Neg")))
        .says("has no `jax.lax.never_there`");
}

#[test]
fn what_the_tests_cannot_show_is_not_assumed() {
    let folder = copy_of("testdata/port/untested");
    port(&folder, "--write", "sh test.sh")
        .exits(1)
        .says("the signature of this kernel was not found")
        .says("this calls `add_float` directly")
        .says("work is left in 2 places");
    // The tests passed only integers to `ir_constant`.
    shell(
        &folder,
        "sh test.sh && python -c 'import lib, numpy; print(lib.add(numpy.ones(2, \"f4\"), 2.5))'",
    )
    .prints("[3.5 3.5]");
}

#[test]
fn tests_that_check_nothing_change_nothing() {
    let folder = ramp();
    let original = folder.read("ramp.py");
    port(&folder, "--write", "true")
        .exits(1)
        .says("nothing was checked: the tests imported no JAX");
    edit(
        &folder,
        "test.sh",
        "assert ramp.ramp(numpy.ones(3)).tolist() == [1, 2, 3]",
        "ramp.ramp.lower(numpy.ones(3))",
    );
    port(&folder, "--write", "sh test.sh")
        .exits(1)
        .says("nothing was checked: the tests compiled no typed call");
    port(&folder, "--write", "echo no compiler; exit 7")
        .exits(1)
        .says("exit status: 7")
        .says("| no compiler");
    assert_eq!(folder.read("ramp.py"), original);
    scratch()
        .xlatool(&["port", ".", "--test", "true"])
        .exits(1)
        .says("holds no Python");
}

#[test]
fn a_port_that_fails_the_tests_is_not_written() {
    let folder = ramp();
    edit(
        &folder,
        "ramp.py",
        "def lower(ctx: mlir.LoweringRuleContext, x: Any)",
        "def lower(ctx: Any, x: Any, *, axes: Any)",
    );
    edit(&folder, "ramp.py", "lambda x: x", "lambda x, axes: x");
    edit(
        &folder,
        "ramp.py",
        "jax.jit(ramp_p.bind)",
        "jax.jit(lambda x: ramp_p.bind(x, axes=[0]))",
    );
    let original = folder.read("ramp.py");
    port(&folder, "--write", "sh test.sh")
        .exits(1)
        .says("though they pass before it")
        .says("ramp.py:27: the parameter `axes` is a list");
    assert_eq!(folder.read("ramp.py"), original);
}

#[test]
fn a_kernel_with_no_source_and_a_tangent_of_none_are_named() {
    let folder = ramp();
    let rule = "
def jvp(primals, tangents):
    return ramp(*primals), (None,)
jax.interpreters.ad.primitive_jvps[ramp_p] = jvp
jax.jvp(ramp, [1.0], [1.0])
";
    folder.write("ramp.py", folder.read("ramp.py") + rule);
    let mut command = folder.command(
        common::BINARY,
        &["port", ".", "--exclude", "*.cc", "--test", "sh test.sh"],
    );
    finish(with_tools(&mut command), b"")
        .exits(1)
        .says("ramp.py:12: the source of this kernel was not found")
        .says("ramp.py:29: this JVP rule returns None");
}

#[test]
fn the_tests_cannot_reach_the_original_through_a_link() {
    let folder = ramp();
    folder.write("data/kept", "as it was");
    std::os::unix::fs::symlink(folder.path("data"), folder.path("link")).unwrap();
    port(
        &folder,
        "--diff",
        "echo changed > link/kept; grep changed data/kept; false",
    )
    .exits(1)
    .says("| changed");
    assert_eq!(folder.read("data/kept"), "as it was");
}

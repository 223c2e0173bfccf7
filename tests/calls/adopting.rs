//! Libraries written for JAX 0.4, unchanged on today's.

use crate::*;

fn with_oldlib() -> Scratch {
    let folder = scratch();
    folder.write("oldlib/__init__.py", text("oldlib/__init__.py"));
    compile(&folder, &data("oldlib/kernels.cc"), "oldlib/libkernels.so");
    folder
}

#[test]
fn an_adopted_library_works_under_jit_grad_and_vmap() {
    let folder = with_oldlib();
    run_python(&folder, &["-c", "import oldlib"])
        .exits(1)
        .says("ImportError");
    line(&folder, "adopt py:oldlib -o compat")
        .succeeds()
        .says("1 trampoline");
    run_python(&folder, &[&data("use_oldlib.py")])
        .succeeds()
        .prints("eager [[1.0, 2.0, 3.0], [8.0, 10.0, 12.0]]")
        .prints("jit [[1.0, 2.0, 3.0], [8.0, 10.0, 12.0]]")
        .prints("grad [[2.0, 4.0, 6.0], [16.0, 20.0, 24.0]]")
        .prints("vmap [[-1.0, -2.0, -3.0], [-8.0, -10.0, -12.0]]")
        .prints("api_version = 4")
        .prints("result_layouts = [dense<[0, 1]>");
}

#[test]
fn the_manifest_of_a_library_names_its_capsules() {
    line(&with_oldlib(), "calls py:oldlib --emit-manifest")
        .succeeds()
        .prints("cpu: {python: oldlib, capsule: registrations, symbol: weigh_cpu}");
}

#[test]
fn what_cannot_be_supplied_is_named_with_its_line() {
    let library = r#"import jax
from jax._src.interpreters.xla import _backend_specific_translations
from jax.lib import xla_client
def rule(builder, x):
    return xla_client.ops.Neg(x), jax.core.never_there
_backend_specific_translations["cpu"][jax.core.Primitive("negate")] = rule
"#;
    let folder = scratch();
    folder.write("older.py", library);
    line(&folder, "adopt py:older -o compat")
        .succeeds()
        .says("older.py:4: the rule of `negate` needs an XlaBuilder")
        .says("has no jax.core.never_there");
}

#[test]
fn a_library_that_does_not_import_leaves_nothing() {
    let folder = scratch();
    folder.write("broken.py", "\nimport its_dependency\n");
    line(&folder, "adopt py:broken -o compat")
        .exits(1)
        .says("broken.py:2")
        .says("its_dependency");
    folder.write("crashing.py", "import os\nos.abort()\n");
    line(&folder, "adopt py:crashing -o compat")
        .exits(4)
        .says("crashing.py\", line 2");
    assert!(!folder.path("compat").exists());
    line(&folder, "adopt py:broken -o my-compat")
        .exits(2)
        .says("my-compat");
}

#[test]
fn late_kernels_wide_constants_and_odd_objects() {
    let library = r#"import ctypes, jax
from jax.interpreters import mlir
from jax.lib import xla_client
class Cvar:
    def __getattribute__(self, name): raise NameError(name)
cvar = Cvar()
def rule(ctx, x):
    xla_client.register_custom_call_target("add", jax.ffi.pycapsule(ctypes.CDLL("./libadd.so").add))
    return mlir.custom_call("add", result_types=[x.type], operands=[mlir.ir_constant(2**33), x]).results
p = jax.core.Primitive("add")
p.def_abstract_eval(lambda x: x)
for platform in ("cpu", "xpu"): mlir.register_lowering(p, rule, platform=platform)
add = jax.jit(p.bind)
"#;
    let kernel =
        r#"extern "C" void add(float* out, void** in) { *out = *(long*)in[0] + *(float*)in[1]; }"#;
    let folder = scratch();
    folder.write("late.py", library).write("add.cc", kernel);
    compile(&folder, "add.cc", "libadd.so");
    line(&folder, "adopt py:late -o compat").succeeds();
    let script =
        "import compat, late; print(late.add(1024.0).item(), late.add.lower(0.0).as_text())";
    run_python(&folder, &["-c", script])
        .succeeds()
        .prints("8589935616.0")
        .prints("api_version = 4");
}

#[test]
fn a_manifest_beside_its_extension_has_a_relative_path() {
    let folder = scratch();
    let example = |name| {
        std::fs::read(format!(
            "{}/docs/examples/legacy-library/{name}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap()
    };
    folder
        .write("ops.cc", example("ops.cc"))
        .write("ramp.py", example("ramp.py"))
        .write("build.sh", example("test.sh"));
    finish(
        with_tools(&mut folder.command("sh", &["-c", "head -2 build.sh | sh"])),
        b"",
    )
    .succeeds();
    folder.write("gen/keep", "");
    line(&folder, "calls py:ramp --emit-manifest gen/calls.yaml").succeeds();
    assert!(
        folder
            .read("gen/calls.yaml")
            .contains("{python: ops, path: .., capsule")
    );
}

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

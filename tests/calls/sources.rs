//! The gate on a library's source.

use crate::*;

/// Each as `line rule target`.
#[track_caller]
fn findings(folder: &Scratch, arguments: &str) -> Vec<String> {
    let output = line(
        folder,
        &format!("migrate {arguments} --check --format json"),
    );
    let all = output.json().as_array().unwrap().clone();
    output.exits((!all.is_empty()).into());
    let text = |it: &serde_json::Value, key: &str| it[key].as_str().unwrap().to_owned();
    assert!(all.iter().all(|it| !text(it, "replacement").is_empty()));
    all.iter()
        .map(|it| format!("{} {} {}", it["line"], text(it, "rule"), text(it, "target")))
        .collect()
}

#[track_caller]
fn found_in(name: &str, source: &str) -> Vec<String> {
    findings(scratch().write(name, source), name)
}

const LEGACY: &str = r#"import jax as j
from jax.interpreters import mlir as m
from jaxlib import xla_client
register = xla_client.register_custom_call_target
register("a", None)
j.ffi.register_ffi_target("b", None, api_version=0)
m.custom_call("c", operands=[])
j.ffi.ffi_call("d", (), custom_call_api_version=3)
p = j.core.Primitive("p")
from jax.abstract_arrays import ShapedArray
m.aval_to_ir_type(p)
open("ran", "w")
"#;

#[test]
fn versions_and_targets_are_followed_through_names() {
    let source = r#"import functools, jax
# Each version is somewhere else than in its call.
UNIFIED = 3
NAME = "b"
jax.ffi.ffi_call(NAME, (), custom_call_api_version=UNIFIED)
def register(name, kernel, version=0):
    jax.ffi.register_ffi_target("c", kernel, api_version=version)
def choose(name, kernel):
    version = 1 if name.endswith("_ffi") else 0
    jax.ffi.register_ffi_target("d", kernel, api_version=version)
def hidden(UNIFIED):
    jax.ffi.ffi_call("unknown", (), custom_call_api_version=UNIFIED)
options = {"api_version": 0}
jax.ffi.register_ffi_target("e", None, **options)
call = functools.partial(jax.ffi.ffi_call, custom_call_api_version=2)
typed = functools.partial(jax.ffi.ffi_call, custom_call_api_version=4)
if jax.__version_info__ < (0, 99, 0):
    jax.ffi.register_ffi_target("f", None, api_version=0)
if jax.__version_info__ < (0, 4, 31):
    jax.ffi.register_ffi_target("old", None, api_version=0)
"#;
    assert_eq!(
        found_in("a.py", source),
        [
            "5 legacy-lowering b",
            "7 legacy-registration c",
            "10 legacy-registration d",
            "14 legacy-registration e",
            "15 legacy-lowering jax.ffi.ffi_call",
            "18 legacy-registration f",
        ]
    );
}

#[test]
fn a_source_folder_that_cmake_built_in_is_still_read() {
    let folder = scratch();
    let kernel = "extern \"C\" void k(void* out, const void** in) {}";
    folder
        .write("lib/CMakeLists.txt", "")
        .write("lib/CMakeCache.txt", "")
        .write("lib/k.tpp", kernel)
        .write("build/CMakeCache.txt", "")
        .write("build/copy.cc", kernel);
    assert_eq!(findings(&folder, "."), ["1 legacy-kernel k"]);
}

#[test]
fn python_is_read_through_its_aliases_and_not_run() {
    let folder = scratch();
    folder
        .write("old/__init__.py", "open('ran', 'w')\n")
        .write("old/calls.py", LEGACY);
    let expected = [
        "5 legacy-registration a",
        "6 legacy-registration b",
        "7 legacy-lowering c",
        "8 legacy-lowering d",
        "9 removed-jax-name jax.core.Primitive",
        "10 removed-jax-name jax.abstract_arrays.ShapedArray",
        "11 removed-jax-name jax.interpreters.mlir.aval_to_ir_type",
    ];
    for path in [".", "py:old", "py:old.calls", "old/calls.py"] {
        assert_eq!(findings(&folder, path), expected);
    }
    assert!(!folder.path("ran").exists());
    line(&folder, "migrate py:never_there --check")
        .exits(1)
        .says("has no source for");
}

#[test]
fn comments_strings_typed_calls_and_fallbacks_are_not_reported() {
    let python = r#"import jax
from jax import core
from jaxlib import xla_client
# jax.core.Primitive
"""jax.lib.xla_client.register_custom_call_target("a", None)"""
jax.ffi.register_ffi_target("a", None)
xla_client.register_custom_call_target("a", None, "cpu", api_version=1)
jax.ffi.ffi_call("a", ())
def own(core, custom_call):
    return core.Primitive, custom_call("a")
try:
    from jax.extend.core import Primitive
except ImportError:
    from jax.core import Primitive
if jax.__version_info__ < (0, 4, 31):
    jax.interpreters.mlir.custom_call("a")
"#;
    assert_eq!(found_in("new.py", python), [""; 0]);
    let cpp = r#"// void a(void* out, const void** in) {}
const char* text = "void b(void* out, const void** in) {}";
#define NOTE /* void c(void* out, const void** in) {} */ 1
#if 0
void d(void* out, const void** in) {}
#endif
void lookup(void* table, void** found) {}
void inner(void* out, const void** in) {}
XLA_FFI_Error* typed(XLA_FFI_CallFrame* frame) { inner(0, 0); return nullptr; }
auto capsule = py::capsule((void*)typed, "xla._CUSTOM_CALL_TARGET");
"#;
    assert_eq!(found_in("new.cc", cpp), [""; 0]);
}

#[test]
fn kernels_and_capsules_in_cuda_and_cython() {
    let cuda = r#"__global__ void Add(float* x) {}
void launch(cudaStream_t stream, void** buffers,
            const char* opaque, std::size_t size, XlaCustomCallStatus* status) {
  Add<<<1, 1, 0, stream>>>(static_cast<float*>(buffers[0]));
}
static constexpr char kName[] = "xla._CUSTOM_CALL_TARGET";
auto capsule = nb::capsule((void*)launch, kName);
"#;
    assert_eq!(
        found_in("k.cu", cuda),
        [
            "2 legacy-kernel launch",
            "7 legacy-capsule xla._CUSTOM_CALL_TARGET"
        ]
    );
    let cython = r#"from cpython.pycapsule cimport PyCapsule_New
from jax.lib import xla_client

# cdef void gone(void* out, void** data) nogil:
cdef register(name, void* fn):
    cdef const char* kind = "xla._CUSTOM_CALL_TARGET"
    xla_client.register_custom_call_target(name, PyCapsule_New(fn, kind, NULL))

cdef void copy(void* out, void** data) nogil:
    cdef int n = (<int*>(data[0]))[0]

register(b"copy", <void*>copy)
"#;
    let expected = [
        "2 removed-jax-name jax.lib.xla_client",
        "7 legacy-registration jax.lib.xla_client.register_custom_call_target",
        "7 legacy-capsule xla._CUSTOM_CALL_TARGET",
        "9 legacy-kernel copy",
    ];
    assert_eq!(found_in("k.pyx", cython), expected);
}

#[test]
fn a_hook_that_gets_one_file_knows_its_handler_in_another() {
    let folder = scratch();
    let binding = "auto c = py::capsule((void*)k, \"xla._CUSTOM_CALL_TARGET\");";
    folder
        .write("pyproject.toml", "")
        .write("lib/k.cc", "void k(void* out, const void** in) {}")
        .write("python/ext.cc", binding);
    assert_eq!(
        findings(&folder, "lib/k.cc pyproject.toml --ignore-unknown"),
        ["1 legacy-kernel k"]
    );
    line(&folder, "migrate lib/k.cc --write --ignore-unknown")
        .exits(1)
        .says("lib/k.cc:1: `k`");
    folder.write(
        "python/ext.cc",
        binding.replace("(void*)k", "typed_ffi_handler(k)"),
    );
    assert_eq!(findings(&folder, "lib/k.cc --ignore-unknown"), [""; 0]);
}

#[test]
fn every_format_baselines_and_exclusions() {
    let folder = scratch();
    folder
        .write("a.py", "import jax\njax.tree_map\n")
        .write("venv/pyvenv.cfg", "")
        .write("venv/b.py", LEGACY);
    let advice = "JAX has removed `jax.tree_map`: use jax.tree_util.tree_map";
    line(&folder, "migrate . --check")
        .exits(1)
        .prints(&format!("a.py:2: {advice}"))
        .says("1 place in source");
    line(&folder, "migrate . --check --format github")
        .exits(1)
        .prints("line=2,col=1,title=removed-jax-name::JAX has");
    line(&folder, "calls .").succeeds().prints(advice);
    line(&folder, "migrate . --write")
        .exits(1)
        .says("xlatool port");
    let sarif = line(&folder, "migrate . --check --format sarif")
        .exits(1)
        .json();
    assert_eq!(sarif["runs"][0]["results"][0]["message"]["text"], advice);
    assert_eq!(sarif["runs"][0]["results"][0]["ruleId"], "removed-jax-name");

    folder.write(
        "known.json",
        line(&folder, "migrate . --check --format json").stdout,
    );
    folder
        .write("a.py", "import jax\n\njax.tree_map\njax.tree_map\n")
        .write("b.py", "");
    assert_eq!(
        findings(&folder, ". --baseline known.json"),
        ["4 removed-jax-name jax.tree_map"]
    );
    assert_eq!(findings(&folder, ". --exclude a.py"), [""; 0]);
}

#[test]
fn a_kernel_behind_a_trampoline_may_stay() {
    let folder = scratch();
    folder
        .write(
            "k.cc",
            include_str!("../../docs/examples/stored-modules/kernels.cc"),
        )
        .write(
            "m.mlir",
            include_str!("../../docs/examples/stored-modules/models/triple.mlir"),
        );
    line(&folder, "migrate k.cc --check")
        .exits(1)
        .prints("`scale`");
    line(&folder, "migrate m.mlir --write --trampolines gen").succeeds();
    line(&folder, "migrate . --check").succeeds();
    line(&folder, "migrate k.cc --check").succeeds();
}

#[test]
fn broken_source_is_no_crash() {
    let folder = scratch();
    let sources = [
        LEGACY,
        include_str!("../../testdata/port/bindings/ctypes.cc"),
        include_str!("../../testdata/port/styles/ops.c"),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for index in 0..300 {
        let mut bytes = sources[index % 3].as_bytes().to_vec();
        for _ in 0..random.usize(1..8) {
            let at = random.usize(..bytes.len());
            bytes.splice(
                at..bytes.len().min(at + random.usize(..9)),
                [*random.choice(b"(){}<>#\"\\,*\n\xe9").unwrap()],
            );
        }
        folder.write(
            &format!("{index}.{}", ["py", "cc", "c", "pyx"][index % 4]),
            bytes,
        );
    }
    line(&folder, "migrate . --check")
        .exits(1)
        .says("in source to port");
}

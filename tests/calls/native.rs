//! The way off a trampoline, and typed handlers with stages. The guide's test walks the good path.

use crate::*;

const LEGACY: &str = "targets:
  scale:
    api_version: 3
    cpu: {library: libkernels.so}
    descriptor: {factor: f32, length: s32}
";

fn with_scale() -> Scratch {
    let folder = scratch();
    let module = include_str!("../../docs/examples/stored-modules/models/triple.mlir");
    let kernel = include_str!("../../docs/examples/stored-modules/kernels.cc");
    folder
        .write("m.mlir", module)
        .write("kernels.cc", kernel)
        .write("calls.yaml", LEGACY);
    folder
}

#[test]
fn fields_are_packed_for_the_old_kernel_and_roll_back() {
    let folder = with_scale();
    let original = folder.read("m.mlir");
    compile(&folder, "kernels.cc", "libkernels.so");
    line(&folder, "migrate m.mlir --write --manifest calls.yaml").succeeds();
    folder.write(
        "edited.mlir",
        folder
            .read("m.mlir")
            .replace("factor = 3.0", "factor = 5.0"),
    );
    line(
        &folder,
        "run edited.mlir --load ./libkernels.so --input 1,2,3,4 --expect 5,10,15,20",
    )
    .succeeds();
    line(&folder, "migrate m.mlir --write --to unified").succeeds();
    assert_eq!(folder.read("m.mlir"), original);
}

#[test]
fn fields_must_fit_the_descriptor() {
    let folder = with_scale();
    for (of_type, message) in [("s64", "has 8 bytes"), ("int", "cannot have the type")] {
        folder.write("calls.yaml", LEGACY.replace("s32", of_type));
        line(&folder, "migrate m.mlir --manifest calls.yaml")
            .exits(1)
            .says(message);
    }
}

#[test]
fn a_wrong_new_kernel_changes_no_file() {
    let folder = with_scale();
    let native = "trampolines --manifest calls.yaml --native scale --from m.mlir -o new.cc";
    line(&folder, native).succeeds();
    line(&folder, native).exits(2).says("exists");
    let body =
        "for (int i = 0; i < length; ++i) out0->typed_data()[i] = factor + in0.typed_data()[i];
        return ffi::Error::Success(); //";
    folder.write(
        "new.cc",
        folder.read("new.cc").replace("return ffi::Error(", body),
    );
    compile(&folder, "kernels.cc", "libkernels.so");
    compile(&folder, "new.cc", "libnew.so");
    let new = "api_version: 4
    cpu: {library: libnew.so, symbol: scale_ffi}
    replaces:
      cpu";
    folder.write("calls.yaml", LEGACY.replace("api_version: 3\n    cpu", new));
    let original = folder.read("m.mlir");
    line(
        &folder,
        "migrate m.mlir --write --manifest calls.yaml --verify",
    )
    .exits(1)
    .says("different: with the new kernel");
    assert_eq!(folder.read("m.mlir"), original);
}

#[test]
fn each_call_has_its_own_state_and_every_stage_runs() {
    let folder = scratch();
    compile(&folder, &data("staged.cc"), "libstaged.so");
    folder.write("m.hlo", text("staged.hlo"));
    let run = "run m.hlo --load ./libstaged.so --input 1,2,3,4 --expect 31,51,71,91 --repeat 3";
    line(&folder, run).succeeds();
    line(
        &folder,
        "migrate m.hlo --to unified --verify --load ./libstaged.so",
    )
    .exits(1)
    .says("cannot work");
    folder.write("m.hlo", text("staged.hlo").replace("10.0", "0.0"));
    line(&folder, run).exits(1).says("the factor is zero");
}

#[test]
fn a_handler_takes_the_buffers_of_every_call() {
    let calls = r#"i = s32[4] convert(x)
  a = f32[4] custom-call(x, x), custom_call_target="k"
  b = (f32[4], f32[4]) custom-call(x, i), custom_call_target="k"
  ROOT r = tuple(a, b)"#;
    let folder = scratch();
    folder
        .write("m.hlo", hlo(calls))
        .write("calls.yaml", "targets: {k: {api_version: 1}}");
    line(
        &folder,
        "trampolines --manifest calls.yaml --native k --from m.hlo",
    )
    .succeeds()
    .prints("ffi::Buffer<ffi::F32> in0,\n    ffi::AnyBuffer in1,\n    ffi::RemainingRets out");
}

#[test]
fn generated_calls_keep_wide_scalars_and_every_value_of_a_field() {
    let kernel = r#"#include <cstring>
extern "C" void echo(char* out, void** in, const char* opaque, size_t size, void*) {
  std::memcpy(out, opaque, size);
  std::memcpy(out + size, in[0], 8);
}"#;
    let manifest = "targets: {echo: {api_version: 3, cpu: {library: libecho.so}, descriptor: {seed: u64, zero: f64, ends: 'u64[2]'}}}";
    let script = r#"import jax, numpy, struct
from gen import jax_calls, register
register.register()
for seed, zero, operand in ((2**64 - 1, 0.0, -3), (2**64 - 1, -0.0, numpy.int64(2**40)), (2**63, float("nan"), 7)):
    call = lambda: jax_calls.echo(jax.ShapeDtypeStruct((40,), "uint8"), operand, seed=seed, zero=zero, ends=[seed, seed])
    for result in (call(), jax.jit(call)()):
        assert bytes(numpy.asarray(result)) == struct.pack("QdQQq", seed, zero, seed, seed, operand), (seed, zero)
    open("m.mlir", "w").write(jax.jit(call).lower().as_text())
"#;
    let folder = scratch();
    folder
        .write("echo.cc", kernel)
        .write("calls.yaml", manifest);
    compile(&folder, "echo.cc", "libecho.so");
    line(&folder, "trampolines --manifest calls.yaml -o gen").succeeds();
    make(&folder, "gen");
    run_python(&folder, &["-c", script]).succeeds();
    line(
        &folder,
        "migrate m.mlir --write --to unified --manifest calls.yaml",
    )
    .succeeds();
    assert!(
        folder
            .read("m.mlir")
            .contains(r"\00\00\00\00\00\00\00\80\00\00\00\00\00\00\F8\7F")
    );
}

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

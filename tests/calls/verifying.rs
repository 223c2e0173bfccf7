//! `migrate --verify`.

use crate::*;

fn verify(modules: &[String], flags: &[&str]) -> (Output, bool) {
    let folder = scratch();
    for (index, module) in modules.iter().enumerate() {
        folder.write(&format!("{index}.hlo"), module);
    }
    let mut command = folder.command(
        common::BINARY,
        &[
            &["migrate", ".", "--write", "--verify", "--load", kernels()],
            flags,
        ]
        .concat(),
    );
    (
        finish(command.env("CXXFLAGS", "-O0"), b""),
        folder.read("0.hlo") != modules[0],
    )
}

#[test]
fn a_kernel_that_does_not_run_changes_no_file() {
    let (output, changed) = verify(&[text("versions.hlo"), text("fails_v2.hlo")], &[]);
    output
        .exits(1)
        .says("fail_v2 (cpu): not run: the kernel failed: out of luck");
    assert!(!changed);
}

#[test]
fn kernels_are_checked() {
    let modules = [
        text("versions.hlo"),
        text("token.hlo"),
        running::tuples("nested"),
    ];
    let (output, changed) = verify(&modules, &[]);
    let output = output.succeeds().says("axpy_v3 (cpu): checked on 2 calls");
    assert_eq!(
        (output.stderr.matches("checked").count(), changed),
        (5, true)
    );
    let (output, _) = verify(&modules, &["--to", "unified"]);
    output
        .succeeds()
        .says("affine_v4 (cpu): checked")
        .says("nested (cpu): checked");
}

#[test]
fn a_kernel_that_overruns_with_the_modules_own_operands_is_named() {
    let module = hlo(r#"three = s32[] constant(3)
  count = s32[] add(three, three)
  ROOT r = f32[4] custom-call(count), custom_call_target="fill""#);
    let (output, changed) = verify(&[module], &[]);
    output
        .exits(1)
        .says("fill (cpu): out of bounds: the kernel writes up to 8 bytes past the end of result 0 (f32[4])");
    assert!(!changed);
}

#[test]
fn a_trampoline_that_changes_the_call_is_different() {
    // A wrapper around the compiler breaks the trampoline: the result goes into the first operand.
    let folder = scratch();
    folder.write(
        "m.hlo",
        hlo(r#"ROOT r = f32[4] custom-call(x, x), custom_call_target="add_v1""#),
    );
    folder.write("cxx", "#!/bin/sh\nsed -i 's/\\*next = out;/*next = in[0];/' from_legacy.h && exec c++ \"$@\" -O0\n");
    let mut command = folder.command(
        common::BINARY,
        &[
            "migrate",
            "m.hlo",
            "--to",
            "unified",
            "--verify",
            "--load",
            kernels(),
        ],
    );
    command.env("CXX", format!("sh {}", folder.path("cxx").display()));
    finish(&mut command, b"")
        .exits(1)
        .says("add_v1 (cpu): different: through the trampoline, operand 0 (f32[4]) differs");
}

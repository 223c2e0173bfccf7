//! Every command takes the same route, from the same default device.

use crate::*;

const COMMANDS: [&str; 9] = [
    "run m.hlo",
    "compile m.hlo -o m.exe",
    "memory m.hlo",
    "bench suite.yaml --max-time 0.01",
    "compare m.hlo --rounds 2 --no-profile",
    "bisect m.hlo --over passes --crash",
    "tune m.hlo --budget 0.01",
    "opt m.hlo --passes dce --check-equivalence",
    "reduce m.hlo --crash",
];

#[test]
fn every_command_takes_its_default_from_the_variable_and_explains_the_same_route() {
    let folder = scratch();
    folder.write(
        "m.hlo",
        module("", "x = f32[2] parameter(0)\nROOT y = f32[2] sinh(x)"),
    );
    folder.write("suite.yaml", "benchmarks: [{module: m.hlo}]");
    for line in COMMANDS {
        let on = |device| {
            with_own_cache(
                &folder,
                &format!("{line} --explain"),
                &[("XLATOOL_DEVICE", device)],
            )
        };
        on("pjrt:cpu")
            .says("goes to pjrt:cpu (xla_cpu_pjrt")
            .says("2. write ops that the compiler lacks");
        on("tpu").exits(2).says("XLATOOL_DEVICE");
    }
    let named = with_own_cache(
        &folder,
        "run m.hlo -d cpu --json",
        &[("XLATOOL_DEVICE", "pjrt:cpu")],
    );
    let route = &named.succeeds().json()["route"];
    assert_eq!(
        [&route["device"], &route["compiler"]],
        ["cpu", "jaxlib 0.12.1"]
    );
}

#[test]
fn an_executable_goes_to_the_compiler_that_made_it() {
    let folder = scratch();
    folder.write("m.hlo", module("", DOUBLE));
    for device in ["pjrt:cpu", "jax:cpu@0.6.2"] {
        folder
            .xlatool(&words(&format!("compile m.hlo -d {device} -o m.exe")))
            .succeeds();
        let ran = folder.xlatool(&words("run m.exe -i 1,2 --expect 2,4"));
        ran.succeeds().says(&format!("goes to {device}"));
    }
    folder
        .xlatool(&words("run m.exe -d pjrt:cpu"))
        .exits(1)
        .says("made for");
}

#[test]
fn a_callback_fails_the_run_only_where_it_is_reached() {
    let folder = scratch();
    let program = "import jax, jax.numpy as jnp
def fail(x): raise RuntimeError
@jax.jit
def check(x):
    return jax.pure_callback(fail, x, x)
def f(x):
    jax.lax.cond(x < 0, lambda: jax.debug.print('negative'), lambda: None)
    return 2 * jax.lax.cond(x > 10, check, lambda x: x, x)
lowered = jax.jit(f).lower(1.0)
open('m.mlir', 'w').write(lowered.as_text(debug_info=True))
open('m.pb', 'wb').write(lowered.compiler_ir('hlo').as_serialized_hlo_module_proto())";
    folder.write("make.py", program);
    common::finish(&mut folder.command(&common::python(), &["make.py"]), b"").succeeds();
    folder.xlatool(&words("compile m.mlir -o m.exe")).succeeds();
    for file in [
        "m.mlir",
        "m.pb",
        "m.exe",
        "m.mlir -d pjrt:cpu",
        "m.pb -d jax:cpu@0.4.30",
    ] {
        let run = |flags: &str| folder.xlatool(&words(&format!("run {file} {flags}")));
        run("-i 3 --expect 6").succeeds();
        run("-i 11")
            .exits(1)
            .says("Python callback")
            .says("make.py:5");
        run("--input=-1")
            .exits(1)
            .says("make.py:7")
            .says("--skip-callbacks");
    }
    folder
        .xlatool(&words("run m.mlir --input=-1 --expect=-2 --skip-callbacks"))
        .succeeds();
    folder
        .xlatool(&words("run m.mlir -i 11 --skip-callbacks"))
        .exits(1)
        .says("make.py:5");
}

//! Calls of kernels that jaxlib has dropped, against the results of JAX 0.4.28.

use crate::*;

const RUN: &str = "--input @in.npy --expect @want.npz --rtol 1e-3 --atol 1e-4";

fn with_export(name: &str) -> Scratch {
    let folder = scratch();
    for file in ["in.npy", "want.npz"] {
        copy_in(&folder, &format!("upgrade/{name}.{file}"), file);
    }
    copy_in(&folder, &format!("upgrade/{name}.jaxexport.gz"), "old.gz");
    folder
}

#[track_caller]
fn upgrade(folder: &Scratch, old: &str, new: &str) {
    line(folder, &format!("migrate {old} --upgrade --check")).exits(1);
    line(folder, &format!("migrate {old} --upgrade -o {new}")).succeeds();
    line(folder, &format!("migrate {new} --upgrade --check")).succeeds();
}

#[test]
fn exports_give_the_old_results() {
    for name in ["lapack-float64", "lapack-complex64", "symbolic"] {
        let folder = with_export(name);
        upgrade(&folder, "old.gz", "new.jaxexport");
        line(&folder, &format!("run new.jaxexport {RUN}")).succeeds();
    }
}

#[test]
fn run_upgrades_in_memory() {
    line(
        &with_export("lapack-complex128"),
        &format!("run old.gz {RUN}"),
    )
    .succeeds();
}

#[test]
fn hlo_text_and_protos_give_the_old_results() {
    let folder = with_export("lapack-float32");
    for (format, ending) in [("hlo", "hlo"), ("proto", "pb")] {
        line(
            &folder,
            &format!("parse old.gz --to {format} -o old.{ending}"),
        )
        .succeeds();
        upgrade(&folder, &format!("old.{ending}"), &format!("new.{ending}"));
        line(&folder, &format!("run new.{ending} {RUN}")).succeeds();
    }
}

#[test]
fn cusolver_calls_become_todays() {
    let folder = with_export("cusolver");
    line(&folder, "parse old.gz --to hlo --style short -o old.hlo").succeeds();
    upgrade(&folder, "old.hlo", "new.hlo");
    line(&folder, "verify new.hlo").succeeds();
    let calls = line(&folder, "calls new.hlo");
    calls
        .prints("cusolver_gesvdj_ffi")
        .prints("cusolver_getrf_ffi");
}

#[test]
fn in_text_only_the_calls_change_in_each_module() {
    let module = hlo(r#"m = f32[2,2]{0,1} reshape(x)  // stays
  one = s32[] constant(1)
  ROOT %r = (f32[2,2]{0,1}, s32[]) custom-call(one, one, one, m), custom_call_target="lapack_spotrf""#);
    let folder = scratch();
    folder.write("old.hlo", module.repeat(2));
    upgrade(&folder, "old.hlo", "new.hlo");
    let new = folder.read("new.hlo");
    for part in ["// stays", "lapack_spotrf_ffi", "uplo = 76", "ROOT"] {
        assert_eq!(new.matches(part).count(), 2, "{part} in {new}");
    }
    line(&folder, "verify new.hlo").succeeds();
}

#[test]
fn a_call_unlike_jaxlibs_is_refused() {
    let module = hlo(r#"ROOT r = f32[4] custom-call(x), custom_call_target="lapack_spotrf""#);
    scratch()
        .pipe(&["migrate", "-", "--upgrade"], module)
        .exits(1)
        .says("cannot be upgraded");
}

//! Files that hold modules: exports with their VJPs, and SavedModels.

use crate::*;

fn artifact_version(folder: &Scratch, name: &str) -> String {
    let bytes = std::fs::read(folder.path(name)).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    let (_, rest) = text.split_once("StableHLO_v").unwrap();
    rest.split('\0').next().unwrap().to_owned()
}

#[test]
fn a_vjp_is_migrated_with_its_export() {
    let export = r#"import jax
def call(name, x):
    return jax.ffi.ffi_call(name, jax.typeof(x), custom_call_api_version=2, legacy_backend_config="")(x)
f = jax.custom_vjp(lambda x: call("forward", x))
f.defvjp(lambda x: (call("forward", x), None), lambda _, g: (call("backward", g),))
checks = [jax.export.DisabledSafetyCheck.custom_call(name) for name in ("forward", "backward")]
exported = jax.export.export(jax.jit(f), disabled_checks=checks)(jax.numpy.ones(4))
open("f.jaxexport", "wb").write(exported.serialize(vjp_order=1))"#;
    let load = "import jax
print(jax.export.deserialize(bytearray(open('f.jaxexport', 'rb').read())).vjp().mlir_module())";
    let folder = scratch();
    run_python(&folder, &["-c", export]).succeeds();
    line(&folder, "migrate f.jaxexport --check")
        .exits(1)
        .prints("(vjp): `backward`");
    line(&folder, "migrate f.jaxexport --write").succeeds();
    line(&folder, "migrate f.jaxexport --check").succeeds();
    run_python(&folder, &["-c", load])
        .succeeds()
        .prints("@backward")
        .prints("xlatool.v1.api_version = 2");
}

#[test]
fn an_expired_export_runs_on_todays_jax() {
    let call = "import jax, numpy as np
results = jax.export.deserialize(bytearray(open('new.jaxexport', 'rb').read())).call(np.load('in.npy'))
for index, result in enumerate(results):
    np.testing.assert_allclose(result, np.load('want.npz')[f'out{index}'], rtol=1e-3, atol=1e-4)
print(len(results), 'agree')";
    let folder = scratch();
    for file in ["jaxexport.gz", "in.npy", "want.npz"] {
        copy_in(&folder, &format!("upgrade/symbolic.{file}"), file);
    }
    line(&folder, "migrate jaxexport.gz --upgrade -o new.jaxexport")
        .succeeds()
        .says("had expired");
    run_python(&folder, &["-c", call])
        .succeeds()
        .prints("6 agree");
}

#[test]
fn rolling_back_restores_the_artifacts_version() {
    let folder = scratch();
    copy_in(&folder, "upgrade/lapack-float32.jaxexport.gz", "old.gz");
    line(&folder, "migrate old.gz -o typed.jaxexport").succeeds();
    assert_ne!(artifact_version(&folder, "typed.jaxexport"), "0.9.0");
    line(
        &folder,
        "migrate typed.jaxexport --to status-returning -o back.jaxexport",
    )
    .succeeds();
    assert_eq!(artifact_version(&folder, "back.jaxexport"), "0.9.0");
}

#[test]
fn a_saved_model_is_upgraded_in_its_folder() {
    let folder = scratch();
    copy_in(&folder, "upgrade/saved_model.pb", "model/saved_model.pb");
    let old = std::fs::read(folder.path("model/saved_model.pb")).unwrap();
    line(&folder, "migrate model --check")
        .exits(1)
        .prints("lapack_spotrf");
    line(&folder, "migrate model --upgrade --write").succeeds();
    line(&folder, "migrate model --upgrade --check").succeeds();
    line(&folder, "calls model").prints("lapack_spotrf_ffi");
    let new = std::fs::read(folder.path("model/saved_model.pb")).unwrap();
    assert_eq!(old[old.len() - 500..], new[new.len() - 500..]);
}

//! Where JAX keeps the kernels that its own lowerings call.

use serde_json::json;

use super::python;
use crate::backends::python::Interpreter;
use crate::components;
use crate::customcall::Platform;
use crate::customcall::ffi::abi::Bundle;
use crate::support::error::{Error, Result};
use crate::worker;

const CPU: &[&str] = &["jaxlib.cpu"];
const CUDA: &[&str] = &["jax_cuda13_plugin", "jax_cuda12_plugin"];
const ROCM: &[&str] = &["jax_rocm7_plugin", "jax_rocm60_plugin"];

/// How targets start, the packages that may have them, and their module. The first that fits
/// counts.
const MODULES: [(&str, &[&str], &str); 18] = [
    ("lapack_", CPU, "_lapack"),
    ("tridiagonal_solve_perturbed_ffi", CPU, "_lapack"),
    ("cpu_csr_", CPU, "_sparse"),
    ("cpu_lgamma_ffi", CPU, "_math"),
    ("cpu_digamma_ffi", CPU, "_math"),
    ("cusolver", CUDA, "_solver"),
    ("cusparse", CUDA, "_sparse"),
    ("cuhybrid_", CUDA, "_hybrid"),
    ("cudnn_rnn", CUDA, "_rnn"),
    ("cu_threefry", CUDA, "_prng"),
    ("cu_lu_pivots", CUDA, "_linalg"),
    ("cu_cholesky", CUDA, "_linalg"),
    ("cu_tridiagonal", CUDA, "_linalg"),
    ("hipsolver", ROCM, "_solver"),
    ("hipsparse", ROCM, "_sparse"),
    ("hip_threefry", ROCM, "_prng"),
    ("hip_lu_pivots", ROCM, "_linalg"),
    ("hip_cholesky", ROCM, "_linalg"),
];

/// The Python modules that may register a target. Empty for a target that is not JAX's on this
/// platform.
pub(super) fn modules(target: &str, platform: Platform) -> Vec<String> {
    let listed = MODULES
        .iter()
        .find(|(start, ..)| target.starts_with(start))
        .map(|&(_, packages, module)| (packages, module));
    // JAX adds special functions often, all named alike.
    let special = |(start, packages)| {
        (target.starts_with(start) && target.ends_with("_ffi")).then_some((packages, "_math"))
    };
    let Some((packages, module)) =
        listed.or_else(|| [("cpu_", CPU), ("cu_", CUDA)].into_iter().find_map(special))
    else {
        return Vec::new();
    };
    let fits = (packages == CPU) == (platform == Platform::Cpu);
    packages
        .iter()
        .filter(|_| fits)
        .map(|package| format!("{package}.{module}"))
        .collect()
}

/// Whether the user's JAX is a 0.4, which has the legacy kernels and lacks some of today's.
pub(super) fn has_dropped_ones() -> bool {
    static IS_OLD: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let python = components::Python::describe(&components::python_command(), None);
        let jaxlib = python.ok().and_then(|python| python.jaxlib);
        let version =
            jaxlib.and_then(|folder| std::fs::read_to_string(folder.join("version.py")).ok());
        version.is_some_and(|text| text.contains("\n_version = \"0.4."))
    });
    *IS_OLD
}

/// Takes a kernel from the user's JAX, and says so.
pub(super) fn load(target: &str, modules: &[String], platform: Platform) -> Result<Bundle> {
    let python = Interpreter::any().map_or_else(
        |_| components::python_command(),
        |running| running.executable.clone(),
    );
    let mut why = String::new();
    for module in modules {
        match python::find(&[json!({"module": module, "key": target})], platform) {
            Ok(mut answers) => match answers.pop().unwrap_or(Ok(None)) {
                Ok(Some(function)) => {
                    worker::note(format!(
                        "note: using JAX's own kernels from {module}, in {}",
                        python.display()
                    ));
                    return Ok(function);
                }
                Ok(None) => why = format!("{module} does not have it"),
                Err(failure) if why.is_empty() => why = failure,
                Err(_) => {}
            },
            Err(error) => why = error.message().to_owned(),
        }
    }
    Err(Error::input(format!(
        "`{target}` is one of JAX's own kernels, from {}: {why}",
        modules.join(" or ")
    ))
    .with_help(format!(
        "install the JAX that made the module for {}, or name that JAX's Python in XLATOOL_PYTHON",
        python.display()
    )))
}

//! Where JAX keeps the kernels that its own lowerings call.

use serde_json::json;

use super::python;
use crate::backends::{Compiler, Description};
use crate::components::{self, Jaxlib};
use crate::customcall::ffi::abi::Bundle;
use crate::customcall::{Call, Platform, record, upgrade};
use crate::python::Interpreter;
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
    if (packages == CPU) != (platform == Platform::Cpu) {
        return Vec::new();
    }
    packages
        .iter()
        .map(|package| format!("{package}.{module}"))
        .collect()
}

/// Whether the jaxlib that will serve a call of a dropped kernel is old enough to have it.
pub(super) fn still_has(call: &Call, compiler: &Description) -> bool {
    /// The last release whose `trsm` took a factor.
    const LAST_WITH_FACTOR: [u32; 3] = [0, 5, 2];
    let is_trsm = upgrade::is_trsm_with_factor(call);
    let version = match &compiler.jaxlib_kernels {
        _ if upgrade::is_fft(call) => return false,
        Some(kernels) if !is_trsm => return kernels.contains_key(record::kernel_name(call)),
        _ if compiler.compiler == Compiler::Jaxlib => {
            compiler.title.strip_prefix("jaxlib ").map(str::to_owned)
        }
        _ => Jaxlib::active().map(|jaxlib| jaxlib.version),
    };
    version.is_some_and(|version| match is_trsm {
        true => components::release_numbers(&version)[..] <= LAST_WITH_FACTOR[..],
        false => version.starts_with("0.4."),
    })
}

/// Refuses a kernel of JAX's that the device's own jaxlib lacks.
pub(super) fn check_release(target: &str, compiler: &Description) -> Result<()> {
    let lacks = compiler
        .jaxlib_kernels
        .as_ref()
        .is_some_and(|own| !own.contains_key(target));
    if !lacks || modules(target, Platform::Cpu).is_empty() {
        return Ok(());
    }
    Err(Error::input(format!(
        "`{target}` is one of JAX's own kernels, and {} does not have it",
        compiler.title
    ))
    .with_help("run it on the release that made the module, as in --device jax:cpu@0.12.2"))
}

/// Takes a kernel from the user's JAX, and says so.
pub(super) fn load(target: &str, modules: &[String], platform: Platform) -> Result<Bundle> {
    let python = Interpreter::in_worker().map_or_else(
        |_| crate::python::command(),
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

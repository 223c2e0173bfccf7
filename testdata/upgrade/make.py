"""Writes this folder's exports, with their inputs and results. Run it here, with JAX 0.4.28.

cusolver.hlo.gz is its export after `xlatool parse --to hlo --style short`. saved_model.pb is not written here.
"""

import gzip

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import export
from jax.lax import linalg

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")


def on_cpu(x):
    """Signs and phases are the library's choice, so vectors are compared by their magnitudes."""
    tall, adjoint = x[..., :3], x.conj().swapaxes(-1, -2)
    positive = x @ adjoint + jnp.eye(4, dtype=x.dtype)
    results = [
        linalg.cholesky(positive),
        *linalg.lu(tall),
        *linalg.qr(tall),
        *linalg.svd(tall, full_matrices=False),
        *linalg.svd(tall, full_matrices=True),
        linalg.svd(tall, compute_uv=False),
        *linalg.eigh(x, lower=False, symmetrize_input=False),
        *linalg.eig(x),
        *linalg.schur(x),
        *linalg.hessenberg(x),
        *linalg.tridiagonal(x, lower=False),
        linalg.triangular_solve(x[0], x[1], left_side=True, lower=True, transpose_a=True, conjugate_a=True),
        linalg.triangular_solve(x[0], x[1], unit_diagonal=True),
    ]
    return [jnp.abs(result) for result in results]


def symbolic(x):
    return [*linalg.qr(x), linalg.cholesky(x @ x.swapaxes(-1, -2) + jnp.eye(4, dtype=x.dtype)), *linalg.lu(x)]


def on_gpu(x):
    wide, large = x[..., :3, :], jnp.tile(x[0], (9, 9)) + jnp.diag(jnp.arange(36, dtype=x.dtype))
    long = jnp.tile(x[0], (1, 260)) * jnp.linspace(0, 1, 1040, dtype=x.dtype)
    results = [
        *linalg.lu(x),
        *linalg.lu(wide[0]),
        *linalg.qr(x),
        *linalg.qr(x[0]),
        *linalg.eigh(x, lower=False, symmetrize_input=False),
        linalg.eigh(large, symmetrize_input=False)[1],
        *linalg.svd(wide, full_matrices=False),
        linalg.svd(wide[0], compute_uv=False),
        *linalg.svd(long, full_matrices=False),
        linalg.svd(long.T, compute_uv=False),
        *linalg.tridiagonal(x)[1:3],
        jax.random.uniform(jax.random.PRNGKey(x[0, 0, 0].astype(np.uint32)), (5,), np.float32),
    ]
    return [jnp.abs(result) for result in results]


def write(name, function, dtype, shape=None, platform="cpu"):
    random = np.random.default_rng(0)
    x = random.normal(size=(2, 4, 4)) + (1j * random.normal(size=(2, 4, 4)) if np.dtype(dtype).kind == "c" else 0)
    x = x.astype(dtype)
    spec = jax.ShapeDtypeStruct(export.symbolic_shape(shape) if shape else x.shape, dtype)
    unstable = [f"lapack_{kind}{routine}" for kind in "sdcz" for routine in ("gehrd", "sytrd", "hetrd")]
    unstable += [f"cusolver_{routine}" for routine in ("getrf", "gesvd", "gesvdj", "sytrd")]
    checks = map(
        export.DisabledSafetyCheck.custom_call, [*unstable, "cublas_getrf_batched", "cu_lu_pivots_to_permutation"]
    )
    exported = export.export(jax.jit(function), lowering_platforms=[platform], disabled_checks=list(checks))(spec)
    with open(f"{name}.jaxexport.gz", "wb") as file:
        file.write(gzip.compress(export.serialize(exported), mtime=0))
    np.save(f"{name}.in.npy", x)
    np.savez_compressed(f"{name}.want.npz", **{f"out{i}": y for i, y in enumerate(jax.jit(function)(x))})


class Descriptors:
    """Stands in for jaxlib's GPU extensions, which build descriptors only where there is a card."""

    def __getattr__(self, name):
        def build(*args):
            if name == "threefry2x32_descriptor":
                return np.int64(args[0]).tobytes()
            kind, numbers = "fdFD".index(np.dtype(args[0]).char), [int(number) for number in args[1:]]
            if name in ("build_syevd_descriptor", "build_syevj_descriptor", "build_sytrd_descriptor"):
                numbers[0] = 1 - numbers[0]
            elif name == "build_gesvd_descriptor":
                job = b"SA"[numbers[4]] if numbers[3] else ord("N")
                numbers = [*numbers[:3], 64, job * 257]
            elif name == "build_gesvdj_descriptor":
                numbers.insert(3, 64)
            return 64, np.array([kind, *numbers, 64], np.int32).tobytes()

        return build


def pretend_to_have_a_gpu():
    from jaxlib import gpu_linalg, gpu_prng, gpu_solver

    for module in (gpu_solver, gpu_prng, gpu_linalg):
        for name, rule in vars(module).items():
            if name.startswith("cuda_") and hasattr(rule, "args"):
                arguments = tuple(Descriptors() if argument is None else argument for argument in rule.args)
                rule.__setstate__((rule.func, arguments, rule.keywords, None))


for kind in "fdFD":
    write(f"lapack-{np.dtype(kind).name}", on_cpu, kind)
write("symbolic", symbolic, "f", "b, 4, 4")
pretend_to_have_a_gpu()
write("cusolver", on_gpu, "d", platform="cuda")

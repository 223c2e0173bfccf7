"""Holds each rewrite of `speedup` against the original program, on seeded random programs and inputs.

usage: rewrites.py XLATOOL FIRST_SEED SEEDS [FAMILY...]

Inputs have ties, and indices that are unsorted, repeated and out of range. JAX runs both sides, on its own device.
"""

import re
import subprocess
import sys
import zlib

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jax._src import compiler
from rewrite_programs import FAMILIES, Draw


def with_gradients(function, inputs):
    floats = [at for at, array in enumerate(inputs) if jnp.issubdtype(array.dtype, jnp.floating)]

    def program(*arrays):
        def of_floats(*values):
            given = dict(zip(floats, values, strict=True))
            return function(*(given.get(at, array) for at, array in enumerate(arrays)))

        results, pull_back = jax.vjp(of_floats, *(arrays[at] for at in floats))
        return results, pull_back(jax.tree.map(jnp.cos, results))

    return program


def results_of(text, inputs):
    device = jax.devices()[0]
    executable = device.client.compile_and_load(text, [device], compiler.get_compile_options(1, 1))
    return [np.asarray(result) for result in executable.execute(jax.device_put(list(inputs)))]


def require_close(got, want, is_exact):
    assert (got.shape, got.dtype) == (want.shape, want.dtype), "another type"
    if is_exact or not jnp.issubdtype(want.dtype, jnp.inexact):
        assert got.tobytes() == want.tobytes(), f"{got} is not {want}"
        return
    tolerance = 2e-4 if want.dtype.itemsize > 2 else 3e-2
    got, want = got.astype(complex), want.astype(complex)
    assert np.array_equal(np.isnan(got), np.isnan(want)), "other NaNs"
    error, size = np.linalg.norm(np.nan_to_num(got - want)), np.linalg.norm(np.nan_to_num(want))
    assert error <= tolerance * (size + 0.1), f"off by {error:.2g} of {size:.2g}"


def check(tool, make, seed):
    case = make(Draw(np.random.default_rng([seed, zlib.crc32(make.__name__.encode())])))
    function = with_gradients(case.function, case.inputs) if case.has_gradient else case.function
    text = jax.jit(function, keep_unused=True).lower(*case.inputs).as_text()
    command = [tool, "opt", "-", "--passes", case.passes, "--time-passes"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    changed = bool(re.search(r"^[a-z-]+ +1 +1 ", done.stderr, re.MULTILINE))
    assert case.changes in (None, changed), f"{case.passes} made {'a' if changed else 'no'} change"
    assert not case.removes or case.removes not in done.stdout, f"{case.removes} is still there"
    if changed:
        pairs = zip(results_of(done.stdout, case.inputs), results_of(text, case.inputs), strict=True)
        for got, want in pairs:
            require_close(got, want, case.is_exact)


def main(tool, first, count, *families):
    jax.config.update("jax_default_matmul_precision", "highest")
    # Otherwise a large constant becomes a parameter, whose values a module does not hold.
    jax.config.update("jax_embedded_constants_max_bytes", 1 << 20)
    failures = 0
    for family in families or FAMILIES:
        for make in FAMILIES[family]:
            for seed in range(int(first), int(first) + int(count) * make.repeats):
                try:
                    check(tool, make, seed)
                except AssertionError as error:
                    print(f"{family}: {make.__name__} with seed {seed}: {str(error)[:600]}", flush=True)
                    failures += 1
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

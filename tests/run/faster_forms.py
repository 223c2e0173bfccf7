"""Holds the forms that the default CPU plugin gets for large reductions and dots against NumPy, bit for bit.

usage: faster_forms.py XLATOOL

The values are small integers, so every order of summation gives the same result.
"""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

random = np.random.default_rng(0)


def integers(*shape):
    return random.integers(-9, 10, shape).astype(np.float32)


def reductions():
    for length in (64, 95, 257, 2100):
        rows = integers(3, 50, length)
        # In the first lane, in a middle fold, and in what is left over.
        for row, column in enumerate((0, length // 2, length - 1)):
            rows[0, row, column], rows[1, row, column], rows[2, row, column] = np.nan, np.inf, -np.inf
        rows[0, 3], rows[0, 4], rows[0, 5] = -np.inf, np.inf, -3
        for ours, theirs in ((jnp.sum, np.sum), (jnp.max, np.max), (jnp.min, np.min)):
            yield partial(ours, axis=-1), [rows], theirs(rows, -1), rf"{length // 32},32\]"
    rows, zero = integers(100, 100), np.float32(0)
    yield lambda x, start: lax.reduce(x, start, lax.max, [1]), [-abs(rows) - 1, zero], np.zeros(100, "f"), r"3,32\]"
    yield lambda x, start: lax.reduce(x, start, lax.add, [1]), [rows, zero], rows.sum(1), r"3,32\]"


def dots():
    x, w = integers(5, 300), integers(400, 300)
    yield lambda x, w: x @ w.T, [x, w], x @ w.T, r"\[400,5\]\S* dot"
    x = integers(64, 300)
    yield lambda x, w: x @ w.T, [x, w], x @ w.T, r"\[64,400\]\S* dot"
    gradient = partial(lax.dot_general, dimension_numbers=(([0, 1], [0, 1]), ([], [])))
    x, y = integers(3, 200, 110), integers(3, 200, 120)
    yield gradient, [x, y], np.einsum("abm,abn->mn", x, y), r"lhs_contracting_dims=\{0}"
    cases = [
        ("mk,nk->mn", (5, 300), (400, 300), ([1], [1]), ([], [])),
        ("akb,ndk->abnd", (2, 300, 3), (20, 21, 300), ([1], [2]), ([], [])),
        ("njhc,nhij->nhci", (2, 130, 3, 7), (2, 3, 131, 130), ([1], [3]), ([0, 2], [0, 1])),
        ("hnmk,ihnk->nhmi", (3, 2, 4, 100), (120, 3, 2, 100), ([3], [3]), ([1, 0], [2, 1])),
    ]
    for formula, left, right, contracted, batch in cases:
        dot = partial(lax.dot_general, dimension_numbers=(contracted, batch), precision=("default", "highest"))
        operands = [integers(*left), integers(*right)]
        yield dot, operands, np.einsum(formula, *operands), "operand_precision={highest,default}"


for function, inputs, expected, form in (*reductions(), *dots()):
    np.savez("inputs.npz", *inputs)
    np.save("expected.npy", expected)
    Path("module.hlo").write_text(jax.jit(function).lower(*inputs).as_text("hlo"))
    run = [sys.argv[1], "run", "module.hlo", "--inputs", "inputs.npz", "--expect", "@expected.npy", "--no-cache"]
    subprocess.run([*run, "--rtol", "0", "--atol", "0"], check=True)
    # A case that gets another form than the one meant would test nothing.
    code = subprocess.check_output([sys.argv[1], "compile", "module.hlo", "--emit", "optimized-hlo"], text=True)
    assert re.search(form, code), code

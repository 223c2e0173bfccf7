"""Holds the ops that xlatool writes with older ones to exact arithmetic and to NumPy.

usage: expansions.py XLATOOL [QUANTIZED_ADD.mlir]
"""

import itertools
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np


def run(module, *inputs, device="cpu"):
    np.savez("given.npz", *inputs)
    command = [sys.argv[1], "run", module, "-d", device, "--no-cache", "--inputs", "given.npz", "--output-dir", "got"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return np.load("got/out0.npy")


def elementwise(op, element, *inputs, device):
    shape = f"{element}[{len(inputs[0])}]"
    names = [f"p{number}" for number in range(len(inputs))]
    lines = [f"{name} = {shape} parameter({number})" for number, name in enumerate(names)]
    lines.append(f"ROOT r = {shape} {op}({', '.join(names)})")
    Path("m.hlo").write_text("ENTRY main {\n" + "\n".join(lines) + "\n}")
    return run("m.hlo", *inputs, device=device)


def check_fma():
    random = np.random.default_rng(0)
    pairs = [(0, 0), (-500, -480), (-1000, 990), (-990, 30), (1020, -1000), (511, 511), (1022, 1)]
    rows = []
    for (left, right), _ in itertools.product(pairs, range(40)):
        a, b = np.ldexp(random.uniform(1, 2, 2), [left, right]).tolist()
        product = Fraction(a) * Fraction(b)
        near = float(min(product, Fraction(sys.float_info.max)))
        for c in (-near, -near * 0.999, near / 2**53, 0.0):
            exact = product + Fraction(c)
            if all(2.3e-308 < abs(each) < 1.7e308 for each in (exact, c or 1)):
                rows.append((a, b, c, float(exact)))
    a, b, c, want = map(np.array, zip(*rows, strict=True))
    np.testing.assert_array_equal(elementwise("fma", "f64", a, b, c, device="pjrt:cpu"), want)


def check_complex_atanh():
    sizes = [0.0, 1e-30, 1e-4, 0.5, 1.0, 1.0001, 3.0, 1e10, 1e30, np.inf]
    parts = [*sizes, *(-size for size in sizes)]
    z = np.array([complex(x, y) for x in parts for y in parts if (abs(x), y) != (1, 0)], np.complex64)
    want = np.arctanh(z.astype(np.complex128))
    for device in ("cpu", "pjrt:cpu"):
        got = elementwise("atanh", "c64", z, device=device)
        np.testing.assert_allclose(got.real, want.real, rtol=1e-5, atol=1e-37)
        np.testing.assert_allclose(got.imag, want.imag, rtol=1e-5, atol=1e-37)


def check_quantized_ties(module):
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.arange(-128, 128, dtype=np.int8)] * 2))
    tenth, fifth = np.float32([0.1, 0.2])
    total = a.astype(np.float32) * tenth + (b.astype(np.float32) - 3) * tenth
    np.testing.assert_array_equal(run(module, a, b), np.rint(np.clip(total / fifth - 2, -128, 127)))


check_fma()
check_complex_atanh()
for quantized in sys.argv[2:]:
    check_quantized_ties(quantized)

"""Runs JAX's elementwise and indexing ops on awkward values, as parameters, as constants and mixed.

A compiler folds and simplifies around constants, so each form takes another way through it.
All must give what JAX gives for parameters.

usage: constants_against_parameters.py XLATOOL DTYPE...
"""

import os
import subprocess
import sys
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)

ANY = {name: getattr(lax, name) for name in ["max", "min", "eq", "ne", "lt", "le", "gt", "ge"]} | {
    "sort": lambda x, y: lax.sort(x),
    "reduce_max": lambda x, y: jnp.max(jnp.stack([x, y]), 0),
    "argmax": lambda x, y: jnp.argmax(jnp.stack([x, y]), 0),
    "select": lambda x, y: lax.select(x < y, x, y),
    "take": lambda x, y: x.reshape(-1, 4)[:, np.array([3, 0, 0])],
    "scatter": lambda x, y: x.at[np.array([1, 99, 3])].max(y[:3]),
    "slices": lambda x, y: lax.dynamic_slice(lax.dynamic_slice(x, [99], [6]), [-4], [3]),
    "update": lambda x, y: lax.dynamic_update_slice(x, y[:3], [99]),
    "pad": lambda x, y: lax.pad(x, y[1], [(-1, 2, 1)]),
    "to_bool": lambda x, y: x.astype(bool),
    "to_s8": lambda x, y: x.astype(jnp.int8),
    "to_u32": lambda x, y: x.astype(jnp.uint32),
    "to_f32": lambda x, y: x.astype(jnp.float32),
}
NUMBERS = {name: getattr(lax, name) for name in ["add", "sub", "mul", "div", "rem"]} | {
    "clamp": lambda x, y: lax.clamp(y, x, y[::-1]),
    "cummin": lambda x, y: lax.cummin(x),
    "neg": lambda x, y: lax.neg(x),
    "sign": lambda x, y: lax.sign(x),
    "shift_back": lambda x, y: (x + y) - y,
    "less_itself": lambda x, y: x - x,
    "times_zero": lambda x, y: x * 0,
    "window": lambda x, y: lax.reduce_window(x, y[1], lax.max, (2,), (1,), [(1, 1)], (2,), (2,)),
}
BITS = {name: getattr(lax, name) for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]}
INTEGERS = {name: getattr(lax, name) for name in ["shift_left", "shift_right_logical", "shift_right_arithmetic"]} | {
    "clz": lambda x, y: lax.clz(x),
    "population_count": lambda x, y: lax.population_count(x),
    "by_four": lambda x, y: lax.div(x, np.array(4, x.dtype)) + lax.rem(x, np.array(4, x.dtype)),
    "by_zero": lambda x, y: lax.div(x, np.array(0, x.dtype)) ^ lax.rem(x, np.array(0, x.dtype)),
}
UNARY = "abs floor ceil round sqrt rsqrt cbrt exp exp2 expm1 log log1p tanh logistic erf is_finite"
UNARY += " sinh cosh asin acos asinh acosh atanh"
FLOATS = {name: getattr(lax, name) for name in ["pow", "atan2", "nextafter"]}
FLOATS |= {name: lambda x, y, name=name: getattr(lax, name)(x) for name in UNARY.split()}
FLOATS |= {
    "log_of_exp": lambda x, y: lax.log(lax.exp(x)),
    "root_of_square": lambda x, y: lax.sqrt(x * x),
    "over_root": lambda x, y: y / lax.sqrt(x),
    "half_power": lambda x, y: x ** np.array(0.5, x.dtype),
    "there_and_back": lambda x, y: x.astype(jnp.int32).astype(x.dtype),
    "reduce_precision": lambda x, y: lax.reduce_precision(x, 5, 2),
}


def values(dtype):
    if dtype == bool:
        return [True, False, True, False]
    if jnp.issubdtype(dtype, jnp.integer):
        limits = jnp.iinfo(dtype)
        return [limits.min, limits.max, 0, 1, 7, limits.bits, limits.max - 1, -1 if limits.min else 2]
    return [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -2.5, 0.75]


def ops(dtype):
    if dtype == bool:
        return ANY | BITS
    return ANY | NUMBERS | (INTEGERS | BITS if jnp.issubdtype(dtype, jnp.integer) else FLOATS)


def wrong_ops(tool, dtype):
    listed = np.array(values(dtype), dtype)
    x, y = np.repeat(listed, len(listed)), np.tile(listed, len(listed))

    def apply(x, y):
        results = {name: op(jnp.asarray(x), jnp.asarray(y)) for name, op in ops(dtype).items()}
        return {
            name: each.astype(jnp.float32) if each.dtype == jnp.bfloat16 else each for name, each in results.items()
        }

    want = jax.jit(apply)(x, y)
    forms = {
        "parameters": lambda a, b: apply(a, b),
        "constants": lambda a, b: apply(x, y),
        "left constant": lambda a, b: apply(x, b),
        "right constant": lambda a, b: apply(a, y),
    }
    np.savez("given.npz", x, y)
    for form, function in forms.items():
        Path("m.mlir").write_text(jax.jit(function, keep_unused=True).lower(x, y).as_text())
        subprocess.run(
            [tool, "run", "m.mlir", "--no-cache", "--inputs", "given.npz", "-o", "got.npz"],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        got = np.load("got.npz")
        for name, wanted in want.items():
            ours, theirs = got[f"result['{name}']"], np.asarray(wanted)
            rtol = 2e-2 if dtype.itemsize == 2 else 1e-5
            same = np.isclose(ours, theirs, rtol, 0, equal_nan=True) if ours.dtype.kind == "f" else ours == theirs
            if not same.all():
                at = np.flatnonzero(~same)[0]
                yield f"{name} of {dtype} {form}, element {at} ({x[at % x.size]}, {y[at % y.size]}): {ours.flat[at]}, not {theirs.flat[at]}"


if __name__ == "__main__":
    wrong = [line for name in sys.argv[2:] for line in wrong_ops(sys.argv[1], jnp.dtype(name))]
    sys.exit("\n".join(wrong) or None)

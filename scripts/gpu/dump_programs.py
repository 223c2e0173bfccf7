"""Runs one program under JAX, and leaves its dump, inputs, results and time in a folder of its name.

usage: dump_programs.py NAME
"""

import os
import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

NAME = sys.argv[1]
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benches"))
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + f" --xla_dump_to={NAME}"

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas
from jax.experimental.pallas import triton
from vit import Vit, vit

Program = tuple[Callable[..., Any], list[np.ndarray]]


def normal(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) / np.float32(np.sqrt(shape[-1])) for shape in shapes]


def mlp() -> Program:
    def layers(x: jax.Array, w1: jax.Array, b1: jax.Array, w2: jax.Array, b2: jax.Array) -> jax.Array:
        return jax.nn.softmax(jax.nn.gelu(x @ w1 + b1) @ w2 + b2)

    return layers, normal((512, 1024), (1024, 2048), (2048,), (2048, 128), (128,))


def convolution() -> Program:
    def layers(x: jax.Array, first: jax.Array, bias: jax.Array, second: jax.Array) -> jax.Array:
        labels = ("NHWC", "HWIO", "NHWC")
        x = jax.nn.relu(jax.lax.conv_general_dilated(x, first, (1, 1), "SAME", dimension_numbers=labels) + bias)
        return jax.lax.conv_general_dilated(x, second, (2, 2), "VALID", dimension_numbers=labels)

    return layers, normal((8, 32, 32, 16), (3, 3, 16, 32), (32,), (3, 3, 32, 32))


def attention() -> Program:
    def attend(*arrays: jax.Array) -> jax.Array:
        query, key, value = (array.astype(jnp.bfloat16) for array in arrays)
        return jax.nn.dot_product_attention(query, key, value, implementation="cudnn").astype(jnp.float32)

    return attend, normal(*[(2, 128, 4, 64)] * 3)


def solve() -> Program:
    def solved(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.asarray(jnp.linalg.solve(a + 4 * jnp.eye(64), b))

    return solved, normal((64, 64), (64, 8))


def scale_and_add(x: Any, y: Any, out: Any) -> None:
    out[...] = x[...] * 2 + y[...]


def pallas_triton() -> Program:
    shape = jax.ShapeDtypeStruct((128, 128), jnp.float32)
    kernel = pallas.pallas_call(scale_and_add, out_shape=shape, compiler_params=triton.CompilerParams())
    return kernel, normal((128, 128), (128, 128))


def pallas_mosaic() -> Program:
    from jax.experimental.pallas import mosaic_gpu

    return mosaic_gpu.kernel(scale_and_add, out_type=jax.ShapeDtypeStruct((128, 128), jnp.float32)), normal(
        (128, 128), (128, 128)
    )


def vit_base() -> Program:
    return vit, Vit("base-32").inputs()


function, inputs = globals()[NAME]()


def program(*arrays: jax.Array) -> jax.Array:
    result: jax.Array = function(*arrays)
    return result


compiled, on_device = jax.jit(program), jax.device_put(inputs)
np.savez(f"{NAME}/results.npz", compiled(*on_device))
np.savez(f"{NAME}/inputs.npz", *inputs)
seconds = timeit.repeat(lambda: compiled(*on_device).block_until_ready(), number=1, repeat=100)
Path(f"{NAME}/median_ms").write_text(str(1e3 * statistics.median(seconds)))

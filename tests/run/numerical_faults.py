"""Writes programs with a numerical fault into the working directory, each with its inputs.

A comment with a program's name marks the line that is to blame.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

random = np.random.default_rng(0)
Program = Callable[..., Any]


def normal(*shape: int, dtype: Any = np.float32, mean: float = 0) -> np.ndarray:
    return np.asarray(random.normal(mean, size=shape).astype(dtype))


def on(*inputs: np.ndarray) -> Callable[[Program], None]:
    def write(program: Program) -> None:
        text = jax.jit(program).lower(*inputs).as_text("hlo", debug_info=True)
        Path(f"{program.__name__}.hlo").write_text(text)
        np.savez(f"{program.__name__}.npz", *inputs)

    return write


def causal(scores: jax.Array) -> jax.Array:
    return jnp.where(jnp.tri(8, dtype=bool), scores, -jnp.inf)  # only_mask


@on(normal(32, 256, dtype=jnp.bfloat16, mean=12), normal(256, 8, dtype=jnp.bfloat16))
def layer_norm(x: jax.Array, w: jax.Array) -> jax.Array:
    # This loses every digit, but the result does not feel it.
    unfelt = 1e-6 * ((x[:, :8] + 4096) - 4096)
    variance = (x * x).mean(-1, keepdims=True) - x.mean(-1, keepdims=True) ** 2  # layer_norm
    y = (x - 12) * lax.rsqrt(jnp.abs(variance) + 0.5)
    return jnp.tanh(y @ w / 64) + unfelt


@jax.jit
def accumulate(total: jax.Array, row: jax.Array) -> jax.Array:
    return total + row  # long_sum


@on(normal(2000, 8, dtype=jnp.bfloat16))
def long_sum(x: jax.Array) -> jax.Array:
    def step(total: jax.Array, row: jax.Array) -> tuple[jax.Array, None]:
        squared = lax.cond(row[0] > 0, lambda: row * row, lambda: row * row / 3)
        return accumulate(total, squared), None

    return jnp.sqrt(lax.scan(step, jnp.zeros(8, x.dtype), x)[0])


@on(normal(8, 64, dtype=np.float16))
def softmax(x: jax.Array) -> jax.Array:
    weights = jnp.exp(x * 5)  # softmax
    return weights / weights.sum(-1, keepdims=True)


@on(normal(8, 64, dtype=np.float16))
def beyond_f32(x: jax.Array) -> jax.Array:
    weights = jnp.exp(x * 60)  # beyond_f32
    return weights / weights.sum(-1, keepdims=True)


@on(normal(4, 64, dtype=np.float16))
def rms_norm(x: jax.Array) -> jax.Array:
    x = x * 200
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True))  # rms_norm


@on(normal(4, 16))
def opposite_infinities(x: jax.Array) -> jax.Array:
    large = jnp.exp(jnp.abs(x) * 400)  # opposite_infinities
    return large @ x.T


@on(normal(8, 16))
def beside_mask(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    scores = causal(jnp.tanh(x @ x.T))
    large = jnp.exp(x[:, :8] * 60)  # beside_mask
    return scores, scores + jnp.tril(large)


@on(normal(8, 16))
def behind_mask(x: jax.Array) -> jax.Array:
    scores = causal(x @ x.T * 10)
    return jnp.exp(scores).sum(-1)  # behind_mask


@on(normal(8, 16))
def only_mask(x: jax.Array) -> jax.Array:
    return jax.nn.log_softmax(causal(x @ x.T))


@on(normal(4, 16))
def backward(x: jax.Array) -> jax.Array:
    def loss(x: jax.Array) -> jax.Array:
        y = jnp.exp(x * 60)  # backward
        return jnp.where(x < 1, y, 0).sum()

    return jax.grad(loss)(x)


@on(normal(4))
def two_loops(x: jax.Array) -> jax.Array:
    large = lax.fori_loop(0, 9, lambda _, c: c * c + 2, x)  # two_loops
    return lax.fori_loop(0, 3, lambda i, d: jnp.tanh(d) + large * (2 - i), x)


@on(normal(6, 6))
def cholesky(a: jax.Array) -> jax.Array:
    factor = jnp.linalg.cholesky(a @ a.T - 3 * jnp.eye(6))  # cholesky
    return jax.scipy.linalg.cho_solve((factor, True), a)


@on(normal(6, 6))
def before_cholesky(a: jax.Array) -> jax.Array:
    scale = jnp.sqrt(a)  # before_cholesky
    return jnp.linalg.cholesky(scale @ scale.T + jnp.eye(6))


@on(normal(6, 6))
def singular(a: jax.Array) -> jax.Array:
    return jnp.linalg.solve(a.at[:, 3].set(0), a[0])  # singular


@on(normal(12, 12))
def ill_conditioned(a: jax.Array) -> jax.Array:
    nearly_singular = a.at[3].set(a[2] + a[3] / 2**17)
    return jnp.linalg.solve(nearly_singular, a[0])  # ill_conditioned


def padding(x: jax.Array) -> jax.Array:
    """NaN at 0 and -inf at 1, for 1 to 4."""
    return jnp.tanh(jnp.tanh(x)) + jnp.log(x - 2)


@on(np.arange(1, 5, dtype=np.float32))
def masked_nan(x: jax.Array) -> jax.Array:
    cause = jnp.sqrt(3.5 - x)  # masked_nan
    return jnp.where(x > 2, padding(x) + cause, 0).sum()


@on(np.arange(1, 5, dtype=np.float32))
def masked_inf(x: jax.Array) -> jax.Array:
    cause = jnp.exp(x * 25)  # masked_inf
    return jnp.where(x > 2, padding(x) + cause, 0).sum()


@on(np.arange(1, 5, dtype=np.float32))
def gathered(x: jax.Array) -> jax.Array:
    cause = jnp.sqrt(3.5 - x)  # gathered
    rows = jnp.stack([padding(x) + cause, x]).T @ jnp.ones((2, 3))
    return rows[jnp.argsort(x)[2:]].sum()


@on(np.array([-1, 1, 1, -1], np.float32))
def sliced_scan(x: jax.Array) -> jax.Array:
    return lax.map(jnp.log, x)[2:]


@on(normal(4, 256))
def small_variance(x: jax.Array) -> jax.Array:
    x = x / 1e4 + 1
    return (x * x).mean(1) - x.mean(1) ** 2  # small_variance


@on(normal(16, 64))
def small_and_sound(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    return x @ x.T / 1e9, (x - x.mean(0)).sum(0)


ROTATION = np.linalg.qr(normal(8, 8, dtype=np.float64))[0]
STIFF = (ROTATION * [1e7, 1, 2, 3, 4, 5, 6, 7] @ ROTATION.T).astype(np.float32)


@on(STIFF + STIFF.T)
def eigenvalues(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jnp.linalg.eigh(a)  # eigenvalues


@on(STIFF)
def singular_values(a: jax.Array) -> jax.Array:
    return jnp.linalg.svd(a, compute_uv=False)  # singular_values


@on(STIFF + STIFF.T)
def eigenvectors(a: jax.Array) -> jax.Array:
    return jnp.linalg.eigh(a, symmetrize_input=False)[1]

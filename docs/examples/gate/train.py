"""Fits a small network. The last batch is shorter than the others, which costs a second compilation."""

import jax
import jax.numpy as jnp
import numpy as np

WIDTH = 64
Params = dict[str, jax.Array]


def loss(params: Params, x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean((jnp.tanh(x @ params["hidden"]) @ params["out"] - y) ** 2)


@jax.jit
def train_step(params: Params, x: jax.Array, y: jax.Array) -> tuple[Params, jax.Array]:
    value, gradients = jax.value_and_grad(loss)(params, x, y)
    return jax.tree.map(lambda p, g: p - 0.05 * g, params, gradients), value


xs = np.random.default_rng(0).standard_normal((1000, 8), np.float32)
params = {"hidden": jax.random.normal(jax.random.key(0), (8, WIDTH)) / 3, "out": jnp.zeros(WIDTH)}
for start in range(0, len(xs), 32):
    batch = xs[start : start + 32]
    params, value = train_step(params, batch, batch[:, 0])
print(f"loss {value:.4f}")

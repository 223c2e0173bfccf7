"""Finds the nearest neighbours of some points, and sorts far more than it needs to."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def nearest(points: jax.Array, queries: jax.Array) -> jax.Array:
    return jnp.argsort(-queries @ points.T)[:, :5]


random = np.random.default_rng(0)
points = random.standard_normal((20_000, 32), np.float32)
for _ in range(3):
    print(nearest(points, random.standard_normal((32, 32), np.float32))[0])

"""For each of 400 queries, finds the five best matches among 20,000 points."""

import time

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def nearest(points: jax.Array, queries: jax.Array) -> jax.Array:
    scores = queries @ points.T
    return jnp.argsort(-scores)[:, :5]


random = np.random.default_rng(0)
points = jax.device_put(random.standard_normal((20_000, 32), np.float32))
queries = random.standard_normal((400, 32), np.float32)

start = time.perf_counter()
found = np.concatenate([nearest(points, queries[i : i + 32]) for i in range(0, 400, 32)])
print(f"the first query matches {found[0]}; took {time.perf_counter() - start:.2f} s")

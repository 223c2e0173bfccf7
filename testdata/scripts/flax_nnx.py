"""Attention in bfloat16, with a model that is updated in place."""

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx


@nnx.jit
def train_step(model, optimizer, x):
    value, gradients = nnx.value_and_grad(lambda model: jnp.mean((model(x) - x) ** 2))(model)
    optimizer.update(model, gradients)
    return value


model = nnx.MultiHeadAttention(2, 16, dtype=jnp.bfloat16, decode=False, rngs=nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)
x = np.random.default_rng(0).standard_normal((4, 8, 16), np.float32)
for _ in range(5):
    value = train_step(model, optimizer, x)
print(f"{value:.2f}")

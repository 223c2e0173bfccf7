"""A recurrent network under `filter_jit`, with donation and a check that is not met."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

optimizer = optax.adam(1e-2)


def loss(cell, xs):
    last, _ = jax.lax.scan(lambda hidden, x: (cell(x, hidden), None), jnp.zeros(8), xs)
    return jnp.sum((last - 0.5) ** 2)


@eqx.filter_jit(donate="all-except-first")
def step(xs, cell, state):
    value, gradients = eqx.filter_value_and_grad(loss)(cell, xs)
    updates, state = optimizer.update(gradients, state)
    return eqx.apply_updates(cell, updates), state, eqx.error_if(value, value > 1e6, "diverged")


cell = eqx.nn.GRUCell(3, 8, key=jax.random.key(0))
state = optimizer.init(eqx.filter(cell, eqx.is_array))
for _ in range(5):
    cell, state, value = step(np.linspace(-1, 1, 30, dtype=np.float32).reshape(10, 3), cell, state)
print(f"{value:.4f}")

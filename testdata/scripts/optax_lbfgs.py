"""L-BFGS with a line search, in float64."""

import jax
import jax.numpy as jnp
import optax

jax.config.update("jax_enable_x64", True)
solver = optax.lbfgs()


def rosenbrock(x):
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@jax.jit
def step(x, state):
    value, gradient = optax.value_and_grad_from_state(rosenbrock)(x, state=state)
    update, state = solver.update(gradient, state, x, value=value, grad=gradient, value_fn=rosenbrock)
    return optax.apply_updates(x, update), state


x = jnp.zeros(6)
state = solver.init(x)
for _ in range(20):
    x, state = step(x, state)
print(f"{rosenbrock(x):.4f}")

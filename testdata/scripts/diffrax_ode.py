"""An adaptive solve, and its gradient."""

import diffrax
import jax
import jax.numpy as jnp


def final(rate):
    term = diffrax.ODETerm(lambda t, y, rate: jnp.stack([rate * y[0] - y[0] * y[1], y[0] * y[1] - y[1]]))
    steps = diffrax.PIDController(rtol=1e-5, atol=1e-6)
    solution = diffrax.diffeqsolve(
        term, diffrax.Tsit5(), 0, 3, 0.1, jnp.array([2.0, 1.0]), rate, stepsize_controller=steps
    )
    return solution.ys[-1, 0]


print(f"{final(jnp.float32(1.5)):.3f} {jax.jit(jax.grad(final))(1.5):.3f}")

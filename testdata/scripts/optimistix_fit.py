"""Levenberg-Marquardt, which calls LAPACK."""

import jax.numpy as jnp
import numpy as np
import optimistix

times = np.linspace(0, 2, 400, dtype=np.float32)


def residual(params, data):
    return params[0] * jnp.exp(-params[1] * times) - data


solver = optimistix.LevenbergMarquardt(1e-6, 1e-6)
solution = optimistix.least_squares(residual, solver, jnp.ones(2), jnp.asarray(3 * np.exp(-0.7 * times)))
print(np.round(solution.value, 3))

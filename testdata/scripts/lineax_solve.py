"""An iterative and a direct solver."""

import jax.numpy as jnp
import lineax
import numpy as np

root = np.random.default_rng(0).standard_normal((20, 20), np.float32)
matrix = lineax.MatrixLinearOperator(jnp.asarray(root @ root.T + 20 * np.eye(20)), lineax.positive_semidefinite_tag)
for solver in (lineax.CG(1e-5, 1e-5), lineax.Cholesky()):
    print(f"{lineax.linear_solve(matrix, jnp.ones(20), solver).value.sum():.4f}")

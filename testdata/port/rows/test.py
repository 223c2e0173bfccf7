"""The library's own tests. With an argument, shapes, types and failures that they never meet."""

import sys

import jax
import numpy as np
import rows

with jax.default_device(jax.devices("cpu")[0]):
    assert rows.weigh(np.ones((2, 3))).tolist() == [[1, 1, 1], [2, 2, 2]]
assert [each.tolist() for each in jax.jit(lambda x: rows.shift(x, 2.0))(np.arange(3))] == [[2, 3, 4], 3]

if sys.argv[1:]:
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        assert jax.grad(lambda x: rows.weigh(x).sum() * 1e300)(np.ones((2, 1))).tolist() == [[1e300], [2e300]]
        try:
            rows.weigh(np.ones((13, 1))).block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            print(error)
    shifted, size = rows.shift(np.zeros((20, 3, 5)), 0.5)
    assert np.all(shifted == 0.5) and size == 300
    try:
        rows.shift(np.zeros(1), -1.0)[0].block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        print(error)
    print("on", jax.default_backend(), jax.jit(lambda x: rows.shift(x, 1.0)).lower(shifted).as_text("hlo"))

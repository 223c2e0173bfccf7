"""Tests of a data-parallel optax step, under pytest."""

import sys

import jax
import numpy as np
import optax
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_num_cpu_devices", 4)


@jax.jit
def step(weights, batch):
    gradient = jax.grad(lambda weights: optax.huber_loss(batch @ weights, batch[:, 0]).mean())(weights)
    return weights - 0.5 * gradient


@pytest.mark.parametrize("rows", [8, 16])
def test_sharding_changes_nothing(rows):
    batch = np.random.default_rng(rows).standard_normal((rows, 3), np.float32)
    split = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))
    weights = np.ones(3, np.float32)
    np.testing.assert_allclose(step(weights, jax.device_put(batch, split)), step(weights, batch), 1e-5)


if __name__ == "__main__":
    sys.exit(pytest.main(["-qq", "-p", "no:cacheprovider", __file__]))

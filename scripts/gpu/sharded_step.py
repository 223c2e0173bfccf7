"""Prints a transformer's training step as StableHLO, with its batch and weights sharded over N devices.

usage: sharded_step.py N
"""

import os
import sys

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

DEVICES = int(sys.argv[1])
BATCH, TOKENS, WIDTH, HEADS, LAYERS = 16, 128, 256, 4, 2
jax.config.update("jax_num_cpu_devices", DEVICES)
jax.config.update("jax_default_matmul_precision", "highest")
Weights = list[list[jax.Array]]


def loss(weights: Weights, x: jax.Array) -> jax.Array:
    for qkv, up, down in weights:
        heads = (jax.nn.standardize(x) @ qkv / 16).reshape(BATCH, TOKENS, 3, HEADS, -1)
        x = x + jax.nn.dot_product_attention(*jnp.moveaxis(heads, 2, 0)).reshape(x.shape)
        x = x + jax.nn.gelu(jax.nn.standardize(x) @ up / 16) @ down / 32
    return jnp.mean(x**2)


def step(weights: Weights, x: jax.Array) -> tuple[jax.Array, Weights]:
    value, gradients = jax.value_and_grad(loss)(weights, x)
    return value, jax.tree.map(lambda weight, gradient: weight - gradient, weights, gradients)


def sharded(*shape: int) -> jax.ShapeDtypeStruct:
    rows = NamedSharding(Mesh(np.array(jax.devices()), ("devices",)), PartitionSpec("devices"))
    return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=rows)


layer = [sharded(WIDTH, 3 * WIDTH), sharded(WIDTH, 4 * WIDTH), sharded(4 * WIDTH, WIDTH)]
print(jax.jit(step).lower([layer] * LAYERS, sharded(BATCH, TOKENS, WIDTH)).as_text(debug_info=True))

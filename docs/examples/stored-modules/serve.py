"""Runs the stored module on stock JAX."""

import importlib
from pathlib import Path

import jax
import numpy as np
from jax.extend.backend import get_compile_options

importlib.import_module("gen.register").register()

device = jax.devices("cpu")[0]
options = get_compile_options(num_replicas=1, num_partitions=1)
executable = device.client.compile_and_load(Path("models/triple.mlir").read_text(), [device], options)
print(executable.execute([jax.device_put(np.arange(1, 5, dtype=np.float32), device)])[0])

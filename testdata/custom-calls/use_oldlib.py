"""Uses `oldlib` through the package `compat`, both in the working folder."""

import importlib
import os
import sys

import jax
import numpy as np

sys.path.insert(0, os.getcwd())
importlib.import_module("compat")
weigh = importlib.import_module("oldlib").weigh

x = np.float32([[1, 2, 3], [4, 5, 6]])
print("on", jax.default_backend())
with jax.disable_jit():
    print("eager", weigh(x).tolist())
print("jit", jax.jit(weigh)(x).tolist())
print("grad", jax.grad(lambda x: (weigh(x) * x).sum())(x).tolist())
print("vmap", jax.vmap(weigh)(np.stack([x, -x]))[1].tolist())
print(jax.jit(weigh).lower(x).as_text())

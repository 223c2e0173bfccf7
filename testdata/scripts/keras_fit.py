"""Keras on JAX: `fit`, `evaluate` and `predict`, with a last batch that is short."""

import os

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.default_rng(0).standard_normal((70, 6), np.float32)
model = keras.Sequential([keras.layers.Dense(16, activation="gelu"), keras.layers.Dropout(0.1), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(x, x[:, :1], epochs=2, verbose=0)
print(f"{model.evaluate(x, x[:, :1], verbose=0):.4f} {model.predict(x[:4], verbose=0).sum():.4f}")

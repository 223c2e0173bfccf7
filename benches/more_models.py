"""A residual convolutional network, `conv-BATCH`, and a training step of ViT tiny, `train-BATCH`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from vit import CHANNELS, CLASSES, IMAGE, Model, Vit, vit

STAGES = (64, 128, 256, 512)


def convolve(x: jax.Array, kernel: jax.Array, stride: int = 1) -> jax.Array:
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def residual_network(image: jax.Array, stem: jax.Array, *rest: jax.Array) -> jax.Array:
    x = jax.nn.relu(convolve(image, stem, 2))
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    for stage in range(len(STAGES)):
        widen, first, second = rest[3 * stage : 3 * stage + 3]
        x = jax.nn.relu(convolve(x, widen, 2 if stage else 1))
        x = jax.nn.relu(x + convolve(jax.nn.relu(convolve(x, first)), second))
    return x.mean((1, 2)) @ rest[-1]


def training_step(image: jax.Array, *weights: jax.Array) -> jax.Array:
    """All weights after one step of gradient descent, in one array."""
    gradients = jax.grad(lambda each: -jax.nn.log_softmax(vit(image, *each))[:, 0].mean())(weights)
    return jnp.concatenate([(old - 0.01 * slope).ravel() for old, slope in zip(weights, gradients, strict=True)])


class Convolutional(Model):
    def function(self) -> Callable[..., jax.Array]:
        return residual_network

    def shapes(self) -> list[tuple[int, ...]]:
        kernels: list[tuple[int, ...]] = [(7, 7, CHANNELS, STAGES[0])]
        for width in STAGES:
            kernels += [(3, 3, kernels[-1][-1], width), (3, 3, width, width), (3, 3, width, width)]
        return [(self.batch, IMAGE, IMAGE, CHANNELS), *kernels, (STAGES[-1], CLASSES)]


class Training(Model):
    def function(self) -> Callable[..., jax.Array]:
        return training_step

    def shapes(self) -> list[tuple[int, ...]]:
        return Vit(f"tiny-{self.batch}").shapes()


def named(name: str) -> Model:
    kinds: dict[str, Callable[[str], Model]] = {"conv": Convolutional, "train": Training}
    return kinds.get(name.split("-")[0], Vit)(name)

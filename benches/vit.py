"""Writes vision transformers as StableHLO and HLO, with a suite for `xlatool bench`.

usage: vit.py FOLDER [MODEL...]    such as: vit.py vits tiny-4 base-32
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

IMAGE, PATCH, CHANNELS, LAYERS, CLASSES = 256, 16, 3, 12, 1000
WIDTHS = {"tiny": 192, "small": 384, "base": 768}
HEAD_WIDTH = 64
ALL = [f"{size}-{batch}" for size in WIDTHS for batch in (4, 16, 32)]


@dataclass(frozen=True)
class Model(ABC):
    """A function of an image and weights. Its name is its size and its batch, such as `tiny-4`."""

    name: str

    @abstractmethod
    def shapes(self) -> list[tuple[int, ...]]: ...

    @abstractmethod
    def function(self) -> Callable[..., jax.Array]: ...

    @property
    def batch(self) -> int:
        return int(self.name.split("-")[1])

    def inputs(self) -> list[npt.NDArray[np.float32]]:
        random = np.random.default_rng(0)
        image, *weights = (random.standard_normal(shape, np.float32) for shape in self.shapes())
        return [image] + [weight / np.float32(np.sqrt(weight.size / weight.shape[-1])) for weight in weights]

    def lowered(self) -> Any:
        return jax.jit(self.function()).lower(*(jax.ShapeDtypeStruct(shape, jnp.float32) for shape in self.shapes()))

    def write(self, folder: Path) -> Path:
        """Writes the `.mlir` and the `.hlo` file, and gives the first."""
        lowered, path = self.lowered(), folder / f"vit-{self.name}.mlir"
        path.write_text(lowered.as_text())
        path.with_suffix(".hlo").write_text(lowered.as_text("hlo"))
        return path


class Vit(Model):
    def function(self) -> Callable[..., jax.Array]:
        return vit

    @property
    def width(self) -> int:
        return WIDTHS[self.name.split("-")[0]]

    def shapes(self) -> list[tuple[int, ...]]:
        """The parameters: the image, the embedding, class token and positions, each layer's weights, the head."""
        width, tokens = self.width, (IMAGE // PATCH) ** 2 + 1
        stem: list[tuple[int, ...]] = [(PATCH, PATCH, CHANNELS, width), (width,), (tokens, width)]
        layer: list[tuple[int, ...]] = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
        return [(self.batch, IMAGE, IMAGE, CHANNELS), *stem, *layer * LAYERS, (width, CLASSES)]


def normalized(x: jax.Array) -> jax.Array:
    centered = x - x.mean(-1, keepdims=True)
    return centered * jax.lax.rsqrt((centered * centered).mean(-1, keepdims=True) + 1e-6)


def attention(x: jax.Array, projection: jax.Array) -> jax.Array:
    query, key, value = (part.reshape(*x.shape[:2], -1, HEAD_WIDTH) for part in jnp.split(x @ projection, 3, -1))
    scores = jnp.einsum("nihc,njhc->nhij", query / HEAD_WIDTH**0.5, key)
    return jnp.einsum("nhij,njhc->nihc", jax.nn.softmax(scores), value).reshape(x.shape)


def vit(image: jax.Array, embedding: jax.Array, token: jax.Array, positions: jax.Array, *rest: jax.Array) -> jax.Array:
    batch, side = image.shape[0], IMAGE // PATCH
    patches = jnp.einsum("nypxqc,pqcw->nyxw", image.reshape(batch, side, PATCH, side, PATCH, CHANNELS), embedding)
    x = jnp.concatenate([jnp.tile(token, (batch, 1, 1)), patches.reshape(batch, side * side, -1)], 1) + positions
    for layer in range(LAYERS):
        projection, mix, widen, narrow = rest[4 * layer : 4 * layer + 4]
        x += attention(normalized(x), projection) @ mix
        x += jax.nn.gelu(normalized(x) @ widen) @ narrow
    return normalized(x[:, 0]) @ rest[-1]


def write_suite(folder: Path, names: Sequence[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    entries = [f"  - {{name: vit-{name}, module: {Vit(name).write(folder).name}}}\n" for name in names]
    (folder / "suite.yaml").write_text("version: 1\nbenchmarks:\n" + "".join(entries))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    write_suite(Path(sys.argv[1]), sys.argv[2:] or ALL)

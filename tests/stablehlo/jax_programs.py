"""Writes JAX programs in the forms that users hand over, each with its inputs and JAX's results.

usage: jax_programs.py FOLDER

Each program gets a folder with `module.mlir`, `module.mlirbc`, `module.export`, `in*.npy` and `out*.npy`.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_num_cpu_devices", 4)


@dataclass(frozen=True)
class Program:
    function: Callable[..., Any]
    shapes: Sequence[tuple[int, ...]]
    symbolic: Sequence[str] = ()
    platforms: Sequence[str] = ("cpu",)
    in_shardings: Any = None


def arithmetic(x: jax.Array, y: jax.Array) -> Any:
    special = (lax.erf(x), jnp.arcsinh(x), lax.lgamma(y * y + 1), jnp.square(x), lax.nextafter(x, y))
    bits = lax.bitcast_convert_type(x, jnp.uint32)
    return special, lax.mulhi(bits, bits), jnp.clip(x, 0, 1), jnp.where(x > y, x, 2), jnp.abs(jnp.fft.rfft(x)), x @ y.T


def control(x: jax.Array, y: jax.Array) -> Any:
    def step(carry: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
        return lax.cond(row[0] > 0, lambda: carry + y[0], lambda: carry * row), carry

    branches = [lambda: x, lambda: y * 2, lambda: jnp.ones_like(x)]
    return lax.scan(step, x[0], x), lax.switch(jnp.argmax(x[0]) % 3, branches), lax.optimization_barrier((x, y))


def indexing(x: jax.Array) -> Any:
    rows = jnp.argsort(x[:, 0])[:2]
    window = lax.dynamic_slice_in_dim(x, rows[0], 2)
    padded = lax.pad(x, 0.0, [(1, 2, 1), (-1, 0, 0)])
    return x.at[rows].add(x[rows]), window, lax.top_k(x, 2), padded[::2, ::-1], jnp.cumsum(x, 0), jnp.tril(x)


def convolution(x: jax.Array, kernel: jax.Array) -> Any:
    def pooled(x: jax.Array) -> jax.Array:
        y = lax.conv_general_dilated(x, kernel, (2, 1), "SAME", rhs_dilation=(1, 2))
        return jnp.sum(lax.reduce_window(y, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "SAME"))

    return jax.value_and_grad(pooled)(x)


def reshaping(x: jax.Array) -> Any:
    count = x.shape[0]
    return jnp.concatenate([x, x]).reshape(-1, 2).T, jnp.arange(count) / count, lax.top_k(x.T, count - 1), x.mean(0)


def random(x: jax.Array) -> Any:
    seed = jnp.argmax(x)
    return jax.random.normal(jax.random.key(seed), x.shape), jax.random.bits(jax.random.key(seed, impl="rbg"), x.shape)


def by_platform(x: jax.Array) -> Any:
    on_cuda: Callable[..., Any] = jax.ffi.ffi_call("cu_threefry2x32_ffi", jax.typeof(x))
    return lax.platform_dependent(x, cpu=jnp.sin, cuda=on_cuda)


def collectives(x: jax.Array) -> Any:
    shifted = lax.ppermute(x, "x", [(0, 1), (1, 0)])
    exchanged = lax.all_to_all(jnp.sort(shifted), "y", 0, 1, tiled=True)
    return lax.psum_scatter(lax.all_gather(exchanged, "x", tiled=True), "y", tiled=True) + lax.psum(x.sum(), "x")


def programs() -> dict[str, Program]:
    mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))
    spec = PartitionSpec("x", "y")
    tiles, columns = NamedSharding(mesh, spec), NamedSharding(mesh, PartitionSpec(None, "y"))

    def product(x: jax.Array) -> Any:
        rounded = lax.with_sharding_constraint(x.astype(jnp.float8_e4m3fn), columns)
        return rounded.astype(x.dtype) @ x

    mapped = jax.shard_map(collectives, mesh=mesh, in_specs=spec, out_specs=spec)
    return {
        "arithmetic": Program(arithmetic, [(3, 4), (3, 4)]),
        "control": Program(control, [(5, 4), (5, 4)]),
        "indexing": Program(indexing, [(5, 4)]),
        "convolution": Program(convolution, [(2, 3, 8, 8), (4, 3, 3, 3)]),
        "symbolic-control": Program(control, [(5, 4), (5, 4)], ["b + 1, n", "b + 1, n"]),
        "symbolic-indexing": Program(indexing, [(5, 4)], ["b + 2, 4"]),
        "symbolic-convolution": Program(
            convolution, [(2, 3, 8, 8), (4, 3, 3, 3)], ["b, 3, 4 * h, 4 * w", "4, 3, 3, 3"]
        ),
        "symbolic-reshaping": Program(reshaping, [(5, 4)], ["b + 1, 4"]),
        "symbolic-random": Program(random, [(6, 4)], ["2 * b, 4"]),
        "platforms": Program(by_platform, [(3,)], ["b"], ("cuda", "cpu")),
        "sharded-product": Program(product, [(8, 8)], in_shardings=tiles),
        "symbolic-collectives": Program(mapped, [(8, 8)], ["8 * b, 8"], in_shardings=tiles),
        "sharded-collectives": Program(mapped, [(8, 8)], in_shardings=tiles),
    }


def write(program: Program, folder: Path) -> None:
    generator = np.random.default_rng(0)
    inputs = [generator.standard_normal(shape, np.float32) for shape in program.shapes]
    options = {"in_shardings": program.in_shardings} if program.in_shardings else {}
    function = jax.jit(program.function, **options)
    arguments = jax.export.symbolic_args_specs(inputs, list(program.symbolic)) if program.symbolic else inputs
    exported = jax.export.export(function, platforms=program.platforms)(*arguments)
    folder.mkdir()
    text = exported.mlir_module() if program.symbolic else function.lower(*inputs).as_text(debug_info=True)
    (folder / "module.mlir").write_text(str(text))
    (folder / "module.mlirbc").write_bytes(exported.mlir_module_serialized)
    (folder / "module.export").write_bytes(exported.serialize())
    for stem, arrays in [("in", inputs), ("out", jax.tree.leaves(function(*inputs)))]:
        for index, array in enumerate(arrays):
            np.save(folder / f"{stem}{index}.npy", array)


if __name__ == "__main__":
    for name, program in programs().items():
        write(program, Path(sys.argv[1]) / name)

"""Writes two programs into the working folder as JAX and XLA do, with their input and results."""

import os
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_dump_to=dump --xla_dump_hlo_as_text --xla_dump_hlo_as_proto"

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_num_cpu_devices", 4)
x = np.arange(16, dtype=np.float32).reshape(4, 4)
mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("rows", "columns"))
tiles = PartitionSpec("rows", "columns")


def table(x):
    return x @ np.arange(20, dtype=np.float32).reshape(4, 5)


def split(x):
    def part(tile):
        return jax.lax.psum(tile, "columns"), tile * 2

    summed, doubled = jax.shard_map(part, mesh=mesh, in_specs=tiles, out_specs=(PartitionSpec("rows"), tiles))(x)
    return doubled + summed[:, :1]


np.save("x.npy", x)
for name, function in {
    "table": jax.jit(table),
    "split": jax.jit(split, in_shardings=NamedSharding(mesh, tiles)),
}.items():
    np.save(f"{name}.npy", function(x))
    Path(f"{name}.mlir").write_text(function.lower(x).as_text())
Path("second.export").write_bytes(jax.export.export(jax.jit(lambda unused, x: table(x)))(0.0, x).serialize())
Path("table.mlirbc").write_bytes(jax.export.export(jax.jit(table))(x).mlir_module_serialized)


def named(p, x, unused):
    jax.debug.print("{}", x.sum())
    return {
        "loss": (x @ p["w"] - p["b"]).sum(),
        "rounded": (x.astype("bfloat16") * x.astype("bfloat16")).astype("float32"),
    }


p, near_one = {"w": x / 8, "b": x[::-1] * 3}, 1 + x / 128
results = jax.jit(named, compiler_options={"xla_allow_excess_precision": False})(p, near_one, x)
np.savez("arguments.npz", **{"unused": x, "x": near_one, "p['w']": p["w"], "p/b": p["b"]})
np.savez("misnamed.npz", first=p["b"], second=p["w"], third=near_one)
np.savez("named.npz", rounded=results["rounded"], loss=results["loss"])
large = np.ones((32, 4, 4), np.float32)
np.save("captures.npy", jax.jit(lambda x: x + large)(x))

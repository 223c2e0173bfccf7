"""Holds sharded programs of 2-bit integers to NumPy's results, since JAX's own are wrong on the CPU.

usage: packed_collectives.py XLATOOL
"""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 4)
MESH = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Auto,) * 2)


def placed(*axes):
    return NamedSharding(MESH, P(*axes))


def program(x):
    def by_hand(block):
        swapped = lax.ppermute(block, "a", [(0, 1), (1, 0)])
        return lax.all_to_all(swapped, "a", 1, 0, tiled=True)

    def turn(_, carried):
        return lax.with_sharding_constraint(jnp.roll(carried, 3, 0), placed("b", "a"))

    exchanged = jax.shard_map(by_hand, mesh=MESH, in_specs=P("a"), out_specs=P(None, "a"))(x)
    return x + x, exchanged, lax.fori_loop(0, 3, turn, x)


def check(tool, dtype, dialect):
    x = np.random.default_rng(0).integers(4, size=(12, 10)).astype(dtype)
    wanted = [(2 * x.astype(int)).astype(dtype), np.roll(x, 6, 0), np.roll(x, 9, 0)]
    lowered = jax.jit(program, in_shardings=placed("b", "a"), out_shardings=placed("b")).lower(x)
    module = Path(f"packed.{dialect}")
    if dialect == "hlo":
        module.write_bytes(lowered.compiler_ir("hlo").as_serialized_hlo_module_proto())
    else:
        module.write_text(lowered.as_text())
    np.save("x.npy", x.view("V1"))
    # What the named compiler leaves in the cache is wrong, and must not serve the default device.
    subprocess.run([tool, "compile", module, "--device", "jax:cpu", "-o", "wrong.exe"], check=True)
    for run in ("compiled", "cached"):
        subprocess.run([tool, "run", module, "--input", "@x.npy", "--output-dir", run], check=True)
        for index, want in enumerate(wanted):
            got = np.load(f"{run}/out{index}.npy").view(dtype)
            assert np.array_equal(got.astype(int), want.astype(int)), (dtype, run, index, got, want)


check(sys.argv[1], jnp.uint2, "mlir")
check(sys.argv[1], jnp.int2, "hlo")

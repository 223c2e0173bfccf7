"""Writes programs for several devices into the working directory, each as StableHLO and as HLO."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("a", "b"))


def manual(body: Callable[..., Any], given: P, gives: Any, **options: Any) -> Callable[..., Any]:
    return jax.shard_map(body, mesh=mesh, in_specs=given, out_specs=gives, check_vma=False, **options)


def collectives(x: jax.Array) -> jax.Array:
    x = lax.psum(x, "b") * x + lax.axis_index("a")
    x = lax.psum_scatter(lax.all_gather(x, "a", axis=1, tiled=True) * 3, "b", scatter_dimension=1, tiled=True)
    return lax.all_to_all(x, "b", 0, 1, tiled=True)


def control_flow(x: jax.Array) -> jax.Array:
    """The trips and the branch differ between the rows of the mesh."""
    row = lax.axis_index("a")
    x = lax.fori_loop(0, row + 2, lambda _, x: lax.psum(x, "b") / 2 + x, x)
    x = lax.cond(row == 0, lambda x: lax.pmax(x, "b"), lambda x: -x, x)
    return lax.ppermute(x, "a", [(0, 1), (1, 0)])


PROGRAMS = {
    "automatic": lambda x: jnp.cumsum(lax.with_sharding_constraint(x @ x.T, NamedSharding(mesh, P("a", "b"))), 0),
    "collectives": manual(collectives, P("b", "a"), P("a", "b")),
    "control_flow": manual(control_flow, P("a", "b"), P(("b", "a"))),
    "partly_manual": manual(lambda x: x - lax.psum(x, "b") * 3, P(None, "b"), P("b"), axis_names={"b"}),
}

for name, function in PROGRAMS.items():
    lowered = jax.jit(function).lower(np.ones((8, 8), np.float32))
    Path(f"{name}.mlir").write_text(lowered.as_text())
    Path(f"{name}.hlo").write_text(lowered.as_text("hlo"))
    lowered.compile()

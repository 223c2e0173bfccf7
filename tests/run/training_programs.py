"""Writes training steps into the current folder: one that scans over its layers, and sharded ones."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 8)
MESH = jax.make_mesh((4, 2), ("data", "model"), (AxisType.Auto,) * 2)


def on(*axes: Any) -> NamedSharding:
    return NamedSharding(MESH, P(*axes))


def array(*shape: Any, sharding: NamedSharding | None = None) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=sharding)


def scanned(state: dict[str, jax.Array], x: jax.Array) -> dict[str, jax.Array]:
    def loss(weights: jax.Array) -> jax.Array:
        layer = jax.checkpoint(lambda h, w: (jax.nn.relu(h @ w), None))
        return jax.lax.scan(layer, x, weights)[0].mean()

    moments = 0.9 * state["moments"] + jax.grad(loss)(state["weights"])
    return {"weights": state["weights"] - moments, "moments": moments}


def two_layers(up: jax.Array, down: jax.Array, x: jax.Array) -> jax.Array:
    hidden = jnp.tanh(x @ up)
    return jnp.square(hidden @ down).sum()  # contracts


def resharded(x: jax.Array) -> jax.Array:
    y = jax.lax.with_sharding_constraint(jnp.sin(x), on("data", None, "model"))  # is gathered
    return jax.lax.with_sharding_constraint(y * 2, on(None, ("model", "data"), None))


def carried(x: jax.Array, w: jax.Array) -> jax.Array:
    def body(carry: Any, _: None) -> Any:
        a = jnp.concatenate([carry[0] @ w, carry[1] @ w])
        b = jnp.sort(a @ a.T, -1) @ a
        return (b[:1024] @ w.T, b[1024:] @ w.T), None

    return sum((each @ w).sum() for each in jax.lax.scan(body, (x @ x.T, x @ w.T), None, 5)[0])


def shifted(queue: jax.Array, places: jax.Array) -> Any:
    def step(queue: jax.Array, at: jax.Array) -> Any:
        return jax.lax.dynamic_update_slice(queue, jax.lax.dynamic_slice(queue, (at + 1,), (4,)), (at,)), queue[at]

    return jax.lax.scan(step, queue, places)


def layered(x: jax.Array) -> jax.Array:
    with jax.named_scope("layer_0"):
        x = jax.nn.relu(x * 2 - 1) + 10
    return x * x


def write(name: str, function: Any, *arguments: Any) -> None:
    Path(name).write_text(function.lower(*arguments).as_text(debug_info=True))


(rows,) = jax.export.symbolic_shape("rows")
state = {name: array(8, 256, 256) for name in ("weights", "moments")}
Path("scanned.export").write_bytes(
    jax.export.export(jax.jit(scanned, donate_argnums=0))(state, array(rows, 256)).serialize()
)
weights = array(64, 512, sharding=on("data", "model")), array(512, 64, sharding=on("model", "data"))
gradients = jax.jit(jax.grad(two_layers, (0, 1)), in_shardings=(*(w.sharding for w in weights), on("data")))
write("sharded.mlir", gradients, *weights, array(4096, 64))
write("resharded.mlir", jax.jit(resharded), array(64, 64, 64, sharding=on("data", None, "model")))
write("carried.mlir", jax.jit(carried), array(1024, 8), array(1024, 8))
write("shifted.mlir", jax.jit(shifted, donate_argnums=0), array(500_000), jnp.zeros(300, int))
write("layered.mlir", jax.jit(layered), array(4))
bounded = array(*jax.export.symbolic_shape("b", constraints=["b <= 3"]))
Path("bounded.export").write_bytes(jax.export.export(jax.jit(layered))(bounded).serialize())

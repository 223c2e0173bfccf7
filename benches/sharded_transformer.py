"""Exports a flax transformer's training step for eight cards: FSDP, tensor parallelism, remat and a scan over layers.

usage: sharded_transformer.py OUT.export [LAYERS WIDTH TOKENS]

The batch is symbolic. The defaults give 6.7B weights. Needs flax and optax, and no GPU.
"""

import sys
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)

LAYERS, WIDTH, TOKENS = map(int, sys.argv[2:] or (32, 4096, 2048))
VOCABULARY, HEAD = 32768, 128
MESH = jax.make_mesh((4, 2), ("fsdp", "tensor"), (AxisType.Auto,) * 2)
OPTIMIZER = optax.adamw(3e-4)


def on(*axes: str | None) -> NamedSharding:
    return NamedSharding(MESH, P(*axes))


def dense(width: int, name: str) -> nn.Dense:
    return nn.Dense(width, use_bias=False, dtype=jnp.bfloat16, name=name)


class Block(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, _: None) -> tuple[jax.Array, None]:
        x = jax.lax.with_sharding_constraint(x, on("fsdp"))
        h = nn.RMSNorm(dtype=jnp.bfloat16)(x)
        q, k, v = (dense(WIDTH, name)(h).reshape(*x.shape[:2], -1, HEAD) for name in "qkv")
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x += dense(WIDTH, "out")(mixed.reshape(x.shape))
        h = nn.gelu(dense(4 * WIDTH, "up")(nn.RMSNorm(dtype=jnp.bfloat16)(x)))
        return x + dense(WIDTH, "down")(h), None


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens: jax.Array) -> Any:
        x = nn.Embed(VOCABULARY, WIDTH, dtype=jnp.bfloat16)(tokens)
        layers = nn.scan(nn.remat(Block), variable_axes={"params": 0}, split_rngs={"params": True}, length=LAYERS)
        x, _ = layers(name="layers")(x, None)
        return dense(VOCABULARY, "head")(nn.RMSNorm(dtype=jnp.bfloat16)(x))


def train_step(params: Any, opt_state: Any, tokens: jax.Array) -> tuple[Any, Any, jax.Array]:
    def loss(params: Any) -> Any:
        logits = jnp.asarray(Transformer().apply(params, tokens[:, :-1]), jnp.float32)
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    value, gradients = jax.value_and_grad(loss)(params)
    updates, opt_state = OPTIMIZER.update(gradients, opt_state, params)
    return optax.apply_updates(params, updates), opt_state, value


def sharding(path: Any, array: jax.ShapeDtypeStruct) -> NamedSharding:
    name = jax.tree_util.keystr(path)
    if "kernel" not in name and "embedding" not in name:
        return on()
    axes = ("tensor", "fsdp") if any(part in name for part in ("out", "down", "embedding")) else ("fsdp", "tensor")
    return on(*[None] * (array.ndim - 2), *axes)


if __name__ == "__main__":
    params = jax.eval_shape(Transformer().init, jax.random.key(0), jax.ShapeDtypeStruct((4, TOKENS), jnp.int32))
    state = params, jax.eval_shape(OPTIMIZER.init, params)
    for kind in (optax.ScaleByAdamState, optax.EmptyState):
        jax.export.register_namedtuple_serialization(kind, serialized_name=kind.__name__)
    placed = jax.tree.map_with_path(sharding, state)
    step = jax.jit(train_step, in_shardings=(*placed, on("fsdp")), out_shardings=(*placed, on()), donate_argnums=(0, 1))
    tokens = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"4 * rows, {TOKENS + 1}"), jnp.int32)
    Path(sys.argv[1]).write_bytes(jax.export.export(step, platforms=["cuda"])(*state, tokens).serialize())

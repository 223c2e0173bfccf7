"""JAX calls what `--to export` and `opt` write.

usage: back_to_jax.py XLATOOL
"""

import os
import subprocess
import sys
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import Exported
from jax.sharding import Mesh, NamedSharding, PartitionSpec

X = np.linspace(-1, 2, 24, dtype=np.float32).reshape(6, 4)


def xlatool(module: str | bytes | bytearray, *words: str) -> bytes:
    given = module.encode() if isinstance(module, str) else module
    return subprocess.check_output([sys.argv[1], words[0], "-", *words[1:]], input=given)


def export(module: str | bytes | bytearray, *words: str) -> Exported:
    xlatool(module, *(words or ["parse"]), "--to", "export", "-o", "out.export")
    return jax.export.deserialize(bytearray(Path("out.export").read_bytes()))


def close(got: object, want: object) -> None:
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


def names_and_types() -> None:
    def pair(weights: jax.Array, n: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jnp.sin(weights), (n > 1).astype(jnp.bfloat16).astype(jnp.int8)

    lowered = jax.jit(pair).lower(X, np.int32(3))
    for text in (lowered.as_text(debug_info=True), str(lowered.compile().as_text())):
        loaded = export(text)
        assert loaded.fun_name == "pair" and '"weights"' in loaded.mlir_module(), loaded.mlir_module()
        close(jax.jit(loaded.call)(X, np.int32(3)), pair(jnp.asarray(X), jnp.int32(3)))


def shardings() -> None:
    rows = NamedSharding(Mesh(np.array(jax.devices()), ("rows",)), PartitionSpec("rows"))
    text = jax.jit(lambda x: jnp.sin(x) - x.sum(), in_shardings=rows, out_shardings=rows).lower(X).as_text()
    for module in (text, xlatool(text, "parse", "--to", "hlo")):
        loaded = export(module)
        result = jax.jit(lambda x, call=loaded.call: call(x) + x)(jax.device_put(X, rows))
        close(result, np.sin(X) - X.sum() + X)
        assert loaded.nr_devices == 2 and result.sharding.is_equivalent_to(rows, 2)


def symbolic_shapes() -> None:
    def stack(x: jax.Array) -> jax.Array:
        return jnp.concatenate([x * 1, jnp.sin(x), x[:1]])

    exported = jax.export.export(jax.jit(stack))(jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4"), np.float32))
    loaded = export(exported.mlir_module())
    assert str(loaded.out_avals[0].shape) == "(2*b + 1, 4)", loaded.out_avals
    close(loaded.call(X), stack(jnp.asarray(X)))
    simpler = export(exported.serialize(vjp_order=1), "opt", "--passes", "simplify")
    assert "multiply" not in simpler.mlir_module()
    close(jax.grad(lambda x: simpler.call(x).sum())(X), jax.grad(lambda x: stack(x).sum())(X))


def passes_reach_the_vjp() -> None:
    exported = jax.export.export(jax.jit(lambda x: jnp.sin(x).sum()))(X)
    changed = export(exported.serialize(vjp_order=1), "opt", "--passes", "exec=sed s/cosine/tanh/g")
    close(jax.grad(changed.call)(X), np.tanh(X))


def types_that_are_kept() -> None:
    def model(key: jax.Array, x: jax.Array) -> list[jax.Array]:
        with jax.named_scope("exact"):
            scoped = jnp.sin(x) * 1.001
        noise = [jax.random.normal(key, (4096,)), jax.random.gumbel(key, (4096,))]
        return [*noise, scoped, jnp.exp(x), jnp.cos(x) + 0.001, jnp.tanh(x)]

    key = jax.random.PRNGKey(0)
    text = jax.jit(model).lower(key, X).as_text(debug_info=True)
    line = f"back_to_jax.py:{model.__code__.co_firstlineno + 2}"
    for passes, flags in [("convert-type", ["--keep-scope", "exact"]), ("inline,convert-type", ["--keep-line", line])]:
        got = export(text, "opt", "--passes", passes, "--keep-op", "exponential", *flags).call(key, X)
        want = model(key, jnp.asarray(X))
        close(got[:4], want[:4])
        assert all(np.abs(ours - theirs).max() > 1e-4 for ours, theirs in zip(got[4:], want[4:], strict=True))


for check in (names_and_types, shardings, symbolic_shapes, passes_reach_the_vjp, types_that_are_kept):
    check()

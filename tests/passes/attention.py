"""Holds each spelling of attention, once rewritten, to be about as close to an f32 run as the original is.

usage: attention.py XLATOOL DEVICE [--flax] [SPELLING...]

On `cpu`, cuDNN's calls are expanded to plain ops. JAX itself stays on the CPU.
"""

import os
import subprocess
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from attention_spellings import SPELLINGS, Inputs, Spelling, add_flax

jax.config.update("jax_platforms", "cpu")


def arguments(name: str, spelling: Spelling) -> list[np.ndarray]:
    random = np.random.default_rng(zlib.crc32(name.encode()))
    batch, heads = 3, 4
    queries, width = int(random.choice(spelling.lengths)), int(random.choice([16, 24, 64]))
    keys = queries + 18 * spelling.has_more_keys
    key_shape = (batch, keys, 2 if spelling.shares_heads else heads, width)
    query_shape = (batch, queries, heads, width)
    shapes = [query_shape, key_shape, key_shape, (heads, queries, keys), query_shape]
    arrays = [random.standard_normal(shape).astype(spelling.dtype).astype(np.float32) for shape in shapes]
    mask = (random.random((batch, queries, keys)) < 0.7) & (random.random((batch, queries, 1)) < 0.8)
    return [*arrays, mask, np.array([0, random.integers(1, keys), keys], np.int32)]


def program(spelling: Spelling, dtype: Any, *arrays: jax.Array) -> list[jax.Array]:
    *floats, output_gradient, mask, lengths = arrays
    given = {name: array.astype(dtype) for name, array in zip(("q", "k", "v", "bias"), floats, strict=True)}

    def attend(trained: dict[str, jax.Array]) -> jax.Array:
        return spelling.function(Inputs(**given | trained, mask=mask, lengths=lengths))

    output, pull_back = jax.vjp(attend, {name: given[name] for name in spelling.trains})
    (gradients,) = pull_back(output_gradient.astype(output.dtype))
    return [each.astype(jnp.float32) for each in (output, *gradients.values())]


def xlatool(*args: object, given: str = "") -> str:
    command = [sys.argv[1], *map(str, args)]
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-1500:]
    return done.stdout


def error(got: Any, want: Any) -> float:
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def check(name: str, device: str, folder: Path) -> str:
    spelling = SPELLINGS[name]
    arrays = arguments(name, spelling)
    lowered = jax.jit(partial(program, spelling, spelling.dtype), keep_unused=True).lower(*arrays)
    rewritten = xlatool("opt", "-", "--passes", "attention", given=lowered.as_text("hlo"))
    if spelling.gives is None:
        assert "fmha" not in rewritten, "it was rewritten"
        return "left alone"
    assert spelling.gives in rewritten, f"the result has no {spelling.gives}"
    assert " dot(" not in rewritten and " exponential(" not in rewritten, "a part of it is left"
    if device == "cpu":
        rewritten = xlatool("opt", "-", "--passes", "expand-attention", given=rewritten)
    np.savez(folder / "in.npz", *arrays)
    xlatool("run", "-", "-d", device, "--inputs", folder / "in.npz", "--output-dir", folder, given=rewritten)
    exact = jax.jit(partial(program, spelling, jnp.float32))(*arrays)
    errors = [
        (error(np.load(folder / f"out{index}.npy"), want), error(original, want))
        for index, (original, want) in enumerate(zip(lowered.compile()(*arrays), exact, strict=True))
    ]
    summary = ", ".join(f"{ours:.2%} for {theirs:.2%}" for ours, theirs in errors)
    rounding = float(jnp.finfo(spelling.dtype).eps) / 4
    assert all(ours <= 2 * theirs + rounding for ours, theirs in errors), summary
    return summary


def passes(device: str, name: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        try:
            print(f"ok    {name}: {check(name, device, Path(folder))}", flush=True)
        except AssertionError as failure:
            print(f"FAIL  {name}: {failure}", flush=True)
            return False
    return True


if __name__ == "__main__":
    if "--flax" in sys.argv:
        sys.argv.remove("--flax")
        add_flax()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 12)) as pool:
        sys.exit(not all(list(pool.map(partial(passes, sys.argv[2]), sys.argv[3:] or SPELLINGS))))

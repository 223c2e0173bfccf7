"""Holds what `--target` makes with no GPU against a real H100 or H200.

usage: memory.py XLATOOL

Needs JAX with its CUDA plugin in this Python. JAX itself stays on the CPU, and gives the expected results.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "benches"))

import jax
import jax.numpy as jnp
import numpy as np
from vit import Vit, vit

jax.config.update("jax_platforms", "cpu")

GPU = ("--device", "cuda:0")
# Processes on the card would take each other's memory, and disturb each other's autotuning.
CARD_IN_USE = threading.Lock()
# The script's own sizes are so small that one cuBLAS workspace would outweigh the model.
LARGER_STEP = """
import contextlib, io, pathlib, sys
sys.argv = sys.argv[1:]
with contextlib.redirect_stdout(io.StringIO()):
    exec(pathlib.Path(sys.argv[0]).read_text())
BATCH, TOKENS, WIDTH = 64, 1024, 1024
layer = [sharded(WIDTH, 3 * WIDTH), sharded(WIDTH, 4 * WIDTH), sharded(4 * WIDTH, WIDTH)]
print(jax.jit(step).lower([layer] * LAYERS, sharded(BATCH, TOKENS, WIDTH)).as_text("hlo"))
"""
HUNGRY = """HloModule hungry
ENTRY main {
  x = f32[262144,64] parameter(0)
  scores = f32[262144,262144] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1},
    metadata={op_name="attention/dot_general" source_file="hungry.py" source_line=7}
  ROOT mixed = f32[262144,64] dot(scores, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}
"""
tool = "xlatool"


def xlatool(*args: object, fails: bool = False, env: dict[str, str] | None = None) -> str:
    """Gives stdout, or stderr when a failure is expected."""
    done = subprocess.run([tool, *map(str, args)], capture_output=True, text=True, timeout=80, check=False, env=env)
    assert (done.returncode != 0) == fails, f"{args[:2]} exited {done.returncode}: {done.stderr[-1500:]}"
    return done.stderr if fails else done.stdout


def on_card(*args: object, fails: bool = False) -> str:
    with CARD_IN_USE:
        return xlatool(*args, *GPU, fails=fails)


def without_card(*args: object) -> str:
    return xlatool(*args, "--target", card(), env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})


@cache
def card() -> str:
    devices = xlatool("devices", "--json")
    names = {"H200": "h200", "H100 PCIe": "h100-pcie", "H100": "h100"}
    found = [name for model, name in names.items() if model in devices]
    assert found, f"there is no H100 or H200: {devices[:500]}"
    return found[0]


def convolutions(x: jax.Array, *filters: jax.Array) -> jax.Array:
    for each in filters:
        x = x + jax.nn.relu(
            jax.lax.conv_general_dilated(x, each, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        )
    return x


def written(name: str, function: Callable[..., Any], *arguments: Any) -> Path:
    path = Path(f"{name}.hlo")
    path.write_text(jax.jit(function).lower(*arguments).as_text("hlo"))
    return path


def runs_right(name: str, function: Callable[..., Any], inputs: list[Any]) -> str:
    without_card("compile", written(name, function, *inputs), "-o", f"{name}.exe")
    np.savez(f"{name}.npz", *inputs)
    np.save(f"{name}.npy", jax.jit(function)(*inputs))
    # The card multiplies in TF32.
    expected = ("--expect", f"@{name}.npy", "--rtol", 2e-2, "--atol", 2e-2)
    on_card("run", f"{name}.exe", "--inputs", f"{name}.npz", *expected, "--repeat", 3)
    return f"made for {card()} with no GPU, it gives the results of JAX on the CPU"


def vit_executable() -> str:
    return runs_right("vit", vit, Vit("tiny-4").inputs())


def convolution_executable() -> str:
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    inputs = [normal((8, 32, 32, 32)), *(normal((3, 3, 32, 32)) / 32 for _ in range(2))]
    return runs_right("convolutions", convolutions, inputs)


def predicted_well(path: Path, *topology: str) -> str:
    with ThreadPoolExecutor() as pool:
        compiled = pool.submit(on_card, "memory", path, "--json")
        predicted = json.loads(without_card("memory", path, *topology, "--json"))
        real = json.loads(compiled.result())
    assert predicted["is_estimate"] and not real["is_estimate"]
    error = predicted["peak_bytes"] / real["peak_bytes"] - 1
    figure = f"{predicted['peak_bytes'] >> 20} MiB predicted, {real['peak_bytes'] >> 20} MiB on {real['device']}: {error:+.1%}"
    largest = [[(each["instruction"], each["shape"]) for each in side["buffers"][:6]] for side in (predicted, real)]
    assert abs(error) <= 0.15, f"{figure}; the largest buffers of each: {largest}"
    return figure


def vit_peak() -> str:
    return predicted_well(Vit("base-32").write(Path()).with_suffix(".hlo"))


def sharded_step_peak() -> str:
    path, script = Path("step.hlo"), ROOT / "scripts/gpu/sharded_step.py"
    path.write_bytes(subprocess.check_output([sys.executable, "-c", LARGER_STEP, script, "8"]))
    # With one card, xlatool compiles for eight machines that have one each.
    return predicted_well(path, "--topology", "8x1")


def convolution_peak() -> str:
    gradients = jax.grad(lambda filters, x: jnp.mean(convolutions(x, *filters) ** 2))
    filters = [jax.ShapeDtypeStruct((3, 3, 64, 64), jnp.float32)] * 6
    return predicted_well(
        written("training", gradients, filters, jax.ShapeDtypeStruct((64, 112, 112, 64), jnp.float32))
    )


def out_of_memory() -> str:
    Path("hungry.hlo").write_text(HUNGRY)
    # The autotuner would run out first, and leave no buffers to show.
    said = on_card("run", "hungry.hlo", "--xla-flag", "xla_gpu_autotune_level=0", fails=True)
    assert all(part in said for part in ("largest", "f32[262144,262144]", "hungry.py:7")), said[-1500:]
    return "the error names the buffer of 256 GiB and its line"


CHECKS = [
    vit_peak,
    sharded_step_peak,
    convolution_peak,
    vit_executable,
    convolution_executable,
    out_of_memory,
]


def passes(check: Callable[[], str]) -> bool:
    start, is_ok = time.perf_counter(), True
    try:
        line = f"ok    {check.__name__}: {check()}"
    except (AssertionError, LookupError, OSError, ValueError, subprocess.SubprocessError) as error:
        line, is_ok = f"FAIL  {check.__name__}: {type(error).__name__}: {error}", False
    print(f"{line} ({time.perf_counter() - start:.0f} s)", flush=True)
    return is_ok


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    tool = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(CHECKS)) as checks:
        os.chdir(scratch)
        verdicts = list(checks.map(passes, CHECKS))
    print(f"{verdicts.count(True)} passed, {verdicts.count(False)} failed")
    sys.exit(0 if all(verdicts) else 1)

"""Times vision transformers in xlatool and in JAX, side by side, and prints a Markdown table.

usage: vit_vs_jax.py XLATOOL DEVICE [MODEL...]    such as: vit_vs_jax.py target/release/xlatool cpu tiny-4

MODEL is one of vit.py or more_models.py. Exits 1 when results differ, or when a target is missed.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from more_models import named
from pairs import seconds
from vit import ALL, Model

MOST_EXECUTION_RATIO = {"cuda": 1.02, "cpu": 1.10}
LEAST_CACHED_SPEEDUP = 2.0
# A shared CPU's speed drifts, and a card's hardly does.
ROUNDS = {"cuda": 3, "cpu": 21}

# The shortest way for JAX from the same two files to a result: nothing is traced. A third argument names its cache.
JAX_FIRST_RESULT = """
import sys, jax, numpy as np
from jax._src import compiler
from jax._src.interpreters import mlir
for folder in sys.argv[3:]:
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
device = jax.devices()[0]
with mlir.make_ir_context():
    module = mlir.ir.Module.parse(open(sys.argv[1]).read())
    options = compiler.get_compile_options(1, 1)
    devices = jax._src.lib.xla_client.DeviceList((device,))
    executable = compiler.compile_or_get_cached(device.client, module, np.array([device]), options, [], devices)
np.asarray(executable.execute([jax.device_put(array) for array in np.load(sys.argv[2]).values()])[0])
"""


def call(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[:3]} failed:\n{done.stdout[-1000:]}{done.stderr[-2000:]}")
    return done.stdout


@dataclass
class Contest:
    """One model, compiled by both, with results that agree."""

    model: Model
    module: Path
    command: list[object]
    compiled: Any
    arguments: list[jax.Array]

    @classmethod
    def prepare(cls, tool: str, device: str, model: Model, folder: Path) -> "Contest":
        module, inputs = model.write(folder), model.inputs()
        np.savez(module.with_suffix(".npz"), *inputs)
        compiled, arguments = model.lowered().compile(), jax.device_put(inputs)
        np.save(module.with_suffix(".npy"), compiled(*arguments))
        command: list[object] = [tool, "run", module, "--device", device, "--inputs", module.with_suffix(".npz")]
        call(*command, "--expect", f"@{module.with_suffix('.npy')}", "--rtol", 1e-2, "--atol", 1e-2)
        return cls(model, module, command, compiled, arguments)

    def execution_ms(self, rounds: int) -> tuple[float, float]:
        """Ours and JAX's: the medians of rounds that take turns."""

        def once() -> float:
            return seconds(lambda: self.compiled(*self.arguments).block_until_ready()) * 1e3

        repeat = min(200, max(5, round(400 / once())))
        warmup = max(1, repeat // 4)
        ours, theirs = [], []
        for _ in range(rounds):
            theirs.append(statistics.median([once() for _ in range(warmup + repeat)][warmup:]))
            report = json.loads(call(*self.command, "--warmup", warmup, "--repeat", repeat, "--json"))
            ours.append(report["timing"]["execute_ms"]["median"])
        return statistics.median(ours), statistics.median(theirs)

    def first_result_s(self, cached: bool) -> tuple[float, float]:
        """Ours and JAX's, both from their caches or both compiling."""
        ours = self.command if cached else [*self.command, "--no-cache"]
        theirs = [sys.executable, "-c", JAX_FIRST_RESULT, self.module, self.command[-1]]
        if cached:
            cache = self.module.with_suffix(".cache")
            theirs.append(cache)
            call(*theirs)
            assert any(cache.iterdir()), "JAX cached nothing"
        return seconds(lambda: call(*ours)), seconds(lambda: call(*theirs))


def compare(tool: str, device: str, names: list[str], folder: Path) -> bool:
    platform = device.split(":")[0]
    os.environ.update(JAX_PLATFORMS=platform, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    # Both get the same autotuned kernels, or the autotuner's luck would outweigh the difference.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_per_fusion_autotune_cache_dir={folder}"
    jax.config.update("jax_platforms", platform)
    print(f"On {jax.devices()[0].device_kind}, with JAX {jax.__version__}\n")
    with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 3)) as pool:
        contests = list(pool.map(lambda name: Contest.prepare(tool, device, named(name), folder), names))
    print("| Model, batch | Execution | JAX | Ratio | Cached | JAX | Speedup | Compiling | JAX | Speedup |")
    print("|---" + "|--:" * 9 + "|")
    holds = True
    for contest in contests:
        ours, theirs = contest.execution_ms(ROUNDS[platform])
        cached, compiling = contest.first_result_s(cached=True), contest.first_result_s(cached=False)
        starts = " | ".join(f"{our:.2f} s | {their:.2f} s | {their / our:.1f}x" for our, their in (cached, compiling))
        name = contest.model.name.replace("-", ", ")
        print(f"| {name} | {ours:.2f} ms | {theirs:.2f} ms | {ours / theirs:.3f} | {starts} |", flush=True)
        holds &= ours / theirs <= MOST_EXECUTION_RATIO[platform]
        holds &= platform == "cpu" or cached[1] / cached[0] >= LEAST_CACHED_SPEEDUP
    return holds


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not compare(sys.argv[1], sys.argv[2], sys.argv[3:] or ALL, Path(scratch)))

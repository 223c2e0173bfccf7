"""Times vision transformers in xlatool and in JAX, side by side, and prints a Markdown table.

usage: vit_vs_jax.py XLATOOL DEVICE [MODEL...]    such as: vit_vs_jax.py target/release/xlatool cpu tiny-4

Exits 1 when results differ, or when a target is missed.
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
from pairs import seconds
from vit import ALL, Vit

MOST_EXECUTION_RATIO = {"cuda": 1.02, "cpu": 1.10}
LEAST_FIRST_RESULT_SPEEDUP = 3.0
ROUNDS = 3

# The shortest way for JAX from the same two files to a result: nothing is traced.
JAX_FIRST_RESULT = """
import sys, jax, numpy as np
from jaxlib import _jax
device = jax.devices()[0]
executable = device.client.compile_and_load(open(sys.argv[1]).read(), [device], _jax.CompileOptions())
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

    model: Vit
    module: Path
    command: list[object]
    compiled: Any
    arguments: list[jax.Array]

    @classmethod
    def prepare(cls, tool: str, device: str, model: Vit, folder: Path) -> "Contest":
        module, inputs = model.write(folder), model.inputs()
        np.savez(module.with_suffix(".npz"), *inputs)
        compiled, arguments = model.lowered().compile(), jax.device_put(inputs)
        np.save(module.with_suffix(".npy"), compiled(*arguments))
        command: list[object] = [tool, "run", module, "--device", device, "--inputs", module.with_suffix(".npz")]
        call(*command, "--expect", f"@{module.with_suffix('.npy')}", "--rtol", 1e-2, "--atol", 1e-2)
        return cls(model, module, command, compiled, arguments)

    def execution_ms(self) -> tuple[float, float]:
        """Ours and JAX's: the medians of rounds that take turns."""

        def once() -> float:
            return seconds(lambda: self.compiled(*self.arguments).block_until_ready()) * 1e3

        repeat = min(200, max(5, round(400 / once())))
        warmup = max(1, repeat // 4)
        ours, theirs = [], []
        for _ in range(ROUNDS):
            theirs.append(statistics.median([once() for _ in range(warmup + repeat)][warmup:]))
            report = json.loads(call(*self.command, "--warmup", warmup, "--repeat", repeat, "--json"))
            ours.append(report["timing"]["execute_ms"]["median"])
        return statistics.median(ours), statistics.median(theirs)

    def first_result_s(self) -> tuple[float, float]:
        theirs = seconds(lambda: call(sys.executable, "-c", JAX_FIRST_RESULT, self.module, self.command[-1]))
        return seconds(lambda: call(*self.command)), theirs


def compare(tool: str, device: str, names: list[str], folder: Path) -> bool:
    platform = device.split(":")[0]
    os.environ.update(JAX_PLATFORMS=platform, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    # Both get the same autotuned kernels, or the autotuner's luck would outweigh the difference.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_per_fusion_autotune_cache_dir={folder}"
    jax.config.update("jax_platforms", platform)
    print(f"On {jax.devices()[0].device_kind}, with JAX {jax.__version__}\n")
    with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 3)) as pool:
        contests = list(pool.map(lambda name: Contest.prepare(tool, device, Vit(name), folder), names))
    print("| ViT, batch | Execution | JAX | Ratio | First result | JAX | Speedup |\n|---|--:|--:|--:|--:|--:|--:|")
    holds = True
    for contest in contests:
        (ours, theirs), (our_start, their_start) = contest.execution_ms(), contest.first_result_s()
        print(
            f"| {contest.model.name.replace('-', ', ')} | {ours:.2f} ms | {theirs:.2f} ms | {ours / theirs:.3f} "
            f"| {our_start:.2f} s | {their_start:.2f} s | {their_start / our_start:.1f}x |",
            flush=True,
        )
        holds &= ours / theirs <= MOST_EXECUTION_RATIO[platform]
        holds &= platform == "cpu" or their_start / our_start >= LEAST_FIRST_RESULT_SPEEDUP
    return holds


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not compare(sys.argv[1], sys.argv[2], sys.argv[3:] or ALL, Path(scratch)))

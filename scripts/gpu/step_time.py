"""Holds the estimates of `inspect --target` against the times that JAX takes on a real H100 or H200.

usage: step_time.py XLATOOL [FOLDER]

FOLDER keeps each module with its time. Given one that has them all, it needs no GPU.
"""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benches"))
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np
from timed_programs import FITTED, UNSEEN

PROGRAMS = FITTED | UNSEEN
REPEATS = 11
WORST_MEDIAN_ERROR = 0.3


def argument(random: np.random.Generator, shape: Any) -> Any:
    if shape.dtype == np.int32:
        return jax.device_put(random.integers(1 << 20, size=shape.shape, dtype=np.int32))
    return jax.device_put((0.03 * random.standard_normal(shape.shape, np.float32)).astype(shape.dtype))


def median_ms(compiled: Any, arguments: Any) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        jax.block_until_ready(compiled(*arguments))
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def measure(name: str, folder: Path, all_compiled: Any, card_in_use: Any) -> None:
    try:
        function, shapes = PROGRAMS[name]()
        lowered = jax.jit(function).lower(*shapes)
        compiled, arguments = lowered.compile(), jax.tree.map(partial(argument, np.random.default_rng(0)), shapes)
        jax.block_until_ready(compiled(*arguments))
    finally:
        all_compiled.wait()
    with card_in_use:
        measured = {"card": jax.devices()[0].device_kind, "ms": median_ms(compiled, arguments)}
    (folder / f"{name}.hlo").write_text(lowered.as_text("hlo"))
    (folder / f"{name}.json").write_text(json.dumps(measured))


def error(folder: Path, name: str) -> float:
    measured = json.loads((folder / f"{name}.json").read_text())
    command = [sys.argv[1], "inspect", str(folder / f"{name}.hlo"), "--json", "--target"]
    command.append(measured["card"].split()[1].lower())
    done = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)
    estimate = float(json.loads(done.stdout)["estimated_ms"])
    off = estimate / float(measured["ms"]) - 1
    print(f"{name:20} {measured['ms']:8.2f} ms, estimated {estimate:8.2f} ms: {off:+.0%}", flush=True)
    return abs(off)


def main(folder: Path) -> None:
    missing = [name for name in PROGRAMS if not (folder / f"{name}.json").exists()]
    context = multiprocessing.get_context("spawn")
    turns = (context.Barrier(max(len(missing), 1)), context.Lock())
    processes = [context.Process(target=measure, args=(name, folder, *turns)) for name in missing]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for title, names in (("fitted", FITTED), ("unseen", UNSEEN)):
            errors = list(pool.map(partial(error, folder), names))
            print(f"{title}: {statistics.median(errors):.0%} in the median, {max(errors):.0%} at worst")
            assert statistics.median(errors) <= WORST_MEDIAN_ERROR


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[2] if sys.argv[2:] else scratch))

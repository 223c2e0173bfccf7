"""Holds `memory --largest` against a real H100 or H200: JAX runs that batch, and runs out of memory at 15% more.

usage: largest.py XLATOOL [EXPORT]

EXPORT has a symbolic dimension `batch`. The default is a transformer's training step. The card must be idle.
"""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benches"))

import jax
import timed_programs

jax.config.update("jax_platforms", "cpu")

RUN = """
import pathlib, sys, jax
step = jax.export.deserialize(bytearray(pathlib.Path(sys.argv[1]).read_bytes()))
shape = lambda aval: [eval(str(size), {"batch": int(sys.argv[2])}) for size in aval.shape]
arguments, _ = step.in_tree.unflatten([jax.numpy.zeros(shape(aval), aval.dtype) for aval in step.in_avals])
compiled = jax.jit(step.call).lower(*arguments).compile()
use = compiled.memory_analysis()
print(use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes - use.alias_size_in_bytes)
for _ in range(2):
    jax.block_until_ready(compiled(*arguments))
"""


def default_export() -> Path:
    batch: Any = jax.export.symbolic_shape("batch")[0]
    function, arguments = timed_programs.transformer(batch, 2048, 768, "xla")
    path = Path("step.export")
    path.write_bytes(jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).serialize())
    return path


def run(export: Path, batch: int, fraction: str) -> subprocess.CompletedProcess[str]:
    variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "true", "XLA_PYTHON_CLIENT_MEM_FRACTION": fraction}
    command = [sys.executable, "-c", RUN, str(export), str(batch)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    print(f"batch {batch}: exit code {done.returncode}, {int(done.stdout or 0) / 2**30:.1f} GiB planned", flush=True)
    return done


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    tool, export = sys.argv[1], Path(sys.argv[2]) if sys.argv[2:] else default_export()
    card = "h200" if "H200" in subprocess.check_output([tool, "devices"], text=True) else "h100"
    command = [tool, "memory", str(export), "--target", card, "--largest", "batch"]
    largest = json.loads(subprocess.check_output([*command, "--json"]))["largest"]
    advised = re.search(r"MEM_FRACTION=([\d.]+)", subprocess.check_output(command, text=True))
    fraction = advised[1] if advised else "0.75"
    fitting = run(export, largest, fraction)
    assert fitting.returncode == 0, fitting.stderr[-1500:]
    larger = run(export, math.ceil(1.15 * largest), fraction)
    assert larger.returncode != 0 and "RESOURCE_EXHAUSTED" in larger.stderr, larger.stderr[-1500:]

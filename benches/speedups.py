"""Captures a script, speeds it up, and has JAX time it alone and under `apply`.

usage: speedups.py XLATOOL BUDGET [PROGRAM...]

A program is a name in library_programs.py (all of them by default), or a file as that script takes one. It runs on
JAX's default device. The two sides take turns, each in fresh processes. Exits 1 when the geometric mean of the gains
misses its target.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SCRIPT = Path(__file__).with_name("library_programs.py")
ROUNDS = 3
LEAST_MEAN_GAIN = 1.5


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))}\n{done.stderr[-1500:]}")
    return done.stdout


def measure(tool: str, budget: str, program: str, folder: Path) -> float:
    script = [sys.executable, SCRIPT, program]
    output_of(tool, "capture", "-o", folder / "capture", "--", *script)
    start = time.monotonic()
    search = [tool, "speedup", folder / "capture", "--module", "measured", "--budget", budget, "-o", folder / "fast"]
    (found,) = json.loads(output_of(*search, "--json"))["functions"]
    took = time.monotonic() - start
    commands = [script, [tool, "apply", folder / "fast", "--", *script]]
    rounds: list[list[Any]] = [[json.loads(output_of(*each)) for each in commands] for _ in range(ROUNDS)]
    before, after = (statistics.median(pair[side]["ms"] for pair in rounds) for side in (0, 1))
    alone, applied = rounds[0]
    changes = [each["rule"] for each in found["rewrites"]] + list(found["compiler_options"])
    print(
        f"{Path(program).stem:24}{before:9.2f} ms{after:9.2f} ms{before / after:7.2f}x (reported {found['speedup']:.2f}x"
        f" in {took:.0f} s), memory {applied['bytes'] / alone['bytes']:.2f}x,"
        f" norm off by {abs(applied['norm'] / alone['norm'] - 1):.0e}: {', '.join(changes) or 'no change'}",
        flush=True,
    )
    return float(before / after)


def main(tool: str, budget: str, *programs: str) -> int:
    gains = []
    for program in programs or output_of(sys.executable, SCRIPT).split():
        with tempfile.TemporaryDirectory() as folder:
            gains.append(measure(tool, budget, program, Path(folder)))
    mean = statistics.geometric_mean(gains)
    print(f"geometric mean {mean:.2f}x; the target is {LEAST_MEAN_GAIN}x")
    return int(mean < LEAST_MEAN_GAIN)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)

"""Counts how often `xlatool compare` sees a difference that is not there, and how often it finds one of 20%.

usage: compare_accuracy.py XLATOOL [--device DEVICE] [--runs N] [--jobs N] [--max-time SECONDS]

Exits with 1 when more than one run in 20 is wrong, either way. It needs a quiet machine. A run takes about 4 s, and on the
CPU one runs at a time for every four cores.
"""

import argparse
import json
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

STEPS, SLOWER_STEPS = 100, 120
# Each step costs the same, and the value settles, so more steps change only the time.
LOOP = """HloModule loop
step {
  state = (s32[], f32[16384]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  x = f32[16384] get-tuple-element(state), index=1
  one = s32[] constant(1)
  next = s32[] add(i, one)
  negated = f32[16384] negate(x)
  y = f32[16384] exponential(negated)
  ROOT result = (s32[], f32[16384]) tuple(next, y)
}
test {
  state = (s32[], f32[16384]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  steps = s32[] constant(STEPS)
  ROOT more = pred[] compare(i, steps), direction=LT
}
ENTRY main {
  x = f32[16384] parameter(0)
  zero = s32[] constant(0)
  start = (s32[], f32[16384]) tuple(zero, x)
  end = (s32[], f32[16384]) while(start), condition=test, body=step
  ROOT y = f32[16384] get-tuple-element(end), index=1
}
"""


def compare(options: argparse.Namespace, old: Path, new: Path) -> Any:
    flags = ["--device", options.device, "--max-time", options.max_time, "--no-profile", "--json"]
    return json.loads(subprocess.check_output([options.xlatool, "compare", old, new, *flags]))


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("xlatool")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--max-time", default="30", help="compare's own, for each run")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    jobs = options.jobs or (max(len(os.sched_getaffinity(0)) // 4, 1) if "cpu" in options.device else 1)
    holds = True
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(jobs) as pool:
        plain, slower = Path(scratch, "plain.hlo"), Path(scratch, "slower.hlo")
        plain.write_text(LOOP.replace("STEPS", str(STEPS)))
        slower.write_text(LOOP.replace("STEPS", str(SLOWER_STEPS)))
        for title, new, verdict in (("itself", plain, "no_difference"), ("20% more work", slower, "slower")):
            start = time.perf_counter()
            reports = list(pool.map(partial(compare, options, plain), [new] * options.runs))
            right = sum(report["verdict"] == verdict for report in reports)
            ratios = [report["ratio"] for report in reports]
            print(
                f"against {title}: {verdict} in {right} of {options.runs} runs; "
                f"ratios {min(ratios):.3f} to {max(ratios):.3f}, median {statistics.median(ratios):.3f}; "
                f"{statistics.median(report['rounds'] for report in reports):.0f} rounds a run; "
                f"{time.perf_counter() - start:.0f} s, {jobs} at a time",
                flush=True,
            )
            holds &= 20 * right >= 19 * options.runs
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())

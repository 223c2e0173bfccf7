"""Prints a Markdown table of each module's peak memory on an H100, and of what finding it costs. Needs Linux, no GPU.

usage: memory_table.py XLATOOL MODULE...

A name that ends in HOSTSxCARDS, as XLA's benchmark modules do, gives the topology. xlatool runs XLA in a child
process, so the child's time and memory count as XLA's, and the parent's as ours. It exits with 1
unless every module gives a peak, and ours stay within the shares below of XLA's.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_SECONDS = 420
POLL_SECONDS = 0.02
MOST_TIME_SHARE, MOST_MEMORY_SHARE = 0.05, 0.15
# Below this much of XLA's time, starting the process is all that ours measures.
LEAST_JUDGED_SECONDS = 5
MIB, GIB = 1 << 20, 1 << 30


@dataclass
class Measured:
    status: int
    output: str
    errors: str
    wall_seconds: float
    own_seconds: float
    xla_seconds: float
    own_bytes: int
    xla_bytes: int


def most_resident(pid: int) -> int:
    found = re.search(r"Vm(?:HWM|RSS):\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def measure(command: list[str]) -> Measured:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, own_bytes = time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        # Until it is reaped, /proc keeps its own time apart from its children's.
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
            own_bytes = max(own_bytes, most_resident(process.pid))
            time.sleep(POLL_SECONDS)
        wall = time.perf_counter() - start
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        user, system, child_user, child_system = (int(each) / os.sysconf("SC_CLK_TCK") for each in ticks)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        times = wall, user + system, child_user + child_system
        return Measured(process.returncode, output.read(), errors.read(), *times, own_bytes, usage.ru_maxrss * 1024)


def row(xlatool: str, module: Path) -> tuple[str, bool]:
    """Also says whether the module meets the target."""
    topology = re.search(r"_(\d+x\d+)$", module.stem)
    command = [
        xlatool,
        "memory",
        str(module),
        "--target=h100",
        "--fill-elided",
        "--no-cache",
        f"--timeout={TIMEOUT_SECONDS}",
        "--json",
    ]
    run = measure(command + ([f"--topology={topology[1]}"] if topology else []))
    # A module that does not fit the card has a report too.
    if not run.output:
        print(f"{module}:\n{run.errors[-2000:]}", file=sys.stderr)
        return f"| `{module.stem}` | exit code {run.status} | {run.wall_seconds:.0f} s | | | | |", False
    cells = [
        f"`{module.stem}`",
        f"{json.loads(run.output)['peak_bytes'] / GIB:.2f} GiB",
        f"{run.wall_seconds:.0f} s",
        f"{run.xla_seconds:.1f} s",
        f"{run.own_seconds / run.xla_seconds:.1%}",
        f"{run.xla_bytes / MIB:.0f} MiB",
        f"{run.own_bytes / run.xla_bytes:.1%}",
    ]
    is_light = (
        run.own_seconds <= MOST_TIME_SHARE * run.xla_seconds and run.own_bytes <= MOST_MEMORY_SHARE * run.xla_bytes
    )
    return f"| {' | '.join(cells)} |", is_light or run.xla_seconds < LEAST_JUDGED_SECONDS


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    print("| Module | Peak on a card | Wall time | XLA's CPU time | Ours adds | XLA's memory | Ours adds |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    missed = []
    for path in sorted(map(Path, sys.argv[2:]), key=lambda path: path.stat().st_size):
        text, is_met = row(sys.argv[1], path)
        print(text, flush=True)
        missed += [] if is_met else [path.stem]
    if missed:
        sys.exit(
            f"missed the target of {MOST_TIME_SHARE:.0%} time and {MOST_MEMORY_SHARE:.0%} memory: {', '.join(missed)}"
        )

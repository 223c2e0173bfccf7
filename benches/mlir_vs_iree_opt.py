"""Times `xlatool verify` on a ViT in StableHLO against `iree-opt`, and converting it in the two builds.

usage: mlir_vs_iree_opt.py XLATOOL IREE_OPT [XLATOOL_WITHOUT_MELIOR]

IREE_OPT is `iree/compiler/_mlir_libs/iree-opt` of the package `iree-base-compiler`: the program itself,
not the Python script of that name that pip puts on the PATH. Exits 1 when a target is missed.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from vit import Vit

Command = Sequence[str | Path]
MOST_TIMES_IREE_OPT = 1.25
MOST_TIMES_MELIOR = 1.5


def seconds(command: Command) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def compare(title: str, commands: dict[str, Command], rounds: int, most: float) -> bool:
    """Takes turns, so that a busy moment slows both."""
    samples = [[seconds(command) for command in commands.values()] for _ in range(rounds + 1)][1:]
    ours, peer = medians = [statistics.median(column) for column in zip(*samples, strict=True)]
    times = ", ".join(f"{name} {1000 * median:.2f} ms" for name, median in zip(commands, medians, strict=True))
    print(f"{title}: {times}; ratio {ours / peer:.2f}, and the target is at most {most}")
    return bool(ours / peer <= most)


def main(xlatool: str, iree_opt: str, without_melior: str | None = None) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = Vit("base-4").write(folder)
        verifiers: dict[str, Command] = {
            "xlatool": [xlatool, "verify", model],
            "iree-opt": [iree_opt, model, "-o", "/dev/null"],
        }
        holds = compare("verify ViT base", verifiers, rounds=50, most=MOST_TIMES_IREE_OPT)
        if without_melior:
            builds: dict[str, Command] = {
                "without melior": [without_melior, "parse", model, "--to", "hlo"],
                "with": [xlatool, "parse", model, "--to", "hlo"],
            }
            holds &= compare("convert ViT base", builds, rounds=50, most=MOST_TIMES_MELIOR)
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)

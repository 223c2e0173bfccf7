"""Times `xlatool verify` on a ViT in StableHLO against `iree-opt`, and start-up with and without the `mlir` feature.

usage: mlir_vs_iree_opt.py XLATOOL IREE_OPT [XLATOOL_WITHOUT_MLIR]

IREE_OPT is `iree/compiler/_mlir_libs/iree-opt` of the package `iree-base-compiler`: the program itself,
not the Python script of that name that pip puts on the PATH.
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
SMALLEST_HLO = "HloModule m\nENTRY e {\n  ROOT x = f32[] parameter(0)\n}\n"


def seconds(command: Command) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def compare(title: str, commands: dict[str, Command], rounds: int) -> None:
    """Takes turns, so that a busy moment slows both."""
    samples = [[seconds(command) for command in commands.values()] for _ in range(rounds + 1)][1:]
    ours, peer = medians = [statistics.median(column) for column in zip(*samples, strict=True)]
    times = ", ".join(f"{name} {1000 * median:.2f} ms" for name, median in zip(commands, medians, strict=True))
    print(f"{title}: {times}; ratio {ours / peer:.2f}")


def main(xlatool: str, iree_opt: str, without_mlir: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = Vit("base-4").write(folder)
        verifiers: dict[str, Command] = {
            "xlatool": [xlatool, "verify", model],
            "iree-opt": [iree_opt, model, "-o", "/dev/null"],
        }
        compare("verify ViT base", verifiers, rounds=50)
        if without_mlir:
            small = folder / "small.hlo"
            small.write_text(SMALLEST_HLO)
            builds: dict[str, Command] = {
                "with mlir": [xlatool, "verify", small],
                "without": [without_mlir, "verify", small],
            }
            compare("verify one HLO instruction", builds, rounds=500)


if __name__ == "__main__":
    main(*sys.argv[1:])

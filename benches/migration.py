"""What a trampoline costs beside a typed handler written directly, and how fast `migrate --check` reads.

usage: python benches/migration.py PATH_TO_XLATOOL
Needs jaxlib, for XLA's FFI headers, with make and a C++ compiler. Exits with 1 when a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jaxlib

MOST_EXTRA_NS = 20
LEAST_MB_PER_S = 500
MODULE_BYTES = 100_000_000
# Far more than real models have.
LINES_PER_CALL = 50


def trampoline_cost(xlatool: Path, folder: Path) -> bool:
    (folder / "calls.yaml").write_text("targets: {sum: {api_version: 3}}")
    headers, source = Path(jaxlib.__path__[0]) / "include", Path(__file__).resolve().with_name("trampoline_cost.cc")
    commands: list[list[str | Path]] = [
        [xlatool, "trampolines", "--manifest", "calls.yaml", "-o", "gen"],
        ["make", "-C", "gen"],
        [
            "c++",
            "-std=c++17",
            "-O2",
            "-DNDEBUG",
            "-w",
            "-Igen",
            "-I",
            headers,
            source,
            folder / "gen/libtrampolines.so",
        ],
        ["./a.out"],
    ]
    outputs = [subprocess.run(each, cwd=folder, check=True, capture_output=True, text=True) for each in commands]
    print("| Buffers | Bare C handler | XLA's C++ API | Trampoline | Its allocations |\n|---|---|---|---|---|")
    holds = True
    for line in outputs[-1].stdout.splitlines():
        buffers, bare, direct, through, allocations = map(float, line.split())
        print(f"| {buffers:.0f} | {bare} ns | {direct} ns | {through} ns | {allocations:.0f} |")
        holds &= through - direct < MOST_EXTRA_NS and allocations == 0
    return holds


def hlo_line(i: int) -> str:
    operation = f"add(%v.{i}, %v.{i})"
    if i % LINES_PER_CALL == 0:
        operation = f'custom-call(%v.{i}), custom_call_target="k", api_version=API_VERSION_STATUS_RETURNING'
    metadata = f'metadata={{op_name="jit(model)/layer_{i // 100}/add" stack_frame_id={i % 90}}}'
    return f"  %v.{i + 1} = f32[8,197,768]{{2,1,0}} {operation}, {metadata}\n"


def mlir_line(i: int) -> str:
    tensor = "tensor<8x197x768xf32>"
    operation = f"stablehlo.add %{i}, %{i} : {tensor}"
    if i % LINES_PER_CALL == 0:
        operation = f"stablehlo.custom_call @k(%{i}) {{api_version = 2 : i32}} : ({tensor}) -> {tensor}"
    return f"    %{i + 1} = {operation} loc(#loc{i % 90})\n"


def check_speed(xlatool: Path, path: Path, head: str, line: Callable[[int], str]) -> bool:
    lines = MODULE_BYTES // len(line(999_999))
    path.write_text(head + "".join(map(line, range(lines))) + "}\n")
    seconds = []
    for _ in range(7):
        start = time.perf_counter()
        done = subprocess.run([xlatool, "migrate", "--check", path], capture_output=True, check=False)
        seconds.append(time.perf_counter() - start)
    calls, megabytes = done.stdout.count(b"\n"), path.stat().st_size / 1e6
    if calls != len(range(0, lines, LINES_PER_CALL)):
        raise RuntimeError(f"{calls} calls were listed: {done.stderr.decode()}")
    print(f"| {path.name} | {megabytes:.0f} MB | {calls} | {megabytes / min(seconds):.0f} MB/s |")
    return megabytes / min(seconds) >= LEAST_MB_PER_S


def main() -> int:
    xlatool = Path(sys.argv[1]).resolve()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        held = [trampoline_cost(xlatool, folder)]
        print("\n| Module | Size | Calls listed | `migrate --check`, one core |\n|---|---|---|---|")
        hlo_head = "HloModule m\nENTRY main {\n  %v.0 = f32[8,197,768]{2,1,0} parameter(0)\n"
        held.append(check_speed(xlatool, folder / "model.hlo", hlo_head, hlo_line))
        held.append(
            check_speed(xlatool, folder / "model.mlir", "func.func @main(%0: tensor<8x197x768xf32>) {\n", mlir_line)
        )
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Checks custom calls on a real GPU: all four API versions, all twelve migrations, and CUDA source as a target.

usage: python3 scripts/gpu/custom_calls.py PATH_TO_XLATOOL
Needs JAX with its CUDA plugin, nvcc, make and a C++ compiler. Prints a line a check, and exits with 1 if any fails.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "testdata/custom-calls"
XLATOOL = Path(sys.argv[1]).resolve()
VERSIONS = ["original", "status-returning", "unified", "typed-ffi"]
FAILING = ["fails_v2.hlo", "fails_v3.hlo", "fails_v4.hlo"]
X = ["--input", "4xf32=1,2,3,4"]

SAXPY = """#include "factor.h"
template <typename T>
__global__ void saxpy(const T* x, const T* y, T* out, T scale, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = FACTOR * scale * x[i] + y[i];
}
extern "C" __global__ void plain(const float* x, const float* y, float* out, float scale, int count) {
  extern __shared__ float staged[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = (staged[threadIdx.x] = scale * x[i]) + y[i];
}
"""
AROUND_SAXPY = """HloModule m
ENTRY main {
  x = f32[30,100] parameter(0)
  y = f32[30,100] negate(x)
  s = f32[30,100] custom-call(x, y), custom_call_target="saxpy", backend_config={scale = 3.0 : f32}
  ROOT r = f32[30,100] multiply(s, x)
}
"""
CHECK = """func.func @main() -> tensor<3xTYPE> {
  %a = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %b = stablehlo.constant dense<[1, 2, LAST]> : tensor<3xi32>
  %x = stablehlo.convert %a : (tensor<3xi32>) -> tensor<3xTYPE>
  %y = stablehlo.convert %b : (tensor<3xi32>) -> tensor<3xTYPE>
  stablehlo.custom_call @check.expect_eq(%x, %y) {has_side_effect = true} : (tensor<3xTYPE>, tensor<3xTYPE>) -> ()
  return %x : tensor<3xTYPE>
}
"""


class Failed(Exception):
    pass


def call(folder: Path, *command: object, exits: Sequence[int] = (0,)) -> str:
    """Gives stdout, then stderr."""
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLATOOL_CACHE": str(folder / "cache")}
    environment.setdefault("XLATOOL_PYTHON", sys.executable)
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=folder, env=environment, capture_output=True, errors="replace", timeout=120, check=False
    )
    if done.returncode not in exits:
        raise Failed(f"{' '.join(words[:3])} gave exit {done.returncode}: {(done.stdout + done.stderr)[-900:]}")
    return done.stdout + done.stderr


def run(folder: Path, module: object, *flags: object, exits: Sequence[int] = (0,)) -> str:
    return call(folder, XLATOOL, "run", module, "--device", "cuda:0", *flags, exits=exits)


def says(output: str, *parts: str) -> None:
    if missing := [part for part in parts if part not in output]:
        raise Failed(f"no {missing} in: {output[-900:]}")


def write_manifest(folder: Path, targets: dict[str, Any]) -> Path:
    (folder / "calls.yaml").write_text(json.dumps({"targets": targets}, indent=1))
    return folder / "calls.yaml"


def library_manifest(folder: Path, library: Path, **keys: bool) -> Path:
    names = ["add_v1", "pair_v2", "fail_v2", "axpy_v3", "affine_v4", "with_token"]
    return write_manifest(folder, {name: {"gpu": {"library": str(library)}, **keys} for name in names})


def runs(library: Path, module: str, want: str, folder: Path) -> None:
    run(folder, DATA / module, "--load", library, *X, "--expect", f"4xf32={want}")


def runs_in_a_graph(library: Path, folder: Path) -> None:
    manifest = library_manifest(folder, library, command_buffer=True)
    run(folder, DATA / "versions.hlo", "--manifest", manifest, *X, "--expect", "4xf32=31,62,93,124", "--repeat", 5)


def fails(library: Path, module: str, folder: Path) -> None:
    says(run(folder, DATA / module, "--load", library, exits=[1]), "out of luck")


def migrates(library: Path, to: str, folder: Path) -> None:
    """Three directions at once, since the modules call a kernel of each version."""
    modules = [shutil.copy(DATA / name, folder) for name in ["versions.hlo", "versions.mlir", *FAILING]]
    lossy = ["--allow-lossy"] if to == "original" else []
    flags = ["--to", to, *lossy, "--manifest", library_manifest(folder, library), "--trampolines", "gen"]
    call(folder, XLATOOL, "migrate", *modules, "--write", *flags)
    call(folder, "make", "-C", "gen", "CXXFLAGS=-O2 -Wall -Wextra -Werror")
    under_jax = [sys.executable, ROOT / "tests/calls/under_jax.py", "cuda", "gen"]
    output = call(folder, *under_jax, *modules, exits=[-6] if to == "original" else [0])
    says(output, "versions.hlo: 31 62 93 124", "versions.mlir: 31 62 93 124", "out of luck")
    if to != "original" and len(re.findall(r"(?m)^fails_v\d.hlo: .*out of luck", output)) != len(FAILING):
        raise Failed(f"a failure's message was lost: {output[-900:]}")
    run(folder, modules[0], "--manifest", "calls.yaml", *X, "--expect", "4xf32=31,62,93,124")


def proves(library: Path, to: str, folder: Path) -> None:
    flags = ["--to", to, "--manifest", library_manifest(folder, library), "--verify", "-o", "out.hlo"]
    output = call(folder, XLATOOL, "migrate", DATA / "versions.hlo", *flags)
    if output.count("(gpu): checked") != 3:
        raise Failed(output)


def names_an_overrun(library: Path, folder: Path) -> None:
    call_too_short = 'ROOT r = f32[3] custom-call(x, x), custom_call_target="add_v1"'
    (folder / "m.hlo").write_text(f"HloModule m\nENTRY main {{\n x = f32[4] parameter(0)\n {call_too_short}\n}}\n")
    flags = ["--manifest", library_manifest(folder, library), "--verify"]
    says(call(folder, XLATOOL, "migrate", "m.hlo", *flags, exits=[1]), "add_v1", "4 bytes past the end of result 0")


def saxpy(folder: Path, factor: int, exits: Sequence[int] = (0,), **kernel: object) -> str:
    x = np.linspace(-1, 1, 3000, dtype=np.float32).reshape(30, 100)
    np.save(folder / "x.npy", x)
    np.save(folder / "want.npy", (3 * factor - 1) * x * x)
    (folder / "m.hlo").write_text(AROUND_SAXPY)
    launch = {"grid": "cdiv(out0.size, 256)", "block": 256, "arguments": ["in0", "in1", "out0", "scale", "out0.size"]}
    manifest = write_manifest(folder, {"saxpy": {"gpu": launch | kernel}})
    flags = ["--manifest", manifest, "--input", "@x.npy", "--expect", "@want.npy", "--repeat", 20, "--json"]
    return run(folder, "m.hlo", *flags, exits=exits)


def write_saxpy(folder: Path, factor: int = 1, source: str = SAXPY) -> None:
    (folder / "k.cu").write_text(source)
    (folder / "factor.h").write_text(f"#include <cuda_fp16.h>\n#define FACTOR {factor}\n")


def cuda_source(folder: Path) -> str:
    for factor, cached in [(1, 1), (1, 1), (2, 2)]:
        write_saxpy(folder, factor)
        report = saxpy(folder, factor, cuda="k.cu", entry="saxpy<float>")
        if len(list(folder.glob("cache/facts/kernel-*"))) != cached:
            raise Failed(f"the cache does not hold {cached} kernels")
    says(report, '"launches"')
    return " ".join(re.findall(r'"launches": \d+|"median_ms": [\d.]+', report))


def ptx(folder: Path) -> None:
    write_saxpy(folder)
    call(folder, "nvcc", "-ptx", "k.cu")
    saxpy(folder, 1, ptx="k.ptx", entry="plain", shared_bytes="64 * 1024")


def broken_source(folder: Path) -> None:
    write_saxpy(folder, source=SAXPY.replace("* x[i] + y[i]", "* x[i] + z[i]"))
    says(saxpy(folder, 1, exits=[1], cuda="k.cu", entry="saxpy<float>"), "k.cu:5:51", '"z" is undefined')


def broken_ptx(folder: Path) -> None:
    write_saxpy(folder)
    call(folder, "nvcc", "-ptx", "k.cu")
    (folder / "k.ptx").write_text((folder / "k.ptx").read_text().replace("ret;", "rat;"))
    says(saxpy(folder, 1, exits=[1], ptx="k.ptx", entry="plain"), "k.ptx", "line ", "rat")


def wrong_launch(part: str, kernel: dict[str, Any], folder: Path) -> None:
    write_saxpy(folder)
    says(saxpy(folder, 1, [1], **{"cuda": "k.cu", "entry": "plain", "shared_bytes": 1024} | kernel), part)


def asserts(element: str, folder: Path) -> None:
    for last, code in [("3", 0), ("4", 1)]:
        (folder / "m.mlir").write_text(CHECK.replace("TYPE", element).replace("LAST", last))
        output = run(folder, "m.mlir", exits=[code])
    says(output, "check.expect_eq failed", "[2]")


def jaxlib_kernel(folder: Path) -> None:
    dump = """import jax, numpy as np
x = np.float32([[4, 1], [2, 3]]); f = jax.jit(lambda x: jax.numpy.linalg.qr(x)[1])
open('m.mlir', 'w').write(f.lower(x).as_text()); np.save('x.npy', x); np.save('want.npy', f(x))"""
    call(folder, sys.executable, "-c", dump)
    says(run(folder, "m.mlir", "--input", "@x.npy", "--expect", "@want.npy"), "JAX's own kernels")
    run(folder, "m.mlir", "--load", "py:jax_cuda13_plugin._solver", "--input", "@x.npy", "--expect", "@want.npy")


def attempt(name: str, check: Callable[[Path], str | None]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        try:
            print(f"ok    {name} {check(Path(folder)) or ''}".rstrip(), flush=True)
            return True
        except (Failed, OSError, subprocess.SubprocessError) as error:
            print(f"FAIL  {name}: {' '.join(str(error).split())}", flush=True)
            return False


def build(library: Path, folder: Path) -> None:
    include = call(folder, sys.executable, "-c", "import jax; print(jax.ffi.include_dir())").splitlines()[0]
    flags = ["-std=c++17", "-w", "-shared", "-Xcompiler", "-fPIC", "-arch=native", "-I", include]
    call(folder, "nvcc", *flags, DATA / "kernels.cu", "-o", library)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(8) as pool:
        library = Path(scratch) / "libkernels.so"
        built = pool.submit(attempt, "nvcc builds the kernels", partial(build, library))
        alone: dict[str, Callable[[Path], str | None]] = {
            "a .cu kernel matches, is cached and is timed": cuda_source,
            "a .ptx kernel matches": ptx,
            "an error points into the .cu file": broken_source,
            "broken PTX is explained": broken_ptx,
            "a wrong entry is named": partial(wrong_launch, "no `__global__` function `plane`", {"entry": "plane"}),
            "wrong arguments are refused": partial(wrong_launch, "takes 5 parameters", {"arguments": ["in0"]}),
            "a block too large is explained": partial(wrong_launch, "cannot launch", {"block": 4096}),
            **{f"check.expect_eq on {element}": partial(asserts, element) for element in ["f32", "bf16", "i4"]},
            "jaxlib's cuSOLVER kernel runs": jaxlib_kernel,
        }
        pending = [pool.submit(attempt, *check) for check in alone.items()]
        with_library: dict[str, Callable[[Path], str | None]] = {
            **{f"to {to}, on JAX": partial(migrates, library, to) for to in VERSIONS},
            **{f"--verify to {to}": partial(proves, library, to) for to in ["unified", "typed-ffi"]},
            "--verify names an overrun": partial(names_an_overrun, library),
            "run: four versions in HLO": partial(runs, library, "versions.hlo", "31,62,93,124"),
            "run: four versions in StableHLO": partial(runs, library, "versions.mlir", "31,62,93,124"),
            "run: a token is null": partial(runs, library, "token.hlo", "2,4,6,8"),
            "run: command buffers": partial(runs_in_a_graph, library),
            **{f"run: {module} reports its failure": partial(fails, library, module) for module in FAILING},
        }
        if built.result():
            pending += [pool.submit(attempt, *check) for check in with_library.items()]
        return 0 if all(check.result() for check in [built, *pending]) else 1


if __name__ == "__main__":
    sys.exit(main())

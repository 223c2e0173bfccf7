"""Checks on a real GPU: an adopted library, a handler with state, upgraded cuSOLVER calls, and much shared memory.

usage: python3 scripts/gpu/old_kernels.py PATH_TO_XLATOOL
Needs JAX with its CUDA plugin, nvcc, make and a C++ compiler. Prints a line a check, and exits with 1 if any fails.
Where the MLIR library cannot be installed, UPGRADED_EXPORT names testdata/upgrade/cusolver.jaxexport.gz after `migrate --upgrade`.
"""

import os
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from custom_calls import DATA, ROOT, XLATOOL, Failed, X, attempt, call, run, says, write_manifest

OLD = ROOT / "testdata/upgrade"
NVCC = ["nvcc", "-x", "cu", "-std=c++17", "-w", "-shared", "-Xcompiler", "-fPIC", "-arch=native"]
SHARED = """extern "C" __global__ void both(const float* x, float* out) {
  __shared__ volatile float fixed[4096];
  extern __shared__ float sized[];
  int i = threadIdx.x;
  fixed[4095 - i] = x[i];
  sized[10239 - i] = 10 * x[i];
  __syncthreads();
  out[i] = fixed[4092 + i] + sized[10236 + i];
}
"""
AROUND_SHARED = """HloModule m
ENTRY main {
  x = f32[4] parameter(0)
  ROOT r = f32[4] custom-call(x), custom_call_target="both"
}
"""
CALL_EXPORT = """import sys, jax, numpy as np
jax.config.update("jax_enable_x64", True)
results = jax.export.deserialize(bytearray(open("new.jaxexport", "rb").read())).call(np.load(sys.argv[1]))
want = np.load(sys.argv[2])
close = [np.allclose(got, want[f"out{i}"], rtol=1e-3, atol=1e-4) for i, got in enumerate(results)]
print(len(close), "results; these differ:", [i for i, is_close in enumerate(close) if not is_close])
"""


def adopted(folder: Path) -> None:
    shutil.copytree(DATA / "oldlib", folder / "oldlib")
    call(folder, *NVCC, "oldlib/kernels.cc", "-o", "oldlib/libkernels.so")
    says(call(folder, XLATOOL, "adopt", "py:oldlib", "-o", "compat"), "2 trampolines")
    says(
        call(folder, sys.executable, DATA / "use_oldlib.py"),
        "on gpu",
        "eager [[1.0, 2.0, 3.0], [8.0, 10.0, 12.0]]",
        "jit [[1.0, 2.0, 3.0], [8.0, 10.0, 12.0]]",
        "grad [[2.0, 4.0, 6.0], [16.0, 20.0, 24.0]]",
        "vmap [[-1.0, -2.0, -3.0], [-8.0, -10.0, -12.0]]",
        "@weigh_gpu",
        "api_version = 4",
    )


def with_state(folder: Path) -> None:
    include = call(folder, sys.executable, "-c", "import jaxlib; print(jaxlib.__path__[0])").splitlines()[0]
    call(folder, *NVCC, "-I", f"{include}/include", DATA / "staged.cc", "-o", "libstaged.so")
    run(folder, DATA / "staged.hlo", "--load", "./libstaged.so", *X, "--expect", "4xf32=31,51,71,91", "--repeat", 3)


def agrees(folder: Path, module: object) -> None:
    arrays = ["--input", f"@{OLD}/cusolver.in.npy", "--expect", f"@{OLD}/cusolver.want.npz"]
    run(folder, module, *arrays, "--rtol", "1e-3", "--atol", "1e-4")


def upgraded_text(folder: Path) -> None:
    call(folder, XLATOOL, "migrate", OLD / "cusolver.hlo.gz", "--upgrade", "-o", "new.hlo")
    agrees(folder, "new.hlo")


def upgraded_in_memory(folder: Path) -> None:
    agrees(folder, OLD / "cusolver.hlo.gz")


def upgraded_export(folder: Path) -> str:
    if upgraded := os.environ.get("UPGRADED_EXPORT"):
        shutil.copy(upgraded, folder / "new.jaxexport")
    else:
        call(folder, XLATOOL, "migrate", OLD / "cusolver.jaxexport.gz", "--upgrade", "-o", "new.jaxexport")
    output = call(folder, sys.executable, "-c", CALL_EXPORT, OLD / "cusolver.in.npy", OLD / "cusolver.want.npz")
    if "these differ: []" not in output:
        raise Failed(output[-900:])
    return output.splitlines()[0]


def shared_memory(folder: Path) -> None:
    (folder / "k.cu").write_text(SHARED)
    (folder / "m.hlo").write_text(AROUND_SHARED)
    manifest = write_manifest(folder, {"both": {"gpu": {"cuda": "k.cu", "grid": 1, "block": 4, "shared_bytes": 40960}}})
    run(folder, "m.hlo", "--manifest", manifest, *X, "--expect", "4xf32=44,33,22,11")


CHECKS: dict[str, Callable[[Path], str | None]] = {
    "an adopted library's CUDA kernel, under jit, grad and vmap": adopted,
    "a handler with state and stages": with_state,
    "cuSOLVER calls upgraded in HLO text": upgraded_text,
    "cuSOLVER calls upgraded by run": upgraded_in_memory,
    "an upgraded cuSOLVER export, on JAX": upgraded_export,
    "16 KiB of static and 40 KiB of dynamic shared memory": shared_memory,
}

if __name__ == "__main__":
    with ThreadPoolExecutor(len(CHECKS)) as pool:
        sys.exit(0 if all(list(pool.map(attempt, CHECKS, CHECKS.values()))) else 1)

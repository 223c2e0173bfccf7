"""Ports a library with a CUDA kernel, and runs the result on a real GPU.

usage: python3 scripts/gpu/port.py PATH_TO_XLATOOL
Needs JAX with its CUDA plugin, pybind11, nvcc, make and a C++ compiler.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "testdata/port"
XLATOOL = str(Path(sys.argv[1]).resolve())
BUILD = f"nvcc -std=c++17 -shared -Xcompiler -fPIC $({sys.executable} -m pybind11 --includes) ext.cu -o ext.so"
TEST = f"{BUILD} && {sys.executable} test.py"


def says(folder: Path, command: list[str], *parts: str, exits: int = 0) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    said = done.stdout + done.stderr
    assert done.returncode == exits, f"{command} exited {done.returncode}: {said}"
    assert all(part in said for part in parts), f"{command} did not say {parts}: {said}"


def main(folder: Path) -> None:
    shutil.copytree(DATA / "rows", folder, dirs_exist_ok=True)
    shutil.copy(DATA / "bindings/pybind11.cc", folder / "ext.cu")
    says(folder, [XLATOOL, "migrate", ".", "--check"], "`shift_gpu` has the signature of a legacy GPU kernel", exits=1)
    says(folder, [XLATOOL, "port", ".", "--write", "--test", TEST], "typed calls of shift_gpu, weigh_f32")
    says(folder, [XLATOOL, "migrate", ".", "--check"])
    unseen = ("on gpu", "the amount is less than zero", 'custom_call_target="shift_gpu"', "API_VERSION_TYPED_FFI")
    says(folder, ["sh", "-c", f"{TEST} unseen"], *unseen)
    print("a ported CUDA kernel keeps its descriptor, its alias and its failures")


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

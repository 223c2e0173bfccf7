"""Runs modules on stock JAX with nothing but the generated registration, and prints a line for each.

usage: under_jax.py PLATFORM TRAMPOLINES MODULE...
Each module takes the array 1 2 3 4.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np


def run(path: Path, device: Any) -> str:
    compiler: Any = importlib.import_module("jaxlib._jax")
    code = path.read_text()
    if path.suffix == ".hlo":
        module = importlib.import_module("jaxlib._hlo").hlo_module_from_text(code)
        code = compiler.mlir.hlo_to_stablehlo(module.as_serialized_hlo_module_proto())
    try:
        executable = device.client.compile_and_load(code, [device], compiler.CompileOptions())
        results = executable.execute([jax.device_put(np.arange(1, 5, dtype=np.float32), device)])
        return " ".join(f"{value:g}" for result in results for value in np.asarray(result).flat)
    except jax.errors.JaxRuntimeError as error:
        return str(error).splitlines()[0]


if __name__ == "__main__":
    platform, trampolines, *modules = sys.argv[1:]
    sys.path.insert(0, trampolines)
    importlib.import_module("register").register()
    for name in modules:
        print(f"{Path(name).name}: {run(Path(name), jax.devices(platform)[0])}", flush=True)

"""Imports jaxlib without the parts of NumPy's and its own start-up that a run does not need."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import types

THREADS = "OPENBLAS_NUM_THREADS"


def _import_numpy() -> None:
    """NumPy's OpenBLAS starts a thread for each core, and nothing here calls it."""
    found = importlib.util.find_spec("numpy")
    # A wheel has a copy of its own. Elsewhere SciPy shares it, and LAPACK must keep its threads.
    is_wheel = found and found.origin and os.path.isdir(os.path.dirname(found.origin) + ".libs")
    if not is_wheel or THREADS in os.environ:
        return
    os.environ[THREADS] = "1"
    try:
        importlib.import_module("numpy")
    finally:
        del os.environ[THREADS]


def import_jaxlib(version: str) -> None:
    if "jaxlib" in sys.modules:
        return
    _import_numpy()
    # jaxlib asks for it at the first array.
    importlib.import_module("ml_dtypes")
    # The real module imports `subprocess` and `pathlib`, for builds from source.
    stand_in = sys.modules["jaxlib.version"] = types.ModuleType("jaxlib.version")
    vars(stand_in).update(__version__=version)
    try:
        importlib.import_module("jaxlib")
    finally:
        del sys.modules["jaxlib.version"]

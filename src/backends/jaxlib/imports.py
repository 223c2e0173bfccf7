"""Imports jaxlib without the parts of NumPy's and its own start-up that a run does not need."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import importlib
import importlib.util
import os
import sys
import types
from collections.abc import Iterator

# They only attach docstrings, and take a tenth of the imports' time.
NUMPY_DOCSTRINGS = ("numpy._core._add_newdocs", "numpy._core._add_newdocs_scalars")
_put_off: list[str] = []


@contextlib.contextmanager
def _variables_for_numpy() -> Iterator[None]:
    # NumPy would set these itself, which is unsafe while another thread reads the environment.
    names = ["OPENBLAS_MAIN_FREE", "GOTOBLAS_MAIN_FREE"]
    found = importlib.util.find_spec("numpy")
    # OpenBLAS starts a thread for each core, and nothing here calls it. A wheel has a copy of its own. Elsewhere SciPy
    # shares it, and LAPACK must keep its threads.
    if found and found.origin and os.path.isdir(os.path.dirname(found.origin) + ".libs"):
        names.append("OPENBLAS_NUM_THREADS")
    added = [name for name in names if name not in os.environ]
    os.environ.update(dict.fromkeys(added, "1"))
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def finish_numpy() -> None:
    """Other packages may read NumPy's docstrings as they are imported."""
    while _put_off:
        name = _put_off.pop(0)
        del sys.modules[name]
        if importlib.util.find_spec(name):
            importlib.import_module(name)


@contextlib.contextmanager
def _loading_meanwhile(library: str) -> Iterator[None]:
    """Loads a library on another core. If that fails, the import that needs the library says why."""
    loading = _thread.allocate_lock()

    def load() -> None:
        try:
            # Unlike `CDLL(library)`, this call lets go of the GIL.
            ctypes.CDLL(None).dlopen(library.encode(), sys.getdlopenflags())
        finally:
            loading.release()

    loading.acquire()
    _thread.start_new_thread(load, ())
    try:
        yield
    finally:
        loading.acquire()


def import_jaxlib(version: str, library: str, runs_users_code: bool) -> None:
    if "jaxlib" in sys.modules:
        return
    if not runs_users_code and "numpy" not in sys.modules:
        _put_off[:] = NUMPY_DOCSTRINGS
        sys.modules.update({name: types.ModuleType(name) for name in _put_off})
    with _variables_for_numpy(), _loading_meanwhile(library):
        # jaxlib asks for it at the first array.
        importlib.import_module("ml_dtypes")
    # The real module imports `subprocess` and `pathlib`, for builds from source.
    stand_in = sys.modules["jaxlib.version"] = types.ModuleType("jaxlib.version")
    vars(stand_in).update(__version__=version)
    try:
        importlib.import_module("jaxlib")
    finally:
        del sys.modules["jaxlib.version"]

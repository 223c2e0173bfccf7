"""Finds the addresses of kernels in shared libraries and Python extension modules. Written by xlatool."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_PLATFORM_KEYS = {"cpu": ("cpu", "Host"), "gpu": ("gpu", "CUDA", "cuda", "ROCM", "rocm")}


class KernelError(RuntimeError):
    """A kernel cannot be found or used."""


@dataclass(frozen=True)
class Symbol:
    """A function in a shared library. Without a library, one that the process has loaded."""

    library: str | None
    symbol: str

    def load(self, folder: Path, libraries: Sequence[str] = ()) -> int:
        """`libraries` are tried first. A library that has moved may lie in `folder`, or beside it."""
        candidates: list[str | None] = [*libraries]
        if self.library is None:
            candidates.append(None)
        else:
            name = Path(self.library).name
            places = [folder / self.library, folder / name, folder.parent / name]
            candidates.append(str(next(filter(Path.exists, places), places[0])))
        for candidate in candidates:
            try:
                return address_of(ctypes.CDLL(candidate)[self.symbol])
            except AttributeError:
                continue
            except OSError as error:
                raise KernelError(f"cannot load {candidate}: {error}") from None
        where = ", ".join(candidate or "this process" for candidate in candidates)
        raise KernelError(f"there is no symbol {self.symbol!r} in {where}")


@dataclass(frozen=True)
class Capsule:
    """A PyCapsule that a module's function gives, alone or in a dictionary under `key`."""

    module: str
    path: str | None
    init: str | None
    capsule: str
    key: str

    def load(self, folder: Path, platform: str) -> int:
        return address_of(self.find(folder, platform))

    def find(self, folder: Path, platform: str) -> object:
        module = load_module(self.module, None if self.path is None else str(folder / self.path), self.init)
        found = capsules(module, self.capsule, platform)
        if not isinstance(found, Mapping):
            return found
        if self.key not in found:
            raise KernelError(f"{self.module}.{self.capsule} has no {self.key!r}, only {', '.join(sorted(found))}")
        return found[self.key]


@functools.cache
def load_module(name: str, path: str | None, init: str | None) -> ModuleType:
    try:
        module = importlib.import_module(name) if path is None else _load_alone(name, path)
        if init is not None:
            getattr(module, init)()
    except Exception as error:
        raise KernelError(f"cannot load the Python module {name}: {type(error).__name__}: {error}") from error
    return module


@functools.cache
def _load_alone(name: str, path: str) -> ModuleType:
    """Its parents are not imported, since an old package may no longer import beside today's JAX."""
    folder = Path(path, *name.split(".")[:-1])
    spec = importlib.machinery.PathFinder.find_spec(name, [str(folder)])
    if spec is None or spec.loader is None:
        raise ImportError(f"{folder} does not hold it, built for Python {sys.version_info[0]}.{sys.version_info[1]}")
    installed = sys.modules.pop(name, None)
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    finally:
        sys.modules.pop(name, None)
        if installed is not None:
            sys.modules[name] = installed
    return module


def capsules(module: ModuleType, attribute: str, platform: str) -> Any:
    """What the attribute is or returns, with JAX's {platform: [(name, capsule, version)]} made a plain dictionary."""
    if not hasattr(module, attribute):
        raise KernelError(f"the Python module {module.__name__} has no {attribute!r}")
    found = getattr(module, attribute)
    found = found() if callable(found) else found
    if isinstance(found, Mapping) and found and all(isinstance(rows, list) for rows in found.values()):
        return {row[0]: row[1] for key in _PLATFORM_KEYS[platform] for row in found.get(key, [])}
    return found


def address_of(kernel: Any) -> int:
    """Takes a PyCapsule, a ctypes function, an address, or a handler bundle with only its `execute`."""
    if isinstance(kernel, Mapping):
        if stages := [stage for stage in kernel if stage != "execute" and kernel[stage] is not None]:
            raise KernelError(f"a handler with state cannot go through a trampoline: it has {', '.join(stages)}")
        return address_of(kernel.get("execute"))
    try:
        is_capsule = type(kernel).__name__ == "PyCapsule"
        address = _capsule_pointer(kernel, _capsule_name(kernel)) if is_capsule else kernel
        address = ctypes.cast(address, ctypes.c_void_p).value
    except ctypes.ArgumentError:
        address = None
    if not address or isinstance(kernel, (str, bytes)):
        raise KernelError(f"expected a PyCapsule or a function pointer, not {type(kernel).__name__}")
    return int(address)

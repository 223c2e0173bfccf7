"""Imports an old library for xlatool, and writes down its kernels and what it needs in vain."""

from __future__ import annotations

import ast
import contextlib
import ctypes
import importlib
import importlib.machinery
import json
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeGuard

import jax
from jaxlib import xla_client

from . import removed_names

_JAX_FOLDERS = tuple(os.path.dirname(sys.modules[name].__file__ or "") + os.sep for name in ("jax", "jaxlib"))
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Whether each (name, platform) is typed, and its kernel's address.
registered: dict[tuple[str, str], tuple[bool, int | None]] = {}


def address(kernel: Any) -> int | None:
    kernel = kernel.get("execute") if isinstance(kernel, Mapping) else kernel
    return _capsule_pointer(kernel, _capsule_name(kernel)) if type(kernel).__name__ == "PyCapsule" else None


def record(name: str | bytes, fn: Any, platform: str = "cpu", api_version: int = 0, *_: object, **__: object) -> None:
    # JAX registers its own kernels too, in modules that the library may be the first to import.
    callers = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(1)))
    caller = next(code for code in callers if not code.co_filename.endswith("ffi.py") or not is_jaxs(code.co_filename))
    if not is_jaxs(caller.co_filename) and platform.lower() in ("cpu", "host", "gpu", "cuda", "rocm"):
        text = name.decode() if isinstance(name, bytes) else name
        registered[text, "cpu" if platform in ("cpu", "Host") else "gpu"] = (api_version != 0, address(fn))


def is_jaxs(file: str) -> bool:
    return file.startswith(_JAX_FOLDERS)


def handed_out(module: ModuleType) -> Iterator[tuple[str, str | None, Any]]:
    """The capsules of a module: each with the attribute that gives it, and its key if that gives a dictionary."""
    # The last place found is the one named, and any other may be a leftover of the loop that registers.
    for attribute, value in sorted(vars(module).items(), key=lambda entry: entry[0] == "registrations"):
        # Looking at an object may run its code: every attribute of SWIG's `cvar` raises.
        with contextlib.suppress(Exception):
            # Only an extension's function is safe to try: one that wants arguments refuses before it runs.
            takes_nothing = f"{attribute}() ->" in (getattr(value, "__doc__", None) or "")
            returns_kernels = takes_nothing and any(word in value.__doc__.lower() for word in ("capsule", "dict"))
            if callable(value) and (attribute == "registrations" or returns_kernels and is_extension(module)):
                value = value()
            entries = value.items() if isinstance(value, dict) else [(None, value)]
            yield from ((attribute, key, kernel) for key, kernel in entries if address(kernel))


def is_module(value: object) -> TypeGuard[ModuleType]:
    """Unlike `isinstance`, this asks the object nothing."""
    return issubclass(type(value), ModuleType)


def is_extension(module: ModuleType) -> bool:
    return str(vars(module).get("__file__")).endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))


def kernels(own: list[ModuleType], loaded: list[ModuleType]) -> list[dict[str, object]]:
    places: dict[int | None, dict[str, object]] = {}
    for module in sorted({*own, *filter(is_extension, loaded)}, key=lambda each: (is_extension(each), each.__name__)):
        for attribute, key, kernel in handed_out(module):
            # An extension is loaded alone, since its package does not import without our help.
            root = Path(module.__file__ or "").parents[module.__name__.count(".")] if is_extension(module) else None
            place = {"python": module.__name__, "path": root and str(root), "capsule": attribute}
            places[address(kernel)] = place | {"symbol": key if isinstance(key, str) else attribute}
            # Some libraries register only at their first call, or on a machine with a GPU.
            is_known = any(known == address(kernel) or name == key for (name, _), (_, known) in registered.items())
            if attribute == "registrations" and module in own and isinstance(key, str) and not is_known:
                is_gpus = any(word in f"{module.__name__} {key}".lower() for word in ("gpu", "cuda", "rocm"))
                registered[key, "gpu" if is_gpus else "cpu"] = (False, address(kernel))
    return [
        {"name": name, "platform": platform, "is_typed": is_typed, "capsule": places.get(pointer)}
        for (name, platform), (is_typed, pointer) in sorted(registered.items())
    ]


def unsupplied(module: ModuleType) -> Iterator[str]:
    """The names of JAX that a module's functions use, and that are still missing."""

    def resolve(node: ast.AST) -> object:
        if isinstance(node, ast.Name):
            return vars(module).get(node.id)
        if isinstance(node, ast.Attribute) and is_module(owner := resolve(node.value)):
            with contextlib.suppress(Exception):
                return getattr(owner, node.attr)
        return None

    file = str(vars(module).get("__file__"))
    tree = ast.parse(Path(file).read_bytes()) if file.endswith(".py") and os.path.exists(file) else ast.Pass()
    guarded = {inner for node in ast.walk(tree) if isinstance(node, ast.Try) for inner in ast.walk(node)}
    for node in ast.walk(tree):
        if not isinstance(node, ast.Attribute) or not isinstance(node.ctx, ast.Load) or node in guarded:
            continue
        owner = resolve(node.value)
        is_in_jax = is_module(owner) and owner.__name__.split(".")[0] in ("jax", "jaxlib")
        if is_in_jax and not hasattr(owner, node.attr):
            yield f"{file}:{node.lineno}: JAX {jax.__version__} has no {ast.unparse(node)}"


def survey(names: list[str]) -> dict[str, object]:
    vars(xla_client)["register_custom_call_target"] = record
    removed_names.supply()
    before = set(sys.modules)
    for name in names:
        try:
            importlib.import_module(name)
        except Exception as error:  # noqa: BLE001 (a user's module may raise anything)
            frames = traceback.extract_tb(error.__traceback__)[1:]
            own = [frame for frame in frames if "importlib" not in frame.filename and not is_jaxs(frame.filename)]
            own = [frame for frame in own if not frame.filename.startswith(os.path.dirname(__file__))]
            place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
            return {"Err": f"cannot import {name}{place}: {type(error).__name__}: {error}"}
    loaded = [module for name, module in sys.modules.items() if name not in before and is_module(module)]
    loaded = [module for module in loaded if not is_jaxs(str(vars(module).get("__file__")))]
    packages = {name.split(".")[0] for name in names}
    modules = [module for module in loaded if module.__name__.split(".")[0] in packages]
    missing = [line for module in modules for line in unsupplied(module)]
    for primitive, place in removed_names.builder_rules.items():
        missing.append(f"{place}: the rule of `{primitive}` needs an XlaBuilder, which JAX no longer has")
    found = {"packages": sorted(packages), "kernels": kernels(modules, loaded), "unsupplied": sorted(set(missing))}
    return {"Ok": found}


warnings.simplefilter("ignore")
Path(sys.argv[1]).write_text(json.dumps(survey(sys.argv[2:])))

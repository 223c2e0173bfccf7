"""Registers the adopted kernels through their trampolines, and makes their calls typed FFI. Written by xlatool."""

from __future__ import annotations

import ctypes
import functools
import sys
import traceback
from typing import TYPE_CHECKING, Any

from jax._src.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir

if TYPE_CHECKING:
    import register
else:
    from . import register

# The adopted packages. With none named, every library is adopted.
LIBRARIES: list[str] = []

_TYPED_FFI = 4
_PLATFORMS = {"cpu": "cpu", "host": "cpu", "gpu": "gpu", "cuda": "gpu", "rocm": "gpu"}
# The `XlatoolKernel`s of each target that the library has registered.
_bound: dict[str, list[Any]] = {}
# The trampoline of each kernel that the library's import did not register, by its name and platform.
_spares: dict[tuple[str, str], Any] = {}


def install() -> None:
    """Any other library's targets pass through both wrappers untouched."""
    # A kernel may import XLA's status functions from there.
    register.load_trampolines()
    register_target, lower = xla_client.register_custom_call_target, mlir.lower_jaxpr_to_module

    @functools.wraps(register_target)
    def register_adopted(
        name: Any, fn: Any, platform: str = "cpu", api_version: int = 0, *more: Any, **keys: Any
    ) -> None:
        text = name.decode() if isinstance(name, bytes) else name
        place = _PLATFORMS.get(platform.lower()) if api_version == 0 else None
        if place and (text, place) in register.KERNELS:
            _bound.setdefault(text, []).append(register.register_one(text, place, fn))
        elif place and _is_called_by_library():
            _bound.setdefault(text, []).append(_register_late(text, place, fn))
        else:
            register_target(name, fn, platform, api_version, *more, **keys)

    @functools.wraps(lower)
    def lower_typed(*args: Any, **keys: Any) -> Any:
        lowered = lower(*args, **keys)
        if _bound:
            with lowered.module.context, ir.Location.unknown():
                lowered.module.operation.walk(_make_typed)
        return lowered

    vars(xla_client)["register_custom_call_target"] = register_adopted
    vars(mlir)["lower_jaxpr_to_module"] = lower_typed


def _is_called_by_library() -> bool:
    """JAX registers its own kernels too, in modules that the library may be the first to import."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    callers = [name.split(".")[0] for name in modules if not name.startswith(("jax._src.ffi", f"{__package__}."))]
    is_jaxs = not callers or callers[0] in ("jax", "jaxlib", "jax_plugins")
    return not is_jaxs and (not LIBRARIES or any(caller in LIBRARIES for caller in callers))


def _register_late(name: str, platform: str, kernel: object) -> Any:
    """Gives the kernel one of the trampolines of `spares.cc`."""
    if (name, platform) not in _spares:
        take = register.load_trampolines().XlatoolTakeSpare
        take.restype = ctypes.POINTER(register.Target)
        if not (spare := take(name.encode(), int(platform == "gpu"))):
            raise RuntimeError(f"no trampoline is left for {name}: raise kSpares in spares.cc, and run make")
        _spares[name, platform] = spare.contents
    return register.bind(_spares[name, platform], kernel)


def _make_typed(op: Any) -> Any:
    """Layouts and aliases stay as they are."""
    if op.name not in ("stablehlo.custom_call", "mhlo.custom_call"):
        return ir.WalkResult.ADVANCE
    attributes = op.attributes
    kernels = _bound.get(attributes["call_target_name"].value)
    version = max(attributes["api_version"].value, 1) if "api_version" in attributes else 1
    if not kernels or version == _TYPED_FFI or "mhlo.backend_config" in attributes:
        return ir.WalkResult.ADVANCE
    # Only a call tells which convention its kernel has.
    for kernel in kernels:
        kernel.api_version = version
    int32 = ir.IntegerType.get_signless(32)
    config = {"xlatool.v1.api_version": ir.IntegerAttr.get(int32, version)}
    if "backend_config" in attributes and attributes["backend_config"].value_bytes:
        config["opaque"] = attributes["backend_config"]
    if any(isinstance(value.type, ir.TupleType) for value in (*op.operands, *op.results)):
        operands, results = ("".join(_spell(value.type) for value in side) for side in (op.operands, op.results))
        tuples = f"{operands}:{results}" if len(op.results) == 1 else f"{operands}:({results})"
        config["xlatool.v1.tuples"] = ir.StringAttr.get(tuples)
    attributes["backend_config"] = ir.DictAttr.get(config)
    attributes["api_version"] = ir.IntegerAttr.get(int32, _TYPED_FFI)
    return ir.WalkResult.ADVANCE


def _spell(of_type: Any) -> str:
    if not isinstance(of_type, ir.TupleType):
        return "."
    return f"({''.join(_spell(of_type.get_type(index)) for index in range(of_type.num_types))})"

"""Registers the adopted kernels through their trampolines, and makes their calls typed FFI. Written by xlatool."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from jax._src.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir

if TYPE_CHECKING:
    import register
else:
    from . import register

_TYPED_FFI = 4
# The `XlatoolKernel`s of each target that the library has registered.
_bound: dict[str, list[Any]] = {}


def install() -> None:
    """Any other library's targets pass through both wrappers untouched."""
    register_target, lower = xla_client.register_custom_call_target, mlir.lower_jaxpr_to_module

    @functools.wraps(register_target)
    def register_adopted(
        name: Any, fn: Any, platform: str = "cpu", api_version: int = 0, *more: Any, **keys: Any
    ) -> None:
        text = name.decode() if isinstance(name, bytes) else name
        place = "cpu" if platform in ("cpu", "Host") else "gpu"
        if api_version == 0 and (text, place) in register.KERNELS:
            _bound.setdefault(text, []).append(register.register_one(text, place, fn))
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

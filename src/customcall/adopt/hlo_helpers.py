"""Stands in for `jaxlib.hlo_helpers`. Written by xlatool."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo as hlo

DimensionSize = Any
ShapeTypePair = Any


def custom_call(call_target_name: str | bytes, *args: Any, **keys: Any) -> Any:
    """With `result_types` it gives the op. Until jaxlib 0.4.14 it took `out_types`, and gave the values."""
    name = call_target_name.decode() if isinstance(call_target_name, bytes) else call_target_name
    keys |= dict(zip(("out_types", "operands", "operand_layouts", "result_layouts"), args, strict=False))
    if "out_types" not in keys:
        return mlir.custom_call(name, **keys)
    results = mlir.custom_call(name, result_types=keys.pop("out_types"), **keys).results
    return results[0] if len(results) == 1 else list(results)


def dtype_to_ir_type(dtype: Any) -> Any:
    return mlir.dtype_to_ir_type(np.dtype(dtype))


def shape_dtype_to_ir_type(shape: Sequence[int], dtype: Any) -> Any:
    return ir.RankedTensorType.get(shape, dtype_to_ir_type(dtype))


def hlo_const(value: Any) -> Any:
    return mlir.ir_constant(np.asarray(value))


def hlo_u8(value: int) -> Any:
    return hlo_const(np.uint8(value))


def hlo_s32(value: int) -> Any:
    return hlo_const(np.int32(value))


def ensure_hlo_s32(size: Any) -> Any:
    return hlo_s32(size) if isinstance(size, int) else size


def _combine(of_numbers: Any, of_values: Any, *sizes: Any) -> Any:
    is_static = all(isinstance(size, int) for size in sizes)
    return of_numbers(sizes) if is_static else of_values(*map(ensure_hlo_s32, sizes))


hlo_min = functools.partial(_combine, min, hlo.minimum)
hlo_add = functools.partial(_combine, sum, hlo.add)


def dense_int_array(values: Any) -> Any:
    return ir.DenseI64ArrayAttr.get([int(value) for value in values])


dense_int_array_v6 = dense_int_array


def shape_tensor(sizes: Sequence[Any]) -> Any:
    scalar, vector = (shape_dtype_to_ir_type(shape, np.int32) for shape in ((), (1,)))
    parts = [hlo.reshape(vector, hlo.convert(scalar, ensure_hlo_s32(size))) for size in sizes]
    return hlo.concatenate(parts, mlir.i64_attr(0)) if parts else hlo_const(np.zeros(0, np.int32))


def mk_result_types_and_shapes(pairs: Sequence[Any]) -> tuple[list[Any], list[Any] | None]:
    unknown = ir.ShapedType.get_dynamic_size()
    shapes = [[size if isinstance(size, int) else unknown for size in sizes] for sizes, _ in pairs]
    types = [ir.RankedTensorType.get(shape, element) for shape, (_, element) in zip(shapes, pairs, strict=True)]
    is_dynamic = any(unknown in shape for shape in shapes)
    return types, [shape_tensor(sizes) for sizes, _ in pairs] if is_dynamic else None

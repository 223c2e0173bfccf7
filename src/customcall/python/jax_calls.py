"""A function for each target, to call while JAX traces. Call `register.register()` first. Written by xlatool."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np


@dataclass(frozen=True)
class _Target:
    name: str
    # Minor to major, as XLA has them. Empty when every buffer is row-major.
    operand_layouts: Sequence[Sequence[int]] = ()
    result_layouts: Sequence[Sequence[int]] = ()
    # From an operand to the result that shares its memory.
    aliases: Mapping[int, int] = field(default_factory=dict)
    has_side_effect: bool = False
    # Whether the kernel is a typed handler, which checks its operands.
    is_native: bool = False
    # NumPy's type for each field of the descriptor.
    types: Mapping[str, str] = field(default_factory=dict)
    reserved: Mapping[str, str] = field(default_factory=dict)

    def call(self, results: Any, operands: Sequence[Any], vmap_method: str | None, attributes: dict[str, Any]) -> Any:
        several = isinstance(results, Sequence)
        result_layouts = self._layouts(self.result_layouts, results if several else [results])
        function: Any = jax.ffi.ffi_call(
            self.name,
            results,
            has_side_effect=self.has_side_effect,
            vmap_method=vmap_method,
            input_layouts=self._layouts(self.operand_layouts, operands),
            output_layouts=result_layouts if several else result_layouts[0],
            input_output_aliases=dict(self.aliases),
        )
        if self.types and attributes.keys() != self.types.keys():
            raise TypeError(f"{self.name} takes the attributes {', '.join(self.types)}")
        attributes = attributes | {name: _attribute(attributes[name], dtype) for name, dtype in self.types.items()}
        if not any(map(self._is_wide, operands)):
            return function(*operands, **attributes, **self.reserved)
        # With x64 off, JAX would narrow the scalar, and the kernel would read past its end.
        operands = [np.asarray(each) if self._is_wide(each) else jax.numpy.asarray(each) for each in operands]
        with _enable_x64(True):
            return function(*operands, **attributes, **self.reserved)

    def _is_wide(self, operand: Any) -> bool:
        """Whether it is a 64-bit scalar. Lowerings for JAX 0.4 passed a Python integer as one."""
        if isinstance(operand, (np.generic, np.ndarray)):
            return operand.ndim == 0 and operand.dtype.name in ("int64", "uint64", "float64", "complex128")
        return type(operand) is int and not self.is_native

    def _layouts(self, layouts: Sequence[Sequence[int]], arrays: Sequence[Any]) -> list[Any]:
        """Major to minor, as JAX has them. Dimensions that an array has more or fewer are leading batch ones."""
        if not layouts:
            return [None] * len(arrays)
        if len(layouts) != len(arrays):
            raise TypeError(f"{self.name} has layouts for {len(layouts)} arrays here, not for {len(arrays)}")
        converted = []
        for index, layout in enumerate(layouts):
            extra = len(getattr(arrays[index], "shape", ())) - len(layout)
            order = [*range(extra), *(axis + extra for axis in reversed(layout) if axis + extra >= 0)]
            converted.append(order or None)
        return converted


def _enable_x64(on: bool) -> Any:
    home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental
    return home.enable_x64(on)


def _attribute(value: Any, dtype: str) -> Any:
    array = np.asarray(value, dtype)
    return array if array.ndim else array[()] if dtype == "bool" else _exact(array.dtype.type)(array[()])


@functools.cache
def _exact(scalar: Any) -> Any:
    """JAX's caches take -0.0 for 0.0, and MLIR takes the bits of an integer only as a signed one."""
    methods = {
        "__hash__": lambda self: hash(self.tobytes()),
        "__eq__": lambda self, other: type(other) is type(self) and self.tobytes() == other.tobytes(),
        "__int__": lambda self: (int(self.item()) + 2**63) % 2**64 - 2**63,
    }
    return type(scalar.__name__, (scalar,), methods)

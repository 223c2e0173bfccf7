"""Stands in for `jax.core.Primitive`, whose parameters need not be hashable as today's must. Written by xlatool."""

from __future__ import annotations

import copy
import functools
from typing import Any

import numpy as np
from jax.extend import core


class _AnyPrimitive(type):
    """Old code that asks whether something is a primitive means JAX's own too."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, core.Primitive) if cls is Primitive else super().__instancecheck__(instance)


class Primitive(core.Primitive, metaclass=_AnyPrimitive):
    def bind(self, *args: Any, **params: Any) -> Any:
        bind: Any = super().bind
        return bind(*args, **{name: _hashable(value) for name, value in params.items()})


def _hashable(value: Any) -> Any:
    """An unhashable value becomes a copy that hashes by its identity, so no cache takes it for another."""
    try:
        hash(value)
        return value
    except TypeError:
        kind = _hashed_by_identity(value.__class__)
    if isinstance(value, np.ndarray):
        return value.copy().view(kind)
    if type(value) in (tuple, list, dict, set, bytearray):
        return kind(value)
    try:
        twin = copy.copy(value)
        object.__setattr__(twin, "__class__", kind)
        return twin
    except TypeError:
        # JAX then says which parameter it is.
        return value


@functools.cache
def _hashed_by_identity(base: type) -> Any:
    try:
        return type(base.__name__, (base,), {"__hash__": object.__hash__, "__slots__": ()})
    except TypeError:
        return base

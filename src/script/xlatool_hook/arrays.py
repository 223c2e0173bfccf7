"""Reads the script's arrays without changing them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from . import private
from .folder import NoRoomError

Array = np.ndarray[Any, Any]


def to_host(arrays: Sequence[Any], copy: bool = False) -> list[Array | None]:
    """`None` for what has no content, such as a token. A CPU array is a view, unless `copy` is set."""
    if not all(getattr(array, "is_fully_addressable", True) or array.is_fully_replicated for array in arrays):
        raise NoRoomError("parts of them are in other processes")
    with jax.transfer_guard("allow"):
        return [_to_host(array, copy) if isinstance(array, jax.Array) else None for array in arrays]


def _to_host(array: Any, copy: bool) -> Array:
    # An array keeps what it has fetched. That would take memory, and stop it from being donated.
    twin = private.twin(array)
    return np.array(twin, order="C") if copy else np.asarray(twin, order="C")


def worst_value(arrays: Iterable[Array | None]) -> str | None:
    """`nan`, `inf`, or `None` when all are finite."""
    worst = None
    with np.errstate(all="ignore"):
        for array in arrays:
            if array is None or not jax.numpy.issubdtype(array.dtype, np.inexact) or np.isfinite(array).all():
                continue
            if np.isnan(array).any():
                return "nan"
            worst = "inf"
    return worst

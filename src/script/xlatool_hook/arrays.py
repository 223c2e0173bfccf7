"""Reads the script's arrays without changing them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from .folder import NoRoomError

Array = np.ndarray[Any, Any]


def to_host(arrays: Sequence[Any], copy: bool = False) -> list[Array | None]:
    """`None` for what has no content, such as a token. A CPU array is a view, unless `copy` is set."""
    if not all(getattr(array, "is_fully_addressable", True) or array.is_fully_replicated for array in arrays):
        raise NoRoomError("parts of them are in other processes")
    with jax.transfer_guard("allow"):
        return [_to_host(array, copy) if isinstance(array, jax.Array) else None for array in arrays]


def _to_host(array: Any, copy: bool) -> Array:
    # JAX keeps what it has fetched. That would take memory, and stop the array from being donated.
    parts = [array, *(array._arrays if len(array.sharding.device_set) > 1 else ())]
    unfetched = [part for part in parts if part._npy_value is None]
    value = np.array(array, order="C") if copy else np.asarray(array, order="C")
    for part in unfetched:
        part._npy_value = None
    return value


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

"""The one table of JAX's private names, from 0.4.30 on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

# Each role's names under `jax._src`, newest first.
NAMES = {
    "compile": ["compiler:compile_or_get_cached"],
    "lower": ["interpreters.mlir:lower_jaxpr_to_module"],
    "execute": ["interpreters.pxla:ExecuteReplicated.__call__"],
    "fast path": ["interpreters.pxla:MeshExecutableFastpathData"],
    # Until 0.9, after which `pmap` is a `jit`.
    "fast path of pmap": ["api:_PmapFastpathData"],
    "dispatch registry": ["tree_util:dispatch_registry"],
    "abstract value": ["core:shaped_abstractify", "api_util:shaped_abstractify"],
    "hide from tracebacks": ["traceback_util:register_exclusion"],
    "hide from locations": ["source_info_util:register_exclusion"],
}


def _place(role: str) -> tuple[Any, str] | None:
    for name in NAMES[role]:
        module, path = name.split(":")
        *owners, attribute = path.split(".")
        owner = sys.modules.get(f"jax._src.{module}")
        for each in owners:
            owner = getattr(owner, each, None)
        if owner is not None and hasattr(owner, attribute):
            return owner, attribute
    return None


def find(role: str) -> Any:
    place = _place(role)
    return place and getattr(*place)


def replace(role: str, wrap: Callable[[Any], Any]) -> bool:
    place = _place(role)
    if place:
        setattr(*place, wrap(getattr(*place)))
    return bool(place)


def jit_call(variables: Mapping[str, Any]) -> tuple[Any, Any, tuple[Any, ...], dict[str, Any]] | None:
    """The function, its `PjitInfo` and its arguments, from the variables of a frame in `pjit.py`."""
    jitted = variables.get("jit_func")
    info = variables.get("jit_info") or getattr(jitted, "_jit_info", None)
    if info is None or "args" not in variables or "kwargs" not in variables:
        return None
    holders = [variables.get("fun"), getattr(jitted, "_fun", None), getattr(info, "fun", None)]
    function = next((each for each in holders if each is not None), None)
    return None if function is None else (function, info, variables["args"], variables["kwargs"])


def plain_array(value: Any) -> Any:
    """A key is an array of `uint32` in its module."""
    return getattr(value, "_base_array", value)


def twin(array: Any) -> Any:
    """Another array object for the same buffers."""
    return type(array)(array.aval, array.sharding, list(array._arrays), True, True)


def is_committed(array: Any) -> bool:
    return bool(getattr(array, "_committed", False))

"""The one table of JAX's private names, from 0.4.30 on."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

import jax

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
# The public event that JAX sends after it has called a role's function.
EVENTS = {"compile": "/backend_compile_duration", "lower": "/jaxpr_to_mlir_module_duration"}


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


def watch_for_bypass(role: str, report: Callable[[str], None]) -> None:
    """A release may keep a function, and no longer call it by the name that we have replaced."""
    thread = threading.local()

    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def noting(*args: Any, **kwargs: Any) -> Any:
            try:
                return original(*args, **kwargs)
            finally:
                thread.has_called = True

        return noting

    def on_duration(event: str, duration_secs: float, **_: object) -> None:
        # The event also comes when the work ends in an exception.
        if event.endswith(EVENTS[role]) and not vars(thread).pop("has_called", False) and not sys.exc_info()[0]:
            report(f"JAX {jax.__version__} went around {NAMES[role][0]}")

    if replace(role, wrap):
        jax.monitoring.register_event_duration_secs_listener(on_duration)


class CompileCall:
    """A call of the role `compile`. Its parameters keep their names between releases, but not their places."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._function = function
        self._given = inspect.signature(function).bind(*args, **kwargs).arguments
        self.backend = self._given["backend"]
        self.module = self._given["computation"]
        self.options = self._given["compile_options"]

    @property
    def local_devices(self) -> list[Any]:
        used = list(self._given.get("executable_devices") or self._given["devices"].flat)
        return [device for device in self.backend.local_devices() if device in used]

    def make_with(self, module: Any, options: Any) -> Any:
        return self._function(**{**self._given, "computation": module, "compile_options": options})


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


def value_of_ref(ref: Any) -> Any:
    """What a `jax.Ref` holds now. `None` for one with no content, such as a `float0`."""
    return getattr(getattr(ref, "_refs", ref), "_buf", None)


def twin(array: Any) -> Any:
    """Another array object for the same buffers."""
    return type(array)(array.aval, array.sharding, list(array._arrays), True, True)


def is_committed(array: Any) -> bool:
    return bool(getattr(array, "_committed", False))

"""Tells the script's functions apart, and finds out why one is compiled again."""

from __future__ import annotations

import collections
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from . import places, private, signature
from .signature import Difference, Signature

# A cause is looked for among this many of a function's latest compilations.
REMEMBERED = 16
# Run eagerly, each of these compiles a function of the user's.
CONTROL_FLOW = {"scan", "while", "cond", "custom_linear_solve", "shard_map"}
TRANSFORMATIONS = {"ad.py", "batching.py"}


class Origin(NamedTuple):
    """Where a module comes from."""

    source: str | None = None
    defined: str | None = None
    eager: bool = False


class Compilation(NamedTuple):
    origin: Origin
    # What all compilations of one function share.
    key: object
    # Gives the function object while that lives. `None` where its identity does not matter.
    function: Callable[[], Any] | None
    signature: Signature


class History:
    def __init__(self) -> None:
        self._earlier: dict[object, collections.deque[Compilation]] = {}
        self._latest: dict[str, Origin] = {}

    def on_stack(self, name: str, types: Signature) -> Compilation:
        """The function that JAX is working on. `types` stand in when its call is not on the stack."""
        frames = [(os.path.basename(frame.f_code.co_filename), frame) for frame in places.frames_in_jax()]
        calls = (private.jit_call(frame.f_locals) for file, frame in frames if file == "pjit.py")
        call = next(filter(None, calls), None)
        source = places.calling_line()
        # `grad(jit(f))` is no recompilation of `f`, nor is one of JAX's own ops on another line.
        transformations = frozenset(file for file, _ in frames if file in TRANSFORMATIONS)
        if not call:
            # A backward pass has the name of its function.
            origin = self._latest.get(name, Origin())._replace(source=source)
            return Compilation(origin, (name, transformations, source), None, types)
        function, info, args, kwargs = call
        codes = list(_codes(function))
        lines = tuple((code.co_filename, code.co_firstlineno) for code in codes)
        origin = self._latest[name] = Origin(source, places.users_line(reversed(lines)), _is_eager(function, codes))
        key = (name, transformations, lines, None if origin.defined else source)
        identity = None if origin.eager else weakref.ref(function)
        return Compilation(origin, key, identity, signature.of_call(info, args, kwargs))

    def add(self, new: Compilation) -> Difference | None:
        """Says why its function is compiled again, if it is."""
        earlier = self._earlier.setdefault(new.key, collections.deque(maxlen=REMEMBERED))
        cause = _cause(earlier, new) if earlier else None
        earlier.append(new)
        # One line of Python may run several eager ops of one name.
        return None if new.origin.eager and cause == Difference("other") else cause


def _cause(earlier: collections.deque[Compilation], new: Compilation) -> Difference:
    function = new.function and new.function()
    comparable = [each for each in reversed(earlier) if (each.function and each.function()) is function]
    if not comparable:
        return Difference("new_function")
    closest = min((signature.differences(each.signature, new.signature) for each in comparable), key=len)
    return closest[0] if closest else Difference("other")


def _wrapped(function: Any) -> Iterator[Any]:
    """A function and those that it wraps, outermost first."""
    deepest = 32
    for _ in range(deepest):
        if isinstance(function, functools.partial):
            function = function.func
            continue
        if not callable(function):
            return
        yield function
        function = getattr(function, "__wrapped__", None)


def _codes(function: Any) -> Iterator[CodeType]:
    for each in _wrapped(function):
        code = getattr(each, "__code__", None) or getattr(type(each).__call__, "__code__", None)
        if isinstance(code, CodeType):
            yield code


def _is_eager(function: Any, codes: list[CodeType]) -> bool:
    """An op of JAX's own, which was called outside any `jit`."""
    name = getattr(function, "__qualname__", ".")
    is_jaxs = bool(codes) and all(places.is_in_jax(code.co_filename) for code in codes)
    # JAX exports its own ops jitted. What it exports, or what wraps that, was jitted by its caller.
    module = str(getattr(function, "__module__", ""))
    exported = getattr(sys.modules.get(module), name, None) if module.startswith("jax") else None
    is_callers = not name.startswith("_") and any(each is exported for each in _wrapped(function))
    # Old releases make NumPy's ops as local functions.
    is_op = "." not in name or is_jaxs and os.path.basename(os.path.dirname(codes[0].co_filename)) == "numpy"
    return is_jaxs and is_op and name not in CONTROL_FLOW and not is_callers

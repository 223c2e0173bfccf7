"""Tells the script's functions apart, and finds out why one is compiled again."""

from __future__ import annotations

import collections
import functools
import os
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
    recompile: Difference | None = None


class _Compilation(NamedTuple):
    function: Callable[[], Any]
    signature: Signature


class History:
    def __init__(self) -> None:
        self._earlier: dict[object, collections.deque[_Compilation]] = {}
        self._latest: dict[str, Origin] = {}

    def add(self, name: str, types: Signature) -> Origin:
        """For the function that is being lowered. `types` stand in when its call is not on the stack."""
        frames = [(os.path.basename(frame.f_code.co_filename), frame) for frame in places.frames_in_jax()]
        calls = (private.jit_call(frame.f_locals) for file, frame in frames if file == "pjit.py")
        call = next(filter(None, calls), None)
        source = places.calling_line()
        if call:
            function, info, args, kwargs = call
            codes = list(_codes(function))
            lines = [(code.co_filename, code.co_firstlineno) for code in codes]
            origin = Origin(source, places.users_line(reversed(lines)), _is_eager(function, codes))
            new = _Compilation(weakref.ref(function), signature.of_call(info, args, kwargs))
        else:
            # A backward pass has the name of its function.
            origin = self._latest.get(name, Origin())._replace(source=source)
            lines, new = [], _Compilation(lambda: None, types)
        self._latest[name] = origin
        # `grad(jit(f))` is no recompilation of `f`, nor is one of JAX's own ops on another line.
        transformations = frozenset(file for file, _ in frames if file in TRANSFORMATIONS)
        key = (name, tuple(lines), transformations, None if call and origin.defined else source)
        earlier = self._earlier.setdefault(key, collections.deque(maxlen=REMEMBERED))
        cause = _cause(earlier, new, knows_function=bool(call) and not origin.eager) if earlier else None
        earlier.append(new)
        # One line of Python may run several eager ops of one name.
        is_another_op = origin.eager and cause is not None and cause.cause == "other"
        return origin._replace(recompile=None if is_another_op else cause)


def _cause(earlier: collections.deque[_Compilation], new: _Compilation, knows_function: bool) -> Difference:
    function = new.function()
    comparable = [each for each in reversed(earlier) if not knows_function or each.function() is function]
    if not comparable:
        return Difference("new_function")
    closest = min((signature.differences(each.signature, new.signature) for each in comparable), key=len)
    return closest[0] if closest else Difference("other")


def _codes(function: Any) -> Iterator[CodeType]:
    """The code of a function and of those that it wraps, outermost first."""
    deepest = 32
    for _ in range(deepest):
        if isinstance(function, functools.partial):
            function = function.func
            continue
        if not callable(function):
            return
        code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
        if isinstance(code, CodeType):
            yield code
        function = getattr(function, "__wrapped__", None)


def _is_eager(function: Any, codes: list[CodeType]) -> bool:
    """An op of JAX's own, which was called outside any `jit`."""
    name = getattr(function, "__qualname__", ".")
    is_jaxs = bool(codes) and all(places.is_in_jax(code.co_filename) for code in codes)
    return is_jaxs and "." not in name and name not in CONTROL_FLOW

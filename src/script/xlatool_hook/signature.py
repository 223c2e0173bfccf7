"""What a function was compiled for, and how that differs from an earlier compilation.

Invariant: a signature holds text, so it keeps none of the script's objects alive.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax

from . import private

# The first that differs is the cause.
CAUSES = ("static", "structure", "shape", "dtype", "weak_type", "sharding")
ABSENT = "absent"

# For a cause and an argument, its value.
Signature = dict[tuple[str, str], str]


class Difference(NamedTuple):
    cause: str
    argument: str | None = None
    old: str | None = None
    new: str | None = None


def of_call(info: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Signature:
    signature: Signature = {}
    static_positions = {position % len(args) for position in info.static_argnums if -len(args) <= position < len(args)}
    names = _positional_names(info.fun_signature)
    arguments = [(next(names), value, index in static_positions) for index, value in enumerate(args)]
    arguments += [(name, value, name in info.static_argnames) for name, value in kwargs.items()]
    for name, value, is_static in arguments:
        if is_static:
            # Objects that print alike may still be unequal.
            signature["static", name] = f"{value!r}\0{hash(value)}"
            continue
        leaves, structure = jax.tree_util.tree_flatten_with_path(value)
        signature["structure", name] = str(structure).removeprefix("PyTreeDef(").removesuffix(")")
        for path, leaf in leaves:
            leaf_name = name + jax.tree_util.keystr(path)
            _add_type(signature, leaf_name, private.find("abstract value")(leaf))
            is_placed = not isinstance(leaf, jax.core.Tracer) and private.is_committed(leaf)
            signature["sharding", leaf_name] = str(leaf.sharding) if is_placed else "not committed to a device"
    return signature


def of_types(names: Iterable[str], types: Iterable[Any]) -> Signature:
    """For a program whose call is not on the stack, such as a backward pass."""
    signature: Signature = {}
    for name, abstract in zip(names, types):
        _add_type(signature, name, abstract)
    return signature


def _add_type(signature: Signature, name: str, abstract: Any) -> None:
    signature["shape", name] = str(list(getattr(abstract, "shape", ())))
    signature["dtype", name] = str(getattr(abstract, "dtype", abstract))
    signature["weak_type", name] = "weak" if getattr(abstract, "weak_type", False) else "not weak"


def _positional_names(declared: inspect.Signature | None) -> Iterator[str]:
    rest = "args"
    for parameter in declared.parameters.values() if declared else ():
        if parameter.kind is parameter.VAR_POSITIONAL:
            rest = parameter.name
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield parameter.name
    index = 0
    while True:
        yield f"{rest}[{index}]"
        index += 1


def differences(old: Signature, new: Signature) -> list[Difference]:
    """The most telling first."""
    found = [
        Difference(*key, *_differing_parts(old.get(key, ABSENT), new.get(key, ABSENT)))
        for key in {**new, **old}
        if old.get(key) != new.get(key)
    ]
    return sorted(found, key=lambda difference: CAUSES.index(difference.cause))


def _differing_parts(old: str, new: str) -> tuple[str, str]:
    context, width = 30, 120
    old, new = old.partition("\0")[0], new.partition("\0")[0]
    if old == new:
        return f"{old[:width]}", f"an unequal {new[:width]}"
    start = max(len(os.path.commonprefix([old, new])) - context, 0) if max(len(old), len(new)) > width else 0

    def part(text: str) -> str:
        return ("..." if start else "") + text[start : start + width] + ("..." if len(text) > start + width else "")

    return part(old), part(new)

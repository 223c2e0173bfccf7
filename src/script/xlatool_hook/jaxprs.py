"""Finds what makes a traced function slow to compile: unrolled loops and large constants."""

from __future__ import annotations

import ast
import collections
import functools
import linecache
import math
import statistics
from collections.abc import Iterator
from typing import Any

from . import places

FEWEST_COPIES = 8
FEWEST_OPS = 50
LARGE_CONSTANT_BYTES = 1 << 20
LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _jaxprs(top: Any) -> Iterator[tuple[Any, Any]]:
    """Each nested jaxpr once, with its constants."""
    waiting, seen = [top], set()
    while waiting:
        closed = waiting.pop()
        jaxpr = getattr(closed, "jaxpr", closed)
        if id(jaxpr) in seen:
            continue
        seen.add(id(jaxpr))
        yield jaxpr, getattr(closed, "consts", ())
        for equation in jaxpr.eqns:
            for value in equation.params.values():
                members = value if type(value) in (tuple, list) else [value]
                waiting += [member for member in members if type(member).__name__ in ("Jaxpr", "ClosedJaxpr")]


def _traced_lines(equation: Any) -> list[tuple[str, int]]:
    """The stack that made an equation, innermost first, without the callers of the traced function."""
    frames = equation.source_info.traceback.frames if equation.source_info.traceback else []
    tracing = [
        index
        for index, frame in enumerate(frames)
        if frame.function_name.startswith("trace_to_") and places.is_in_jax(frame.file_name)
    ]
    return [(frame.file_name, frame.line_num) for frame in frames[: max(tracing, default=None)]]


@functools.cache
def _loops_by_line(file: str) -> dict[int, int]:
    """For each line inside a loop, the first line of the outermost loop of its function."""
    found: dict[int, int] = {}
    waiting: list[tuple[ast.AST, int]] = [(ast.parse("".join(linecache.getlines(file))), 0)]
    while waiting:
        node, loop = waiting.pop()
        if isinstance(node, (ast.FunctionDef, ast.Lambda)):
            loop = 0
        elif isinstance(node, LOOPS) and not loop:
            loop = node.lineno
        if loop and isinstance(node, ast.expr):
            found[node.lineno] = loop
        waiting += [(child, loop) for child in ast.iter_child_nodes(node)]
    return found


def unrolled_loops(top: Any) -> list[dict[str, Any]]:
    """An op in a Python loop is traced again and again from one stack."""
    stacks: dict[object, list[Any]] = collections.defaultdict(list)
    for jaxpr, _ in _jaxprs(top):
        for equation in jaxpr.eqns if len(jaxpr.eqns) >= FEWEST_COPIES else ():
            if equation.source_info.traceback:
                codes, offsets = equation.source_info.traceback.raw_frames()
                key = (id(jaxpr), equation.primitive, *map(id, codes), *offsets)
                stacks[key].append(equation)
    copies: dict[str, list[int]] = collections.defaultdict(list)
    for equations in stacks.values():
        lines = _traced_lines(equations[0]) if len(equations) > 1 else []
        loops = [(file, _loops_by_line(file).get(line)) for file, line in lines if places.is_users(file)]
        loops = [(file, line) for file, line in loops if line]
        if loops:
            copies["{}:{}".format(*loops[-1])].append(len(equations))
    found = [(source, min(statistics.multimode(counts)), sum(counts)) for source, counts in copies.items()]
    return [
        {"source": source, "copies": count, "ops": ops}
        for source, count, ops in found
        if count >= FEWEST_COPIES and ops >= FEWEST_OPS
    ]


def large_constants(top: Any) -> list[dict[str, Any]]:
    """Each with the line that uses it first."""
    found: dict[int, dict[str, Any]] = {}
    for jaxpr, values in _jaxprs(top):
        constants = {id(variable): value for variable, value in zip(jaxpr.constvars, values)}
        for equation in jaxpr.eqns:
            for operand in equation.invars:
                value = constants.get(id(operand), getattr(operand, "val", None))
                if value is None or id(value) in found:
                    continue
                size = math.prod(operand.aval.shape) * getattr(operand.aval.dtype, "itemsize", 0)
                if size >= LARGE_CONSTANT_BYTES:
                    shape = f"{operand.aval.dtype}{list(operand.aval.shape)}"
                    source = places.users_line(_traced_lines(equation))
                    found[id(value)] = {"source": source, "shape": shape, "bytes": size}
    return list(found.values())

"""Wraps the functions through which JAX lowers, compiles and executes.

Invariant: each wrapper calls the original exactly once, outside any guard, and returns what it returns.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax

from . import arrays, jaxprs, places, private, signature
from .folder import Folder, NoRoomError
from .history import Compilation, History
from .program import Program

MOST_LOWERED = 1024
SEVERITY = {None: 0, "inf": 1, "nan": 2}


class _Counted:
    """A pytree node around a program's results. Building it counts the call, and gives the results."""

    def __init__(self, program: Program) -> None:
        self.program = program


def _count_and_unwrap(program: Program, children: Any) -> Any:
    program.count()
    return children[0]


@dataclasses.dataclass
class _Lowered:
    """What is known of a module before it is compiled. JAX may compile it again, for other devices."""

    name: str
    times: dict[str, float]
    findings: dict[str, Any] = dataclasses.field(default_factory=dict)
    names: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    compilation: Compilation | None = None


class _Thread(threading.local):
    trace_ms = 0.0
    is_from_cache = False


class Recorder:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._history = History()
        self._thread = _Thread()
        # Keyed by `id`, since a reference would keep modules and executables in memory.
        self._lowered: dict[int, _Lowered] = {}
        self._programs: dict[int, Program] = {}
        jax.tree_util.register_pytree_node(_Counted, lambda node: ([0], node.program), _count_and_unwrap)

    def on_duration(self, event: str, duration_secs: float, **_: object) -> None:
        # The outermost trace ends last.
        if event.endswith("/jaxpr_trace_duration"):
            self._thread.trace_ms = 1e3 * duration_secs

    def on_event(self, event: str, **_: object) -> None:
        if event.endswith("/compilation_cache/cache_hits"):
            self._thread.is_from_cache = True

    def wrap_lower(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def lower(*args: Any, **kwargs: Any) -> Any:
            trace_ms, start = self._thread.trace_ms, time.perf_counter()
            lowered = original(*args, **kwargs)
            self._thread.trace_ms = 0.0
            times = {"trace_ms": trace_ms, "lower_ms": 1e3 * (time.perf_counter() - start)}
            with self._folder.guard("causes of recompilations are missing"):
                self._describe(lowered.module, _Lowered(args[0], times), args[1], kwargs)
            return lowered

        return lower

    def _describe(self, module: Any, lowered: _Lowered, jaxpr: Any, options: dict[str, Any]) -> None:
        self._lowered.pop(id(module), None)
        self._lowered[id(module)] = lowered
        if len(self._lowered) > MOST_LOWERED:
            del self._lowered[next(iter(self._lowered))]
        for kind, key in [("arguments", "arg_names"), ("results", "result_names")]:
            lowered.names[kind] = [str(each or "") for each in options.get(key) or ()]
        names = lowered.names["arguments"]
        has_names = len(names) == len(jaxpr.in_avals) and all(names)
        types = signature.of_types(names if has_names else map("args[{}]".format, itertools.count()), jaxpr.in_avals)
        lowered.compilation = self._history.on_stack(lowered.name, types)
        if not lowered.compilation.origin.eager:
            with self._folder.guard("unrolled loops and large constants are not looked for"):
                lowered.findings.update(constants=jaxprs.large_constants(jaxpr), loops=jaxprs.unrolled_loops(jaxpr))

    def wrap_compile(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def compile_module(*args: Any, **kwargs: Any) -> Any:
            program = None
            with self._folder.guard("a program is missing"):
                program = self._begin(private.CompileCall(original, args, kwargs))
            self._thread.is_from_cache, start = False, time.perf_counter()
            executable = original(*args, **kwargs)
            compile_ms = 1e3 * (time.perf_counter() - start)
            self._programs.pop(id(executable), None)
            if program:
                self._programs[id(executable)] = program
                program.record.update(compile_ms=compile_ms, from_cache=self._thread.is_from_cache)
                with self._folder.guard("an optimized module or its peak memory is missing"):
                    program.write_optimized(executable)
                with self._folder.guard("a compile time is missing"):
                    program.save()
            return executable

        return compile_module

    def _begin(self, call: private.CompileCall) -> Program:
        module = call.module
        name = str(module.operation.attributes["sym_name"]).strip('"')
        lowered = self._lowered.get(id(module)) or _Lowered(name, {})
        record = {"source": places.calling_line(), **lowered.times, **lowered.findings}
        with self._folder.guard("causes of recompilations are missing"):
            compilation = lowered.compilation or self._history.on_stack(lowered.name, {})
            cause = self._history.add(compilation)
            record.update(compilation.origin._asdict(), recompile=cause and cause._asdict())
        lowered.times, lowered.compilation = {}, None
        program = Program(self._folder, name, record, lowered.names)
        program.write_module(module, call.backend, call.options)
        return program

    def wrap_fast_path(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """After a first call, JAX's C++ runs a program from what `original` holds, without Python."""

        def fast_path(*args: Any, **kwargs: Any) -> Any:
            data = original(*args, **kwargs)
            with self._folder.guard("only the first call of a program is seen"):
                program = self._programs.get(id(data.xla_executable))
                if program and not program.is_called:
                    self._folder.report(
                        f"JAX {jax.__version__} went around {private.NAMES['execute'][0]}, so arguments are missing"
                    )
                if program and self._folder.on_nan:
                    return None
                if program:
                    return data._replace(out_pytree_def=_counting(program, data.out_pytree_def))
            return data

        return fast_path

    def wrap_execute(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def execute(runner: Any, *args: Any) -> Any:
            program = self._programs.get(id(getattr(runner, "xla_executable", None)))
            if program is None:
                return original(runner, *args)
            program.count()
            is_first = program.is_first_call()
            is_watched = self._folder.on_nan and program.record.get("call", {}).get("made") != "nan"
            if not is_first and not is_watched:
                return original(runner, *args)
            call = _Call(self._folder, program, is_first)
            with self._folder.guard("a call's arguments are missing"):
                runner = call.watching(runner)
            results = original(runner, *args)
            with self._folder.guard("a call's results are missing"):
                call.finish(runner, results)
            return results

        return execute


def _counting(program: Program, results: Any) -> Any:
    """Two trees compose only if one registry made them."""
    try:
        return private.find("dispatch registry").flatten(_Counted(program))[1].compose(results)
    except ValueError:
        counting: Any = jax.tree_util.tree_structure(_Counted(program))
        return counting.compose(results)


class _Call:
    """One execution, with its arrays in the order of the module's parameters and results."""

    def __init__(self, folder: Folder, program: Program, is_first: bool) -> None:
        self._folder, self._program, self._is_first = folder, program, is_first
        self._arguments: list[Any] | None = None
        self._given: Sequence[Any] = ()

    def watching(self, runner: Any) -> Any:
        """A copy of the runner that shows us the arguments once they are on the devices."""
        place, tokens = runner.in_handler, [None] * len(runner.ordered_effects)

        def place_and_record(args: Sequence[Any]) -> Any:
            self._given, placed = args, place(args)
            with self._folder.guard("a call's arguments are missing"):
                self._start([*tokens, *map(private.plain_array, placed)])
            return placed

        twin = copy.copy(runner)
        twin.in_handler = place_and_record
        return twin

    def _start(self, arguments: list[Any]) -> None:
        if self._is_first:
            self._program.write_arrays("arguments", arguments)
        is_at_risk = self._folder.on_nan and self._program.changes_arguments
        self._arguments = arrays.to_host(arguments, copy=True) if is_at_risk else arguments

    def finish(self, runner: Any, returned: Sequence[Any]) -> None:
        if self._arguments is None:
            return
        remaining = iter(returned)
        # JAX does not return the new value of a `jax.Ref`, but stores it there.
        updates = runner.mut.out_mut if runner.mut else [None] * len(returned)
        values = [next(remaining) if at is None else private.value_of_ref(self._given[at]) for at in updates]
        results = [None] * len(runner.ordered_effects) + list(map(private.plain_array, values))
        if self._is_first:
            self._program.write_arrays("results", results)
        if self._folder.on_nan:
            try:
                self._keep_if_worse(self._arguments, results)
            except NoRoomError as reason:
                self._folder.report(f"--on-nan cannot check some arrays: {reason}")

    def _keep_if_worse(self, arguments: list[Any], results: list[Any]) -> None:
        program = self._program
        made = arrays.worst_value(arrays.to_host(results))
        kept = program.record.get("call", {}).get("made")
        if SEVERITY[made] <= SEVERITY[kept]:
            return
        given = arrays.worst_value(arguments if program.changes_arguments else arrays.to_host(arguments))
        # An infinity may be a mask. But once a call has made one, the NaNs that follow are its effect.
        if SEVERITY[given] >= SEVERITY[made] or (given and kept):
            return
        if not self._is_first:
            program.write_arrays("arguments", arguments)
            program.write_arrays("results", results)
        program.record["call"]["made"] = made
        program.save()

"""Records what a library's tests do with custom calls, a line of JSON for each distinct event.

Beside the files of `adopt`, it installs their help too. Alone, it changes nothing and loads nothing more of JAX.
"""

from __future__ import annotations

import atexit
import functools
import hashlib
import importlib
import json
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import jax
from jax._src import compiler, xla_bridge
from jax._src.interpreters import ad, mlir
from jaxlib import xla_client
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

HERE = Path(__file__).parent
_written: set[str] = set()
_targets: set[str] = set()


def install() -> None:
    _before(mlir, "custom_call", _on_custom_call)
    _before(stablehlo.CustomCallOp, "__init__", _on_other_lowering)
    for name in ("ffi_call", "ffi_lowering", "build_ffi_lowering_function"):
        _before(jax.ffi, name, _on_other_lowering)
    _before(compiler, "compile_or_get_cached", _on_compile)
    if (HERE / "typed_calls.py").exists():
        importlib.import_module(".typed_calls", __package__).install()
        importlib.import_module(".removed_names", __package__).supply()
        for name in ("ir_constant", "ir_constants"):
            _before(jax.interpreters.mlir, name, _on_constant)
        _before(jax.interpreters.mlir, "register_lowering", _on_rule)
        _before(vars(jax.core)["Primitive"], "bind", _on_bind)
    else:
        atexit.register(_look_for_names)
    _before(xla_client, "register_custom_call_target", _on_registration)
    _write({"Started": jax.__version__})


def _before(owner: Any, name: str, observe: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def observed(*args: Any, **keys: Any) -> Any:
        observe(*args, **keys)
        return original(*args, **keys)

    setattr(owner, name, observed)


def _write(record: object) -> None:
    """At once, since a kernel may crash the process."""
    line = json.dumps(record) + "\n"
    if line not in _written:
        _written.add(line)
        with open(HERE / f"{os.getpid()}.jsonl", "a") as file:
            file.write(line)


def _caller(*passing: str) -> FrameType | None:
    """The library's frame, unless JAX itself is calling. `passing` are modules of JAX that only hand a call on."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith((f"{__package__}.", *passing)):
            return None if re.match(r"(jax|jaxlib|jax_plugins|jax_\w+_plugin)(\.|$)", module) else frame
    return None


@functools.cache
def _digest(file: str) -> str:
    """A file is known by its content, since the tests may have installed it anywhere."""
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if os.path.isfile(file) else ""


def _at(frame: FrameType | None, event: object) -> None:
    if frame is not None:
        _write({"At": [_digest(frame.f_code.co_filename), frame.f_lineno or 0, event]})


def _on_registration(name: Any, fn: Any, platform: str = "cpu", api_version: int = 0, *_: Any, **__: Any) -> None:
    if frame := _caller("jax._src.ffi"):
        target = name.decode() if isinstance(name, bytes) else name
        _targets.add(target)
        _at(frame, {"Registration": {"target": target, "is_typed": api_version != 0}})


def _on_custom_call(*_: Any, operands: Any = (), result_types: Any = (), **__: Any) -> None:
    if frame := _caller():
        variables = frame.f_locals.items()
        contexts = {name: len(each.avals_in) for name, each in variables if type(each) is mlir.LoweringRuleContext}
        # An iterator must be left for the call.
        scalars = [_scalar_type(each) for each in operands] if isinstance(operands, (list, tuple)) else []
        _at(frame, {"Lowering": {"operands": scalars, "results": len(result_types), "contexts": contexts}})


def _on_other_lowering(*_: Any, **__: Any) -> None:
    frame = _caller("jaxlib.mlir")
    _at(frame, {"Lowering": {"operands": [], "results": 0, "contexts": {}}})
    # The port's own `custom_call` stands between the op and the rule.
    if frame is not None and "call_target_name" in frame.f_locals:
        _at(frame.f_back, {"Lowering": {"operands": [], "results": 0, "contexts": {}}})


def _scalar_type(value: Any) -> str | None:
    found = re.fullmatch(r"tensor<(i|ui|f)(\d+)>", str(getattr(value, "type", "")))
    if found is None:
        return None
    return "bool_" if found[2] == "1" else {"i": "int", "ui": "uint", "f": "float"}[found[1]] + found[2]


def _on_constant(val: Any, *_: Any, **__: Any) -> None:
    _at(_caller(), {"Constant": type(val).__name__ if type(val) in (bool, int, float, complex) else "array"})


def _on_rule(prim: Any, rule: Any, platform: str | None = None, *_: Any, **__: Any) -> None:
    if platform is not None and not xla_bridge.is_known_platform(platform):
        problem = f"JAX now refuses a rule for `{platform}` where that platform is not installed"
        _at(_caller(), {"Outdated": [problem, "catch NotImplementedError around this call"]})


def _on_bind(primitive: Any, /, *_: Any, **params: Any) -> None:
    rule = ad.primitive_jvps.get(primitive)
    if rule is not None and getattr(rule, "func", None) is not _observed_jvp:
        ad.primitive_jvps[primitive] = functools.partial(_observed_jvp, rule)
    for name, value in params.items():
        try:
            hash(value)
        except TypeError:
            problem = f"the parameter `{name}` is a {type(value).__name__}, and JAX now needs to hash it"
            _at(_caller(), {"Outdated": [problem, "pass a tuple or bytes, and convert it back in the rules"]})


def _observed_jvp(rule: Any, /, *args: Any, **keys: Any) -> Any:
    primals, tangents = rule(*args, **keys)
    while isinstance(rule, functools.partial):
        rule = rule.func
    if isinstance(tangents, (list, tuple)) and any(each is None for each in tangents) and hasattr(rule, "__code__"):
        problem = "this JVP rule returns None as a tangent, which JAX no longer takes"
        advice = "return ad.Zero(jax.typeof(result).to_tangent_aval()), or the real tangent"
        _write(
            {"At": [_digest(rule.__code__.co_filename), rule.__code__.co_firstlineno, {"Outdated": [problem, advice]}]}
        )
    return primals, tangents


def _on_compile(backend: Any, computation: Any, *_: Any, **__: Any) -> None:
    if _targets:
        with computation.context:
            computation.operation.walk(functools.partial(_record_call, backend.platform))


def _record_call(platform: str, op: Any) -> Any:
    attributes = op.attributes
    if op.name.endswith("hlo.custom_call") and attributes["call_target_name"].value in _targets:
        configs = [attributes[name] for name in ("mhlo.backend_config", "backend_config") if name in attributes]
        typed = next((config for config in configs if isinstance(config, ir.DictAttr)), None)
        opaque = typed["opaque"] if typed is not None and "opaque" in typed else None
        has_aliases = "output_operand_aliases" in attributes
        aliases = attributes["output_operand_aliases"] if has_aliases else []
        parts = [
            f"({_buffers(op.operands, attributes, 'operand_layouts')})",
            f"-> ({_buffers(op.results, attributes, 'result_layouts')})",
            *(f"aliasing {' '.join(str(alias).split())}" for alias in aliases),
            "with side effects" * ("has_side_effect" in attributes and attributes["has_side_effect"].value),
            # Its bytes may hold addresses and padding, which differ from run to run.
            f"and {size} bytes of descriptor" if (size := len(getattr(opaque, "value_bytes", b""))) else "",
        ]
        results = [str(result.type) for result in op.results]
        # A typed handler gets only the leaves, from which one flat table of several results can be rebuilt.
        is_flat = len(results) == 1 and results[0].count("tuple<") == 1 and "," in results[0]
        tuples = [str(operand.type) for operand in op.operands] + ([] if is_flat else results)
        call = {
            "target": attributes["call_target_name"].value,
            "is_typed": typed is not None or "api_version" in attributes and attributes["api_version"].value == 4,
            "is_on_cpu": platform == "cpu",
            "interface": " ".join(filter(None, parts)),
            "has_tuples": any("tuple<" in each for each in tuples),
        }
        _write({"Call": call})
    return ir.WalkResult.ADVANCE


def _buffers(values: Any, attributes: Any, key: str) -> str:
    """Each with its type and layout. Sizes are left out, since a test may draw them at random."""
    spelled = []
    for index, value in enumerate(values):
        layout = range(getattr(value.type, "rank", 0))[::-1]
        order = list(attributes[key][index]) if key in attributes and len(layout) > 1 else layout
        spelled.append(f"{getattr(value.type, 'element_type', value.type)}{{{','.join(map(str, order))}}}")
    return ", ".join(spelled)


def _look_for_names() -> None:
    """At the end, when importing more of JAX can no longer hide a missing import from the tests."""
    warnings.simplefilter("ignore")
    for name in json.loads((HERE / "names.json").read_text()):
        if not _exists(name):
            _write({"Missing": name})


def _exists(name: str) -> bool:
    first, *parts = name.split(".")
    found: object = importlib.import_module(first)
    for part in parts:
        if not isinstance(found, ModuleType):
            break
        try:
            found = (
                getattr(found, part) if hasattr(found, part) else importlib.import_module(f"{found.__name__}.{part}")
            )
        except Exception as error:  # noqa: BLE001 (a module of JAX may need another package)
            return not (isinstance(error, ModuleNotFoundError) and str(error.name).split(".")[0] == first)
    return True

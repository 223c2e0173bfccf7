"""Parses and verifies the module on standard input with jaxlib's MLIR, and prints it.

It exits with 0 and the text, or with `INVALID` and the diagnostics as JSON.
"""

from __future__ import annotations

import sys

# `-c` puts the working folder first.
sys.path[:] = [*sys.argv[4:], *filter(None, sys.path)]

import importlib
import importlib.util
import json
from typing import Any

INVALID = 10


def _native(*names: str) -> Any:
    paths = (f"jaxlib.mlir._mlir_libs.{name}" for name in names)
    return importlib.import_module(next(filter(importlib.util.find_spec, paths)))


def _context(ir: Any) -> Any:
    """It lacks `sdy` and `mhlo`, as the MLIR library does, so both take the same text."""
    registry = ir.DialectRegistry()
    _native("_jax_mlir_ext", "register_jax_dialects").register_dialects(registry)
    context = ir.Context()
    context.append_dialect_registry(registry)
    context.allow_unregistered_dialects = True
    for dialect in ("_stablehlo", "_chlo"):
        _native(dialect).register_dialect(context)
    return context


def _run_passes(pipeline: str, module: Any) -> None:
    # Before StableHLO's own passes came with jaxlib, MHLO's had the same expansions.
    if hasattr(_native("_stablehlo"), "register_stablehlo_passes"):
        _native("_stablehlo").register_stablehlo_passes()
    else:
        _native("_mlirHlo").register_mhlo_passes()
        before, found, after = pipeline.partition("chlo-legalize-to-stablehlo")
        pipeline = f"{before}chlo-legalize-to-hlo{after},hlo-legalize-to-stablehlo" if found else pipeline
    passes = importlib.import_module("jaxlib.mlir.passmanager").PassManager
    passes.parse(f"builtin.module({pipeline})").run(module.operation)


def main(form: str, locations: str, pipeline: str) -> int:
    ir = importlib.import_module("jaxlib.mlir.ir")
    print("\0xlatool", flush=True)
    with _context(ir):
        try:
            module = ir.Module.parse(sys.stdin.buffer.read())
            if pipeline:
                _run_passes(pipeline, module)
        except ir.MLIRError as error:
            print(json.dumps([[each.message, str(each.location)] for each in error.error_diagnostics]))
            return INVALID
        options = {"enable_debug_info": locations == "true", "print_generic_op_form": form == "generic"}
        sys.stdout.buffer.write(module.operation.get_asm(binary=True, **options))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:4]))

"""The main module of the Python inside xlatool. Every call from there passes through `gate`."""

from __future__ import annotations

import json
import sys
import types


def search_first(site: str) -> None:
    sys.path.insert(0, site)


def define(name: str, source: str) -> None:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))  # noqa: S102 (the source is xlatool's own)


def gate(request: bytes, *blobs: bytes | memoryview) -> tuple[bytes, object]:
    """A function gives what JSON can hold, or bytes, or a pair of the two."""
    path, keywords = json.loads(request)
    module, _, function = path.rpartition(".")
    try:
        result = getattr(sys.modules[module], function)(*blobs, **keywords)
    except Exception as error:  # noqa: BLE001 (foreign code may raise anything)
        is_from_xla = type(error).__name__.endswith("RuntimeError")
        return json.dumps({"Err": str(error) if is_from_xla else f"{type(error).__name__}: {error}"}).encode(), b""
    if isinstance(result, bytes):
        result = None, result
    answer, data = result if isinstance(result, tuple) else (result, b"")
    return json.dumps({"Ok": answer}).encode(), data

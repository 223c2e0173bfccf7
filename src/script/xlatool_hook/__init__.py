"""Records or replaces the JAX programs of this process. docs/capture.md and docs/speedup.md have the formats."""

from __future__ import annotations

import importlib
import os
import sys

import jax

from . import private
from .folder import Folder
from .recorder import Recorder
from .replacer import apply

__all__ = ["apply", "capture", "hide_own_frames", "port"]


def capture(path: str) -> None:
    folder = Folder(path)
    recorder = Recorder(folder)
    jax_title = f"JAX {jax.__version__}"
    for role, wrap, consequence in [
        ("compile", recorder.wrap_compile, "no program is recorded"),
        ("lower", recorder.wrap_lower, "causes of recompilations and lowering times are missing"),
        ("execute", recorder.wrap_execute, "arguments, results and calls are missing"),
        ("fast path", recorder.wrap_fast_path, "only the first call of each program is seen"),
    ]:
        if not private.replace(role, wrap):
            folder.report(f"{jax_title} lacks {private.NAMES[role][0]}, so {consequence}; try a newer xlatool")
    private.replace("fast path of pmap", recorder.wrap_fast_path)
    with folder.guard("tracing times are missing"):
        jax.monitoring.register_event_duration_secs_listener(recorder.on_duration)
        jax.monitoring.register_event_listener(recorder.on_event)
        private.watch_for_bypass("compile", lambda problem: folder.report(f"{problem}, so a program is missing"))
        private.watch_for_bypass("lower", lambda problem: folder.report(f"{problem}, so lowering times are missing"))


def port(path: str) -> None:
    """Starts the observer that `xlatool port` has written into that folder."""
    sys.path.append(path)
    try:
        observer = importlib.import_module("xlatool_port.observer")
    finally:
        sys.path.remove(path)
    observer.install()


def hide_own_frames() -> None:
    """Else JAX takes them for the user's, in tracebacks and in a module's locations."""
    for role in ("hide from tracebacks", "hide from locations"):
        if hide := private.find(role):
            hide(os.path.dirname(__file__))

"""Hands JAX's compiler the modules and options of a folder that `xlatool speedup` wrote.

Invariant: it needs only JAX and `private.py`, since those two files also make the folder's `speedups.py`.
Invariant: whatever goes wrong with a replacement, the script gets its own program.
"""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import copy
import functools
import hashlib
import json
import os
import platform
from collections.abc import Callable
from typing import Any

import jax
import jaxlib
import numpy as np

from .private import CompileCall, find, replace, watch_for_bypass

# A release of JAX has one XLA, in jaxlib and in its plugins.
JAXS_COMPILERS = ("jaxlib", "xla_cuda_plugin", "xla_rocm_plugin")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _signature(module: Any) -> str:
    for op in module.body.operations:
        if op.operation.name == "func.func" and op.attributes["sym_name"].value == "main":
            return _digest(str(op.attributes["function_type"]))
    raise ValueError("the module has no function `main`")


def module_key(module: Any) -> dict[str, str]:
    """What a program is known by. Source lines are left out, so the script may be edited and moved."""
    return {
        "name": module.operation.attributes["sym_name"].value,
        "signature": _signature(module),
        "code": _digest(module.operation.get_asm(enable_debug_info=False)),
    }


def _device_name(device: Any) -> str:
    """What xlatool's reports have in parentheses, as in `cuda (NVIDIA H200)`."""
    if device.platform != "cpu":
        return str(device.device_kind)
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as file:
        for line in file:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def _option_text(value: object) -> str:
    """XLA converts text to an option's type, and takes a list only as text."""
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _start_cudnn(devices: list[Any]) -> None:
    """cuDNN cannot start inside a CUDA graph, and a program from JAX's caches has not started it."""

    def convolve() -> None:
        options = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_command_buffer": ""}
        for device in devices:
            x = jax.device_put(np.ones((8, 8, 4, 4), np.float32), device)
            lowered = jax.jit(lambda x: jax.lax.conv(x, x[..., :3, :3], (1, 1), "VALID")).lower(x)
            lowered.compile(options)(x).block_until_ready()

    # The script's thread may be tracing.
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        thread.submit(convolve).result()


class Replacer:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        with open(os.path.join(folder, "speedups.json"), encoding="utf-8") as file:
            self._replacements: list[dict[str, Any]] = json.load(file)["replacements"]
        self._unmet = {each["key"]["name"]: each["function"] for each in self._replacements}
        self._said: set[str] = set()
        self._process = os.getpid()

    def say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            with contextlib.suppress(OSError):
                os.write(2, f"xlatool apply: {message}\n".encode(errors="backslashreplace"))

    def say_unmet(self) -> None:
        if self._unmet and os.getpid() == self._process:
            self.say(f"did not replace {', '.join(self._unmet.values())}: not compiled in this process")

    def wrap_compile(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def compile_module(*args: Any, **kwargs: Any) -> Any:
            function = "a program"
            try:
                call = CompileCall(original, args, kwargs)
                name = call.module.operation.attributes["sym_name"].value
                if named := [each for each in self._replacements if each["key"]["name"] == name]:
                    function = named[0]["function"]
                    self._unmet.pop(name, None)
                    chosen = self._choose(named, call)
                    executable = self._compile(chosen, call)
                    self.say(f"replaced {function} ({self._summary(chosen)})")
                    return executable
            except Exception as error:  # noqa: BLE001
                self.say(f"did not replace {function}: {' '.join(str(error).split())[:500]}")
            return original(*args, **kwargs)

        vars(compile_module)["xlatool_folder"] = self._folder
        return compile_module

    def _choose(self, named: list[dict[str, Any]], call: CompileCall) -> dict[str, Any]:
        measured = named[0]
        device = _device_name(call.backend.local_devices()[0])
        if not measured["device"].endswith(f" ({device})"):
            raise LookupError(f"it was measured on {measured['device']}, and this is {device}")
        if measured["compiler"].split()[:2] not in ([name, jaxlib.__version__] for name in JAXS_COMPILERS):
            raise LookupError(f"it was measured with {measured['compiler']}, and this is jaxlib {jaxlib.__version__}")
        key = module_key(call.module)
        for each in named:
            if each["key"] == key:
                return each
        if any(each["key"]["signature"] == key["signature"] for each in named):
            hint = "" if os.environ.get("PYTHONHASHSEED") else "; if the script is the same, set PYTHONHASHSEED=0"
            raise LookupError(f"its code, constants, shardings or donations are not those that were measured{hint}")
        raise LookupError("its shapes or types are not those that were measured")

    def _compile(self, replacement: dict[str, Any], call: CompileCall) -> Any:
        module, options = call.module, copy.deepcopy(call.options)
        if replacement["module"]:
            with open(os.path.join(self._folder, replacement["module"]), encoding="utf-8") as file:
                text = file.read()
            module = type(module).parse(text, module.context)
            # It was measured so, and Shardy aborts on a sharding that has no mesh.
            if "sdy.mesh" not in text and hasattr(options.executable_build_options, "use_shardy_partitioner"):
                options.executable_build_options.use_shardy_partitioner = False
            if _signature(module) != replacement["key"]["signature"]:
                raise ValueError(f"{replacement['module']} has other parameters or results")
        overrides = {name: _option_text(value) for name, value in replacement["compiler_options"].items()}
        if "CONVOLUTION" in overrides.get("xla_gpu_enable_command_buffer", ""):
            _start_cudnn(call.local_devices)
        options.env_option_overrides = list({**dict(options.env_option_overrides), **overrides}.items())
        return call.make_with(module, options)

    @staticmethod
    def _summary(replacement: dict[str, Any]) -> str:
        changes = [f"{name}={_option_text(value)}" for name, value in replacement["compiler_options"].items()]
        return f"measured {replacement['speedup']:.2f}x: " + " ".join(filter(None, [replacement["module"], *changes]))


def apply(folder: str) -> None:
    """Replaces the programs that are compiled from now on."""
    folder = os.path.realpath(folder)
    if getattr(find("compile"), "xlatool_folder", None) == folder:
        return
    replacer = Replacer(folder)
    if replace("compile", replacer.wrap_compile):
        watch_for_bypass("compile", lambda problem: replacer.say(f"{problem}, so a program was not replaced"))
        atexit.register(replacer.say_unmet)
    else:
        replacer.say(f"nothing is replaced: this xlatool does not know how JAX {jax.__version__} compiles")

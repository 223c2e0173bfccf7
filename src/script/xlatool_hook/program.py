"""One compiled module's files: its text, its record and one of its calls."""

from __future__ import annotations

import json
import math
import os
import re
import shlex
import time
from collections.abc import Sequence
from typing import Any

import jax
import jaxlib

from . import arrays
from .folder import Folder, NoRoomError
from .replacer import module_key

# A larger constant counts as an array, for --no-arrays and --max-size.
MOST_ELEMENTS = 256
ELIDED = re.compile(r"__elided__> : tensor<((?:\d+x)*)\D+(\d+)")
OPTIONS_THAT_JAX_SETS = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}


class Program:
    def __init__(self, folder: Folder, name: str, record: dict[str, Any], names: dict[str, list[str]]) -> None:
        """`names` has JAX's names for the `arguments` and the `results`."""
        self._folder, self._name, self._names = folder, name, names
        self.record = {"eager": False, **record, "process": os.getpid(), "started": time.time(), "lacks": []}
        self.record.update(jax=jax.__version__, jaxlib=jaxlib.__version__)
        self._stem = folder.new_module(name)
        file, self._counts, self._index = folder.new_counter()
        self.record["counter"] = {"file": file, "index": self._index}
        self.changes_arguments = True
        self.is_called = False

    def count(self) -> None:
        self._counts[self._index] += 1

    def is_first_call(self) -> bool:
        was_called, self.is_called = self.is_called, True
        return not was_called

    def save(self) -> None:
        self._folder.write(f"{self._stem}/record.json", json.dumps(self.record, indent=1).encode())

    def _lacks(self, what: str, reason: object) -> None:
        self.record["lacks"].append(f"its {what} are missing: {reason}")
        if self._folder.keeps_arrays:
            self._folder.report(
                f"the {what} of {'eager ops' if self.record['eager'] else self._name} are missing: {reason}"
            )

    def write_module(self, module: Any, backend: Any, options: Any) -> None:
        """Before the compiler runs, since that may crash."""
        debug_options = options.executable_build_options.debug_options
        flags = shlex.split(os.environ.get("XLA_FLAGS", ""))
        flags += [
            f"--{name}={json.dumps(value)}"
            for name, value in OPTIONS_THAT_JAX_SETS.items()
            if getattr(debug_options, name, None) == value
        ]
        device = backend.local_devices()[0]
        self.record.update(platform=device.platform, device=device.device_kind, xla_flags=flags)
        with self._folder.guard("`apply` cannot know a program"):
            self.record["key"] = module_key(module)
        text = module.operation.get_asm(enable_debug_info=True, large_elements_limit=MOST_ELEMENTS)
        self.changes_arguments = "tf.aliasing_output" in text or "jax.buffer_donor" in text
        if elided := ELIDED.findall(text):
            # A byte takes two hexadecimal digits.
            size = sum(math.prod(map(int, dims.split("x")[:-1])) * max(int(bits), 8) // 4 for dims, bits in elided)
            try:
                self._folder.reserve(size, self.record["eager"])
                text = module.operation.get_asm(enable_debug_info=True)
            except NoRoomError as reason:
                self._lacks("large constants", reason)
        self.save()
        self._folder.write(f"{self._stem}/compile_options.pb", options.SerializeAsString())
        self._folder.write(f"{self._stem}/module.mlir", text.encode())

    def write_optimized(self, executable: Any) -> None:
        sizes = executable.get_compiled_memory_stats()
        held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
        self.record["peak_bytes"] = held + sizes.temp_size_in_bytes
        text = executable.hlo_modules()[0].to_string()
        self._folder.write(f"{self._stem}.{self.record['platform']}_after_optimizations.txt", text.encode())

    def write_arrays(self, kind: str, values: Sequence[Any]) -> None:
        """Adds the `arguments` or the `results` to the recorded call, which begins with its arguments."""
        is_eager = self.record["eager"]
        if kind == "arguments":
            self.record["call"] = {"number": self._counts[self._index], "started": time.time()}
        elif "arguments" not in self.record["call"]:
            return
        try:
            self._folder.check_size(sum(getattr(value, "nbytes", 0) for value in values), is_eager)
            is_on_device = any(isinstance(value, jax.Array) for value in values)
            digests = self._folder.store(arrays.to_host(values) if is_on_device else values, is_eager)
        except NoRoomError as reason:
            self._lacks(kind, reason)
        else:
            # Tokens and constants come first, and have no names.
            names = ([""] * len(values) + self._names.get(kind, []))[-len(values) :]
            self.record["call"][kind] = [{"name": name, "array": digest} for name, digest in zip(names, digests)]
        self.save()

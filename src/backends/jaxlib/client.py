"""Drives jaxlib's client for xlatool: compiles, takes arrays, executes and times."""

from __future__ import annotations

import ctypes
import importlib
import re
import sys
import time
from typing import Any

import numpy as np
import xlatool_imports
import xlatool_releases as releases
from xlatool_releases import xla

LEGACY, TYPED_FFI = 0, 1
# How long executions go on before xlatool hears of them.
BATCH_SECONDS = 0.1


class Started:
    client: Any = None
    # The CUDA plugin's C API.
    plugin: object = None
    recording: Any = None

    def devices(self, count: int | None = None) -> list[Any]:
        return sorted(self.client.devices(), key=lambda device: (device.process_index, device.id))[:count]


class Argument:
    """One parameter's shards on this process's devices."""

    def __init__(self, shards: list[Any], devices: list[Any], memory_kind: str | None, is_donated: bool) -> None:
        self.shards, self.devices, self.memory_kind, self.is_donated = shards, devices, memory_kind, is_donated

    def send(self) -> int:
        """Gives the bytes that were copied. An executable writes into what is donated, so that is always a copy."""
        own = [device for device in self.devices if device.process_index == started.client.process_index()]
        with releases.without_jax():
            sent = [releases.put(self.shards[at], on, self.memory_kind, self.is_donated) for at, on in enumerate(own)]
            xla.batched_block_until_ready(sent)
            self.array = releases.assemble(sent, self.devices, self.memory_kind)
            return sum(shard.nbytes for at, shard in enumerate(self.shards) if not _is_shared(shard, sent[at]))


class Loaded:
    def __init__(self, executable: Any, devices: int) -> None:
        self.executable, self.devices = executable, started.devices(devices)
        self.arguments: list[Argument] = []
        self.results: Any = None
        self.has_run = False


started = Started()
executables: list[Loaded] = []
results: list[list[Any]] = []
stubs: list[object] = []


def abilities() -> list[object]:
    version = [int(part) for part in releases.stablehlo_version().split(".")]
    modules = releases.kernel_modules()
    kernels = {target: name for name in modules for target in importlib.import_module(name).registrations()}
    return [version, releases.can_swap_modules(), kernels]


def import_kernels(modules: list[str]) -> None:
    for module in map(importlib.import_module, modules):
        xlatool_imports.finish_numpy()
        # It finds LAPACK's routines in SciPy, and the kernels crash without them.
        if hasattr(module, "initialize"):
            module.initialize()


def start_cpu(devices: int) -> list[object]:
    node = sys.modules.get("xlatool_node")
    started.client = releases.cpu_client(devices, **(node.cpu_options() if node else {}))
    return _describe()


def start_cuda(plugin: str, options: dict[str, object]) -> list[object]:
    node = sys.modules.get("xlatool_node")
    started.plugin = xla.load_pjrt_plugin("cuda", plugin, None)
    xla.initialize_pjrt_plugin("cuda")
    started.client = xla.get_c_api_client("cuda", options, node.own.client if node else None)
    return _describe()


def _describe() -> list[object]:
    devices = started.devices()
    return [[device.id for device in devices], devices[0].device_kind, started.client.platform_version]


def _register_typed(target: str, address: int | None) -> None:
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = signature(("PyCapsule_New", ctypes.pythonapi))(address, None, None)
    xla.register_custom_call_target(target, capsule, "Host", TYPED_FFI)


def register_handler(target: str, address: int) -> None:
    releases.check_ffi()
    _register_typed(target, address)


def register_own(target: str, module: str) -> None:
    kernel = sys.modules[module].registrations()[target]
    xla.register_custom_call_target(target, kernel, "Host", TYPED_FFI if target.endswith("_ffi") else LEGACY)


def register_stub(target: str, fails: bool) -> None:
    """A handler that does nothing, or fails with its target's name. customcall/cpp/ffi_abi.h has the layouts."""
    function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    message = ctypes.create_string_buffer(target.encode())
    version_0_1, internal_error = 1 << 32, 13

    def words(address: int, count: int) -> Any:
        return (ctypes.c_uint64 * count).from_address(address)

    def handle(frame: int) -> object:
        _, metadata_query, api = words(frame, 3)
        if metadata_query:
            words(words(metadata_query, 4)[3], 4)[1:] = [24, 0, version_0_1]
            return None
        if not fails:
            return None
        arguments = (ctypes.c_uint64 * 4)(32, 0, ctypes.addressof(message), internal_error)
        return function(words(api, releases.ERROR_CREATE_AT + 1)[-1])(ctypes.addressof(arguments))

    handler = function(handle)
    stubs.append(handler)
    _register_typed(target, ctypes.cast(handler, ctypes.c_void_p).value)


def _keep(executable: Any, devices: int) -> int:
    executables.append(Loaded(executable, devices))
    return len(executables) - 1


def compile_code(code: bytes, options: bytes, devices: int, is_hlo: bool) -> int:
    mlir = releases.to_mlir(code) if is_hlo else code
    parsed = xla.CompileOptions.ParseFromString(options)
    return _keep(releases.compile_and_load(started.client, mlir, started.devices(devices), parsed), devices)


def compile_in_place_of(code: bytes, options: bytes, optimized: bytes, devices: int, is_hlo: bool) -> int:
    """Runs the passes on `code`, and generates machine code for `optimized` in its place."""
    seen: list[bytes] = []

    def swap(module: bytes) -> bytes:
        seen.append(module)
        return optimized

    with releases.after_scheduling(started.plugin, swap):
        handle = compile_code(code, options, devices, is_hlo)
    if len(seen) != 1:
        raise RuntimeError(f"jaxlib scheduled {len(seen)} modules, and only one can be replaced")
    return handle


def load(code: bytes, options: bytes, devices: int) -> int:
    parsed = xla.CompileOptions.ParseFromString(options)
    return _keep(releases.deserialize(started.client, code, started.devices(devices), parsed), devices)


def serialize(handle: int) -> bytes:
    return bytes(started.client.serialize_executable(executables[handle].executable))


def optimized(handle: int) -> bytes:
    return bytes(executables[handle].executable.hlo_modules()[0].as_serialized_hlo_module_proto())


def costs(handle: int) -> dict[str, float]:
    return {name: float(value) for name, value in releases.costs(executables[handle].executable).items()}


def memory_use(handle: int) -> dict[str, int]:
    stats = executables[handle].executable.get_compiled_memory_stats()
    theirs = {
        "code": "generated_code",
        "argument": "argument",
        "output": "output",
        "alias": "alias",
        "temporary": "temp",
    }
    return {f"{ours}_bytes": getattr(stats, f"{name}_size_in_bytes") for ours, name in theirs.items()}


def _dtype(element: str) -> Any:
    """NumPy's type for one of HLO's."""
    if element == "pred":
        return np.dtype(bool)
    kind, bits, variant = re.split(r"(\d+)", element, maxsplit=1)
    name = {"s": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}[kind] + bits
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, f"{name}_{variant}" if variant else name))


def _is_shared(shard: Any, array: Any) -> bool:
    return not shard.size or bool(shard.__array_interface__["data"][0] == array.unsafe_buffer_pointer())


def add_argument(
    *buffers: memoryview | bytes,
    handle: int,
    element: str,
    dims: list[int],
    minor_to_major: list[int],
    memory_kind: str | None,
    is_donated: bool,
) -> int:
    def shard(buffer: memoryview | bytes) -> Any:
        if element == "token":
            return np.zeros(0, bool)
        array = np.frombuffer(buffer, _dtype(element)).reshape(dims)
        # jaxlib sends every array row by row, so the bytes must be in the executable's order already.
        return array.transpose(minor_to_major[::-1]).reshape(-1).reshape(dims)

    loaded = executables[handle]
    loaded.arguments.append(Argument([shard(buffer) for buffer in buffers], loaded.devices, memory_kind, is_donated))
    return loaded.arguments[-1].send()


def free_arrays(handle: int) -> None:
    loaded = executables[handle]
    loaded.arguments, loaded.results, loaded.has_run = [], None, False
    results.clear()


def execute(handle: int, most: int) -> list[float]:
    end = time.perf_counter() + BATCH_SECONDS
    times = [_execute(executables[handle])]
    while len(times) < most and time.perf_counter() < end:
        times.append(_execute(executables[handle]))
    return times


def _execute(loaded: Loaded) -> float:
    """The milliseconds from the call until every device has finished."""
    loaded.results = None
    for argument in loaded.arguments:
        if argument.is_donated and loaded.has_run:
            argument.send()
    loaded.has_run = True
    arrays, run = [argument.array for argument in loaded.arguments], loaded.executable.execute_sharded
    start = time.perf_counter()
    loaded.results = run(arrays, with_tokens=True)
    loaded.results.consume_token().block_until_ready()
    return 1e3 * (time.perf_counter() - start)


def start_profile() -> bool:
    """Says whether it records a GPU."""
    profiler = releases.profiler()
    if started.plugin is not None:
        profiler.register_plugin_profiler(started.plugin)
    options = profiler.ProfileOptions()
    options.python_tracer_level, options.enable_hlo_proto = 0, False
    started.recording = profiler.ProfilerSession(options)
    return started.plugin is not None


def stop_profile() -> bytes:
    return bytes(started.recording.stop())


def keep_results(handle: int) -> int:
    """Gives the handle of the first."""
    first = len(results)
    with releases.without_jax():
        results.extend(executables[handle].results.disassemble_into_single_device_arrays())
    return first


def fetch(handle: int, shard: int) -> tuple[object, object]:
    with releases.without_jax():
        array = np.asarray(releases.to_numpy(results[handle][shard]), order="C")
    return list(array.shape), array.reshape(-1).view(np.uint8)

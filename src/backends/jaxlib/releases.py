"""All that differs between the releases of jaxlib, from 0.4.30 on. Its names are private, and move."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import re
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any


def _first_module(*names: str) -> Any:
    for name in names:
        if importlib.util.find_spec(name):
            return importlib.import_module(name)
    return None


xla: Any = _first_module("jaxlib._jax", "jaxlib.xla_extension")
hlo: Any = _first_module("jaxlib._hlo") or xla
transforms: Any = _first_module("jaxlib._xla")
_VERSION = tuple(map(int, re.findall(r"\d+", importlib.import_module("jaxlib").__version__)))


def _takes(function: Any, parameter: str) -> bool:
    return f"{parameter}:" in (function.__doc__ or "")


# Some of these releases crash when their key-value store returns bytes.
_HAS_OLD_STORE = xla.__name__.endswith("xla_extension")
_X64 = {"enable_x64": True} if _takes(xla.batched_device_put, "enable_x64") else {}
if not _X64:
    xla.jax_jit.set_thread_local_state_initialization_callback(lambda: None)
    xla.jax_jit.global_state().enable_x64 = True
    with contextlib.suppress(AttributeError):
        xla.jax_jit.global_state().enable_memories = True


class ShapedArray:
    """All that jaxlib reads of JAX's class of this name."""

    def __init__(self, shape: Sequence[int], dtype: Any, weak_type: bool = False, **_: object) -> None:
        self.shape, self.dtype, self.weak_type = tuple(shape), dtype, weak_type


@contextlib.contextmanager
def without_jax() -> Iterator[None]:
    """jaxlib imports JAX for that one class, which takes five times as long as all the rest."""
    names = [] if "jax" in sys.modules else ["jax", "jax.core", "jax._src", "jax._src.core"]
    stand_in = types.ModuleType("jax")
    vars(stand_in).update(ShapedArray=ShapedArray, __path__=[])
    sys.modules.update(dict.fromkeys(names, stand_in))
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]


def stablehlo_version() -> str:
    return str(importlib.import_module("jaxlib.mlir.dialects.stablehlo").get_current_version())


def cpu_client(devices: int, **cluster: object) -> Any:
    if cluster and devices > 1 and _VERSION < (0, 4, 38):
        raise RuntimeError(
            "before jaxlib 0.4.38, Gloo can hang when a process has several devices: start a node for each"
        )
    if _takes(xla.get_tfrt_cpu_client, "num_devices"):
        return xla.get_tfrt_cpu_client(num_devices=devices, **cluster)
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count={devices}"
    return xla.get_tfrt_cpu_client(**cluster)


def heartbeat(seconds: int) -> dict[str, int]:
    """The options for the coordination service, and for its clients, that give a node up after so long."""
    if _takes(xla.get_distributed_runtime_client, "heartbeat_timeout"):
        return {"heartbeat_timeout": seconds}
    return {"heartbeat_interval": 1, "max_missing_heartbeats": seconds}


def store(client: Any, key: str, value: bytes) -> None:
    if _HAS_OLD_STORE:
        client.key_value_set(key, value.hex())
    else:
        client.key_value_set_bytes(key, value)


def stored(client: Any, key: str, milliseconds: int) -> bytes:
    if _HAS_OLD_STORE:
        return bytes.fromhex(client.blocking_key_value_get(key, milliseconds))
    return bytes(client.blocking_key_value_get_bytes(key, milliseconds))


def to_hlo(stablehlo: bytes) -> bytes:
    computation = xla.mlir.mlir_module_to_xla_computation(stablehlo.decode(), False, False)
    return bytes(computation.as_serialized_hlo_module_proto())


def to_mlir(proto: bytes) -> bytes | str:
    if hasattr(xla.mlir, "hlo_to_stablehlo"):
        return bytes(xla.mlir.hlo_to_stablehlo(proto))
    return str(xla.mlir.xla_computation_to_mlir_module(hlo.XlaComputation(proto)))


def compile_and_load(client: Any, code: bytes | str, devices: Sequence[Any], options: Any) -> Any:
    if hasattr(client, "compile_and_load"):
        return client.compile_and_load(code, list(devices), options)
    return client.compile(code, options)


def deserialize(client: Any, code: bytes, devices: Sequence[Any], options: Any) -> Any:
    if _takes(client.deserialize_executable, "executable_devices"):
        return client.deserialize_executable(code, list(devices), options)
    return client.deserialize_executable(code, options)


def profiler() -> Any:
    return _first_module("jaxlib._profiler") or xla.profiler


# Where `error_create` lies in XLA_FFI_Api, in words.
ERROR_CREATE_AT = 3 if _VERSION < (0, 4, 31) else 6


def kernel_modules() -> list[str]:
    names = [f"jaxlib.cpu.{name}" for name in ("_lapack", "_sparse", "_math")]
    return [name for name in names if importlib.util.find_spec(name)]


def check_ffi() -> None:
    if _VERSION < (0, 4, 31):
        raise RuntimeError("jaxlib 0.4.30 is older than XLA's stable FFI, which kernels need: use 0.4.31 or later")


def can_swap_modules() -> bool:
    return hasattr(transforms, "register_xla_transform")


@contextlib.contextmanager
def after_scheduling(plugin: object | None, transform: Callable[[bytes], bytes]) -> Iterator[None]:
    """Lets `transform` replace the module that is being compiled, once every pass has run."""
    post_scheduler = 1
    suffix, where = ("", ()) if plugin is None else ("_c_api", (plugin,))
    getattr(transforms, f"register_xla_transform{suffix}")(*where, "xlatool", post_scheduler, transform)
    try:
        yield
    finally:
        getattr(transforms, f"clear_xla_transform{suffix}")(*where, "xlatool", post_scheduler)


def _replicated(devices: Sequence[Any], memory_kind: str | None) -> Any:
    return xla.GSPMDSharding(tuple(devices), hlo.HloSharding.replicate(), memory_kind=memory_kind)


def put(shard: Any, device: Any, memory_kind: str | None, copy: bool) -> Any:
    described = ShapedArray(shard.shape, shard.dtype)
    return xla.batched_device_put(described, _replicated([device], memory_kind), [shard], [device], True, copy, **_X64)


def assemble(shards: Sequence[Any], devices: Sequence[Any], memory_kind: str | None) -> Any:
    """One argument of this process's shards. It claims to be replicated, which no executable checks."""
    if len(devices) == 1:
        return shards[0]
    return xla.ArrayImpl(shards[0].aval, _replicated(devices, memory_kind), list(shards), True, True)


def to_numpy(array: Any) -> Any:
    if hasattr(array, "_single_device_array_to_np_array"):
        return array._single_device_array_to_np_array()
    return array._single_device_array_to_np_array_did_copy()[0]


def costs(executable: Any) -> dict[str, float]:
    found = executable.cost_analysis()
    return dict(found[0] if isinstance(found, list) else found)

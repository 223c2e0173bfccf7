"""Registers this folder's custom call targets with JAX. Run `make` here first. Written by xlatool."""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or not __package__:
    from xlatool_loader import Capsule, KernelError, Symbol, address_of
else:
    from .xlatool_loader import Capsule, KernelError, Symbol, address_of

# Where each kernel is, by its name and platform. Paths are relative to this folder.
KERNELS: dict[tuple[str, str], Symbol | Capsule] = {}

_FOLDER = Path(__file__).resolve().parent
_XLA_PLATFORMS = {"cpu": ["cpu"], "gpu": ["CUDA", "ROCM"]}
_CAPSULE_NAME = b"xla._CUSTOM_CALL_TARGET"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def register(
    kernels: Mapping[Any, object] | None = None,
    *,
    libraries: Sequence[str | os.PathLike[str]] = (),
    nested_tuples: bool = False,
) -> None:
    """Binds every kernel to its trampolines, and registers those.

    kernels: PyCapsules or function pointers to use in place of `KERNELS`, by name or by (name, "cpu" or "gpu").
        For a kernel on both platforms, a bare name means the CPU's.
    libraries: shared libraries to search first for each kernel's symbol.
    nested_tuples: whether this JAX passes tuples to legacy CPU targets as nested tables, as 0.4.28 and older do.
    """
    trampolines = load_trampolines()
    trampolines.XlatoolSetHostNestsTuples(ctypes.c_bool(nested_tuples))
    for target in _targets(trampolines):
        name, platform = _kernel_of(target)
        try:
            address = _find(name, platform, kernels or {}, libraries)
        except KernelError as error:
            # A package serves machines with no GPU too, where its GPU library may not load.
            if platform == "gpu" and not any(map(os.path.exists, ["/dev/nvidiactl", "/dev/kfd", "/dev/dxg"])):
                continue
            raise KernelError(f"{name} ({platform}): {error}") from error
        bind(target, address)


def register_one(name: str, platform: str, kernel: object) -> Any:
    """Binds one kernel of `KERNELS`, and registers its trampolines. Gives its `XlatoolKernel`."""
    targets = [target for target in _targets(load_trampolines()) if _kernel_of(target) == (name, platform)]
    bound = [bind(target, kernel) for target in targets]
    return bound[0]


def _kernel_of(target: Target) -> tuple[str, str]:
    kernel = target.kernel.contents
    return kernel.name.decode(), ("cpu", "gpu")[kernel.platform]


def bind(target: Target, kernel: object) -> Any:
    """Registers one trampoline with its kernel. Gives its `XlatoolKernel`."""
    address = target.kernel.contents.function = address_of(kernel)
    capsule = _new_capsule(target.function or address, _CAPSULE_NAME, None)
    for xla_platform in _XLA_PLATFORMS[_kernel_of(target)[1]]:
        _register_target(target.name.decode(), capsule, xla_platform, is_typed=target.api_version == 4)
    return target.kernel.contents


def _find(name: str, platform: str, given: Mapping[Any, object], libraries: Sequence[str | os.PathLike[str]]) -> int:
    unqualified = given.get(name) if platform == "cpu" or (name, "cpu") not in KERNELS else None
    if (kernel := given.get((name, platform), unqualified)) is not None:
        return address_of(kernel)
    source = KERNELS[name, platform]
    if isinstance(source, Capsule):
        return source.load(_FOLDER, platform)
    return source.load(_FOLDER, [os.path.abspath(library) for library in libraries])


def _jaxlib_version() -> tuple[int, ...]:
    from jaxlib import version

    return tuple(int(part) for part in version.__version__.split(".")[:2])


def _register_target(name: str, capsule: object, platform: str, is_typed: bool) -> None:
    # Unlike jax.ffi, this entry is in every release. It counts 0 for legacy and 1 for typed.
    from jaxlib import xla_client

    xla_client.register_custom_call_target(name, capsule, platform, api_version=int(is_typed))


class _Kernel(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("platform", ctypes.c_int),
        ("api_version", ctypes.c_int),
        ("flat_tuples", ctypes.c_bool),
        ("command_buffer", ctypes.c_bool),
        ("library", ctypes.c_char_p),
        ("symbol", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
    )


class Target(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("api_version", ctypes.c_int),
        ("function", ctypes.c_void_p),
        ("kernel", ctypes.POINTER(_Kernel)),
    )


def load_trampolines() -> ctypes.CDLL:
    library = _FOLDER / "libtrampolines.so"
    if not library.exists():
        raise KernelError(f"the trampolines are not built: run `make -C {_FOLDER}`")
    # Global, because kernel libraries may import XLA's status functions from it.
    trampolines = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    trampolines.XlatoolSetHostUsesLibcxx(ctypes.c_bool(_jaxlib_version() >= (0, 12)))
    return trampolines


def _targets(trampolines: ctypes.CDLL) -> Iterator[Target]:
    trampolines.XlatoolTargets.restype = ctypes.POINTER(Target)
    return itertools.takewhile(lambda target: target.name is not None, trampolines.XlatoolTargets())

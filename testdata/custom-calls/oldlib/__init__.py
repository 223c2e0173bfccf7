"""A library as they were written for JAX 0.4. Build kernels.cc as libkernels.so beside this file."""

import ctypes
from functools import partial
from pathlib import Path

import jax
import numpy as np
from jax import core
from jax.interpreters import ad, batching, mlir, xla
from jax.lib import xla_client
from jaxlib.hlo_helpers import custom_call

_library = ctypes.CDLL(str(Path(__file__).with_name("libkernels.so")))
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_CAPSULE_NAME = b"xla._CUSTOM_CALL_TARGET"


def registrations():
    names = [name for name in ("weigh_cpu", "weigh_gpu") if hasattr(_library, name)]
    return {name: _capsule(getattr(_library, name), _CAPSULE_NAME, None) for name in names}


for _name, _kernel in registrations().items():
    xla_client.register_custom_call_target(_name, _kernel, platform=_name[-3:])


def _lower(platform, context, x, *, sizes):
    keys = {"result_types": [x.type], "result_layouts": [(0, 1)]}
    if platform == "gpu":
        keys |= {"operands": [x], "operand_layouts": [(0, 1)], "backend_config": sizes.tobytes()}
    else:
        keys |= {"operands": [mlir.ir_constant(sizes), x], "operand_layouts": [(0,), (0, 1)]}
    return custom_call(f"weigh_{platform}", **keys).results


def _batch(args, axes, **_):
    return jax.lax.map(weigh, batching.moveaxis(args[0], axes[0], 0)), 0


weigh_p = core.Primitive("weigh")
weigh_p.def_impl(lambda x, **params: xla.apply_primitive(weigh_p, x, **params))
weigh_p.def_abstract_eval(lambda x, **_: core.raise_to_shaped(x))
mlir.register_lowering(weigh_p, partial(_lower, "cpu"), platform="cpu")
mlir.register_lowering(weigh_p, partial(_lower, "gpu"), platform="cuda")
ad.deflinear2(weigh_p, lambda cotangent, x, **_: [weigh(cotangent)])
batching.primitive_batchers[weigh_p] = _batch


@jax.jit
def weigh(x):
    return weigh_p.bind(x, sizes=np.int32(x.shape))

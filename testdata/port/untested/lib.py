import ctypes

import jax
import ops
from jax.interpreters import mlir
from jax.lib import xla_client
from jaxlib.hlo_helpers import custom_call

library = ctypes.CDLL("./libadd.so")
kernels = {name: jax.ffi.pycapsule(getattr(library, name)) for name in ("add_int", "add_float")}
for name, kernel in (kernels | ops.registrations()).items():
    xla_client.register_custom_call_target(name, kernel, platform="cpu")


def lower(ctx, x, *, amount):
    name = "add_int" if isinstance(amount, int) else "add_float"
    return custom_call(name, result_types=[x.type], operands=[mlir.ir_constant(amount), x]).results


add_p = jax.core.Primitive("add")
add_p.def_abstract_eval(lambda x, amount: x)
mlir.register_lowering(add_p, lower, platform="cpu")
add = jax.jit(lambda x, amount: add_p.bind(x, amount=amount), static_argnums=1)


def add_without_jax(out, table):
    library.add_float(out, table)

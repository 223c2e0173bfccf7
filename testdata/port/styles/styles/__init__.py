"""The same two kernels, called in each of the ways that libraries have used."""

import jax.lib.xla_client
import numpy as np
import ops
from jax.interpreters import mlir
from jax.interpreters.mlir import ir_constant as constant
from jaxlib.mlir.dialects import stablehlo

from .compat import Primitive, ShapedArray, custom_call

register = jax.lib.xla_client.register_custom_call_target
for name, kernel in ops.registrations().items():
    register(name.encode(), kernel)


def _with_keys(ctx, x):
    keys = {"operands": [*map(constant, [ctx.avals_in[0].size]), x], "api_version": 1}
    return custom_call(b"twice", result_types=[x.type], **keys).results


def _positional(ctx, x):
    return [custom_call("twice", [x.type], [constant(np.int64(ctx.avals_in[0].size), canonicalize_types=False), x])]


def _out_types(ctx, x):
    return custom_call("halves", out_types=[x.type] * 2, operands=[x], api_version=2, has_side_effect=False)[:1]


def _op(ctx, x):
    operands = [constant(ctx.avals_in[0].size), x]
    return stablehlo.CustomCallOp([x.type], operands, "twice", backend_config=mlir.ir.StringAttr.get("")).results


def _function(rule):
    primitive = Primitive(rule.__name__)
    primitive.def_abstract_eval(lambda x: ShapedArray(x.shape, jax.core.get_aval(np.float32(0)).dtype))
    mlir.register_lowering(primitive, rule)
    return jax.jit(primitive.bind)


def _ffi_call(x):
    shapes = jax.tree_map(lambda each: jax.ShapeDtypeStruct((), np.float32), [x, x])
    call = jax.ffi.ffi_call("halves", shapes, custom_call_api_version=2, legacy_backend_config="unused")
    return call(x)[1]


functions = [*map(_function, [_with_keys, _positional, _out_types, _op]), _ffi_call]

"""A library as they were written for JAX 0.4. One of ../bindings builds its `ext`."""

import struct
from functools import partial

import ext
import jax.numpy as jnp
import numpy as np
from jax import core
from jax.interpreters import ad, mlir, xla
from jax.lib import xla_client as xc
from jaxlib.hlo_helpers import custom_call

xops = xc.ops

for name, kernel in ext.registrations().items():
    xc.register_custom_call_target(name, kernel, "gpu" if "gpu" in name else "cpu", api_version=0)


def _lower_weigh(ctx, x):
    (aval,) = ctx.avals_in
    return custom_call(
        "weigh_f32" if aval.dtype == np.float32 else "weigh_f64",
        result_types=[mlir.aval_to_ir_type(each) for each in ctx.avals_out],
        # The sizes come first.
        operands=[mlir.ir_constant(aval.shape[0]), mlir.ir_constant(aval.size), x],
        operand_layouts=[(), (), (0, 1)],
        result_layouts=[(0, 1)],
    ).results


def _lower_shift(target, ctx, x, *, amount):
    return mlir.custom_call(
        target,
        result_types=[x.type, mlir.aval_to_ir_type(ctx.avals_out[1])],
        operands=[x],
        operand_output_aliases={0: 0},
        backend_config=struct.pack("if", ctx.avals_in[0].size, amount),
        api_version=3,
    ).results


weigh_p = core.Primitive("weigh")
weigh_p.def_impl(partial(xla.apply_primitive, weigh_p))
weigh_p.def_abstract_eval(core.raise_to_shaped)
mlir.register_lowering(weigh_p, _lower_weigh, platform="cpu")
ad.deflinear2(weigh_p, lambda cotangent, x: [weigh_p.bind(cotangent)])

shift_p = core.Primitive("shift")
shift_p.multiple_results = True
shift_p.def_impl(partial(xla.apply_primitive, shift_p))
shift_p.def_abstract_eval(lambda x, amount: [core.raise_to_shaped(x), core.ShapedArray((), np.int32)])
mlir.register_lowering(shift_p, partial(_lower_shift, "shift"), platform="cpu")
mlir.register_lowering(shift_p, partial(_lower_shift, "shift_gpu"), platform="cuda")


def weigh(x):
    return weigh_p.bind(jnp.asarray(x))


def shift(x, amount):
    return shift_p.bind(jnp.asarray(x, np.float32), amount=amount)

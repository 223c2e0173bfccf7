"""A library as they were written for JAX 0.4."""

from typing import Any

import jax
import ops
from jax.interpreters import mlir
from jax.lib import xla_client
from jaxlib.hlo_helpers import custom_call

for name, kernel in ops.registrations().items():
    xla_client.register_custom_call_target(name, kernel, platform="cpu")


def lower(ctx: mlir.LoweringRuleContext, x: Any) -> Any:
    array = ctx.avals_in[0]
    return custom_call(
        f"ramp_{array.dtype}",
        result_types=[x.type],
        operands=[mlir.ir_constant(array.size), x],
    ).results


ramp_p = jax.core.Primitive("ramp")
ramp_p.def_abstract_eval(lambda x: x)
mlir.register_lowering(ramp_p, lower, platform="cpu")
ramp = jax.jit(ramp_p.bind)

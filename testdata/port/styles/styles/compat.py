"""Passes JAX's names on to the rest of the package."""

import jax

if jax.__version_info__ >= (0, 4, 14):
    from jax.core import Primitive, ShapedArray  # noqa: F401
else:
    from jax.abstract_arrays import ShapedArray  # noqa: F401

try:
    from jaxlib.hlo_helpers import custom_call
except ImportError:
    from jaxlib.mhlo_helpers import custom_call  # noqa: F401

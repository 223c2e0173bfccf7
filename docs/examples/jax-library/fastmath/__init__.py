"""A library whose kernel is older than typed FFI."""

import struct

import jax

from .trampolines import jax_calls, register

register.register()


def sweep_rows(matrix: jax.Array, factor: float) -> jax.Array:
    descriptor = struct.pack("iif", *matrix.shape, factor)
    result = jax.ShapeDtypeStruct(matrix.shape, matrix.dtype)
    return jax_calls.sweep_rows(result, matrix, opaque=descriptor, vmap_method="sequential")

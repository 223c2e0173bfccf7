"""Attention as different people write it. Each function takes arrays of batch, position, head and feature."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


@dataclass(frozen=True)
class Inputs:
    q: Array
    k: Array
    v: Array
    # By head, query and key.
    bias: Array
    # By batch, query and key. Some rows have no key at all.
    mask: Array
    # By batch. The first is zero.
    lengths: Array


Attention = Callable[[Inputs], Array]


@dataclass(frozen=True)
class Spelling:
    function: Attention
    # What the rewritten module must hold. None says that it must stay as it is.
    gives: str | None
    dtype: Any = jnp.bfloat16
    shares_heads: bool = False
    has_more_keys: bool = False
    lengths: tuple[int, ...] = (32, 46, 64)
    # The inputs whose gradients are taken.
    trains: tuple[str, ...] = ("q", "k", "v")


SPELLINGS: dict[str, Spelling] = {}
CAUSAL, PLAIN, BIAS = "CAUSAL", "fmhaSoftmax", "fmhaScaleBiasSoftmax"


def spelling(gives: str | None, **options: Any) -> Callable[[Attention], Attention]:
    def register(function: Attention) -> Attention:
        SPELLINGS[function.__name__] = Spelling(function, gives, **options)
        return function

    return register


def scores(x: Inputs) -> Array:
    return jnp.einsum("bqhd,bkhd->bhqk", x.q, x.k) / float(np.sqrt(x.q.shape[-1]))


def softmax(logits: Array) -> Array:
    return jax.nn.softmax(logits.astype(jnp.float32))


def mix(weights: Array, x: Inputs) -> Array:
    return jnp.einsum("bhqk,bkhd->bqhd", weights.astype(x.v.dtype), x.v)


def lower_triangle(x: Inputs) -> Array:
    return jnp.tril(jnp.ones((x.q.shape[1], x.k.shape[1]), bool))


@spelling(CAUSAL)
def einsum(x: Inputs) -> Array:
    return mix(softmax(jnp.where(lower_triangle(x), scores(x), -1e30)), x)


@spelling(PLAIN, has_more_keys=True)
def softmax_by_hand(x: Inputs) -> Array:
    logits = scores(x).astype(jnp.float32)
    weights = jnp.exp(logits - logits.max(-1, keepdims=True))
    return mix(weights * (1 / weights.sum(-1, keepdims=True)), x)


# JAX makes a parameter of a larger constant.
@spelling(CAUSAL, dtype=jnp.float16, lengths=(32,))
def heads_first_with_numpy_mask(x: Inputs) -> Array:
    q, k, v = (each.swapaxes(1, 2) for each in (x.q, x.k, x.v))
    size = q.shape[2]
    hidden = np.triu(np.ones((size, size), bool), 1)
    logits = jnp.where(hidden, -jnp.inf, q @ k.swapaxes(2, 3) * jax.lax.rsqrt(jnp.float32(q.shape[3])))
    return (jax.nn.softmax(logits).astype(v.dtype) @ v).swapaxes(1, 2)


@spelling(CAUSAL)
def additive_mask_from_a_larger_one(x: Inputs) -> Array:
    size = x.q.shape[1]
    return mix(softmax(scores(x) + (1 - jnp.tril(jnp.ones((2 * size, 2 * size))))[:size, :size] * -1e9), x)


@spelling(PLAIN, has_more_keys=True)
def keys_first_and_scaled_in_f32(x: Inputs) -> Array:
    q, k, v = (each.astype(jnp.float32) for each in (x.q, x.k, x.v))
    weights = jax.nn.softmax(jnp.einsum("bkhd,bqhd->kbqh", k * 0.5, q / 3), axis=0)
    return jnp.einsum("bkhd,kbqh->bqhd", v, weights).astype(x.v.dtype)


@spelling(BIAS)
def merged_batch_and_heads(x: Inputs) -> Array:
    batch, size, heads, _ = x.q.shape
    q, k, v = (each.swapaxes(1, 2).reshape(batch * heads, size, -1) for each in (x.q, x.k, x.v))
    logits = (q @ k.mT * 0.25).reshape(batch, heads, size, size)
    weights = softmax(jnp.where(x.mask[:, None], logits, -1e9)).reshape(-1, size, size)
    return (weights.astype(v.dtype) @ v).reshape(batch, heads, size, -1).swapaxes(1, 2)


@spelling(CAUSAL)
def vmapped(x: Inputs) -> Array:
    def head(q: Array, k: Array, v: Array) -> Array:
        positions = jnp.arange(len(q))
        return softmax(jnp.where(positions[:, None] < positions, -1e4, q @ k.T / 4)).astype(v.dtype) @ v

    return jax.vmap(jax.vmap(head, 1, 1))(x.q, x.k, x.v)


@spelling(CAUSAL, shares_heads=True)
def repeated_heads(x: Inputs) -> Array:
    k, v = (jnp.repeat(each, x.q.shape[2] // x.k.shape[2], 2) for each in (x.k, x.v))
    return einsum(replace(x, k=k, v=v))


@spelling(BIAS, shares_heads=True, has_more_keys=True)
def grouped_heads(x: Inputs) -> Array:
    batch, size, heads, width = x.q.shape
    q = x.q.reshape(batch, size, x.k.shape[2], -1, width)
    logits = jnp.einsum("btkgh,bskh->btkgs", q * 0.25, x.k).reshape(batch, size, heads, -1)
    weights = softmax(jnp.where(x.mask[:, :, None], logits, -2.3819763e38)).astype(x.v.dtype)
    return jnp.einsum("btkgs,bskh->btkgh", weights.reshape(*q.shape[:4], -1), x.v).reshape(x.q.shape)


@spelling(CAUSAL)
def one_key_head(x: Inputs) -> Array:
    logits = jnp.where(lower_triangle(x), jnp.einsum("bqhd,bkd->bhqk", x.q, x.k[:, :, 0]) / 4, -1e30)
    return jnp.einsum("bhqk,bkd->bqhd", softmax(logits).astype(x.v.dtype), x.v[:, :, 0])


@spelling(CAUSAL, shares_heads=True)
def jax_causal(x: Inputs) -> Array:
    return jax.nn.dot_product_attention(x.q, x.k, x.v, is_causal=True, implementation="xla")


@spelling('sliding_window_length":8')
def jax_window(x: Inputs) -> Array:
    return jax.nn.dot_product_attention(x.q, x.k, x.v, local_window_size=(7, 0))


@spelling(BIAS)
def jax_padding(x: Inputs) -> Array:
    lengths = {"query_seq_lengths": x.lengths[::-1], "key_value_seq_lengths": x.lengths}
    return partial(jax.nn.dot_product_attention, **lengths)(x.q, x.k, x.v, is_causal=True)


@spelling(BIAS, trains=("q", "k", "v", "bias"))
def learned_bias(x: Inputs) -> Array:
    return mix(softmax(scores(x) + x.bias), x)


@spelling(BIAS, shares_heads=True, trains=("q", "k", "v", "bias"))
def jax_bias_and_mask(x: Inputs) -> Array:
    return jax.nn.dot_product_attention(x.q, x.k, x.v, x.bias[None], x.mask[:, None])


@spelling(BIAS, has_more_keys=True)
def additive_mask(x: Inputs) -> Array:
    return mix(softmax(scores(x) + (1 - x.mask[:, None].astype(jnp.float32)) * -1e9), x)


@spelling(BIAS, dtype=jnp.float16)
def padded_keys(x: Inputs) -> Array:
    visible = jnp.arange(x.k.shape[1]) < x.lengths[:, None, None, None]
    return mix(softmax(jnp.where(visible, scores(x), jnp.finfo(x.q.dtype).min)), x)


@spelling(BIAS)
def empty_rows_give_zero(x: Inputs) -> Array:
    mask = x.mask[:, None]
    return mix(jnp.where(mask, softmax(jnp.where(mask, scores(x), -1e30)), 0), x)


@spelling(BIAS, trains=())
def softmax_where(x: Inputs) -> Array:
    return mix(jax.nn.softmax(scores(x).astype(jnp.float32), where=x.mask[:, None]), x)


@spelling(BIAS, trains=())
def empty_rows_give_nan(x: Inputs) -> Array:
    return jnp.nan_to_num(mix(softmax(jnp.where(x.mask[:, None], scores(x), -jnp.inf)), x))


@spelling(BIAS)
def sees_one_key_ahead(x: Inputs) -> Array:
    return mix(softmax(jnp.where(jnp.tri(x.q.shape[1], k=1, dtype=bool), scores(x), -1e30)), x)


@spelling(PLAIN)
def temperature_of_each_head(x: Inputs) -> Array:
    return mix(softmax(scores(x) * x.bias[:, :1, :1]), x)


@spelling(CAUSAL)
def rematerialized_in_a_loop(x: Inputs) -> Array:
    @jax.checkpoint
    def layer(q: Array, _: None) -> tuple[Array, None]:
        return einsum(replace(x, q=q)), None

    return jax.lax.scan(layer, x.q, length=2)[0]


@spelling(CAUSAL)
def saved_by_a_loop(x: Inputs) -> Array:
    def layer(q: Array, k: Array) -> tuple[Array, None]:
        return jax.nn.dot_product_attention(q, k, x.v, is_causal=True), None

    return jax.lax.scan(layer, x.q, jnp.stack([x.k, -x.k]))[0]


@spelling(BIAS)
def saved_by_a_loop_with_a_mask(x: Inputs) -> Array:
    def layer(q: Array, _: None) -> tuple[Array, None]:
        return additive_mask(replace(x, q=q)) + merged_batch_and_heads(replace(x, q=q, v=q)), None

    return jax.lax.scan(layer, x.q, length=2)[0]


# It is attention backward: the output is a value's gradient, and the value's gradient is an output.
@spelling(PLAIN)
def softmax_over_queries(x: Inputs) -> Array:
    return mix(jax.nn.softmax(scores(x), axis=2), x)


@spelling(None)
def dropout(x: Inputs) -> Array:
    return mix(jnp.where(x.mask[:, None], softmax(scores(x)) / 0.9, 0), x)


@spelling(None)
def weights_used_elsewhere(x: Inputs) -> Array:
    weights = softmax(scores(x))
    return mix(weights, x) + weights.max().astype(x.v.dtype)


@spelling(None)
def capped_logits(x: Inputs) -> Array:
    return mix(softmax(30 * jnp.tanh(scores(x) / 30)), x)


@spelling(None)
def one_more_in_the_sum(x: Inputs) -> Array:
    weights = jnp.exp(scores(x))
    return mix(weights / (1 + weights.sum(-1, keepdims=True)), x)


@spelling(None)
def mask_that_hides_nothing(x: Inputs) -> Array:
    return mix(softmax(jnp.where(lower_triangle(x), scores(x), -5)), x)


@spelling(None)
def sum_without_gradient(x: Inputs) -> Array:
    weights = jnp.exp(scores(x))
    return mix(weights / jax.lax.stop_gradient(weights.sum(-1, keepdims=True)), x)


@spelling(None, dtype=jnp.float32)
def single_precision(x: Inputs) -> Array:
    return einsum(x)


def add_flax() -> None:
    from flax import core, linen
    from flax.core import lift

    @spelling(CAUSAL)
    def linen_causal(x: Inputs) -> Array:
        return linen.dot_product_attention(x.q, x.k, x.v, mask=linen.make_causal_mask(x.q[:, :, 0, 0]))

    @spelling(BIAS)
    def linen_padded(x: Inputs) -> Array:
        valid = jnp.arange(x.q.shape[1]) < x.lengths[:, None]
        mask = linen.combine_masks(linen.make_attention_mask(valid, valid), linen.make_causal_mask(valid))
        return linen.dot_product_attention(x.q, x.k, x.v, mask=mask, force_fp32_for_softmax=True)

    @spelling(CAUSAL)
    def linen_scan(x: Inputs) -> Array:
        def layer(_: Any, q: Array, mask: Array) -> tuple[Array, None]:
            return linen.dot_product_attention(q, x.k, x.v, mask=mask), None

        layers = lift.scan(layer, in_axes=linen.broadcast, length=2)
        return jnp.asarray(core.apply(layers)({}, x.q, linen.make_causal_mask(x.q[:, :, 0, 0]))[0])

    @spelling(CAUSAL)
    def nnx_causal(x: Inputs) -> Array:
        from flax import nnx

        return nnx.dot_product_attention(x.q, x.k, x.v, mask=nnx.make_causal_mask(x.q[:, :, 0, 0]))

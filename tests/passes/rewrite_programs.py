"""Random programs for rewrites.py, by the family of rewrites that they are meant for."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

FAMILIES = defaultdict(list)
ORDER, LOOPS = "contraction-order", "loop-products"


@dataclass
class Case:
    passes: str
    function: object
    inputs: list
    has_gradient: bool = True
    # Whether the passes must change the program, or must not. None leaves it to the costs.
    changes: bool | None = True
    removes: str = ""
    is_exact: bool = False


class Draw:
    def __init__(self, random):
        self.random = random

    def one(self, *choices):
        return choices[self.random.integers(len(choices))]

    def size(self, least, most):
        return int(self.random.integers(least, most + 1))

    def floats(self, *shape, dtype=np.float32):
        return (self.random.standard_normal(shape) / max(shape, default=1) ** 0.25).astype(dtype)

    def indices(self, bound, *shape, dtypes=(np.int32, np.int32, np.uint32, np.int16)):
        dtype = self.one(*dtypes)
        indices = self.random.integers(-bound - 3, bound + 3, shape).astype(dtype)
        indices.flat[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
        return indices


def case(family, repeats=1):
    def register(make):
        make.repeats = repeats
        FAMILIES[family].append(make)
        return make

    return register


@case("contractions", 2)
def chain(draw):
    n, dtype = draw.size(90, 130), draw.one(np.float32, np.float32, np.complex64, jnp.bfloat16, np.float16)
    ending = draw.one(
        lambda m, v: m @ v,
        lambda m, v: (v @ -m).sum(),
        lambda m, v: m.mean(0),
        lambda m, v: jnp.trace(m),
        lambda m, v: jnp.trace(m, offset=2),
        lambda m, v: jnp.diagonal(m),
        lambda m, v: (m * jnp.eye(n, dtype=dtype)).sum(1),
    )
    inputs = [draw.floats(n, n, dtype=dtype), draw.floats(n, n, dtype=dtype), draw.floats(n, dtype=dtype)]
    return Case(ORDER, lambda a, b, v: ending(a @ jnp.diag(v) @ b.T, v), inputs, has_gradient=False)


@case("contractions", 2)
def one_hot(draw):
    n, dtype = draw.size(300, 400), draw.one(np.float32, jnp.bfloat16)
    spelling = draw.one(
        lambda i, table: jax.nn.one_hot(i, n, dtype=dtype) @ table,
        lambda i, table: jnp.einsum("bvt,vd->dbt", jax.nn.one_hot(i, n, axis=1, dtype=dtype), table),
        lambda i, table: (jnp.arange(n) == i[..., None]).astype(dtype).reshape(-1, n) @ table,
        lambda i, table: jnp.where(i[..., None] == jnp.arange(n), 2, 0).astype(dtype) @ table,
        lambda i, table: jnp.eye(n, dtype=dtype)[i] @ table,
    )
    return Case(ORDER, spelling, [draw.indices(n, 6, 20), draw.floats(n, 64, dtype=dtype)], changes=None)


@case("contractions")
def one_hot_with_a_batch(draw):
    def function(labels, x, w):
        picked = (jax.nn.one_hot(labels, 200) * (x @ w)).sum(-1)
        mixed = jnp.einsum("btv,bvd->btd", jax.nn.one_hot(labels, 90), x)
        return picked, mixed, jax.nn.one_hot(labels, 150).sum((0, 1))

    return Case(ORDER, function, [draw.indices(200, 3, 90), draw.floats(3, 90, 32), draw.floats(32, 200)])


@case("contractions", 3)
def gathered_rows(draw):
    n = draw.size(2, 20)
    take = draw.one(
        lambda h, i: h[i],
        lambda h, i: jnp.take(h, i, axis=0),
        lambda h, i: h.at[i].get(mode="fill", fill_value=0),
        lambda h, i: h.T.at[:, i].get(mode="clip").transpose(1, 2, 0),
    )
    inputs = [draw.floats(n, 96), draw.floats(96, 24), draw.indices(n, 4, 150)]
    return Case(ORDER, lambda h, w, i: jnp.tanh(take(h, i) @ w), inputs)


@case("contractions")
def concatenated_messages(draw):
    def function(h, edges, w, senders, receivers):
        messages = jnp.concatenate([h[senders], edges, h[receivers]], -1) @ w
        return jax.ops.segment_sum(jnp.tanh(messages), receivers, 12)

    floats = [draw.floats(12, 64), draw.floats(500, 3), draw.floats(131, 40)]
    return Case(ORDER, function, [*floats, draw.indices(12, 500), draw.indices(12, 500)])


@case("contractions")
def scattered_products(draw):
    def function(base, rows, weights, w, i):
        return base.at[i].add((rows * weights[:, None]) @ w)

    floats = [draw.floats(9, 200), draw.floats(700, 16), draw.floats(700), draw.floats(16, 200)]
    return Case(ORDER, function, [*floats, draw.indices(9, 700)])


@case("contractions")
def picked_elements(draw):
    def function(a, b, i, j, position):
        return (a @ b)[i, j], lax.dynamic_index_in_dim(a.T @ a, position, 1)

    indices = [draw.indices(150, 30), draw.indices(150, 30), np.int32(draw.one(-200, 5, 999))]
    return Case(ORDER, function, [draw.floats(150, 150), draw.floats(150, 150), *indices])


@case("contractions")
def repeated_heads(draw):
    def function(q, k):
        return jnp.einsum("bhd,bthd->bht", q, jnp.repeat(k, 4, axis=2))

    return Case(ORDER, function, [draw.floats(2, 8, 32), draw.floats(2, 300, 2, 32)])


@case("contractions")
def banded_constant(draw):
    n = draw.size(200, 260)
    band = np.float32(sum(np.eye(n, k=k) * draw.floats(n) for k in (-2, 0, 1)))
    spelling = draw.one(lambda x: band @ x, lambda x: x.T @ band)
    return Case(ORDER, spelling, [draw.floats(n, 4)], has_gradient=False, removes="dot_general")


@case("contractions")
def computed_band(draw):
    def function(x):
        return jax.image.resize(x, (190, 4), "linear"), x.T @ (jnp.eye(300, k=1) - 2 * jnp.eye(300))

    return Case(ORDER, function, [draw.floats(300, 4)], removes="dot_general")


@case("contractions")
def a_select_still_hides_nans(draw):
    def function(x, w, v):
        return (jnp.where(x > 0, jnp.log(x), 0) @ w) @ v

    return Case(ORDER, function, [draw.floats(100, 100), draw.floats(100, 100), draw.floats(100)], has_gradient=False)


@case("contractions", 12)
def any_expression(draw):
    """A random chain of linear and other ops, whose intermediate values are sometimes results too."""
    sizes = [1, 2, 6, 12, 48]
    shape = [draw.one(*sizes[2:]) for _ in range(draw.size(2, 3))]
    inputs, steps = [draw.floats(*shape)], []

    def extra(array):
        inputs.append(array)
        return len(inputs) - 1

    def step():
        axis, size, kind = draw.size(0, len(shape) - 1), draw.one(*sizes), draw.size(0, 10)
        length, rank = shape[axis], len(shape)
        if kind <= 2:
            w = extra(draw.floats(length, size))
            return lambda x, given: jnp.moveaxis(jnp.tensordot(x, given[w], (axis, 0)), -1, axis)
        if kind == 3 and rank > 1:
            return lambda x, given: x.sum(axis)
        if kind == 4:
            i = extra(draw.indices(length, max(size, 2)))
            mode = draw.one("clip", "fill")
            return lambda x, given: jnp.take(x, given[i], axis, mode=mode, fill_value=0)
        if kind == 5 and length > 1:
            i = extra(draw.indices(size, length))
            return lambda x, given: jax.ops.segment_sum(jnp.moveaxis(x, axis, 0), given[i], size)
        if kind == 6 and rank < 4:
            return draw.one(lambda x, given: jnp.repeat(x, 2, axis), lambda x, given: jnp.stack([x[..., 0]] * 2, -1))
        if kind == 7 and length % 2 == 0 and rank < 4:
            return lambda x, given: x.reshape(*x.shape[:axis], 2, -1, *x.shape[axis + 1 :]).swapaxes(0, -1)
        if kind == 8:
            start = draw.size(0, length - 1)
            return lambda x, given: lax.slice_in_dim(jnp.flip(x, axis), start, min(start + 2, length), axis=axis)
        if kind == 9 and rank > 1:
            return draw.one(lambda x, given: x.reshape(-1, *x.shape[2:]), lambda x, given: jnp.tanh(x))
        w = extra(draw.floats(*(each if draw.size(0, 1) else 1 for each in shape)))
        return lambda x, given: x * given[w]

    for _ in range(draw.size(3, 7)):
        following = step()
        after = jax.eval_shape(following, jax.ShapeDtypeStruct(shape, np.float32), inputs).shape
        if np.prod(after) < 200_000 and max(after) < 600:
            steps.append((following, draw.size(0, 7) == 0))
            shape = list(after)

    def function(*given):
        x, results = given[0], []
        for following, is_result in steps:
            x = following(x, given)
            results += [x] * is_result
        return [x, *results]

    return Case(f"slice-first,{ORDER},tile=1,store-once", function, inputs, draw.one(True, False), changes=None)


@case("slices", 3)
def last_rows(draw):
    start = draw.size(0, 28)
    cut = draw.one(lambda y: y[:, start : start + 2], lambda y: y[::-1, ::-1][1:, start], lambda y: y[0, start:, :5])

    def function(x, w):
        h = jax.nn.standardize(jnp.tanh(x @ w)) @ w.T
        order = jnp.argsort(jnp.concatenate([h, -h], -1))
        return cut(h + jnp.argmax(x @ w, -1, keepdims=True)), cut(order)[..., 0] * 0 + 1

    return Case("slice-first", function, [draw.floats(3, 32, 16), draw.floats(16, 40)], has_gradient=False)


@case("top-k", 10)
def few_of_a_sort(draw):
    dtype = draw.one(np.float32, np.float32, jnp.bfloat16, np.float16, np.int32, np.uint32, np.int8, np.bool_)
    n = draw.one(200, 1500)
    shape, k = draw.one((n,), (3, n), (n, 2, 3), (2, n, 2)), draw.size(1, 9)
    axis, descending = shape.index(n), draw.one(True, False)
    values = draw.random.integers(-30, 30, shape).astype(dtype)
    if jnp.issubdtype(dtype, jnp.floating):
        specials = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], dtype)
        values = np.where(draw.random.random(shape) < 0.1, draw.random.choice(specials, shape), draw.one(1, 0) * values)
    elif dtype in (np.int32, np.uint32):
        values.flat[:4] = [np.iinfo(dtype).min, np.iinfo(dtype).max] * 2
    end = draw.one(slice(k), slice(-k, None), slice(1, k + 1), slice(-1, -k - 1, -1), -k)
    sort = draw.one(
        lambda x, y: [jnp.sort(x, axis, descending=descending)],
        lambda x, y: [jnp.argsort(x, axis, descending=descending)],
        lambda x, y: lax.sort_key_val(x, y, axis),
        lambda x, y: [jnp.take_along_axis(y, jnp.argsort(x, axis), axis)],
    )

    def function(x, y):
        return [jnp.moveaxis(each, axis, 0)[end] for each in sort(x, y)]

    inputs = [values.astype(dtype), draw.floats(*shape)]
    return Case("top-k", function, inputs, has_gradient=False, removes="stablehlo.sort", is_exact=True)


@case("top-k")
def two_keys_stay_sorted(draw):
    inputs = [draw.indices(3, 200), draw.indices(50, 200)]
    return Case("top-k", lambda a, b: jnp.lexsort((a, b))[:3], inputs, has_gradient=False, changes=False)


@case("loops", 4)
def recurrent_cell(draw):
    steps, reverse, joins = draw.size(6, 12), draw.one(True, False), draw.one(True, False)

    def function(w, u, b, head, xs):
        def cell(h, x):
            h = jnp.tanh((jnp.concatenate([x, h], -1) @ jnp.concatenate([w, u]) if joins else x @ w + h @ u) + b)
            return h, (h @ head).T

        return lax.scan(cell, jnp.ones((2, 48)), xs, reverse=reverse)

    inputs = [
        draw.floats(40, 48),
        draw.floats(48, 48) / 3,
        draw.floats(48),
        draw.floats(48, 30),
        draw.floats(steps, 2, 40),
    ]
    return Case(draw.one(LOOPS, f"{LOOPS},unroll=3"), function, inputs)


@case("loops", 3)
def counted_loop(draw):
    """The steps start anywhere, read any column, and may leave rows unwritten."""
    first, last, shift = draw.size(0, 2), draw.size(6, 8), draw.size(-2, 2)

    def function(table, w, tokens, sums):
        def step(t, state):
            h, total, rows = state
            h = jnp.tanh(table[tokens[:, t + shift]] @ w + h)
            return h, total + h.T @ jnp.sin(h) + 1, rows.at[:, t].set(h @ w)

        return lax.fori_loop(first, last, step, (jnp.zeros((3, 64)), sums, jnp.ones((3, 8, 64))))

    inputs = [draw.floats(10, 64), draw.floats(64, 64), draw.indices(10, 3, 8), draw.floats(64, 64)]
    return Case(draw.one(LOOPS, "unroll=2"), function, inputs, has_gradient=draw.one(True, False))


@case("loops")
def a_sum_that_later_steps_read_stays(draw):
    def function(memory, xs):
        return lax.scan(lambda m, x: (m + jnp.outer(x, jnp.tanh(x @ m)[:, None].T[0]) / 9, x @ m), memory, xs)

    return Case(LOOPS, function, [draw.floats(40, 40), draw.floats(6, 40)], has_gradient=False, changes=False)


@case("loops")
def invariant_product(draw):
    def function(x, y, limit):
        def step(state):
            return state[0] + 1, jax.nn.softmax(x @ y.T + state[1], 0).sum(1)

        return lax.while_loop(lambda state: state[0] < limit, step, (0, jnp.zeros(50)))

    return Case(LOOPS, function, [draw.floats(50, 4), draw.floats(50, 4), np.int32(draw.one(0, 3))], False)


@case("loops", 3)
def unrolled(draw):
    first, last, stride, factor = draw.size(-5, 5), draw.size(12, 30), draw.size(1, 3), draw.size(2, 9)

    def function(x):
        step = lambda state: (state[0] + stride, state[1] * 3 + state[0])
        return lax.while_loop(lambda state: state[0] < last, step, (first, x))

    return Case(f"unroll={factor}", function, [draw.indices(9, 5, dtypes=[np.int32])], has_gradient=False)


def convolution(draw, features, outputs, groups):
    """A function of an input and a kernel, and their shapes."""
    space = "HW"[: draw.size(1, 2)]
    orders = ["".join(draw.random.permutation(list(letters + space))) for letters in ("NC", "IO", "NC")]
    sizes = {"N": 2, "C": features, "I": features // groups, "O": outputs}
    shapes = [
        [sizes.get(axis) or draw.size(*bounds) for axis in order]
        for order, bounds in zip(orders, [(7, 9), (1, 3)], strict=False)
    ]
    strides, holes, gaps = ([draw.size(1, 2) for _ in space] for _ in range(3))
    padding = [(draw.size(-1, 2), draw.size(0, 2)) for _ in space]
    options = {"dimension_numbers": tuple(orders), "feature_group_count": groups}
    return partial(
        lax.conv_general_dilated,
        window_strides=strides,
        padding=padding,
        lhs_dilation=holes,
        rhs_dilation=gaps,
        **options,
    ), shapes


@case("convolutions", 5)
def depthwise(draw):
    features = draw.one(1, 3, 3)
    function, shapes = convolution(draw, features, features * draw.size(1, 2), features)
    dtype = draw.one(np.float32, np.float32, jnp.bfloat16)
    return Case("depthwise", function, [draw.floats(*shape, dtype=dtype) for shape in shapes])


@case("convolutions", 2)
def grouped(draw):
    function, shapes = convolution(draw, 6, 12, draw.size(2, 3))
    return Case("convolution-groups", function, [draw.floats(*shape) for shape in shapes])


@case("convolutions", 4)
def pooling(draw):
    window, strides = ((1, draw.size(least, 3), draw.size(1, 3), 1) for least in (2, 1))
    padding = [(0, 0), *((draw.size(0, size - 1), draw.size(0, size - 1)) for size in window[1:3]), (0, 0)]
    start, combine = draw.one((-np.inf, lax.max), (np.inf, lax.min))
    ties = np.round(3 * draw.floats(2, draw.size(5, 9), draw.size(5, 9), 3))
    return Case("pooling-gradient", lambda x: lax.reduce_window(x, start, combine, window, strides, padding), [ties])


@case("top-k", 3)
def extreme_places(draw):
    x = np.round(3 * draw.floats(20, 40, 17, dtype=draw.one(np.float32, np.float16)))
    x.flat[draw.random.integers(x.size, size=300)] = draw.random.choice([np.nan, np.inf, -np.inf, -0.0], 300)
    x[0], x[1] = -np.inf, np.inf
    return Case("argmax", partial(draw.one(jnp.argmax, jnp.argmin), axis=draw.size(0, 2)), [x], has_gradient=False)


@case("convolutions", 2)
def convolution_in_a_loop(draw):
    convolve, (x, kernel) = convolution(draw, 4, 6, draw.size(1, 2))
    inputs = [draw.floats(*x), draw.floats(3, *kernel)]
    return Case("convolution-axes", lambda x, kernels: lax.map(partial(convolve, x), kernels), inputs)


@case("small-matrices", 3)
def factorizations(draw):
    n, batch, lower = draw.size(1, 5), draw.one((), (7,), (2, 3)), draw.one(True, False)
    a = draw.floats(*batch, n, n)
    positive = a @ a.swapaxes(-1, -2) + np.eye(n, dtype=np.float32)
    if batch:
        positive[0] = -positive[0]
    flags = {name: draw.one(True, False) for name in ("left_side", "transpose_a", "unit_diagonal")}

    def function(positive, a, b):
        triangle = a + 3 * jnp.eye(n)
        solved = lax.linalg.triangular_solve(triangle, b if flags["left_side"] else b.mT, lower=lower, **flags)
        return jnp.linalg.cholesky(positive, upper=not lower), solved, triangle @ b, jnp.linalg.solve(triangle, b)

    return Case("small-matrices", function, [positive, a, draw.floats(*batch, n, 3)], False, removes="lapack")


@case("small-matrices")
def pivots(draw):
    """Whole numbers and powers of two make ties and singular matrices that no rounding decides."""
    matrices = draw.random.choice(np.float32([0, 1, -1, 2, -2]), (200, 3, 3))
    return Case("small-matrices", lax.linalg.lu, [matrices], has_gradient=False, removes="lapack")


@case("tiles", 3)
def attention(draw):
    length, causal, groups = draw.size(65, 110), draw.one(True, False), draw.one(1, 2, 4)
    inputs = [draw.floats(2, length, heads, 4) for heads in (4, groups, groups)]
    function = partial(jax.nn.dot_product_attention, is_causal=causal)
    return Case(f"tile={draw.one(4, 30)}", function, inputs, has_gradient=False)


@case("tiles", 2)
def distances(draw):
    reduce = draw.one(jnp.argmin, jnp.min, jax.nn.logsumexp, lambda d, axis: jnp.sort(d, axis).take(1, axis))

    def function(x, y):
        squares = ((x[:, None] - y) ** 2).sum(-1)
        return reduce(squares + 9 * jnp.eye(len(x), len(y)), 1)

    return Case("tile=8", function, [draw.floats(draw.size(97, 150), 3), draw.floats(120, 3)], has_gradient=False)


@case("barriers")
def expanding_gather(draw):
    inputs = [draw.floats(10), draw.indices(10, 500)]
    return Case("store-once", lambda x, i: (jnp.sin(x) * x + 1)[i], inputs)

"""Programs of many kinds, against which `scripts/gpu/step_time.py` holds the time model.

Each gives a function and the shapes of its arguments. The model's constants were chosen with those in FITTED.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from vit import Vit, vit

Program = tuple[Callable[..., Any], list[Any]]


def f32(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def bf16(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16)


def s32(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def descent(model: Callable[..., Array]) -> Callable[..., Any]:
    def step(weights: Any, *data: Array) -> Any:
        gradients = jax.grad(lambda at: jnp.square(model(at, *data).astype(jnp.float32)).mean())(weights)
        return jax.tree.map(lambda weight, gradient: weight - 0.01 * gradient, weights, gradients)

    return step


def norm(x: Array) -> Array:
    return jax.nn.standardize(x.astype(jnp.float32)).astype(x.dtype)


def mlp(array: Callable[..., Any], batch: int, width: int) -> Program:
    def model(weights: list[Array], x: Array) -> Array:
        for weight in weights:
            x = jax.nn.gelu(norm(x) @ weight)
        return x

    return descent(model), [[array(width, width)] * 4, array(batch, width)]


def vision_transformer(name: str) -> Program:
    return vit, [f32(*shape) for shape in Vit(name).shapes()]


def transformer(batch: int, tokens: int, width: int, implementation: Any) -> Program:
    def layer(x: Array, weights: list[Array]) -> tuple[Array, None]:
        q, k, v = jnp.split((norm(x) @ weights[0]).reshape(batch, tokens, -1, 64), 3, 2)
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation=implementation)
        x += mixed.reshape(x.shape) @ weights[1]
        return x + jax.nn.silu(norm(x) @ weights[2]) @ weights[3], None

    weights = [bf16(6, width * rows, width * columns) for rows, columns in ((1, 3), (1, 1), (1, 4), (4, 1))]
    return descent(lambda at, x: lax.scan(layer, x, at)[0]), [weights, bf16(batch, tokens, width)]


def residual_network(array: Callable[..., Any], batch: int, side: int, trains: bool) -> Program:
    convolve = partial(lax.conv_general_dilated, padding="SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))

    def model(weights: list[list[Array]], x: Array) -> Array:
        for down, first, second in weights:
            x = convolve(x, down, (2, 2))
            inner = jax.nn.relu(jax.nn.standardize(convolve(x, first, (1, 1)), (0, 1, 2)))
            x = jax.nn.relu(x + convolve(inner, second, (1, 1)))
        return x.mean((1, 2))

    weights = [[array(3, 3, n // 2, n), array(3, 3, n, n), array(3, 3, n, n)] for n in (64, 128, 256)]
    return descent(model) if trains else model, [weights, array(batch, side, side, 32)]


def recurrent(steps: int, batch: int, width: int, trains: bool) -> Program:
    def model(weights: list[Array], xs: Array) -> Array:
        def cell(state: Array, x: Array) -> tuple[Array, Array]:
            reset, update = jnp.split(jax.nn.sigmoid(jnp.concatenate([x, state], 1) @ weights[0]), 2, 1)
            state += update * (jnp.tanh(jnp.concatenate([x, reset * state], 1) @ weights[1]) - state)
            return state, state

        return lax.scan(cell, xs[0], xs)[1]

    weights = [f32(2 * width, 2 * width), f32(2 * width, width)]
    return descent(model) if trains else model, [weights, f32(steps, batch, width)]


def decoding(batch: int, width: int) -> Program:
    def generate(weights: list[list[Array]], x: Array) -> Array:
        def token(x: Array, _: None) -> tuple[Array, Array]:
            for query, up, down, keys, values in weights:
                scores = jnp.einsum("bhd,bhkd->bhk", (norm(x) @ query).reshape(batch, -1, 128), keys)
                x += jnp.einsum("bhk,bhkd->bhd", jax.nn.softmax(scores), values).reshape(x.shape)
                x += jax.nn.silu(norm(x) @ up) @ down
            return x, x.argmax(-1)

        return lax.scan(token, x, length=32)[1]

    cache = bf16(batch, width // 128, 1024, 128)
    layer = [bf16(width, width), bf16(width, 4 * width), bf16(4 * width, width), cache, cache]
    return generate, [[layer] * 4, bf16(batch, width)]


def diffusion(steps: int, *shape: int) -> Program:
    def step(_: int, u: Array) -> Array:
        return 0.4 * u + 0.1 * sum(jnp.roll(u, by, axis) for by in (1, -1) for axis in range(u.ndim))

    return partial(lax.fori_loop, 0, steps, step), [f32(*shape)]


def gravity() -> Program:
    def step(_: int, x: Array) -> Array:
        offsets = x[:, None] - x
        return x - 1e-3 * (offsets * (jnp.square(offsets).sum(-1, keepdims=True) + 0.1) ** -1.5).sum(1)

    return partial(lax.fori_loop, 0, 10, step), [f32(8192, 3)]


def embeddings() -> Program:
    def model(weights: list[Array], ids: Array) -> Array:
        return jax.nn.relu(weights[0][ids].reshape(len(ids), -1) @ weights[1])

    return descent(model), [[f32(1 << 20, 64), f32(32 * 64, 256)], s32(16384, 32)]


def spectral_filter() -> Program:
    return lambda x, gain: jnp.fft.irfft2(jnp.fft.rfft2(x) * gain), [f32(64, 1024, 1024), f32(1024, 513)]


def sorted_rows() -> Program:
    return lambda x, y: (jnp.argsort(x), jnp.sort(y)), [f32(512, 8192), f32(1 << 24)]


def clustering() -> Program:
    def fit(points: Array) -> Array:
        def step(_: int, centers: Array) -> Array:
            nearest = (jnp.square(centers).sum(1) - 2 * points @ centers.T).argmin(1)
            counts = jax.ops.segment_sum(jnp.ones(len(points)), nearest, len(centers))
            return jax.ops.segment_sum(points, nearest, len(centers)) / (counts[:, None] + 1)

        return jnp.asarray(lax.fori_loop(0, 10, step, points[:1024]))

    return fit, [f32(1 << 18, 128)]


def langevin() -> Program:
    def sample(start: Array, features: Array) -> Array:
        def step(x: Array, key: Array) -> tuple[Array, None]:
            slope = jax.grad(lambda at: jax.nn.log_sigmoid(at @ features).sum())(x)
            return x + 1e-4 * slope + 1e-2 * jax.random.normal(key, x.shape), None

        return lax.scan(step, start, jax.random.split(jax.random.key(0), 500))[0]

    return sample, [f32(128, 64), f32(64, 4096)]


def experts() -> Program:
    def model(weights: list[Array], x: Array) -> Array:
        gates, chosen = lax.top_k(jax.nn.softmax(weights[0] @ x.T), 2048)
        hidden = jax.nn.gelu(x[chosen] @ weights[1])
        return x.at[chosen].add(hidden @ weights[2] * gates[..., None])

    return descent(model), [[bf16(16, 1024), bf16(16, 1024, 4096), bf16(16, 4096, 1024)], bf16(16384, 1024)]


def random_walks() -> Program:
    def price(volatility: Array) -> Array:
        paths = jnp.cumsum(jax.random.normal(jax.random.key(0), (1 << 18, 256)) * volatility, 1)
        return jax.nn.relu(jnp.exp(paths).mean(1) - 1).mean()

    return price, [f32(256)]


def gaussian_process() -> Program:
    def fit(x: Array, y: Array) -> Array:
        kernel = jnp.exp(-jnp.square(x[:, None] - x).sum(-1)) + jnp.eye(len(x))
        return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(kernel), True), y)

    return fit, [f32(4096, 8), f32(4096, 16)]


FITTED: dict[str, Callable[[], Program]] = {
    "mlp_f32": partial(mlp, f32, 8192, 2048),
    "mlp_bf16": partial(mlp, bf16, 16384, 4096),
    "vit_base": partial(vision_transformer, "base-32"),
    "fused_transformer": partial(transformer, 8, 2048, 1024, "cudnn"),
    "resnet_training": partial(residual_network, bf16, 128, 112, trains=True),
    "gru": partial(recurrent, 512, 64, 512, trains=False),
    "decoding": partial(decoding, 8, 2048),
    "diffusion_2d": partial(diffusion, 500, 1024, 1024),
    "gravity": gravity,
    "embeddings": embeddings,
    "spectral_filter": spectral_filter,
    "sorted_rows": sorted_rows,
}
UNSEEN: dict[str, Callable[[], Program]] = {
    "small_mlp": partial(mlp, f32, 512, 512),
    "vit_small": partial(vision_transformer, "small-16"),
    "transformer": partial(transformer, 32, 512, 512, "xla"),
    "resnet_inference": partial(residual_network, f32, 32, 224, trains=False),
    "gru_training": partial(recurrent, 200, 256, 256, trains=True),
    "diffusion_3d": partial(diffusion, 50, 256, 256, 256),
    "clustering": clustering,
    "langevin": langevin,
    "experts": experts,
    "random_walks": random_walks,
    "gaussian_process": gaussian_process,
}

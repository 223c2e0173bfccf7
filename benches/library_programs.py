"""Programs of published libraries, used as their documentation shows. Runs one, and prints its time as JSON.

usage: library_programs.py [NAME | FILE.py]

Without an argument, it lists the names. A file must define `Size`, `function(size)` and `arguments(size)`.
"""

import json
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Program = tuple[Callable[..., Any], tuple[Any, ...]]
PROGRAMS: dict[str, Callable[[], Program]] = {}
RANDOM = np.random.default_rng(0)


def program(make: Callable[[], Program]) -> Callable[[], Program]:
    PROGRAMS[make.__name__] = make
    return make


def normal(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def key() -> jax.Array:
    return jax.random.key(0)


@program
def jraph_graph_network() -> Program:
    import flax.linen as nn
    import jraph

    class Network(nn.Module):
        @nn.compact
        def __call__(self, graph: Any) -> Any:
            for _ in range(2):
                edges, nodes = (nn.Sequential([nn.Dense(128), nn.relu]) for _ in range(2))
                graph = jraph.GraphNetwork(jraph.concatenated_args(edges), jraph.concatenated_args(nodes))(graph)
            return graph.nodes

    senders, receivers = RANDOM.integers(1000, size=(2, 20000), dtype=np.int32)
    counts = np.array([1000], np.int32), np.array([20000], np.int32)
    graph = jraph.GraphsTuple(normal(1000, 128), normal(20000, 8), receivers, senders, None, *counts)
    step = jax.grad(lambda params, graph: jnp.mean(Network().apply(params, graph) ** 2))
    return step, (jax.jit(Network().init)(key(), graph), graph)


@program
def flax_encoder() -> Program:
    import flax.linen as nn

    class Encoder(nn.Module):
        @nn.compact
        def __call__(self, x: jax.Array) -> Any:
            for _ in range(2):
                x += nn.MultiHeadDotProductAttention(8)(nn.LayerNorm()(x))
                x += nn.Dense(256)(nn.gelu(nn.Dense(1024)(nn.LayerNorm()(x))))
            return x[:, 0]

    x = normal(2, 768, 256)
    return Encoder().apply, (Encoder().init(key(), x), x)


@program
def haiku_cnn() -> Program:
    import haiku as hk

    def loss(x: jax.Array) -> Any:
        for features in (16, 32):
            x = hk.max_pool(jax.nn.relu(hk.Conv2D(features, 3)(x)), (2, 2, 1), (2, 2, 1), "VALID")
        return jnp.mean(hk.Linear(10)(hk.Flatten()(x)) ** 2)

    network, x = hk.without_apply_rng(hk.transform(loss)), normal(64, 28, 28, 1)
    return jax.grad(network.apply), (network.init(key(), x), x)


@program
def flax_convnext_block() -> Program:
    import flax.linen as nn

    class Block(nn.Module):
        @nn.compact
        def __call__(self, x: jax.Array) -> Any:
            y = nn.LayerNorm()(nn.Conv(96, (7, 7), feature_group_count=96)(x))
            return x + nn.Dense(96)(nn.gelu(nn.Dense(384)(y)))

    x = normal(4, 28, 28, 96)
    return jax.grad(lambda params, x: jnp.mean(Block().apply(params, x) ** 2), (0, 1)), (Block().init(key(), x), x)


@program
def equinox_gru() -> Program:
    import equinox as eqx

    def loss(cell: Any, xs: jax.Array) -> Any:
        def last(xs: jax.Array) -> Any:
            return jax.lax.scan(lambda h, x: (cell(x, h), None), jnp.zeros(256), xs)[0]

        return jnp.mean(jax.vmap(last)(xs) ** 2)

    return jax.grad(loss), (eqx.nn.GRUCell(256, 256, key=key()), normal(4, 128, 256))


@program
def blackjax_hmc() -> Program:
    import blackjax

    def sample(key: jax.Array, x: jax.Array, y: jax.Array) -> Any:
        def density(w: jax.Array) -> Any:
            return jnp.sum(y * (x @ w) - jax.nn.softplus(x @ w)) - w @ w / 2

        def step(state: Any, key: jax.Array) -> Any:
            state, _ = hmc.step(key, state)
            return state, state.position

        hmc = blackjax.hmc(density, 0.01, jnp.ones(16), 10)
        return jax.lax.scan(step, hmc.init(jnp.zeros(16)), jax.random.split(key, 200))[1]

    return sample, (key(), normal(500, 16), np.float32(normal(500) > 0))


@program
def dynamax_hmm() -> Program:
    from dynamax.hidden_markov_model import GaussianHMM

    model = GaussianHMM(5, 3)
    params, _ = model.initialize(key())
    return jax.vmap(lambda params, ys: model.smoother(params, ys).smoothed_probs, (None, 0)), (
        params,
        normal(8, 2000, 3),
    )


@program
def lineax_small_systems() -> Program:
    import lineax as lx

    def solve(matrix: jax.Array, vector: jax.Array) -> Any:
        return lx.linear_solve(lx.MatrixLinearOperator(matrix), vector, lx.LU(), throw=False).value

    return jax.vmap(solve), (normal(20000, 4, 4) + 6 * np.eye(4, dtype=np.float32), normal(20000, 4))


@program
def optimistix_curve_fits() -> Program:
    import optimistix as optx

    def fit(ys: jax.Array) -> Any:
        def residuals(p: jax.Array, ys: jax.Array) -> Any:
            return p[0] * jnp.exp(-p[1] * jnp.linspace(0, 4, 50)) + p[2] - ys

        solver = optx.LevenbergMarquardt(rtol=1e-4, atol=1e-4)
        return optx.least_squares(residuals, solver, jnp.ones(3), ys, max_steps=30, throw=False).value

    return jax.vmap(fit), (np.float32(2 * np.exp(-np.linspace(0, 4, 50) / 2) + 0.01 * normal(512, 50)),)


@program
def ott_k_means() -> Program:
    from ott.tools.k_means import k_means

    return lambda x: k_means(x, 64, n_init=1, init="random", max_iterations=20).centroids, (normal(20000, 16),)


@program
def distrax_mixture() -> Program:
    import distrax

    def loss(logits: jax.Array, means: jax.Array, scales: jax.Array, x: jax.Array) -> Any:
        parts = distrax.MultivariateNormalDiag(means, jnp.exp(scales))
        return -distrax.MixtureSameFamily(distrax.Categorical(logits), parts).log_prob(x).mean()

    return jax.grad(loss, (0, 1, 2)), (normal(32), normal(32, 16), normal(32, 16) / 9, normal(8192, 16))


@program
def jax_image_resize() -> Program:
    return lambda images: jax.image.resize(images, (8, 224, 224, 3), "bilinear"), (normal(8, 480, 640, 3),)


@program
def optax_classifier() -> Program:
    import optax

    optimizer = optax.adam(1e-3)

    def step(params: Any, state: Any, x: jax.Array, labels: jax.Array) -> Any:
        def loss(params: Any) -> Any:
            logits = jax.nn.relu(x @ params[0]) @ params[1]
            return optax.softmax_cross_entropy(logits, jax.nn.one_hot(labels, 1000)).mean()

        updates, state = optimizer.update(jax.grad(loss)(params), state)
        return optax.apply_updates(params, updates), state

    params = [normal(784, 512) / 28, normal(512, 1000) / 22]
    return step, (params, optimizer.init(params), normal(256, 784), RANDOM.integers(1000, size=256, dtype=np.int32))


def from_file(path: str) -> Program:
    names = runpy.run_path(path)
    return names["function"](names["Size"]()), names["arguments"](names["Size"]())


def main(name: str) -> None:
    function, arguments = from_file(name) if name.endswith(".py") else PROGRAMS[name]()

    def measured(*arguments: Any) -> Any:
        return function(*arguments)

    arguments, jitted, times = jax.device_put(arguments), jax.jit(measured), list[float]()
    while len(times) < 8 or sum(times[3:]) < 0.5:
        start = time.perf_counter()
        results = jax.block_until_ready(jitted(*arguments))
        times.append(time.perf_counter() - start)
    memory: Any = jitted.lower(*arguments).compile().memory_analysis()
    size = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    norm = float(np.linalg.norm([np.linalg.norm(np.asarray(each, np.float32)) for each in jax.tree.leaves(results)]))
    print(json.dumps({"ms": 1e3 * statistics.median(times[3:]), "bytes": size, "norm": norm}))


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] else print(*PROGRAMS)

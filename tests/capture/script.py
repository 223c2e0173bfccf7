"""Uses JAX as a script would. Its first argument chooses what it does."""

import functools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=2"

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

random = np.random.default_rng(0)
TABLE = random.standard_normal((64, 16), np.float32)


def train(width="16"):
    """A pytree, donation, a key, a captured constant, narrow types and an unused argument."""

    @functools.partial(jax.jit, donate_argnums=0)
    def step(params, tokens, key, unused):
        def loss(params):
            hidden = (jnp.asarray(TABLE)[tokens] @ params["w"]).astype(jnp.bfloat16) + params["b"]
            return jnp.mean((hidden * jax.random.bernoulli(key, 0.9, hidden.shape)).astype(np.float32) ** 2)

        return jax.tree.map(lambda p, g: p - 0.1 * g, params, jax.grad(loss)(params)), jax.random.split(key)[0]

    @jax.jit
    def narrow(x):
        return x.astype(jnp.float8_e5m2), x.astype(jnp.int4), x > 0

    params = {"w": jnp.asarray(TABLE[:16, :1].repeat(int(width), 1)), "b": jnp.zeros(int(width), jnp.bfloat16)}
    key = jax.random.key(0)
    for _ in range(5):
        old = params["w"]
        params, key = step(params, np.arange(32, dtype=np.int32), key, 1.0)
        print(old.is_deleted(), float(params["w"][0, 0]))
    narrow(TABLE.T)


def kinds():
    """Every way in which JAX comes to a compilation."""
    rows = NamedSharding(Mesh(np.array(jax.devices()), ("rows",)), PartitionSpec("rows"))

    def gram(x):
        return x.T @ x, x + 1

    def ahead(x):
        return x * 2

    def inner(x):
        return jnp.sin(x).sum()

    def each(x):
        return jax.lax.psum(x, "i")

    def talks(x):
        jax.lax.cond(x[0, 0] > 100, lambda: jax.debug.print("large", ordered=True), lambda: None)
        return x - 1

    compiled = jax.jit(ahead).lower(TABLE).compile()
    mapped = jax.pmap(each, "i")
    for _ in range(3):
        jax.jit(gram)(jax.device_put(TABLE, rows))
        compiled(TABLE)
        mapped(TABLE.reshape(2, -1))
        jax.jit(talks)(TABLE)
        jax.jit(inner)(TABLE)
        jax.grad(jax.jit(inner))(TABLE)


def demanding():
    """All that a replacement must keep: donation, shardings, a constant, callbacks, their order and a top-k."""
    mesh = Mesh(np.array(jax.devices()), ("rows",))
    by_rows = NamedSharding(mesh, PartitionSpec("rows"))

    @functools.partial(jax.jit, donate_argnums=0, out_shardings=(by_rows, None))
    def spread(x):
        y = jax.lax.with_sharding_constraint(x * 3 + TABLE[0], by_rows)
        return y, jax.lax.top_k(jax.scipy.special.erfinv(y.sum(0) / 1e4), 2)[1]

    @jax.jit
    def gram(x):
        return x.T @ x

    @jax.jit
    def chatty(x):
        jax.debug.print("first {}", x[0, 0], ordered=True)
        doubled = jax.pure_callback(lambda x: 2 * np.asarray(x), x, x)
        jax.debug.print("second {}", doubled[0, 0], ordered=True)
        return (doubled * TABLE).sum() * 3

    x = jax.device_put(TABLE, by_rows)
    y, top = spread(x)
    print(x.is_deleted(), y.sharding == by_rows, f"{y[1, 1]:.4f} {gram(y)[0, 0]:.1f}", top)
    total = chatty(TABLE)
    jax.effects_barrier()
    print(f"{total:.1f}")


def recompile():
    class Config:
        def __repr__(self):
            return "Config()"

    def by_shape(w, batch):
        return w * batch["x"].sum()

    def by_dtype(rate):
        return rate * 2

    def by_weak_type(total):
        return total + np.float32(1)

    def by_sharding(x):
        return x + 1

    def by_structure(state):
        return state["a"]

    def by_static(x, power):
        return x**power

    def by_identity(x, config):
        return x * 5

    def steady(x):
        return x - 1

    w = np.ones(4, np.float32)
    for turn in range(2):

        def by_new_function(x):
            return x * 3

        jax.jit(by_shape)(w, batch={"x": np.ones(2 + turn, np.float32)})  # calls by_shape
        jax.jit(by_dtype)(w.astype([np.float32, np.float16][turn]))
        jax.jit(by_weak_type)([0.0, np.float32(0)][turn])
        jax.jit(by_sharding)(jax.device_put(w, jax.devices()[turn]))
        jax.jit(by_structure)({"a": w, "b": [None, w][turn]})
        jax.jit(by_static, static_argnums=1)(w, 2 + turn)
        jax.jit(by_identity, static_argnames="config")(w, config=Config())
        jax.jit(by_new_function)(w)
        jax.jit(steady)(w)


def wasteful():
    weights = np.full((600, 600), 0.5, np.float32) + np.eye(600, dtype=np.float32)

    def layer(x):
        return jnp.tanh(x * 0.5 + 1)

    def unrolled(x):
        for _ in range(30):  # the loop
            x = layer(x)
        return x @ weights  # the constant

    def many_leaves(tree):
        return jax.tree.map(layer, tree)

    for _ in range(1):
        jax.jit(unrolled)(np.ones(600, np.float32))
        jax.jit(many_leaves)([np.float32(1)] * 30)


def drain():
    @jax.jit
    def mask(x):
        return jnp.where(x > 0, x, -jnp.inf)

    @functools.partial(jax.jit, donate_argnums=0)
    def leak(level):
        return level - jnp.sqrt(level)  # the NaN

    mask(np.float32([-1, 1]))
    level = jnp.float32([100, 9])
    for _ in range(10):
        level = leak(level)


def double(x):
    return 2 * x


def child():
    jax.jit(double)(np.float32(1))


def children():
    subprocess.run([sys.executable, __file__, "child"], check=True)
    process = multiprocessing.get_context("spawn").Process(target=child)
    thread = threading.Thread(target=child)
    for each in (process, thread):
        each.start()
        each.join()


def killed():
    for _ in range(7):
        child()
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

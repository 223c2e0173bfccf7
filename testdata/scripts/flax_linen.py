"""A convolutional network with batch normalization and dropout, in a `TrainState`."""

import flax.linen as nn
import jax
import numpy as np
import optax
from flax.training import train_state


class Net(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.relu(nn.BatchNorm(use_running_average=not train)(nn.Conv(8, (3, 3))(x)))
        x = nn.Dropout(0.1, deterministic=not train)(nn.max_pool(x, (2, 2), (2, 2)))
        return nn.Dense(10)(x.reshape(len(x), -1))


class State(train_state.TrainState):
    stats: dict


@jax.jit
def train_step(state, images, labels, key):
    def loss(params):
        variables = {"params": params, "batch_stats": state.stats}
        logits, new = state.apply_fn(variables, images, True, mutable="batch_stats", rngs={"dropout": key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), new["batch_stats"]

    (value, stats), gradients = jax.value_and_grad(loss, has_aux=True)(state.params)
    return state.apply_gradients(grads=gradients, stats=stats), value


images = np.random.default_rng(0).standard_normal((16, 12, 12, 3), np.float32)
variables = jax.jit(Net().init, static_argnums=2)(jax.random.key(0), images, False)
state = State.create(
    apply_fn=Net().apply, params=variables["params"], tx=optax.adamw(1e-2), stats=variables["batch_stats"]
)
for step in range(5):
    state, value = train_step(state, images, np.arange(16) % 10, jax.random.key(step))
print(f"{value:.3f}")

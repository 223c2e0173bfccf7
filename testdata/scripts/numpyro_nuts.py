"""A regression by NUTS, and then by variational inference."""

import jax
import numpy as np
import numpyro
from numpyro import distributions, infer

xs = np.linspace(-1, 1, 50, dtype=np.float32)


def model(ys):
    slope = numpyro.sample("slope", distributions.Normal(0, 5))
    noise = numpyro.sample("noise", distributions.HalfNormal(1))
    numpyro.sample("ys", distributions.Normal(slope * xs, noise), obs=ys)


ys = 2 * xs + np.sin(40 * xs) / 4
chain = infer.MCMC(infer.NUTS(model), num_warmup=50, num_samples=50, progress_bar=False)
chain.run(jax.random.key(0), ys)
fit = infer.SVI(model, infer.autoguide.AutoNormal(model), numpyro.optim.Adam(0.1), infer.Trace_ELBO())
print(
    f"{chain.get_samples()['slope'].mean():.3f} {fit.run(jax.random.key(1), 50, ys, progress_bar=False).losses[-1]:.2f}"
)

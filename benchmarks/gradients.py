"""A value and its gradient through FxLMS, beside JAX's scan and grad. It needs ``pip install jax``."""

import resource
import timeit

import jax
import jax.numpy as jnp
import numpy as np

from antiphase import blocks as b
from antiphase.graphs import Differentiable, system
from antiphase.runtime import Simulation

TAPS, STEP, FS = 256, 1e-4, 4000
jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)
P, S = (np.append(0, random.standard_normal(n - 1) * np.exp(-np.arange(n - 1) / 20)) for n in (256, 128))


@jax.jit
@jax.value_and_grad
def in_jax(learned, x):
    """What needs no gradient is filtered beforehand, as Differentiable does."""
    d, xf = (jnp.convolve(x, path)[: len(x)] for path in (P, S))

    def sample(state, now):
        w, xs, xfs, ys = state
        xs, xfs = jnp.append(now[0], xs[:-1]), jnp.append(now[1], xfs[:-1])
        ys = jnp.append(w @ xs, ys[:-1])
        e = now[2] - S @ ys
        return (w + learned[0] * e * xfs, xs, xfs, ys), e

    first = learned[1], jnp.zeros(TAPS), jnp.zeros(TAPS), jnp.zeros(len(S))
    return jnp.mean(jax.lax.scan(sample, first, jnp.stack([x, xf, d], 1))[1] ** 2)


def ours(loop):
    loop.zero_grad()
    loop(record="e")["e"].square().mean().backward()
    return [value.grad.numpy() for value in loop.learned.values()]


def best_of_three(work):
    work()
    return min(timeit.repeat(work, number=1, repeat=3))


def measured(samples, *, with_jax):
    x = random.normal(0, 0.1, samples)
    graph = system(b.FxLMS(S, TAPS, STEP), x, b.Plant(P, S, FS))
    loop = Differentiable(graph, ["y.step", "y.initial"])
    own, plain = best_of_three(lambda: ours(loop)), best_of_three(lambda: Simulation(graph, record="e").advance())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    said = f"{samples} samples: {1e9 * own / samples:.0f} ns a sample, {own / plain:.1f} plain runs, peak {peak:.0f} MB"
    if with_jax:
        given = (STEP, np.zeros(TAPS)), x
        for one, other in zip(ours(loop), in_jax(*given)[1], strict=True):
            np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-12)
        said += f", {own / best_of_three(lambda: jax.block_until_ready(in_jax(*given))):.2f} of JAX's time"
    print(said)


if __name__ == "__main__":
    for samples in (100_000, 1_000_000):
        measured(samples, with_jax=False)
    measured(40_000, with_jax=True)

"""Clocks: blocks that run slower than their graph, and the converters between them."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal
from support import P, S, db, fir, noise

from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime import Block, GraphError, Sample, Simulation, Wiring, check_block, derived, sample_rate, simulate

X = noise(1203)


class Rate(Block):
    fs: float = derived()

    def setup(self, context):
        self.fs = context.fs

    def output(self, x: Sample) -> Sample:
        return self.fs


class Rates(Wiring):
    def wire(self, g, x):
        g.told, g.tone = sample_rate(g) + 0 * x, b.Tone(100)
        return Rate()(g.tone)


@pytest.mark.parametrize("engine", ["numba", "python"])
def test_a_block_and_a_wiring_run_at_their_inputs_rate_and_are_told_it(engine):
    g = Graph(4000)
    g.slow = b.FIR(P)(b.Downsample(4)(b.NoiseSource(X)))
    g.fast, g.y = b.Upsample(4)(g.slow), Rates()(g.slow)
    run = simulate(g, record=["slow", "fast", "y", "y.told", "y.tone"], engine=engine)
    assert_allclose(run["slow"], fir(P, X[::4]), atol=1e-12)
    assert_array_equal(run["fast"], np.repeat(run["slow"], 4)[: len(X)])
    assert_array_equal([run["y"], run["y.told"]], np.full((2, 301), 1000))
    assert_allclose(run["y.tone"], np.sin(2 * np.pi * 100 * run.times("slow")), atol=1e-12)


def test_mixing_clocks_names_both_and_no_signal_outruns_its_graph():
    g = Graph(48000)
    g.x, g.slow = b.NoiseSource(X), b.Downsample(12)(g.x)
    g.y = g.x + g.slow
    with pytest.raises(GraphError, match=r"test_rates.py:\d+: Add 'y': .*'x' at 48000 Hz and 'slow' at 4000 Hz"):
        simulate(g)
    with pytest.raises(GraphError, match="8000 Hz, and every rate must divide the graph's 4000"):
        b.Upsample(2).process(X)
    with pytest.raises(GraphError, match="3000 Hz does not divide 4000 Hz"):
        b.AtRate(b.Gain(1), 3000).process(X)


def multirate_loop(source):
    g = Graph(3000)
    g.x = source
    g.y = b.Upsample(3)(b.FxLMS([0, 1.0], 4, 0.2)(b.Downsample(3)(g.x), b.Downsample(3)(g.e)))
    g.e = b.FIR(P)(g.x) - b.FIR(S)(g.y)
    return g


@pytest.mark.parametrize("engine", ["numba", "python"])
def test_a_multirate_loop_equals_a_numpy_loop_however_it_is_cut(engine, tmp_path):
    d, w, y, e, past = fir(P, X), np.zeros(4), np.zeros(len(X)), np.zeros(len(X)), np.zeros(5)
    for n, x in enumerate(X):
        if n % 3 == 0:
            past = np.array([x, *past[:-1]])
            y[n : n + 3] = w @ past[:4]
        e[n] = d[n] - fir(S, y[max(n - 4, 0) : n + 1])[-1]
        w = w + 0.2 * e[n] * past[1:] * (n % 3 == 0)
    assert_allclose(simulate(multirate_loop(b.NoiseSource(X)), engine=engine)["e"], e, atol=1e-9, rtol=0)
    simulation, pieces = Simulation(multirate_loop(b.Input()), engine=engine), []
    for piece in np.split(X, [1, 2, 500, 700]):
        pieces.append(simulation.feed(x=piece)["e"])
        simulation.save(tmp_path)
        simulation = Simulation.resume(multirate_loop(b.Input()), tmp_path, engine=engine)
    assert_allclose(np.concatenate(pieces), e, atol=1e-9, rtol=0)


def test_at_rate_has_the_path_that_path_at_rate_gives_and_is_causal():
    g, secondary = Graph(48000), noise(50)
    g.y = b.AtRate(b.NoiseSource(np.eye(1, 400)[0]), 4000)
    g.heard = b.AtRate(b.Gain(1), 4000)(b.FIR(secondary)(g.y))
    model = b.path_at_rate(secondary, 48000, 4000)
    assert_allclose(simulate(g, record="heard.inner")["heard.inner"][: len(model)], model, atol=1e-12)
    check_block(b.AtRate(b.FIR(P), 1000))


def test_the_unchanged_fxnlms_cancels_at_4_khz_inside_a_48_khz_graph():
    primary, secondary = (0.8 * scipy.signal.unit_impulse(500, delay) for delay in (400, 60))
    g = Graph(48000)
    g.x = b.NoiseSource(noise(6 * 48000), band=(50, 1000))
    g.d = b.PrimaryPath(primary)(g.x)
    g.y = b.AtRate(b.FxNLMS(b.path_at_rate(secondary, 48000, 4000), taps=64), fs=4000)(x=g.x, e=g.e)
    g.e = b.ErrorMic()(g.d, b.SecondaryPath(secondary)(g.y))
    run = simulate(g, record=["d", "e", "y.inner.xf"])
    assert len(run["y.inner.xf"]) == 6 * 4000
    assert db(run["e"][-48000:], run["d"][-48000:]) < -20

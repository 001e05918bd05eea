"""A divergence says what it began with, when, and what to try."""

import re

import numpy as np
import pytest
from support import S, loop_graph, noise

from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime import Array, Block, DivergenceError, Sample, Simulation, simulate, state
from antiphase.studies import evaluate

TONE = np.sin(0.3 * np.arange(80_000))


class RLS(Block):
    forgetting: float = 0.99
    w: Array = state(np.zeros(8))
    u: Array = state(np.zeros(8))
    P: Array = state(np.eye(8))

    def output(self, x: Sample) -> Sample:
        self.u = np.r_[x, self.u[:-1]]
        return self.w @ self.u

    def update(self, e: Sample) -> None:
        gain = self.P @ self.u / (self.forgetting + self.u @ self.P @ self.u)
        self.w += gain * e
        self.P = (self.P - np.outer(gain, self.u @ self.P)) / self.forgetting


def winding_up():
    g = Graph(4000)
    g.x = b.NoiseSource(TONE)
    g.y = RLS()(g.x, g.e)
    g.e = 0.5 * b.Delay(2)(g.x) - g.y
    g.P = g.y.probe("P")
    return g


@pytest.mark.parametrize("record", [["e"], ["e", "P"]])
def test_it_names_the_variable_that_ran_away_first_whatever_is_recorded(record):
    sizes = np.abs(simulate(winding_up(), 1, record=["P"], every=1)["P"]).max(axis=(1, 2))
    with pytest.raises(
        DivergenceError, match="the state variable 'P' of RLS 'y' ran away.*a forgetting nearer 1"
    ) as caught:
        simulate(winding_up(), record=record)
    assert caught.value.seconds == pytest.approx(np.argmax(sizes > 1e9) / 4000, abs=2 / 4000)
    assert caught.value.run.samples / 4000 > 2 * caught.value.seconds
    assert "step" not in str(caught.value)


def test_a_run_that_cannot_be_had_again_still_names_it():
    simulation = Simulation(winding_up(), record="e")
    simulation.advance(0.1)
    simulation.set({"y.forgetting": 0.98})
    with pytest.raises(DivergenceError, match=r"the state variable '[Pw]' of RLS 'y' has run away"):
        simulation.advance()


@pytest.mark.parametrize("step", [2.5, 4.0, 50.0])
def test_a_result_gives_one_time_and_advice_that_fits(step):
    result = evaluate(loop_graph(b.FxNLMS(S, 16, step), noise(40_000)), wiener=False)
    assert float(re.search(r"diverged at (\S+) s", result.diverged)[1]) == pytest.approx(result.diverged_at, rel=1e-3)
    assert "try a smaller step, and check its model" in result.diverged


def test_a_result_names_the_variable_too():
    result = evaluate(winding_up(), wiener=False)
    assert "'P'" in result.diverged
    assert result.diverged_at < 1


def test_a_loop_with_nothing_adaptive_is_not_told_to_lower_a_step():
    g = Graph(100)
    g.y = b.WhiteNoise() + 2 * b.Delay(1)(g.y)
    with pytest.raises(DivergenceError, match="gain round each feedback loop"):
        simulate(g, 1)

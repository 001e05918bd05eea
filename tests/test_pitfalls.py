"""Traps from docs/pitfalls.md that no other file's subject covers."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import TOY, P, S, fir, fxlms_loop, noise

from antiphase import blocks as b
from antiphase.graphs import Graph, draw, feedforward
from antiphase.runtime import Array, Block, GraphError, Sample, Signal, Vector, Wiring, simulate, state
from antiphase.studies import diagnose, evaluate

X = noise(20_000)


def test_a_wrong_model_makes_fxlms_diverge_through_the_true_path():
    wrong = TOY.with_model_error(gain=-1)
    assert evaluate(feedforward(X, wrong, b.FxNLMS(wrong.model, 16, 0.05))).diverged
    assert evaluate(feedforward(X, TOY, b.FxNLMS(TOY.model, 16, 0.05))).nmse_db < -50


def test_a_frames_latency_is_enforced_and_drawn():
    g = Graph(4000)
    g.y = b.FramePlayer()(b.FrameBuffer(256)(b.NoiseSource(X)))
    assert_array_equal(simulate(g)["y"], np.pad(X, (256, 0))[:-256])
    assert "FrameBuffer 256" in draw(g).dot


def test_converter_latency_is_counted_and_a_model_without_it_is_reported():
    late = TOY.with_latency(2)
    assert (diagnose(late).lead, diagnose(late).wrong_phase) == (diagnose(TOY).lead - 2, [])
    assert "more than 90 degrees at 50" in diagnose(late.but(model=S)).lines()[2]


def test_feedback_control_cannot_cancel_white_noise_and_the_wiener_figure_says_so():
    g = Graph(4000)
    g.d = b.NoiseSource(X)
    g.x = b.Delay(1)(g.e + b.FIR(S)(g.y))
    g.y = b.FxNLMS(S, 16, 0.01)(g.x, g.e)
    g.e = b.ErrorMic()(g.d, b.SecondaryPath(S)(g.y))
    result = evaluate(g, 16)
    assert (result.nmse_db, result.wiener_db) == pytest.approx((0, 0), abs=0.1)


def test_a_room_with_too_many_faces_is_refused_before_tracing():
    posts = [b.Obstacle.box((0.5 + 0.03 * k, 0.51 + 0.03 * k), (0.1, 0.2), 0.5) for k in range(40)]
    box = b.ROOMS["box"]
    with pytest.raises(GraphError, match="faces"):
        b.Room(box.corners, box.height, box.source, box.speaker, box.mic, posts).ray_traced()


class Pair(NamedTuple):
    first: Signal
    second: Signal


class TwoLanes(Wiring):
    def wire(self, g, a, c) -> Pair:
        return Pair(2 * a, 3 * c)


def test_a_loop_through_separate_ports_of_one_wiring_is_legal():
    g = Graph(4000)
    g.first, g.second = TwoLanes()(b.NoiseSource(X), g.first)
    assert_allclose(simulate(g)["second"], 6 * X)


class Weights(Block):
    w: Array = state(np.zeros(8))

    def output(self) -> Vector:
        return self.w

    def update(self, u: Vector, e: Sample) -> None:
        self.w += 0.5 * e * u


def test_weights_on_a_wire_arrive_on_time():
    g = Graph(4000)
    g.x = b.NoiseSource(X[:500])
    g.w = Weights()(b.TapLine(8)(b.FIR(S)(g.x)), g.e)
    g.e = b.NoiseSource(fir(P, X[:500])) - b.FIR(S)(b.Dot()(g.w, b.TapLine(8)(g.x)))
    assert_allclose(simulate(g)["e"], fxlms_loop(X[:500], P, S, 8, 0.5), atol=1e-12)

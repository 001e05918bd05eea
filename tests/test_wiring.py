"""The language: what a graph means, and what it says about a mistake."""

import sys
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import P, S, fir, fxlms_loop, loop_graph, noise

from antiphase import blocks as b
from antiphase.graphs import Graph, replace
from antiphase.runtime import (
    Block,
    CompileError,
    DivergenceError,
    Frame,
    GraphError,
    Label,
    Sample,
    Signal,
    Vector,
    Wiring,
    simulate,
    state,
)

X = noise(200)


def here(offset=0):
    return f"test_wiring.py:{sys._getframe(1).f_lineno + offset}"


def message(graph, error=GraphError):
    with pytest.raises(error) as caught:
        simulate(graph, samples=10)
    return str(caught.value)


def run(graph, **options):
    return simulate(graph, engine="python", **options)


@pytest.mark.parametrize("engine", ["numba", "python"])
def test_fxlms_graph_equals_a_numpy_loop(engine, random):
    p, s, x = 0.1 * random.normal(size=256), 0.1 * random.normal(size=128), noise(1500, level=1)
    graph = loop_graph(b.FxLMS(taps=256, step=1e-4, model=s), x, p, s)
    assert_allclose(simulate(graph, engine=engine)["e"], fxlms_loop(x, p, s, 256, 1e-4), atol=1e-9, rtol=0)


def test_operators_work_on_signals_and_numbers():
    g = Graph(100)
    g.x = b.NoiseSource(X)
    g.y = (1 - g.x) * g.x + np.float64(2) * -g.x / 4 + 3
    assert_allclose(run(g)["y"], (1 - X) * X - X / 2 + 3)


def test_no_name_is_reserved():
    g = Graph(100)
    g.fs, g.draw, g.signals = b.NoiseSource(X), 2 * g.fs, g.draw + 1
    assert_allclose(run(g)["signals"], 2 * X + 1)


def test_a_delay_closes_a_loop():
    g = Graph(100)
    g.y = b.NoiseSource(X) + 0.5 * b.Delay(1)(g.y)
    assert_allclose(run(g)["y"], fir(0.5 ** np.arange(200), X))


class Halves(NamedTuple):
    low: Signal
    high: Signal


class Split(Wiring):
    share: float = 0.5

    def wire(self, g, x) -> Halves:
        g.part = self.share * x
        return Halves(g.part, x - g.part)


def test_wiring_has_named_outputs_and_inner_signals():
    g = Graph(100)
    g.a, g.c = Split(0.25)(b.NoiseSource(X))
    found = run(g, record=["c", "a.part"])
    assert set(found) == {"c", "a.part"}
    assert_allclose([found["a.part"], found["c"]], [0.25 * X, 0.75 * X])


def test_replace_changes_one_part_and_leaves_the_original():
    graph = loop_graph(b.FxLMS(S, 8, 0.5), X)
    assert_allclose(run(replace(graph, {"y.step": 0.2}))["e"], fxlms_loop(X, P, S, 8, 0.2))
    assert_allclose(run(replace(graph, {"y.xf": b.Gain(0.0)}))["e"], fir(P, X))
    assert_allclose(run(graph)["e"], fxlms_loop(X, P, S, 8, 0.5))
    with pytest.raises(GraphError, match="no parameter 'stpe'. Did you mean 'step'"):
        replace(graph, {"y.stpe": 0.2})


class InPlace(Block):
    v: np.ndarray = state([0.0, 0.0])

    def output(self) -> Vector:
        return self.v

    def update(self, x: Sample) -> None:
        self.v += x


class Late(Block):
    seen: float = state(0.0)

    def output(self) -> Sample:
        return self.seen

    def update(self, v: Vector) -> None:
        self.seen = v[0]


@pytest.mark.parametrize("engine", ["numba", "python"])
def test_a_vector_changed_in_place_reaches_every_reader_as_it_was(engine):
    g = Graph(100)
    g.m = InPlace()(1.0)
    g.a, g.z = Late()(g.m), Late()(g.m)
    found = simulate(g, samples=4, engine=engine, staged=False)
    assert_array_equal([found["a"], found["z"]], [[0, 0, 1, 2]] * 2)


class Loudest(Block):
    def output(self, frame: Frame[Vector]) -> Label:
        return int(np.argmax(frame))


@pytest.mark.parametrize("engine", ["numba", "python"])
def test_a_frame_block_sees_the_past_and_is_held(engine):
    g = Graph(100)
    g.frame = b.FrameBuffer(4)(b.NoiseSource(X))
    g.label = Loudest()(g.frame)
    found = simulate(g, engine=engine)
    assert_array_equal(found["frame"][1:], X.reshape(-1, 4)[:-1])
    assert_array_equal(found["label"], np.repeat([0, *X.reshape(-1, 4)[:-1].argmax(axis=1)], 4))
    assert found["label"].dtype.kind == "i"


def test_vectors_and_state_are_recorded_every_nth_sample():
    g = Graph(100)
    g.v = b.TapLine(3)(b.NoiseSource(X))
    g.m = InPlace()(1.0)
    g.inside = g.m.probe("v")
    found = run(g, every=50)
    assert_array_equal(found["v"][:, 0], X[::50])
    assert_array_equal(found["inside"][:, 0], [0, 50, 100, 150])
    assert_array_equal(found.times("v"), [0, 0.5, 1, 1.5])


def test_sources_are_seeded_by_the_run_and_independent():
    g = Graph(100)
    g.a, g.c = b.WhiteNoise(), b.WhiteNoise()
    one, again, other = (run(g, samples=2000, seed=seed) for seed in (1, 1, 2))
    assert_array_equal(one["a"], again["a"])
    assert np.abs(np.corrcoef([one["a"], one["c"], other["a"]]) - np.eye(3)).max() < 0.1


def test_a_loop_with_no_delay_names_every_hop():
    g = Graph(100)
    g.a = b.Gain(2)(g.c)
    g.c = b.FIR([1, 2])(g.a)
    assert message(g) == (
        "this loop has no delay, so no block in it can go first:\n"
        f"  {here(-3)}: a -> input 'x' of FIR 'c'\n"
        f"  {here(-5)}: c -> input 'x' of Gain 'a'\n"
        "Put a Delay(1) on one of these wires, or read one of these inputs only in update()."
    )


def test_an_undefined_name_gives_the_nearest():
    g = Graph(100)
    g.noise = b.WhiteNoise()
    g.y = 2 * g.nois
    assert message(g) == f"{here(-1)}: 'nois' is used but never defined. Did you mean 'noise'?"


def test_an_unwired_input_is_named():
    with pytest.raises(GraphError) as caught:
        b.FxLMS(S)(x=Graph(100).x)
    assert str(caught.value) == f"{here(-1)}: the input 'e' of FxLMS is not wired. Its inputs are: x, e."


def test_a_name_is_defined_once():
    g = Graph(100)
    g.x = 1.0
    with pytest.raises(GraphError) as caught:
        g.x = 2.0
    assert str(caught.value) == f"{here(-1)}: 'x' is already defined at {here(-3)}."


def test_a_signal_cannot_decide_an_if():
    with pytest.raises(GraphError, match="cannot decide an 'if'"):
        bool(Graph(100).x)


def test_wrong_kind_length_and_rate_are_named():
    g = Graph(100)
    g.three, g.four = b.TapLine(3)(1.0), b.TapLine(4)(1.0)
    g.y = b.Dot()(g.three, g.four)
    assert message(g) == f"{here(-1)}: Dot 'y': 'a' is a vector of 3, and 'b' is a vector of 4."
    assert "the input 'a' takes a vector, and 'three' is a sample" in message(replace(g, {"three": b.Gain(1)}))
    g = Graph(100)
    g.v = b.TapLine(3)(1.0)
    g.y = Loudest()(g.v)
    assert message(g).startswith(f"{here(-1)}: Loudest 'y': the input 'frame' takes a frame-rate signal")


class Uncompilable(Block):
    def output(self, x: Sample) -> Sample:
        return np.polyfit([0, 1], [x, x], 1)[0]


UNCOMPILABLE = here(-3)


def test_a_body_that_numba_cannot_compile_gets_one_short_message():
    g = Graph(100)
    g.y = Uncompilable()(1.0)
    text = message(g, CompileError)
    assert text.startswith(f"{UNCOMPILABLE}: numba cannot compile Uncompilable.output")
    assert "\n" not in text
    assert len(text) < 350
    assert_allclose(run(g, samples=2)["y"], 0, atol=1e-12)


class Overreach(Block):
    def output(self, v: Vector) -> Sample:
        return v[99]


def test_a_bad_index_in_compiled_code_is_an_error():
    g = Graph(100)
    g.y = Overreach()(b.TapLine(3)(1.0))
    assert "Overreach" in message(g, Exception)


@pytest.mark.parametrize("engine", ["numba", "python"])
def test_divergence_stops_the_run_and_keeps_what_came_before(engine):
    g = Graph(100)
    g.y = 1 + 10 * b.Delay(1)(g.y)
    with pytest.raises(DivergenceError, match=rf"{here(-1)}: the run diverged at 0.09 s: the signal 'y") as caught:
        simulate(g, seconds=5, engine=engine)
    assert_array_equal(caught.value.run["y"], np.cumsum(10.0 ** np.arange(9)))


def test_a_block_is_immutable():
    with pytest.raises(GraphError, match="cannot be changed"):
        b.Gain(1).gain = 2
    assert b.Gain(1).but(gain=2).gain == 2

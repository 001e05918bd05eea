"""A block in plain Python, inside a graph that is otherwise compiled."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from support import TOY, S, loop_graph, noise

from antiphase import blocks as b
from antiphase.runtime import (
    Array,
    Block,
    Frame,
    GraphError,
    PythonBlock,
    Sample,
    Simulation,
    Vector,
    Wiring,
    check_block,
    profile,
    simulate,
    state,
)
from antiphase.studies import compare, evaluate, sweep

X = noise(4000)
CALLS = []


class Smoothing:
    def output(self, frame: Frame[Vector]) -> Sample:
        self.level += 0.5 * (np.median(np.abs(frame)) - self.level)
        return 0.02 + self.level


class Compiled(Smoothing, Block):
    level: float = state(0.0)


class InPython(Smoothing, PythonBlock):
    level: float = state(0.0)


class Stepped(Wiring):
    rule: Block
    scale: float = 1.0

    def wire(self, g, x, e):
        return b.LMSFilter(16, self.scale)(x, b.FIR(S)(x), e * self.rule(b.FrameBuffer(256)(e)))


def test_inside_a_loop_it_gives_what_the_compiled_block_gives_and_resumes(tmp_path):
    graph, expected = loop_graph(Stepped(InPython()), X), simulate(loop_graph(Stepped(Compiled()), X))["e"]
    simulation = Simulation(graph)
    first = simulation.advance(samples=1300)["e"]
    simulation.save(tmp_path)
    assert_allclose([*first, *Simulation.resume(graph, tmp_path).advance()["e"]], expected, atol=1e-12)
    assert "InPython" in profile(graph, 0.5).types.values()


def test_the_studies_take_it():
    figure = evaluate(loop_graph(Stepped(InPython()), X)).nmse_db
    assert compare([Stepped(InPython())], X, TOY, seeds=[0]).rows()[0]["nmse_db"] == pytest.approx(figure, abs=0.01)
    rows = sweep(Stepped(InPython()), X, {"scale": [1.0, 0.0]}, TOY, workers=2).rows
    assert [row["nmse_db"] for row in rows] == pytest.approx([figure, 0], abs=0.01)


class Filtered(PythonBlock):
    memory: Array = state(np.zeros(1))

    def output(self, x: Sample) -> Sample:
        y, self.memory = scipy.signal.lfilter([1], [1, -0.5], [x], zi=self.memory)
        return y[0]

    def chunk(self, x, out):
        CALLS.append(len(x))
        out[:], self.memory = scipy.signal.lfilter([1], [1, -0.5], x, zi=self.memory)


def test_outside_a_loop_it_gets_a_chunk_at_a_time():
    CALLS.clear()
    assert_allclose(Filtered().process(X), scipy.signal.lfilter([1], [1, -0.5], X))
    assert sum(CALLS) == len(X) > 500 * len(CALLS)
    check_block(Filtered())


class Fails(PythonBlock):
    def output(self, frame: Frame[Vector]) -> Sample:
        return scipy.signal.medfilt(frame, 2)[0]


def test_its_error_names_the_block_and_the_line():
    with pytest.raises(GraphError, match=r"test_python_blocks.py:\d+: Fails 'y.out/e/b': .*odd"):
        simulate(loop_graph(Stepped(Fails()), X))

"""Ordinary NumPy in a block's body means what it means anywhere, in both engines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime import AntiphaseError, Array, Block, CompileError, Sample, Simulation, Vector, derived, state

ENGINES = pytest.mark.parametrize("engine", ["numba", "python"])


class Momentum(Block):
    w: Array = state([0.0])
    old: Array = state([0.0])

    def output(self, x: Sample) -> Sample:
        self.w, self.old = self.w + x + 0.5 * (self.w - self.old), self.w
        return self.w[0]


class KeepsTheFirst(Block):
    w: Array = state([0.0, 0.0])

    def output(self, x: Sample) -> Sample:
        first, view = self.w, self.w[1:]
        for _ in range(20):
            self.w = self.w + x
        return self.w[0] - first[0] + view[0]


class Shifts(Block):
    line: Array = state([0.0, 0.0])
    total: Array = state([0.0, 0.0])

    def output(self, x: Sample) -> Sample:
        self.line = np.roll(self.line, 1)
        self.line[0] = np.clip(x, -2, 2)
        alias = self.total
        self.total += self.line
        return alias[1]


@ENGINES
@pytest.mark.parametrize(
    ("block", "x", "y"),
    [
        (Momentum(), [1, 1, 1, 1], [1, 2.5, 4.25, 6.125]),
        (KeepsTheFirst(), [1, 1], [20, 40]),
        (Shifts(), [1, 5, 0], [0, 1, 3]),
    ],
    ids=["momentum", "kept", "shifted"],
)
def test_assigning_an_array_leaves_the_old_one_to_whoever_holds_it(block, x, y, engine):
    assert_array_equal(block.process(x, engine=engine), y)


def test_an_assigned_array_is_probed_saved_and_changed_like_any_other(tmp_path):
    g = Graph(100)
    g.y = Momentum()(b.Constant(1))
    g.w = g.y.probe("w")
    simulation = Simulation(g)
    assert_array_equal(simulation.advance(samples=2)["w"], [[1], [2.5]])
    assert_array_equal(simulation.state("y")["old"], [1])
    simulation.save(tmp_path)
    simulation.set({"y/x.value": 0})
    assert_array_equal(simulation.advance(samples=1)["y"], [3.25])
    assert_array_equal(Simulation.resume(g, tmp_path).advance(samples=2)["y"], [4.25, 6.125])


class Difference(Block):
    last: Array = state([0.0, 0.0])

    def output(self, v: Vector) -> Vector:
        change, self.last = v - self.last, v
        return change


class Options(Block):
    mode: str = "plain"
    limit: float | None = None
    weights: Array | None = None
    terms: tuple = (1.0, 0.0)

    def output(self, x: Sample) -> Sample:
        y = np.sign(x) if self.mode == "sign" else self.terms[0] * x + self.terms[1]
        if self.weights is not None:
            y *= self.weights[0]
        return y if self.limit is None else min(y, self.limit)


@ENGINES
def test_a_kept_input_and_text_tuple_and_none_parameters(engine):
    assert_array_equal(Difference().process([[1, 2], [4, 4]], engine=engine), [[1, 2], [3, 2]])
    blocks = Options(), Options("sign", weights=[3]), Options(limit=6, terms=(2.0, 1.0))
    assert_allclose([block.process([2, 5], engine=engine) for block in blocks], [[2, 5], [3, 3], [5, 6]])


class Truncates(Block):
    count: int = state(0)

    def output(self, x: Sample) -> Sample:
        self.count += x
        return self.count


class Complexifies(Block):
    w: Array = state([0.0])

    def output(self, x: Sample) -> Sample:
        self.w = self.w + 1j * x
        return x


@ENGINES
@pytest.mark.parametrize(
    ("block", "reason"), [(Truncates(), "count.* holds integers"), (Complexifies(), "w.* is real")]
)
def test_an_assignment_that_would_lose_part_of_a_value_is_refused(block, reason, engine):
    with pytest.raises(AntiphaseError, match=rf"test_block_bodies.py:\d+: .*{reason}"):
        block.process([0.5], engine=engine)


class Forgetful(Block):
    def output(self, x: Sample) -> Sample:
        if x > 0:
            return x


class WritesAConstant(Block):
    line: Array = derived()

    def setup(self, context):
        self.line = np.zeros(2)

    def output(self, x: Sample) -> Sample:
        self.line[0] = x
        return x


@pytest.mark.parametrize(("block", "reason"), [(Forgetful(), "without returning"), (WritesAConstant(), r"state\(\)")])
def test_common_slips_get_their_own_message(block, reason):
    with pytest.raises(CompileError, match=reason):
        block.process([0.5])


def test_a_block_from_code_with_no_module_runs():
    source = "class Twice(Block):\n def output(self, x: Sample) -> Sample: return 2 * x\nfound = Twice().process([1.0])"
    exec(source, names := {"Block": Block, "Sample": Sample})
    assert names["found"][0] == 2

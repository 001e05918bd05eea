"""``process`` and ``check_block``. The checks must catch blocks that are wrong."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import noise

from antiphase.runtime import Block, CompileError, GraphError, Sample, check_block, derived, state, unchecked


class LeakyGain(Block):
    step: float = 0.01
    leak: float = 1.0
    w: float = state(0.0)

    def output(self, x: Sample) -> Sample:
        return self.w * x

    def update(self, x: Sample, e: Sample) -> None:
        self.w = self.leak * self.w + self.step * e * x


def test_process_takes_arrays_and_starts_from_rest():
    xs, es, block = noise(50, 1), noise(50, 2), LeakyGain(step=0.1)
    for _ in range(2):
        assert_allclose(block.process(x=xs, e=es), xs * np.cumsum([0, *0.1 * es * xs])[:-1])
    check_block(block)
    with pytest.raises(GraphError, match="differ in length"):
        block.process(x=xs, e=es[:9])


class Identity(Block):
    def output(self, x: Sample) -> Sample:
        return x


class Peeks(Identity):
    def chunk(self, x, out):
        for n in range(len(x)):
            out[n] = x[len(x) - 1]


class Forgets(Identity):
    def chunk(self, x, out):
        for n in range(len(x)):
            out[n] = x[n] + n


class Disagrees(Identity):
    def chunk(self, x, out):
        for n in range(len(x)):
            out[n] = -x[n]


COUNTER = itertools.count()


class Drifts(Block):
    offset: float = derived()

    def setup(self, context):
        self.offset = next(COUNTER)

    def output(self, x: Sample) -> Sample:
        return x + self.offset


class Reorders(Block):
    @unchecked
    def output(self, x: Sample) -> Sample:
        return (x + 1e16) - 1e16


@pytest.mark.parametrize(
    ("block", "fault"),
    [
        (Peeks(), "not causal"),
        (Forgets(), "cut into chunks"),
        (Disagrees(), r"chunk\(\) and output"),
        (Drifts(), "not repeatable"),
        (Reorders(), "compiled code and Python"),
    ],
)
def test_check_block_catches(block, fault):
    with pytest.raises(AssertionError, match=fault):
        check_block(block)


class Undeclared(Block):
    total: float = 0.0

    def output(self, x: Sample) -> Sample:
        self.total += x
        return self.total


@pytest.mark.parametrize(("engine", "error"), [("numba", CompileError), ("python", GraphError)])
def test_assigning_to_a_parameter_points_to_state(engine, error):
    with pytest.raises(error, match=r"state\(\)"):
        Undeclared().process([1.0], engine=engine)


class Unseeded(Block):
    def output(self, x: Sample) -> Sample:
        return x + np.random.normal()


def test_randomness_that_the_seed_cannot_reach_is_refused():
    with pytest.raises(CompileError, match="WhiteNoise"):
        Unseeded().process([1.0])

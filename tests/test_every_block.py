"""For each block in the catalogue: its entry is whole, its usage line runs, and bad parameters are refused."""

import dataclasses
import math
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from usage import BLOCKS, used

from antiphase import blocks as b
from antiphase.runtime import AntiphaseError, Simulation
from antiphase.runtime.language.manual import entry

each_block = pytest.mark.parametrize("cls", BLOCKS, ids=lambda cls: cls.__name__)
MOST_TRIES = 48
ODD = [
    0, -1, 1, 2, 3, 0.5, -0.5, 1e-300, 1e300, 10**9, 2**70, math.inf, math.nan, 1j, None, True, "", "text", [], [0],
    [1, 2], [[1], [2, 3]], np.zeros(4), np.ones(5), np.ones((2, 2)), np.ones((2, 1, 3)), np.ones((3, 0)), (1, -1),
    np.array([1j, 2]), {}, b.Gain(2.0), np.sin,
]  # fmt: skip


def run(graph, samples, engine):
    simulation = Simulation(graph, record="y", engine=engine)
    if isinstance(simulation.design.netlist.instance("y").block, b.Input):
        found = simulation.design.type_of(simulation.design.netlist.wire("y"))
        return simulation.feed(y=np.ones((2, *found.shape)))["y"]
    return simulation.advance(samples=samples)["y"]


@each_block
def test_its_entry_is_whole_and_its_usage_line_runs_alike_in_both_engines(cls, tmp_path):
    described = entry(cls)
    assert described.equation
    assert all(described.parameters.values())
    assert f"b.{cls.__name__}(" in described.usage
    compiled, plain = (run(used(cls, tmp_path), 600, engine) for engine in ("numba", "python"))
    assert_allclose(compiled, plain, atol=1e-6 if "learned" in cls.__module__ else 1e-9)  # networks are float32


class _Odd:
    """The catalogue, with one parameter of one block replaced."""

    def __init__(self, cls, name, value):
        self.cls, self.change = cls, {name: value}

    def __getattr__(self, name):
        found = getattr(b, name)
        return (lambda *args, **named: found(*args, **named).but(**self.change)) if found is self.cls else found


@each_block
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_odd_parameters_give_a_result_or_our_own_error(cls, tmp_path):
    names = [field.name for field in dataclasses.fields(cls) if field.init]
    cases = [(name, value) for name in names for value in ODD]
    for number in np.random.default_rng(zlib.crc32(cls.__name__.encode())).permutation(len(cases))[:MOST_TRIES]:
        try:
            y = run(used(cls, tmp_path, _Odd(cls, *cases[number])), 66, "python")
        except AntiphaseError as error:
            assert "\n" not in str(error).strip(), cases[number]
        except Exception as error:
            raise AssertionError(f"{cases[number]} gave {error!r}") from error
        else:
            assert np.isfinite(y).all(), cases[number]

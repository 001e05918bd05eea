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
MOST_TRIES = 32
ODD = [
    0, -1, 1, 2, 3, 0.5, -0.5, 1e-300, 1e300, 10**9, 2**70, math.inf, math.nan, 1j, None, True, "", "text", [], [0],
    [1, 2], [[1], [2, 3]], np.zeros(4), np.ones(5), np.ones((2, 2)), np.ones((2, 1, 3)), np.ones((3, 0)), (1, -1),
    np.array([1j, 2]), {}, b.Gain(2.0), np.sin,
]  # fmt: skip


IN_A_LOOP = "g.y = b.{}(x=g.x, e=g.heard)\ng.heard = b.FIR([0, 0, 0, 0.9, -0.5])(g.x) - b.FIR(model)(g.y)"
# Where a usage line leaves the output constant, this takes its place.
LIVELIER = {
    "Burst": "g.y = b.Burst(0.05, 0.1)(g.x)",
    "AtRate": "g.y = b.AtRate(b.FxNLMS(model, 8, 0.1), fs=1000)(x=g.x, e=g.e)",
    "OnlinePathModel": "g.model, g.y, g.restart = b.OnlinePathModel(model)(g.x, g.e, g.e)",
    "PathWatchdog": "g.y = b.PathWatchdog(0.05, frames=2)(g.frame, b.FrameBuffer(64)(-5 * g.x), b.Constant(model))",
    "PlantTracker": "frames = b.FrameBuffer(128, 32)\n"
    "g.y = b.PlantTracker(model, model, 0.5)(frames(g.x), frames(g.e), frames(b.Delay(1)(g.x - g.e))).primary",
    "SignificantChange": "g.y = b.SignificantChange(np.ones(64), 10.0)(g.frame, 1.0)",
    "Rein": "g.y = b.Rein()(left=3 * g.x, d_hat=g.e)",
    "MajorityVote": "g.y = b.MajorityVote(3)(b.Hold(8)(g.label))",
    "NoiseClassifier": "centres = np.random.default_rng(0).uniform(0, 3, (20_000, 3))\n"
    "g.y = b.NoiseClassifier(np.zeros(6), np.eye(3, 6), centres, votes=1)(g.x + b.Burst(0.3, 0.5)(b.Tone(300)))",
    "PhaseTracker": "g.pre, g.bins = b.PreFourierAnalyzer()(g.x + b.Tone(300)())\n"
    "g.y, g.gain = b.PhaseTracker()(g.pre, g.pre * (1 - np.exp(-0.002j * g.bins)), g.bins)",
    **{name: IN_A_LOOP.format(f"{name}(model, 32)") for name in ("FrequencyDomainFxLMS", "FxAP", "SubbandFxLMS")},
    "Supervised": IN_A_LOOP.format("Supervised(b.FxNLMS(model, 32, step=0.1), model)"),
    "KalmanSelector": "g.y = b.KalmanSelector()(10 * g.frame)",
}
LONGER = {"GFANC": 5000, "NoiseClassifier": 3000, "PhaseTracker": 3000}  # their first frame comes late


def run(graph, samples, engine):
    simulation = Simulation(graph, record="y", engine=engine)
    if isinstance(simulation.design.netlist.instance("y").block, b.Input):
        found = simulation.design.type_of(simulation.design.netlist.wire("y"))
        return simulation.feed(y=np.multiply.outer([1.0, 2.0], np.ones(found.shape)))["y"]
    return simulation.advance(samples=samples)["y"]


@pytest.mark.parametrize(  # VMD takes minutes in plain Python
    "cls",
    [pytest.param(cls, marks=[pytest.mark.long] * (cls is b.NoiseClassifier)) for cls in BLOCKS],
    ids=lambda cls: cls.__name__,
)
@pytest.mark.slow
def test_its_entry_is_whole_and_its_usage_line_runs_alike_in_both_engines(cls, tmp_path):
    described = entry(cls)
    assert described.equation
    assert all(described.parameters.values())
    assert f"b.{cls.__name__}(" in described.usage
    run(used(cls, tmp_path), 66, "python")
    line, samples = LIVELIER.get(cls.__name__), LONGER.get(cls.__name__, 600)
    compiled, plain = (run(used(cls, tmp_path, line=line), samples, engine) for engine in ("numba", "python"))
    assert (plain != plain[0]).any(), "a constant output would hide a difference between the engines"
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
@pytest.mark.slow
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

"""A loop that only frame-rate wires hold together runs in passes. That must change nothing but its speed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import TOY, fir, noise

from antiphase import blocks as b
from antiphase.graphs import Graph, system
from antiphase.runtime import Block, DivergenceError, PythonBlock, Sample, Simulation, profile, simulate, state

X, PATH = noise(1500, level=1.0), np.array([0.5, -0.3, 0.1])
ENGINES = pytest.mark.parametrize("engine", ["numba", "python"])


class Scaled(Block):
    steady_inputs = ("gain",)
    chunks: int = state(0)

    def output(self, x: Sample, gain: Sample) -> Sample:
        return gain * x

    def chunk(self, x, gain, out):
        self.chunks += 1
        out[:] = gain * x


class ScaledInPython(Scaled, PythonBlock):
    pass


class Halved(PythonBlock):
    def output(self, x: Sample) -> Sample:
        return x / 2


def loop(hop, x=None):
    """A filter whose taps are the error's last samples, beside a loop that needs every sample."""
    g = Graph(1000)
    g.x = x or b.Input()
    g.taps = np.tanh(b.FrameBuffer(3, hop)(g.e))
    g.y = b.VariableFIR()(g.x, g.taps)
    g.e = b.FIR(PATH)(g.y) + g.x + 0.5 * b.Delay(1)(g.e)
    return g


def by_hand(x, hop):
    y, e = np.zeros((2, len(x) + 3))
    x = np.pad(x, (3, 0))
    for n in range(3, len(x)):
        if (n - 3) % hop == 0:
            taps = np.tanh(e[n - 3 : n])
        y[n] = taps @ x[n - 2 : n + 1][::-1]
        e[n] = PATH @ y[n - 2 : n + 1][::-1] + x[n] + 0.5 * e[n - 1]
    return e[3:]


def by_chunks(simulation):
    tasks = (task for stage in simulation._machine.stages for tasks in stage for task in tasks)
    return {task.unit.instance.name for task in tasks if task.method == "chunk"}


@settings(max_examples=30)
@given(st.integers(1, 80), st.lists(st.integers(1, 499), unique=True, max_size=6), st.sampled_from(["numba", "python"]))
def test_it_equals_a_plain_loop_however_the_run_is_cut(hop, cuts, engine):
    x, (whole, cut) = X[:500] / 4, (Simulation(loop(hop), engine=engine) for _ in range(2))
    found, pieces = whole.feed(x=x), [cut.feed(x=piece) for piece in np.split(x, sorted(cuts))]
    assert ("y" in by_chunks(whole)) == (hop >= 16)
    assert_allclose(found["e"], by_hand(x, hop), atol=1e-12)
    for name in ("e", "y", "taps"):
        assert_allclose(np.concatenate([piece[name] for piece in pieces]), found[name], atol=1e-14)


def test_a_checkpoint_in_the_middle_of_a_frame_goes_on_exactly(tmp_path):
    simulation = Simulation(loop(40))
    simulation.feed(x=X[:107] / 4)
    simulation.save(tmp_path)
    resumed = Simulation.resume(loop(40), tmp_path)
    assert_array_equal(resumed.feed(x=X[107:] / 4)["e"], simulation.feed(x=X[107:] / 4)["e"])


@ENGINES
@pytest.mark.parametrize("scaled", [Scaled, ScaledInPython])
def test_a_steady_input_reaches_chunk_as_one_value(scaled, engine):
    g = Graph(1000)
    g.x = b.NoiseSource(X[:256])
    g.y = scaled()(g.x, b.FrameBuffer(1, 64)(g.e)[0])
    g.e = g.y + 1 + Halved()(b.Delay(1)(g.e))
    simulation, expected = Simulation(g, engine=engine), simulate(g, staged=False)
    assert_allclose(simulation.advance()["y"], X[:256] * np.repeat([0, *expected["e"][63:-1:64]], 64), atol=1e-12)
    assert simulation.state("y")["chunks"] == 4


@pytest.mark.parametrize("gain", [lambda g: g.x, lambda g: b.Hold(1)(g.x)])
def test_a_steady_input_that_changes_each_sample_goes_to_output(gain):
    g = Graph(1000)
    g.x = b.NoiseSource(X)
    g.y = Scaled()(g.x, gain(g))
    assert_array_equal(simulate(g)["y"], X * X)


def test_constant_taps_are_steady():
    g = Graph(1000)
    g.x = b.NoiseSource(X)
    g.y = b.VariableFIR()(g.x, b.Constant(PATH))
    assert by_chunks(Simulation(g)) == {"y"}
    assert_allclose(simulate(g)["y"], fir(PATH, X), atol=1e-14)


@ENGINES
@pytest.mark.parametrize("first", [1, 62, 63, 64, 255])
def test_a_loop_on_a_slower_clock_keeps_its_frames_when_a_piece_starts_between_its_samples(first, engine):
    g = Graph(1000)
    g.x = b.Downsample(4)(b.NoiseSource(X / 4))
    g.y = b.VariableFIR()(g.x, np.tanh(b.FrameBuffer(3, 16)(g.e)))
    g.e = b.FIR(PATH)(g.y) + g.x + 0.5 * b.Delay(1)(g.e)
    simulation = Simulation(g, engine=engine)
    pieces = [simulation.advance(samples=count) for count in (first, 1, 2, 900 - first)]
    x, e = (np.concatenate([piece[name] for piece in pieces]) for name in ("x", "e"))
    assert "y" in by_chunks(simulation)
    assert_allclose(e, by_hand(x, 16), atol=1e-12)


@ENGINES
@pytest.mark.parametrize("sample", [64, 65, 100, 127, 300])
@pytest.mark.parametrize("culprit", ["y", "e", "late"])
def test_a_divergence_in_any_pass_is_found_at_its_sample(culprit, sample, engine):
    g, spike = Graph(1000), b.NoiseSource(1e6 * (np.arange(400) == sample))
    gains = {name: 1e6 * (name == culprit) for name in ("y", "e", "late")}
    g.y = b.VariableFIR()(spike + 1e-9, gains["y"] + np.tanh(b.FrameBuffer(1, 32)(g.late)))
    g.e = b.FIR([1e-6])(g.y) + b.Gain(1e-3 * gains["e"])(spike) + 0.5 * b.Delay(1)(g.e)
    g.late = b.FIR([1 + gains["late"]])(1e-3 * g.e + spike)
    errors = []
    for staged in (True, False):
        with pytest.raises(DivergenceError) as caught:
            simulate(g, engine=engine, staged=staged, limit=1e8)
        errors.append(caught.value)
    assert errors[0].signal == errors[1].signal and errors[0].signal.startswith(culprit)
    assert errors[0].seconds == sample / 1000 and errors[0].run.samples == sample
    for name in errors[0].run:
        assert_allclose(errors[0].run[name], errors[1].run[name], atol=1e-15)


def test_the_filtered_reference_of_an_online_model_leaves_the_loop():
    assert "y.asl.xf" in by_chunks(Simulation(system("asl-fxlms", X, TOY)))


def test_a_profile_times_each_block_of_every_pass():
    g = loop(32, b.WhiteNoise(0.2))
    found = profile(g, 1.0).nanoseconds
    assert found.keys() == Simulation(g).design.units.keys() and min(found.values()) > 0

"""A running simulation: feeding, changing, saving, stopping and profiling it."""

import json
import os
import signal
import threading
import tracemalloc

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT, P, S, fxlms_loop, loop_graph, noise, python

from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime import AntiphaseError, Block, GraphError, Sample, Simulation, profile, simulate
from antiphase.studies import evaluate

X = noise(600)
CONTROLLER = b.FxLMS(S, 8, 0.5)


def test_fed_chunks_equal_a_numpy_loop():
    simulation = Simulation(loop_graph(CONTROLLER, b.Input()))
    e = [simulation.feed(x=piece)["e"] for piece in np.split(X, [1, 7, 7, 300])]
    assert_allclose(np.concatenate(e), fxlms_loop(X, P, S, 8, 0.5), atol=1e-12)
    with pytest.raises(GraphError, match="NaN"):
        simulation.feed(x=[np.nan])


def test_a_parameter_changes_in_mid_run_and_the_weights_stay():
    simulation = Simulation(loop_graph(CONTROLLER, X))
    simulation.advance(samples=300)
    learned = simulation.state("y")["w"]
    simulation.set({"y.step": 0.0})
    simulation.advance()
    assert learned.any()
    assert_array_equal(simulation.state("y")["w"], learned)
    with pytest.raises(GraphError, match="shape"):
        simulation.set({"y.taps": 9})


RESUME = """
import sys, numpy as np
from support import *
from antiphase.runtime import Simulation
run = Simulation.resume(loop_graph(b.FxLMS(S, 8, 0.5), b.PinkNoise(0.1)), sys.argv[1]).advance(samples=300)
np.save(sys.argv[1] + "/e.npy", run["e"])
"""


def test_another_process_resumes_with_the_seed_and_the_changed_parameters(tmp_path):
    simulation = Simulation(loop_graph(CONTROLLER, b.PinkNoise(0.1)), seed=7)
    simulation.advance(samples=123)
    simulation.set({"y.step": 0.1})
    simulation.save(tmp_path)
    python("-c", RESUME, tmp_path, cwd=ROOT / "tests")
    assert_array_equal(np.load(tmp_path / "e.npy"), simulation.advance(samples=300)["e"])


def test_a_wrong_newer_or_damaged_checkpoint_is_refused(tmp_path):
    graph = loop_graph(CONTROLLER, X)
    Simulation(graph).save(tmp_path)
    with pytest.raises(GraphError, match="of another graph.*taps"):
        Simulation.resume(loop_graph(b.FxLMS(S, 9, 0.5), X), tmp_path)
    next(tmp_path.glob("*.safetensors")).write_bytes(b"cut")
    with pytest.raises(AntiphaseError, match="damaged"):
        Simulation.resume(graph, tmp_path)
    header = json.loads((tmp_path / "checkpoint.json").read_text())
    (tmp_path / "checkpoint.json").write_text(json.dumps(header | {"version": 99}))
    with pytest.raises(AntiphaseError, match="version 99.*Upgrade"):
        Simulation.resume(graph, tmp_path)


def test_ctrl_c_stops_a_long_run(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    simulation = Simulation(loop_graph(b.FxLMS(S, 2**17, 0.0), X), record="e")
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        simulation.advance(300)
    assert simulation.position < 300 * 4000


class Explodes(Block):
    def output(self, x: Sample) -> Sample:
        return x * np.inf


def test_what_nobody_reads_is_not_computed():
    g = Graph(100)
    g.x, g.unread = b.NoiseSource(X), Explodes()(g.x)
    assert_array_equal(simulate(g, record="x")["x"], X)


def test_compiled_tails_flush_to_zero_and_python_keeps_its_denormals():
    y = b.IIR([1], [1, -0.5]).process(np.eye(1, 1070)[0])
    assert not ((y != 0) & (y < np.finfo(float).tiny)).any()
    assert np.float64(1e-308) / 1e4 > 0


def test_a_longer_file_needs_no_more_memory(tmp_path):
    def peak(minutes):
        soundfile.write(tmp_path / f"{minutes}.wav", noise(minutes * 480_000), 8000)
        tracemalloc.start()
        evaluate(loop_graph(CONTROLLER, b.NoiseSource(tmp_path / f"{minutes}.wav")), 8)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    simulate(loop_graph(CONTROLLER, X))
    assert peak(10) < 1.3 * peak(2)


def test_absurd_runs_are_refused():
    with pytest.raises(GraphError, match="a run lasts"):
        simulate(loop_graph(CONTROLLER, X), seconds=1e12)
    with pytest.raises(GraphError, match="GiB"):
        simulate(loop_graph(CONTROLLER, X), seconds=1e6)


def test_profile_lists_every_block():
    found = profile(loop_graph(CONTROLLER, X), seconds=1)
    assert sorted(found.types.values()) == ["Add", "FIR", "FIR", "FIR", "LMSFilter", "NoiseSource"]
    assert min(found.nanoseconds.values()) > 0
    assert "y.filter" in repr(found)


@pytest.mark.parametrize("seed", range(4))
def test_a_checkpoint_notices_a_change_anywhere_in_a_long_recording(seed, tmp_path):
    def graph(sound):
        g = Graph(4000)
        g.y = b.Delay(1)(b.NoiseSource(sound))
        return g

    sound = (random := np.random.default_rng(seed)).standard_normal(600 * 4000)
    (simulation := Simulation(graph(sound))).advance(1)
    simulation.save(tmp_path)
    assert Simulation.resume(graph(sound.copy()), tmp_path).position == 4000
    sound = sound.copy()
    sound[(start := random.integers(len(sound))) : start + 4 * 10**seed] = 0
    with pytest.raises(GraphError, match="differs in its .*sound"):
        Simulation.resume(graph(sound), tmp_path)

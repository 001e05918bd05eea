"""Files written by a release must open in every later one. tests/stored is only ever added to."""

import json

import numpy as np
import pytest
import safetensors.numpy
from c_tools import needs
from numpy.testing import assert_allclose, assert_array_equal
from stored import systems
from support import ROOT, TOY, S, db, loop_graph

from antiphase import blocks as b
from antiphase.graphs import Exported, Graph, system
from antiphase.runtime import Simulation, simulate
from antiphase.studies import nmse_db

STORED = ROOT / "tests" / "stored"
X = 0.2 * np.sin(0.0002 * np.arange(3000) ** 2)


@pytest.mark.parametrize("folder", sorted(STORED.glob("model-*")), ids=lambda folder: folder.name)
def test_a_model_gives_the_output_that_it_gave(folder):
    model = b.TrainedModel.load(folder)
    assert simulate(system(model.kind, X, model.plant, trained=model))["y"].any()
    classifier = b.NoiseClassifier(
        *(model.arrays[name] for name in ("mean", "components", "centres")), model.settings["features"]
    )
    g = Graph(model.plant.fs)
    g.x = b.NoiseSource(X)
    g.y = b.GBDTBank(model)(g.x, classifier(g.x))
    y = simulate(g)["y"]
    assert_allclose(y[::10], np.loadtxt(folder / "every-tenth-output.txt"), atol=1e-9)


def test_a_version_1_checkpoint_goes_on_with_its_weights():
    simulation = Simulation.resume(graph := loop_graph(b.FxNLMS(S, 16), X), STORED / "checkpoint-1")
    (file,) = (STORED / "checkpoint-1").glob("*.safetensors")
    assert_array_equal(simulation.state("y")["w"], safetensors.numpy.load_file(file)["y.filter:.w"])
    assert db(simulation.advance()["e"], simulate(graph)["e"][1234:]) == pytest.approx(0, abs=1)


@pytest.mark.parametrize("folder", sorted(STORED.glob("*-checkpoint-*")), ids=lambda folder: folder.name)
def test_a_systems_checkpoint_goes_on_from_what_it_had_learned(folder):
    graph = systems.graph(folder.name.partition("-checkpoint")[0])
    run, then = Simulation.resume(graph, folder).advance(samples=3000), np.loadtxt(folder / "next-errors.txt")
    assert db(then, run["d"][: len(then)]) < -20
    for start in range(0, 3000, len(then)):
        assert db(run["e"][start : start + len(then)], then) < 3


def test_a_version_1_design_gives_the_output_that_it_gave():
    y = simulate(system(STORED / "design-1", X, TOY))["y"]
    assert_allclose(y[::10], np.loadtxt(STORED / "design-1" / "every-tenth-output.txt"), atol=1e-9)


@needs("gcc")
def test_a_version_1_export_runs_as_it_did():
    assert_allclose(Exported(STORED / "export-1").process(X), np.convolve(X, [0.5, 0.25, -0.125])[: len(X)])


def test_a_version_1_run_opens_and_its_figure_follows_from_its_signals():
    metrics, signals = (
        json.loads((STORED / "run-1" / "metrics.json").read_text()),
        np.load(STORED / "run-1" / "signals.npz"),
    )
    assert nmse_db(signals["e"], signals["d"]) == pytest.approx(metrics["nmse_db"])
    assert_allclose(b.NoiseSource(STORED / "run-1" / "after.wav").load(metrics["fs"]), signals["e"], atol=1e-7)
    assert_array_equal(b.NoiseSource(f"{STORED / 'run-1' / 'signals.npz'}:e").load(metrics["fs"]), signals["e"])

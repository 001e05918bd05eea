"""Files written by a release must open in every later one. tests/stored is only ever added to."""

import numpy as np
from numpy.testing import assert_allclose
from support import ROOT, S, loop_graph

from antiphase import blocks as b
from antiphase.graphs import system
from antiphase.runtime import Simulation, simulate

STORED = ROOT / "tests" / "stored"
X = 0.2 * np.sin(0.0002 * np.arange(3000) ** 2)


def test_a_version_1_model_gives_the_output_that_it_gave():
    model = b.TrainedModel.load(STORED / "model-1")
    y = simulate(system(model.kind, X, model.plant, trained=model))["y"]
    assert_allclose(y[::10], np.loadtxt(STORED / "model-1" / "every-tenth-output.txt"), atol=1e-9)


def test_a_version_1_checkpoint_goes_on_as_if_never_stopped():
    graph = loop_graph(b.FxNLMS(S, 16), X)
    assert_allclose(
        Simulation.resume(graph, STORED / "checkpoint-1").advance()["e"], simulate(graph)["e"][1234:], atol=1e-9
    )

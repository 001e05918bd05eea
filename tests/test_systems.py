"""What must hold for every ready-made system, and how the adaptive ones meet a plant that changes."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import BENT, TOY, fir, noise, trained_toy

from antiphase import blocks as b
from antiphase.graphs import SYSTEMS, feedforward, system, train
from antiphase.graphs.systems.recipe import prepare
from antiphase.runtime import GraphError, Simulation, Wiring, simulate
from antiphase.studies import evaluate

DUCT = b.named_plant("duct")
X = noise(10_000)
RECORD = ["d", "y", "e"]


@functools.cache
def ready(name):
    return prepare(name, BENT, trained=SYSTEMS[name].training and trained_toy(SYSTEMS[name].training))


@pytest.mark.parametrize("name", SYSTEMS)
def test_every_system_is_causal_acts_through_the_path_and_resumes_exactly(name, tmp_path):
    graph = ready(name)(X)
    whole = simulate(graph, record=RECORD)
    assert whole["y"][:8999].any()
    assert_allclose(whole["e"], whole["d"] - fir(BENT.secondary, BENT.loudspeaker(whole["y"])), atol=1e-12)

    for cut in (4096, 8999):
        other = simulate(ready(name)(np.concatenate([X[:cut], noise(len(X) - cut, 5, 0.3)])), record=RECORD)
        assert_array_equal(other["y"][:cut], whole["y"][:cut])
        assert not np.array_equal(other["y"], whole["y"])

    simulation = Simulation(graph, record=RECORD)
    pieces = [simulation.advance(samples=count)["e"] for count in (1, 300, 4777)]
    simulation.save(tmp_path)
    pieces.append(Simulation.resume(graph, tmp_path).advance()["e"])
    assert_allclose(np.concatenate(pieces), whole["e"], atol=1e-9)

    late = evaluate(ready(name)(np.pad(X, (4000, 0))), wiener=False)
    assert late.nmse_db < 0.5


@pytest.mark.parametrize("name", ["hybrid", pytest.param("vmd-gbdt", marks=pytest.mark.long)])
@pytest.mark.slow
def test_the_papers_systems_run_the_same_unstaged_and_in_python(name):
    graph = ready(name)(X[:1100])
    assert_allclose(simulate(graph, engine="python", staged=False)["e"], simulate(graph)["e"], atol=1e-6)


@pytest.mark.parametrize("name", [name for name, entry in SYSTEMS.items() if not entry.training])
def test_a_controller_is_built_from_the_model_and_never_the_true_path(name):
    graphs = [system(name, X[:2000], plant) for plant in (TOY, TOY.with_secondary_shift(gain=2))]
    first, second = (graph._names.signals["y"]._node.block.parameters() for graph in graphs)
    for key, value in first.items():
        assert_array_equal(value, second[key])


def test_feedback_through_a_path_with_no_latency_is_told_to_add_it():
    with pytest.raises(GraphError, match="add their latency"):
        simulate(system(b.Feedback(b.Gain(0.1)), X, b.Plant([0, 1], [1, 0.5], 4000)))


def test_a_controller_cannot_ask_for_the_disturbance():
    class Cheat(Wiring):
        def wire(self, g, x, d):
            return d

    with pytest.raises(GraphError, match="inputs are x and e"):
        feedforward(X, TOY, Cheat())


@functools.cache
def on_duct(name):
    trained = SYSTEMS[name].training and train(name, b.generated_noises(4000, 16, 3.0), DUCT, steps=2)
    return prepare(name, DUCT, trained=trained).controller


NOISE = b.NoiseSource(b.PinkNoise(0.1).process(samples=60_000), band=(50, 1500))
CHANGES = {
    "unchanged": (DUCT, -33),
    "warmer": (DUCT.changing(5, b.Duct(sound_speed=350).plant()), -20),
    "shifted": (DUCT.changing(5, DUCT.with_secondary_shift(0.7, 2.3)), -25),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_hybrid_recovers_within_10_s_and_the_default_does_no_worse(change):
    plant, target = CHANGES[change]
    network, hybrid, default = (
        evaluate(feedforward(NOISE, plant, on_duct(name)), start=13, wiener=False).nmse_db
        for name in ("cnn-gru", "hybrid", "self-tuning")
    )
    assert default < hybrid < target
    assert change == "unchanged" or hybrid < network - 10


@pytest.mark.parametrize("place", ["duct", "at_reference", "at_error"])
def test_the_hybrid_comes_through_a_burst(place):
    x = NOISE.load(4000)
    burst = b.Burst(8.6, 10.5).process(b.Whistle(10**0.5 * x.std()).process(samples=len(x)))
    noise, interference = (x + burst, {}) if place == "duct" else (x, {place: b.NoiseSource(burst)})
    assert evaluate(feedforward(noise, DUCT, on_duct("hybrid"), **interference), start=13, wiener=False).nmse_db < -25

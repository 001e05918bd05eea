"""A user's torch module: run, refused, trained and stored."""

import re

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support import TOY, fir, noise
from torch import nn

from antiphase import blocks as b
from antiphase.blocks.learned import differentiable
from antiphase.blocks.learned.differentiable import DifferentiablePlant
from antiphase.graphs import Graph, export, system, train
from antiphase.runtime import AntiphaseError, Simulation, simulate
from antiphase.studies import compare, evaluate, sweep

SATURATING = TOY.but(primary_limit=0.1)
HEARD, UNHEARD = [noise(20_000, 1)], noise(6000, 2)


def convolutional():
    torch.manual_seed(0)
    return nn.Sequential(nn.ConstantPad1d((15, 0), 0), nn.Conv1d(1, 16, 4), nn.ReLU(), nn.Conv1d(16, 1, 13))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.lstm, self.head = nn.LSTM(1, 16, batch_first=True), nn.Linear(16, 1)

    def forward(self, x, state=None):
        y, state = self.lstm(10 * x.transpose(1, 2), state)
        return 0.3 * self.head(y).transpose(1, 2), state


def whole(net, x):
    y = net(torch.tensor(x, dtype=torch.float32)[None, None])
    return (y[0] if isinstance(y, tuple) else y).detach().numpy().ravel()


@pytest.mark.parametrize(("make", "memory"), [(convolutional, 15), (Recurrent, 0)])
def test_in_pieces_and_through_a_checkpoint_it_gives_what_the_module_gives_on_the_whole(make, memory, tmp_path):
    graph = system(b.Torch(make(), memory), UNHEARD, TOY)
    simulation = Simulation(graph)
    pieces = [simulation.advance(samples=count)["y"] for count in (1, 7, 300)]
    simulation.save(tmp_path)
    pieces.append(Simulation.resume(graph, tmp_path).advance()["y"])
    assert_allclose(np.concatenate(pieces), whole(make(), UNHEARD), atol=1e-5)


def test_it_runs_inside_a_loop_and_once_a_frame():
    net, head, g = convolutional(), nn.Linear(8, 2), Graph(4000)
    g.x = b.NoiseSource(UNHEARD[:80])
    g.e = g.x - b.Delay(1)(g.y)
    g.y = b.Torch(net, 15)(g.e)
    g.scores = b.Torch(head)(b.FrameBuffer(8)(g.x))
    run = simulate(g, every=1)
    assert_allclose(run["y"], whole(net, run["e"]), atol=1e-5)
    assert_allclose(run["scores"][-1], whole(head, UNHEARD[64:72]), atol=1e-6)


class Forgetful(Recurrent):
    def forward(self, x, state=None):
        return super().forward(x)


@pytest.mark.parametrize(
    ("net", "memory", "reason"),
    [
        (nn.Conv1d(1, 1, 3, padding="same"), 2, "looks ahead"),
        (nn.InstanceNorm1d(1), 64, "looks ahead"),
        (convolutional(), 14, "more of the past than its memory of 14"),
        (nn.Conv1d(1, 1, 8), 3, "more than its memory of 3"),
        (nn.Conv1d(1, 1, 8, padding=7), 7, "Pad its input on the left only"),
        (nn.Conv1d(2, 1, 1), 0, "fails on an input shaped"),
        (Forgetful(), 0, "whole past in its state"),
    ],
)
def test_a_module_that_would_give_a_false_result_is_refused(net, memory, reason):
    with pytest.raises(AntiphaseError, match=reason):
        simulate(system(b.Torch(net, memory), UNHEARD, TOY))


def test_two_networks_beat_the_fixed_filter_on_a_saturating_plant(tmp_path):
    blocks = {"CNN": b.Torch(convolutional(), 15), "LSTM": b.Torch(Recurrent())}
    for name, block in blocks.items():
        train(block, HEARD, SATURATING, steps=250, rate=0.03, batch=4).save(tmp_path / name)
    models = [tmp_path / "CNN", tmp_path / "LSTM", train("wiener", HEARD, SATURATING)]
    found = compare(blocks | {"fixed": "wiener", "FxNLMS": "fxnlms"}, UNHEARD, SATURATING, seeds=[0], models=models)
    figures = {row["system"]: row["nmse_db"] for row in found.rows()}
    assert max(figures["CNN"], figures["LSTM"]) < figures["fixed"] - 3 < figures["FxNLMS"]
    with pytest.raises(AntiphaseError, match="this model is for Sequential"):
        system(blocks["LSTM"], UNHEARD, SATURATING, trained=tmp_path / "CNN")


def test_a_model_goes_only_to_the_module_that_it_was_trained_for():
    def made():
        return b.Torch(convolutional(), 15)

    model, other = train(made, HEARD, TOY, steps=2), convolutional()
    other[2] = nn.Tanh()
    outputs = [simulate(system(one, UNHEARD, TOY, trained=model))["y"] for one in (made, made())]
    assert_allclose(*outputs)
    assert not np.allclose(outputs[0], whole(convolutional(), UNHEARD), atol=1e-5)
    with pytest.raises(AntiphaseError, match="this model is for Sequential"):
        system(b.Torch(other, 15), UNHEARD, TOY, trained=model)
    with pytest.raises(AntiphaseError, match="takes no model"):
        system(lambda taps: made(), UNHEARD, TOY, trained=model)


def test_mistakes_with_a_module_are_told_at_the_users_line(tmp_path):
    with pytest.raises(AntiphaseError, match=r"Make it a block, with b\.Torch"):
        train(convolutional(), HEARD, TOY)
    with pytest.raises(AntiphaseError, match=r"^test_own_networks\.py.*more of the past"):
        train(b.Torch(convolutional(), 14), HEARD, TOY)
    with pytest.raises(AntiphaseError, match="It is a PythonBlock"):
        export(b.Torch(convolutional(), 15), tmp_path)


def test_it_trains_on_recorded_pairs_with_several_channels(random):
    plant = b.Plant(random.standard_normal((2, 2, 3)) * [0, 1, 1], np.eye(2)[..., None] * [0, 1], 4000, taps=4)
    pair = b.Pair(b.NoiseSource(x := noise((8000, 2))), b.NoiseSource(plant.disturbance(x)))
    block = b.Torch(nn.Conv1d(2, 2, 2, bias=False), 1)
    model = train(block, pair, plant.but(primary=None, references=2), steps=200, rate=0.1, batch=2)
    assert evaluate(system(block.but(trained=model), noise((4000, 2), 3), plant), wiener=False).nmse_db < -30


def test_a_sweep_takes_it():
    rows = sweep(b.Torch(convolutional(), 15), UNHEARD, {"memory": [15, 40]}, plant=TOY, workers=1).rows
    assert rows[0]["nmse_db"] == pytest.approx(rows[1]["nmse_db"], abs=0.01)


def test_the_differentiable_plant_gives_the_plants_signals_and_true_slopes():
    plant, x, y = SATURATING.but(speaker_eta2=0.01, drive_limit=0.15), noise(64), noise(64, 1)
    torch_plant, (noises, drive) = DifferentiablePlant(plant), (torch.tensor(s)[None, None] for s in (x, y))
    assert_allclose(torch_plant(noises, drive).e[0, 0], plant.process(x, y, fs=4000).e, atol=1e-9)
    assert torch.autograd.gradcheck(lambda y: torch_plant(noises, y).e, drive.requires_grad_(), atol=1e-4)


CLIPS = [fir([1, 0.5], noise(12_000, 1))]
LEARNERS = {
    "own": (lambda: b.Torch(convolutional(), 15), {"steps": 40, "rate": 0.03}),
    "cnn-gru": (lambda: "cnn-gru", {"steps": 30}),
    "gfanc-kalman": (lambda: "gfanc-kalman", {"steps": 30, "bands": 2}),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_from_a_wrong_filter_training_gains_only_along_the_gradient(name, monkeypatch):
    make, options = LEARNERS[name]
    pooled = b.learned.clips.Clips.pooled_filter
    monkeypatch.setattr(
        b.learned.clips.Clips, "pooled_filter", lambda *given: (2 * pooled(*given)[0], pooled(*given)[1])
    )

    def gain_db():
        before, after = re.findall(r"(-?[\d.]+) dB", train(make(), CLIPS, TOY, **options).notes[0])
        return float(before) - float(after)

    assert gain_db() > 3
    right = differentiable._applied
    monkeypatch.setattr(
        differentiable,
        "_applied",
        lambda block, *given: _reversed(right(block, *given)) if isinstance(block, b.FIR) else right(block, *given),
    )
    assert gain_db() < 1


def _reversed(value):
    return 2 * value.detach() - value

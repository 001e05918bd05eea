"""Training, stored models, and compiled networks against torch."""

import json

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import TOY, fir, noise

from antiphase import blocks as b
from antiphase.blocks.learned.cnn_gru import training as cnn_gru
from antiphase.blocks.learned.danc import training as danc
from antiphase.blocks.learned.gfanc import training as gfanc
from antiphase.graphs import Graph, NetworkControl, system, train
from antiphase.runtime import AntiphaseError, simulate
from antiphase.studies import evaluate

X = noise(12 * 256)
CLIPS = [fir([1, slope], noise(12_000, seed)) for seed, slope in enumerate((0.9, -0.5, 0.0))]
UNHEARD = fir([1, 0.5], noise(12_000, 9))


def shaken(network):
    """With no layer left at zero, so that every one shows in the output."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        network(torch.tensor(X[None, :1280], dtype=torch.float32))  # moves the batch norms' statistics
    return network.eval()


def assert_same(ours, network, x=X):
    with torch.no_grad():
        theirs = network(torch.tensor(x[None], dtype=torch.float32))[0].numpy()
    assert np.abs(ours - theirs).max() < 1e-4 * np.abs(theirs).max()


@pytest.mark.parametrize(("head", "size"), [("taps", 32), ("waveform", 256)])
def test_compiled_cnn_gru_equals_torch(head, size):
    network = shaken(cnn_gru.Network(noise(size), noise((size, size), 1), head == "waveform"))
    assert_same(
        NetworkControl(b.TrainedModel("cnn-gru", TOY, size, network.export(), {"head": head})).process(X), network
    )


@settings(max_examples=60)
@given(*[st.integers(1, 6)] * 4, st.integers(1, 12), st.none() | st.integers(1, 40))
def test_a_convolution_of_any_size_equals_torchs(inputs, outputs, kernel, stride, length, expand_to):
    v, bias, functions = noise((inputs, length)), noise(outputs, 1), torch.nn.functional
    weights = noise((inputs, outputs, kernel) if expand_to else (outputs, inputs, kernel), 2)
    if expand_to:
        whole = functions.conv_transpose1d(torch.tensor(v), torch.tensor(weights), stride=stride)
        expected = np.pad(whole.numpy(), [(0, 0), (0, 50)])[:, kernel // 2 :][:, :expand_to]
    else:
        expected = functions.conv1d(torch.tensor(v), torch.tensor(weights), stride=stride, padding=kernel // 2).numpy()
    found = b.Conv(weights, bias, stride, expand_to=expand_to).process(np.stack([2 * v, v]))[1]
    assert_allclose(found, expected + bias[:, None], atol=1e-7)


def test_a_models_weights_are_safe_from_changes_and_are_not_copied_for_each_run():
    weights = noise((200, 200))
    model = b.TrainedModel("own", TOY, 1, {"weights": weights})
    layer, expected = b.Dense(model.arrays["weights"]), weights.copy()
    weights[:] = 0
    assert np.shares_memory(layer.weights, model.arrays["weights"])
    assert_array_equal(layer.weights, expected)
    with pytest.raises(ValueError, match="WRITEABLE"):
        model.arrays["weights"].flags.writeable = True


def test_compiled_danc_equals_torch():
    network = shaken(danc.Network(40, 2, 0.5))
    assert_same(
        b.DANC(b.TrainedModel("danc", TOY, 32, network.export(), {"hop": 40})).process(X[:1200]), network, X[:1200]
    )


def test_compiled_gfanc_scores_equal_torch():
    network, g = shaken(gfanc.Network(noise((5, 32)), 1000)), Graph(4000)
    g.y = b.GFANC(b.TrainedModel("gfanc-kalman", TOY, 32, network.export(), {"frame": 1000}))(b.NoiseSource(X))
    assert_same(simulate(g, record="y.scores")["y.scores"][1], network.scores, X[:1000])


def test_kalman_selector_smooths_and_lets_a_band_turn_off():
    scores = np.array([0, 1, 1, 1, 1, 0, 0, 0, 0.0])[:, None]
    assert_array_equal(b.KalmanSelector().process(scores)[:, 0], [0, 1, 1, 1, 1, 1, 0, 0, 0])


def test_training_a_network_is_seeded_and_goes_through_the_path():
    one, again = (train("cnn-gru", CLIPS, TOY, steps=3, seed=4) for _ in range(2))
    assert_array_equal(one.arrays["conv1.weight"], again.arrays["conv1.weight"])
    assert evaluate(system("cnn-gru", UNHEARD, TOY, trained=one), wiener=False).nmse_db < -40


def test_danc_learns_to_cancel_a_tone():
    tones = [0.1 * np.sin(2 * np.pi * 300 / 4000 * np.arange(8000) + phase) for phase in (0, 1)]
    model = train("danc", tones[:1], TOY, steps=120, width=2)
    assert evaluate(system("danc", tones[1], TOY, trained=model), wiener=False).nmse_db < -6


def score(name, plant, **options):
    model = train(name, CLIPS, plant, taps=8, **options)
    return evaluate(system(name, UNHEARD, plant, trained=model), wiener=False).nmse_db, model


BANK = {"clusters": 2, "features": "bands", "trees": 40}
NONLINEAR = {"loudspeaker": TOY.but(speaker_eta2=0.05), "primary": TOY.but(primary_limit=0.15)}


def test_on_a_linear_plant_the_bank_keeps_up_with_one_wiener_filter():
    figure, model = score("vmd-gbdt", TOY, **BANK)
    assert figure < score("wiener", TOY)[0] + 0.5
    assert model.notes[0] == f"Trees kept by each cluster: {', '.join(map(str, model.settings['trees']))}."


@pytest.mark.parametrize("plant", NONLINEAR.values(), ids=NONLINEAR)
def test_on_a_nonlinear_plant_the_trees_gain_4_db(plant):
    figure, model = score("vmd-gbdt", plant, **BANK)
    assert figure < score("wiener", plant)[0] - 4
    assert 0 < max(model.settings["trees"]) <= 40


def test_literal_trees_cancel_without_a_filter():
    figure, model = score("vmd-gbdt", TOY, literal=True, **BANK)
    assert "filters" not in model.arrays
    assert figure < -2


@pytest.mark.parametrize("name", ["random-forest", "svm", "ann"])
def test_a_rival_regressor_gains_on_a_saturating_loudspeaker(name):
    assert score(name, NONLINEAR["loudspeaker"])[0] < score("wiener", NONLINEAR["loudspeaker"])[0] - 2


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "sound").mkdir()
    soundfile.write(tmp_path / "sound" / "a.WAV", CLIPS[0], 4000)
    model = train("wiener", [tmp_path / "sound"], TOY.but(speaker_eta2=0.5))
    model.save(tmp_path / "model")
    return model, tmp_path / "model"


def test_a_stored_model_opens_whole(saved):
    model, folder = saved
    found = b.TrainedModel.load(folder)
    assert_allclose(found.arrays["weights"], model.arrays["weights"], rtol=0)
    assert (found.kind, found.taps, found.sound, found.differences(model.plant)) == ("wiener", 32, ["a.WAV"], [])
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors"]


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("wiener", {"fs": 8000}, "trained at 4000 Hz, and the plant runs at 8000"),
        ("wiener", {"primary": [1.0, 2]}, "differs in its primary path"),
        ("wiener", {"speaker_eta2": 0.1}, "differs in its loudspeaker curve"),
        ("hybrid", {}, "for wiener, and hybrid needs one for cnn-gru"),
    ],
)
def test_a_mismatch_is_named(saved, name, change, reason):
    with pytest.raises(AntiphaseError, match=reason):
        system(name, X, saved[0].plant.but(**change), trained=saved[1])


@pytest.mark.parametrize(
    ("change", "reason"), [({"version": 3}, "Upgrade"), ({"plant": 3}, "damaged"), ({"sha256": "0"}, "damaged")]
)
def test_a_newer_or_damaged_model_is_refused(saved, change, reason):
    index = saved[1] / "model.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    with pytest.raises(AntiphaseError, match=reason):
        b.TrainedModel.load(saved[1])


def test_without_a_model_it_trains_once_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIPHASE_CACHE", str(tmp_path))
    said = []
    for _ in range(2):
        system("wiener", X, TOY, announce=said.append)
    assert "training wiener on generated noise" in said[0]
    assert "using the cached" in said[1]


def test_a_model_that_is_only_its_fixed_filter_says_so():
    for name, plant, has_fallen_back in (
        ("svm", TOY, True),
        ("vmd-gbdt", TOY, True),
        ("vmd-gbdt", NONLINEAR["primary"], False),
    ):
        model = train(name, CLIPS[:1], plant, **{"clusters": 1, "trees": 5} if name == "vmd-gbdt" else {})
        assert ("fallen back" in str(evaluate(system(name, UNHEARD, plant, trained=model)))) == has_fallen_back


@pytest.mark.slow
def test_among_machines_the_classifier_gains_10_db_without_a_click_and_the_trees_3_db_more():
    room = b.named_plant("machine-room")
    heard, x = b.machine_noises(8000, 8), b.taking_turns(b.machine_noises(8000, 6, seed=5), 8000, 6)

    def scored(name, plant, **options):
        graph = system(name, x, plant, trained=train(name, heard, plant, **options))
        return evaluate(graph, start=0, wiener=False), graph

    (fixed, _), (bank, graph) = scored("wiener", room), scored("vmd-gbdt", room, trees=0)
    assert bank.nmse_db < fixed.nmse_db - 10
    assert max(bank.peak_db, bank.worst_second_db) < -3
    run = simulate(graph, record=["y.bank.weights", "y.cluster"])
    assert len(set(run["y.cluster"])) >= 4
    assert np.abs(np.diff(run["y.bank.weights"], axis=0)).max() < 0.01
    bent = room.but(speaker_eta2=0.002)
    plain, boosted = (scored("vmd-gbdt", bent, trees=trees, clusters=4, features="bands")[0] for trees in (0, 30))
    assert boosted.nmse_db < plain.nmse_db - 3


def test_in_the_machine_room_a_noise_of_one_channel_comes_from_the_first_place():
    room = b.named_plant("machine-room")
    assert_allclose(simulate(system("fxnlms", X, room))["d"], fir(room.primary[0, 0], X), atol=1e-9)

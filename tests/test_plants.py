"""A plant's wiring against plain NumPy, and what may be known of it."""

import numpy as np
import pytest
import scipy
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from support import TOY, P, S, db, fir, noise

from antiphase import blocks as b
from antiphase.graphs import SYSTEMS, feedforward, system, train
from antiphase.runtime import AntiphaseError, simulate
from antiphase.studies import evaluate

X, Y = noise(3000), noise(3000, 1)
F = np.array([0, 0, 0.3, -0.2])
WIDE = b.Plant(
    np.pad(noise((3, 2, 6), 2, 1), [(0, 0), (0, 0), (8, 0)]),
    np.pad(noise((3, 4, 3), 3, 1), [(0, 0), (0, 0), (1, 0)]),
    4000,
    taps=32,
)


def test_every_property_is_a_block_in_the_wiring():
    plant = TOY.but(speaker_eta2=0.02, primary_limit=0.2, drive_limit=0.15, feedback=F)
    played = np.sqrt(0.01 * np.pi) * scipy.special.erf(Y.clip(-0.15, 0.15) / 0.2)
    heard, d = plant.process(X, Y), fir(P, 0.2 * np.tanh(X / 0.2))
    assert_allclose([heard.x, heard.d, heard.e], [X + fir(F, played), d, d - fir(S, played)], atol=1e-12)
    assert_allclose([plant.disturbance(X), plant.loudspeaker(Y)], [d, played], atol=1e-12)


@pytest.mark.parametrize("level", [1, 1e-3])
def test_each_microphone_has_noise_of_its_own_at_a_level_or_a_ratio(level):
    x = level * noise(40_000)
    fixed, relative = (
        TOY.but(**given).process(x, 0 * x) for given in ({"sensor_noise": 0.2, "reference_noise": 0.3}, {"snr_db": 40})
    )
    assert ((fixed.e - fixed.d).std(), (fixed.x - x).std()) == pytest.approx((0.2, 0.3), rel=0.02)
    assert (db(relative.e - relative.d, relative.d), db(relative.x - x, x)) == pytest.approx((-40, -40), abs=0.3)
    assert abs(np.corrcoef(fixed.e - fixed.d, fixed.x - x)[0, 1]) < 0.02


def test_any_number_of_changes_happen_in_the_order_of_their_times():
    plant = TOY.changing(0.5, b.Plant(3 * P, S, 4000)).changing(0.25, b.Plant(2 * P, -S, 4000))
    gains, signs = np.repeat([[1, 2, 3], [1, -1, 1]], 1000, axis=1)
    assert_allclose(plant.process(X, Y).e, gains * fir(P, X) - signs * fir(S, Y), atol=1e-12)


def test_acoustic_feedback_can_begin_with_a_change():
    heard = TOY.changing(0.25, TOY.but(feedback=F)).process(X, Y)
    assert_allclose(heard.x, X + fir(F, Y) * (np.arange(3000) >= 1000), atol=1e-12)


def test_several_channels_saturate_and_give_their_disturbance():
    x, plant = noise((4000, 2)), WIDE.but(primary_limit=0.2)
    expected = np.transpose([sum(map(fir, row, 0.2 * np.tanh(x.T / 0.2))) for row in WIDE.primary])
    assert_allclose(plant.disturbance(x), expected, atol=1e-12)
    assert_allclose(simulate(system("fxnlms", x, plant))["d"], expected, atol=1e-12)


def test_a_file_with_a_channel_for_each_reference_drives_them(tmp_path):
    soundfile.write(tmp_path / "two.wav", x := noise((4000, 2)), 4000, "DOUBLE")
    assert_array_equal(simulate(system("fxnlms", tmp_path / "two.wav", WIDE))["x"], x)
    soundfile.write(tmp_path / "three.wav", noise((4000, 3)), 4000)
    with pytest.raises(AntiphaseError, match="3 channel.*needs 2"):
        system("fxnlms", tmp_path / "three.wav", WIDE)


PLANTS = {
    "realistic": TOY.realistic(),
    "feedback": TOY.but(feedback=[0.01, 0, 0.9, -0.5], reference_noise=1e-3),
    "limited": TOY.but(drive_limit=0.7, speaker_eta2=0.5, primary_limit=1.0),
    "two sources": b.Plant(np.array([[P, 0.9 * P]]), S, 4000, taps=32, reference=np.ones((1, 2, 1))),
    "wide": WIDE.but(feedback=noise((2, 4, 3), 4, 0.05), speaker_eta2=2.0).realistic(),
}


@pytest.mark.parametrize("name", ["self-tuning", "fxnlms", "wiener"])
@pytest.mark.parametrize("kind", PLANTS)
@pytest.mark.slow
def test_a_named_system_cancels_on_any_plant(name, kind):
    plant = PLANTS[kind]
    heard, x = (noise((24_000, plant.sources), seed).squeeze() for seed in (1, 2))
    trained = {"trained": train(name, [heard], plant)} if SYSTEMS[name].training else {}
    result = evaluate(system(name, x, plant, **trained))
    assert result.worst_second_db < 0
    assert result.nmse_db < -14


def test_a_users_controller_meets_the_acoustic_feedback_itself():
    plant = TOY.but(feedback=[0, 0, 1.5])
    assert evaluate(system(b.FIR([0, 0, 0, 1.1]), X, plant)).diverged
    assert not evaluate(feedforward(X, plant, b.FIR([0, 0, 0, 1.1]), neutralised=True)).diverged


def test_a_measurement_is_as_good_as_the_microphone_allows_and_says_how_good():
    assert_array_equal(TOY.measured().primary, P)
    for hiss in (1e-3, 0.1):
        known = TOY.but(sensor_noise=hiss).measured()
        expected = 10 * np.log10(len(P) * hiss**2 / (2**16 * 0.1**2) / (P @ P))
        assert db(known.primary - P, P) == pytest.approx(expected, abs=5)
        assert 10 * np.log10(known.doubt) == pytest.approx(expected, abs=1)
        assert -100 < db(known.model - S, S) < -35
        assert_array_equal(known.secondary, known.model)
        assert not known.imperfections()


def test_what_a_system_is_given_holds_no_true_path():
    given = []
    plant = TOY.but(sensor_noise=0.5, feedback=F, reference_noise=1e-3).changing(1, TOY.with_secondary_shift(2))
    system(lambda plant, model: given.extend([plant, model]) or b.Gain(0), X, plant)
    known, model = given
    assert (known.changes, known.wave_model) == ((), None)
    for found, true in ((known.primary, P), (known.secondary, S), (model, S), (known.feedback[:4], F)):
        assert -90 < db(found - true, true) < -10
    for designed in (b.Designer(plant, 16).design(np.ones(2)), train("wiener", [X], plant, taps=16).arrays["weights"]):
        assert -50 < db(np.convolve(designed, S)[:9] - P, P) < -10


def test_a_model_from_an_ideal_plant_fits_the_same_plant_behind_a_noisy_microphone():
    model = train("wiener", [X], TOY)
    assert model.differences(TOY.but(sensor_noise=0.01)) == []
    assert model.differences(TOY.with_latency(1).but(sensor_noise=0.01)) == ["secondary-path model"]


def test_a_recorded_pair_takes_the_place_of_the_primary_path(tmp_path):
    x, other = noise(16_000), noise(16_000, 5)
    soundfile.write(file := tmp_path / "both.wav", np.column_stack([x, fir(P, x)]), 4000, "DOUBLE")
    pair, bare = b.Pair(b.NoiseSource(file, channel=1, level=0.5), f"{file}:2"), b.Plant(None, S, 4000, taps=32)
    run = simulate(system("fxnlms", pair, bare))
    assert run["x"].std() == pytest.approx(0.5, rel=1e-3)
    assert_allclose(run["d"], fir(P, run["x"]), atol=1e-12)
    model = train("wiener", [b.Pair(other, fir(P, other))], bare)
    assert evaluate(system("wiener", pair, bare, trained=model)).nmse_db < -60
    with pytest.raises(AntiphaseError, match="recorded together"):
        system("fxnlms", b.Pair(x, x[:9000]), bare)
    with pytest.raises(AntiphaseError, match="2 channel.*needs 1"):
        system("fxnlms", b.Pair(x, np.column_stack([x, other])), bare)
    with pytest.raises(AntiphaseError, match="is silent"):
        system("fxnlms", b.Pair(b.NoiseSource(0 * x, level=1), x), bare)
    with pytest.raises(AntiphaseError, match="needs a recorded disturbance"):
        system("fxnlms", x, bare)


@pytest.mark.long
def test_a_pair_may_have_several_references_that_are_correlated():
    sources = noise((20_000, 2))
    x, d = sources @ [[1, 0.9], [0.1, 0.4]], fir(P, sources[:, 0]) + fir(np.roll(P, 1), sources[:, 1])
    pair, bare = b.Pair(x, d), b.Plant(None, S, 4000, taps=32)
    assert evaluate(system("self-tuning", pair, bare)).nmse_db < -29
    assert (
        evaluate(system("wiener", pair, bare, trained=train("wiener", [b.Pair(x[:9000], d[:9000])], bare))).nmse_db
        < -29
    )

"""The default controller, and the blocks that it is made of."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from support import P, S, db, fir, noise, rows_of_taps
from test_safety import rumble

from antiphase import blocks as b
from antiphase.blocks.adaptive.path_fit import PathFit
from antiphase.blocks.adaptive.solver import invert
from antiphase.graphs import Graph, system
from antiphase.runtime import Simulation, simulate
from antiphase.studies import evaluate

DUCT = b.named_plant("duct")
X = b.NoiseSource(b.PinkNoise(0.1).process(samples=64_000), band=(50, 1500)).load(4000)
DECAY = 0.8 ** np.arange(24)
SPEAKERS = np.pad(noise((4, 4, 24), 1, 1) * DECAY + 3 * np.eye(4)[..., None] * np.eye(24)[0], [(0, 0), (0, 0), (2, 0)])
FOUR = b.Plant(np.pad(noise((4, 1, 24), 2, 3) * DECAY, [(0, 0), (0, 0), (30, 0)]), SPEAKERS, 4000)


def talker(level, samples=len(X)):
    """Syllables of a voice whose pitch glides, with pauses."""
    time = np.arange(samples) / 4000
    angle = (
        2 * np.pi * np.cumsum(170 + 50 * np.sin(2 * np.pi * 0.9 * time) + 20 * np.sin(2 * np.pi * 3.7 * time)) / 4000
    )
    voice = sum(np.sin(k * angle) / k for k in range(1, 8)) + noise(samples, 7)
    voice *= np.sin(2 * np.pi * 1.9 * time) ** 2 * (time % 2.3 < 1.9) + 0.003
    return level * voice / voice.std()


UPSETS = {
    "warmer": DUCT.changing(3.3, b.Duct(sound_speed=350).plant()),
    "flipped": DUCT.changing(3, DUCT.with_secondary_shift(-1)),
    "late model": DUCT.with_model_error(delay=3),
    "negated model": DUCT.with_model_error(gain=-1),
    "4 x 4, flipped": FOUR.changing(3, FOUR.with_secondary_shift(-1)),
    "4 x 4, late model": FOUR.with_model_error(0.8, 0.5),
}


@pytest.mark.parametrize("is_talking", [False, True], ids=["alone", "with speech"])
@pytest.mark.parametrize("upset", UPSETS)
def test_it_is_louder_for_one_second_at_most_and_then_cancels_again(upset, is_talking):
    plant = UPSETS[upset]
    speech = talker(plant.disturbance(X).std()) if is_talking else None
    result = evaluate(system("self-tuning", X, plant, at_error=speech), wiener=False)
    assert np.sum(result.seconds_db > 0.5) <= 1
    assert result.nmse_db < (-25 if is_talking or plant.is_multichannel else -45)


@pytest.mark.parametrize("seed", range(3))
def test_a_second_after_the_air_has_warmed_it_is_as_good_as_before_at_all_frequencies(seed):
    random = np.random.default_rng(seed)
    x = scipy.signal.lfilter([1], [1, -random.uniform(0.5, 0.9)], noise(32_000, seed))
    warmer = b.Duct(sound_speed=random.uniform(346, 352)).plant()
    tracked, known = (evaluate(system("self-tuning", x, p), wiener=False) for p in (DUCT.changing(4, warmer), warmer))
    assert (tracked.seconds_db - known.seconds_db)[5:].max() < 2


@pytest.mark.slow
def test_whenever_the_talker_speaks_it_nearly_always_cancels_again():
    voice = talker(DUCT.disturbance(X).std())
    shifts = np.random.default_rng(0).integers(len(voice), size=25)
    plants = [plant for plant in UPSETS.values() if not plant.is_multichannel]
    graphs = (system("self-tuning", X, plant, at_error=np.roll(voice, shift)) for plant in plants for shift in shifts)
    assert sum(evaluate(graph, wiener=False).nmse_db > -25 for graph in graphs) <= len(plants) * len(shifts) / 8


def test_speech_alone_disturbs_little_and_loud_speech_does_not_keep_a_wrong_model_in_use():
    assert evaluate(system("self-tuning", X, DUCT, at_error=talker(0.3))).seconds_db[1:].max() < -25
    assert evaluate(system("self-tuning", X, UPSETS["late model"], at_error=talker(0.3))).nmse_db < -15


def test_from_nothing_but_the_secondary_path_it_learns_within_a_second():
    result = evaluate(system("self-tuning", b.Pair(X, DUCT.disturbance(X)), b.Plant(None, DUCT.model, 4000), taps=256))
    assert result.seconds_db[1] < -30
    assert result.nmse_db < result.wiener_db + 1


def test_behind_a_very_noisy_microphone_its_true_residual_is_poor_and_it_is_never_louder():
    result = evaluate(system("self-tuning", X, DUCT.but(sensor_noise=10 * DUCT.disturbance(X).std())))
    assert -20 < result.residual_db < 0
    assert result.worst_second_db < 0.1
    assert "true residual" in str(result)


def test_it_spends_little_where_the_loudspeaker_is_deaf_and_keeps_within_a_limit():
    hum = 0.1 * np.sin(2 * np.pi * 8 * np.arange(20_000) / 4000)
    assert simulate(system("self-tuning", hum + 1, DUCT))["y"][8000:].std() < 0.3 * hum.std()
    assert evaluate(system("self-tuning", rumble(8), DUCT), wiener=False).drive_rms < 0.4
    assert evaluate(system("self-tuning", X, DUCT.but(drive_limit=0.1)), wiener=False).drive_peak <= 0.1


def test_a_fading_filter_moves_between_its_taps_without_a_step():
    g = Graph(4000)
    g.taps = b.Input(1, hop=64)
    g.y = b.FadingFIR(64)(1.0, g.taps)
    y = Simulation(g).feed(taps=[[1.0], [1.0], [-1.0]])["y"]
    ramp = np.sin(np.pi / 2 * np.arange(1, 65) / 64) ** 2
    assert_allclose(y, np.concatenate([ramp, np.ones(64), 1 - 2 * ramp]), atol=1e-12)


def test_matrices_are_inverted_at_each_frequency():
    root = noise((5, 3, 4), 1, 1) + 1j * noise((5, 3, 4), 2, 1)
    matrices = root @ root.conj().transpose(0, 2, 1)
    invert(found := matrices.transpose(1, 2, 0).copy())
    assert_allclose(found.transpose(2, 0, 1), np.linalg.inv(matrices), rtol=1e-3)


def test_the_path_fit_is_the_least_squares_solution_for_its_weights(monkeypatch):
    monkeypatch.setattr("antiphase.blocks.adaptive.path_fit.ENOUGH", 1e-12)
    x, u = noise(256, 1), noise(256, 2)
    e, paths = fir(P, x) - fir(S, u) + noise(256, 3, 0.01), np.zeros((2, 12))
    fit = PathFit(paths, np.ones(2), 1, [12, 6], 256, 32, 640.0)
    fit.rows = 224
    fit.hear(paths, x, u, e)
    fit.improve(paths, 0.0)
    columns = np.hstack([rows_of_taps(x, 12), -rows_of_taps(u, 6)])
    weighed = np.array([fit.weigh(column, False) or fit.weighed.copy() for column in columns.T])
    expected = np.linalg.solve(weighed @ columns + np.eye(18), weighed @ e)
    assert_allclose([*paths[0], *paths[1, :6]], expected, atol=1e-4)
    assert not paths[1, 6:].any()


def test_the_tracker_finds_both_paths_after_a_jump_and_takes_speech_for_none():
    x, u, late = noise(32_000, 1), noise(32_000, 2), np.arange(32_000) > 8000
    tracker = b.PlantTracker(np.pad(P, (0, 7)), np.pad(S, (0, 4)))

    def tracked(e):
        return tracker.process(*(b.FrameBuffer(2048, 256).process(signal) for signal in (x, u, e)), hop=256)

    jumped = tracked(fir(P, x) * (1 + late) - fir(S, u) * (1 - 2 * late))
    assert_allclose([*jumped.primary[-1, :9], *jumped.secondary[-1, :4]], [*2 * P, *-S], atol=1e-3)
    assert jumped.probe_level[8000:9000].any()
    talking = tracked(fir(P, x) - fir(S, u) + talker(0.3, 32_000))
    assert not talking.probe_level.any()
    assert db(talking.primary[-1, :9] - P, P) < -60


def test_the_design_in_the_loop_takes_several_channels_and_correlated_references():
    p, s = noise((3, 2, 9), 1, 1), noise((3, 2, 5), 2, 1)
    x = noise((40_960, 2), 3) @ [[1, 0.9], [0, 0.4]] + fir([0, 1], noise(40_960, 4))[:, None] * [0, 1]
    heard = b.CrossSpectrum(1000).process(x.reshape(-1, 128, 2))[-1]
    expected = scipy.signal.csd(x.T[None], x.T[:, None], nperseg=128, noverlap=0, detrend=False, return_onesided=False)[
        1
    ]
    assert db(abs(heard - expected[..., :65] / expected[[0, 1], [0, 1]].real.mean()), abs(heard)) < -15
    w = b.WienerDesigner(6, np.ones(2)).process([p] * 6, [s] * 6, [heard] * 6)[-1]
    d = b.MatrixFIR(p).process(x)
    left = [db(d - b.MatrixFIR(s).process(b.MatrixFIR(v).process(x)), d) for v in (w, b.wiener_filter(x, d, s, 6))]
    assert left[0] == pytest.approx(left[1], abs=0.1)

"""The supervisor's parts against closed forms, and the kinds of harm that it is there for."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from support import P, S, db, fir, loop_graph, noise

from antiphase import blocks as b
from antiphase.blocks.adaptive.misfit import Watch
from antiphase.blocks.design.responses import bass_corner
from antiphase.blocks.supervision import referee
from antiphase.graphs import Graph, feedforward, system
from antiphase.graphs.systems.recipe import prepare
from antiphase.graphs.systems.self_tuning import WANDER_HZ
from antiphase.runtime import GraphError, Simulation, simulate
from antiphase.studies import evaluate

DUCT = b.named_plant("duct")
LMS_FAMILY = ["fxnlms", "fxlms", "fd-fxlms", "subband-fxlms", "fxap"]


def band(seconds, seed=0, level=0.1):
    return b.NoiseSource(noise(seconds * 4000, seed), band=(50, 1500), level=level)


def recorded(graph, *names):
    run = simulate(graph, record=["d", "e", *names])
    return run["d"], run["e"], *(run[name] for name in names)


@pytest.mark.parametrize(("scale", "expected"), [(1, 1), (2, (0.5 * 1.02 - 0.1) / 0.6), (-1, 0), (20, 0)])
def test_the_governor_follows_the_least_squares_gain(scale, expected):
    d = noise((8000, 3))
    gain = b.Governor().process(scale * d, scale * d, d, np.ones(8000)).gain
    assert gain[-1] == pytest.approx(expected, abs=1e-6)


def test_a_drive_that_is_being_turned_down_does_not_grow():
    time = np.arange(4000)
    y = np.sin(0.7 * time) * np.exp(0.2 * np.clip(time - 2000, 0, 200))
    sent = b.Governor().process(y, np.sin(0.7 * time), np.sin(0.7 * time), 1.0 * (time < 1999)).sent
    assert np.abs(sent)[2000:].max() <= 1


@pytest.mark.parametrize("seed", range(4))
def test_a_large_drive_below_the_loudspeakers_range_is_cut_with_less_of_a_click(seed):
    random, model, time = np.random.default_rng(seed), DUCT.model, np.arange(8000)
    y = 30 * np.sin(2 * np.pi * random.uniform(4, 12) * time / 4000) + np.sin(random.uniform(0.2, 1) * time)
    heard, clicks = fir(model, y), []
    for cut in random.integers(4000, 6000, 8):
        sent, gain = b.Governor(1.0, bass_corner(model)).process(y, heard, heard, 1.0 * (time < cut), fs=4000)
        assert sent[3000:cut] == pytest.approx(y[3000:cut], abs=1e-6) and np.abs(sent[cut + 1500 :]).max() < 1e-3
        clicks.append([np.square(fir(model, drive)[cut:]).sum() for drive in (sent, gain * y)])
    faded, plain = np.sum(clicks, axis=0)
    assert faded < plain / 2


@pytest.mark.parametrize("seed", range(6))
def test_a_flip_soon_after_the_noise_grew_fainter_is_soon_stopped(seed):
    random, time = np.random.default_rng(seed), np.arange(32_000)
    plant = b.Plant(np.pad([1.0, 0.0, 0.0, 0.0, 0.8], (20, 0)), [0, 0, 1.0], 4000)  # 19 dB fainter at 500 Hz
    hop, pitch = random.integers(12_000, 16_000), random.uniform(490, 510)
    x = np.sin(2 * np.pi * np.cumsum(np.where(time < hop, 2, 1) * pitch) / 4000)
    flip = hop + random.integers(800, 2400)
    flipped = plant.changing(flip / 4000, plant.with_secondary_shift(-1))
    d, e = recorded(system("fxnlms", x, flipped, taps=32))
    assert db(e[flip + 400 : flip + 4000], d[flip + 400 : flip + 4000]) < 1
    # A fixed filter does not run away, so its harm stays below the old level, and only the relapse gives it away.
    d, e = recorded(feedforward(b.NoiseSource(x), flipped, b.Supervised(b.FIR(plant.primary[2:]), plant.model)))
    assert db(e[flip : flip + 4000], d[flip : flip + 4000]) < 3


def test_the_rein_leaves_a_stable_learner_alone_and_slows_an_unstable_one():
    d = noise(8000)
    assert b.Rein().process(0.9 * d, d).min() == 1
    assert b.Rein().process(10 * d, d)[-1] == pytest.approx(0.01 * 2**0.5 / 10, rel=0.01)


@pytest.mark.parametrize(("left", "expected"), [(0.01, 0.7 / 1.003), (1, 0.7 / 31), (2, 0.7 * 3 / 4), (100, 0.7)])
def test_the_automatic_step_is_large_where_little_is_left_and_where_the_filter_adds_noise(left, expected):
    xf = np.sign(noise(40_000))
    assert b.AutomaticStep(8).process(xf, left * xf, xf, fs=4000)[-1] == pytest.approx(expected, rel=1e-3)


def test_an_automatic_step_with_no_caution_is_finite_in_silence():
    assert np.isfinite(b.AutomaticStep(8, caution=0).process(*np.zeros((3, 100)), fs=4000)).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_learner_that_starts_far_off_is_held_back_and_recovers(seed):
    far_off = noise(64, seed, 10 ** np.random.default_rng(seed).uniform(0, 2))
    result = evaluate(loop_graph(b.FxNLMS(S, 64, initial=far_off), noise(24_000, seed + 9)), wiener=False)
    assert result.worst_second_db < 1
    assert result.nmse_db < -30


@pytest.mark.parametrize("seed", range(4))
def test_a_reference_that_swells_slowly_is_checked_in_silence_though_it_seems_cancelled(seed):
    time = np.arange(240_000) / 4000
    x = noise(len(time), seed) * 10 ** (np.random.default_rng(seed).uniform(0.2, 0.6) * time / 20)
    left = 0.15 * noise(len(time), seed + 9)
    is_playing = time > 0.031
    ruling = b.Referee().process(x, x, np.where(is_playing, left, x), 1.5 * x, x * is_playing, left, fs=4000)
    first = np.flatnonzero(ruling.reason)[0]
    assert ruling.reason[first] == referee.HOWLING
    assert 2 < db(x[first - 2000 : first], x[:2000]) < 9


@pytest.mark.parametrize("seed", range(4))
def test_a_drive_that_leaps_far_beyond_the_noise_is_a_howl_though_no_microphone_shows_it_yet(seed):
    random, time = np.random.default_rng(seed), np.arange(24_000) / 4000
    x, start = noise(len(time), seed, 10 ** random.uniform(-3, 3)), random.uniform(2, 5)
    drive = x * np.exp(np.clip(random.uniform(10, 40) * (time - start), 0, 4))
    is_playing = time > 0.031
    ruling = b.Referee().process(x, x, np.where(is_playing, 0.1 * x, x), drive, 0.9 * x * is_playing, 0.1 * x, fs=4000)
    first = np.flatnonzero(ruling.reason)[0]
    assert ruling.reason[first] == referee.HOWLING
    assert start < time[first] < start + 0.2


@pytest.mark.parametrize("seed", range(4))
def test_a_noise_that_grows_louder_costs_no_lasting_quiet_and_a_gentle_rise_no_check(seed):
    random, time = np.random.default_rng(seed), np.arange(56_000) / 4000
    x, start = band(14, seed).load(4000), random.uniform(3, 6)
    gentle, sudden = (
        evaluate(system("self-tuning", x * 10 ** (rise / 20), DUCT), wiener=False)
        for rise in (random.uniform(0.5, 1.5) * time, random.uniform(10, 30) * (time > start))
    )
    assert not gentle.interventions
    assert max(gentle.nmse_db, sudden.nmse_db) < -60


@pytest.mark.parametrize("seed", range(4))
def test_the_check_of_a_noise_that_leaps_is_short(seed):
    random, time = np.random.default_rng(seed), np.arange(24_000) / 4000
    x = band(6, seed).load(4000) * 10 ** (random.uniform(22, 40) * (time > random.uniform(2, 4)) / 20)
    checks = evaluate(system("self-tuning", x, DUCT, taps=256), wiener=False).interventions
    assert 0 < sum(check.end - check.start for check in checks) < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_the_default_withdraws_its_trust_with_no_step_in_the_drive(seed):
    random, time = np.random.default_rng(seed), np.arange(24_000) / 4000
    x = sum(np.sin(2 * np.pi * hz * time) for hz in random.uniform(40, 60, 2)) + noise(len(time), seed, 1e-3)
    flipped = DUCT.changing(random.uniform(3, 4), DUCT.with_secondary_shift(gain=-1))
    wanted = recorded(system("self-tuning", x, flipped, taps=256), "y.wanted")[2]
    stops = 12_000 + np.flatnonzero(wanted[12_000:] == 0)[0]
    assert np.abs(wanted[stops - 10 : stops]).max() < 0.05 * np.abs(wanted[8000:12_000]).max()


def test_a_loudspeaker_that_turns_far_louder_counts_as_a_wrong_model():
    """About one run in six recovers with no failure counted."""
    plant, counted = DUCT.changing(3, DUCT.with_secondary_shift(gain=4)), 0
    for seed in range(6):
        d, e, failures = recorded(system("self-tuning", band(8, seed), plant, taps=256), "y.played.failures")
        assert failures[:12_000].max() == 0
        assert db(e[12_000:16_000], d[12_000:16_000]) < 3 and db(e[-8000:], d[-8000:]) < -20
        counted += failures[14_000] > 0
    assert counted >= 5


@pytest.mark.parametrize("name", ["fxnlms", "self-tuning"])
@pytest.mark.parametrize("seed", range(20, 24))
def test_a_noise_that_swells_is_checked_only_while_it_is_faint(name, seed):
    rise = np.minimum(np.arange(24_000) / 4000 / np.random.default_rng(seed).uniform(0.4, 1.2), 1)
    x = band(6, seed).load(4000) * np.sin(np.pi / 2 * rise) ** 2
    result = evaluate(system(name, x, DUCT, taps=256), start=0, wiener=False)
    assert all(stop < 0.35 for _, stop, _ in result.interventions)
    assert result.nmse_db < -21


@pytest.mark.parametrize("seed", range(4))
def test_a_loudspeaker_that_is_turned_up_beyond_any_model_is_not_taken_for_a_voice(seed):
    rng = np.random.default_rng(seed)
    plant = DUCT.changing(3, DUCT.with_secondary_shift(gain=rng.uniform(5, 10), delay=rng.uniform(2, 30)))
    fixed = b.Supervised(prepare("wiener", DUCT, announce=lambda line: None).controller, DUCT.model)
    result = evaluate(feedforward(band(6, seed), plant, fixed), wiener=False)
    assert 3 < result.interventions[0].start < 4


def beside_a_steady_sound(name, plant, seed):
    """From 3 to 7 s, only the error microphone hears it, 9 to 20 dB above the noise."""
    rng = np.random.default_rng(seed)
    steady = b.Burst(3, 7)((b.Whistle, b.WhiteNoise)[seed % 2](0.1 * 10 ** (rng.uniform(9, 20) / 20)))
    return evaluate(prepare(name, plant, taps=256)(band(10, seed), at_error=steady), wiener=False)


@pytest.mark.parametrize("seed", range(4))
def test_a_steady_sound_at_the_error_microphone_is_checked_once(seed):
    result = beside_a_steady_sound("self-tuning", DUCT, seed)
    assert len(result.interventions) == 1
    assert result.seconds_db[4:].max() < -20


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_that_a_steady_sound_has_drowned_is_stopped_when_that_ends(seed):
    result = beside_a_steady_sound("fxnlms", DUCT.changing(6.8, DUCT.with_secondary_shift(delay=10 + 5 * seed)), seed)
    assert any(6.8 < start < 7.4 for start, _, _ in result.interventions)
    assert result.seconds_db[7:].max() < 3


@pytest.mark.parametrize("seed", range(4))
def test_the_power_of_the_defaults_probe_is_foretold_also_on_rumble(seed):
    """The loudspeaker is deaf where the reference is loud, so only the skirt of the slow noise is heard."""
    corner, size = np.random.default_rng(seed).uniform(10, 60), 4096
    x = scipy.signal.sosfilt(scipy.signal.butter(4, corner, fs=4000, output="sos"), noise(20 * size, seed))
    speaker = scipy.signal.firwin(65, (400, 1200), pass_zero=False, fs=4000)
    band_of_slow = scipy.signal.butter(1, WANDER_HZ, "bandpass", fs=4000)
    slow = scipy.signal.lfilter(*band_of_slow, noise(len(x), seed + 100))
    heard = np.mean(np.square(scipy.signal.lfilter(speaker, 1, x * slow / slow.std())))

    watch, paths, foretold = Watch(1, 1, [65, 65], size, 256), np.array([speaker, speaker]), []
    for frame in x.reshape(-1, size):
        watch.hear(paths, frame, frame, frame)
        foretold.append(watch.probe_power(paths, WANDER_HZ[1] * size / 4000))
    assert abs(10 * np.log10(np.mean(foretold) / heard)) < 3


def test_a_shadowed_filter_learns_as_a_plain_loop_does():
    x, xf, e, taps = noise(300), noise(300, 1), noise(300, 2), 8
    found = b.ShadowedFilter(taps, step=0.5, seconds=1 / 4000).process(x, xf, e, np.full(300, 0.2))
    w, shadow = np.zeros((2, taps))
    for n, (row, filtered) in enumerate(zip(*(scipy.linalg.toeplitz(s, np.zeros(taps)) for s in (x, xf)), strict=True)):
        assert (found.y[n], found.fit[n]) == pytest.approx((w @ row, shadow @ filtered))
        shadow += 0.5 * 0.2 * e[n] * filtered
        w += 0.2 * (shadow - w)


@pytest.mark.parametrize("seed", range(3))
def test_more_acoustic_feedback_does_not_howl(seed):
    echo = np.eye(31)[30]
    plant = DUCT.but(feedback=0.3 * echo).changing(6, DUCT.but(feedback=0.45 * echo))
    assert evaluate(system("self-tuning", band(14, seed), plant), wiener=False).worst_second_db < 1


@pytest.mark.parametrize("plant", [DUCT, DUCT.realistic()], ids=["ideal", "realistic"])
def test_a_mute_ends_with_no_bang_and_the_quiet_comes_back(plant):
    muted = plant.changing(3, plant.with_secondary_shift(0.01)).changing(8, plant)
    result = evaluate(system("self-tuning", band(20), muted, taps=256), start=18)
    assert result.worst_second_db < 1
    assert result.nmse_db < max(result.wiener_db, -38) + 3


@pytest.mark.parametrize("seed", range(4))
def test_the_drive_stays_low_for_as_long_as_a_mute_lasts(seed):
    muted = DUCT.changing(3, DUCT.with_secondary_shift(0.01))
    tenths = np.square(recorded(system("self-tuning", band(9, seed), muted, taps=256), "y")[2]).reshape(-1, 400).sum(1)
    assert tenths[35:].max() < 0.5 * tenths[20:30].mean()


@pytest.mark.parametrize("seed", range(3))
def test_a_new_path_that_the_model_cannot_explain_is_not_taken_for_a_voice(seed):
    """The loudspeaker gains an echo, which nothing in the anti-noise foretells."""
    echoing = np.concatenate([S, np.zeros(20), noise(12, seed, 0.2)])
    plant = b.Plant(P, S, 4000).changing(3, b.Plant(P, echoing, 4000))
    assert evaluate(system("fxnlms", noise(32_000, seed), plant, taps=32), wiener=False).worst_second_db < 3


@pytest.mark.parametrize("name", LMS_FAMILY)
def test_a_late_model_does_no_harm(name):
    result = evaluate(system(name, band(15), DUCT.with_model_error(delay=2)), wiener=False)
    assert result.worst_second_db < 1.5
    assert result.whole_run_db < 0.5


@pytest.mark.parametrize("name", ["fxrls", "fxrmc", "fxnlms"])
def test_a_sweep_with_no_lead_is_not_louder(name):
    x = 0.1 * scipy.signal.chirp(np.arange(40_000) / 4000, 50, 10, 1500)
    assert evaluate(system(name, x, DUCT.with_latency(40), taps=128), wiener=False).worst_second_db < 1


@pytest.mark.parametrize("name", ["self-tuning", "fxnlms", "fd-fxlms", "fxrls", "asl-fxlms"])
def test_neither_the_level_nor_a_silent_start_changes_the_result(name):
    x = band(8).load(4000)
    usual, *others = (
        evaluate(system(name, sound, DUCT, taps=128), wiener=False, start=len(sound) / 4000 - 2)
        for sound in (x, 1e4 * x, 1e-5 * x, 1e11 * x, np.pad(x, (8000, 0)))
    )
    assert [other.nmse_db for other in others] == pytest.approx([usual.nmse_db] * 4, abs=1)


@pytest.mark.parametrize("kind", [b.FxLMS, b.FxNLMS])
def test_a_matrix_of_paths_needs_no_step(kind):
    plant = b.Plant(np.array([[P], [0.5 * P]]), np.array([[S, 0.3 * S], [-0.2 * S, S]]), 4000)
    assert evaluate(feedforward(noise(20_000), plant, kind(plant.model, 32)), wiener=False).nmse_db < -25


def test_the_default_takes_the_taps_that_pay_on_a_recorded_pair():
    x, late = noise(120_000), np.zeros(900)
    late[[10, 850]] = 0.3, 1.0
    assert (
        prepare("self-tuning", b.Pair(x, fir(late, x) + noise(120_000, 1, 1e-2)).on(b.Plant(None, S, 4000))[1]).taps
        == 1024
    )


def test_a_flipped_loudspeaker_is_silenced_and_the_result_says_when_and_why():
    plant = b.Plant(P, S, 4000).changing(2, b.Plant(P, -S, 4000)).changing(5, b.Plant(P, S, 4000))
    graph = feedforward(noise(48_000), plant, b.Supervised(b.FxNLMS(S, 32, step=0.2), S))
    result = evaluate(graph, wiener=False)
    assert result.worst_second_db < 1
    assert result.nmse_db < -40
    assert result.interventions[0].start == pytest.approx(2, abs=0.05)
    assert result.interventions[0].reason in referee.REASONS[1:]
    assert 5 < result.interventions[-1].end < 7.5
    assert "The supervisor stepped in" in str(result)
    *_, mode = recorded(graph, "y.supervisor.mode")
    assert set(mode) == set(range(5))


def test_a_learner_that_is_held_back_does_not_wind_up():
    plant = b.Plant(P, S, 4000).changing(2, b.Plant(P, 1e-6 * S, 4000))
    graph = feedforward(noise(120_000), plant, b.Supervised(b.FxNLMS(S, 32, step=0.2), S))
    graph.w = graph.y.probe("w")
    sizes = np.linalg.norm(simulate(graph, record=["w"], every=400)["w"], axis=1)
    assert sizes[30:].max() < 1.5 * sizes[19]


def test_a_step_that_is_far_too_large_is_reined_in():
    assert evaluate(loop_graph(b.FxNLMS(S, 32, step=3.0), noise(40_000)), wiener=False).diverged
    result = evaluate(loop_graph(b.Supervised(b.FxNLMS(S, 32, step=3.0), S), noise(40_000)), wiener=False)
    assert result.worst_second_db < 1
    assert result.nmse_db < -3


@pytest.mark.parametrize(("gain", "is_stable"), [(0.4, True), (-3.0, False)])
def test_a_feedback_controller_is_supervised_from_the_error_alone(gain, is_stable):
    def errors(controller):
        g = Graph(4000)
        g.d = b.NoiseSource(scipy.signal.lfilter([1], [1, -0.95], noise(40_000)))
        g.y = controller(g.e)
        g.e = b.ErrorMic()(g.d, b.SecondaryPath(S)(g.y))
        return recorded(g)

    plain = b.Feedback(b.Gain(gain))
    d, e = errors(b.Supervised(plain, S))
    assert max(db(e[k : k + 4000], d[k : k + 4000]) for k in range(0, 40_000, 4000)) < 1
    if is_stable:
        assert db(e[-8000:], errors(plain)[1][-8000:]) == pytest.approx(0, abs=1.5)


def test_good_work_on_a_steady_noise_is_never_interrupted():
    result = evaluate(system("fxnlms", b.PinkNoise(0.1), b.Plant(P, S, 1000), taps=32), seconds=1800, wiener=False)
    assert all(one.end < 5 for one in result.interventions)
    assert result.seconds_db[5:].max() < -30


def test_the_drive_keeps_its_limit():
    *_, y = recorded(loop_graph(b.Supervised(b.FxNLMS(S, 32, step=0.2), S, limit=0.1), noise(8000)), "y")
    assert np.abs(y).max() == pytest.approx(0.1, rel=0.01)


def test_the_weights_are_found_behind_the_supervisor():
    simulation = Simulation(graph := loop_graph(b.FxNLMS(S, 32), noise(20_000)))
    simulation.advance()
    graph.w = graph.y.probe("w")
    best = scipy.signal.lfilter(P[1:], S[1:], np.eye(32)[0])
    assert_allclose([simulation.state("y")["w"], simulate(graph, record="w")["w"][-1]], [best, best], atol=1e-4)


def test_only_a_controller_can_be_supervised():
    with pytest.raises(GraphError, match="the inputs x, e or both"):
        b.Supervised(b.LMSFilter(8), S)

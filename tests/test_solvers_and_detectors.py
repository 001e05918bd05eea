"""Each solver and detector alone, by its ports, against a closed form, SciPy or a known truth."""

from dataclasses import replace

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal
from support import BENT, TOY, P, S, db, fir, noise, rows_of_taps

from antiphase import blocks as b
from antiphase.blocks.design.fixed_control import Responses
from antiphase.blocks.learned.clips import Clip, Clips
from antiphase.blocks.learned.regressors.boosting import Boosting
from antiphase.blocks.learned.regressors.rehearsal import Rehearsal, Stage
from antiphase.studies import design_feedback, design_feedforward

FS = 4000


def test_conjugate_gradients_reach_the_dense_solution_for_a_sharp_resonance():
    primary, colour = noise(40, 1, 1), scipy.signal.lfilter([1], [1, -1.6, 0.9], np.eye(400)[0])
    spectrum = abs(np.fft.rfft(colour, 2048)) ** 2
    found = b.WienerDesigner(24, spectrum).process([primary] * 5, [S] * 5, np.zeros((5, 9)))[-1]
    rows, d = rows_of_taps(fir(S, colour), 24), fir(primary, colour)
    best = np.linalg.lstsq(rows, d)[0]
    assert db(d - rows @ found, d - rows @ best) < 0.01
    assert db(rows @ (found - best), rows @ best) < -30


def test_an_affine_projection_is_the_least_norm_solution():
    rows, errors = noise((4, 3, 8), 1, 1), noise((4, 3), 2, 1)
    found = b.AffineProjection().process(rows, errors, np.zeros(4))
    assert_allclose(found, [np.linalg.pinv(u) @ e for u, e in zip(rows, errors, strict=True)], atol=1e-12)


def tracked(primary, x, u, e):
    tracker = b.PlantTracker(np.pad(primary, (0, 7)), np.pad(S, (0, 4)))
    return tracker.process(*(b.FrameBuffer(2048, 256).process(signal) for signal in (x, u, e)), hop=256)


def test_from_no_primary_path_the_tracker_explains_as_much_as_least_squares():
    x, u = fir([1, 0.8], noise(16_000, 1)), noise(16_000, 2)
    d = fir(P, x) + noise(16_000, 3, 0.03)
    best = np.linalg.lstsq(rows_of_taps(x, 16), d)[0]
    found = tracked(0 * P, x, u, d - fir(S, u)).primary[-1]
    assert db(d - fir(found, x), d - fir(best, x)) < 0.1


@pytest.mark.parametrize("level", [1e-3, 1e3])
def test_the_tracker_tells_a_misfit_that_follows_from_x_from_one_as_loud_that_does_not(level):
    x, other, late = noise(16_000, 1, level), noise(16_000, 2, level), np.arange(16_000) >= 8000
    following, unrelated = (tracked(P, x, 0 * x, fir(P, x) + late * fir([0, 0, 0.3], s)) for s in (x, other))
    assert 8000 < np.argmax(following.probe_level > 0) < 8000 + FS / 4
    assert not unrelated.probe_level.any()


def test_the_identifier_finds_a_path_under_a_loud_tone_that_the_reference_hears():
    probe, x = noise(20_000), np.sin(0.4 * np.arange(20_000))
    initial, e = np.pad(0.5 * S, (0, 12)), fir(S, probe) + fir(P, x)
    found = b.PathIdentifier(initial, step=0.01).process(probe, x, e, 0 * x)[-1]
    assert_allclose(found, np.pad(S, (0, 12)), atol=1e-3)


@pytest.mark.parametrize(
    ("error", "urgency", "heard"), [(0.1, 0, 0.3 * 0.1), (1, 0, 10 ** (-15 / 20)), (1, 1, 10 ** (-11 / 20))]
)
def test_the_probe_has_its_stated_level_at_the_microphone(error, urgency, heard):
    ones, x = np.ones(FS), (-1.0) ** np.arange(FS)
    probe = b.ProbeNoise(path_gain=2).process(ones, x, error * x, x, urgency * ones)
    assert 2 * probe[-1] == pytest.approx(heard, rel=0.03)


@pytest.mark.parametrize(("share", "is_raised"), [(0.5, False), (2, True)])
def test_the_watchdog_barks_at_its_threshold_and_calms_down_in_its_time(share, is_raised):
    probe, model = noise(25_600), np.pad(S, (0, 12))
    wrong = np.sqrt(share * 0.1 * model @ model) * np.eye(16)[5]
    frames = (signal.reshape(-1, 256) for signal in (probe, fir(model + wrong, probe)))
    urgency = b.PathWatchdog(seconds=0.64, threshold=0.1).process(*frames, np.tile(model, (25_600, 1)), hop=256)
    assert urgency.any() == is_raised
    assert_allclose(urgency[np.argmax(urgency) :: 256][:11], is_raised * np.linspace(1, 0, 11), atol=1e-9)


def burst_gate(error):
    ones = np.ones(len(error))
    return b.RobustLMS(4, step=0).process(ones, ones, error, ones, 0 * ones).gate


@pytest.mark.parametrize("rise", [3, 8, 100])
def test_the_burst_gate_shuts_as_the_square_of_a_rise_beyond_four(rise):
    time = np.arange(3 * FS) / FS
    gate = burst_gate(np.where((time >= 1) & (time < 1.2), rise**0.5, 1))
    usual = np.exp(0.1)  # it rises by e in a second
    assert gate[round(1.1 * FS)] == pytest.approx(min(4 * usual / rise, 1) ** 2, rel=0.03)
    assert gate[FS // 2 : FS].min() == gate[2 * FS :].min() == 1


def test_the_burst_gate_accepts_a_rise_that_lasts():
    gate = burst_gate(np.where(np.arange(5 * FS) < FS, 1, 100))
    assert gate[FS + 100 : 3 * FS].max() < 1e-3
    assert gate[round(3.5 * FS) :].min() == 1


HERTZ = np.linspace(50, 1000, 40)


def corrections(arrived, rate):
    """For a steady anti-noise, of which the share ``arrived`` reaches the microphone at each frequency."""
    predicted = np.tile(np.exp(1j * noise(40, 1, 3)), (2, 1))
    found = b.PhaseTracker(rate).process(predicted, predicted * (1 - arrived), np.tile(HERTZ, (2, 1)))
    return found.delay[-1], found.gain[-1]


@pytest.mark.parametrize(("delay", "gain", "rate"), [(1.37, 0.8, 1.0), (-2.6, 1.3, 0.5)])
def test_the_phase_tracker_takes_on_its_share_of_a_delay_and_a_gain(delay, gain, rate):
    found = corrections(gain * np.exp(-2j * np.pi * HERTZ / FS * delay), rate)
    assert found == pytest.approx((rate * delay, gain**rate), abs=0.02)


@pytest.mark.parametrize("arrived", [np.exp(1j * noise(40, 2, 3)), 0.9], ids=["unexplained", "20 dB down"])
def test_the_phase_tracker_leaves_other_errors_alone(arrived):
    assert corrections(arrived, 1.0) == (0, 1)


@pytest.mark.parametrize("delay", [0.0, 3.0, 2.3, -4.75])
def test_the_tap_shifter_is_a_linear_phase_unless_the_filter_has_no_lead(delay):
    def pulse(centre):
        return np.exp(-(((np.arange(96) - centre) / 3) ** 2))

    found = b.TapShifter().process([pulse(50), pulse(10)], np.full(2, delay), np.full(2, 0.8), hop=1)
    assert_allclose(found[0], pulse(50 - delay) / 0.8, atol=1e-3)
    assert_array_equal(found[1], pulse(10))


def test_a_pooled_design_minimises_its_stated_cost():
    colours = [np.pad(c, (0, 40)) for c in ([1, 0.9, 0.5], [1, -0.9, 0.2], [1, 0, -0.7])]
    designer = b.Designer(TOY, 5, deaf=0)
    found = designer.design(designer.pooled([abs(np.fft.rfft(c, 2048)) ** 2 for c in colours], rounds=20))

    def cost(w):
        left = np.array([10 ** (db(fir(P, c) - fir(S, fir(w, c)), fir(P, c)) / 10) for c in colours])
        return np.sum(np.log(left) + 20 * left)

    assert_allclose(found, scipy.optimize.minimize(cost, np.zeros(5)).x, atol=1e-3)


@pytest.mark.parametrize("limit", ["max_gain_db", "max_effort_db"])
@pytest.mark.parametrize("level", [-1, -6])
def test_under_a_limit_on_its_size_a_design_removes_just_what_that_allows(limit, level):
    design = design_feedforward([b.Plant(np.eye(5)[4], np.eye(2)[1], FS)], taps=8, **{limit: level})
    assert design.mean_db == pytest.approx(20 * np.log10(1 - 10 ** (level / 20)), rel=0.02)


def test_a_feedback_design_finds_the_best_predictor():
    sound = scipy.signal.lfilter([1], [1, -0.8], noise(100_000))
    design = design_feedback([b.Plant([1], [0, 1], FS)], noise=sound, biquads=1, band=(1, 1999))
    best_db = 10 * np.log10(1 - 0.8**2)
    assert design.mean_db == pytest.approx(best_db, abs=0.15)
    assert design.wiener_db == pytest.approx([best_db], abs=0.15)


def test_a_designs_test_of_stability_agrees_with_the_loops_poles():
    loops = np.pad(noise((200, 6), level=0.45), [(0, 0), (1, 0)])
    radii = np.array([np.abs(np.roots([1, *loop[1:]])).max() for loop in loops])
    spectra, flat = np.fft.rfft(loops, 2**14), np.ones(2**13 + 1)
    responses = Responses(flat.cumsum(), spectra, spectra, spectra, spectra, flat, flat, np.ones(200), True)
    assert 50 < np.sum(radii < 1) < 150
    assert_array_equal(responses.is_stable(flat), radii < 1)


def test_the_wave_solver_gives_the_image_sources_of_a_rigid_box():
    size, source, mic = np.array([3.0, 2.6, 2.2]), (0.85, 1.05, 0.95), (1.95, 1.55, 1.25)
    room = b.Room(((0, 0), (3, 0), (3, 2.6), (0, 2.6)), 2.2, source, source, mic, material=b.Material(0.0))
    plant, hertz = room.wave(FS, spacing=0.1, seconds=0.03), np.fft.rfftfreq(4096, 1 / FS)
    axes = (np.add.outer(2 * side * np.arange(-3, 4), [at, -at]).ravel() for side, at in zip(size, source, strict=True))
    distances = np.linalg.norm(np.stack(np.meshgrid(*axes), -1).reshape(-1, 3) - mic, axis=1)
    band_pass = scipy.signal.butter(4, 2 * np.pi * np.array(plant.wave_model.band), "bandpass", analog=True)
    arrivals = np.exp(-2j * np.pi * np.outer(hertz, distances / 343)) @ (1 / distances)
    expected = np.fft.irfft(arrivals * scipy.signal.freqs(*band_pass, 2 * np.pi * hertz)[1])
    low_pass = scipy.signal.butter(4, 200, fs=FS)  # higher up, the grid slows a wave down
    found, expected = (scipy.signal.lfilter(*low_pass, path[:100]) for path in (plant.primary, expected))
    assert db(found - expected, expected) < -25


def test_the_wave_solvers_lowest_mode_dies_away_at_the_rate_that_its_walls_give():
    room = replace(b.ROOMS["box"], material=b.Material(0.04))
    path = room.wave(1000, spacing=0.1, seconds=1.0).primary
    window = scipy.signal.get_window("hann", 300) * np.exp(-2j * np.pi * 343 / (2 * 2.2) * np.arange(300) / 1000)
    early, late = (abs(path[start : start + 300] @ window) for start in (200, 500))
    admittance = 0.04 / 8  # for sound from all directions
    assert np.log(early / late) / 0.3 == pytest.approx(343 * admittance * (2 / 2.2 + 1 / 1.1 + 1 / 1.2), rel=0.02)


def test_boosting_follows_the_true_gradient_through_a_filter_a_curve_and_the_path():
    rehearsal = Rehearsal(Clips([Clip(noise(2048))]), BENT, np.zeros(1))
    stage = Stage(rehearsal, *[rehearsal.x] * 3, 4, then=np.array([0.2, 0, 1, -0.4]))
    change, y = noise(2048, 1, 1), stage.control(np.zeros(2048))
    less, more = (rehearsal.error(stage.control(step * change)) for step in (-1e-5, 1e-5))
    assert_allclose(stage.effect(change, y), (less - more) / 2e-5, atol=1e-7)
    slope = (less @ less - more @ more) / 4e-5
    assert stage.blame(rehearsal.error(y), y) @ (rehearsal.x * change) == pytest.approx(slope, rel=1e-5)


def test_boosting_finds_a_gain_that_steps_with_the_signal_behind_a_path():
    x = noise(8000)
    gain = np.where(x > 0.05, 0.5, -0.2)
    rehearsal = Rehearsal(Clips([Clip(x, fir(S, x + x * gain))]), TOY, np.zeros(1))
    stage, random = Stage(rehearsal, x, x, x, 1), np.random.default_rng(0)
    found = Boosting(30, depth=2, loss="squared").run(stage, np.ones((8000, 1)), random)[1]
    assert db(x * (found - gain), x * gain) < -25

"""Scores, the Wiener figure and the plant's diagnosis."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from support import TOY, P, S, db, fir, loop_graph, noise, rows_of_taps

from antiphase import blocks as b
from antiphase.graphs import Graph, feedforward, system
from antiphase.runtime import Array, Wiring, simulate
from antiphase.studies import Result, anr_db, compare, diagnose, evaluate, nmse_db, plot_anr, spectrum_db, sweep
from antiphase.studies.scores import settling_time

X = noise(120_000)


def test_nmse_is_over_the_last_third():
    assert nmse_db(np.repeat([5, 5, 0.1], 10), np.ones(30)) == pytest.approx(-20)


def test_anr_is_equation_65():
    e, d, levels, expected = noise(50, 1), noise(50, 2), np.zeros(2), []
    for pair in zip(e, d, strict=True):
        levels = 0.999 * levels + 0.001 * np.abs(pair)
        expected.append(20 * np.log10(levels[0] / levels[1]))
    assert_allclose(anr_db(e, d), expected)
    assert_allclose(anr_db(np.zeros(5), np.zeros(5)), 0)


def test_a_spectrum_integrates_to_the_power():
    frequencies, density = spectrum_db(X, 4000)
    assert np.trapezoid(10 ** (density / 10), frequencies) == pytest.approx(X.var(), rel=0.02)


def test_scoring_in_pieces_equals_scoring_the_whole():
    graph = loop_graph(b.FxLMS(S, 6, 0.1), X)
    result, run = evaluate(graph, 6), simulate(graph)
    assert result.nmse_db == pytest.approx(nmse_db(run["e"], run["d"]))
    assert_allclose(result.anr_db, anr_db(run["e"], run["d"])[59::60], atol=1e-9)
    rows, d = rows_of_taps(fir(S, X), 6)[80_000:], fir(P, X)[80_000:]
    assert result.wiener_db == pytest.approx(db(d - rows @ np.linalg.lstsq(rows, d)[0], d), abs=1e-6)


def test_the_wiener_figure_counts_sensor_noise_and_follows_a_changed_path():
    hissing = evaluate(feedforward(X, TOY.but(sensor_noise=0.1 * fir(P, X).std()), b.Gain(0)), 32)
    assert hissing.wiener_db == pytest.approx(-20, abs=0.1)
    too_late = TOY.changing(1, TOY.with_secondary_shift(delay=20))
    assert evaluate(feedforward(X, too_late, b.Gain(0)), 32).wiener_db == pytest.approx(0, abs=0.05)


def test_a_controller_that_sends_nothing_scores_0_db_whatever_the_microphone_adds():
    result = evaluate(feedforward(np.concatenate([1e-9 * X[:4000], X]), TOY.but(sensor_noise=0.1), b.Gain(0)))
    assert (result.nmse_db, result.worst_second_db, result.peak_db, result.residual_db) == pytest.approx((0, 0, 0, 0))


def test_every_second_the_peak_and_the_drive_are_scored():
    bang = np.zeros(42_000)
    bang[9000] = 30.0
    graph = feedforward(X[:42_000], TOY, b.FIR([0, 0, 0, 1.1, -1]), at_reference=bang)
    result, run = evaluate(graph), simulate(graph)
    seconds = [db(run["e"][k : k + 4000], run["d"][k : k + 4000]) for k in range(0, 40_000, 4000)]
    assert_allclose(result.seconds_db, seconds)
    assert result.worst_second_db == pytest.approx(seconds[2])
    assert result.whole_run_db == pytest.approx(db(run["e"], run["d"]))
    assert result.peak_db == pytest.approx(db(abs(run["e"]).max(), abs(run["d"]).max()))
    assert (result.drive_rms, result.drive_peak) == pytest.approx(
        (np.sqrt(np.mean(run["y"] ** 2)), abs(run["y"]).max())
    )
    assert "LOUDER than no control for 1 of 10 seconds, first from 2 s" in str(result)
    assert "ideal" in str(result)
    assert "ideal" not in str(evaluate(feedforward(X[:4000], TOY.realistic(), b.Gain(0))))


def test_the_a_weighted_figure_counts_a_low_tone_for_less():
    g = Graph(4000)
    g.y = b.Tone(1000)
    g.e = b.Tone(100) + b.Tone(1000) - g.y
    result = evaluate(g, seconds=6)
    assert (result.nmse_db, result.a_weighted_db) == pytest.approx((-3, -19.2), abs=0.1)


def test_the_wiener_figure_uses_what_the_controller_hears():
    hiss = b.WhiteNoise(0.02)
    for graph in (
        system("fxnlms", X, TOY.but(reference_noise=0.02)),
        system("fxnlms", X, TOY, at_reference=hiss),
        feedforward(X, TOY, b.FIR([1.0]), at_reference=hiss),
    ):
        assert evaluate(graph, 32).wiener_db == pytest.approx(10 * np.log10(0.04 / 1.04), abs=0.2)


def test_with_no_reference_the_wiener_filter_predicts_the_error():
    g = Graph(4000)
    g.d = b.IIR([1], [1, -0.9])(b.WhiteNoise())
    g.y = b.Gain(0.5)(g.e)
    g.e = g.d - b.Delay(1)(g.y)
    result = evaluate(g, 8, seconds=60)
    assert result.wiener_db == pytest.approx(10 * np.log10(1 - 0.81), abs=0.3)
    assert result.wiener_db < result.nmse_db < -2


def test_short_or_repeated_sound_does_not_flatter_the_wiener_figure():
    plant = TOY.but(sensor_noise=0.1 * fir(P, X).std())
    assert evaluate(feedforward(X, plant, b.Gain(0)), 256, start=29.8).wiener_db == pytest.approx(-20, abs=0.7)
    repeated = evaluate(feedforward(X[:300], TOY, b.Gain(0)), 256, seconds=60)
    assert repeated.wiener_db is None
    assert "0.075 s of sound that repeats is too short" in str(repeated)


def test_it_has_settled_only_once_it_stays_settled():
    curve = np.full(100, -20.0)
    curve[[0, 30]] = 0
    assert settling_time(np.arange(100.0), curve) == 31
    assert settling_time(np.arange(101.0), np.append(curve, 0)) is None


class Own(Wiring):
    model: Array
    taps: int = 12

    def wire(self, g, x, e):
        return b.FxNLMS(self.model, self.taps)(x, e)


class Lucky(Wiring):
    """Cancels by a random share, and now and then makes it much louder."""

    def wire(self, g, x):
        g.luck = b.Hold(10**6)(b.WhiteNoise())
        return b.FIR(scipy.signal.lfilter(P[1:], S[1:], np.eye(32)[0]))(x) * np.where(g.luck > 1, 9, 0.6 + 0.1 * g.luck)


def test_a_comparison_keeps_a_classs_own_taps_averages_all_seeds_and_counts_failures():
    found = compare({"own": Own, "lucky": Lucky()}, X[:8000], TOY, seeds=range(20), announce=str)
    own, lucky = found.rows()
    runs = found.results["array"]["lucky"]
    sound = [run for run in runs if run.nmse_db < 0]
    assert (own["taps"], lucky["louder"]) == (12, f"{20 - len(sound)} of 20")
    assert 10 < len(sound) < 20
    assert lucky["nmse_db"] == pytest.approx(np.mean([run.nmse_db for run in runs]), abs=0.01)
    assert lucky["worst_db"] == pytest.approx(db(8, 1), abs=0.1)
    level = np.median(found.plot().axes[0].lines[1].get_ydata())
    assert level == pytest.approx(10 * np.log10(np.mean([10 ** (run.nmse_db / 10) for run in runs])), abs=0.3)
    table = sweep(Lucky(), X[:8000], {}, TOY, seeds=range(20))
    assert table.plot().axes[0].lines[0].get_ydata() == pytest.approx([lucky["nmse_db"]], abs=0.01)


def test_one_run_outside_the_band_does_not_stretch_the_plot():
    times = np.arange(1, 11)
    runs = [Result(1, 10, 1, -9.0, times=times, anr_db=np.full(10, level)) for level in [-9.0] * 19 + [20.0]]
    assert plot_anr({"steady": runs}).axes[0].get_ylim()[1] == 3


def test_a_slow_runaway_counts_as_divergence():
    result = evaluate(feedforward(X, TOY, b.Gain(1e4)))
    assert (result.nmse_db, "40 dB above the noise" in result.diverged) == (None, True)


def test_a_run_that_ends_louder_says_so_and_has_not_settled():
    result = evaluate(feedforward(X, TOY, b.Gain(3)))
    assert "LOUDER" in str(result)
    assert result.settling_seconds is None


def test_diagnosis_gives_lead_taps_and_the_band_of_wrong_phase():
    found = diagnose(TOY.with_model_error(delay=2), X)
    assert found.lead == 3
    assert_allclose(found.wrong_phase, [(500, 1500)], atol=5)
    assert found.wiener_db[4] == pytest.approx(evaluate(loop_graph(b.FxLMS(S, 4, 0), X), 4).wiener_db, abs=0.3)
    assert diagnose(TOY).wrong_phase == []
    assert "must predict" in diagnose(TOY.with_latency(5)).lines()[0]


def test_the_diagnosis_knows_the_limit_that_reference_noise_sets():
    assert min(diagnose(TOY.but(reference_noise=0.05)).wiener_db.values()) == pytest.approx(-7, abs=0.5)


def test_behind_a_converter_the_wiener_filter_is_as_long_in_time():
    plant = b.Plant(np.eye(301)[300], np.eye(9)[8], 16000)
    assert evaluate(system(b.AtRate(b.FxNLMS(S, 100, 0), 4000), noise(8000), plant)).taps == 400


def test_a_plain_filters_wiener_figure_hears_the_one_reference_and_not_each_source():
    plant, x = b.Plant([[P, -P]], S, 4000, reference=np.ones((1, 2, 1))), noise((8000, 2))
    for controller in (b.FIR([0.0, 0.01]), b.FxNLMS(S, 16)):
        assert evaluate(system(controller, x, plant), 16).wiener_db == pytest.approx(0, abs=0.1)

"""Scores, the Wiener figure and the plant's diagnosis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import TOY, P, S, db, fir, loop_graph, noise, rows_of_taps

from antiphase import blocks as b
from antiphase.graphs import feedforward
from antiphase.runtime import simulate
from antiphase.studies import anr_db, diagnose, evaluate, nmse_db, spectrum_db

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

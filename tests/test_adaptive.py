"""Adaptive filters and Wiener designs, against plain loops, padasip and least squares."""

import numpy as np
import padasip
import pytest
import scipy
from numpy.testing import assert_allclose
from support import TOY, P, S, db, fir, fxlms_loop, loop_graph, noise, rows_of_taps

from antiphase import blocks as b
from antiphase.blocks.design import wiener
from antiphase.graphs import feedforward
from antiphase.runtime import check_block, simulate
from antiphase.studies import evaluate, nmse_db

X = noise(800)
DUCT = b.named_plant("duct")


def error(controller, x=X, **paths):
    return simulate(loop_graph(controller, x, **paths), record="e")["e"]


def test_leaky_fxlms_and_textbook_fxnlms_equal_plain_loops():
    assert_allclose(error(b.FxLMS(S, 8, 0.5, leak=0.99)), fxlms_loop(X, P, S, 8, 0.5, 0.99), atol=1e-12)
    textbook = b.FxNLMS(S, 8, 0.1, regularisation=0)
    assert_allclose(error(textbook), fxlms_loop(X, P, S, 8, 0.1, normalised=True), atol=1e-9)


@pytest.mark.parametrize("kind", [b.FxLMS, b.FxNLMS])
def test_the_chosen_step_is_stable_on_a_low_tone_and_blind_to_the_level(kind):
    x = np.sin(2 * np.pi * 70 * np.arange(40_000) / 4000) + noise(40_000, level=0.01)
    loud, quiet = (
        evaluate(feedforward(level * x, DUCT, kind(DUCT.model)), wiener=False).nmse_db for level in (1, 1e-3)
    )
    assert loud < -25
    assert quiet == pytest.approx(loud, abs=0.01)


def test_rls_equals_padasip():
    d, ones = fir(P, X) + noise(800, 1, 0.01), np.ones(800)
    peer = padasip.filters.FilterRLS(8, mu=1.0, eps=0.01, w="zeros").run(d, rows_of_taps(X, 8))[0]
    assert_allclose(b.RLSFilter(8).process(X, X, d, ones), peer, atol=1e-9)


def test_fxrls_reaches_the_wiener_filter():
    result = evaluate(loop_graph(b.FxRLS(S, 6), noise(8000)), 6)
    assert result.nmse_db == pytest.approx(result.wiener_db, abs=0.2)


def test_fxrmc_tends_to_fxrls_and_shrugs_off_impulses():
    assert_allclose(error(b.FxRMC(S, 8, width=1e9)), error(b.FxRLS(S, 8)), atol=1e-9)
    x, clicks = noise(6000), b.NoiseSource(30.0 * (np.arange(6000) % 997 == 996))
    plain, robust = (evaluate(feedforward(x, TOY, kind(S, 16), at_error=clicks)).nmse_db for kind in (b.FxRLS, b.FxRMC))
    assert robust < plain - 20


def test_fxgmn_with_both_norms_2_is_fxnlms_and_with_both_1_uses_the_sign():
    assert_allclose(error(b.FxGMN(S, 8, 0.1, p=2, q=2)), error(b.FxNLMS(S, 8, 0.1)), atol=1e-12)
    rms = np.sqrt(np.cumsum(X[:400] ** 2) / np.arange(1, 401))
    assert_allclose(b.MixedNorm(1, 1).process(X[:400]), np.sign(X[:400]) * rms / 2)


def test_flann_of_order_0_is_fxnlms_and_of_order_1_learns_a_curve():
    assert_allclose(error(b.FLANN(S, 8, 0.1, order=0)), error(b.FxNLMS(S, 8, 0.1)), atol=1e-12)
    x, bent = np.random.default_rng(0).uniform(-1, 1, 40_000), TOY.but(primary_limit=0.4)
    linear, linked = (evaluate(feedforward(x, bent, b.FLANN(S, 12, 0.1, order=n, link_step=2))).nmse_db for n in (0, 1))
    assert linked < linear - 5


def test_two_references_three_loudspeakers_four_microphones_equal_a_numpy_loop():
    p, s, x, taps, step = noise((4, 2, 9), 1, 1), noise((4, 3, 5), 2, 1), noise((300, 2), 3), 6, 0.05
    w, y, e = np.zeros((3, 2, taps)), np.zeros((300, 3)), np.zeros((300, 4))
    filtered = np.array([[[rows_of_taps(fir(path, column), taps) for column in x.T] for path in row] for row in s])
    for n in range(300):
        past = np.array([rows_of_taps(column, 9)[n] for column in x.T])
        y[n] = np.einsum("lrk,rk->l", w, past[:, :taps])
        e[n] = np.einsum("mrk,rk->m", p, past) - sum(s[:, :, k] @ y[n - k] for k in range(min(5, n + 1)))
        w = 0.999 * w + step * np.einsum("m,mlrk->lrk", e[n], filtered[:, :, :, n])
    assert_allclose(error(b.MultichannelFxLMS(s, taps, step, 0.999), x, p=p, s=s), e, atol=1e-9, rtol=0)


@pytest.mark.parametrize("largest_dense", [1024, 1])
def test_wiener_filter_is_the_least_squares_solution(largest_dense, monkeypatch):
    monkeypatch.setattr(wiener, "LARGEST_DENSE", largest_dense)
    x, d = fir([1, 0.8], X), fir(P, X) + noise(800, 1)
    expected = np.linalg.lstsq(rows_of_taps(fir(S, x), 12)[300:], d[300:])[0]
    assert_allclose(b.wiener_filter(x, d, S, 12, start=300), expected, atol=1e-7)


def test_multichannel_wiener_designs_agree_with_least_squares():
    p, s, x = noise((4, 2, 9), 1, 1), noise((4, 3, 5), 2, 1), noise((20_000, 2), 3)
    d = b.MatrixFIR(p).process(x)
    matrix = np.block([[rows_of_taps(fir(path, column), 6) for path in row for column in x.T] for row in s])
    expected = np.linalg.lstsq(matrix, d.T.ravel())[0].reshape(3, 2, 6)
    assert_allclose(b.wiener_filter(x, d, s, 6), expected, atol=1e-8)
    assert_allclose(b.Designer(b.Plant(p, s, 4000), 6).design(np.ones(2)), expected, atol=0.03)


def test_the_design_in_the_loop_equals_scipys():
    spectrum = np.linspace(1, 0.1, 50)
    weights = b.WienerDesigner(16, spectrum).process([P] * 5, [S] * 5, np.zeros((5, 9)))
    assert_allclose(weights[-1], b.Designer(TOY, 16, deaf=3e-4).design(spectrum), atol=1e-5)


def test_identification_finds_the_path_through_noise():
    sent = noise(20_000)
    found = b.identify_path(sent, fir(DUCT.secondary, sent) + noise(20_000, 1, 0.01), 256)
    assert db(found - DUCT.secondary, DUCT.secondary) < -35


def test_clip_shaper_passes_small_signals_and_beats_plain_clipping():
    low_pass, v = scipy.signal.firwin(15, 0.2), noise(8000, level=0.3)
    assert_allclose(b.ClipShaper(low_pass, 9).process(v), v)
    shaped = b.ClipShaper(low_pass, 0.6).process(v)
    assert np.abs(shaped).max() <= 0.6
    assert db(fir(low_pass, shaped - v), fir(low_pass, v.clip(-0.6, 0.6) - v)) < -1


def test_a_supervisor_leaves_a_good_controller_and_stops_a_bad_one():
    x = noise(12_000)
    weights = b.wiener_filter(x, fir(P, x), S, 16)
    good, bad = (nmse_db(error(b.Supervised(b.FIR(sign * weights), S), x), fir(P, x)) for sign in (1, -1))
    assert good == pytest.approx(db((fir(P, x) - fir(S, fir(weights, x)))[8000:], fir(P, x)[8000:]), abs=0.1)
    assert abs(bad) < 0.1


@pytest.mark.parametrize(
    "block",
    [
        b.LMSFilter(9, 0.01),
        b.Normaliser(9),
        b.RobustLMS(9),
        b.ConvexCombiner(),
        b.RLSFilter(5, 0.99, width=3),
        b.Trigonometric(2),
        b.ProbeNoise(),
        b.PathIdentifier(S),
        b.ClipShaper(S, 0.3),
    ],
    ids=lambda block: type(block).__name__,
)
def test_block_contract(block):
    steady = {port: np.zeros(900) for port in ("restart", "urgency") if port in block.interface().inputs}
    check_block(block, samples=900, tolerance=1e-7, **steady)

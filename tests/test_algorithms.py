"""The standard algorithms, against plain NumPy loops and against FxNLMS."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from support import TOY, P, S, db, fir, loop_graph, noise, rows_of_taps

from antiphase import blocks as b
from antiphase.blocks.adaptive import fast
from antiphase.graphs import system, train
from antiphase.runtime import simulate
from antiphase.studies import evaluate, misalignment_db, plot_spectrogram

TAPS, X = 16, fir([1, 0.9, 0.5], noise(600))
DUCT = b.named_plant("duct")


def inner(controller, *names):
    """Its filter's output, and what it learns from."""
    run = simulate(
        loop_graph(controller, X), record=["e", *(f"y.{name}" for name in ("filter", "xf", "d_hat", *names))]
    )
    assert db(run["y.d_hat"], fir(P, X)) == pytest.approx(0, abs=0.1)
    assert db(run["e"][-100:], fir(P, X)[-100:]) < -10
    return {name.removeprefix("y."): run[name] for name in run}


def floor_of(x, regularisation):
    return regularisation * TAPS * b.RecentLevel(np.linalg.norm(S)).process(x) ** 2


def before(signal, n, count):
    return np.pad(signal, (count, 0))[n : n + count]


def test_affine_projection_equals_a_loop():
    run = inner(b.FxAP(S, TAPS, step=0.3, regularisation=0.01, order=3))
    xs, us, floor = rows_of_taps(X, TAPS), rows_of_taps(run["xf"], TAPS), floor_of(X, 0.01)
    w, y = np.zeros(TAPS), np.zeros(len(X))
    for n in range(len(X)):
        y[n], times = w @ xs[n], [k for k in range(n - 2, n + 1) if k >= 0]
        errors = run["d_hat"][times] - us[times] @ w
        gram = us[times] @ us[times].T + (floor[n] + 4 * errors @ errors + 1e-200) * np.eye(len(times))
        w = w + 0.3 * us[times].T @ np.linalg.solve(gram, errors)
    assert_allclose(run["filter"], y, atol=1e-9)


def test_frequency_domain_fxlms_equals_a_loop():
    run = inner(b.FrequencyDomainFxLMS(S, TAPS, step=0.4), "spectra")
    xs, us, w, y = rows_of_taps(X, TAPS), rows_of_taps(run["xf"], TAPS), np.zeros(TAPS), np.zeros(len(X))
    powers = np.array([abs(np.fft.rfft(before(run["xf"], n, 2 * TAPS))) ** 2 for n in range(0, len(X), 2)])
    divisors = b.BinPower(0.003).process(powers)
    for n in range(len(X)):
        if n % 2 == 0:
            errors = before(run["d_hat"] - us @ w, n, TAPS)
            product = np.fft.rfft(before(run["xf"], n, 2 * TAPS)).conj() * np.fft.rfft(np.pad(errors, (TAPS, 0)))
            w = w + 0.4 * np.fft.irfft(product / divisors[n // 2])[:TAPS]
        y[n] = w @ xs[n]
    assert_allclose(run["filter"], y, atol=1e-9)


def test_a_bins_power_follows_peaks_and_spreads_to_its_neighbours():
    flat, tone = np.outer([4, 1, 1, 9], np.ones(9)), np.eye(9)[[4]]
    assert_allclose(b.BinPower(0.5).process(flat)[:, 4], 1.5 * np.array([4, 3.6, 3.24, 9]), rtol=0.02)
    spread = b.BinPower(0).process(tone)[0]
    assert spread[4] == 1 > spread[5] > spread[7] > 0


def test_subband_fxlms_equals_a_loop():
    run, bank = inner(b.SubbandFxLMS(S, TAPS, step=0.4, bands=4)), fast.cosine_bank(4)
    assert np.ptp((abs(np.fft.rfft(bank, 256)) ** 2).sum(axis=0)) < 0.35
    xs, floor = rows_of_taps(X, TAPS), floor_of(X, 0.001 / 4)
    bands = [(rows_of_taps(fir(h, run["xf"]), TAPS), fir(h, run["d_hat"])) for h in bank]
    w, y = np.zeros(TAPS), np.zeros(len(X))
    for n in range(len(X)):
        if n % 4 == 0 and n:
            w = w + 0.4 * sum(u[n - 1] * (d[n - 1] - w @ u[n - 1]) / (u[n - 1] @ u[n - 1] + floor[n]) for u, d in bands)
        y[n] = w @ xs[n]
    assert_allclose(run["filter"], y, atol=1e-9)


def test_sfanc_is_its_chosen_filter_plus_fxnlms_on_what_that_leaves():
    clips = [fir([1, slope], noise(16_000, seed)) for seed, slope in enumerate((0.9, -0.9))]
    model, x = train("sfanc", clips, TOY, taps=4, clusters=2), np.concatenate([c[:6000] for c in clips])[::-1]
    run = simulate(system("sfanc", x, TOY, trained=model), record=["e", "y.fixed", "y.adaptive", "y.cluster"])
    each, shares = (
        np.array([fir(f, x) for f in model.arrays["filters"]]).T,
        b.CrossFade(2, 512).process(run["y.cluster"]),
    )
    assert {run["y.cluster"][5999], run["y.cluster"][-1]} == {0, 1}
    assert_allclose(run["y.fixed"], (shares * each).sum(axis=1), atol=1e-9)
    fixed_alone = fir(P, x) - fir(S, run["y.fixed"])
    assert_allclose(run["e"][-3000:], (fixed_alone - fir(S, run["y.adaptive"]))[-3000:], atol=1e-9)
    assert db(run["e"][-3000:], fixed_alone[-3000:]) < 0.5


@pytest.mark.parametrize("name", ["fxap", "fd-fxlms", "subband-fxlms", "sfanc"])
def test_it_is_ahead_of_fxnlms_at_the_start(name, data):
    trained = train(name, b.generated_noises(4000, 12, 2.0), DUCT) if name == "sfanc" else None
    clips = [
        b.NoiseSource(data / "noisex" / f"{n}.wav", (50, 1500)).load(4000)[:12_000] for n in ("babble", "m109", "pink")
    ]
    ours, plain = (
        np.mean([evaluate(system(which, x, DUCT, trained=model), wiener=False).seconds_db for x in clips], axis=0)
        for which, model in ((name, trained), ("fxnlms", None))
    )
    assert (ours < plain - [0, 2, 2]).all()  # the supervisor listens for a part of the first second


def test_frequency_domain_fxlms_takes_several_channels_and_keeps_a_power_limit(random):
    secondary = np.pad(
        np.eye(2)[..., None] * [1, 0, 0] + 0.1 * random.standard_normal((2, 2, 3)), [(0, 0), (0, 0), (1, 0)]
    )
    plant, x = (
        b.Plant(np.pad(random.standard_normal((2, 2, 4)), [(0, 0), (0, 0), (4, 0)]), secondary, 4000),
        noise((12_000, 2)),
    )
    free = simulate(system("fd-fxlms", x, plant, taps=32))
    assert db(free["e"][8000:], free["d"][8000:]) < -30
    limit = np.square(free["y"][8000:]).sum(axis=1).mean() / 4
    held = simulate(system(b.FrequencyDomainFxLMS(secondary, 32, power_limit=limit, references=2), x, plant))
    assert limit / 2 < np.square(held["y"][8000:]).sum(axis=1).mean() < limit
    assert db(held["e"][8000:], held["d"][8000:]) < -3


@pytest.mark.parametrize("alpha", [1.0, 1.6, 2.0])
def test_alpha_stable_noise_has_scipys_distribution(alpha):
    found, places = b.AlphaStable(alpha, 0.5).process(samples=40_000), np.array([-5, -1, -0.2, 0.5, 3])
    expected = scipy.stats.levy_stable(alpha, 0, scale=0.5).cdf(places)
    assert_allclose((found[:, None] < places).mean(axis=0), expected, atol=0.008)


def test_misalignment_and_the_spectrogram():
    assert_allclose(misalignment_db([[0, 0], [2.7, 4], [3, 4]], [3, 4, 0])[:2], [0, 20 * np.log10(0.06)])
    tone = np.sin(2 * np.pi * 1000 / 4000 * np.arange(4000))
    loud, soft = (axes.images[0].get_array() for axes in plot_spectrogram({"$d": tone, "e": tone / 10}, 4000).axes[:2])
    assert loud[:, 10].argmax() == 64
    assert loud[64, 10] - soft[64, 10] == pytest.approx(20)
    assert (10 ** (loud[:, 10] / 10)).sum() * 4000 / 256 == pytest.approx(0.5, rel=0.01)

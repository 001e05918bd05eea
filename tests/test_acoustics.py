"""The duct, plants and transducers, against acoustic theory."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from support import TOY, P, S, db, fir, noise

from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime import GraphError, check_block, simulate

X = noise(400)


def test_duct_arrivals_are_distance_over_sound_speed():
    duct = b.Duct()
    for position in (1.0, 2.2, 3.2):
        travelled = position + 0.1 * (position > duct.bend)  # the corner is about a width long
        assert np.abs(duct.from_fan(position)).argmax() == pytest.approx(travelled / 343 * 4000, abs=1)
    secondary, flight = duct.plant().secondary, 0.6 / 343 * 4000
    assert np.abs(secondary[: int(flight) + 1]).max() < 1e-3 * np.abs(secondary).max()
    assert flight < np.abs(secondary).argmax() < flight + 4


@pytest.mark.parametrize(("fs", "reason"), [(48_000, "28128 samples to cross"), (0, "rate")])
def test_a_duct_whose_paths_cannot_be_sampled_is_refused(fs, reason):
    with pytest.raises(GraphError, match=reason):
        b.Duct(1, 199, 200, 201).plant(fs)


def test_duct_resonates_at_odd_quarter_waves():
    response = np.abs(np.fft.rfft(b.Duct(fan_reflection=0.8).from_fan(0.1), 40_000))
    peaks = scipy.signal.find_peaks(response, prominence=0.5)[0][:6] / 10
    length = 3.6 + 0.078 + 0.6133 * 0.1 / np.sqrt(np.pi)  # with the corner and the end correction
    assert_allclose(peaks, (2 * np.arange(6) + 1) * 343 / (4 * length), rtol=0.035)


@pytest.mark.parametrize(("name", "stored"), [("duct", "long"), ("short-duct", "short")])
def test_duct_agrees_with_the_reference_paths(data, name, stored):
    for side in ("primary", "secondary"):
        reference = np.loadtxt(data / "paths" / "duct_reference" / f"{stored}_{side}.txt")
        assert db(getattr(b.named_plant(name), side) - reference, reference) < -100


def test_a_path_changes_at_its_time():
    d = b.PrimaryPath(P, changed=S, change_at=0.05).process(X)
    assert_allclose(d, np.concatenate([fir(P, X)[:200], fir(S, X)[200:]]), atol=1e-14)


def test_a_path_made_for_another_rate_is_refused():
    with pytest.raises(GraphError, match="8000 Hz, and the graph runs at 4000"):
        b.SecondaryPath(S, fs=8000).process(X)


def test_error_mic_subtracts_and_adds_its_noise():
    g = Graph(100)
    g.e = b.ErrorMic(noise=0.1)(3.0, 1.0)
    e = simulate(g, samples=20_000)["e"]
    assert (e.mean(), e.std()) == pytest.approx((2, 0.1), rel=0.02)


def test_loudspeaker_is_the_integral_of_a_gaussian_and_has_an_inverse():
    y = np.linspace(-1, 1, 21)
    played = b.Loudspeaker(0.1).process(y)
    assert_allclose(played, [scipy.integrate.quad(lambda z: np.exp(-z * z / 0.2), 0, v)[0] for v in y], atol=1e-12)
    assert_allclose(b.InverseLoudspeaker(0.1).process(played), y, atol=1e-4)
    assert_allclose(b.Saturation(0.2).process(y), 0.2 * np.tanh(y / 0.2))
    check_block(b.InverseLoudspeaker(0.1))


def test_model_errors_leave_the_true_path_and_latency_moves_both():
    wrong = TOY.with_model_error(gain=2, delay=1)
    assert_allclose(wrong.model, [0, *2 * S])
    assert_allclose(wrong.secondary, S)
    assert db(TOY.with_model_error(noise_db=-20).model - S, S) == pytest.approx(-20)
    late = TOY.with_latency(2)
    assert_allclose([late.secondary, late.model], [[0, 0, *S]] * 2)


def test_a_fractional_shift_is_a_linear_phase():
    duct, frequencies = b.named_plant("duct"), np.linspace(100, 1400, 9)
    before, after = (
        scipy.signal.freqz(p.secondary, 1, frequencies, fs=4000)[1] for p in (duct, duct.with_secondary_shift(0.7, 2.3))
    )
    assert_allclose(after / before, 0.7 * np.exp(-2j * np.pi * frequencies / 4000 * 2.3), atol=0.005)

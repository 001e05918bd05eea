"""Fixed filters under limits, and the analysis of loops, against SciPy, python-control and the standards."""

import functools
import json

import control
import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from support import TOY, S, generated_ears, noise

from antiphase import blocks as b
from antiphase.blocks.design.filter_forms import Cascade, Transversal
from antiphase.blocks.design.weighting import a_weighting, band_weights, third_octaves
from antiphase.graphs import feedforward, system
from antiphase.runtime import AntiphaseError
from antiphase.studies import analyse_loop, design_feedback, design_feedforward, evaluate, frequency_response, run

EARS, FS, BAND = generated_ears(4), 16000, (50, 1000)
HERTZ = np.arange(1, FS // 2, 0.5)
SPECTRUM = np.fft.rfft(noise(8 * FS))
PINK = np.fft.irfft(np.pad((SPECTRUM / np.arange(1, len(SPECTRUM) + 1) ** 0.5)[400:8000], (400, 0)), 8 * FS)
KINDS = {"feedforward": design_feedforward, "feedback": design_feedback}


@functools.cache
def designed(kind, size):
    return KINDS[kind](EARS, band=BAND, max_boost_db=3, **{size: 3 if size == "biquads" else 48})


def gain(taps):
    return scipy.signal.freqz(taps, 1, HERTZ, fs=FS)[1]


def filter_gain(design):
    return gain(design.taps) if design.sos is None else scipy.signal.sosfreqz(design.sos, HERTZ, fs=FS)[1]


@pytest.mark.parametrize("size", ["biquads", "taps"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_design_keeps_its_boost_on_every_ear_and_a_run_agrees(kind, size):
    design = designed(kind, size)
    assert design.mean_db < -5
    for ear, expected in zip(EARS, design.figures["reduction_db"], strict=True):
        k, p, s = filter_gain(design), gain(ear.primary), gain(ear.secondary)
        if kind == "feedback":
            assert abs(1 + k * s).min() > 10 ** (-3 / 20)
        for centre in 1000 * 10 ** (np.arange(-20, 10) / 10) if kind == "feedforward" else ():
            pink = (abs(np.log10(HERTZ / centre)) < 0.05) / HERTZ
            assert abs(p - k * s) ** 2 @ pink < 10**0.301 * abs(p) ** 2 @ pink
        assert evaluate(system(design.block, PINK, ear), start=1).nmse_db == pytest.approx(expected, abs=0.3)
    assert (design.wiener_db < design.figures["reduction_db"]).all()


def test_noise_in_a_measured_path_does_not_lead_the_search_astray():
    """Its ripple is finer than the frequencies that the search starts on."""
    rough = np.pad(EARS[0].secondary, (0, 1500)) + np.pad(noise(2012, level=3e-4), (1, 0))
    plant = b.Plant(None, rough, FS)
    small, large = (design_feedback([plant], band=BAND, biquads=count) for count in (2, 4))
    assert large.mean_db <= small.mean_db + 0.01 < -5
    assert abs(1 + filter_gain(large) * gain(rough)).min() > 10 ** (-6.01 / 20)


def test_with_no_limit_in_the_way_it_finds_the_filter_that_cancels():
    sos = scipy.signal.butter(2, 500, fs=FS, output="sos")
    plant = b.Plant(scipy.signal.sosfilt(sos, np.pad(S, (0, 400))), S, FS)
    assert design_feedforward([plant], biquads=1).mean_db < -50


def test_limits_on_gain_and_effort_hold_and_a_weighting_or_a_recording_moves_the_work():
    free, options = designed("feedforward", "taps"), {"band": BAND, "taps": 48}
    most = free.figures["gain_db"].max() - 6
    assert 20 * np.log10(abs(filter_gain(design_feedforward(EARS, max_gain_db=most, **options))).max()) <= most + 1e-3
    gentle = design_feedforward(EARS, max_effort_db=-12, **options)
    assert 20 * np.log10(gentle.block.process(PINK, fs=FS).std() / PINK.std()) == pytest.approx(-12, abs=0.3)
    weighted = design_feedforward(EARS, a_weighted=True, **options)
    found = [np.mean([evaluate(system(d.block, PINK, ear)).a_weighted_db for ear in EARS]) for d in (weighted, free)]
    assert found[0] == pytest.approx(weighted.mean_db, abs=0.3)
    assert found[0] < found[1]
    hum = np.sin(2 * np.pi * 600 * np.arange(FS) / FS)
    assert design_feedback(EARS[:1], noise=hum, biquads=2).mean_db < -15


def test_leaving_a_fit_out_shows_what_an_odd_ear_would_get():
    odd = EARS[0].with_secondary_shift(3, 0).but(model=3 * EARS[0].secondary)
    design = design_feedback([*EARS[:2], odd], band=BAND, taps=32)
    alone = design_feedback(EARS[:2], band=BAND, taps=32)
    assert design.boost_db <= 6
    assert design.figures["stable"].all()
    assert not analyse_loop(system(alone.block, PINK, odd)).is_stable
    assert design.unseen["stable"].tolist() == [True, True, False]
    assert "UNSTABLE on 1" in str(design)
    assert design_feedback(EARS[:2], band=BAND, taps=32, also_safe_on=[odd]).figures["boost_db"][2] <= 6


def test_a_feedforward_design_allows_for_its_own_sound_at_the_reference():
    plant = EARS[0].but(feedback=[0, 0, 0, 0.5])
    design = design_feedforward([plant], band=BAND, taps=48)
    assert evaluate(system(design.block, PINK, plant), start=1).nmse_db == pytest.approx(design.mean_db, abs=0.5)
    assert design.mean_db < -5


@pytest.mark.parametrize(
    "form",
    [Cascade(2, np.linspace(0, np.pi, 9), np.array([0.1, 1]), 2), Transversal(9, np.arange(9.0) / 3, np.ones(9), 2)],
)
def test_a_forms_slope_is_its_derivative_and_its_coefficients_have_its_response(form, random):
    parameters, weights = random.normal(0, 0.5, 9), random.standard_normal(18).view(complex)
    response, slope = form.response(parameters)
    numeric = scipy.optimize.approx_fprime(parameters, lambda p: (form.response(p)[0] @ weights).real)
    assert_allclose(slope(weights), numeric, rtol=1e-4, atol=1e-7)
    if isinstance(form, Cascade):
        assert_allclose(scipy.signal.sosfreqz(form.coefficients(parameters), np.linspace(0, np.pi, 9))[1], response)


def test_a_design_is_saved_with_its_report(tmp_path):
    design = designed("feedback", "taps")
    design.save(tmp_path)
    assert_allclose(json.loads((tmp_path / "design.json").read_text())["taps"], design.taps)
    assert_allclose(b.load_path(tmp_path / "taps.txt", FS), design.taps)
    assert "has not seen" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("plants", "options", "reason"),
    [
        ([], {}, "at least one plant"),
        ([TOY, EARS[0]], {}, "one sample rate"),
        ([b.Plant([0, 1], [1], FS)], {}, "latency"),
        (EARS, {"taps": 8, "biquads": 2}, "not both"),
        (EARS, {"biquads": 0}, "biquads"),
        (EARS, {"band": (500, 9000)}, "half the rate"),
        (EARS, {"max_boost_db": 0}, "max_boost_db"),
    ],
)
def test_a_design_that_cannot_be_made_says_why(plants, options, reason):
    with pytest.raises(AntiphaseError, match=reason):
        design_feedback(plants, **options)


@pytest.mark.parametrize("scale", [0.3, 1, 2.5, 8])
def test_margins_and_stability_agree_with_python_control(scale):
    top, bottom, path = [0.4 * scale, -0.1 * scale], [1, -0.9], np.array([0, 0, 0.7, 0.2])
    loop = analyse_loop(feedforward(noise(100), b.Plant([1], path, FS), b.Feedback(b.IIR(top, bottom))))
    theirs = control.tf(top, bottom, 1 / FS) * control.tf(path, np.eye(4)[0], 1 / FS)
    gain_margin, phase_margin, _, gain_at, phase_at, _ = control.stability_margins(theirs, method="poly")
    assert_allclose(
        [loop.gain_margin_db, loop.phase_margin_degrees], [20 * np.log10(gain_margin), phase_margin], atol=1e-3
    )
    assert_allclose(2 * np.pi * np.array([loop.gain_margin_hz, loop.phase_margin_hz]), [gain_at, phase_at], rtol=1e-4)
    assert loop.peak_db == pytest.approx(
        -20 * np.log10(abs(1 + theirs(np.exp(2j * np.pi * HERTZ / FS))).min()), abs=0.01
    )
    assert loop.is_stable == (abs(control.feedback(theirs).poles()) < 1).all()


def test_the_response_between_any_two_signals_follows_from_the_graph():
    graph = feedforward(noise(100), TOY, b.Feedback(b.FIR([0.5, 0.1])))
    expected = scipy.signal.freqz(TOY.primary, np.convolve([0.5, 0.1], S) + np.eye(5)[0], [50.0, 900], fs=4000)[1]
    assert_allclose(frequency_response(graph, "x", "e").at([50, 900]), expected)
    wide = b.Plant(noise((3, 2, 5)), noise((3, 1, 5)), 4000)
    graph = feedforward(noise((100, 2)), wide, b.MatrixFIR(np.zeros((1, 2, 1))))
    assert_allclose(frequency_response(graph, "x", "d").impulse_response, wide.primary)


def test_what_adapts_or_bends_has_no_response():
    with pytest.raises(AntiphaseError, match="adapts"):
        analyse_loop(system("fxnlms", noise(100), TOY))
    with pytest.raises(AntiphaseError, match="not linear"):
        frequency_response(system(b.Gain(1), noise(4000), TOY.but(speaker_eta2=0.01)), "x", "e")
    with pytest.raises(AntiphaseError, match="no feedback loop"):
        analyse_loop(system(b.Gain(1), noise(100), TOY))


def test_a_run_tells_of_a_loops_peak_and_gives_calibrated_levels(tmp_path):
    x, controller = scipy.signal.lfilter([1], [1, -0.95], noise(20_000)), b.Feedback(b.Gain(0.875))
    result = run(x, tmp_path, controller, b.Plant([1], [0, 0, 1], 4000), calibration=94, announce=lambda line: None)
    assert "sensitivity peaks at +18.1 dB, at 1000 Hz" in str(result)
    assert "band at 1000 Hz" in result.warnings()[-1]
    assert result.levels(94)["before_db"] == pytest.approx(94 + 20 * np.log10(x[-6667:].std()), abs=0.3)
    assert f"{result.levels(94)['after_dba']:.1f} dB(A)" in (tmp_path / "report.html").read_text()


def test_weighting_and_bands_agree_with_their_standards():
    nominal = [20, 31.5, 63, 125, 250, 500, 1000, 2000, 4000, 8000, 16000, 20000]
    table = [-50.5, -39.4, -26.2, -16.1, -8.6, -3.2, 0, 1.2, 1.0, -1.1, -6.6, -9.3]  # IEC 61672-1
    centres = third_octaves(20, 20000)
    chosen = centres[[0, 2, 5, 8, 11, 14, 17, 20, 23, 26, 29, 30]]
    assert len(centres) == 31
    assert_allclose(chosen, nominal, rtol=0.01)
    assert_allclose(20 * np.log10(a_weighting(chosen)), table, atol=0.051)
    assert_allclose(band_weights(np.arange(24001.0), centres).sum(axis=1), 0.23077 * centres, rtol=1e-4)


def test_the_pooled_spectrum_does_not_hang_on_rounding():
    plant = b.Plant([0, 0, 0, 0, 0.9, -0.5, 0.3, 0.1, -0.05], [0, 0.8, 0.3, -0.1], 1000)
    spectra = [b.noise_spectrum(clip) for clip in b.generated_noises(1000, 12, 8.0)]
    found = [b.Designer(plant, 32).pooled([scale * one for one in spectra]).spectrum for scale in (1, 1 + 1e-15)]
    assert np.linalg.norm(found[0] - found[1]) < 1e-8 * np.linalg.norm(found[0])

"""Filters, frames, vectors and sources, against SciPy and closed forms."""

import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import fir, noise, rows_of_taps

from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime import GraphError, Simulation, check_block, simulate

X = noise(3000)


@settings(max_examples=30)
@given(st.sampled_from([1, 2, 31, 32, 33, 34, 511, 512, 513, 640, 641]) | st.integers(1, 20_000), st.booleans())
def test_fir_of_any_length_has_no_latency(length, staged):
    taps, x, g = noise(length, length), noise(25_000), Graph(100)
    g.y = b.FIR(taps)(b.NoiseSource(x))
    assert_allclose(simulate(g, staged=staged)["y"], scipy.signal.fftconvolve(x, taps)[: len(x)], atol=1e-12)


@pytest.mark.parametrize("length", [5, 700])
def test_variable_fir_switches_at_the_frame_edge(length):
    taps, g = noise((3, length)), Graph(100)
    g.x, g.taps = b.Input(), b.Input(length, hop=1000)
    g.y = b.VariableFIR()(g.x, g.taps)
    expected = np.concatenate([fir(row, X)[1000 * k :][:1000] for k, row in enumerate(taps)])
    assert_allclose(Simulation(g, record="y").feed(x=X, taps=taps)["y"], expected, atol=1e-12)


def test_iir_equals_scipy_and_must_be_stable():
    numerator, denominator = scipy.signal.butter(4, 0.2)
    assert_allclose(b.IIR(2 * numerator, 2 * denominator).process(X), scipy.signal.lfilter(numerator, denominator, X))
    with pytest.raises(GraphError, match="unstable.*1.1"):
        b.IIR([1], [1, -1.1])


def test_delay_and_tap_line():
    assert_array_equal(b.Delay(3).process(X), np.pad(X, (3, 0))[:-3])
    assert_array_equal(b.TapLine(5).process(X), rows_of_taps(X, 5))


def test_matrix_fir_on_a_non_square_system():
    response, x = noise((3, 2, 6)), noise((100, 2))
    expected = [sum(fir(response[i, j], x[:, j]) for j in range(2)) for i in range(3)]
    assert_allclose(b.MatrixFIR(response).process(x).T, expected, atol=1e-14)


def test_overlapping_frames_add_back_to_a_delay():
    g = Graph(100)
    g.y = b.FramePlayer()(0.5 * b.FrameBuffer(8, 4)(b.NoiseSource(X)))
    assert_allclose(simulate(g)["y"][8:], X[:-8])


def test_cross_fade_glides_and_sums_to_one():
    weights = b.CrossFade(3, 10).process(np.repeat([0, 2, 1], [5, 4, 20]))
    assert_allclose(weights.sum(axis=1), 1)
    assert np.abs(np.diff(weights, axis=0)).max() <= 0.1 + 1e-12
    assert_allclose(weights[-1], [0, 1, 0])


def test_vector_blocks():
    a, c = noise((9, 3), 1), noise((9, 3), 2)
    python = {"engine": "python"}
    assert_allclose(b.Dot().process(a, c, **python), (a * c).sum(axis=1))
    assert_allclose(b.Sum("-+-").process(a, c, a, **python), c - 2 * a)
    assert_array_equal(b.Stack().process(a, c[:, 0], **python), np.column_stack([a, c[:, 0]]))
    assert_array_equal(b.Pick([2, -3]).process(a, **python), a[:, [2, 0]])
    assert_allclose(b.PerChannel(b.Gain(2), 3).process(a, **python), 2 * a)


@pytest.mark.parametrize(
    "block",
    [
        b.FIR(noise(600)),
        b.IIR([1], [1, -0.5]),
        b.Delay(4),
        b.FrameBuffer(8, 3),
        b.Hold(7),
        b.Burst(0.01, 0.03),
        b.PinkNoise(),
        b.AirConditioner(),
    ],
    ids=lambda block: type(block).__name__,
)
def test_block_contract(block):
    check_block(block)


def test_tone_and_burst():
    assert_allclose(
        b.Tone(50, 2, 0.3).process(samples=99, fs=1000), 2 * np.sin(np.pi * np.arange(99) / 10 + 0.3), atol=1e-12
    )
    assert_array_equal(np.flatnonzero(b.Burst(0.2, 0.5).process(np.ones(10), fs=10)), [2, 3, 4])


def test_harmonics_miss_their_partials_and_drift():
    amplitudes = np.abs(np.fft.rfft(b.Harmonics(100, 5, (3,), level=0.5).process(samples=4000)))
    assert_array_equal(np.flatnonzero(amplitudes > 1e-6), [100, 200, 400, 500])
    assert_allclose(amplitudes[100] / amplitudes[400], 4)
    drifting = b.Harmonics(200, 1, drift=0.05, drift_rate=1).process(samples=4000)
    hertz = np.diff(np.unwrap(np.angle(scipy.signal.hilbert(drifting)))) * 4000 / 2 / np.pi
    assert_allclose(hertz[[1000, 3000]], [210, 190], rtol=1e-3)


@pytest.mark.parametrize(("source", "slope"), [(b.WhiteNoise(0.3), 0), (b.PinkNoise(0.3), -1)])
def test_noise_has_its_level_and_slope(source, slope):
    x = source.process(samples=200_000)
    frequencies, power = scipy.signal.welch(x, 4000)
    assert x.std() == pytest.approx(0.3, rel=0.02)
    assert np.polyfit(np.log(frequencies[5:-1]), np.log(power[5:-1]), 1)[0] == pytest.approx(slope, abs=0.03)


def test_air_conditioner_has_its_level():
    assert b.AirConditioner(0.2).process(samples=40_000).std() == pytest.approx(0.2, rel=0.1)


def test_a_recording_is_used_as_it_is_unless_asked():
    assert_array_equal(b.NoiseSource(X).process(samples=4000), np.resize(X, 4000))
    banded = scipy.signal.sosfilt(scipy.signal.butter(4, (50, 500), "bandpass", fs=4000, output="sos"), X)
    assert_allclose(b.NoiseSource(X, (50, 500), level=2).process(), 2 * banded / np.sqrt(np.mean(banded**2)))


@pytest.mark.parametrize("shape", [(9,), (1, 9), (9, 1)])
def test_a_channel_that_an_array_lacks_is_refused(shape):
    assert_array_equal(b.NoiseSource(np.ones(shape), channel=1).load(100), np.ones(9))
    with pytest.raises(GraphError, match="channels are 1 to 1"):
        b.NoiseSource(np.ones(shape), channel=2)

"""The duct paper's blocks, one at a time."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from support import P, S, db, fir, noise, rows_of_taps

from antiphase import blocks as b
from antiphase.graphs import Graph, feedforward
from antiphase.runtime import Array, Wiring, simulate
from antiphase.studies import evaluate, nmse_db

DUCT = b.named_plant("duct")
TIMES = np.arange(8000) / 4000


def tone(frequency, a=1.0, c=0.0):
    return a * np.cos(2 * np.pi * frequency * TIMES) + c * np.sin(2 * np.pi * frequency * TIMES)


def test_tracker_finds_frequencies_between_bins():
    assert_allclose(b.FrequencyTracker(2).process(tone(101.5, 0.4) + tone(733.3))[-1], [733.3, 101.5], atol=0.3)


def test_oscillator_keeps_its_phase_when_the_frequency_jumps():
    frequency = np.repeat([100.0, 317.0], 4000)
    phase = 2 * np.pi * np.cumsum([0, *frequency[:-1]]) / 4000
    assert_allclose(b.Oscillator().process(frequency).T, [np.cos(phase), np.sin(phase)], atol=1e-8)


def test_fourier_analyzer_finds_the_amplitudes_of_several_tones():
    waves = b.Oscillator().process(np.tile([101.5, 420.0], (8000, 1)))
    found = b.FourierAnalyzer().process(waves, tone(101.5, 0.3, -0.2) + tone(420, 0, 0.7))
    assert_allclose(found.amplitudes[-1], [0.3, -0.2, 0, 0.7], atol=1e-6)


def test_pre_fourier_analyzer_takes_every_bin_or_the_strongest_tone():
    x = tone(250, 0.3, 0.4)
    amplitudes, frequencies = b.PreFourierAnalyzer().process(x)
    assert_allclose([frequencies[-1, 16], amplitudes[-1, 16]], [250, 0.3 - 0.4j], atol=1e-9)
    amplitudes, frequencies = b.PreFourierAnalyzer(tones=1).process(x)
    assert_allclose([frequencies[-1, 0], np.linalg.norm(amplitudes[-1])], [250, 0.5], rtol=0.01)


def test_self_loading_filter_gives_the_strongest_tone():
    loading = b.SelfLoadingFilter().process(tone(101.5) + tone(900, 0.3))
    assert db((loading - tone(101.5))[4000:], tone(101.5)[4000:]) < -30


def test_unprotected_update_is_modified_nlms():
    x, w, y = noise(300), np.zeros(8), []
    d, xf = fir(P, x), fir(S, x)
    for row, u, target in zip(rows_of_taps(x, 8), rows_of_taps(xf, 8), d, strict=True):
        y.append(w @ row)
        w = w + 0.3 * (target - w @ u) * u / (u @ u + 1e-200)
    assert_allclose(b.RobustLMS(8, protected=False).process(x, xf, d, d, 0 * d).y, y, atol=1e-9)


def test_the_gate_protects_the_weights_from_a_burst():
    x = noise(16_000)
    d, burst = fir(P, x), b.Burst(2.5, 3.5).process(noise(16_000, 1, 0.5))
    d = d + noise(16_000, 2, 1e-3)
    left = {}
    for protected in (False, True):
        y = b.RobustLMS(12, protected=protected).process(x, x, d + burst, d + burst, 0 * d).y
        left[protected] = db((d - y)[11_000:14_000], d[11_000:14_000])
    assert left[True] < left[False] - 15


def test_disturbance_estimator_and_fine_tune_filter():
    x, g = noise(12_000), Graph(4000)
    g.x, g.model = b.NoiseSource(x), b.Hold(64)(b.NoiseSource([S, S]))
    g.d = b.PrimaryPath(P)(g.x)
    g.d_hat = b.DisturbanceEstimator()(g.e, g.y, g.model)
    fixed = b.FIR(0.5 * b.wiener_filter(x, fir(P, x), S, 16))(g.x)
    g.y = b.FineTuneFilter(16, 0.1)(g.x, fixed, b.FIR(S)(g.x), g.d_hat, g.model, 0).y
    g.e = g.d - b.SecondaryPath(S)(g.y)
    run = simulate(g, samples=12_000)
    assert_allclose(run["d_hat"], run["d"], atol=1e-12)
    assert nmse_db(run["e"], run["d"]) < -50


@pytest.mark.parametrize("level", [1e-3, 30])
def test_combiner_moves_to_the_better_branch_and_back(level):
    g, first = Graph(4000), np.repeat([1.0, 0.0], 20_000)
    g.d = b.WhiteNoise(level)
    g.a, g.c = b.NoiseSource(0.5 + 0.45 * first) * g.d, b.NoiseSource(0.95 - 0.45 * first) * g.d
    g.y = b.ConvexCombiner()(g.a, g.c, g.a, g.c, g.d - g.y, 1)
    g.mix = g.y.probe("mix")
    assert_allclose(simulate(g)["mix"][[19_000, 39_000]], [1, 0], atol=0.01)


def test_online_model_follows_a_changed_path():
    changed, g = np.pad([0, 0.1, -0.6, 0.4], (0, 124)), Graph(4000)
    g.x = b.WhiteNoise(0.1)
    g.model, g.probe, g.restart = b.OnlinePathModel(np.pad(S, (0, 124)))(g.x, g.e, g.e)
    g.e = b.PrimaryPath(S)(g.x) - b.SecondaryPath(S, changed, 3.0)(-g.probe)
    run = simulate(g, seconds=10)
    assert not run["restart"][:12_000].any()
    assert run["restart"].any()
    assert db(run["model"][-1] - changed, changed) < -25


class Tracked(Wiring):
    weights: Array
    path: Array
    rate: float = 0.2

    def wire(self, g, x, e):
        g.filter = b.PhaseTrackingFilter(self.path, rate=self.rate)(
            x, b.Hold(256)(b.NoiseSource([self.weights] * 2)), e
        )
        return g.filter


def tracked_graph(plant, source, **options):
    x = b.NoiseSource(source.process(samples=40_000), band=(50, 1500)).load(4000)
    white = b.NoiseSource(noise(40_000), band=(50, 1500)).load(4000)
    weights = b.Designer(plant, 256).design(b.noise_spectrum(white) + 1e-6)
    return x, Tracked(weights, plant.model, **options)


@pytest.mark.parametrize("source", [b.AirConditioner(), b.PinkNoise(0.1)], ids=["harmonic", "pink"])
def test_phase_tracking_finds_a_delay_and_a_gain(source):
    x, controller = tracked_graph(DUCT, source)
    graph = feedforward(x, DUCT.with_secondary_shift(0.7, 2.3), controller)
    run = simulate(graph, seconds=10, record=["y.filter.delay", "y.filter.gain", "d", "e"])
    assert_allclose(run["y.filter.delay"][20_000:], 2.3, atol=0.1)
    assert_allclose(run["y.filter.gain"][20_000:], 0.7, rtol=0.03)
    assert nmse_db(run["e"], run["d"]) < -25


@pytest.mark.parametrize("plant", ["duct", "short-duct"])
@pytest.mark.parametrize(
    "source", [b.AirConditioner(), b.PinkNoise(0.1), b.Tone(303)], ids=["harmonic", "pink", "tone"]
)
def test_phase_tracking_costs_under_1_db(plant, source):
    plant = b.named_plant(plant)
    x, controller = tracked_graph(plant, source)
    on, off = (
        evaluate(feedforward(x, plant, c), seconds=10, wiener=False).nmse_db
        for c in (controller, controller.but(rate=0))
    )
    assert on < off + 1


def test_phase_tracking_stays_out_of_a_plant_that_has_not_changed():
    # An exact fit to band-limited noise has huge weights outside the band, which any shift lets through.
    plant = b.named_plant("short-duct")
    x, controller = tracked_graph(plant, b.AirConditioner())
    white = b.NoiseSource(noise(40_000), band=(50, 1500)).load(4000)
    exact = controller.but(weights=b.wiener_filter(white, plant.disturbance(white), plant.model, 256))
    run = simulate(feedforward(x, plant, exact), seconds=10, record=["y.filter.delay", "d", "e"])
    assert not run["y.filter.delay"].any()
    assert nmse_db(run["e"], run["d"]) < -20


def test_log_spectrum_is_its_formula():
    frames, window = noise((2, 256), level=1), scipy.signal.get_window("hann", 256)
    expected = (np.log(np.abs(np.fft.rfft(frames * window, 512)[:, :256]) ** 2 / 96 + 1e-4) + 3) / 3
    assert_allclose(b.LogSpectrum().process(frames), expected)

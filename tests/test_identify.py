"""From what was played and recorded to a path, or to the reason why there is none."""

import numpy as np
import pytest
import scipy
import soundfile
import soxr
from numpy.testing import assert_allclose
from support import db, fir, noise

from antiphase import blocks as b
from antiphase.blocks.design.path_fitting import fit_paths
from antiphase.runtime import AntiphaseError
from antiphase.studies import diagnose, identify

FS = 48_000
SWEEP = 0.5 * scipy.signal.chirp(np.arange(FS) / FS, 20, 1, 20_000, "log", phi=-90)
NOISE = noise(FS, 5)
PATH = fir(scipy.signal.firwin(31, 0.88), noise(400, 1) * np.exp(-np.arange(400) / 60) + np.eye(400)[0])


def recording(played, latency, path=PATH, snr_db=40, ppm=0, seed=9):
    heard = scipy.signal.fftconvolve(played, np.pad(path, (latency, 0)))
    heard = soxr.resample(heard, FS, FS * (1 + 1e-6 * ppm), "VHQ") if ppm else heard
    return heard + noise(len(heard), seed, heard.std() * 10 ** (-snr_db / 20))


def judged(found, latency, path=PATH):
    """The error from 20 Hz to 20 kHz, and the highest gain outside against the highest inside, in dB."""
    true, found = (np.fft.rfft(taps, FS) for taps in (np.pad(path, (latency, 0)), found))
    outside = np.delete(abs(found), np.s_[20:20_000])
    return db(abs(found - true)[20:20_000], abs(true)[20:20_000]), db(outside.max(), abs(true).max())


def test_the_fit_is_least_squares_where_all_frequencies_are_played():
    x = noise(4000)
    d = fir([0, 1, 0.5], x) + noise(4000, 1, 0.001)
    expected = np.linalg.lstsq(scipy.linalg.toeplitz(x, np.zeros(8)), d)[0]
    assert_allclose(fit_paths(x[:, None], d[:, None], 8).paths[0, 0], expected, atol=1e-6)


def test_a_sweep_gives_the_path_its_latency_and_its_band_with_no_peak_outside():
    found = identify(SWEEP, recording(SWEEP, 2400), fs=FS)
    error, peak = judged(found.path, 2400)
    assert (error < -30, peak < 0) == (True, True)
    assert found.latency == pytest.approx(2415, abs=2)
    assert found.band[0] < 100
    assert 18_000 < found.band[1] < 21_600
    assert found.prediction_db == pytest.approx(-40, abs=2)
    assert np.interp(1000, found.frequencies, found.coherence[0]) > 0.99
    assert np.interp(23_000, found.frequencies, found.coherence[0]) < 0.5
    assert "cannot show clock drift" in str(found)


@pytest.mark.parametrize("played", [NOISE, np.tile(SWEEP, 2)], ids=["noise", "two sweeps"])
@pytest.mark.parametrize("ppm", [0, 50, -200])
def test_clock_drift_is_measured_and_taken_out(played, ppm):
    found = identify(played, recording(played, 4800, ppm=ppm), fs=FS)
    assert found.drift_ppm == pytest.approx(ppm, abs=0.1)
    assert judged(found.path, 4800)[0] < -30


def test_an_offset_and_a_rumble_at_the_microphone_do_no_harm():
    heard = recording(NOISE, 100)
    rumble = scipy.signal.sosfilt(scipy.signal.butter(4, 30, fs=FS, output="sos"), noise(len(heard), 3))
    assert judged(identify(NOISE, heard + 1 + rumble / rumble.std(), fs=FS).path, 100)[0] < -20


def test_identify_path_is_regularised_and_names_what_it_cannot_know():
    with pytest.warns(UserWarning, match="clock drift"):
        found = b.identify_path(SWEEP, recording(SWEEP, 40), 1024)
    error, peak = judged(found, 40)
    assert (error < -30, peak < 0) == (True, True)
    assert judged(b.identify_path(NOISE, recording(NOISE, 40, ppm=50)[:FS], 1024), 40)[0] < -30
    with pytest.raises(AntiphaseError, match=r"latency of about 48\d\d samples"):
        b.identify_path(SWEEP, recording(SWEEP, 4800)[:FS], 1024)
    with pytest.raises(AntiphaseError, match="unrelated"):
        b.identify_path(NOISE, noise(FS, 6), 256)


@pytest.mark.parametrize(
    ("played", "recorded", "reason"),
    [
        (SWEEP, NOISE, "unrelated"),
        (recording(NOISE, 500), NOISE, "swapped"),
        (np.column_stack([NOISE, NOISE]), NOISE, "the same signal"),
        (NOISE, np.column_stack([NOISE, 0 * NOISE]), "channel 2 of what was recorded is silent"),
        (NOISE[:50], NOISE[:50], "at least"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_measurement_that_gives_no_path_says_why(played, recorded, reason):
    with pytest.raises(AntiphaseError, match=reason):
        identify(played, recorded, fs=FS)


def test_several_channels_go_from_files_to_a_plant(tmp_path):
    paths, played = noise((3, 2, 20), 2, 0.5), noise((8000, 2), 3)
    recorded = np.column_stack([fir(row[0], played[:, 0]) + fir(row[1], played[:, 1]) for row in paths])
    for name, sound in {"played": played, "recorded": np.pad(recorded, [(30, 0), (0, 0)])}.items():
        soundfile.write(tmp_path / f"{name}.wav", sound, 8000, "DOUBLE")
    identify(tmp_path / "played.wav", tmp_path / "recorded.wav", tmp_path)
    plant = b.Plant.from_files(None, f"{tmp_path}/path{{speaker}}.wav:{{mic}}")
    assert_allclose(plant.secondary[..., 30:50], paths, atol=1e-5)


@pytest.mark.parametrize("references", [1, 2])
def test_a_pairs_diagnosis_shows_the_limit_that_multiple_coherence_sets(references):
    x = noise((40_000, 2))
    x[:, 1] += x[:, 0]
    unheard = scipy.signal.sosfilt(scipy.signal.butter(8, 0.5, "highpass", output="sos"), noise(40_000, 1, 0.03))
    parts = fir(np.eye(61)[60], x[:, 0]), fir([0] * 40 + [0.5], x[:, 1] - x[:, 0])
    d = sum(parts) + unheard
    found = diagnose(b.Plant(None, [0, 0, 1], 4000), b.Pair(x[:, :references], d), 128)
    expected = db(unheard + parts[1] * (references == 1), d)
    assert found.coherence.limit_db == pytest.approx(expected, abs=0.3)
    assert found.wiener_db[128] == pytest.approx(expected, abs=0.3)
    assert found.lead == (58 if references == 1 else 38)
    low, high = (np.mean(half) for half in np.array_split(found.coherence.coherence, 2))
    assert (low, high) == pytest.approx((0.8, 0.746) if references == 1 else (1, 0.933), abs=0.02)


def test_a_path_that_is_a_sample_late_has_no_first_tap_so_that_a_loop_can_close_round_it():
    x = noise(8000)
    measured = identify(x, fir([0, 0.8, 0.3], x) + noise(8000, 1, 1e-3), fs=4000).path
    assert measured[0] == b.Plant(None, [0.5, 0.5], 4000).with_latency(2.5).secondary[0] == 0

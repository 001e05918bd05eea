"""From what was played and recorded to a path, or to the reason why there is none."""

import numpy as np
import pytest
import scipy
import soundfile
import soxr
from numpy.testing import assert_allclose
from support import db, fir, noise, some_in_ci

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


def measurement(seed):
    """A path, what was played, a recording with one thing wrong besides its noise, and what that is."""
    random, fs = np.random.default_rng(seed), 8000
    taps, length = random.choice([30, 150, 500]), random.choice([12_000, 24_000])
    band = scipy.signal.butter(2, [random.uniform(30, 200), random.uniform(1500, 3500)], "band", fs=fs)
    path = scipy.signal.lfilter(*band, np.pad(random.normal(size=taps) * np.exp(-6 * np.arange(taps) / taps), (0, 200)))
    path, kind = (
        np.pad(path / np.linalg.norm(path), (random.integers(3, 400), 0)),
        random.choice(["noise", "pink", "sweep", "sweeps"]),
    )
    sweep = 0.3 * scipy.signal.chirp(np.arange(length // 2), 30 / fs, length // 2, 0.47, "log", phi=-90)
    played = {
        "noise": noise(length, seed),
        "pink": scipy.signal.lfilter([0.5], [1, -0.8], noise(length, seed)),
        "sweep": sweep,
        "sweeps": np.tile(sweep, 2),
    }[kind]
    fault = random.choice(["nothing", "drift", "distortion", "clipping", "lost samples", "rate"])
    fault = "nothing" if (kind, fault) == ("sweep", "drift") else fault
    drive = (
        np.tanh(played * (bend := 10 ** random.uniform(-1.3, 0) / abs(played).max())) / bend
        if fault == "distortion"
        else played
    )
    heard = scipy.signal.fftconvolve(drive, path)
    ratio = {"drift": 1 + random.uniform(-3e-4, 3e-4), "rate": random.choice([48 / 44.1, 44.1 / 48, 2])}.get(fault)
    heard = soxr.resample(heard, fs, fs * ratio, "VHQ") if ratio else heard
    heard += noise(len(heard), seed + 1, heard.std() * 10 ** random.uniform(-3, -1.3))
    if fault == "clipping":
        heard = np.clip(heard, *np.quantile(abs(heard), 1 - 10 ** random.uniform(-2.7, -0.5)) * np.array([-1, 1]))
    if fault == "lost samples":
        at = int(random.uniform(0.15, 0.9) * len(played))
        heard = np.delete(heard, np.s_[at : at + random.choice([1, 16, 64, 256][kind == "sweep" :])])
    return path, played, heard, f"{fault}, {kind}"


def verdict(seed):
    """The true error in the trusted band, in dB, or the refusal; what it says; and what was wrong."""
    path, played, heard, fault = measurement(seed)
    try:
        found = identify(played, heard, fs=8000)
    except AntiphaseError as error:
        return None, str(error), fault
    band = slice(*(int(2 * edge) + 1 for edge in found.band or (0, 0)))
    true, fitted = (np.fft.rfft(taps, 16_000)[band] for taps in (path, found.path))
    return db(abs(fitted - true), abs(true)) if found.band else -np.inf, str(found), fault


@pytest.mark.parametrize("seed", some_in_ci(range(1000, 1024), 2))
def test_what_is_trusted_is_true_and_a_bad_recording_is_named(seed):
    error, said, fault = verdict(seed)
    assert error is None or error < -20
    if named := {"clipping": "clip", "lost samples": "lost", "rate": "rate is wrong"}.get(fault.partition(",")[0]):
        assert named in said
    else:
        assert error is not None


def test_a_cards_latency_comes_off_and_too_few_taps_are_not_trusted():
    heard = recording(NOISE, 300)
    found = identify(NOISE, heard, fs=FS, card_latency=256)
    assert judged(found.path, 44)[0] < -30
    assert found.latency == pytest.approx(59, abs=2)
    with pytest.raises(AntiphaseError, match="card's latency"):
        identify(NOISE, heard, fs=FS, card_latency=400)
    assert np.ptp(identify(NOISE, heard, fs=FS, taps=64).band or 0) < 4000


@pytest.mark.parametrize("taps", [8, 256])
def test_more_references_never_make_the_limit_worse_whatever_the_taps(taps):
    x = noise((16_000, 8))
    d = fir(np.append(np.zeros(70), PATH[15:115]), x[:, 0])
    plant = b.Plant(None, [0, 0, 1], 4000)
    exact = diagnose(plant, b.Pair(x, d), taps)
    assert (exact.lead, "no limit" in str(exact.coherence)) == (68, True)
    d += 0.5 * fir(np.eye(900)[-1], x[:, 1]) + noise(16_000, 1, 0.01)
    limits = [diagnose(plant, b.Pair(x[:, :count], d), taps).coherence.limit_db for count in (1, 2, 8)]
    assert limits[1:] == pytest.approx([db(0.01, d.std())] * 2, abs=0.4)
    assert limits[0] > limits[1] + 10

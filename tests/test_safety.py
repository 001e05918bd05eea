"""No system makes the noise louder. benchmarks/quality.py runs the same on every recording, for longer."""

import functools

import numpy as np
import pytest
import scipy
from support import BRIEFLY, db, fir, noise

from antiphase import blocks as b
from antiphase.graphs import SYSTEMS, system, train
from antiphase.graphs.systems.recipe import prepare
from antiphase.studies import evaluate

DUCT, SHORT = b.named_plant("duct"), b.named_plant("short-duct")
HARDY = ["self-tuning", "hybrid", "asl-fxlms", "fxnlms"]


def rumble(seconds, fs=4000):
    """Like a car's: nearly all of it is below the duct's loudspeaker."""
    x = scipy.signal.sosfilt(scipy.signal.butter(2, [8, 25], "bandpass", fs=fs, output="sos"), noise(seconds * fs))
    return 0.1 * x / x.std() + noise(seconds * fs, 1, 1e-3)


def shots(seconds, fs=4000):
    time = np.arange(seconds * fs) / fs
    envelope = np.exp(-40 * (time % 0.13)) * (time % 1.7 < 0.6) + 0.003
    return envelope * scipy.signal.lfilter([1], [1, -0.9], noise(len(time)))


SOUNDS = {
    "rumble": rumble(5),
    "shots": shots(5),
    "white": noise(20_000),
    "fan": b.AirConditioner().process(samples=20_000),
}


@functools.cache
def ready(name, plant):
    kind = SYSTEMS[name].training
    trained = kind and train(name, b.generated_noises(4000, 12, 2.0), plant, **BRIEFLY.get(kind, {}))
    return prepare(name, plant, trained=trained)


@pytest.mark.parametrize("name", SYSTEMS)
def test_no_second_is_louder_on_unfiltered_sound(name):
    for title, x in SOUNDS.items():
        assert evaluate(ready(name, SHORT)(x), wiener=False).worst_second_db < 0.5, title


@pytest.mark.parametrize("name", HARDY)
@pytest.mark.parametrize("hardship", ["offset", "realistic"])
def test_the_hardy_systems_bear_an_offset_and_a_realistic_plant(name, hardship):
    recipe = ready(name, DUCT if hardship == "offset" else REALISTIC)
    for title, x in SOUNDS.items():
        result = evaluate(recipe(x + 10 * x.std() * (hardship == "offset")), wiener=False)
        assert result.worst_second_db < (1 if name == "asl-fxlms" else 0.5), title
        assert name != "self-tuning" or result.peak_db < 3, title
        assert title != "white" or result.nmse_db < -10


REALISTIC = DUCT.realistic()


@pytest.mark.parametrize("name", HARDY)
def test_minutes_of_rumble_bring_no_burst(name):
    result = evaluate(ready(name, DUCT)(rumble(300)), wiener=False)
    assert result.worst_second_db < (1 if name == "asl-fxlms" else 0.5)
    assert name != "self-tuning" or result.peak_db < 3


@pytest.mark.parametrize("name", ["fxlms", "fxnlms", "fxgmn", "flann", "asl-fxlms"])
def test_the_automatic_step_holds_for_a_long_delay(name):
    plant, x = b.Plant(np.eye(201)[200], np.eye(161)[160], 16000), b.PinkNoise(0.1).process(fs=16000, samples=96_000)
    result = evaluate(system(name, x, plant), wiener=False)
    assert result.worst_second_db < 0
    assert result.nmse_db < -10


@pytest.mark.parametrize("name", ["fxlms", "fxnlms"])
def test_shots_through_a_late_loudspeaker_do_not_run_away(name):
    assert evaluate(system(name, shots(20), DUCT.with_latency(40)), wiener=False).nmse_db < 0.5


@pytest.mark.parametrize("name", ["hybrid", "asl-fxlms"])
def test_the_papers_systems_come_through_a_flipped_path_with_a_noisy_microphone(name):
    plant = DUCT.but(sensor_noise=0.03).changing(3, DUCT.with_secondary_shift(-1))
    x = b.NoiseSource(b.PinkNoise(0.1).process(samples=80_000), band=(50, 1500), level=0.1)
    result = evaluate(system(ready(name, DUCT).controller, x, plant), wiener=False)
    assert result.worst_second_db < 4
    assert result.nmse_db < -8


def test_rls_takes_no_more_taps_than_it_can_run():
    assert prepare("fxrls", b.Plant(noise(4096), noise(64), 48_000)).taps == 256


def test_a_dc_blocker_takes_the_offset_from_the_first_sample_and_spares_a_low_tone():
    tone = np.sin(2 * np.pi * 50 * np.arange(20_000) / 4000)
    assert np.abs(b.DCBlocker().process(np.full(100, 3.0))).max() < 1e-12
    assert db(b.DCBlocker().process(tone + 10)[16_000:] - tone[16_000:], tone[16_000:]) < -70


def test_the_watchdog_tells_a_changed_path_from_a_burst():
    probe, x, path = noise(25_600), noise(25_600, 1), np.pad([0, 0.8, 0.3], (0, 13))
    late = np.arange(25_600) > 12_800
    for e, is_changed in ((fir(path, probe) * (1 - 2 * late), True), (fir(path, probe) + 5 * late * x, False)):
        urgency = b.PathWatchdog().process(
            probe.reshape(-1, 256), e.reshape(-1, 256), np.tile(path, (25_600, 1)), hop=256
        )
        assert (urgency[:12_800].any(), urgency.any()) == (False, is_changed)


def test_only_a_change_that_stands_out_from_the_jitter_is_passed_on():
    initial = np.eye(32)[3]
    jitter = scipy.signal.lfilter([1], [1, -0.9], noise((200, 32), level=0.02), axis=0)
    drift = np.linspace(0, 1, 200)[:, None] * np.eye(32)[9]
    still, moved = (
        b.SignificantChange(initial, 1e4).process(initial + jitter + d, np.zeros(200_000), hop=1000)[-1]
        for d in (0, drift)
    )
    assert db(still - initial, jitter[-1]) < -20
    assert moved[9] > 0.6


def test_probe_noise_is_white_uniform_and_its_own_for_each_channel():
    found = b.PseudoNoise(0.5, 2).process(samples=40_000)
    assert found.std(axis=0) == pytest.approx([0.5, 0.5], rel=0.01)
    assert scipy.stats.kstest(found.ravel(), scipy.stats.uniform(-(0.75**0.5), 3**0.5).cdf).pvalue > 0.01
    assert np.abs(np.corrcoef([*found[1:].T, *found[:-1].T]) - np.eye(4)).max() < 0.02

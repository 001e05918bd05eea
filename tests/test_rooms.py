"""Both room models."""

from dataclasses import replace

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal
from support import db, noise

from antiphase import blocks as b
from antiphase.blocks.plants import ray_tracing
from antiphase.runtime import GraphError

BOX = b.ROOMS["box"]
LATENCY = 40  # samples by which pyroomacoustics delays every path
PILLAR = b.Obstacle.box((1.0, 1.2), (0.3, 0.7))


def test_wave_solver_finds_the_box_modes():
    corners = replace(BOX, source=(0.03, 0.03, 0.03), mic=(2.17, 1.07, 1.17))
    response = np.abs(np.fft.rfft(corners.wave(fs=2000).primary, 20_000))
    peaks = scipy.signal.find_peaks(response, height=0.05 * response.max(), prominence=0.03 * response.max())[0] / 10
    for mode in [(1, 0, 0), (0, 0, 1), (2, 0, 0), (1, 0, 1), (1, 1, 0), (0, 1, 1), (1, 1, 1), (3, 0, 0)]:
        theory = 343 / 2 * np.linalg.norm(np.divide(mode, (2.2, 1.1, 1.2)))
        assert np.abs(peaks / theory - 1).min() < 0.01, mode


def test_the_map_agrees_with_the_plant_at_the_microphone():
    plant, x = b.DAMPED_ROOM.wave(fs=2000, spacing=0.1, seconds=0.5), noise(4000)
    y = scipy.signal.lfilter(b.wiener_filter(x, plant.disturbance(x), plant.secondary, 64), 1, x)
    before, after = plant.wave_model.level_maps(x, y, 2000)
    d, model = plant.disturbance(x)[-2000:], plant.wave_model
    place = np.unravel_index(model.cell(model.room.mic), model.air().shape)[:2]
    assert before[place] == pytest.approx(0, abs=1e-6)
    assert after[place] == pytest.approx(db(d - scipy.signal.lfilter(plant.secondary, 1, y)[-2000:], d), abs=0.01)
    assert np.nanmean(after) > after[place] + 5


def test_ray_traced_paths_share_one_latency_and_nothing_comes_early():
    room = b.DAMPED_ROOM
    plant = room.ray_traced()
    for path, origin in ((plant.primary, room.source), (plant.secondary, room.speaker)):
        arrival = LATENCY + np.linalg.norm(np.subtract(origin, room.mic)) / 343 * 8000
        assert np.argmax(np.abs(path) > 0.3 * np.abs(path).max()) == pytest.approx(arrival, abs=1.5)
    assert np.abs(plant.primary[:30]).max() < 1e-3 * np.abs(plant.primary).max()


def test_ray_tracing_is_seeded_and_cached(tmp_path, monkeypatch):
    def traced(cache, seed):
        monkeypatch.setenv("ANTIPHASE_CACHE", str(tmp_path / cache))
        return b.DAMPED_ROOM.ray_traced(seed=seed).primary

    first = traced("a", 1)
    assert_array_equal(traced("b", 1), first)
    assert not np.array_equal(traced("b", 2), first)
    monkeypatch.setattr(ray_tracing, "_trace", None)
    assert_array_equal(traced("a", 1), first)


@pytest.mark.parametrize(
    ("room", "volume"),
    [
        (BOX, 2.904),
        (b.ROOMS["box-obstacle"], 2.736),
        (b.ROOMS["trapezoid"], 2.244),
        (b.ROOMS["trapezoid-obstacle"], 2.106),
        (replace(BOX, obstacles=[PILLAR]), 2.904 - 0.096),
        (replace(BOX, obstacles=[PILLAR._replace(height=0.5)]), 2.904 - 0.04),
    ],
)
def test_walls_and_obstacles_enclose_the_right_volume(room, volume):
    assert_allclose(ray_tracing.pra.Room(ray_tracing._walls(room, 8000)).get_volume(), volume, atol=0.002)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"mic": (3, 0.5, 0.5)}, "mic .* is outside the room"),
        ({"source": (1.1, 0.5, 0.5), "obstacles": [PILLAR]}, "source .* is inside an obstacle"),
        ({"obstacles": [b.Obstacle.box((1.0, 1.2), (0, 1.1))]}, "no sound from the source reaches the mic"),
        ({"height": 1e4}, "0.1 to 100 m"),
    ],
)
def test_an_impossible_room_says_why(change, reason):
    with pytest.raises(GraphError, match=reason):
        replace(BOX, **change)


def test_a_room_too_large_to_solve_is_refused_before_any_work():
    with pytest.raises(GraphError, match="Widen the spacing"):
        replace(BOX, corners=((0, 0), (90, 0), (90, 90), (0, 90)), height=20).wave()
    with pytest.raises(GraphError, match="one sample long"):
        BOX.wave(seconds=1e-5)

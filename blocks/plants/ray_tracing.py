"""A room's paths from pyroomacoustics."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyroomacoustics as pra
import scipy
import shapely

from ...runtime import Array, fingerprint, require
from ...runtime.storage.cache import Cache
from ...runtime.storage.fingerprint import own_code
from ...runtime.storage.folders import Stored
from ..design.responses import effective_length
from .plant import Plant
from .room import BAND_CENTRES, SOUND_SPEED, Room

RAYS = 2000
RECEIVER_RADIUS = 0.1
LONGEST_SECONDS = 2.0
MOST_WALLS = 200


def ray_traced_plant(room: Room, fs: float, seed: int, name: str) -> Plant:
    """All paths keep the library's latency of 40 samples, so the lead of one over the other is the geometry's."""
    require(500 <= fs <= 192000, "ray tracing needs a sample rate from 500 Hz to 192 kHz.")
    key = fingerprint(own_code(), pra, room, fs, seed)
    paths = Cache.named("rooms").fetch(key, lambda: Stored({}, {"paths": _trace(room, fs, seed)})).arrays
    return room.plant_of(paths["paths"], fs, name)


def _trace(room: Room, fs: float, seed: int) -> Array:
    pra.random.seed(seed)
    engine = pra.Room(_walls(room, fs), fs=round(fs), max_order=3)
    engine.set_sound_speed(SOUND_SPEED)
    engine.set_air_absorption([room.air_absorption] * len(BAND_CENTRES), list(BAND_CENTRES))
    rays = int(np.clip(RAYS * (engine.get_volume() / 3) ** (2 / 3), RAYS, 100 * RAYS))
    engine.set_ray_tracing(n_rays=rays, receiver_radius=RECEIVER_RADIUS, time_thres=LONGEST_SECONDS)
    for _, point in room.senders:
        engine.add_source(point)
    for _, point in room.listeners:
        engine.add_microphone(point)
    settings = {"rir_hpf_enable": False, "num_threads": 1}  # its high-pass runs backwards in time as well
    before = {key: pra.constants.get(key) for key in settings}
    try:
        for key, value in settings.items():
            pra.constants.set(key, value)
        engine.compute_rir()
    except ValueError as error:
        require(False, f"no sound reaches the mic: it is occluded ({error}).")
    finally:
        for key, value in before.items():
            pra.constants.set(key, value)
    high_pass = scipy.signal.butter(2, 10, "highpass", fs=fs, output="sos")
    paths = []
    for (listener, _), responses in zip(room.listeners, engine.rir, strict=True):
        for (name, _), response in zip(room.senders, responses, strict=True):
            require(response.any(), f"no sound from the {name} reaches the {listener}: it is occluded.")
            path = scipy.signal.sosfilt(high_pass, response.astype(float))
            paths.append(path[: effective_length(path, 1e-6)])
    longest = max(map(len, paths))
    return np.reshape([np.pad(path, (0, longest - len(path))) for path in paths], (len(room.listeners), -1, longest))


def _walls(room: Room, fs: float) -> list[Any]:
    """Normals point out of the air: out of the room, and into each obstacle."""
    floor = room.open_floor()
    faces = _prism(shapely.Polygon(floor.exterior), room.height)
    solids = [(shapely.Polygon(hole), room.height) for hole in floor.interiors]
    for obstacle in room.obstacles:
        if room.top_of(obstacle) < room.height:
            parts = shapely.get_parts(shapely.Polygon(obstacle.corners).intersection(floor))
            solids += [(part, room.top_of(obstacle)) for part in parts if part.area]
    for footprint, height in solids:
        faces += [face[::-1] for face in _prism(footprint, height)]
    require(len(faces) <= MOST_WALLS, f"this room has {len(faces)} faces, and ray tracing takes at most {MOST_WALLS}.")
    material = pra.Material(
        *(
            {"coeffs": list(np.broadcast_to(v, len(BAND_CENTRES))), "center_freqs": list(BAND_CENTRES)}
            for v in room.material
        )
    )
    material.resample(pra.acoustics.OctaveBandsFactory(fs=round(fs)))
    return [pra.wall_factory(face.T, material.absorption_coeffs, material.scattering_coeffs) for face in faces]


def _prism(footprint: Any, height: float) -> list[Array]:
    ring = np.array(shapely.geometry.polygon.orient(footprint).exterior.coords)
    low, high = (np.column_stack([ring, np.full(len(ring), z)]) for z in (0.0, height))
    sides = [np.array([low[k], low[k + 1], high[k + 1], high[k]]) for k in range(len(ring) - 1)]
    return [*sides, low[:0:-1], high[:-1]]

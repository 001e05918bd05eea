"""A finite-difference solver of the wave equation, for a room's low frequencies."""

from __future__ import annotations

from dataclasses import dataclass

import numba
import numpy as np
import scipy

from ...runtime import Array, fingerprint, require
from ...runtime.progress import progress_bar
from ...runtime.storage.cache import Cache
from ...runtime.storage.fingerprint import own_code
from ...runtime.storage.folders import Stored
from .plant import Plant
from .room import SOUND_SPEED, Point, Room

LOWEST_HZ = 40.0
CELLS_PER_WAVE = 8.575  # at the top of the band: 800 Hz on a 5 cm grid
MOST_CELL_STEPS = 5e11
MOST_CELLS = 2e7
MOST_MAP_VALUES = 5e8
FRAMES_PER_CALL = 256
FADED = 0.1  # the share of a path, at its end, that fades out


@dataclass(frozen=True)
class WaveModel:
    """The room on a cubic grid of ``spacing`` metres. Positions snap to cell centres, and walls to cell faces.

    u⁺ = [(2 - K λ²) u + λ² Σ neighbours + (g - 1) u⁻] / (1 + g), with λ the Courant number, K the number of neighbours
    that are air, and g = λ (absorption / 8)(6 - K) / 2. The walls take the material's mean from 125 to 500 Hz. Both
    paths carry the same causal band-pass, from 40 Hz to where a wave is 8.6 cells long. A free field would give 1 / r.
    """

    room: Room
    fs: float
    spacing: float
    seconds: float

    def __post_init__(self) -> None:
        require(
            0 < self.spacing <= 0.5 and self.fs >= 500 and self.seconds * self.fs >= 1,
            "the spacing is at most 0.5 m, the rate 500 Hz or more, and the paths at least one sample long.",
        )
        cells = np.prod((self._extent / self.spacing).round())
        work = cells * self.seconds * self.fs * self._substeps
        require(
            cells <= MOST_CELLS and work <= MOST_CELL_STEPS,
            f"this room needs {cells:.2g} cells and {work:.2g} updates. Widen the spacing.",
        )

    @property
    def band(self) -> tuple[float, float]:
        return LOWEST_HZ, min(SOUND_SPEED / (CELLS_PER_WAVE * self.spacing), 0.2 * self.fs)

    @property
    def _extent(self) -> Array:
        return np.array([*np.ptp(self.room.corners, axis=0), self.room.height])

    @property
    def _substeps(self) -> int:
        return int(np.ceil(SOUND_SPEED * 3**0.5 / (self.spacing * self.fs)))

    def axes(self) -> list[Array]:
        """The cell centres along x, y and z, with one cell of wall at each end."""
        origin = [*np.min(self.room.corners, axis=0), 0.0]
        counts = np.ceil(self._extent / self.spacing - 1e-6).astype(int)
        return [
            start + self.spacing * (np.arange(-1, count + 1) + 0.5) for start, count in zip(origin, counts, strict=True)
        ]

    def air(self) -> Array:
        x, y, z = self.axes()
        return self.room.is_air(x[:, None, None], y[None, :, None], z[None, None, :])

    def cell(self, point: Point) -> int:
        """The flat index of the air cell nearest to a point."""
        x, y, z = (axis - value - 1e-6 for axis, value in zip(self.axes(), point, strict=True))
        distance = x[:, None, None] ** 2 + y[None, :, None] ** 2 + z[None, None, :] ** 2
        return int(np.argmin(np.where(self.air(), distance, np.inf)))

    def plant(self, name: str) -> Plant:
        def solve() -> Stored:
            mic, origins = np.array([self.cell(self.room.mic)]), self.room.positions
            return Stored({}, {key: self.responses(origins[key], mic)[:, 0] for key in ("source", "speaker")})

        paths = Cache.named("rooms").fetch(fingerprint(own_code(), self), solve).arrays
        for key, path in paths.items():
            require(path.any(), f"no sound from the {key} reaches the mic: the gap is narrower than a cell.")
        return Plant(paths["source"], paths["speaker"], self.fs, name, wave_model=self)

    def responses(self, origin: Point, cells: Array, dtype: type = float) -> Array:
        """The impulse responses from a point to some cells, shaped (sample, cell)."""
        air, rate, frames = self.air(), self.fs * self._substeps, round(self.seconds * self.fs)
        courant = SOUND_SPEED / (rate * self.spacing)
        neighbours = sum(np.roll(air, shift, axis).astype(float) for axis in range(3) for shift in (1, -1))
        loss = courant * np.mean(np.atleast_1d(self.room.material.absorption)[:3]) / 8 * (6 - neighbours) / 2
        weights = np.array([2 - neighbours * courant**2, courant**2 + 0 * loss, loss - 1]) * air / (1 + loss)
        band_pass = scipy.signal.butter(4, self.band, "bandpass", fs=rate, output="sos")
        pulse = scipy.signal.sosfilt(band_pass, scipy.signal.unit_impulse(frames * self._substeps)).reshape(frames, -1)
        pulse *= 4 * np.pi * courant**2 / self.spacing * self._substeps
        fields, source = np.zeros((2, air.size)), self.cell(origin)
        heard: Array = np.zeros((frames, len(cells)), dtype)
        with progress_bar("Solving the wave equation", frames) as report:
            for start in range(0, frames, FRAMES_PER_CALL):
                part = slice(start, start + FRAMES_PER_CALL)
                heard[part] = _advance(
                    fields, weights.reshape(3, -1), air[0].size, air.shape[2], source, pulse[part], cells
                )
                report(start)
        heard *= scipy.signal.windows.tukey(2 * frames, FADED)[frames:, None].astype(dtype)
        return heard

    def level_maps(self, x: Array, y: Array, scored: int) -> tuple[Array, Array]:
        """Sound levels in dB over the microphone's plane, without control and with it, for the last ``scored`` samples.

        ``y`` is what the loudspeaker gave. 0 dB is the uncontrolled level at the microphone. Solid cells are NaN.
        """
        air, mic = self.air(), self.cell(self.room.mic)
        plane = np.arange(air.size).reshape(air.shape)[..., mic % air.shape[2]]
        cells = plane[air.ravel()[plane]]
        require(len(cells) * self.seconds * self.fs <= MOST_MAP_VALUES, "this room has too many cells for a map.")
        from_source, from_speaker = (
            self.responses(at, cells, np.float32).T for at in (self.room.source, self.room.speaker)
        )
        x, y = (signal[-(scored + from_source.shape[1]) :].astype(np.float32)[None] for signal in (x, y))
        powers = np.full((2, air.size), np.nan)
        for rows in np.array_split(np.arange(len(cells)), len(cells) // 64 + 1):
            before = scipy.signal.fftconvolve(from_source[rows], x, axes=1)[:, x.size - scored : x.size]
            after = before - scipy.signal.fftconvolve(from_speaker[rows], y, axes=1)[:, x.size - scored : x.size]
            powers[:, cells[rows]] = np.square([before, after], dtype=float).mean(axis=2)
        levels = 10 * np.log10(np.maximum(powers / powers[0, mic], 1e-12))
        return levels[0, plane], levels[1, plane]


@numba.njit(fastmath={"contract"})
def _advance(fields: Array, weights: Array, slab: int, row: int, source: int, pulse: Array, cells: Array) -> Array:
    """An even number of steps, or the last call, so that ``fields`` keeps its order."""
    now, before = fields[0], fields[1]
    own, near, old = weights[0, slab:], weights[1, slab:], weights[2, slab:]
    heard = np.empty((len(pulse), len(cells)))
    for frame in range(len(pulse)):
        for k in range(len(cells)):
            heard[frame, k] = now[cells[k]]
        for drive in pulse[frame]:
            centre, target = now[slab:], before[slab:-slab]
            below, above, south, north = now[slab - 1 :], now[slab + 1 :], now[slab - row :], now[slab + row :]
            west, east = now, now[2 * slab :]
            for k in range(len(target)):
                around = below[k] + above[k] + south[k] + north[k] + east[k] + west[k]
                target[k] = own[k] * centre[k] + near[k] * around + old[k] * target[k]
            before[source] += drive
            now, before = before, now
    return heard

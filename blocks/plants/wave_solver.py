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
    that are air, and g = λ (absorption / 8)(6 - K) / 2. The walls take the material's mean from 125 to 500 Hz. All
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
            cells = np.array([self.cell(point) for _, point in self.room.listeners])
            each = [self.responses(point, cells) for _, point in self.room.senders]
            return Stored({}, {"paths": np.transpose(each, (2, 0, 1)).copy()})

        paths = Cache.named("rooms").fetch(fingerprint(own_code(), self), solve).arrays["paths"]
        for (key, _), is_heard in zip(self.room.senders, np.ravel(paths.any(axis=2).all(axis=0)), strict=True):
            require(is_heard, f"no sound from the {key} reaches the mic: the gap is narrower than a cell.")
        return self.room.plant_of(paths, self.fs, name, wave_model=self)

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

    def power_maps(self, x: Array, y: Array, scored: int, edges: Array, point: Point) -> Array:
        """The mean square over the plane of a point, for the last ``scored`` samples, shaped (2, band, x, y).

        The first has no control, and the second has the loudspeakers' sound ``y``. ``edges`` part the bands, in Hz.
        Solid cells are NaN.
        """
        air = self.air()
        plane = np.arange(air.size).reshape(air.shape)[..., self.cell(point) % air.shape[2]]
        cells, senders = plane[air.ravel()[plane]], [point for _, point in self.room.senders]
        values = len(cells) * len(senders) * self.seconds * self.fs
        require(values <= MOST_MAP_VALUES, "this room has too many cells for a map.")
        responses = np.array([self.responses(point, cells, np.float32).T for point in senders])
        sent = np.column_stack([x, -y])[-(scored + responses.shape[2]) :].T.astype(np.float32)
        size = scipy.fft.next_fast_len(sent.shape[1] + responses.shape[2], real=True)
        sources, spectra = len(self.room.positions["source"]), scipy.fft.rfft(sent, size)[:, None]
        window = scipy.signal.windows.tukey(scored, FADED * (len(edges) > 2))  # against leaks between bands
        frequencies = np.fft.rfftfreq(scored, 1 / self.fs)
        sides = np.where(frequencies % (self.fs / 2), 2, 1)
        shares = (
            (np.digitize(frequencies, edges) == np.arange(1, len(edges))[:, None]) * sides / (scored * window @ window)
        )
        powers = np.full((2, len(shares), air.size), np.nan)
        for rows in np.array_split(np.arange(len(cells)), len(cells) // 64 + 1):
            each = scipy.fft.rfft(responses[:, rows], size) * spectra
            sound = scipy.fft.irfft([each[:sources].sum(axis=0), each.sum(axis=0)], size)
            heard = window * sound[..., sent.shape[1] - scored : sent.shape[1]]
            powers[..., cells[rows]] = shares @ np.abs(scipy.fft.rfft(heard)).transpose(0, 2, 1) ** 2
        return powers[..., plane]

    def level_maps(self, x: Array, y: Array, scored: int) -> tuple[Array, Array]:
        """Sound levels in dB over the microphone's plane, without control and with it, for the last ``scored`` samples.

        ``y`` is what the loudspeaker gave. 0 dB is the uncontrolled level at the microphone. Solid cells are NaN.
        """
        mic = self.room.positions["mic"][0]
        powers = self.power_maps(x, y, scored, np.array([0, self.fs]), mic)[:, 0]
        usual = powers[0][np.unravel_index(self.cell(mic), self.air().shape)[:2]]
        before, after = 10 * np.log10(np.maximum(powers / usual, 1e-12))
        return before, after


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

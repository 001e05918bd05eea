"""How far the quiet reaches, in a room's wave model."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from matplotlib.figure import Figure

from ..blocks import Plant
from ..blocks.plants.room import SOUND_SPEED, Point
from ..blocks.plants.wave_solver import WaveModel
from ..runtime import Array, Positive, coerced, require
from ..runtime.display import WIDTH_INCHES, Picture, styled
from .plots import draw_room
from .tables import Tabular

MAPPED_SECONDS = 4.0
OCTAVES = 1000 * 2.0 ** np.arange(-5, 5)
FINER = 8  # points for each cell
NEGLIGIBLE = 1e-3  # of the noise's power at the point, in a band
RANGE_DB = 25


class Field:
    """The last seconds that a run's sources and loudspeakers sent out."""

    def __init__(self, plant: Plant) -> None:
        self.plant, self.model, self.scored = plant, plant.wave_model, 0
        self.sent: list[Array] = []

    def add(self, x: Array, y: Array, scored: bool) -> None:
        kept, given = round((MAPPED_SECONDS + self.model.seconds) * self.model.fs), (x, y)
        self.sent = [np.concatenate(parts)[-kept:] for parts in zip(*filter(None, [self.sent, given]), strict=True)]
        self.scored = min(self.scored + len(y) * scored, round(MAPPED_SECONDS * self.model.fs))

    def zone(self, db: float, around: Point | None) -> QuietZone:
        model, plant, db = self.model, self.plant, coerced(db, Positive, "db")
        point = model.room.positions["mic"][0] if around is None else around
        require(np.shape(point) == (3,) and model.room.is_air(*point), "around is a point (x, y, z) in the room's air.")
        x, y = plant.radiated(self.sent[0]), plant.loudspeaker(self.sent[1])
        centres = OCTAVES[model.fs / 2 > OCTAVES / 2**0.5]
        edges = np.array([0, *centres[1:] / 2**0.5, model.fs])
        return QuietZone(model, point, db, centres, model.power_maps(x, y, self.scored, edges, point))


@dataclass(repr=False)
class QuietZone(Tabular):
    """The connected area round a point in which the sound fell by ``db`` or more. Its rows give its size by octave.

    The point is taken at the centre of its cell. Between cells, the mean square is a monotone cubic.
    """

    model: WaveModel
    point: Point
    db: float
    centres: Array
    powers: Array

    @property
    def area(self) -> float:
        """In square metres, for all the sound."""
        return self._size(self.powers.sum(axis=1))[0]

    @property
    def diameter(self) -> float:
        """That of a circle of the same area, in metres."""
        return 2 * (self.area / np.pi) ** 0.5

    @property
    def reduction_db(self) -> Array:
        """For each cell, shaped (x, y). Solid cells are NaN."""
        before, after = self.levels()
        return after - before

    def levels(self) -> Array:
        """In dB without control and with it. 0 dB is the level at the point with no control."""
        whole = self.powers.sum(axis=1)
        return 10 * np.log10(np.maximum(whole / whole[0][self._cell], 1e-12))

    def rows(self) -> list[dict[str, Any]]:
        """For all the sound, and for each octave that has a part in it."""
        rows = []
        for name, centre, powers in self._bands():
            area, length = self._size(powers)
            diameter = 2 * (area / np.pi) ** 0.5
            sizes = {"area_m2": area, "diameter_m": diameter, "length_m": length}
            rows.append({"band": name, **sizes, "wavelengths": centre and diameter * centre / SOUND_SPEED})
        return rows

    @styled
    def plot(self, *, by_band: bool = False) -> Figure:
        """A map of the reduction with the zone's contour, for all the sound or for each octave too."""
        bands = self._bands() if by_band else self._bands()[:1]
        columns = min(len(bands), 2)
        rows = -(-len(bands) // columns)
        figure = Picture((WIDTH_INCHES, 0.7 + rows * 3.2 / columns**0.6), layout="constrained")
        panels = figure.subplots(rows, columns, squeeze=False).ravel()
        for axes, band in itertools.zip_longest(panels, bands):
            if band is None:
                axes.set_axis_off()
                continue
            x, y, reduction = self._finely(band[2])
            mesh = axes.pcolormesh(x, y, reduction.T, cmap="RdBu_r", vmin=-RANGE_DB, vmax=RANGE_DB, rasterized=True)
            if np.nanmin(reduction) < -self.db:
                axes.contour(x, y, reduction.T, [-self.db], colors="black", linestyles="-", linewidths=0.8)
            marks = draw_room(axes, self.model.room, self.point[2])
            axes.set(title=f"{band[0].capitalize()}, with the {self.db:g} dB contour", ylabel="y (m)")
        figure.colorbar(mesh, ax=panels, label="Against no control (dB)", shrink=0.85, extend="both")
        figure.legend(handles=marks, loc="outside lower center", ncols=4, frameon=False, fontsize="small")
        return figure

    @property
    def _cell(self) -> tuple[Any, ...]:
        return np.unravel_index(self.model.cell(self.point), tuple(map(len, self.model.axes())))[:2]

    def _bands(self) -> list[tuple[str, float | None, Array]]:
        heard = self.powers[0][:, *self._cell]
        present = np.flatnonzero(heard > NEGLIGIBLE * heard.sum())
        each = [(f"{self.centres[k]:.0f} Hz", float(self.centres[k]), self.powers[:, k]) for k in present]
        return [("all the sound", None, self.powers.sum(axis=1)), *each]

    def _finely(self, powers: Array) -> tuple[Array, Array, Array]:
        is_solid, coarse = np.isnan(powers[0]), self.model.axes()[:2]
        nearest_air = scipy.ndimage.distance_transform_edt(is_solid, return_distances=False, return_indices=True)
        x, y = (np.linspace(axis[0], axis[-1], FINER * (len(axis) - 1) + 1) for axis in coarse)
        between = scipy.interpolate.pchip_interpolate  # a spline would ring round a loudspeaker, and show quiet there
        before, after = between(coarse[1], between(coarse[0], powers[:, *nearest_air], x, axis=1), y, axis=2)
        floor = 1e-12 * before.max()
        reduction = 10 * np.log10(np.maximum(after, floor) / np.maximum(before, floor))
        return x, y, np.where(self.model.room.is_air(x[:, None], y, self.point[2]), reduction, np.nan)

    def _size(self, powers: Array) -> tuple[float, float]:
        """The area, and the longest distance across it."""
        x, _, reduction = self._finely(powers)
        patches = scipy.ndimage.label(reduction <= -self.db)[0]
        own = patches[*(FINER * index for index in self._cell)]
        if not own:
            return 0.0, 0.0
        inside, spacing = patches == own, x[1] - x[0]
        rim = np.argwhere(inside & ~scipy.ndimage.binary_erosion(inside))
        return float(inside.sum() * spacing**2), float(spacing * (scipy.spatial.distance.pdist(rim).max(initial=0) + 1))

"""A room, described once for both of its acoustic models."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...runtime import Array, require
from .plant import Plant

Point = tuple[float, float, float]
BAND_CENTRES = (125, 250, 500, 1000, 2000, 4000, 8000)
SOUND_SPEED = 343.0
LARGEST_METRES, MOST_POINTS = 100.0, 256


class Material(NamedTuple):
    """Energy absorption and scattering: one number, or one for each octave from 125 Hz to 8 kHz."""

    absorption: float | tuple[float, ...]
    scattering: float | tuple[float, ...] = (0.2, 0.3, 0.4, 0.5, 0.6, 0.6, 0.7)


# From Table 2 of "A Novel Active Noise Control Method Based on Variational Mode Decomposition and Gradient Boosting
# Decision Tree". It prints 0.004 at 2 kHz, which would ring for 6 s; the material's published value is 0.04.
ROUGH_CONCRETE = Material((0.02, 0.03, 0.03, 0.03, 0.04, 0.07, 0.07))


class Obstacle(NamedTuple):
    """A solid that stands on the floor. Without a ``height`` it reaches the ceiling."""

    corners: Sequence[tuple[float, float]]
    height: float | None = None

    @classmethod
    def box(cls, x: tuple[float, float], y: tuple[float, float], height: float | None = None) -> Obstacle:
        return cls(((x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])), height)


@dataclass(frozen=True)
class Room:
    """A floor plan, extruded to a height. Lengths are metres. The references are the sources' own signals.

    For several of a kind, give ``sources``, ``speakers`` or ``mics``, which outrank the singular. ``monitors`` are
    points that are scored, and that no controller hears.
    """

    corners: Sequence[tuple[float, float]]
    height: float
    source: Point | None = None
    speaker: Point | None = None
    mic: Point | None = None
    obstacles: Sequence[Obstacle] = ()
    material: Material = ROUGH_CONCRETE
    air_absorption: float = 0.0015
    _: KW_ONLY
    sources: Sequence[Point] = ()
    speakers: Sequence[Point] = ()
    mics: Sequence[Point] = ()
    monitors: Sequence[Point] = ()

    def __post_init__(self) -> None:
        for corners in (self.corners, *(obstacle.corners for obstacle in self.obstacles)):
            drawn = (
                np.ndim(corners) == 2 and np.shape(corners)[1] == 2 and len(corners) > 2 and np.isfinite(corners).all()
            )
            require(
                drawn and shapely.Polygon(corners).is_valid,
                "an outline is three or more (x, y) corners, and does not cross itself.",
            )
        sizes = [*np.ptp(self.corners, axis=0), self.height]
        require(
            all(0.1 <= size <= LARGEST_METRES for size in sizes),
            f"a room measures 0.1 to {LARGEST_METRES:g} m each way.",
        )
        require(all(o.height is None or o.height > 0 for o in self.obstacles), "an obstacle's height must be above 0.")
        for values in self.material:
            fits = np.size(values) in (1, len(BAND_CENTRES)) and np.min(values) >= 0 and np.max(values) <= 1
            require(fits, f"a material takes 1 or {len(BAND_CENTRES)} coefficients, from 0 to 1.")
        for name, points in self.positions.items():
            require(len(points) or name == "monitor", f"a room needs a {name}.")
            require(len(points) <= MOST_POINTS, f"a room takes at most {MOST_POINTS} {name}s.")
            for point in points:
                require(np.shape(point) == (3,), f"the {name}'s position is (x, y, z).")
                require(self._encloses(*point), f"the {name} at {tuple(point)} is outside the room.")
                require(self.is_air(*point), f"the {name} at {tuple(point)} is inside an obstacle.")
        floor = self.open_floor()
        for (name, point), (listener, place) in itertools.product(self.senders, self.listeners):
            require(tuple(point) != tuple(place), f"the {name} and the {listener} are at one point.")
            require(
                floor.intersects(shapely.Point(point[:2])) and floor.intersects(shapely.Point(place[:2])),
                f"no sound from the {name} reaches the {listener}: it is walled off.",
            )

    @property
    def positions(self) -> dict[str, list[Point]]:
        def given(several: Sequence[Point], one: Point | None) -> list[Point]:
            return list(several) or ([] if one is None else [one])

        return {
            "source": given(self.sources, self.source),
            "speaker": given(self.speakers, self.speaker),
            "mic": given(self.mics, self.mic),
            "monitor": list(self.monitors),
        }

    @property
    def senders(self) -> list[tuple[str, Point]]:
        return [(name, point) for name in ("source", "speaker") for point in self.positions[name]]

    @property
    def listeners(self) -> list[tuple[str, Point]]:
        return [(name, point) for name in ("mic", "monitor") for point in self.positions[name]]

    def plant_of(self, paths: Array, fs: float, name: str, **more: Any) -> Plant:
        """From the paths between its points, shaped (listener, sender, tap)."""
        mics, sources = len(self.positions["mic"]), len(self.positions["source"])
        primary, secondary = paths[:, :sources], paths[:, sources:]
        if len(self.monitors):
            more |= {"monitor_primary": _trimmed(primary[mics:]), "monitor_secondary": _trimmed(secondary[mics:])}
        return Plant(_trimmed(primary[:mics]), _trimmed(secondary[:mics]), fs, name, **more)

    def top_of(self, obstacle: Obstacle) -> float:
        return min(obstacle.height or self.height, self.height)

    def _encloses(self, x: Any, y: Any, z: Any) -> Any:
        return shapely.contains_xy(shapely.Polygon(self.corners), x, y) & (z > 0) & (z < self.height)

    def is_air(self, x: Any, y: Any, z: Any) -> Any:
        air = self._encloses(x, y, z)
        for obstacle in self.obstacles:
            air = air & ~(shapely.intersects_xy(shapely.Polygon(obstacle.corners), x, y) & (z <= self.top_of(obstacle)))
        return air

    def open_floor(self) -> Any:
        """The floor that is free of full-height obstacles and joined to the first microphone, as a shapely polygon."""
        floor = shapely.Polygon(self.corners)
        for obstacle in self.obstacles:
            if self.top_of(obstacle) == self.height:
                floor = floor.difference(shapely.Polygon(obstacle.corners))
        return min(getattr(floor, "geoms", [floor]), key=shapely.Point(self.positions["mic"][0][:2]).distance).simplify(
            1e-9
        )

    def ray_traced(self, fs: float = 8000.0, *, seed: int = 0, name: str = "room") -> Plant:
        """The plant from pyroomacoustics: image sources to order 3, then ray tracing."""
        from .ray_tracing import ray_traced_plant

        return ray_traced_plant(self, fs, seed, name)

    def wave(self, fs: float = 8000.0, *, spacing: float = 0.05, seconds: float = 2.0, name: str = "room") -> Plant:
        """The plant from the wave solver, which holds at low frequencies and can draw sound-level maps."""
        from .wave_solver import WaveModel

        return WaveModel(self, fs, spacing, seconds).plant(name)


def _trimmed(paths: Array) -> Array:
    return paths[..., : np.flatnonzero(paths.any(axis=(0, 1)))[-1] + 1]

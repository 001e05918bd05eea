"""A room, described once for both of its acoustic models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import shapely

from ...runtime import require

if TYPE_CHECKING:
    from .plant import Plant

Point = tuple[float, float, float]
BAND_CENTRES = (125, 250, 500, 1000, 2000, 4000, 8000)
SOUND_SPEED = 343.0
LARGEST_METRES = 100.0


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
    """A floor plan, extruded to a height. Lengths are metres. The reference is the source's own signal."""

    corners: Sequence[tuple[float, float]]
    height: float
    source: Point
    speaker: Point
    mic: Point
    obstacles: Sequence[Obstacle] = ()
    material: Material = ROUGH_CONCRETE
    air_absorption: float = 0.0015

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
        for name, point in self.positions.items():
            require(len(point) == 3, f"the {name}'s position is (x, y, z).")
            require(self._encloses(*point), f"the {name} at {tuple(point)} is outside the room.")
            require(self.is_air(*point), f"the {name} at {tuple(point)} is inside an obstacle.")
        for name in ("source", "speaker"):
            require(tuple(self.positions[name]) != tuple(self.mic), f"the {name} and the mic are at one point.")
            require(
                self.open_floor().intersects(shapely.Point(self.positions[name][:2])),
                f"no sound from the {name} reaches the mic: it is walled off.",
            )

    @property
    def positions(self) -> dict[str, Point]:
        return {"source": self.source, "speaker": self.speaker, "mic": self.mic}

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
        """The floor that is free of full-height obstacles and joined to the microphone, as a shapely polygon."""
        floor = shapely.Polygon(self.corners)
        for obstacle in self.obstacles:
            if self.top_of(obstacle) == self.height:
                floor = floor.difference(shapely.Polygon(obstacle.corners))
        return min(getattr(floor, "geoms", [floor]), key=shapely.Point(self.mic[:2]).distance).simplify(1e-9)

    def ray_traced(self, fs: float = 8000.0, *, seed: int = 0, name: str = "room") -> Plant:
        """The plant from pyroomacoustics: image sources to order 3, then ray tracing."""
        from .ray_tracing import ray_traced_plant

        return ray_traced_plant(self, fs, seed, name)

    def wave(self, fs: float = 8000.0, *, spacing: float = 0.05, seconds: float = 2.0, name: str = "room") -> Plant:
        """The plant from the wave solver, which holds at low frequencies and can draw sound-level maps."""
        from .wave_solver import WaveModel

        return WaveModel(self, fs, spacing, seconds).plant(name)

"""The plants that have names."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...runtime import AntiphaseError
from ...runtime.errors import suggestion
from .duct import SHORT_DUCT, Duct
from .plant import Plant
from .room import Material, Obstacle, Room

# "A Novel Active Noise Control Method Based on Variational Mode Decomposition and Gradient Boosting Decision Tree"
# gives the box's size and no other measure. The rest is chosen here.
_BOX = Room(((0, 0), (2.2, 0), (2.2, 1.1), (0, 1.1)), 1.2, (0.25, 0.5, 0.55), (1.85, 0.58, 0.62), (1.95, 0.58, 0.62))
_TRAPEZOID = replace(_BOX, corners=((0, 0), (2.2, 0.25), (2.2, 0.85), (0, 1.1)))
_BAFFLE = (Obstacle.box((1.0, 1.2), (0.0, 0.7)),)
ROOMS = {
    "box": _BOX,
    "box-obstacle": replace(_BOX, obstacles=_BAFFLE),
    "trapezoid": _TRAPEZOID,
    "trapezoid-obstacle": replace(_TRAPEZOID, obstacles=_BAFFLE),
}
DAMPED_ROOM = replace(_BOX, speaker=(1.9, 0.58, 0.62), material=Material(0.3))
MACHINE_PLACES = ((0.25, 0.5, 0.55), (0.6, 0.2, 0.3), (0.45, 0.9, 0.9), (0.9, 0.75, 0.35))

# A saloon car's inside, with the engine behind the pedals. The monitors are the ears of those in the front seats.
CABIN = Room(
    ((0, 0), (2.5, 0), (2.5, 1.4), (0, 1.4)),
    1.12,
    material=Material(0.6),
    sources=[(0.05, 0.55, 0.3)],
    speakers=[(x, y, 0.25) for x in (0.6, 1.7) for y in (0.05, 1.35)],
    mics=[(x, y, 1.05) for x in (1.1, 2.1) for y in (0.3, 1.1)],
    monitors=[(1.2, y, 0.88) for y in (0.25, 0.46, 0.94, 1.15)],
)


def machine_room() -> Plant:
    """The damped room with a source at each of four places. Its one reference is the sum of their own signals."""
    each = [replace(DAMPED_ROOM, source=place).ray_traced() for place in MACHINE_PLACES]
    longest = max(len(plant.primary) for plant in each)
    primary = [[np.pad(plant.primary, (0, longest - len(plant.primary))) for plant in each]]
    return each[0].but(primary=primary, reference=np.ones((1, len(each), 1)))


class NamedPlant(NamedTuple):
    summary: str
    make: Callable[[], Plant]
    taps: int


PLANTS = {
    "duct": NamedPlant("a 3.6 m bent duct with 7 ms of acoustic lead, 4 kHz", Duct().plant, 256),
    "short-duct": NamedPlant("a 1.15 m bent duct with no acoustic lead, 4 kHz", SHORT_DUCT.plant, 256),
    "damped-room": NamedPlant("the box with absorbing walls, ray traced, 8 kHz", DAMPED_ROOM.ray_traced, 512),
    "machine-room": NamedPlant("the damped room with four machines and one reference, 8 kHz", machine_room, 512),
    "cabin": NamedPlant(
        "a car with 4 loudspeakers, 4 microphones and 4 ears, wave model, 3 kHz",
        functools.partial(CABIN.wave, 3000, spacing=0.07, seconds=0.15),
        128,
    ),
    **{
        f"{name}-wave": NamedPlant("a concrete enclosure, wave model, 8 kHz", room.wave, 8192)
        for name, room in ROOMS.items()
    },
    **{
        f"{name}-rays": NamedPlant("a concrete enclosure, ray traced, 8 kHz", room.ray_traced, 4096)
        for name, room in ROOMS.items()
    },
}


@functools.cache
def named_plant(name: str) -> Plant:
    """A plant from the list that ``antiphase list`` prints."""
    if name not in PLANTS:
        raise AntiphaseError(f"there is no plant '{name}'.{suggestion(name, PLANTS)}")
    return PLANTS[name].make().but(name=name, taps=PLANTS[name].taps)

"""One system in one scene, and what went wrong there."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ... import blocks as b
from ...graphs import Graph
from ...graphs.systems.recipe import prepare
from ...graphs.systems.system import System
from ...runtime import Array, Element, require
from ...runtime.storage.fingerprint import fingerprint, own_code
from ...runtime.storage.folders import Stored
from ..evaluation import evaluate
from ..interventions import Intervention
from ..meter import by_tenths
from ..scores import TENTHS, bursts_db, seconds_db
from .scenes import Scene, Scenery, is_calm

LOUDER_DB, NOTICED_DB, BURST_DB = 3.0, 1.0, 10.0  # in a second, twice, and in a tenth


@dataclass(frozen=True)
class Trial:
    """``tenths`` has the energy at the microphones in each tenth of a second, with control and then without."""

    number: int
    traits: dict[str, Any]
    level: float
    upset_at: float | None
    nmse_db: float | None
    wiener_db: float | None
    diverged: str | None
    interventions: tuple[Intervention, ...] = field(repr=False)
    tenths: Array = field(repr=False)

    @classmethod
    def from_stored(cls, stored: Stored) -> Trial:
        stepped_in = tuple(Intervention(*one) for one in stored.description["interventions"])
        given: dict[str, Any] = stored.description | stored.arrays | {"interventions": stepped_in}
        return cls(**given)

    @property
    def worst_second_db(self) -> float:
        return math.inf if self.diverged else float(seconds_db(self.tenths).max())

    @property
    def burst_db(self) -> float:
        """The most by which a tenth of a second passes the loudest tenth of no control around it."""
        return math.inf if self.diverged else float(bursts_db(self.tenths).max())

    @property
    def severity(self) -> float:
        """Above 0 for a failure."""
        return max(self.worst_second_db - LOUDER_DB, self.burst_db - BURST_DB)

    @property
    def is_calm(self) -> bool:
        return is_calm(self.traits)

    @property
    def problem(self) -> str:
        """What went wrong, or nothing."""
        if self.diverged:
            return "".join(self.diverged.partition("the run diverged")[1:])
        found = []
        if self.worst_second_db > LOUDER_DB:
            found.append(
                f"the second from {seconds_db(self.tenths).argmax()} s is {self.worst_second_db:.1f} dB louder"
            )
        if self.burst_db > BURST_DB:
            found.append(f"a burst of {self.burst_db:.1f} dB at {bursts_db(self.tenths).argmax() / TENTHS:.1f} s")
        return ", and ".join(found)

    def row(self) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in ("worst_second_db", "burst_db", "nmse_db", "wiener_db")}
        return {
            "scene": self.number,
            **{name: None if value is None else round(value, 2) for name, value in figures.items()},
            **self.traits | {"flaws": ", ".join(self.traits["flaws"])},
            "upset_at": self.upset_at and round(self.upset_at, 2),
            "level": float(f"{self.level:.3g}"),
            "problem": self.problem,
        }


@dataclass(frozen=True)
class Ground:
    """A system and its scenery. A learned system has a trained model for each of the plants, by name."""

    system: System
    scenery: Scenery
    trained: dict[str, b.TrainedModel]

    def graph(self, scene: Scene) -> Graph:
        trained = self.trained.get(scene.plant.name)
        recipe = prepare(
            self.system, scene.plant, taps=None if trained else scene.taps, trained=trained, other_plant=True
        )
        require(recipe.controller, f"{self.system.name} is a whole graph, and only a controller can change its plant.")
        if not self.system.is_built_in and isinstance(recipe.controller, Element):
            given = {} if self.system.wanted else {"model": scene.plant.measured().model, "taps": scene.taps}
            recipe.controller = _refitted(recipe.controller, given)
        return recipe(scene.noise, at_error=scene.at_error)

    def trial(self, number: int) -> Stored:
        """A talker is heard at the microphones with control and without, so it counts on both sides of the harm."""
        scene = self.scenery.scene(number)
        taps = self.trained[scene.plant.name].taps if self.trained else scene.taps
        result = evaluate(self.graph(scene), taps, wiener=is_calm(scene.traits))
        tenths = result.tenths
        if scene.at_error is not None:
            talk = by_tenths(np.square(scene.at_error), 0, scene.plant.fs)[1]
            tenths = tenths + scene.plant.channels[2] * talk[: tenths.shape[1]]
        found = {name: getattr(result, name) for name in ("nmse_db", "wiener_db", "diverged", "interventions")}
        found |= {"number": number, "traits": scene.traits | {"taps": taps}, "level": scene.level}
        return Stored(found | {"upset_at": scene.upset_at}, {"tenths": np.ascontiguousarray(tenths)})

    @functools.cached_property
    def key(self) -> str | None:
        return fingerprint(own_code(), self.system, self.scenery, self.trained)


class Attempt(NamedTuple):
    ground: Ground
    number: int

    def __call__(self) -> Stored:
        return self.ground.trial(self.number)

    def key(self) -> str | None:
        return self.ground.key and fingerprint(self.ground.key, self.number)

    def portable(self) -> Attempt:
        return self


def _refitted(block: Element, given: dict[str, Any]) -> Element:
    """A block that was made for one plant, with these parameters wherever it or a block inside it has them."""
    own = block.parameters()
    inner = {name: _refitted(value, given) for name, value in own.items() if isinstance(value, Element)}
    return block.but(**inner, **{name: value for name, value in given.items() if name in own}) if given else block

"""From a system and a plant to a graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ... import blocks as b
from ...blocks.design.responses import check_taps
from ...runtime import Element, require
from ..graph import Graph, replace
from .catalogue import as_system, check_channels
from .fairness import GIVEN_MODEL, check_training, with_model_of
from .feedforward import feedforward
from .inputs import as_plant, staged
from .learned_values import KIND, parameters_of, with_learned
from .own_graphs import controller_taps, has_plant, with_noise
from .system import System
from .training import model_for

OTHER_SOUNDS = ("at_reference", "at_error", "playback", "rpm")


@dataclass
class Recipe:
    """A system made ready for a plant: trained and sized. Calling it on a noise gives the graph.

    It has a ``controller``, or else ``whole`` gives a graph that brings its own plant, for a source or for None.
    """

    system: System
    plant: b.Plant
    taps: int
    trained: b.TrainedModel | None = None
    controller: Element | None = None
    whole: Callable[[Element | None], Graph] | None = None
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.system.name

    def __call__(self, noise: Any, **sounds: Any) -> Graph:
        if self.controller:
            neutralised = self.system.is_built_in or bool(self.system.training)
            options = {"neutralised": neutralised, "own_model": True, "other_plant": True}  # prepare has seen to those
            graph = feedforward(noise, self.plant, self.controller, **options, **sounds)
            graph._notes = self.notes
            return graph
        assert self.whole
        is_plain = not isinstance(noise, b.Pair) and all(sound is None for sound in sounds.values())
        require(is_plain, f"{self.name} is a whole graph, so it cannot take interference, playback or a recorded pair.")
        return self.whole(staged(noise, self.plant)[0])

    def to_draw(self) -> Graph:
        """A user's graph as it stands, with its own source; any other system on a stand-in noise."""
        return self.whole(None) if self.whole else self(_stand_in(self.plant))


def prepare(
    which: Any,
    plant: b.Plant,
    *,
    taps: int | None = None,
    trained: Any = None,
    other_plant: bool = False,
    own_model: bool = False,
    announce: Callable[[str], None] = print,
    arguments: dict[str, Any] | None = None,
) -> Recipe:
    """See ``system``. ``announce`` hears of any training, and ``arguments`` go to a function that makes the system."""
    chosen, known = as_system(which), plant.measured()
    check_channels(chosen, plant)
    check_taps(plant.taps if taps is None else taps)
    model = model_for(chosen, plant, trained, taps, other_plant, announce)
    length = taps or (model.taps if model else chosen.taps(plant))
    offered = {"model": known.model, "taps": length, **({"trained": model} if model else {}), **(arguments or {})}
    resized = {"taps": taps} if taps and "taps" not in chosen.wanted else {}
    if "noise" not in chosen.wanted and isinstance(made := chosen.made(plant=known, **offered), Element):
        made = made.but(**resized) if controller_taps(made) else made
        if not (other_plant or chosen.training):
            check_training(made, plant)
        is_told = own_model or chosen.is_built_in or chosen.wanted.keys() & {"plant", "model"}
        fitted = made if is_told else with_model_of(made, plant)
        notes = () if fitted is made else (GIVEN_MODEL,)
        recipe = Recipe(chosen, plant, controller_taps(made) or length, model, fitted, notes=notes)
        return _with_values(recipe, model) if model and model.kind == KIND else recipe

    def whole(source: Element | None) -> Graph:
        graph = chosen.made(noise=source or _stand_in(plant), plant=plant, **offered)
        assert isinstance(graph, Graph)
        graph = replace(graph, {"y.taps": taps}) if resized and controller_taps(graph) else graph
        return with_noise(graph, source) if source and "noise" not in chosen.wanted else graph

    require(
        chosen.wanted.keys() & {"plant", "model"} or _is_default(plant) or has_plant(whole(None), plant),
        f"{chosen.name} is a whole graph with paths of its own, so the plant given would have no effect. "
        "Name a controller, or a function that takes the plant.",
    )
    return Recipe(chosen, plant, controller_taps(whole(None)) or length, model, whole=whole)


def _with_values(recipe: Recipe, model: b.TrainedModel) -> Recipe:
    """Values that lie inside the controller can only be set in a graph."""
    assert recipe.controller
    own = {name.removeprefix("y."): value for name, value in parameters_of(model).items() if name.count(".") == 1}
    if len(own) == len(model.arrays):
        return dataclasses.replace(recipe, controller=recipe.controller.but(**own))

    def whole(source: Element | None) -> Graph:
        return with_learned(recipe(source or _stand_in(recipe.plant)), model)

    return dataclasses.replace(recipe, controller=None, whole=whole)


def _stand_in(plant: b.Plant) -> Element:
    return b.NoiseSource([0.0] if plant.sources == 1 else [[0.0] * plant.sources] * 2)


def _is_default(plant: b.Plant) -> bool:
    return not plant.changes and plant.training_key() == b.named_plant("duct").training_key()


def system(which: Any, noise: Any, plant: b.Plant | str = "duct", **options: Any) -> Graph:
    """A ready-made graph with the signals x, d, y and e.

    ``which`` is a name from SYSTEMS; a controller block; a graph, whose ``x`` is replaced; a function or block class
    that takes any of ``noise``, ``plant``, ``model``, ``taps`` and ``trained`` and gives one of those; or
    ``"my_file.py:name"`` for any of them. The options are ``taps``; ``trained``, a model or its folder; and
    ``at_reference``, ``at_error``, ``playback`` and ``rpm``, as in ``feedforward``. A learned system with no model is
    trained on generated noise, and the result cached. ``other_plant=True`` allows a model that was trained for another
    plant, and ``own_model=True`` lets a controller keep a model of the secondary path that is not the plant's.
    """
    sounds = {name: options.pop(name, None) for name in OTHER_SOUNDS}
    return prepare(which, as_plant(plant, noise), **options)(noise, **sounds)

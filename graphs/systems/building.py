"""From a system's name, or a user's own, to a graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ... import blocks as b
from ...blocks.signal.design import check_taps
from ...runtime import Element, require
from ..graph import Graph, replace
from ..user_code import load_named
from .catalogue import named_system
from .feedforward import as_source, feedforward
from .self_tuning import self_tuning, suitable_taps
from .training import check_model, default_model


@dataclass
class Recipe:
    """A system made ready for a plant: trained and sized. Calling it on a noise gives the graph."""

    name: str
    plant: b.Plant
    taps: int
    trained: b.TrainedModel | None
    made: Any

    def __call__(self, noise: Any, **interference: Any) -> Graph:
        made = self.made
        if not isinstance(made, Element | Graph):
            made = _call(made, noise=as_source(noise), **_offered(self.plant, self.taps, self.trained))
            require(isinstance(made, Graph), f"{self.name} takes a noise, so it must return a Graph.")
            return made
        return (
            replace(made, {"x": as_source(noise)})
            if isinstance(made, Graph)
            else feedforward(noise, self.plant, made, **interference)
        )


def prepare(
    which: Any,
    plant: b.Plant,
    *,
    taps: int | None = None,
    trained: Any = None,
    other_plant: bool = False,
    announce: Callable[[str], None] = print,
) -> Recipe:
    """See ``system``. ``announce`` hears of any training."""
    name = which if isinstance(which, str) else getattr(which, "__name__", type(which).__name__)
    trained = (
        b.TrainedModel.load(trained) if trained is not None and not isinstance(trained, b.TrainedModel) else trained
    )
    check_taps(plant.taps if taps is None else taps)
    if isinstance(which, str) and ".py:" not in which:
        entry = named_system(which, plant)
        require(entry.training or trained is None, f"{which} is not trained, so it takes no model.")
        if entry.training and trained is None:
            trained = default_model(entry.training, plant, taps or plant.taps, announce)
        if entry.training:
            check_model(trained, which, entry.training, plant, taps, other_plant)
        which = entry.controller
    elif isinstance(which, str):
        which = load_named(which)
    taps = taps or (trained.taps if trained else suitable_taps(plant) if which is self_tuning else 0)
    if not isinstance(which, Element | Graph):
        require(callable(which), f"{name} is not a controller block, a graph, or a function that makes one.")
        if "noise" not in inspect.signature(which).parameters:
            which = _call(which, **_offered(plant, taps or plant.taps, trained))
            require(isinstance(which, Element | Graph), f"{name} must return a controller block or a graph.")
    own = getattr(which, "taps", None) if isinstance(which, Element) else None
    return Recipe(name, plant, own if isinstance(own, int) else taps or plant.taps, trained, which)


def system(which: Any, noise: Any, plant: b.Plant | str = "duct", **options: Any) -> Graph:
    """A ready-made graph with the signals x, d, y and e.

    ``which`` is a name from SYSTEMS; a controller block; a graph, whose ``x`` is replaced; a function or block class
    that takes any of ``noise``, ``plant``, ``model``, ``taps`` and ``trained`` and gives one of those; or
    ``"my_file.py:name"`` for any of them. The options are ``taps``, and ``trained``, a model or its folder. A learned
    system with no model is trained on generated noise, and the result cached. ``other_plant=True`` allows a model that
    was trained for another plant.
    """
    return prepare(which, as_plant(plant), **options)(noise)


def as_plant(plant: b.Plant | str) -> b.Plant:
    """A plant, its name, or ``"my_file.py:name"`` for a plant or a function that gives one."""
    if isinstance(plant, str):
        found = load_named(plant) if ".py:" in plant else b.named_plant(plant)
        found = found() if callable(found) else found
        require(isinstance(found, b.Plant), f"{plant} is not a Plant.")
        return found
    return plant


def _offered(plant: b.Plant, taps: int, trained: b.TrainedModel | None) -> dict[str, Any]:
    return {"plant": plant, "model": plant.model, "taps": taps} | ({"trained": trained} if trained else {})


def _call(function: Callable[..., Any], **offered: Any) -> Any:
    wanted = inspect.signature(function).parameters
    for name, parameter in wanted.items():
        optional = parameter.default is not parameter.empty or parameter.kind in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        )
        require(
            optional or name in offered,
            f"{function.__name__} needs '{name}'. A system can be given: {', '.join(offered)}.",
        )
    return function(**{name: value for name, value in offered.items() if name in wanted})


def graph_to_draw(which: Any, plant: b.Plant, **options: Any) -> Graph:
    """A user's graph as it stands, with its own source; any other system on a stand-in noise."""
    recipe = prepare(which, plant, other_plant=True, **options)
    return recipe.made if isinstance(recipe.made, Graph) else recipe(b.NoiseSource([0.0]))

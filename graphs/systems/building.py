"""From a system's name, or a user's own, to a graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ... import blocks as b
from ...blocks.design.responses import check_taps
from ...runtime import Element, require
from ..graph import Graph, replace
from ..user_code import load_named
from .catalogue import named_system
from .feedforward import as_source, feedforward
from .own_graphs import controller_taps, has_plant, same_plant, with_noise
from .self_tuning import self_tuning, suitable_taps
from .training import check_model, default_model


@dataclass
class Recipe:
    """A system made ready for a plant: trained and sized. Calling it on a noise gives the graph.

    ``arguments`` holds the optional arguments of the function that makes it, if it is one.
    """

    name: str
    plant: b.Plant
    taps: int
    trained: b.TrainedModel | None
    made: Any
    arguments: dict[str, Any] = field(default_factory=dict)

    def __call__(self, noise: Any, **interference: Any) -> Graph:
        made, source = self.made, as_source(noise)
        if isinstance(made, Element):
            return feedforward(source, self.plant, made, **interference)
        if isinstance(made, Graph):
            return with_noise(made, source)
        made = _call(made, noise=source, **_offered(self.plant, self.taps, self.trained), **self.arguments)
        require(isinstance(made, Graph), f"{self.name} takes a noise, so it must return a Graph.")
        return made


def prepare(
    which: Any,
    plant: b.Plant,
    *,
    taps: int | None = None,
    trained: Any = None,
    other_plant: bool = False,
    announce: Callable[[str], None] = print,
    arguments: dict[str, Any] | None = None,
) -> Recipe:
    """See ``system``. ``announce`` hears of any training, and ``arguments`` go to a function that makes the system."""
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
    return _recipe(name, which, plant, taps, trained, arguments or {})


def _recipe(
    name: str, which: Any, plant: b.Plant, taps: int | None, trained: b.TrainedModel | None, arguments: dict[str, Any]
) -> Recipe:
    """From a controller, a graph, or a class or function that makes one."""
    require(callable(which) or isinstance(which, Graph), f"{name} is not a controller, a graph, or a function.")
    length = taps or (trained.taps if trained else suitable_taps(plant) if which is self_tuning else plant.taps)
    offered = _offered(plant, length, trained)
    wanted = {} if isinstance(which, Element | Graph) else inspect.signature(which).parameters
    own = {n: p.default for n, p in wanted.items() if p.default is not p.empty and n not in {*offered, "noise"}}
    own = own | arguments if inspect.isfunction(which) else {}
    if not isinstance(which, Element | Graph) and "noise" not in wanted:
        which = _call(which, **offered, **own)
        require(isinstance(which, Element | Graph), f"{name} must return a controller block or a graph.")
    if not isinstance(which, Element) and not wanted.keys() & {"plant", "model"}:
        graph = which if isinstance(which, Graph) else _call(which, noise=b.NoiseSource([0.0]), **offered, **own)
        require(
            same_plant(plant, b.named_plant("duct")) or (isinstance(graph, Graph) and has_plant(graph, plant)),
            f"{name} is a whole graph with paths of its own, so the plant given would have no effect. "
            "Name a controller, or a function that takes the plant.",
        )
    if taps and "taps" not in wanted and controller_taps(which):
        which = which.but(taps=taps) if isinstance(which, Element) else replace(which, {"y.taps": taps})
    return Recipe(name, plant, controller_taps(which) or length, trained, which, own)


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

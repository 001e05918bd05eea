"""The one type that stands for a system, whatever it was given as."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ... import blocks as b
from ...runtime import Element, require
from ..graph import Graph

OFFERED = ("noise", "plant", "model", "taps", "trained")


@dataclass(frozen=True)
class System:
    """``make`` takes any of noise, plant, model, taps and trained, and gives a controller or a whole graph.

    A learned system names the kind of model that it needs in ``training``, and the function that trains one in
    ``trainer``, by name because some import torch. That function also gets ``for_trainer``. ``taps`` gives its default
    length for a plant. A built-in system or a trained one has acoustic feedback taken off its reference; a
    user's own may want to meet it.
    """

    name: str
    make: Callable[..., Element | Graph]
    summary: str = ""
    training: str | None = None
    trainer: str = ""
    multichannel: bool = False
    taps: Callable[[b.Plant], int] = lambda plant: plant.taps
    is_built_in: bool = True
    for_trainer: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def own(cls, name: str, given: Any) -> System:
        """From a user's controller or graph, or a class or function that makes one. Its own default taps stand."""
        is_module = callable(getattr(given, "state_dict", None))
        require(not is_module, f"{name} is a torch module. Make it a block, with b.Torch(module, memory=...).")
        if inspect.isfunction(given) and not inspect.signature(given).parameters:
            given = made if isinstance(made := given(), b.Torch) else given
        if isinstance(given, b.Torch):

            def make(trained: b.TrainedModel | None = None) -> Element:
                return given.but(trained=trained or given.trained)

            trainer: dict[str, Any] = {
                "training": given.kind,
                "trainer": "own.training:train_own",
                "for_trainer": {"block": given},
            }
            return cls(given.caption(), make, multichannel=True, is_built_in=False, **trainer)
        if isinstance(given, Element | Graph):
            return cls(name, lambda: given, multichannel=True, is_built_in=False)
        require(callable(given), f"{name} is not a controller, a graph, or a function.")
        default = getattr(inspect.signature(given).parameters.get("taps"), "default", None)
        taps = (lambda _: default) if isinstance(default, int) else cls.taps
        return cls(name, given, multichannel=True, taps=taps, is_built_in=False)

    @property
    def wanted(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.make).parameters)

    @property
    def arguments(self) -> dict[str, Any]:
        """The optional arguments of the function that makes it, with their defaults."""
        own = {name: p.default for name, p in self.wanted.items() if p.default is not p.empty and name not in OFFERED}
        return own if inspect.isfunction(self.make) else {}

    def settings(self, parameters: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those that are its ``arguments``, and the rest by their paths. A bare name is the controller's."""
        own = {name: value for name, value in parameters.items() if name in self.arguments}
        return own, {n if "." in n else f"y.{n}": value for n, value in parameters.items() if n not in own}

    def made(self, **offered: Any) -> Element | Graph:
        wanted = self.wanted
        for name, parameter in wanted.items():
            is_optional = parameter.default is not parameter.empty or parameter.kind.name.startswith("VAR_")
            require(
                is_optional or name in offered,
                f"{self.name} needs '{name}'. A system can be given: {', '.join(offered)}.",
            )
        made = self.make(**{name: value for name, value in offered.items() if name in wanted})
        if "noise" in wanted:
            require(isinstance(made, Graph), f"{self.name} takes a noise, so it must return a Graph.")
        require(isinstance(made, Element | Graph), f"{self.name} must return a controller block or a graph.")
        return made

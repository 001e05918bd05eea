"""Any system, made ready for a sound card: supervised, limited, at its own rate, and with its slow work on threads."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import blocks as b
from ...blocks.design.responses import as_matrix
from ...graphs import Graph
from ...graphs.systems.feedforward import Neutralised
from ...graphs.systems.recipe import Recipe, prepare
from ...runtime import Array, Element, require
from ...runtime.engine.threaded import Threaded
from ...runtime.language.flatten import flatten
from .. import interventions
from .card import SoundCard

REHEARSAL_SECONDS, MOST_LOAD = 0.5, 0.7
STAND_IN_TAPS = 1024


@dataclass
class Choice:
    """What the user asked for. ``fs`` is the controller's rate, and ``options`` are those of ``graphs.system``."""

    system: Any
    fs: float
    parameters: Mapping[str, Any]
    options: dict[str, Any]
    announce: Callable[[str], None]

    def recipe(self, card: SoundCard, secondary: Array, feedback: Array | None, pair: b.Pair | None = None) -> Recipe:
        """The paths go from what the card plays. The simulator's loudspeaker has the other sign, so -y is played."""
        paths: Any = [
            None if path is None else b.path_at_rate(path, card.fs, self.fs) for path in (secondary, feedback)
        ]
        references, inverted = max(len(card.references), 1), None if paths[1] is None else -paths[1]
        plant = b.Plant(
            None, paths[0], self.fs, "sound card", feedback=inverted, references=references, drive_limit=card.limit
        )
        plant = pair.on(plant)[1] if pair else plant
        recipe = prepare(self.system, plant, announce=self.announce, **self.options)
        require(recipe.controller, f"{recipe.name} is a whole graph. Name a controller, which takes x, e or both.")
        assert recipe.controller
        recipe.controller = recipe.controller.but(**self.parameters)
        is_fed = card.references or "x" not in recipe.controller.interface().inputs
        require(is_fed, f"{recipe.name} needs a reference microphone. Give its channel, with --reference.")
        return recipe


def _wired(controller: Element, card: SoundCard) -> Graph:
    g, is_multichannel = Graph(card.fs), max(len(card.references), len(card.speakers), len(card.mics)) > 1
    g.x = b.Input(len(card.references) if len(card.references) > 1 else None)
    g.e = b.Input(len(card.mics) if is_multichannel else None)
    g.y = controller(**{port: getattr(g, port) for port in controller.interface().inputs})
    return g


class LiveController:
    """Calling it on a block of the card's inputs gives a block for its loudspeakers."""

    def __init__(self, recipe: Recipe, card: SoundCard) -> None:
        controller, plant, self.card, self.recipe = recipe.controller, recipe.plant, card, recipe
        assert controller
        if not interventions.reason_signals(flatten(_wired(controller, card))):
            controller = b.Supervised(controller, plant.model, card.limit)
        if plant.feedback is not None and "x" in controller.interface().inputs:
            controller = Neutralised(controller, plant)
        self.graph = _wired(controller if plant.fs == card.fs else b.AtRate(controller, plant.fs), card)
        netlist = flatten(self.graph)
        self._reason = interventions.reason_signals(netlist)[0]
        self._failures = self._reason.removesuffix("reason") + "failures"
        self._is_vector = {name: bool(netlist.instance(name).block.length) for name in ("x", "e")}  # type: ignore[union-attr]
        self.threads = Threaded(self.graph, ["y", "e", self._reason, self._failures])
        self.failures, self.reason = 0, 0

    def __call__(self, inputs: Array) -> Array:
        x, e = inputs[:, : len(self.card.references)], inputs[:, len(self.card.references) :]
        fed = {
            name: heard if self._is_vector[name] else heard[:, 0] for name, heard in (("x", x), ("e", e)) if heard.size
        }
        run = self.threads.feed(len(inputs), **fed)
        if len(run[self._failures]):
            self.failures, self.reason = run[self._failures][-1], run[self._reason][-1]
        return -run["y"].reshape(len(inputs), -1)

    def close(self) -> None:
        self.threads.close()


def stand_in_path(card: SoundCard, outputs: int) -> Array:
    random = np.random.default_rng(0)
    ringing = random.standard_normal((outputs, len(card.speakers), STAND_IN_TAPS)) * np.exp(
        -np.arange(STAND_IN_TAPS) / 200
    )
    return np.pad(np.diff(ringing) / 20, [(0, 0), (0, 0), (2 * card.block, 0)])


def rehearse(recipe: Recipe, card: SoundCard) -> None:
    """Compiles it, and refuses it unless it keeps up."""
    controller, spent = LiveController(recipe, card), []
    blocks = np.random.default_rng(0).normal(
        0, 0.01, (max(round(REHEARSAL_SECONDS * card.fs / card.block), 8), card.block, len(card.inputs))
    )
    try:
        for block in blocks:
            began = time.perf_counter()
            speakers = controller(block).shape[1]
            spent.append(time.perf_counter() - began)
    finally:
        controller.close()
    require(speakers == as_matrix(recipe.plant.secondary).shape[1], f"{recipe.name} drives {speakers} loudspeaker(s).")
    load = float(np.median(spent)) * card.fs / card.block
    require(
        load < MOST_LOAD,
        f"{recipe.name} cannot keep up: it needs {load:.0%} of each block. Use fewer taps, a larger block, or a lower "
        "--control-fs.",
    )

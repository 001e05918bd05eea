"""On a plant, a controller works from what that plant's microphones measured."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import blocks as b
from ...runtime import Element, require

GIVEN_MODEL = (
    "The controller was built with another model of the secondary path, and was given this plant's. To keep its own, "
    "pass own_model=True."
)


def _own(block: Element) -> dict[str, Any]:
    """Its parameters, unless it has paths of its own, as one at another rate does."""
    return {} if isinstance(block, b.AtRate | b.PerChannel | b.Plant) else block.parameters()


def _within(block: Element) -> Iterator[tuple[str, Any]]:
    """Its parameters, and then those of the blocks among them."""
    given = _own(block)
    yield from given.items()
    for inner in given.values():
        yield from _within(inner) if isinstance(inner, Element) else ()


def with_model_of(controller: Element, plant: b.Plant) -> Element:
    """With the plant's model in place of its outermost parameter ``model``, and of every copy of that inside it."""
    own = next(
        (value for name, value in _within(controller) if name == "model" and isinstance(value, np.ndarray)), None
    )
    if own is None or np.array_equal(own.squeeze(), (model := plant.measured().model).squeeze()):
        return controller
    fitting = model.reshape(1, 1, -1) if own.ndim == 3 and model.ndim == 1 else model

    def refitted(block: Element) -> Element:
        given = _own(block)
        inner = {name: refitted(value) for name, value in given.items() if isinstance(value, Element)}
        is_copy = isinstance(given.get("model"), np.ndarray) and np.array_equal(given["model"], own)
        return block.but(**inner, **({"model": fitting} if is_copy else {})) if inner or is_copy else block

    return refitted(controller) if own.ndim == fitting.ndim else controller


def check_training(controller: Element, plant: b.Plant) -> None:
    for _, value in () if isinstance(controller, b.VirtualSensing) else _within(controller):
        if isinstance(value, b.TrainedModel):
            check_trained_for(value, plant)


def check_trained_for(model: b.TrainedModel, plant: b.Plant) -> None:
    differences = ["sample rate"] if model.plant.fs != plant.fs else model.differences(plant)
    require(
        not differences,
        f"this model was trained for the plant '{model.plant.name}', and '{plant.name}' differs in its "
        f"{' and '.join(differences)}. Train again, or allow it with --other-plant, or other_plant=True.",
    )

"""The loop that every ready-made system shares: a noise, a plant and a controller."""

from __future__ import annotations

from typing import Any

from ... import blocks as b
from ...blocks.plants.plant import through
from ...blocks.signal.filters import path_filter
from ...runtime import Element, Signal, require
from ..graph import Graph
from .inputs import as_source, staged


def feedforward(
    noise: Any,
    plant: b.Plant,
    controller: Element,
    *,
    at_reference: Any = None,
    at_error: Any = None,
    neutralised: bool = False,
) -> Graph:
    """A graph with the signals x (the noise), d (its sound at the microphone), y (all that is sent) and e = d - S*y.

    The controller has an input ``x``, an input ``e``, or both, and is wired to nothing else. ``at_reference`` and
    ``at_error`` are interference that only that microphone picks up; it is no part of x or e. With ``neutralised``, the
    plant's acoustic feedback, as it was measured, is taken off the reference.
    """
    ports = controller.interface().inputs
    require(
        ports.keys() <= {"x", "e"},
        f"a controller's inputs are x and e, and {type(controller).__name__} has {', '.join(ports)}.",
    )
    g = Graph(plant.fs)
    g.x, g._plant = staged(noise, plant)
    x, _, e = g._plant.wire(g, g.x, g.y)
    sensed = {"x": _with(x, at_reference), "e": _with(e, at_error)}
    if neutralised and (known := g._plant.measured()).feedback is not None:
        g.x_clean = without_feedback(known, sensed["x"], g.y)
        sensed["x"] = g.x_clean
    g.y = controller(**{port: sensed[port] for port in ports})
    return g


def without_feedback(known: b.Plant, x: Signal, y: Signal) -> Signal:
    assert known.feedback is not None
    return x - path_filter(known.feedback)(through(known.drive_curves(), y))


def _with(heard: Signal, interference: Any) -> Signal:
    return (
        heard
        if interference is None
        else heard + (interference if isinstance(interference, Signal) else as_source(interference))
    )

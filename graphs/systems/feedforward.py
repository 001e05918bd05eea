"""The loop that every ready-made system shares: a noise, a plant and a controller."""

from __future__ import annotations

import math
from typing import Any

from ... import blocks as b
from ...runtime import Element, Signal, require
from ..graph import Graph


def as_source(noise: Any) -> Element:
    """A source as it is; a file or an array through NoiseSource."""
    return noise if isinstance(noise, Element) else b.NoiseSource(noise)


def feedforward(
    noise: Any, plant: b.Plant, controller: Element, *, at_reference: Any = None, at_error: Any = None
) -> Graph:
    """A graph with the signals x (reference), d (noise at the microphone), y (all that is sent) and e = d - S*y.

    The controller has an input ``x``, an input ``e``, or both, and is wired to nothing else. ``at_reference`` and
    ``at_error`` are interference that only that sensor picks up; it is no part of x or e.
    """
    g, changed = Graph(plant.fs), plant.changed
    g.x = as_source(noise)
    radiated = g.x if plant.primary_limit == math.inf else b.Saturation(plant.primary_limit)(g.x)
    g.d = b.PrimaryPath(plant.primary, changed and changed.primary, plant.change_at)(radiated)

    ports = controller.interface().inputs
    require(
        ports.keys() <= {"x", "e"},
        f"a controller's inputs are x and e, and {type(controller).__name__} has {', '.join(ports)}.",
    )
    sensed = {
        "x": g.x if at_reference is None else g.x + at_reference,
        "e": g.e if at_error is None else g.e + at_error,
    }
    g.y = controller(**{port: sensed[port] for port in ports})

    played = _loudspeakers(plant, g.y)
    anti = b.SecondaryPath(plant.secondary, changed and changed.secondary, plant.change_at)(played)
    g.e = b.ErrorMic(plant.sensor_noise, len(plant.secondary) if plant.is_multichannel else None)(g.d, anti)
    return g


def _loudspeakers(plant: b.Plant, y: Signal) -> Signal:
    if plant.speaker_eta2 == math.inf:
        return y
    return b.Loudspeaker(plant.speaker_eta2)(y)

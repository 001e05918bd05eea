"""What can be read off a graph that a user wired, when it is run as a system."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import blocks as b
from ...runtime import Element, sample_rate
from ...runtime.language.flatten import flatten
from ..graph import Graph, replace


def block_behind(graph: Graph, name: str) -> Element | None:
    netlist = flatten(graph)
    instance = netlist.wirings.get(name) or netlist.primitives.get(name)
    return instance.block if instance else None


def controller_taps(system: Any) -> int | None:
    """The ``taps`` of a controller, or of the block behind a graph's y."""
    controller = block_behind(system, "y") if isinstance(system, Graph) else system
    taps = controller.parameters().get("taps") if isinstance(controller, Element) else None
    return taps if isinstance(taps, int) else None


def with_noise(graph: Graph, source: Element) -> Graph:
    """Another source for x. A recording keeps the old one's band and level, unless it has its own."""
    old = block_behind(graph, "x")
    if isinstance(old, b.NoiseSource) and isinstance(source, b.NoiseSource):
        source = source.but(band=source.band or old.band, level=source.level or old.level)
    return replace(graph, {"x": source})


def has_plant(graph: Graph, plant: b.Plant) -> bool:
    """Whether a graph runs at this plant's rate, through its paths, with its noise and saturation."""
    netlist = flatten(graph)
    blocks = [instance.block for instance in (*netlist.wirings.values(), *netlist.primitives.values())]

    def has(kind: type, name: str, value: Any) -> bool:
        return any(isinstance(block, kind) and np.array_equal(getattr(block, name), value) for block in blocks)

    return (
        sample_rate(graph) == plant.fs
        and has(b.PrimaryPath, "response", plant.primary)
        and has(b.SecondaryPath, "response", plant.secondary)
        and has(b.PrimaryPath, "change_at", plant.changed and (plant.change_at,))
        and (not plant.sensor_noise or has(b.ErrorMic, "noise", plant.sensor_noise))
        and (plant.speaker_eta2 == np.inf or has(b.Loudspeaker, "eta2", plant.speaker_eta2))
        and (plant.primary_limit == np.inf or has(b.Saturation, "limit", plant.primary_limit))
        and np.array_equal(plant.model, plant.secondary)
    )


def same_plant(one: b.Plant, other: b.Plant) -> bool:
    keys = ((p.training_key(), p.secondary.tobytes(), p.sensor_noise, p.change_at) for p in (one, other))
    return len(set(keys)) == 1

"""What can be read off a graph that a user wired, when it is run as a system."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import blocks as b
from ...runtime import Element, sample_rate
from ...runtime.language.flatten import flatten
from ...runtime.storage.fingerprint import fingerprint
from ..graph import Graph, replace
from .feedforward import feedforward


def block_behind(graph: Graph, name: str) -> Element | None:
    instance = flatten(graph).instance(name)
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
    """Whether a graph runs at this plant's rate, and has each of its acoustic blocks."""
    is_alike = sample_rate(graph) == plant.fs and np.array_equal(plant.model, plant.secondary)
    return is_alike and _acoustics(feedforward([0.0], plant, b.Gain(0))) <= _acoustics(graph)


def _acoustics(graph: Graph) -> set[str | None]:
    netlist = flatten(graph)
    blocks = [i.block for i in (*netlist.wirings.values(), *netlist.primitives.values()) if i.block.acoustic]
    bare = (block for block in blocks if not isinstance(block, b.ErrorMic) or block.noise or block.snr_db < np.inf)
    return {fingerprint(type(block).__name__, block.parameters() | {"fs": None}) for block in bare}

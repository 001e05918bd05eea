"""What a study's seed varies beyond the random sources: a tone's phase, and where a recording starts."""

from __future__ import annotations

import functools
from typing import Any

import networkx as nx
import numpy as np

from .. import blocks as b
from ..graphs import Graph
from ..runtime import Array, Context, derived
from ..runtime.language.flatten import flatten
from ..runtime.language.netlist import Netlist
from ..runtime.language.order import dependencies


class _StartedElsewhere(b.NoiseSource):
    """``share`` chooses the start. A run that passes the recording's end meets that seam before it is scored."""

    share: float = 0.0
    seconds: float | None = None
    run: int = derived()

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.run = round(self.seconds * context.fs) if self.seconds else len(self.samples)

    def read(self, start: int, count: int) -> Array:
        length = len(self.samples)
        first = self.share * (length - self.run) if 2 * self.run <= length else -self.share * min(self.run, length) / 2
        return super().read(start + int(first), count)


def noises_of(graph: Graph) -> dict[str, Any]:
    """The blocks behind its noise, and those that were recorded together with it."""
    netlist = flatten(graph)
    if "x" not in netlist.signals:
        return {}
    noise, *tied = (netlist.wire(name).instance for name in ("x", "d", "rpm") if name in netlist.signals)
    names = sorted({noise, *nx.ancestors(dependencies(netlist, direct_only=False), noise), *tied})
    return {name: block for name in names if type(block := netlist.primitives[name].block) in (b.NoiseSource, b.Tone)}


def varied(graph: Graph, noises: dict[str, Any], seed: int, seconds: float | None) -> Graph:
    random, changes = np.random.default_rng([seed, 1]), dict[str, Any]()
    share = random.random()
    for name, block in noises.items():
        if isinstance(block, b.NoiseSource):
            changes[name] = _StartedElsewhere(**block.parameters(), share=share, seconds=seconds)
        elif block.frequency:
            changes[name] = block.but(phase=block.phase + random.uniform(0, 2 * np.pi))
    return graph._edited(functools.partial(_put, changes))


def _put(blocks: dict[str, Any], netlist: Netlist) -> None:
    for name, block in blocks.items():
        netlist.primitives[name].block = block

"""Wanted sound that goes through the same loudspeakers: how it should sound, and what a controller did to it."""

from __future__ import annotations

import networkx as nx
import numpy as np
import scipy

from .. import blocks as b
from ..blocks.design.responses import power_of_two
from ..graphs import Graph
from ..graphs.cuts import Place, cut, output_of, silence
from ..runtime import Array, Source
from ..runtime.language.design import Design
from ..runtime.language.order import dependencies

SEGMENT_SECONDS, FEWEST_SEGMENTS, MOST_SAMPLES = 0.5, 16, 2**20
LEAST_DB = -120.0


def playback_alone(graph: Graph, design: Design, twin: Design, no_control: str, heard: list[str]) -> Graph | None:
    """The graph with all else silent, or None if it has no playback.

    That is the signal ``playback``, and any recording that reaches the error only through the loudspeakers, past y.
    """
    netlist, links = design.netlist, dependencies(design.netlist, direct_only=False)
    links.remove_node(netlist.wire("y").instance)
    sources = [name for name, unit in design.units.items() if isinstance(unit.running, Source)]
    reach = nx.ancestors(links, error) if (error := netlist.wire("e").instance) in links else set()
    wanted = {name for name in sources if name in reach and isinstance(netlist.primitives[name].block, b.NoiseSource)}
    if "playback" in netlist.signals and (named := netlist.wire("playback").instance) in reach:
        wanted |= {named, *nx.ancestors(links, named)}
    noise = twin.netlist.wire(no_control).instance
    wanted -= {noise, *nx.ancestors(dependencies(twin.netlist, direct_only=False), noise)}
    if not wanted:
        return None
    silenced: list[Place] = ["y", *(output_of(name) for name in sources if name not in wanted)]
    return cut(graph, {place: silence(design, place) for place in silenced}, {name: name for name in heard})


class Harm:
    """The part of the error that is coherent with the playback, against the playback's own power."""

    def __init__(self, fs: float) -> None:
        self.fs, self.pieces = fs, list[Array]()

    def add(self, wanted: Array, error: Array) -> None:
        if sum(piece.shape[1] for piece in self.pieces) < MOST_SAMPLES:
            self.pieces.append(np.array([wanted, error]).reshape(2, len(error), -1))

    def decibels(self) -> float | None:
        """Other sound is coherent by chance, by one part in the number of segments. That is taken off."""
        both = np.concatenate(self.pieces, axis=1) if self.pieces else np.zeros((2, 0, 1))
        length = min(power_of_two(SEGMENT_SECONDS * self.fs), both.shape[1] // FEWEST_SEGMENTS)
        if length < 2 or not both[0].any():
            return None
        frames = both[:, : both.shape[1] // length * length].reshape(2, -1, length, both.shape[2])
        wanted, error = scipy.fft.rfft(frames * scipy.signal.get_window("hann", length)[:, None], axis=2)
        products, power = wanted.conj() * error, np.square(np.abs(wanted))
        agreed = np.abs(products.sum(axis=0)) ** 2 - np.square(np.abs(products)).sum(axis=0)
        possible = power.sum(axis=0) ** 2 - np.square(power).sum(axis=0)
        share = (agreed / (possible + 1e-300) * power.sum(axis=0)).sum() / power.sum()
        return float(10 * np.log10(max(share, 10 ** (LEAST_DB / 10))))

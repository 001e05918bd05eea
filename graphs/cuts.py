"""A graph with some wires cut: the same plant with its loudspeaker silent, or a loop that is opened to be measured."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

import numpy as np

from .. import blocks as b
from ..runtime import Array, Element, GraphError, Simulation, Source, require
from ..runtime.errors import caller, located
from ..runtime.language.design import Design
from ..runtime.language.netlist import Instance, Netlist, Wire
from ..runtime.limits import MAX_TAPS
from .ablation import feeding
from .graph import Graph

Place = str | Callable[[Netlist], Wire]  # a signal's name, or a way to find its wire
FED = "~fed"
SMALL = 1e-7  # of full scale: so small an impulse meets no saturation
NEGLIGIBLE = 1e-22  # of a response's energy


class Endless(GraphError):
    """A response that does not die away."""


def cut(graph: Graph, stand_ins: Mapping[Place, Element], kept: Mapping[str, Place]) -> Graph:
    """A copy in which the readers of each wire in ``stand_ins`` read that source.

    Its signals are those in ``kept``, and all that they do not need is gone. A wire that is cut and also kept gives
    what its own driver does.
    """
    return graph._edited(functools.partial(_cut, stand_ins, kept))


def _cut(stand_ins: Mapping[Place, Element], kept: Mapping[str, Place], netlist: Netlist) -> None:
    def wire_at(place: Place) -> Wire:
        return netlist.wire(place) if isinstance(place, str) else place(netlist)

    signals, moved = {name: wire_at(place) for name, place in kept.items()}, {}
    for number, (place, source) in enumerate(stand_ins.items()):
        fed = sum(name.startswith(FED) for name in signals)
        name, wire = f"{FED}{fed or ''}" if isinstance(source, b.Input) else f"~{number}", wire_at(place)
        period = 0 if isinstance(source, b.Constant) else netlist.primitives[wire.instance].period or 1
        netlist.primitives[name], moved[wire] = Instance(name, source, None, None, period=period), Wire(name)
        signals |= {name: Wire(name)} if name.startswith(FED) else {}
    for instance in netlist.primitives.values():
        instance.inputs = {port: moved.get(wire, wire) for port, wire in instance.inputs.items()}
    needed = feeding(netlist, {wire.instance for wire in signals.values()})
    netlist.primitives = {name: instance for name, instance in netlist.primitives.items() if name in needed}
    netlist.signals = signals


def output_of(name: str) -> Place:
    """The wire that a block or a wiring of one output drives."""
    return lambda netlist: next(iter(netlist.instance(name).outputs.values()))  # type: ignore[union-attr]


def silence(design: Design, place: Place) -> b.Constant:
    wire = design.netlist.wire(place) if isinstance(place, str) else place(design.netlist)
    return b.Constant(design.type_of(wire).zeros())


def frozen(graph: Graph, design: Design, seconds: float) -> Graph:
    """With each acoustic path held as it is at a time."""
    changes = {}
    for name, instance in design.netlist.wirings.items():
        if isinstance(path := instance.block, b.AcousticPath) and path.changed:
            changes[name] = path.but(response=path.response_at(seconds), changed=None, change_at=None)
    return graph._changed(changes)


class Opened:
    """A graph that is fed at one signal and heard at another. Its sources are silent, unless they are ``playing``."""

    def __init__(self, graph: Graph, source: str, target: str, seconds: float = 0.0, *, playing: bool = False) -> None:
        design = Design(graph)
        self.given, self.taken = (design.type_of(design.netlist.wire(name)) for name in (source, target))
        require(
            self.given.period == self.taken.period
            and not self.given.hop
            and complex not in (self.given.number, self.taken.number),
            f"'{source}' and '{target}' must be real, and change at every sample of one clock.",
        )
        self.fs = design.netlist.fs / self.given.period
        silenced = b.Input if playing else Source
        sources = [output_of(name) for name, unit in design.units.items() if isinstance(unit.running, silenced)]
        stand_ins: dict[Place, Element] = {place: silence(design, place) for place in sources}
        self.graph = cut(frozen(graph, design, seconds), stand_ins | {source: b.Input(self.given.shape)}, {"~": target})

    def started(self) -> Simulation:
        return Simulation(self.graph, record="~", every=1)

    def answer(self, simulation: Simulation, fed: Array) -> Array:
        """A row for each sample, and a column for each channel."""
        return simulation.feed(**{FED: fed.reshape(-1, *self.given.shape)})["~"].reshape(len(fed), -1)

    def impulse_response(self, size: float = SMALL, integrators: int = 0) -> Array:
        """Shaped (output, input, tap). It is followed for as long as the blocks have memory, and until it dies away.

        With ``integrators``, it is the response to so many differences of an impulse, which cancel them.
        """
        pulse = size * np.polynomial.polynomial.polypow([1.0, -1.0], integrators)
        columns = [self._column(np.outer(pulse, channel)) / size for channel in np.eye(self.given.size)]
        length = max(map(len, columns))
        return np.array([np.pad(column, [(0, length - len(column)), (0, 0)]) for column in columns]).transpose(2, 0, 1)

    def _column(self, impulse: Array) -> Array:
        struck, resting = self.started(), self.started()
        states = (unit.running.saved_state().values() for unit in struck.design.units.values())
        memory = sum(len(value) for values in states for value in values if value.ndim)
        fed, pieces, energy = np.pad(impulse, [(0, min(memory, MAX_TAPS) + 64), (0, 0)]), [], 0.0
        while True:
            pieces.append(self.answer(struck, fed) - self.answer(resting, 0 * fed))
            energy, length = energy + np.square(pieces[-1]).sum(), sum(map(len, pieces))
            if np.square(pieces[-1][-len(fed) // 2 :]).sum() <= NEGLIGIBLE * energy:
                return np.concatenate(pieces)
            if length > 2 * MAX_TAPS:
                raise Endless(located(caller(), f"its response has not died away after {length} samples."))
            fed = np.zeros((length, impulse.shape[1]))

"""Setting blocks up, and giving every wire its kind, length and rate."""

from __future__ import annotations

import copy
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from .block import Primitive, Source
from .errors import AntiphaseError, suggestion
from .netlist import Instance, Netlist, Wire
from .ports import SINGLE_OUTPUT, Kind, WireType
from .schedule import evaluation_order


class Context:
    """What a block may learn and declare in ``setup``."""

    def __init__(self, design: Design, instance: Instance) -> None:
        self.fs = design.netlist.fs
        self._design = design
        self._instance = instance
        self._produced: dict[str, tuple[Kind, int | None]] = {}
        self._expected: dict[str, int] = {}
        self._hop: int | None = None
        self._duration: int | None = None

    @property
    def seed(self) -> int:
        """A seed of this block's own, made from the run's seed and the block's name."""
        text = f"{self._design.seed}:{self._instance.name}"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])

    def wire_type(self, port: str) -> WireType:
        return self._design.input_type(self._instance, port)

    def length(self, port: str) -> int:
        """The length of the vector on an input; 1 for a sample."""
        return self.wire_type(port).length or 1

    def expect(self, port: str, length: int) -> None:
        """Insist on an input's length. Unlike ``length``, this works for any input in any feedback loop."""
        self._expected[port] = length

    def same_length(self, first: str, second: str) -> None:
        """Insist that two inputs, where both are vectors, are equally long."""
        one, other = self.wire_type(first), self.wire_type(second)
        matched = None in (one.length, other.length) or one.length == other.length
        self.require(matched, f"'{first}' is {one}, and '{second}' is {other}.")

    def produce(self, length: int | None, port: str = SINGLE_OUTPUT, *, kind: Kind | None = None) -> None:
        """Declare an output's length. Otherwise it is found by calling ``output`` once, on a copy, with zeros."""
        self._produced[port] = (kind or (Kind.SAMPLE if length is None else Kind.VECTOR), length)

    def fire_every(self, hop: int) -> None:
        """Make ``output`` a frame-rate method: it runs at samples 0, hop, 2 hop, ..., and its value is held between."""
        self.require(hop >= 1, "a hop must be at least 1 sample.")
        self._hop = int(hop)

    def lasts(self, samples: int) -> None:
        """Declare a source's natural length, which a run takes when it is given none."""
        self._duration = samples

    def require(self, condition: object, message: str) -> None:
        if not condition:
            raise self._instance.error(message)


@dataclass
class Unit:
    """A block that is set up and ready to run. A hop of None means every sample."""

    instance: Instance
    running: Any
    output_hop: int | None
    duration: int | None
    update_hop: int | None = None


class Design:
    """A checked netlist: every block set up and every wire typed."""

    def __init__(self, netlist: Netlist, seed: int) -> None:
        self.netlist = netlist
        self.seed = seed
        self.units: dict[str, Unit] = {}
        self._types: dict[Wire, WireType] = {}
        self._contexts: dict[str, Context] = {}
        self.order = evaluation_order(netlist)
        for name in self.order:
            if name not in self.units:
                self._set_up(netlist.primitives[name])
        for unit in self.units.values():
            self._check_inputs(unit)
        for wire in netlist.signals.values():
            self.type_of(wire)

    def type_of(self, wire: Wire) -> WireType:
        instance = self.netlist.primitives[wire.instance]
        if wire.instance not in self._contexts:
            self._set_up(instance)
        if wire.instance not in self.units:
            raise instance.error("its length depends on itself through a loop. Use context.expect on one input.")
        if wire not in self._types:
            unit, variable = self.units[wire.instance], wire.port.removeprefix("@")
            known = unit.running._initial_state
            if variable not in known:
                raise instance.error(f"it has no state variable '{variable}'.{suggestion(variable, known)}")
            value = getattr(unit.running, variable)
            if np.asarray(value).dtype.kind not in "biuf":
                raise instance.error(f"'{variable}' is not a real number or array, so it cannot be probed.")
            self._types[wire] = WireType(*_kind_of(value), unit.output_hop)
        return self._types[wire]

    def input_type(self, instance: Instance, port: str) -> WireType:
        wire, wanted = instance.inputs[port], instance.block.interface().inputs[port]
        found = self.type_of(wire)
        # A label reads as a number; nothing else converts.
        fits = wanted.kind in (found.kind, Kind.VALUE) or (wanted.kind, found.kind) == (Kind.SAMPLE, Kind.LABEL)
        if not fits:
            raise instance.error(f"the input '{port}' takes {wanted.kind.value}, and {self._called(wire)} is {found}.")
        if wanted.framed and found.hop is None:
            raise instance.error(
                f"the input '{port}' takes a frame-rate signal, and {self._called(wire)} changes every sample. "
                "Put a FrameBuffer or a Hold before it."
            )
        return found

    def _called(self, wire: Wire) -> str:
        return f"'{self.netlist.name_of(wire)}'"

    def _set_up(self, instance: Instance) -> None:
        block, interface = instance.block, instance.block.interface()
        assert isinstance(block, Primitive)
        context = self._contexts[instance.name] = Context(self, instance)
        running = block._instantiate(context)
        hop = self._hop_of(instance, interface.direct) or context._hop
        if hop is None and getattr(block, "memoryless", False):
            hops = {self.input_type(instance, port).hop for port in interface.direct}
            hop = hops.pop() if len(hops) == 1 else None
        for port, declared in interface.outputs.items():
            if port in context._produced:
                kind, length = context._produced[port]
            elif isinstance(block, Source):
                kind, length = Kind.SAMPLE, None
            elif declared.kind in (Kind.SAMPLE, Kind.LABEL):
                kind, length = declared.kind, None
            else:
                kind, length = self._try_output(instance, running, port)
            self._types[Wire(instance.name, port)] = WireType(kind, length, hop)
        self.units[instance.name] = Unit(instance, running, hop, context._duration)

    def _try_output(self, instance: Instance, running: Any, port: str) -> tuple[Kind, int | None]:
        interface = instance.block.interface()
        self._check_lengths(instance, interface.direct)
        types = [self.input_type(instance, name) for name in interface.direct]
        zeros: list[Any] = [np.zeros(wire.shape, wire.dtype)[()] for wire in types]
        try:
            with np.errstate(all="ignore"):
                result = copy.deepcopy(running).output(*zeros)
        except AntiphaseError:
            raise
        except Exception as error:
            raise instance.error(f"its output method fails on zeros: {error}") from error
        value = getattr(result, port) if interface.bundle else result
        dimensions = (1,) if interface.outputs[port].kind is Kind.VECTOR else (0, 1)
        if np.ndim(value) not in dimensions:
            raise instance.error(f"it should give {interface.outputs[port].kind.value}, not shape {np.shape(value)}.")
        return _kind_of(np.asarray(value, float))

    def _hop_of(self, instance: Instance, ports: tuple[str, ...]) -> int | None:
        """A method with Frame inputs runs when they do."""
        inputs = instance.block.interface().inputs
        hops = {port: self.input_type(instance, port).hop for port in ports if inputs[port].framed}
        if len(set(hops.values())) > 1:
            rates = ", ".join(f"'{port}' every {hop} samples" for port, hop in hops.items())
            raise instance.error(f"its frame inputs come at different rates: {rates}.")
        return next(iter(hops.values()), None)

    def _check_lengths(self, instance: Instance, ports: tuple[str, ...]) -> None:
        for port in ports:
            found, length = self.input_type(instance, port), self._contexts[instance.name]._expected.get(port)
            if length is not None and found.length != length:
                source = self._called(instance.inputs[port])
                raise instance.error(f"the input '{port}' takes a vector of {length}, and {source} is {found}.")

    def _check_inputs(self, unit: Unit) -> None:
        interface = unit.instance.block.interface()
        self._check_lengths(unit.instance, tuple(interface.inputs))
        unit.update_hop = self._hop_of(unit.instance, interface.delayed) if interface.delayed else unit.output_hop


def _kind_of(value: Any) -> tuple[Kind, int | None]:
    if np.ndim(value):
        return Kind.VECTOR, int(np.size(value))
    return (Kind.LABEL if isinstance(value, int) else Kind.SAMPLE), None

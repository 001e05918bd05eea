"""Setting every block up, and giving every wire its number kind, shape and rate."""

from __future__ import annotations

import copy
import itertools
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import AntiphaseError, GraphError, raised_at, suggestion
from .block import Element, Primitive, Source
from .context import Context
from .netlist import PROBE, Instance, Wire
from .order import ordered
from .ports import Form, WireType, number_of
from .scope import Runnable

MOST_ATTEMPTS = 64  # at guessing the shapes that go round the loops


@dataclass
class Unit:
    """A block that is set up and ready to run. A hop of None means every sample.

    A frozen block keeps what it has learned. At the frame rate it is not run, and otherwise each change is undone.
    """

    instance: Instance
    running: Any
    context: Context
    outputs: dict[str, WireType]
    hop: int | None
    update_hop: int | None = None
    is_frozen: bool = False

    def stride(self, method: str) -> int:
        """The method runs at every this many samples of the graph."""
        return self.instance.period * ((self.update_hop if method == "update" else self.hop) or 1)


class _NotYet(BaseException):
    """A block asked about a wire whose driver is not set up. It is no Exception, so that no ``setup`` swallows it."""

    def __init__(self, wire: Wire) -> None:
        self.wire = wire


class Design:
    """A checked netlist: every block set up and every wire typed.

    A shape that goes round a loop is guessed, a sample first, and the guess is corrected until it comes back the same.
    Blocks that are as they were in ``earlier`` are not set up again: they go on running.
    """

    def __init__(
        self, graph: Runnable, seed: int = 0, earlier: Design | None = None, *, is_exported: bool = False
    ) -> None:
        self.netlist, self.order = ordered(graph)
        self.seed, self.changes, self.is_exported = seed, graph._changes, is_exported
        self.units: dict[str, Unit] = {}
        self._spare = {name: [unit] for name, unit in earlier.units.items()} if earlier else {}
        self._guesses: dict[Wire, list[WireType]] = {}  # the one in use, and then those still to try
        first_error = None
        for _ in range(MOST_ATTEMPTS):
            try:
                if self._attempt():
                    return
            except GraphError as error:
                first_error = first_error or error
                if not self._next_guess():
                    break
        if first_error:
            raise first_error
        guessed = next(iter(self._guesses))
        raise self.netlist.primitives[guessed.instance].error("its shape grows each time round its loop.")

    def type_of(self, wire: Wire) -> WireType:
        unit = self.units[wire.instance]
        if not wire.port.startswith(PROBE):
            return unit.outputs[wire.port]
        variable, known = wire.port.removeprefix(PROBE), unit.running._initial_state
        if variable not in known:
            raise unit.instance.error(f"it has no state variable '{variable}'.{suggestion(variable, known)}")
        value = np.asarray(getattr(unit.running, variable))
        return WireType(number_of(value.dtype), value.shape, unit.instance.period, unit.hop)

    def __fingerprint__(self) -> Any:
        """The blocks as they are after ``setup``, so that whatever they read there counts."""
        blocks = [(name, unit.instance.inputs, unit.instance.period, unit.running) for name, unit in self.units.items()]
        return self.netlist.fs, sorted(self.netlist.signals.items()), sorted(blocks, key=lambda entry: entry[0])

    def _attempt(self) -> bool:
        """Set all blocks up. False if a guess was wrong, and has been corrected.

        A wrong guess may make some blocks fail while the others show the right shape, so errors wait until the end.
        """
        self.units, errors = {}, list[GraphError]()
        ready, waiting = deque(self.order), defaultdict[Wire, list[str]](list)
        while ready or (waiting and not errors):
            if not ready:
                ready.extend(waiting.pop(self._guess(waiting)))
            name = ready.popleft()
            try:
                self.units[name] = self._unit(self.netlist.primitives[name])
            except _NotYet as pause:
                waiting[pause.wire].append(name)
            except GraphError as error:
                errors.append(error)
            else:
                for wire in [wire for wire in waiting if wire.instance == name]:
                    ready.extend(waiting.pop(wire))
        wrong = [
            w for w, guesses in self._guesses.items() if w.instance in self.units and guesses[0] != self.type_of(w)
        ]
        for wire in wrong:
            self._guesses[wire][0] = self.type_of(wire)
        if wrong:
            return False
        if errors:
            raise errors[0]
        for unit in self.units.values():
            self._check_inputs(unit)
        for wire in self.netlist.signals.values():
            self.type_of(wire)
        return True

    def _guess(self, waiting: dict[Wire, list[str]]) -> Wire:
        """Guess at a wire that ``update`` methods are waiting for, from the shapes that are known so far.

        What a frame-rate block gives can have any shape, so it is guessed last.
        """

        def is_delayed(wire: Wire, name: str) -> bool:
            instance = self.netlist.primitives[name]
            return wire not in map(instance.inputs.get, instance.block.interface().direct)

        def takes_frames(wire: Wire) -> bool:
            blocks = (self.netlist.primitives[name].block for name in (wire.instance, *waiting[wire]))
            return any(port.framed for block in blocks for port in block.interface().inputs.values())

        wire = min((w for w, names in waiting.items() if any(is_delayed(w, name) for name in names)), key=takes_frames)
        known = [found for unit in self.units.values() for found in unit.outputs.values()]
        stalled = (self.netlist.primitives[name].block for names in waiting.values() for name in names)
        shapes = [np.shape(v) for block in stalled for v in block.parameters().values() if isinstance(v, np.ndarray)]
        extents = [WireType(shape=(n,)) for shape in (*shapes, *(found.shape for found in known)) for n in shape]
        period = self.netlist.primitives[wire.instance].period
        options = dict.fromkeys(option._replace(period=period) for option in (WireType(), *known, *extents))
        self._guesses[wire] = sorted(options, key=lambda option: len(option.shape))
        return wire

    def _next_guess(self) -> bool:
        while self._guesses:
            wire, guesses = self._guesses.popitem()
            if len(guesses) > 1:
                self._guesses[wire] = guesses[1:]
                return True
        return False

    def _input_type(self, instance: Instance, port: str) -> WireType:
        wire, wanted = instance.inputs[port], instance.block.interface().inputs[port]
        if wire.instance not in self.units and wire not in self._guesses:
            raise _NotYet(wire)
        found = self.type_of(wire) if wire.instance in self.units else self._guesses[wire][0]
        if not wanted.takes(found):
            raise instance.error(f"the input '{port}' takes {wanted}, and {self._called(wire)} is {found}.")
        if wanted.framed and found.hop is None:
            raise instance.error(
                f"the input '{port}' takes a frame-rate signal, and {self._called(wire)} changes every sample. "
                "Put a FrameBuffer or a Hold before it."
            )
        return found

    def _called(self, wire: Wire) -> str:
        return f"'{self.netlist.name_of(wire)}'"

    def _unit(self, instance: Instance) -> Unit:
        for unit in self._spare.setdefault(instance.name, []):
            if unit.instance.period == instance.period and _same(unit.instance.block, instance.block):
                asked = unit.context._asked
                if all(self._input_type(instance, port) == found for port, found in asked.items()):
                    return Unit(instance, unit.running, unit.context, unit.outputs, unit.hop)
        self._spare[instance.name].append(self._set_up(instance))
        return self._spare[instance.name][-1]

    def _set_up(self, instance: Instance) -> Unit:
        block, interface = instance.block, instance.block.interface()
        assert isinstance(block, Primitive)
        context = Context(instance, self)
        hop = self._hop_of(context, interface.direct)
        try:
            running = block._instantiate(context)
        except MemoryError:
            raise instance.error("there is not enough memory for it.") from None
        hop = hop or context._hop
        if hop is None and getattr(block, "memoryless", False):
            hops = {found.hop for found in map(context.wire_type, interface.direct) if found.period}
            hop = hops.pop() if len(hops) == 1 else None
        outputs = {}
        for port, declared in interface.outputs.items():
            bits = None
            if port in context._produced:
                shape, number, bits = context._produced[port]
            elif isinstance(block, Source) or declared.form is Form.SAMPLE:
                shape, number = (), None
            else:
                shape, number = self._try_output(context, running, port)
            outputs[port] = WireType(declared.number or number or float, shape, instance.period, hop, bits)
        return Unit(instance, running, context, outputs, hop)

    def _try_output(self, context: Context, running: Any, port: str) -> tuple[tuple[int, ...], type]:
        """On zeros a body may give a plain 0, so only a declaration makes an output integer."""
        instance, interface = context._instance, running.interface()
        self._check_shapes(instance, context, interface.direct)
        zeros = list(map(context.zeros, interface.direct))
        try:
            with np.errstate(all="ignore"):
                result = copy.copy(running)._start({}).output(*zeros)
        except AntiphaseError:
            raise
        except Exception as error:
            advice = "Declare the output's shape in setup, with context.produce."
            raise instance.error(f"its output method fails on zeros ({error}). {advice}", raised_at(error)) from error
        value = np.asarray(getattr(result, port) if interface.bundle else result)
        declared = interface.outputs[port]
        if declared.form.value not in (None, value.ndim) or value.dtype.kind not in "biufc" or not value.size:
            raise instance.error(f"it should give {declared}, not {value.dtype} of shape {value.shape}.")
        return value.shape, complex if value.dtype.kind == "c" else float

    def _hop_of(self, context: Context, ports: tuple[str, ...]) -> int | None:
        """A method with Frame inputs runs when they do."""
        inputs = context._instance.block.interface().inputs
        hops = {port: context.wire_type(port).hop for port in ports if inputs[port].framed}
        if len(set(hops.values())) > 1:
            rates = ", ".join(f"'{port}' every {hop} samples" for port, hop in hops.items())
            raise context.error(f"its frame inputs come at different rates: {rates}.")
        return next(iter(hops.values()), None)

    def _check_shapes(self, instance: Instance, context: Context, ports: tuple[str, ...]) -> None:
        for port in ports:
            found, shape = self._input_type(instance, port), context._expected.get(port)
            if shape is not None and found.shape != shape:
                wanted, source = WireType(shape=shape), self._called(instance.inputs[port])
                raise instance.error(f"the input '{port}' takes {wanted}, and {source} is {found}.")

    def _check_inputs(self, unit: Unit) -> None:
        instance, interface = unit.instance, unit.instance.block.interface()
        self._check_shapes(instance, unit.context, tuple(interface.inputs))
        unit.update_hop = self._hop_of(Context(instance, self), interface.delayed) or unit.context._update_hop
        if not interface.delayed:
            unit.update_hop = unit.hop


def _same(one: Any, other: Any) -> bool:
    """Whether two parameters are surely equal."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, Element):
        return _same(tuple(one.parameters().values()), tuple(other.parameters().values()))
    if isinstance(one, tuple):
        return len(one) == len(other) and all(itertools.starmap(_same, zip(one, other, strict=True)))
    if isinstance(one, np.ndarray):
        return one.dtype == other.dtype and np.array_equal(one, other)
    return isinstance(one, int | float | complex | str | slice) and one == other

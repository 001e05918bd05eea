"""A whole controller in the typed form: its blocks' methods, and the functions that call them in order."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from ..engine.jobs import can_wait, in_background, is_handover
from ..engine.schedule import needed
from ..errors import CompileError, located
from ..language.block import PythonBlock, Source
from ..language.design import Design, Unit
from ..language.netlist import PROBE, Wire
from ..language.order import dependencies
from ..language.ports import SINGLE_OUTPUT, WireType
from ..language.rates import Input
from ..language.state import parts_of
from ..language.wires import COMPLEX_ON_REAL, WRONG_SHAPE
from . import numbers as n
from .arrays import FIXED, Tensor, View
from .body import Body
from .expressions import Expressions
from .form import BOOL, INT, INT32, Fence, If, Kind, Member, Note, Term, Type, Untranslatable, between
from .functions import called, inlined, invoke, is_one_expression
from .library import LIBRARY, reshape
from .names import Names
from .numbers import ONE, ZERO, number
from .objects import Module, Object, Struct
from .tuning import Derived

NEEDS_PYTHON = " It is a PythonBlock, which may need Python. Write it as a Block, with any weights as parameters."
SILENT, HOLDING = Member(BOOL, "c->switches.is_silent"), Member(BOOL, "c->switches.is_holding")
COUNT, MOST_COUNTED = between(0, 2**30), 2**30
OVERRUNS = Member(COUNT, "c->jobs.overruns")
SHARED_WITH_THE_MAIN_LOOP = ("switches", "jobs")


@dataclass
class Field:
    name: str
    type: Type
    shape: tuple[int, ...] = ()
    first: Any = None


@dataclass
class Piece:
    """One block of the controller. ``name`` is what the user calls it, and ``member`` what C does."""

    unit: Unit
    name: str
    member: str
    struct: Struct
    wires: list[Field] = field(default_factory=list)

    @property
    def owner(self) -> Object:
        return Object(self.struct, f"c->blocks.{self.member}")


class Learned(NamedTuple):
    """A block that runs at every sample has a copy ``kept``, to undo each change while it is frozen."""

    piece: Piece
    field: Field
    variable: Member | View
    kept: Member | View | None


class Controller:
    """``inputs`` and ``outputs`` lead from a port's name to its wire. ``inside`` is the name of the whole.

    ``derived`` are the constants that can be tuned. The wire ``probe`` is played while the controller is silent.
    """

    def __init__(
        self,
        design: Design,
        inputs: dict[str, Wire],
        outputs: dict[str, Wire],
        inside: str,
        prefix: str,
        *,
        background: bool = False,
        derived: Sequence[Derived] = (),
        probe: Wire | None = None,
    ) -> None:
        self.design, self.prefix, self.has_background = design, prefix, background
        self.module = Module(prefix, [(one.owner, one.attribute) for one in derived])
        self.groups: dict[str, list[Field]] = defaultdict(list)
        self.groups["switches"] = [Field("is_silent", BOOL), Field("is_holding", BOOL)]
        self.clocks: set[int] = set()
        self._values: dict[Wire, Any] = {}
        self._places: dict[Wire, Member | View] = {}
        self._wire_names, members, names = Names(), Names(), Names()
        self.inputs = {port: Field(names.fresh(port), *self._port(wire)) for port, wire in inputs.items()}
        wanted = [*outputs.values(), *filter(None, [probe])]
        units = [unit for unit in needed(design, wanted) if not isinstance(unit.running, Input)]
        self._read = {wire for unit in units for wire in unit.instance.inputs.values()} | set(wanted)
        self._deferred = in_background(units, wanted) if background else set()
        self._raw = {
            wire: placed(f"in->{self.inputs[port].name}", self.inputs[port], FIXED) for port, wire in inputs.items()
        }
        self.pieces = []
        for unit in units:
            name = unit.instance.name.removeprefix(inside).removeprefix(".") or inside
            member = members.fresh(name)
            self.pieces.append(Piece(unit, name, member, self._guarded(unit, self._struct, unit, member)))
        self.calibration = next((p for p in self.pieces if probe and p.unit.instance.name == probe.instance), None)
        self.learned = [one for piece in self.pieces for one in self._learned_in(piece, piece.owner, piece.member)]
        direct = dependencies(design.netlist, direct_only=True)
        urgent = {name for wire in wanted for name in (wire.instance, *nx.ancestors(direct, wire.instance))}
        self.direct = [port for port, wire in inputs.items() if wire.instance in urgent]
        prompt = [piece for piece in self.pieces if piece.unit.instance.name not in self._deferred]

        here = self.begin("output", "Computes the outputs, and nothing that they do not wait for.")
        here.body.parameter("out", INT, "outputs")
        self._take(here, {port: inputs[port] for port in self.direct})
        self._schedule(here, "output", (piece for piece in prompt if piece.unit.instance.name in urgent))
        self._give(here, outputs, probe)

        here = self.begin("update", "Does the rest of the sample's work.")
        self._take(here, {port: wire for port, wire in inputs.items() if port not in self.direct})
        self._schedule(here, "output", (piece for piece in prompt if piece.unit.instance.name not in urgent))
        jobs = self._jobs(here) if background else {}
        updated = (p for p in self.pieces if hasattr(p.unit.running, "update") and not self._updates_later(p.unit))
        self._schedule(here, "update", updated)
        self._tick(here)
        if background:
            self._background(jobs)

    def begin(self, name: str, comment: str, *, in_interrupt: bool = True) -> Expressions:
        """A function that firmware calls."""
        body, self.module.in_interrupt = Body(f"{self.prefix}_{name}", comment, self.module.names), in_interrupt
        body.parameter("c", INT, "state")
        if in_interrupt:
            body.parameter("in", INT, "const inputs")
        body.function.in_interrupt = in_interrupt
        self.module.public.append(body.function)
        self.module.functions[body.function.name] = body.function
        return Expressions(self.module, body, None, invoke)

    def places_of(self, derived: Derived) -> Iterator[Member | View]:
        """Where a constant that can be tuned lies, if any code reads it."""
        for piece in (piece for piece in self.pieces if piece.unit is derived.unit):
            owner = piece.owner
            for name in derived.way:
                owner = owner.part(name)
            if derived.attribute in owner.struct.fields:
                yield owner.variable(derived.attribute)

    def _port(self, wire: Wire) -> tuple[Type, tuple[int, ...]]:
        found = self.design.type_of(wire)
        return INT32 if found.number is int else Type.of(found.number), found.shape

    def _struct(self, unit: Unit, member: str) -> Struct:
        if isinstance(unit.running, Source):
            raise Untranslatable(
                "is a source, which Python makes. Use PseudoNoise or an Oscillator, or make it an input"
            )
        return self.module.struct_for(unit.running, member)

    def _learned_in(self, piece: Piece, owner: Object, label: str) -> Iterator[Learned]:
        running = owner.struct.owner
        for attribute in sorted(running._learned):
            variable, name = owner.variable(attribute), self._wire_names.fresh(f"{label}_{attribute}")
            found = Field(name, variable.type, np.shape(getattr(running, attribute)))
            if not piece.unit.hop:
                self.groups["kept"].append(found)
            yield Learned(piece, found, variable, None if piece.unit.hop else placed(f"c->kept.{name}", found))
        for name, _ in parts_of(running):
            if owner.struct.parts[name].has_state:
                yield from self._learned_in(piece, owner.part(name), f"{label}_{name}")

    def _guarded(self, unit: Unit, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return work(*arguments)
        except Untranslatable as error:
            message = f"{unit.instance} cannot be exported: {error.culprit} {error}."
            message += NEEDS_PYTHON * isinstance(unit.running, PythonBlock)
            raise CompileError(located(error.where or unit.instance.where, message)) from error.__cause__

    @contextlib.contextmanager
    def _only_if(self, here: Expressions, test: Term | None) -> Iterator[None]:
        with here.body.captured() as statements:
            yield
        here.body.emit(*([If(test, statements)] if test else statements))

    def _note(self, here: Expressions, text: str) -> None:
        here.body.emit(Note(text, len(self.pieces)))

    def _take(self, here: Expressions, inputs: dict[str, Wire]) -> None:
        def cleaned(value: Term) -> Term:
            parts = (
                [] if value.type.is_whole else [n.real(value), n.imag(value)][: 1 + (value.type.kind is Kind.COMPLEX)]
            )
            is_heard = n.negation(SILENT)
            for part in parts:
                is_heard = n.logical("&&", is_heard, n.libm("isfinite", part))
            return n.select(is_heard, value, ZERO)

        if inputs:
            self._note(here, "The inputs. NaN and infinity count as 0.")
        for port, wire in inputs.items():
            self.groups["inputs"].append(found := self.inputs[port])
            self.put(here, placed(f"c->inputs.{found.name}", found), here.body.mapped(cleaned, self._raw[wire]))
            self._values[wire] = placed(f"c->inputs.{found.name}", found, FIXED)

    def _give(self, here: Expressions, outputs: dict[str, Wire], probe: Wire | None) -> None:
        """An integer that may pass 32 bits gets 64."""
        self._note(here, "The outputs.")
        self.outputs, names = dict[str, Field](), Names()
        for port, wire in outputs.items():
            value, (found, shape) = self._values[wire], self._port(wire)
            is_wide = value.type.is_wide and not self.design.type_of(wire).bits
            self.outputs[port] = stored = Field(names.fresh(port), INT if is_wide else found, shape)
            chosen = here.body.mapped(n.select, SILENT, self._values[probe] if probe else ZERO, value)
            self.put(here, placed(f"out->{stored.name}", stored), chosen)

    def _schedule(self, here: Expressions, method: str, pieces: Iterable[Piece]) -> None:
        """Neighbours that share a slower clock share its test."""
        for stride, group in itertools.groupby(pieces, lambda piece: piece.unit.stride(method)):
            with self._only_if(here, self._at_edge(stride)):
                for piece in group:
                    self._call(here, piece, method)

    def _at_edge(self, stride: int) -> Term | None:
        self.clocks |= {stride} - {0, 1}
        return n.compare("==", _clock(stride), ZERO) if stride > 1 else None

    def _tick(self, here: Expressions) -> None:
        if self.clocks:
            self._note(here, "The slower clocks.")
        for stride in sorted(self.clocks):
            later = n.add(_clock(stride), ONE)
            wrapped = n.select(n.compare("<", later, number(stride)), later, ZERO)
            here.body.assign(_clock(stride), n.within(wrapped, 0, stride - 1))
            self.groups["clocks"].append(Field(f"of_{stride}", INT32))

    def _is_awaited(self, unit: Unit) -> bool:
        """Whether it is a handover that takes its value from the background."""
        return is_handover(unit) and unit.instance.inputs["x"].instance in self._deferred

    def _updates_later(self, unit: Unit) -> bool:
        return self._is_awaited(unit) or (unit.instance.name in self._deferred and not can_wait(unit))

    def _jobs(self, here: Expressions) -> dict[int, dict[Wire, Any]]:
        """There is one for each frame rate. Returns its own copies of the wires that it reads from the interrupt."""
        jobs: dict[int, dict[Wire, Any]] = defaultdict(dict)
        for unit in (piece.unit for piece in self.pieces if piece.unit.instance.name in self._deferred):
            read = () if can_wait(unit) else unit.instance.inputs.values()
            jobs[unit.stride("output")] |= dict.fromkeys(wire for wire in read if wire.instance not in self._deferred)
        self.groups["jobs"].append(Field("overruns", COUNT))
        for stride, copies in jobs.items():
            self.groups["jobs"] += [Field(f"is_due_{stride}", BOOL), Field(f"frames_of_{stride}", COUNT)]
            self._note(here, "Hands a frame over, unless the background is still at work on an earlier one.")
            with self._only_if(here, self._at_edge(stride)):
                here.body.assign(_frames(stride), n.remainder(n.add(_frames(stride), ONE), number(MOST_COUNTED)))
                with here.body.captured() as late:
                    here.body.assign(OVERRUNS, n.minimum(n.add(OVERRUNS, ONE), number(MOST_COUNTED)))
                with here.body.captured() as on_time:
                    for wire in copies:
                        copies[wire] = self._handed_over(here, wire)
                    here.body.assign(_is_due(stride), number(True))
                here.body.emit(If(_is_due(stride), late, on_time))
        return jobs

    def _handed_over(self, here: Expressions, wire: Wire) -> Any:
        value, found = self._values[wire], self.design.type_of(wire)
        if not found.period:
            return value
        name = self._wire_names.fresh(self.design.netlist.name_of(wire))
        self.groups["handed"].append(stored := Field(name, value.type.rounded(), found.shape))
        self.put(here, placed(f"c->handed.{name}", stored), value)
        return placed(f"c->handed.{name}", stored, FIXED)

    def _background(self, jobs: dict[int, dict[Wire, Any]]) -> None:
        """The interrupt leaves a job's wires alone while it is due, and the job leaves them alone while it is not."""
        here = self.begin("background", "Call it from the main loop. True if it found work.", in_interrupt=False)
        body, outside = here.body, dict(self._values)
        body.assign(found := body.local("found", BOOL), number(False))
        for stride, copies in sorted(jobs.items()):
            self._values = outside | copies
            pieces = [
                p for p in self.pieces if p.unit.instance.name in self._deferred and p.unit.stride("output") == stride
            ]
            with self._only_if(here, _is_due(stride)):
                body.assign(found, number(True))
                frame = body.copied(_frames(stride), "frame")
                body.emit(Fence())
                for piece in (piece for piece in pieces if can_wait(piece.unit)):
                    self._call(here, piece, "late_output")
                body.emit(Fence())
                self._note(
                    here, "If another frame began meanwhile, those may be torn, and the next call reads them again."
                )
                with self._only_if(here, n.compare("==", frame, _frames(stride))):
                    for method, piece in itertools.product(("output", "update"), pieces):
                        if hasattr(piece.unit.running, method) and not can_wait(piece.unit):
                            self._call(here, piece, method)
                    body.emit(Fence())
                    body.assign(_is_due(stride), number(False))
        body.returning(found)
        here = self.begin("overruns", "How many frames found the background still at work.", in_interrupt=False)
        here.body.function.variables["c"].access = "const state"
        here.body.returning(n.converted(OVERRUNS, Type.of(np.uint32)), Type.of(np.uint32))

    def _call(self, here: Expressions, piece: Piece, method: str) -> None:
        unit, learned = piece.unit, [one for one in self.learned if one.piece is piece]
        title = f"{piece.name}: {unit.running.caption()}" + (", update" if method == "update" else "")
        if unit.instance.period:  # a constant takes no code
            here.body.emit(Note(title, self.pieces.index(piece)))
        if self._is_awaited(unit):
            source = next(p for p in self.pieces if p.unit.instance.name == unit.instance.inputs["x"].instance)
            result = self._read_only(self._wire(source, unit.instance.inputs["x"]))
            with self._only_if(here, n.negation(_is_due(unit.stride("output")))):
                self.put(here, self._wire(piece, Wire(unit.instance.name)), result)
            return
        with self._only_if(here, n.negation(HOLDING) if learned and unit.hop else None):
            self._guarded(unit, self._run, here, piece, method)
        if learned and not unit.hop and (method == "update" or not hasattr(unit.running, "update")):
            with self._only_if(here, HOLDING):
                for one in learned:
                    self.put(here, one.variable, one.kept)

    def _run(self, here: Expressions, piece: Piece, method: str) -> None:
        unit, interface, owner = piece.unit, piece.unit.running.interface(), piece.owner
        function, values = getattr(type(unit.running), method), self._raw if piece is self.calibration else self._values
        given: dict[str, Any] = {function.__code__.co_varnames[0]: owner}
        for port in interface.delayed if method == "update" else interface.direct:
            value, wanted = values[unit.instance.inputs[port]], interface.inputs[port].number
            fits = wanted is None or Type.of(wanted).kind is value.type.kind
            given[port] = value if fits else LIBRARY[np.dtype(wanted).type](here, value)
        if method == "update":
            called(here, function, given)
            return
        wires = [Wire(unit.instance.name, port) for port in interface.outputs]
        if not unit.instance.period:
            is_tuned = piece.struct.has_state
            self._values[wires[0]] = (
                owner.variable("value") if is_tuned else self.module.lifted(unit.running.output(), piece.member)
            )
            return
        places = [self._wire(piece, wire) if self._has_known_type(wire) else None for wire in wires]
        is_plain = is_one_expression(function) and not piece.struct.has_state
        result = inlined(here, function, given) if is_plain else called(here, function, given, places)
        results = list(result) if interface.bundle and isinstance(result, tuple) else [result]
        for wire in sorted(self._read):
            if wire.instance == unit.instance.name and wire.port.startswith(PROBE):
                wires.append(wire)
                places.append(None)
                results.append(owner.variable(wire.port.removeprefix(PROBE)))
        if len(results) != len(wires) or not all(isinstance(value, Term | Tensor | tuple) for value in results):
            raise Untranslatable("can end without returning a number or an array")
        for wire, place, value in zip(wires, places, results, strict=True):
            self.put(here, place or self._wire(piece, wire, value), value)

    def _has_known_type(self, wire: Wire) -> bool:
        found = self.design.type_of(wire)
        return bool(found.shape) or found.number is not int

    def _wire(self, piece: Piece, wire: Wire, value: Any = None) -> Member | View:
        """Its place in the state. An integer's width follows from its word length, or else from its ``value``."""
        if wire not in self._places:
            found: WireType = self.design.type_of(wire)
            is_narrow = found.number is int and isinstance(value, Term) and value.type.is_whole
            kind = between(value.type.low, value.type.high).rounded() if is_narrow else Type.of(found.number)
            port = wire.port.removeprefix(PROBE) * (wire.port != SINGLE_OUTPUT)
            name = self._wire_names.fresh(f"{piece.member}_{port}")
            piece.wires.append(stored := Field(name, INT32 if found.bits else kind, found.shape))
            self._places[wire] = placed(f"c->wires.{name}", stored)
        self._values[wire] = self._read_only(self._places[wire])
        return self._places[wire]

    def _read_only(self, place: Member | View) -> Member | View:
        return replace(place, root=FIXED) if isinstance(place, View) else place

    def put(self, here: Expressions, place: Member | View, value: Any) -> None:
        value = here.body.as_array(value)
        shape = place.shape if isinstance(place, View) else ()
        if value.type.kind is Kind.COMPLEX and place.type.kind is not Kind.COMPLEX:
            raise Untranslatable(COMPLEX_ON_REAL.removeprefix("it "))
        if getattr(value, "shape", ()) != shape:
            if n.known(getattr(value, "size", n.ONE)) != n.known(getattr(place, "size", n.ONE)):
                raise Untranslatable(WRONG_SHAPE.replace("an output has", "gives"))
            value = reshape(here, value, shape)
        if isinstance(place, View):
            is_cut = place.type.is_whole and not value.type.is_whole
            here.body.store(place, LIBRARY[int](here, value) if is_cut else value)
        else:
            here.body.assign(place, value)


def _clock(stride: int) -> Member:
    return Member(between(0, stride - 1), f"c->clocks.of_{stride}")


def _is_due(stride: int) -> Member:
    return Member(BOOL, f"c->jobs.is_due_{stride}")


def _frames(stride: int) -> Member:
    return Member(COUNT, f"c->jobs.frames_of_{stride}")


def placed(path: str, stored: Field, root: str = "") -> Member | View:
    member = Member(stored.type, path)
    return View.whole(member, stored.shape, root or path) if stored.shape else member

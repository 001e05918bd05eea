"""A whole controller in the typed form: its blocks' methods, and the two functions that call them in order."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np

from ..engine.schedule import needed
from ..errors import CompileError, located
from ..language.block import PythonBlock, Source
from ..language.design import Design, Unit
from ..language.netlist import PROBE, Wire
from ..language.order import dependencies
from ..language.ports import SINGLE_OUTPUT, WireType
from ..language.rates import Input
from ..language.wires import COMPLEX_ON_REAL, WRONG_SHAPE
from . import numbers as n
from .arrays import FIXED, Tensor, View
from .body import Body
from .expressions import Expressions
from .form import INT, INT32, If, Kind, Member, Note, Term, Type, Untranslatable, between
from .functions import called, inlined, invoke, is_one_expression
from .library import LIBRARY, reshape
from .names import Names
from .numbers import ZERO, number
from .objects import Module, Object, Struct

NEEDS_PYTHON = " It is a PythonBlock, which may need Python. Write it as a Block, with any weights as parameters."


@dataclass
class Field:
    name: str
    type: Type
    shape: tuple[int, ...] = ()


@dataclass
class Piece:
    """One block of the controller. ``name`` is what the user calls it, and ``member`` what C does."""

    unit: Unit
    name: str
    member: str
    struct: Struct
    wires: list[Field] = field(default_factory=list)


class Controller:
    """``inputs`` and ``outputs`` lead from a port's name to its wire. ``inside`` is the name of the whole."""

    def __init__(
        self, design: Design, inputs: dict[str, Wire], outputs: dict[str, Wire], inside: str, prefix: str
    ) -> None:
        self.design, self.module, self.prefix = design, Module(prefix), prefix
        self.inputs, self.outputs = (self._ports(wires) for wires in (inputs, outputs))
        self.clocks: set[int] = set()
        self._values: dict[Wire, Any] = {}
        self._wire_names, members = Names(), Names()
        for port, wire in inputs.items():
            self._values[wire] = _placed(f"in->{self.inputs[port].name}", self.inputs[port], FIXED)
        units = [unit for unit in needed(design, outputs.values()) if not isinstance(unit.running, Input)]
        self._read = {wire for unit in units for wire in unit.instance.inputs.values()} | set(outputs.values())
        self.pieces = []
        for unit in units:
            name = unit.instance.name.removeprefix(inside).removeprefix(".") or inside
            member = members.fresh(name)
            self.pieces.append(Piece(unit, name, member, self._guarded(unit, self._struct, unit, member)))
        direct = dependencies(design.netlist, direct_only=True)
        urgent = {name for wire in outputs.values() for name in (wire.instance, *nx.ancestors(direct, wire.instance))}
        self.direct = [port for port, wire in inputs.items() if wire.instance in urgent]

        here = self._begin("output", "Computes the outputs, and nothing that they do not wait for.")
        here.body.parameter("out", INT, "outputs")
        self._schedule(here, "output", (piece for piece in self.pieces if piece.unit.instance.name in urgent))
        here.body.emit(Note("The outputs.", len(self.pieces)))
        for port, wire in outputs.items():
            found = self.outputs[port]
            self._put(here, _placed(f"out->{found.name}", found, "out"), self._values[wire])

        here = self._begin("update", "Does the rest of the sample's work.")
        self._schedule(here, "output", (piece for piece in self.pieces if piece.unit.instance.name not in urgent))
        self._schedule(here, "update", (piece for piece in self.pieces if hasattr(piece.unit.running, "update")))
        if self.clocks:
            here.body.emit(Note("The slower clocks.", len(self.pieces)))
        for stride in sorted(self.clocks):
            later = n.add(_clock(stride), n.ONE)
            wrapped = n.select(n.compare("<", later, number(stride)), later, ZERO)
            here.body.assign(_clock(stride), n.within(wrapped, 0, stride - 1))

    def _ports(self, wires: dict[str, Wire]) -> dict[str, Field]:
        names, types = Names(), {port: self.design.type_of(wire) for port, wire in wires.items()}
        return {
            port: Field(names.fresh(port), INT32 if t.number is int else Type.of(t.number), t.shape)
            for port, t in types.items()
        }

    def _struct(self, unit: Unit, member: str) -> Struct:
        if isinstance(unit.running, Source):
            raise Untranslatable(
                "is a source, which Python makes. Use PseudoNoise or an Oscillator, or make it an input"
            )
        return self.module.struct_for(unit.running, member)

    def _guarded(self, unit: Unit, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return work(*arguments)
        except Untranslatable as error:
            message = f"{unit.instance} cannot be exported: {error.culprit} {error}."
            message += NEEDS_PYTHON * isinstance(unit.running, PythonBlock)
            raise CompileError(located(error.where or unit.instance.where, message)) from error.__cause__

    def _begin(self, name: str, comment: str) -> Expressions:
        body = Body(f"{self.prefix}_{name}", comment, self.module.names)
        body.parameter("c", INT, "state")
        body.parameter("in", INT, "inputs")
        self.module.public.append(body.function)
        return Expressions(self.module, body, None, invoke)

    def _schedule(self, here: Expressions, method: str, pieces: Iterable[Piece]) -> None:
        """Neighbours that share a slower clock share its test."""
        for stride, group in itertools.groupby(pieces, lambda piece: piece.unit.stride(method)):
            with here.body.captured() as statements:
                for piece in group:
                    title = f"{piece.name}: {piece.unit.running.caption()}" + ", update" * (method == "update")
                    if stride:  # a constant takes no code
                        here.body.emit(Note(title, self.pieces.index(piece)))
                    self._guarded(piece.unit, self._run, here, piece, method)
            self.clocks |= {stride} - {0, 1}
            here.body.emit(*([If(n.compare("==", _clock(stride), ZERO), statements)] if stride > 1 else statements))

    def _run(self, here: Expressions, piece: Piece, method: str) -> None:
        unit, interface = piece.unit, piece.unit.running.interface()
        function, owner = getattr(type(unit.running), method), Object(piece.struct, f"c->blocks.{piece.member}")
        given = {function.__code__.co_varnames[0]: owner}
        for port in interface.direct if method == "output" else interface.delayed:
            value, wanted = self._values[unit.instance.inputs[port]], interface.inputs[port].number
            fits = wanted is None or Type.of(wanted).kind is value.type.kind
            given[port] = value if fits else LIBRARY[np.dtype(wanted).type](here, value)
        if method == "update":
            called(here, function, given)
            return
        wires = [Wire(unit.instance.name, port) for port in interface.outputs]
        if not unit.instance.period:
            self._values[wires[0]] = self.module.lifted(unit.running.output(), piece.member)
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
            self._put(here, place or self._wire(piece, wire, value), value)

    def _has_known_type(self, wire: Wire) -> bool:
        found = self.design.type_of(wire)
        return bool(found.shape) or found.number is not int

    def _wire(self, piece: Piece, wire: Wire, value: Any = None) -> Member | View:
        """Its place in the state. An integer's width follows from its ``value``."""
        found: WireType = self.design.type_of(wire)
        is_narrow = found.number is int and isinstance(value, Term) and value.type.is_whole
        kind = between(value.type.low, value.type.high).rounded() if is_narrow else Type.of(found.number)
        port = wire.port.removeprefix(PROBE) * (wire.port != SINGLE_OUTPUT)
        piece.wires.append(stored := Field(self._wire_names.fresh(f"{piece.member}_{port}"), kind, found.shape))
        self._values[wire] = _placed(f"c->wires.{stored.name}", stored, FIXED)
        return _placed(f"c->wires.{stored.name}", stored, stored.name)

    def _put(self, here: Expressions, place: Member | View, value: Any) -> None:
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


def _placed(path: str, stored: Field, root: str) -> Member | View:
    member = Member(stored.type, path)
    return View.whole(member, stored.shape, root) if stored.shape else member

"""Where each variable and table of a translated graph lies, and what it holds at first."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

import numpy as np

from ..export.controller import Controller, Field
from ..export.form import Function, Kind, Type
from ..export.objects import Struct
from ..language.ports import Array
from ..language.state import parts_of
from .support import ARGUMENTS, MOST_ARGUMENTS

NUMBERS = {Kind.BOOL: np.int64, Kind.INT: np.int64, Kind.SINGLE: float, Kind.REAL: float, Kind.COMPLEX: complex}


def width(found: Type) -> int:
    return 2 if found.kind is Kind.COMPLEX else 1


def as_slots(value: Any, found: Type) -> Array:
    return np.ascontiguousarray(np.ravel(value), NUMBERS[found.kind]).view(float)


class Place(NamedTuple):
    offset: int
    is_array: bool = False
    struct: Struct | None = None


class Slots:
    """Those from ``state`` to ``changing`` are the state that a checkpoint keeps. The tables follow."""

    def __init__(self, controller: Controller, functions: dict[str, Function], callees: list[str]) -> None:
        self.first, self.size = dict[int, Array](), ARGUMENTS + 2 * MOST_ARGUMENTS
        self.structs = {struct.name: struct for struct in controller.module.structs}
        self._members: dict[Struct, tuple[dict[str, Place], int]] = {}
        self.entries = {name: self.reserve(2) for name in callees}  # the addresses of its two passes
        self.state = self.size
        self.places: dict[str, Place] = {}
        groups = {f"c->{name}.": fields for name, fields in controller.groups.items()}
        groups["c->wires."] = [wire for piece in controller.pieces for wire in piece.wires]
        groups |= {"in->": list(controller.inputs.values()), "out->": list(controller.outputs.values())}
        for prefix, fields in groups.items():
            self.places |= {prefix + field.name: self._place(field) for field in fields}
        for piece in controller.pieces:
            start = self.reserve(self.members(piece.struct)[1])
            self.places[piece.owner.path] = Place(start, struct=piece.struct)
            self._fill(piece.struct, piece.unit.running, start)
        self.own = {
            (name, local): self.reserve(width(variable.type) * function.arrays.get(local, 1))
            for name, function in functions.items()
            for local, variable in function.variables.items()
            if local in function.arrays or (not variable.access and local not in function.parameters)
        }
        self.changing, self._tables, self._tabled = self.size, controller.module.tables, dict[str, int]()

    def reserve(self, count: int) -> int:
        self.size += count
        return self.size - count

    def _place(self, field: Field) -> Place:
        start = self.reserve(width(field.type) * math.prod(field.shape))
        if field.first is not None:
            self.first[start] = as_slots(field.first, field.type)
        return Place(start, bool(field.shape))

    def members(self, struct: Struct) -> tuple[dict[str, Place], int]:
        """Each one's place within the struct, and its whole size."""
        if struct not in self._members:
            places, size = {}, 0
            for attribute, name in struct.fields.items():
                if part := struct.parts.get(attribute):
                    places[name], size = Place(size, struct=part), size + self.members(part)[1]
                else:
                    shape = np.shape(getattr(struct.owner, attribute))
                    places[name] = Place(size, bool(shape))
                    size += width(struct.type_of(attribute)) * math.prod(shape)
            self._members[struct] = places, size
        return self._members[struct]

    def _fill(self, struct: Struct, owner: Any, start: int) -> None:
        for attribute, name in struct.fields.items():
            place = self.members(struct)[0][name]
            if place.struct:
                self._fill(place.struct, dict(parts_of(owner))[attribute], start + place.offset)
            else:
                self.first[start + place.offset] = as_slots(getattr(owner, attribute), struct.type_of(attribute))

    def table(self, name: str, found: Type) -> int:
        if name not in self._tabled:
            values = as_slots(self._tables[name], found)
            self._tabled[name] = self.reserve(len(values))
            self.first[self._tabled[name]] = values
        return self._tabled[name]

    def find(self, path: str, function: Function) -> tuple[str, Place]:
        """For a member's path: the parameter that points to its struct, if one does, and its place from there."""
        root, *steps = re.split(r"->|\.", path)
        if root in function.variables and (struct := self.structs.get(function.variables[root].access)):
            place = Place(0, struct=struct)
        else:
            outer = path if path in self.places else f"c->blocks.{steps[1]}"
            root, place, steps = "", self.places[outer], [] if path in self.places else steps[2:]
        for step in steps:
            assert place.struct
            inner = self.members(place.struct)[0][step]
            place = inner._replace(offset=place.offset + inner.offset)
        return root, place

    def at_rest(self) -> Array:
        values = np.zeros(self.size)
        for start, first in self.first.items():
            values[start : start + len(first)] = first
        return values

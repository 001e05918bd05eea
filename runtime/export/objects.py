"""Blocks and parts as structs. Their variables are fields, and all else about them is constant."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from ..language.parameters import Within
from ..language.state import Stateful, parts_of
from ..storage.fingerprint import fingerprint
from .arrays import FIXED, Tensor, View
from .body import rebuilt
from .form import INT, Function, Member, Number, Table, Temporary, Term, Type, Untranslatable, between
from .names import Names
from .numbers import number

PUBLIC = """init output update state inputs outputs work complex saved background overruns mute freeze save restore
start_calibration finish_calibration"""


@dataclass(eq=False)
class Struct:
    """Parts that are alike share one, and its functions. ``fields`` gives the C name of each that code has used."""

    name: str
    owner: Stateful
    parts: dict[str, Struct]
    variables: set[str]  # its state, and the constants that can be tuned
    fields: dict[str, str] = field(default_factory=dict)
    names: Names = field(default_factory=Names)
    is_used: bool = False
    temporaries: dict[str, str] = field(default_factory=dict)  # their names in the work space

    @property
    def has_state(self) -> bool:
        return bool(self.variables) or any(part.has_state for part in self.parts.values())

    def field_for(self, attribute: str) -> str:
        self.is_used = True
        if attribute not in self.fields:
            self.fields[attribute] = self.names.fresh(attribute)
        return self.fields[attribute]

    def type_of(self, attribute: str) -> Type:
        value, marks = getattr(self.owner, attribute), get_args(self.owner._hints.get(attribute))
        found = Type.of(np.asarray(value).dtype)
        ranges = [between(mark.low, mark.high) for mark in marks if isinstance(mark, Within)]
        return ranges[0] if ranges and found == INT and not np.ndim(value) else found


@dataclass(frozen=True)
class Object:
    """A struct, and how the code at hand reaches it: a pointer such as ``s``, or a place such as ``s->line``."""

    struct: Struct
    path: str
    is_pointer: bool = False

    @property
    def pointer(self) -> Member:
        self.struct.is_used = True
        return Member(INT, self.path if self.is_pointer else f"&{self.path}")

    def _path_to(self, attribute: str) -> str:
        return f"{self.path}{'->' if self.is_pointer else '.'}{self.struct.field_for(attribute)}"

    def variable(self, attribute: str) -> Any:
        member = Member(self.struct.type_of(attribute), self._path_to(attribute))
        shape = np.shape(getattr(self.struct.owner, attribute))
        if name := self.struct.temporaries.get(attribute):
            member = Temporary(member.type, member.path, name, max(math.prod(shape), 1))
        return View.whole(member, shape, f"{self.struct.name}.{attribute}") if shape else member

    def part(self, name: str) -> Object:
        struct = self.struct.parts[name]
        return Object(struct, self._path_to(name) if struct.has_state else "")


class Module:
    """All that one export defines."""

    def __init__(self, prefix: str, tuned: Sequence[tuple[Stateful, str]] = ()) -> None:
        self.prefix, self.names, self.in_interrupt, self._tuned = prefix, Names(), True, tuned
        for taken in PUBLIC.split():
            self.names.fresh(f"{prefix}_{taken}")
        self.structs: list[Struct] = []
        self.functions: dict[str, Function] = {}
        self.public: list[Function] = []
        self.tables: dict[str, np.ndarray] = {}
        self.translated: dict[Any, Any] = {}
        self._alike: dict[Any, Any] = {}
        self._parts: set[int] = set()

    def struct_for(self, owner: Stateful, name: str = "") -> Struct:
        """A block has a ``name``, and a struct of its own. So has a part whose arrays lie outside its struct."""
        parts = {attribute: self.struct_for(part) for attribute, part in parts_of(owner)}
        if id(owner) in self._parts and owner._initial_state:
            raise Untranslatable(f"holds one {type(owner).__name__} under two names")
        self._parts.add(id(owner))
        held = {attribute.partition(".")[0] for attribute in parts}
        variables = {*owner._initial_state, *(attribute for other, attribute in self._tuned if other is owner)}
        layout = {
            k: (np.shape(v), np.asarray(v).dtype.str) if k in variables else v
            for k, v in vars(owner).items()
            if k not in held
        }
        is_unique = name or owner._temporary
        key = type(owner), (not is_unique and fingerprint(layout)) or id(owner), tuple(parts.items())
        if key not in self._alike:
            typedef = self.names.fresh(f"{self.prefix}_{name or type(owner).__name__}")
            struct = self._alike[key] = Struct(typedef.removeprefix(f"{self.prefix}_"), owner, parts, variables)
            struct.temporaries = {one: self.names.fresh(f"{struct.name}_{one}") for one in sorted(owner._temporary)}
            self.structs.append(struct)
        return self._alike[key]

    def table(self, array: np.ndarray, name: str, found: Type | None = None) -> View:
        """Integers are stored as narrow as they allow, unless a type is ``found`` already."""
        values = np.ascontiguousarray(array).reshape(-1)
        key = found, values.dtype.str, hashlib.sha256(values.tobytes()).digest()
        if key not in self._alike:
            is_whole = values.dtype.kind in "iu" and values.size
            found = found or (between(int(values.min()), int(values.max())) if is_whole else Type.of(values.dtype))
            self._alike[key] = Table(found, self.names.fresh(f"{self.prefix}_{name or 'table'}"))
            self.tables[self._alike[key].name] = values
        return View.whole(self._alike[key], array.shape, FIXED, values)

    def lifted(self, value: Any, name: str = "") -> Any:
        """A constant of Python's as the translator holds it. What is not a number, an array or a tuple stays."""
        if isinstance(value, np.ndarray) and value.ndim:
            return self.table(value, name)
        if type(value) in (float, complex) or isinstance(value, np.number | np.bool | np.ndarray | int):
            return number(value, name if name.isupper() or not isinstance(value, int) else "")  # a size is in many sums
        if isinstance(value, tuple | list):
            return rebuilt(value, [self.lifted(item, name * isinstance(item, np.ndarray)) for item in value])
        return value


class NotConstant(Exception):
    pass


def lowered(value: Any) -> Any:
    """The reverse of ``Module.lifted``."""
    if isinstance(value, Number):
        return value.value
    if isinstance(value, tuple):
        return rebuilt(value, map(lowered, value))
    if isinstance(value, View) and (constant := value.constant()) is not None:
        return constant
    if isinstance(value, Term | Tensor | Object):
        raise NotConstant
    return value

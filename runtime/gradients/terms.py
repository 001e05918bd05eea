"""Terms as Python for numba: their values, and the statements that pass an adjoint back through them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from ..export.c_terms import STORAGE
from ..export.form import (
    Address,
    Function,
    Kind,
    Linear,
    Load,
    Local,
    Member,
    Number,
    Operation,
    Table,
    Term,
    Type,
    Untranslatable,
    statements_in,
    terms_in,
)
from .rules import CHOICES, DIRECT, SMOOTH, STEPS
from .slots import Slots, width

CONVERSIONS = {Kind.BOOL: "int", Kind.INT: "int", Kind.SINGLE: "float", Kind.REAL: "float", Kind.COMPLEX: "complex"}


def read(slots: str, at: str, found: Type) -> str:
    return (
        f"whole({slots})[{at}]" if found.is_whole else f"pair({slots}, {at})" if width(found) == 2 else f"{slots}[{at}]"
    )


def write(slots: str, at: str, found: Type, value: str) -> str:
    return f"put_pair({slots}, {at}, {value})" if width(found) == 2 else f"{read(slots, at, found)} = {value}"


def converted(value: str, found: Type) -> str:
    return f"{CONVERSIONS[found.kind]}({value})"


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]


def _literal(value: float) -> str:
    return (
        repr(value)
        if math.isfinite(value)
        else f"({'-' if value < 0 else ''}math.{'nan' if math.isnan(value) else 'inf'})"
    )


class Terms:
    """A local x is v_x, and its adjoint a_x. ``gathered`` names the sum that stands in for a member's adjoint in a
    loop."""

    def __init__(self, function: Function, slots: Slots) -> None:
        self.function, self.slots, self.gathered = function, slots, dict[Member, str]()
        self.fresh = (f"g{number}" for number in itertools.count())
        terms = (term for statement in statements_in(function.body) for term in terms_in(statement))
        pointed_at = (term.operands[0] for term in terms if isinstance(term, Operation) and term.name == "address")
        self.in_memory = {term.name for term in pointed_at if isinstance(term, Local)}

    def address(self, term: Term) -> str | None:
        """Of a number that lies in a slot."""
        if isinstance(term, Load):
            return self.value(Address(term.type, term.base, term.offset))
        if isinstance(term, Member):
            return f"v_{term.path[1:]}" if term.path[0] == "*" else self._member(term.path)[0]
        if isinstance(term, Local) and term.name in self.in_memory:
            return str(self.slots.own[self.function.name, term.name])
        return None

    def _member(self, path: str) -> tuple[str, bool]:
        root, place = self.slots.find(path.removeprefix("&"), self.function)
        return f"v_{root} + {place.offset}" if root else str(place.offset), bool(place.is_array or place.struct)

    def value(self, term: Term) -> str:
        """A pointer's is the number of its slot."""
        match term:
            case Number(value=value) if width(term.type) == 2:
                return f"complex({_literal(value.real)}, {_literal(value.imag)})"
            case Number(value=value):
                return f"({int(value) if term.type.is_whole else _literal(float(value))})"
            case Table(name=name):
                return str(self.slots.table(name, term.type))
            case Local(name=name) if name in self.function.arrays:
                return str(self.slots.own[self.function.name, name])
            case Local(name=name) if name not in self.in_memory:
                return f"v_{name}"
            case Member(path=path) if path[0] == "&" or (path[0] != "*" and self._member(path)[1]):
                return f"({self._member(path)[0]})"
            case Address(base=base, offset=offset):
                return f"({self.value(base)} + {width(term.type)} * {self.value(offset)})"
            case Linear(parts=parts, constant=constant):
                return f"({' + '.join(f'{factor} * int({self.value(part)})' for part, factor in parts)} + {constant})"
            case Operation():
                return f"({self._operation(term)})"
        return read("M", str(self.address(term)), term.type)

    def number(self, term: Term) -> str:
        """numba converts a truth value only to an integer."""
        return f"int({self.value(term)})" if term.type.is_whole else self.value(term)

    def _operation(self, term: Operation) -> str:
        if term.name == "address":
            return str(self.address(term.operands[0]))
        values = list(map(self.value, term.operands))
        if term.name == "select":
            return f"{values[1]} if {values[0]} else {values[2]}"
        if term.name == "cast":
            values[0] = self.number(term.operands[0])
            narrow = (f"int(np.{t.__name__}(int({values[0]})))" for t in STORAGE if Type.of(t) == term.type)
            return next(narrow, converted(values[0], term.type))
        name, given = _rule_name(term), dict(zip("ab", values, strict=False))
        if name in CHOICES:
            return f"{values[1]} if {CHOICES[name].format(**given)} else {values[0]}"
        if name not in (*STEPS, *DIRECT, *SMOOTH):
            raise Untranslatable(f"uses {name}")
        return (STEPS[name] if name in STEPS else (DIRECT | SMOOTH)[name][0]).format(**given)

    def _varies(self, term: Term) -> bool:
        if term.type.is_whole or isinstance(term, Number):
            return False
        if isinstance(term, Operation):
            return _rule_name(term) not in STEPS and any(map(self._varies, term.operands))
        return not (isinstance(term, Load) and isinstance(getattr(term.base, "base", term.base), Table))

    def pass_back(self, term: Term, adjoint: str, is_complex: bool) -> Iterator[str]:
        """Adds ``adjoint``, times each slope, to the adjoints of what a term reads."""
        if not self._varies(term):
            return
        g = next(self.fresh)
        yield f"{g} = ({adjoint}).real" if is_complex and width(term.type) == 1 else f"{g} = {adjoint}"
        if term in self.gathered:
            yield f"{self.gathered[term]} += {g}"
        elif at := self.address(term):
            yield write("G", at, term.type, f"{read('G', at, term.type)} + {g}")
        elif isinstance(term, Local):
            yield f"a_{term.name} += {g}"
        else:
            assert isinstance(term, Operation)
            yield from self._through(term, g)

    def _through(self, term: Operation, g: str) -> Iterator[str]:
        name, operands, values = _rule_name(term), term.operands, list(map(self.value, term.operands))
        is_complex = any(width(one.type) == 2 for one in (term, *operands))
        given = dict(zip("ab", values, strict=False)) | {"g": g, "r": self.value(term)}
        if name == "cast":
            yield from self.pass_back(operands[0], g, is_complex)
        elif name == "select" or name in CHOICES:
            test, *sides = (
                (values[0], *operands[1:]) if name == "select" else (CHOICES[name].format(**given), *operands[::-1])
            )
            taken, other = (indented([*self.pass_back(side, g, is_complex)]) for side in sides)  # type: ignore[arg-type]
            yield from (f"if {test}:", *taken, "else:", *other)
        else:
            rules = (
                DIRECT[name][1:] if name in DIRECT else [f"times({{g}}, ({s}).conjugate())" for s in SMOOTH[name][1:]]
            )
            for operand, rule in zip(operands, rules, strict=True):
                yield from self.pass_back(operand, rule.format(**given), is_complex)


def _rule_name(term: Operation) -> str:
    if term.name == "/" and term.type.is_whole:
        return "floor_divide"
    return term.name[1:] if term.name[0] == "c" and width(term.type) == 2 and term.name[1:] in SMOOTH else term.name

"""The typed form of a body: terms that are single numbers, and statements on them. Arrays have become loops."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from ..errors import Location

LOWEST, HIGHEST = -(2**63), 2**63 - 1
LONGEST_PLAIN_BODY, FEWEST_UNROLLED_TURNS = 12, 16
LARGEST_ON_THE_STACK = 16  # elements of a temporary array


class Untranslatable(Exception):
    """Its text goes on from the name of the function, as in 'uses a dictionary'."""

    culprit = "it"
    where: Location | None = None

    def blame(self, function: Any, where: Location | None) -> None:
        """The first to give a line of the user's own is the innermost, and keeps the blame."""
        if where and not self.where:
            self.culprit, self.where = function.__qualname__, where


class Kind(IntEnum):
    """Each converts to those after it. A real number has the precision of the export, and a single one has 32 bits."""

    BOOL = 0
    INT = 1
    SINGLE = 2
    REAL = 3
    COMPLEX = 4


@dataclass(frozen=True)
class Type:
    """An integer is known to lie from ``low`` to ``high``. That chooses its width, and spares many checks."""

    kind: Kind
    low: int = LOWEST
    high: int = HIGHEST

    @classmethod
    def of(cls, dtype: Any) -> Type:
        dtype = np.dtype(dtype)
        if dtype.kind in "iu":
            return between(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
        if dtype.kind not in "bfc":
            raise Untranslatable(f"uses values of the type {dtype}")
        return {"b": BOOL, "c": COMPLEX}.get(dtype.kind, SINGLE if dtype == np.float32 else REAL)

    @property
    def is_whole(self) -> bool:
        return self.kind <= Kind.INT

    @property
    def is_wide(self) -> bool:
        return self.is_whole and not INT32.holds(self)

    def holds(self, other: Type) -> bool:
        return self.kind >= other.kind and (not self.is_whole or self.low <= other.low <= other.high <= self.high)

    def joined(self, other: Type) -> Type:
        kind = max(self.kind, other.kind)
        return Type(kind, min(self.low, other.low), max(self.high, other.high)) if kind <= Kind.INT else Type(kind)

    def rounded(self) -> Type:
        """One of a few types that hold it, for what may later be given other values."""
        if self.kind is Kind.BOOL:
            return BOOL
        return next(wider for wider in (INDEX, INT32, INT) if wider.holds(self)) if self.kind is Kind.INT else self


def between(low: float, high: float) -> Type:
    return Type(Kind.INT, int(min(max(low, LOWEST), HIGHEST)), int(max(min(high, HIGHEST), LOWEST)))


BOOL, INT, SINGLE, REAL, COMPLEX = Type(Kind.BOOL, 0, 1), *map(Type, list(Kind)[1:])
INT32 = between(-(2**31), 2**31 - 1)
INDEX = between(0, 2**28)  # any place in an array, and small enough that a sum of a few still fits 32 bits


@dataclass(frozen=True)
class Term:
    """A pointer is a term too, with the type of what it points to."""

    type: Type = field(compare=False)


@dataclass(frozen=True)
class Number(Term):
    """``name`` is that of the parameter or the constant that it came from."""

    value: Any
    name: str = ""


@dataclass(frozen=True)
class Local(Term):
    name: str


@dataclass(frozen=True)
class Member(Term):
    """A field of a struct, such as ``s->position``."""

    path: str


@dataclass(frozen=True)
class Temporary(Member):
    """An array that is declared ``temporary``. In C it lies in the work space, under this ``name``."""

    name: str
    size: int


@dataclass(frozen=True)
class Table(Term):
    name: str


@dataclass(frozen=True)
class Address(Term):
    base: Term
    offset: Term


@dataclass(frozen=True)
class Load(Term):
    base: Term
    offset: Term


@dataclass(frozen=True)
class Linear(Term):
    """A sum of integers, each times a constant. In this form, the length of ``x[k : k + 4]`` is plainly 4."""

    parts: tuple[tuple[Term, int], ...]
    constant: int


@dataclass(frozen=True)
class Operation(Term):
    """One of C's operators, a function of libm, a helper of the printer's, "select" or "cast"."""

    name: str
    operands: tuple[Term, ...]
    kind: Kind


class Statement:
    pass


@dataclass
class Assign(Statement):
    target: Term
    value: Term


@dataclass
class Move(Statement):
    """Copies elements between places that may overlap."""

    target: Term
    source: Term
    count: Term


@dataclass
class Invoke(Statement):
    target: Term | None
    function: str
    arguments: list[Term]


@dataclass
class If(Statement):
    test: Term
    body: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)


@dataclass
class For(Statement):
    counter: Local
    start: Term
    stop: Term
    step: Term
    body: list[Statement]


@dataclass
class While(Statement):
    test: Term
    body: list[Statement]


@dataclass
class Jump(Statement):
    """``word`` is break, continue or return."""

    word: str
    value: Term | None = None


@dataclass
class Fence(Statement):
    """No load or store may be moved across it."""


@dataclass
class Note(Statement):
    """A comment. One that has a ``block`` says whose work follows."""

    text: str
    block: int | None = None


@dataclass
class Variable:
    """``access`` is empty for a number. For a pointer it is "read" or "write", and for a struct's, that struct, which
    may start with "const "."""

    type: Type
    access: str = ""


@dataclass(eq=False)
class Function:
    """``arrays`` are its temporary ones, with their sizes. The larger ones lie in the work space.

    ``owner`` names the struct that it is a method of. What runs outside the interrupt has work space of its own.
    """

    name: str
    comment: str = ""
    owner: str = ""
    parameters: list[str] = field(default_factory=list)
    variables: dict[str, Variable] = field(default_factory=dict)
    arrays: dict[str, int] = field(default_factory=dict)
    body: list[Statement] = field(default_factory=list)
    result: Variable | None = None
    in_interrupt: bool = True


def blocks_of(statement: Statement) -> list[list[Statement]]:
    return [getattr(statement, name) for name in ("body", "otherwise") if hasattr(statement, name)]


def statements_in(block: list[Statement]) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from statements_in(inner)


def is_plain_loop(loop: For) -> bool:
    return len(loop.body) <= LONGEST_PLAIN_BODY and all(isinstance(statement, Assign) for statement in loop.body)


def is_unrolled(loop: For) -> bool:
    """A body of one statement spends a third of its time on turning. Longer ones got slower."""
    is_long = isinstance(loop.stop, Number) and loop.stop.value >= FEWEST_UNROLLED_TURNS
    return is_long and is_plain_loop(loop) and len(loop.body) == 1


def has_effect(block: list[Statement]) -> bool:
    """Whether it may change what an expression has read already."""
    return any(isinstance(statement, Invoke) for statement in statements_in(block))


def terms_in(holder: Any) -> Iterator[Term]:
    """All terms in a term, or in a statement apart from the statements inside it."""
    if isinstance(holder, tuple | list):
        for item in holder:
            if not isinstance(item, Statement):
                yield from terms_in(item)
    elif isinstance(holder, Term | Statement):
        if isinstance(holder, Term):
            yield holder
        yield from terms_in([getattr(holder, f.name) for f in dataclasses.fields(holder)])  # type: ignore[arg-type]

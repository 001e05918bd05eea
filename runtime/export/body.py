"""Writing one function: its variables, its temporary arrays, and the loops that arrays become."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from . import numbers as n
from .arrays import (
    ANYWHERE,
    FIXED,
    TEMPORARY,
    Shape,
    Tensor,
    View,
    broadcast,
    element_at,
    mapped,
    shape_of,
    strides_for,
    transposed,
)
from .form import (
    BOOL,
    INT,
    Assign,
    For,
    Function,
    Jump,
    Kind,
    Linear,
    Load,
    Local,
    Member,
    Move,
    Number,
    Statement,
    Term,
    Type,
    Untranslatable,
    Variable,
    between,
)
from .names import Names
from .numbers import ONE, ZERO, known, number

LARGEST_TEMPORARY = 2**24
COUNTERS = "ijkm"
RESULTS = {
    "+": "sum",
    "-": "difference",
    "*": "product",
    "/": "ratio",
    "%": "rest",
    "select": "chosen",
    "cast": "value",
}


class Listed(tuple[Any, ...]):
    """One of Python's lists. As an index it is an array, where a tuple has an item for each axis."""


class Body:
    def __init__(self, name: str, comment: str, symbols: Names) -> None:
        self.function, self._names = Function(name, comment), Names(symbols)
        self.statements: list[Statement] = self.function.body
        self._counters: dict[str, str] = {}
        self._counting: list[str] = []

    def emit(self, *statements: Statement) -> None:
        self.statements += statements

    @contextlib.contextmanager
    def captured(self) -> Iterator[list[Statement]]:
        outer, self.statements = self.statements, []
        try:
            yield self.statements
        finally:
            self.statements = outer

    def local(self, name: str, found: Type, access: str = "") -> Local:
        local = Local(found, self._names.fresh(name))
        self.function.variables[local.name] = Variable(found, access)
        return local

    def parameter(self, name: str, found: Type, access: str = "") -> Local:
        local = self.local(name, found, access)
        self.function.parameters.append(local.name)
        return local

    def returning(self, value: Term, found: Type | None = None) -> None:
        self.function.result = Variable(found or value.type.joined(BOOL))
        self.emit(Jump("return", value))

    def assign(self, target: Term, value: Term) -> None:
        if target != value:
            self.emit(Assign(target, n.converted(value, target.type)))

    def copied(self, term: Term, name: str = "") -> Term:
        """A variable that holds a term's present value."""
        if isinstance(term, Number):
            return term
        self.assign(local := self.local(name or _name_for(term), term.type), term)
        return local

    def held(self, value: Any, name: str = "") -> Any:
        """A value that later statements do not change, except through the memory of a view, as in NumPy."""
        if isinstance(value, Term):
            return value if isinstance(value, Local) and not name else self.copied(value, name)
        if isinstance(value, tuple):
            return rebuilt(value, [self.held(item, name) for item in value])
        if not isinstance(value, View):
            return self.in_memory(value, name) if isinstance(value, Tensor) else value
        shape = tuple(self.copied(size, f"{name or 'view'}_length") for size in value.shape)
        if isinstance(value.offset, Number):
            return replace(value, shape=shape)
        pointer = self.local(name or "view", value.type, value.access)
        self.emit(Assign(pointer, value.pointer))
        return replace(value, shape=shape, base=pointer, offset=ZERO, values=None)

    def temporary(self, found: Type, shape: Shape, name: str = "") -> View:
        """An array whose size changes gets room for its largest."""
        room = [max(size.type.high, 1) for size in shape]
        if math.prod(room) > LARGEST_TEMPORARY:
            raise Untranslatable("makes an array whose size has no small, fixed bound. Make it in setup, as scratch()")
        found = {Kind.BOOL: BOOL, Kind.INT: INT}.get(found.kind, found)  # whatever its first values were
        base = self.local(name or "values", found, "write")
        self.function.arrays[base.name] = math.prod(room)
        return View(found, tuple(map(self.copied, shape)), base, ZERO, strides_for(room), TEMPORARY + base.name)

    def stored(self, tensor: Tensor, name: str = "") -> View:
        """A copy."""
        copy = self.temporary(tensor.type, tensor.shape, name)
        with self.loops(copy.shape) as index:
            self.assign(copy.at(index), tensor.at(index))
        return copy

    def in_memory(self, tensor: Tensor, name: str = "") -> View:
        if isinstance(tensor, View):
            return tensor
        order = _order_in_memory(tensor)
        plain = self.stored(transposed(tensor, order) if order else tensor, name)
        laid_out: Any = transposed(plain, list(map(order.index, range(len(order))))) if order else plain
        return replace(laid_out, is_stand_in=getattr(tensor, "is_stand_in", False))

    def either_view(self, *branches: tuple[list[Statement], View]) -> View:
        """One of two views that lie alike. Each comes with the statements of its branch, which this adds to."""
        (_, a), (_, b) = branches
        root = FIXED if FIXED in (a.root, b.root) else ANYWHERE
        pointer = self.local("view", a.type, "read" if root == FIXED else "write")
        sizes = zip(a.shape, b.shape, strict=True)
        shape = tuple(x if x == y else self.local("length", x.type.joined(y.type)) for x, y in sizes)
        for statements, view in branches:
            statements.append(Assign(pointer, view.pointer))
            statements += [Assign(size, own) for size, own in zip(shape, view.shape, strict=True) if size != own]
        return View(a.type, shape, pointer, ZERO, a.strides, root)

    @contextlib.contextmanager
    def counting(self, found: Type, name: str = "") -> Iterator[Local]:
        """A loop's counter. Loops that follow each other share its name."""
        options = name, *COUNTERS, f"k{len(self._counting)}"
        wanted = next(option for option in options if option and option not in self._counting)
        if wanted not in self._counters:
            self._counters[wanted] = self.local(wanted, found).name
        self._counting.append(wanted)
        try:
            yield Local(found, self._counters[wanted])
        finally:
            self._counting.pop()

    @contextlib.contextmanager
    def loop(self, count: Term) -> Iterator[Term]:
        if known(count) == 1:
            yield ZERO
            return
        count = self.held(count)
        with self.counting(between(0, max(count.type.high - 1, 0))) as counter, self.captured() as inner:
            yield counter
        if known(count) != 0:
            self.emit(For(counter, ZERO, count, ONE, inner))

    @contextlib.contextmanager
    def loops(self, shape: Shape) -> Iterator[Shape]:
        with contextlib.ExitStack() as stack:
            yield tuple(stack.enter_context(self.loop(size)) for size in shape)

    def mapped(self, function: Callable[..., Term], *operands: Any) -> Any:
        """Element by element. Single numbers are computed once, before any loop."""
        arrays = [self.as_array(operand) for operand in operands]
        is_looped = any(isinstance(array, Tensor) for array in arrays)
        return mapped(function, *(self.held(a) if is_looped and isinstance(a, Term) else a for a in arrays))

    def as_array(self, value: Any) -> Any:
        """A term or a tensor, from one of those or from a tuple of them."""
        if isinstance(value, Term | Tensor):
            return value
        if not isinstance(value, tuple) or not value:
            raise Untranslatable(f"computes with something that is not a number or an array: {type(value).__name__}")
        items = list(map(self.as_array, value))
        result = self.temporary(common_type(items), (number(len(items)), *shape_of(items[0])))
        for place, item in enumerate(items):
            offset = number(place * result.strides[0])
            self.store(replace(result, shape=result.shape[1:], strides=result.strides[1:], offset=offset), item)
        return result

    def store(self, target: View, value: Any) -> None:
        """``target[...] = value``. What would overwrite its own source goes through a copy, as in NumPy."""
        value = self.as_array(value)
        check_storable(target, value)
        if isinstance(value, Term):
            value = self.held(value) if target.shape else value
        elif isinstance(value, View) and value.is_same(target):
            return
        shape = broadcast(target.shape, shape_of(value))
        grown = zip(shape[::-1], itertools.chain(target.shape[::-1], itertools.repeat(ONE)), strict=False)
        if any(known(own) == 1 and known(size) not in (1, None) for size, own in grown):
            raise Untranslatable("could not broadcast an array into a smaller one")
        sizes = zip(shape[-len(target.shape) :], target.shape, strict=False)
        shape = tuple(size if known(own) is None and known(size) not in (1, None) else own for size, own in sizes)
        if isinstance(value, View) and _moves(target, value) and value.may_overlap(target):
            self.emit(Move(target.pointer, value.pointer, target.size))
            return
        reads = value.reads() if isinstance(value, Tensor) else []
        if any(view.may_overlap(target) and not (is_own and view.is_same(target)) for view, is_own in reads):
            value = self.stored(value)
        with self.loops(shape) as index:
            self.assign(target.at(index), element_at(value, index, shape))

    def folded(self, tensor: Tensor, step: Callable[[Term, Term], Term], first: Term, name: str = "total") -> Term:
        """All elements, combined by a step such as addition."""
        if all(known(size) == 1 for size in tensor.shape):
            return step(first, tensor.at((ZERO,) * len(tensor.shape)))
        found = step(Local(first.type.rounded(), ""), Local(tensor.type, "")).type
        total = self.local(name, INT if found.kind is Kind.INT else found.rounded())
        self.assign(total, first)
        with self.loops(tensor.shape) as index:
            self.assign(total, step(total, tensor.at(index)))
        return total


def _name_for(term: Term) -> str:
    """For a passing result, from what it is."""
    if isinstance(term, Load):
        return f"{_name_for(term.base)}_element"
    if isinstance(term, Member):
        return re.split(r"\W+", term.path)[-1]
    name = "+" if isinstance(term, Linear) else getattr(term, "name", "")
    return "index" if name == "+" and term.type.is_whole else RESULTS.get(name, name if name.isidentifier() else "test")


def _order_in_memory(tensor: Tensor) -> list[int]:
    """The axes from the outermost, if all of an expression's arrays are transposed alike. NumPy's result is so too."""
    views = [view for view, is_own in tensor.reads() if is_own]
    orders = {tuple(sorted(range(len(view.shape)), key=lambda k: -abs(view.strides[k]))) for view in views}
    is_plain = len(orders) != 1 or any(view.is_contiguous or 0 in view.strides for view in views)
    return [] if is_plain else list(orders.pop())


def _moves(target: View, source: View) -> bool:
    same = source.type == target.type and source.shape == target.shape != ()
    return same and target.is_contiguous and source.is_contiguous and known(target.size) != 1


def check_storable(target: Any, value: Any) -> None:
    if getattr(target, "is_stand_in", False):
        raise Untranslatable("writes through .real, .imag or .view. Assign to the array itself")
    if not isinstance(target, View) or target.root == FIXED:
        raise Untranslatable("writes to an input, or to an array that is not declared with state() or made here")
    if target.type.is_whole and not value.type.is_whole:
        raise Untranslatable("stores a float in an array that holds integers. Start it as floats, or store int(...)")


def common_type(values: list[Any]) -> Type:
    return functools.reduce(Type.joined, (value.type for value in values), values[0].type)


def rebuilt(original: Sequence[Any], items: Iterable[Any]) -> Any:
    """A tuple like another, which may be a list or have named fields."""
    if isinstance(original, list | Listed):
        return Listed(items)
    return type(original)(*items) if hasattr(original, "_fields") else tuple(items)

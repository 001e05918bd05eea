"""Arrays as the translator sees them: a shape, and a way to get each element."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import numbers as n
from .form import INDEX, Address, Kind, Load, Term, Type, Untranslatable
from .numbers import ONE, ZERO, known, number

Shape = tuple[Term, ...]
FIXED, ARGUMENT, ANYWHERE, TEMPORARY = "fixed", "argument", "anywhere", "temporary "


@dataclass(frozen=True, eq=False)
class Tensor:
    type: Type
    shape: Shape

    def at(self, index: Shape) -> Term:
        raise NotImplementedError

    def reads(self) -> list[tuple[View, bool]]:
        """The memory that it depends on, and whether each element depends only on the element at its own index."""
        raise NotImplementedError

    @property
    def size(self) -> Term:
        return functools.reduce(n.multiply, self.shape, ONE)

    def fixed_shape(self) -> tuple[int, ...]:
        if None in map(known, self.shape):
            raise Untranslatable("needs an array whose size is fixed here, and this one's changes as it runs")
        return tuple(map(known, self.shape))


@dataclass(frozen=True, eq=False)
class View(Tensor):
    """Elements in memory. ``root`` says whose: a state variable's, a temporary's, or one of the kinds above.

    ``values`` is the whole table, if it is part of one.
    """

    base: Term
    offset: Term
    strides: tuple[int, ...]
    root: str
    values: Any = None
    is_stand_in: bool = False  # a copy of what in NumPy is a view, so a write to it would be lost

    @classmethod
    def whole(cls, base: Term, shape: Sequence[int], root: str, values: Any = None) -> View:
        return cls(base.type, tuple(map(number, shape)), base, ZERO, strides_for(shape), root, values)

    def place(self, index: Shape) -> Term:
        return functools.reduce(n.add, map(n.multiply, index, map(number, self.strides)), self.offset)

    def at(self, index: Shape) -> Term:
        place = self.place(index)
        if self.values is not None and known(place) in range(len(self.values)):
            return number(self.values[known(place)])
        return Load(self.type, self.base, place)

    def reads(self) -> list[tuple[View, bool]]:
        return [(self, True)]

    @property
    def pointer(self) -> Term:
        return self.base if known(self.offset) == 0 else Address(self.type, self.base, self.offset)

    @property
    def access(self) -> str:
        return "read" if self.root == FIXED else "write"

    @property
    def is_contiguous(self) -> bool:
        inner = list(map(known, self.shape[1:]))
        steps = zip(self.shape, self.strides, strides_for([1, *inner]) if None not in inner else (), strict=False)
        return None not in inner and all(known(size) == 1 or own == plain for size, own, plain in steps)

    def strides_as(self, shape: Sequence[int]) -> tuple[int, ...] | None:
        """Those of the same elements in another shape, or None where NumPy would copy them."""
        if self.is_contiguous:
            return strides_for(shape)
        reach = sum(abs(stride) * size for stride, size in zip(self.strides, self.fixed_shape(), strict=True))
        memory = np.zeros(2 * reach + 1, np.uint8)
        shaped = np.ndarray(self.fixed_shape(), np.uint8, memory, reach, self.strides).reshape(shape)
        return shaped.strides if np.may_share_memory(shaped, memory) else None

    def is_same(self, other: View) -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in ("base", "offset", "strides", "shape"))

    def may_overlap(self, other: View) -> bool:
        roots = {self.root, other.root}
        is_own = any(root.startswith(TEMPORARY) for root in roots)
        return FIXED not in roots and (len(roots) == 1 or ANYWHERE in roots or (ARGUMENT in roots and not is_own))

    def constant(self) -> Any:
        if self.values is None or None in map(known, (self.offset, *self.shape)):
            return None
        places = np.tensordot(self.strides, np.indices(self.fixed_shape()), 1) + known(self.offset)
        return self.values[places]


@dataclass(frozen=True, eq=False)
class Lazy(Tensor):
    """Computed where it is used, so that a whole expression becomes one loop."""

    element: Callable[[Shape], Term]
    sources: list[tuple[View, bool]]
    is_stand_in: bool = False

    @classmethod
    def of(cls, shape: Shape, element: Callable[[Shape], Term], *moved: Any) -> Lazy:
        """From arrays whose elements it takes in any order."""
        sources = [(view, False) for tensor in moved if isinstance(tensor, Tensor) for view, _ in tensor.reads()]
        return cls(element(tuple(_ANY_INDEX for _ in shape)).type, shape, element, sources)

    def at(self, index: Shape) -> Term:
        return self.element(index)

    def reads(self) -> list[tuple[View, bool]]:
        return self.sources


_ANY_INDEX = Load(INDEX, ZERO, ZERO)


def strides_for(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def shape_of(value: Any) -> Shape:
    if isinstance(value, tuple):
        raise Untranslatable("gives a list where C needs an array. Put it in np.array()")
    return value.shape if isinstance(value, Tensor) else ()


def broadcast(*shapes: Shape) -> Shape:
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = [shape[axis] for shape in shapes if len(shape) >= -axis and known(shape[axis]) != 1] or [ONE]
        if len(fixed := {known(size) for size in sizes} - {None}) > 1:
            raise Untranslatable(f"could not broadcast arrays of the sizes {sorted(fixed)}")
        result.append(number(fixed.pop()) if fixed else functools.reduce(_unless_one, sizes))
    return tuple(result)


def fitted(value: Any, shape: Shape) -> Any:
    """In a function that is ``@unchecked``, a size that moves is taken to be that of the place where it is stored."""
    if not isinstance(value, Tensor) or len(value.shape) != len(shape):
        return value
    sizes = zip(value.shape, shape, strict=True)
    return replace(value, shape=tuple(own if known(own) is not None else size for own, size in sizes))


def _unless_one(size: Term, other: Term) -> Term:
    return size if size == other else n.select(n.compare("==", size, ONE), other, size)


def element_at(value: Any, index: Shape, shape: Shape) -> Term:
    """With NumPy's broadcasting to a shape, also from a size that turns out to be 1 as it runs."""
    if not isinstance(value, Tensor):
        return value
    places = (
        place if size == whole else n.select(n.compare("==", size, ONE), ZERO, place)
        for size, whole, place in zip(value.shape[::-1], shape[::-1], index[::-1], strict=False)
    )
    return value.at((*[ZERO] * (len(value.shape) - len(index)), *[*places][::-1]))


def mapped(function: Callable[..., Term], *operands: Any) -> Any:
    shape = broadcast(*map(shape_of, operands))
    if not shape:
        return function(*operands)
    result = Lazy.of(shape, lambda index: function(*(element_at(operand, index, shape) for operand in operands)))
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    return replace(result, sources=[(v, own and t.shape == shape) for t in tensors for v, own in t.reads()])


def transposed(tensor: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    order = [axis % len(tensor.shape) for axis in axes] if axes else list(range(len(tensor.shape)))[::-1]
    shape = tuple(tensor.shape[axis] for axis in order)
    if isinstance(tensor, View):
        return replace(tensor, shape=shape, strides=tuple(tensor.strides[axis] for axis in order))
    return Lazy.of(shape, lambda index: tensor.at(tuple(index[order.index(a)] for a in range(len(order)))), tensor)


def wrapped(index: Term, size: Term) -> Term:
    """A negative index counts from the end."""
    if index.type.kind is not Kind.INT:
        raise Untranslatable("uses an index that is not an integer")
    if index.type.low < 0:
        index = n.select(n.compare("<", index, ZERO), n.add(index, size), index)
    return index


def _checked(index: Term, size: Term) -> Term:
    index = wrapped(index, size)
    if None not in (known(index), known(size)) and not 0 <= known(index) < known(size):
        raise Untranslatable(f"has an index that is out of bounds for an axis of size {known(size)}")
    return n.within(index, 0, size.type.high - 1)


def _span(part: slice, size: Term, is_checked: bool) -> tuple[Term, Term, int]:
    """A slice's first place, its length and its step."""
    step = 1 if part.step is None else known(part.step)
    if not step:
        raise Untranslatable("has a slice whose step is not a fixed number")
    if step < 0:  # the same as a forward slice of the reversed array
        last = n.subtract(size, ONE)
        bounds = (
            None if b is None else n.maximum(n.subtract(last, wrapped(b, size)), ZERO) for b in (part.start, part.stop)
        )
        first, length, _ = _span(slice(next(bounds), next(bounds), number(-step)), size, True)
        return n.subtract(last, first), length, step
    start = ZERO if part.start is None else n.maximum(wrapped(part.start, size), ZERO)
    stop = size if part.stop is None else wrapped(part.stop, size)
    if not is_checked and known(start) is None and part.stop and known(n.subtract(part.stop, part.start)) is not None:
        stop = n.add(start, n.subtract(part.stop, part.start))
    else:
        stop = n.minimum(stop, size)
    length = n.maximum(n.subtract(stop, start), ZERO)
    return start, n.within(n.floor_divide(n.add(length, number(step - 1)), number(step)), 0, size.type.high), step


def indexed(tensor: Tensor, index: Any, is_checked: bool = True) -> Any:
    """NumPy's indexing, by numbers, slices, None, ..., and arrays of integers.

    In a function that is ``@unchecked``, a moving slice of a fixed length is taken to lie inside its array.
    """
    items = list(index) if type(index) is tuple else [index]
    spare = len(tensor.shape) - sum(item is not None and item is not ... for item in items)
    if spare < 0:
        raise Untranslatable("has too many indices for its array")
    where = next((k for k, item in enumerate(items) if item is ...), len(items))
    picking = [k for k, item in enumerate(items) if isinstance(item, Term | Tensor)]
    items[where : where + 1] = [slice(None)] * spare
    if any(isinstance(item, Tensor) for item in items):
        return _gathered(tensor, items, picking[-1] - picking[0] < len(picking), is_checked)
    starts, shape = list[Term](), list[Term]()
    steps = list[tuple[int, int]]()  # each is an old axis, and the stride along it
    for item in items:
        if item is None:
            shape.append(ONE)
            steps.append((0, 0))
        elif isinstance(item, slice):
            start, length, step = _span(item, tensor.shape[len(starts)], is_checked)
            shape.append(length)
            steps.append((len(starts), step))
            starts.append(start)
        elif isinstance(item, Term):
            starts.append(_checked(item, tensor.shape[len(starts)]))
        else:
            raise Untranslatable("has an index that is not a number, a slice or an array")
    if not shape:
        return tensor.at(tuple(starts))
    if isinstance(tensor, View):
        strides = tuple(tensor.strides[axis] * step for axis, step in steps)
        return replace(tensor, shape=tuple(shape), offset=tensor.place(tuple(starts)), strides=strides)

    def element(index: Shape) -> Term:
        places = list(starts)
        for place, (axis, step) in zip(index, steps, strict=True):
            places[axis] = n.add(places[axis], n.multiply(place, number(step)))
        return tensor.at(tuple(places))

    return replace(Lazy.of(tuple(shape), element, tensor), is_stand_in=getattr(tensor, "is_stand_in", False))


def _gathered(tensor: Tensor, items: list[Any], is_together: bool, is_checked: bool) -> Tensor:
    """The arrays and numbers in an index are broadcast. Their axes stay in place only if they stand together."""
    picks = {k: item for k, item in enumerate(items) if isinstance(item, Term | Tensor)}
    rest = indexed(tensor, tuple(slice(None) if k in picks else item for k, item in enumerate(items)), is_checked)
    picked = broadcast(*map(shape_of, picks.values()))
    others = [size for k, size in enumerate(rest.shape) if k not in picks]
    start = min(picks) if is_together else 0
    end = start + len(picked)

    def element(index: Shape) -> Term:
        free = iter((*index[:start], *index[end:]))
        chosen = {k: _checked(element_at(pick, index[start:end], picked), rest.shape[k]) for k, pick in picks.items()}
        return rest.at(tuple(chosen[k] if k in picks else next(free) for k in range(len(rest.shape))))

    return Lazy.of((*others[:start], *picked, *others[start:]), element, rest, *picks.values())

"""Where NumPy takes a list for an array, so does compiled code."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numba import types

from ..functions.writing import defined, listed
from .forms import compiled, fill, inlined, is_array
from .internals import Chooser, Step

INDEXING = (operator.getitem, operator.setitem)


def convert(step: Step) -> None:
    """In an index, beside an array in an operator, and for a ufunc."""
    function, operands = step.function, step.operands
    if any(function is one for one in INDEXING):
        made, items = step.origin(operands[1])
        if any(map(step.is_list, items if made is tuple else operands[1:2])):
            step.set_operand(1, step.call(_index, operands[1]))
    elif isinstance(function, np.ufunc):
        for position, operand in enumerate(operands):
            if step.is_list(operand):
                step.set_operand(position, step.call(as_array, packed(step, operand)))
    elif function is sum and len(operands) == 1 and step.is_list(operands[0]):
        step.become(step.call(_total, step.call(as_array, packed(step, operands[0]))))
    elif getattr(function, "__module__", "") == "_operator" and function is not operator.contains:
        for position in range(2) if len(operands) == 2 else ():
            if step.is_list(operands[position]):
                step.set_operand(position, step.call(_beside, operands[position], operands[1 - position]))


def items_of(step: Step, value: Any) -> Any:
    """What a list or a tuple was written with, or else the value itself."""
    made, items = step.origin(value)
    return tuple(items) if made is list or made is tuple else value


def packed(step: Step, value: Any) -> Any:
    """A written list becomes a tuple, whose items may differ in type."""
    items = value if isinstance(value, tuple) else items_of(step, value)
    if items is not value:
        step.forget(value)
    return step.call(tuple, *(packed(step, item) for item in items)) if isinstance(items, tuple) else value


def is_sequence(found: Any) -> bool:
    return isinstance(found, types.List | types.Tuple | types.UniTuple)


@Chooser
def as_array(value: Any) -> Any:
    """Of numbers, of arrays, or of more lists. Anything else stays as it is."""
    if not is_sequence(value):
        return inlined(lambda value: value)
    items = [value.dtype] if isinstance(value, types.List) else value.types
    if all(isinstance(item, types.Number | types.Boolean) for item in items):
        return inlined(lambda value: np.array(value))
    if isinstance(value, types.List):
        return _stacked
    return _spelled(f"np.concatenate({listed(f'as_array(value[{k}])[None]' for k in range(len(value)))})")


@compiled
def _stacked(rows: Any) -> Any:
    first = as_array(rows[0])
    result = np.empty((len(rows), *first.shape), first.dtype)
    for k in range(len(rows)):
        row = as_array(rows[k])
        if row.shape != first.shape:
            raise ValueError("the arrays in a list must have one shape")
        fill(result[k], row)
    return result


@compiled
def joined(pieces: Any, axis: int = 0) -> Any:
    """``np.concatenate`` of a list whose length is known only as the block runs."""
    result = pieces[0].copy()
    for k in range(1, len(pieces)):
        result = np.concatenate((result, pieces[k]), axis)
    return np.ascontiguousarray(result)


@Chooser
def backwards(items: Any) -> Any:
    """``reversed``, of a range or of anything that can be sliced."""
    if isinstance(items, types.RangeType):
        return inlined(lambda r: range(r.start + (len(r) - 1) * r.step, r.start - r.step, -r.step))
    return inlined(lambda items: items[::-1])


@Chooser
def _index(index: Any) -> Any:
    if isinstance(index, types.List):
        return as_array.choose(index)
    return _spelled(listed(f"as_array(value[{k}])" for k in range(len(index))))


@Chooser
def _beside(items: Any, other: Any) -> Any:
    return inlined((lambda items, other: as_array(items)) if is_array(other) else lambda items, other: items)


def _spelled(expression: str) -> Any:
    function = defined("from_lists", ["value"], f"return {expression}")
    function.__globals__.update(as_array=as_array)
    return inlined(function)


_total = compiled(lambda rows: rows.sum(axis=0))

"""Sending a body's calls of NumPy to the plain functions that the table's forms write for them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from ..functions.table import FORMS, METHODS, Entry
from ..functions.writing import Kind, NotFixed, defined, split, written
from . import forms, lists, products, reshaping
from .internals import Chooser, Refusal, Step
from .lists import packed

Compile = Callable[[Any], Any]
OWN = {np.matmul: products.matmul, np.dot: products.numpy_dot}


def redirect(step: Step, compile_plain: Compile) -> bool:
    """Whether it has."""
    function, operands, is_method = step.function, step.operands, isinstance(step.function, str)
    entry: Entry | None
    if function is operator.getitem and any(step.named(operands[0]) is joiner for joiner in (np.r_, np.c_)):
        items = lists.items_of(step, operands[1])
        entry, operands = FORMS[step.named(operands[0])], [items if isinstance(items, tuple) else (items,)]
        step.forget(step.operands[0])
    elif (function == "reshape" or function is np.reshape) and not step.keywords:
        return _reshape(step)
    elif is_method and function in METHODS:
        entry = METHODS[function]
    else:
        entry = FORMS.get(np.matmul if function is operator.matmul else function if callable(function) else None)
    if entry is None or (len(operands) <= entry.usual and not (step.keywords or _starts_with_items(step))):
        return False
    try:
        fixed, moving = split(entry.form, operands, step.keywords, functools.partial(_constant, step))
    except TypeError as error:
        if is_method or step.is_known(entry.function):
            return False
        raise Refusal(f"calls {entry.name} in a way that has no compiled form: {error}") from None
    chooser = _chooser(entry, fixed, tuple(moving), function if is_method else "", compile_plain)
    step.forget_callee()
    step.become(step.call(chooser, *(packed(step, value) for value in moving.values())))
    return True


def _starts_with_items(step: Step) -> bool:
    return any(step.is_list(first) or step.origin(first)[0] is tuple for first in step.operands[:1])


def _reshape(step: Step) -> bool:
    array, *sizes = step.operands
    if not sizes:
        return False
    step.forget_callee()
    step.become(step.call(reshaping.reshape, array, packed(step, sizes[0] if len(sizes) == 1 else tuple(sizes))))
    return True


def _constant(step: Step, value: Any) -> Any:
    if isinstance(value, tuple):
        raise NotFixed
    made, items = step.origin(value)
    if made in (list, tuple) or made is operator.neg:
        values = tuple(_constant(step, item) for item in items)
        return -values[0] if made is operator.neg else values
    return step.named(value, NotFixed)


def _kind(found: Any) -> Kind:
    if isinstance(found, types.Tuple | types.UniTuple) and len(found):
        return tuple(map(_kind, found.types))
    if isinstance(found, types.List):
        axes, dtype = _kind(found.dtype)
        return axes + 1, dtype
    number = getattr(found, "dtype", found) if forms.is_array(found) else types.unliteral(found)
    if not isinstance(number, types.Number | types.Boolean):
        raise ValueError(f"it is given {found}, which is not a number or an array")
    return getattr(found, "ndim", 0), np.dtype(number.name)


@functools.cache
def _chooser(entry: Entry, fixed: tuple[Any, ...], names: tuple[str, ...], method: str, compile_plain: Compile) -> Any:
    def choose(*given: Any) -> Any:
        if method and not isinstance(given[0], types.Array | types.Number):  # a part's own method of that name
            return _verbatim(f"{names[0]}.{method}", names[1:], names, fixed)
        if any(isinstance(found, types.List) for found in given):
            return with_arrays([isinstance(found, types.List) for found in given])
        try:
            function = written(entry.form, fixed, tuple(zip(names, map(_kind, given), strict=True)))
        except (ValueError, TypeError, IndexError) as error:
            raise Refusal(f"calls {entry.name} in a way that has no compiled form: {error}") from None
        if function:
            return compile_plain(function)
        if any(map(lists.is_sequence, given)):
            return with_arrays(list(map(lists.is_sequence, given)))
        own = OWN.get(entry.function)
        return own.choose(*given) if own else _verbatim(entry.name, names, names, fixed)

    def with_arrays(converted: list[bool]) -> Any:
        passed = (f"as_array({name})" if is_one else name for name, is_one in zip(names, converted, strict=True))
        function = defined("from_lists", names, f"return again({', '.join(passed)})")
        function.__globals__.update(again=chooser, as_array=lists.as_array)
        return forms.inlined(function)

    chooser = Chooser(choose)
    return chooser


def _verbatim(callee: str, passed: tuple[str, ...], names: tuple[str, ...], fixed: tuple[Any, ...]) -> Any:
    """numba's own version."""
    options = [f"{name}={value!r}".replace("inf", "np.inf") for name, value in fixed if value is not None]
    return forms.compiled(defined("verbatim", names, f"return {callee}({', '.join([*passed, *options])})"))

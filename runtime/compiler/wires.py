"""Putting a block's result on its wire, compiled."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from ..language.wires import COMPLEX_ON_REAL, FRACTION, WRONG_SHAPE
from .forms import flat, inlined, is_array
from .internals import Chooser


@Chooser
def _is_within(value: Any, limit: Any) -> Any:
    if isinstance(value, types.Complex):
        return inlined(lambda value, limit: (abs(value.real) <= limit) & (abs(value.imag) <= limit))
    return inlined((lambda value, limit: abs(value) <= limit) if isinstance(value, types.Float) else lambda v, _: True)


@inlined
def _whole(value: float) -> float:
    if value != np.floor(value):
        raise ValueError(FRACTION)
    return value


@Chooser
def _fitting(target: Any, value: Any) -> Any:
    would_be_cut = isinstance(value, types.Float) and isinstance(target.dtype, types.Integer)
    return inlined((lambda _, value: _whole(value)) if would_be_cut else lambda _, value: value)


@inlined
def _put_number(target: Any, value: Any, limit: float) -> bool:
    if target.size != 1:
        raise ValueError(WRONG_SHAPE)
    flat(target)[0] = _fitting(target, value)
    return _is_within(value, limit)


@inlined
def _put_vector(target: Any, value: Any, limit: float) -> bool:
    if len(value) != target.size:
        raise ValueError(WRONG_SHAPE)
    cells, inside = flat(target), 0
    for i in range(len(cells)):
        cells[i] = _fitting(target, value[i])
        inside += _is_within(value[i], limit)
    return inside == len(cells)


@inlined
def _put_rows(target: Any, value: Any, limit: float) -> bool:
    if value.shape != target.shape:
        raise ValueError(WRONG_SHAPE)
    inside = True
    for row in range(len(value)):
        inside &= put(target[row], value[row], limit)
    return inside


def _refusing(message: str) -> Any:
    def refuse(target: Any, value: Any, limit: float) -> bool:
        if limit > 0:
            raise ValueError(message)
        return False

    return inlined(refuse)


@Chooser
def put(target: Any, value: Any, limit: Any) -> Any:
    if isinstance(getattr(value, "dtype", value), types.Complex) and not isinstance(target.dtype, types.Complex):
        return _refusing(COMPLEX_ON_REAL)
    if isinstance(value, types.Number | types.Boolean):
        return _put_number
    if is_array(value, 0):
        return inlined(lambda target, value, limit: _put_number(target, value[()], limit))
    if isinstance(value, types.BaseTuple) and not isinstance(value, types.UniTuple):
        return inlined(lambda target, value, limit: put(target, np.array(value), limit))
    if not is_array(value) or value.ndim == 1:
        return _put_vector
    return _put_rows if value.ndim == target.ndim else _refusing(WRONG_SHAPE)


@inlined
def first_beyond(values: Any, limit: float) -> int:
    inside = 0
    for i in range(len(values)):
        inside += _is_within(values[i], limit)
    for i in range(len(values) if inside < len(values) else 0):
        if not _is_within(values[i], limit):
            return i + 1
    return 0

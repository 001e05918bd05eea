"""Selections by a mask. Each gets room for all elements, and a length that is known as it runs."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from . import numbers as n
from .arrays import Lazy, Shape, Tensor, View, indexed
from .body import Body
from .form import If, Kind, Untranslatable, between
from .numbers import ONE, ZERO


def is_mask(index: Any) -> bool:
    return isinstance(index, Tensor) and index.type.kind is Kind.BOOL


def _where_true(body: Body, mask: Tensor, act: Any) -> Any:
    """Calls ``act`` with each index at which the mask is true, and with its count. Returns how many there are."""
    count = body.local("count", between(0, mask.size.type.high))
    body.assign(count, ZERO)
    with body.loops(mask.shape) as index:
        with body.captured() as statements:
            act(index, n.within(count, 0, mask.size.type.high - 1))
            body.assign(count, n.within(n.add(count, ONE), 0, mask.size.type.high))
        body.emit(If(mask.at(index), statements))
    return count


def _require_fit(tensor: Tensor, mask: Tensor) -> None:
    sizes = zip(map(n.known, tensor.shape), map(n.known, mask.shape), strict=False)
    if len(mask.shape) > len(tensor.shape) or any(None not in pair and pair[0] != pair[1] for pair in sizes):
        raise Untranslatable("has a mask whose shape is not that of its array")


def selected(body: Body, tensor: Tensor, mask: Tensor) -> View:
    _require_fit(tensor, mask)
    room = body.temporary(tensor.type, (mask.size, *tensor.shape[len(mask.shape) :]), "selected")
    count = _where_true(body, mask, lambda index, k: _put(body, indexed(room, k), indexed(tensor, index)))
    return replace(room, shape=(count, *room.shape[1:]))


def store_selected(body: Body, target: View, mask: Tensor, value: Any) -> None:
    _require_fit(target, mask)
    mask, value = body.stored(mask), body.stored(value) if isinstance(value, Tensor) else body.held(value)
    has_rows = isinstance(value, Tensor) and len(value.shape) > len(target.shape) - len(mask.shape)

    def store(index: Shape, k: Any) -> None:
        row = n.minimum(k, n.subtract(value.shape[0], ONE)) if has_rows else None
        _put(body, indexed(target, index), indexed(value, n.within(row, 0)) if row else value)

    _where_true(body, mask, store)


def places_of(body: Body, mask: Tensor) -> tuple[View, ...]:
    mask = body.stored(body.mapped(n.truth, mask))
    grids = (Lazy.of(mask.shape, operator.itemgetter(k)) for k in range(len(mask.shape)))
    return tuple(selected(body, grid, mask) for grid in grids)


def _put(body: Body, target: Any, value: Any) -> None:
    (body.store if isinstance(target, View) else body.assign)(target, value)

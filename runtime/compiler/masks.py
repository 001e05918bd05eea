"""Masks with several axes, which numba lacks. And a mask or a None among other indices, whose axis it misplaces."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from ..functions.writing import defined, listed
from .forms import checking, compiled, is_array
from .indexing import parts_of
from .internals import Chooser

MISFIT = "a mask must have the shape of its array, or of its first axes"


def _is_mask(index: Any) -> bool:
    return is_array(index) and index.dtype == types.boolean


def is_wide(index: Any) -> bool:
    return _is_mask(index) and index.ndim > 1


def is_among(index: Any) -> bool:
    parts = parts_of(index)
    return not is_array(index) and (any(map(_is_mask, parts)) or (types.none in parts and any(map(is_array, parts))))


def is_split_by_nothing(values: Any, index: Any) -> bool:
    """By an ellipsis that stands for no axis. NumPy then moves the picked axes to the front, and numba does not."""
    parts = parts_of(index)
    if not (is_array(values) and types.ellipsis in parts and any(map(is_array, parts))):
        return False
    picking = [k for k, one in enumerate(parts) if is_array(one) or isinstance(one, types.Integer)]
    return picking[0] < parts.index(types.ellipsis) < picking[-1] and len(parts) - parts.count(types.none) > values.ndim


@Chooser
def with_new_axes(values: Any, index: Any) -> Any:
    """A view that has the axes which the index adds."""
    items = ("None" if one == types.none else "..." if one == types.ellipsis else ":" for one in index)
    return checking(defined("with_new_axes", ["values", "index"], f"return values[{', '.join(items)}]"))


@Chooser
def as_places(index: Any) -> Any:
    """The index into that view, with no mask and no None."""
    items = (
        f"np.nonzero(index[{k}])[0]" if _is_mask(one) else "slice(None, None)" if one == types.none else f"index[{k}]"
        for k, one in enumerate(index)
    )
    return checking(defined("as_places", ["index"], f"return {listed(items)}"))


@checking
def pick_among(values: Any, index: Any) -> Any:
    return with_new_axes(values, index)[as_places(index)]


@Chooser
def pick(values: Any, index: Any) -> Any:
    """values[index], whatever they are."""
    if not (is_array(values) and is_wide(index)):
        return checking(lambda values, index: values[index])
    axes = index.ndim

    def where(values: Any, index: Any) -> Any:
        assert index.shape == values.shape[:axes], MISFIT
        return values.copy().reshape((index.size,) + values.shape[axes:])[index.flatten()]  # noqa: RUF005

    return compiled(where)


@Chooser
def store(target: Any, mask: Any, values: Any) -> Any:
    """target[mask] = values."""
    axes = mask.ndim

    def where(target: Any, mask: Any, values: Any) -> None:
        assert mask.shape == target.shape[:axes], MISFIT
        rows, taken = np.broadcast_to(values, (mask.sum(),) + target.shape[axes:]).copy(), 0  # noqa: RUF005
        places = mask.copy()
        for place in np.ndindex(*places.shape):
            if places[place]:
                target[place], taken = rows[taken], taken + 1

    return compiled(where)


@checking
def store_among(target: Any, index: Any, values: Any) -> None:
    with_new_axes(target, index)[as_places(index)] = values

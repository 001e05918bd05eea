"""Compiled forms that give an array another shape. numba reshapes only a contiguous one."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types

from ..functions.writing import defined, listed
from .forms import compiled, inlined, is_array
from .internals import Chooser


@compiled
def _layout(array: Any, shape: Any) -> tuple[Any, bool]:
    """The strides at which the same memory has this shape, and whether there are any. Both count from the last axis."""
    strides, axis, left, stride = np.zeros(len(shape), np.int64), array.ndim, 1, array.itemsize
    for k in range(len(shape) - 1, -1, -1):
        while left % shape[k]:  # this axis reaches into the next old one, which must go on where the last ended
            axis -= 1
            if left == 1:
                stride = array.strides[axis]
            elif array.shape[axis] > 1 and array.strides[axis] != stride * left:
                return strides, False
            left *= array.shape[axis]
        strides[k], stride, left = stride, stride * shape[k], left // shape[k]
    return strides, True


@Chooser
def reshape(array: Any, shape: Any) -> Any:
    """A view, where NumPy's would be one."""
    if not is_array(array) or array.layout == "C":
        return inlined(lambda array, shape: array.reshape(shape))
    strides = listed(f"strides[{k}]" for k in range(len(shape) if isinstance(shape, types.BaseTuple) else 1))
    body = f"""copy = array.copy().reshape(shape)
if copy.size:
    strides, is_view = layout(array, copy.shape)
    if is_view:
        return as_strided(array, copy.shape, {strides})
return as_strided(copy, copy.shape, copy.strides)"""
    function = defined("reshaped", ("array", "shape"), body)
    function.__globals__.update(layout=_layout, as_strided=np.lib.stride_tricks.as_strided)
    return compiled(function)

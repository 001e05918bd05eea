"""Parts of NumPy as plain Python, which both the compiler and the exporter read. The forms call them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..language.kernels import squared_norm, unchecked
from ..language.ports import Array


class FloatLimits(NamedTuple):
    eps: float
    tiny: float
    min: float
    max: float


def variance(a: Array, ddof: float) -> float:
    return squared_norm(a - np.mean(a)) / max(1.0 * a.size - ddof, 0.0)


def is_before(a: float, b: float) -> bool:
    """NaN comes last."""
    return a < b or (b != b and a == a)


@unchecked
def stable_order(a: Array) -> Array:
    """A merge sort of the places, from the bottom up."""
    order, merged, width = np.zeros(len(a), np.int64), np.zeros(len(a), np.int64), 1
    for k in range(len(a)):
        order[k] = k
    while width < len(a):
        for start in range(0, len(a), 2 * width):
            middle, end = min(start + width, len(a)), min(start + 2 * width, len(a))
            left, right = start, middle
            for k in range(start, end):
                if left == middle or (right < end and is_before(a[order[right]], a[order[left]])):
                    merged[k], right = order[right], right + 1
                else:
                    merged[k], left = order[left], left + 1
        order[:] = merged
        width *= 2
    return order


def only_order(a: Array) -> Array:
    order = stable_order(a)
    for k in range(1, len(a)):
        is_tied = not is_before(a[order[k - 1]], a[order[k]])
        assert not is_tied, "argsort meets a tie, which each processor orders in its own way. Give it kind='stable'"
    return order


def ranked(ordered: Array, share: float) -> float:
    """The quantile of sorted values."""
    assert 0 <= share <= 1, "a quantile is from 0 to 1, and a percentile from 0 to 100"
    place = share * (len(ordered) - 1)
    below = int(place)
    low, high, part = 1.0 * ordered[below], 1.0 * ordered[min(below + 1, len(ordered) - 1)], place - below
    between = high - (high - low) * (1 - part) if part >= 0.5 else low + (high - low) * part
    return np.nan if ordered[-1] != ordered[-1] else between


def median_of(a: Array) -> float:
    ordered = np.sort(a.ravel())
    middle = (1.0 * ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
    return np.nan if ordered[-1] != ordered[-1] else middle


def place_among(ordered: Array, value: float, after_equals: int) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        if not is_before(value, ordered[middle]) if after_equals else is_before(ordered[middle], value):
            low = middle + 1
        else:
            high = middle
    return low


def interpolated(x: float, xp: Array, fp: Array, left: Any, right: Any) -> Any:
    assert len(xp) == len(fp), "interp's two tables differ in length"
    if x != x:
        return x + 0 * fp[0]
    if x < xp[0] or x > xp[-1]:
        return 1.0 * (left if x < xp[0] else right)
    k = place_among(xp, x, 1)
    if xp[k - 1] == x:
        return 1.0 * fp[k - 1]
    slope = (fp[k] - fp[k - 1]) / (xp[k] - xp[k - 1])
    value = slope * (x - xp[k - 1]) + fp[k - 1]
    if value != value:  # from an infinite end, so the other one may do
        value = slope * (x - xp[k]) + fp[k]
    return 1.0 * fp[k] if value != value and fp[k] == fp[k - 1] else value


def to_places(value: float, decimals: int) -> float:
    scale = 10.0 ** abs(decimals)
    return np.rint(value * scale) / scale if decimals >= 0 else np.rint(value / scale) * scale


def made_finite(value: float, nan: float, highest: float, lowest: float) -> float:
    return nan if value != value else highest if value == np.inf else lowest if value == -np.inf else value


def mirrored(place: int, size: int, repeats_edge: int) -> int:
    period = max(2 * size - 2 + 2 * repeats_edge, 1)
    return min(place % period, period - repeats_edge - place % period)


def diagonal_of(a: Array) -> Array:
    return np.lib.stride_tricks.as_strided(a, (min(a.shape),), (a.strides[0] + a.strides[1],))


def off_diagonal(a: Array, k: int) -> Array:
    return diagonal_of(a[max(-k, 0) :, max(k, 0) :])


def on_diagonal(v: Array, k: int) -> Array:
    result = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    off_diagonal(result, k)[:] = v
    return result


def polynomial(coefficients: Array, x: Any) -> Any:
    total = 0 * x
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def sine_over_angle(x: float) -> float:
    return np.sin(np.pi * x) / (np.pi * x) if x else 1.0

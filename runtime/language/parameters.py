"""The types of parameters: each says what values it takes, and gives them one form."""

from __future__ import annotations

import cmath
import contextlib
import math
import numbers
import sys
import types
import typing
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args, get_origin

import numpy as np

from ..errors import is_ours, require
from ..limits import MAX_TAPS, MAX_VALUES
from .memory import frozen
from .ports import Array

LARGEST = 1e30  # far past any real use, and its square still fits


class Within(NamedTuple):
    """The range of a number, as in ``Annotated[float, Within(0, 1)]``. With ``above``, ``low`` itself is left out."""

    low: float = -LARGEST
    high: float = LARGEST
    above: bool = False

    def holds(self, value: float) -> bool:
        return (value > self.low if self.above else value >= self.low) and value <= self.high

    def __str__(self) -> str:
        low = f"above {self.low:g}" if self.above else f"{self.low:g} or more"
        if self.high < LARGEST:
            return f"{low} and at most {self.high:.10g}" if self.above else f"from {self.low:g} to {self.high:.10g}"
        finite = "" if self.high == math.inf else " and finite"
        return "finite" if self.low <= -LARGEST else low + finite


class Axes(NamedTuple):
    """An array of real numbers, not empty, with one of these numbers of axes, as in ``Annotated[Array, Axes((2, 3))]``.

    With ``np.ndarray`` for ``Array``, it keeps its own precision.
    """

    counts: tuple[int, ...]


Count: TypeAlias = Annotated[int, Within(1, MAX_TAPS)]
Index: TypeAlias = Annotated[int, Within(0, MAX_VALUES)]  # for state: exported code then holds it in 32 bits
Finite: TypeAlias = Annotated[float, Within()]
Positive: TypeAlias = Annotated[float, Within(0, above=True)]
NonNegative: TypeAlias = Annotated[float, Within(0)]
Fraction: TypeAlias = Annotated[float, Within(0, 1)]
Reals: TypeAlias = Annotated[Array, Axes((1,))]
Rows: TypeAlias = Annotated[Array, Axes((2,))]
Paths: TypeAlias = Annotated[Array, Axes((1, 3))]  # one impulse response, or (outputs, inputs, taps)


def own_hints(cls: type) -> dict[str, Any]:
    """The annotations that a class itself has. One that names something undefined stays unchecked."""
    if sys.version_info >= (3, 14):
        import annotationlib

        written = annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    else:
        written = vars(cls).get("__annotations__", {})
    hints = {}
    for name, hint in written.items():
        with contextlib.suppress(NameError, AttributeError, TypeError):
            module = getattr(sys.modules.get(cls.__module__), "__dict__", {})
            hints[name] = eval(hint, {"Array": Array} | module) if isinstance(hint, str) else hint
    return hints


def coerced(value: Any, hint: Any, name: str) -> Any:
    """A parameter in its annotated type, so that ``step=1`` and ``step=1.0`` share compiled code."""
    if get_origin(hint) in (typing.Union, types.UnionType) and type(None) in get_args(hint):
        others = [option for option in get_args(hint) if option is not type(None)]
        return None if value is None else coerced(value, others[0] if len(others) == 1 else Any, name)
    if hasattr(value, "retraced"):  # the exporter is following it
        return value.retraced(coerced(value.plain(), hint, name))
    hint, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    if hint in (int, float, complex):
        value = _number(value, hint, name)
    elif hint == Array:
        value = finite_array(value, name)
    elif hint is np.ndarray and marks:
        value = _finite(value, name)
    elif hint is bool:
        require(isinstance(value, numbers.Real | np.bool_), f"{name} must be true or false.")
        value = bool(value)
    elif hint is str or (isinstance(hint, type) and is_ours(hint.__module__)):
        require(isinstance(value, hint), f"{name} must be {'text' if hint is str else f'a {hint.__name__}'}.")
    for mark in marks:
        if isinstance(mark, Within):
            require(mark.holds(value), f"{name} must be {mark}, not {value!r}.")
        elif isinstance(mark, Axes):
            require(value.dtype.kind != "c", f"{name} must be real.")
            axes = " or ".join(f"{count}-D" for count in mark.counts)
            fits = value.ndim in mark.counts and value.size
            require(fits, f"{name} must be a {axes} array, not one of shape {value.shape}.")
    return frozen(value) if isinstance(value, np.ndarray) else value


def _number(value: Any, kind: type, name: str) -> Any:
    value = value.item() if isinstance(value, np.ndarray | np.bool_) and not value.shape else value
    shown = f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else f"{value!r:.40}"
    is_number = isinstance(value, (numbers.Complex if kind is complex else numbers.Real, np.bool_))
    if kind is int:
        is_whole = is_number and abs(value) < 2**63 and value == int(value)
        require(is_whole, f"{name} must be a whole number, not {shown}.")
    advice = " For a complex one, annotate it as complex." if isinstance(value, complex) else ""
    require(is_number and not cmath.isnan(value), f"{name} must be a number, not {shown}.{advice}")
    return kind(value)


def finite_array(value: Any, name: str) -> Array:
    """As floats, or as complex numbers if it has any."""
    array = _finite(value, name)
    return np.asarray(array, complex if array.dtype.kind == "c" else float)


def _finite(value: Any, name: str) -> Array:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):  # rows of different lengths
        array = np.asarray(None)
    require(array.dtype.kind in "biufc", f"{name} must be an array of numbers.")
    require(np.isfinite(array).all(), f"{name} holds NaN or infinity.")
    return array

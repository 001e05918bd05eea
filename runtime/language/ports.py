"""Port types, what a wire carries, and how ports are read off a method's signature."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ..errors import GraphError, definition_site, located


class Form(Enum):
    """Its value is the number of axes."""

    SAMPLE = 0
    VECTOR = 1
    MATRIX = 2
    VALUE = None


T = TypeVar("T")
Array: TypeAlias = NDArray[Any]
Sample: TypeAlias = Annotated[float, Form.SAMPLE]
Vector: TypeAlias = Annotated[NDArray[Any], Form.VECTOR]
Matrix: TypeAlias = Annotated[NDArray[Any], Form.MATRIX]
Value: TypeAlias = Annotated[Any, Form.VALUE]
Label: TypeAlias = Annotated[int, Form.SAMPLE, int]
Complex: TypeAlias = Annotated[T, complex]
Integer: TypeAlias = Annotated[T, int]
Real: TypeAlias = Annotated[T, float]
Frame: TypeAlias = Annotated[T, "frame"]

SINGLE_OUTPUT = "out"
NUMBERS: tuple[type, ...] = (bool, int, float, complex)  # each converts to those after it
ADJECTIVES = {bool: "a true-or-false ", int: "an integer ", float: "a ", complex: "a complex "}


def number_of(dtype: Any) -> type:
    """The kind of number that a wire uses for a NumPy type."""
    return {"b": bool, "i": int, "u": int, "f": float, "c": complex}[np.dtype(dtype).kind]


def converts(given: type, wanted: type) -> bool:
    return NUMBERS.index(given) <= NUMBERS.index(wanted)


@dataclass(frozen=True)
class Port:
    """What a block declares. A ``number`` of None takes any."""

    form: Form = Form.VALUE
    number: type | None = None
    framed: bool = False

    def takes(self, wire: WireType) -> bool:
        return self.form.value in (None, len(wire.shape)) and converts(wire.number, self.number or complex)

    def __str__(self) -> str:
        if self.form is Form.VALUE:
            return f"{'real' if self.number is float else 'integer' if self.number is int else 'any'} values"
        if (self.form, self.number) == (Form.SAMPLE, int):
            return "a label"
        return ADJECTIVES[self.number or float] + self.form.name.lower()


class WireType(NamedTuple):
    """What a wire carries, and its clock.

    It has a sample at every ``period`` samples of the graph; a constant has the period 0. A frame-rate wire changes
    only at every ``hop`` of its own samples. Integers that have a word length in ``bits`` saturate when they are added.
    """

    number: type = float
    shape: tuple[int, ...] = ()
    period: int = 1
    hop: int | None = None
    bits: int | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stride(self) -> int:
        """It is computed at every this many samples of the graph."""
        return self.period * (self.hop or 1)

    def zeros(self) -> Any:
        return np.zeros(self.shape, self.number)[()]

    def __str__(self) -> str:
        if not self.shape:
            return "a label" if self.number is int else f"{ADJECTIVES[self.number]}sample"
        noun = {1: "vector", 2: "matrix"}.get(len(self.shape), "block of values")
        return f"{ADJECTIVES[self.number]}{noun} of {' x '.join(map(str, self.shape))}"


def input_ports(method: Callable[..., Any]) -> dict[str, Port]:
    hints = get_type_hints(method, include_extras=True)
    names = list(inspect.signature(method).parameters)[1:]
    return {name: _port(hints.get(name), method, f"the input '{name}'") for name in names}


def output_bundle(method: Callable[..., Any]) -> Any:
    """The NamedTuple that a method with several outputs returns, or None."""
    returned = get_type_hints(method).get("return")
    return returned if hasattr(returned, "_fields") else None


def output_ports(method: Callable[..., Any]) -> dict[str, Port]:
    if bundle := output_bundle(method):
        hints = get_type_hints(bundle, include_extras=True)
        return {name: _port(hints[name], method, f"the output '{name}'") for name in bundle._fields}
    return {SINGLE_OUTPUT: _port(get_type_hints(method, include_extras=True).get("return"), method, "the result")}


def _port(hint: Any, method: Callable[..., Any], what: str) -> Port:
    marks = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    form = next((mark for mark in marks if isinstance(mark, Form)), None)
    if form is None:
        message = f"{what} of {method.__qualname__} needs a port type: Sample, Vector, Matrix, Label or Value."
        raise GraphError(located(definition_site(method), message))
    numbers = [mark for mark in marks if mark in NUMBERS] or [None if form is Form.VALUE else float]
    return Port(form, numbers[-1], "frame" in marks)

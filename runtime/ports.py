"""Port types, and how they are read off a method's signature."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from .errors import GraphError, Location, located


class Kind(Enum):
    SAMPLE = "a sample"
    VECTOR = "a vector"
    LABEL = "a label"
    VALUE = "a sample or a vector"


T = TypeVar("T")
Array: TypeAlias = NDArray[Any]
Sample: TypeAlias = Annotated[float, Kind.SAMPLE]
Vector: TypeAlias = Annotated[NDArray[np.float64], Kind.VECTOR]
Label: TypeAlias = Annotated[int, Kind.LABEL]
Value: TypeAlias = Annotated[Any, Kind.VALUE]
Frame: TypeAlias = Annotated[T, "frame"]

SINGLE_OUTPUT = "out"


@dataclass(frozen=True)
class Port:
    kind: Kind
    framed: bool = False


@dataclass(frozen=True)
class WireType:
    """What a wire carries. ``length`` is set for vectors, ``hop`` for frame-rate wires."""

    kind: Kind
    length: int | None = None
    hop: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.length is None else (self.length,)

    @property
    def dtype(self) -> type:
        return np.int64 if self.kind is Kind.LABEL else np.float64

    def __str__(self) -> str:
        return self.kind.value if self.length is None else f"a vector of {self.length}"


def definition_site(method: Callable[..., Any]) -> Location:
    code = method.__code__
    return Location(code.co_filename.replace("\\", "/").rpartition("/")[2], code.co_firstlineno)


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
    kinds = [mark for mark in marks if isinstance(mark, Kind)]
    if not kinds:
        message = f"{what} of {method.__qualname__} needs a port type: Sample, Vector, Label or Value."
        raise GraphError(located(definition_site(method), message))
    return Port(kinds[0], "frame" in marks)

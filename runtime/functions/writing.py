"""Writing a plain Python function for one call of a NumPy function, so that the compiler and the exporter both read it.

A form has the NumPy function's parameters. It is given the values of those that are FIXED, and an Operand for each of
the others. It returns a body in which ``routines`` is in scope, or None to leave the call to the engine's own version.
"""

from __future__ import annotations

import functools
import inspect
import linecache
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import routines

Form = Callable[..., str | None]
Kind = Any  # an array's number of axes and its dtype, or a list of kinds as a tuple
FIXED = (
    "axis", "axes", "axis1", "axis2", "source", "destination", "keepdims", "subscripts", "optimize", "mode", "kind",
    "stable", "ord", "n", "dtype", "order", "side", "copy", "indexing",
)  # fmt: skip


class NotFixed(Exception):
    """A value is known only as the block runs."""


@dataclass(frozen=True)
class Operand:
    """A number or an array, which prints as the Python text for it. A tuple or a list also has its ``items``."""

    text: str
    ndim: int
    dtype: np.dtype
    items: tuple[Operand, ...] = ()

    def __format__(self, spec: str) -> str:
        return f"np.{'stack' if self.ndim > 1 else 'array'}({self.text})" if self.items else self.text

    def at(self, index: Sequence[str]) -> Operand:
        left = self.ndim + index.count("None") - sum(item != "None" and ":" not in item for item in index)
        return Operand(f"{self}[{', '.join(index)}]", left, self.dtype) if index else self

    def size(self, axis: int) -> str:
        return f"{self}.shape[{axis}]"

    def with_axes(self, count: int) -> Operand:
        """With new ones in front, if it has fewer."""
        array = self if self.ndim or not count else Operand(f"np.full(1, {self})", 1, self.dtype)
        return array.at(["None"] * (count - array.ndim))

    def flat(self) -> Operand:
        return self.with_axes(1) if self.ndim < 2 else Operand(f"{self}.ravel()", 1, self.dtype)

    def example(self) -> Any:
        return np.ones((1,) * self.ndim, self.dtype)[()]


def type_from(function: Callable[..., Any], *operands: Operand) -> str:
    """The text for the type of number that NumPy's own function gives."""
    with warnings.catch_warnings(action="ignore"):
        return f"np.{np.asarray(function(*(operand.example() for operand in operands))).dtype.type.__name__}"


def listed(items: Iterable[Any]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def loops(sizes: Mapping[str, str], *lines: str) -> list[str]:
    heads = [f"{'    ' * depth}for {name} in range({size}):" for depth, (name, size) in enumerate(sizes.items())]
    return heads + ["    " * len(heads) + line for line in lines]


def filled(shape: Sequence[str], number: str, sizes: Mapping[str, str], index: Sequence[str], value: str) -> str:
    """A body that makes an array, and stores a value at an index in each round of some loops."""
    store = f"result[{', '.join(index)}] = {value}"
    return "\n".join([f"result = np.empty({listed(shape)}, {number})", *loops(sizes, store), "return result"])


def split(
    form: Any, arguments: Sequence[Any], named: Mapping[str, Any], constant: Callable[[Any], Any]
) -> tuple[tuple[tuple[str, Any], ...], dict[str, Any]]:
    """A call's fixed values, and its other arguments, by name. ``constant`` gives a value, or raises NotFixed."""
    fixed, moving = [], {}
    for name, value in inspect.signature(form).bind(*arguments, **named).arguments.items():
        try:
            found = constant(value)
        except NotFixed:
            if name in FIXED:
                raise TypeError(f"its {name} must be written out, since the loops depend on it") from None
            found = NotFixed
        if name in FIXED or found is None:
            fixed.append((name, found))
        else:
            moving[name] = value
    return tuple(fixed), moving


def _operand(text: str, kind: Kind) -> Operand:
    if isinstance(kind[0], int):
        return Operand(text, *kind)
    items = tuple(_operand(f"{text}[{k}]", item) for k, item in enumerate(kind))
    return Operand(text, items[0].ndim + 1, np.result_type(*(item.dtype for item in items)), items)


@functools.cache
def written(form: Form, fixed: tuple[tuple[str, Any], ...], kinds: tuple[tuple[str, Kind], ...]) -> Any:
    """The function of the arguments that are not fixed, or None. A call that it cannot take raises a ValueError."""
    signature = inspect.signature(form)
    given: Any = dict(fixed) | {name: _operand(name, kind) for name, kind in kinds}
    for name in given:
        if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
            given[name] = given[name].items
    bound = inspect.BoundArguments(signature, given)
    body = form(*bound.args, **bound.kwargs)
    return body and defined(form.__name__.replace("<lambda>", "spelled"), [name for name, _ in kinds], body)


def defined(name: str, parameters: Sequence[str], body: str) -> Any:
    source = f"def {name}({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in body.splitlines())
    file, namespace = f"<{__package__} {zlib.crc32(source.encode()):x}>", dict(vars(routines))
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)  # so that it can be exported
    scope: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, file, "exec", dont_inherit=True), scope)
    function = scope[name]
    scope.update(namespace)
    function.unchecked = " in range(" in body  # its loops stay inside the shapes that it has asserted
    return function

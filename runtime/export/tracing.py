"""How the constants of a design follow from its parameters, so that firmware can work them out again.

``wire`` and ``setup`` are plain Python. They are run once with parameters that record what NumPy does to them. Those
have values that occur nowhere else, so an element that was only copied or moved is known again by its value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..language.ports import Array


class Lost(Exception):
    """A value that the tape does not explain."""


@dataclass(eq=False)
class Step:
    """A call and its value. A parameter has its name in the place of a function."""

    function: Any
    value: Any
    arguments: Any = ()
    options: dict[str, Any] = field(default_factory=dict)


class Pick(NamedTuple):
    """Some elements of a step's value, and the places that they go to."""

    step: Step
    elements: Array
    places: Array


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Over what is traced in some arguments."""
    if isinstance(value, dict):
        return {name: _mapped(function, item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return tuple(_mapped(function, item) for item in value)
    return function(value) if isinstance(value, Traced) else value


class Tape:
    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._sources: dict[Any, tuple[Step, int]] = {}

    def traced(self, step: Step) -> Any:
        is_array = isinstance(step.value, np.ndarray) and step.value.ndim and step.value.dtype.kind in "bfc"
        if not (is_array or isinstance(step.value, float)):
            return step.value
        self._steps.append(step)
        result = step.value.copy().view(TracedArray) if is_array else TracedNumber(step.value)
        result.tape, result.step = self, step
        return result

    def call(self, function: Any, arguments: Any, options: dict[str, Any]) -> Any:
        plain, named = _mapped(Traced.plain, (arguments, options))
        value = function(*plain, **named)
        return value if "out" in options else self.traced(Step(function, value, arguments, options))

    def picks(self, value: Any, places: Array) -> Iterator[Pick]:
        """Where the elements at some places of a value came from."""
        while self._steps:
            step = self._steps.pop(0)
            is_truth = np.result_type(step.value).kind == "b"
            for index, element in enumerate(() if is_truth else np.ravel(step.value).tolist()):
                self._sources.setdefault(element, (step, index))
        found = [self._sources.get(element) for element in np.ravel(value)[places].tolist()]
        if None in found:
            raise Lost
        sources: Any = found
        for step in dict.fromkeys(step for step, _ in sources):
            chosen = [k for k, (other, _) in enumerate(sources) if other is step]
            yield Pick(step, np.array([sources[k][1] for k in chosen]), places[chosen])


class Traced:
    """``step`` is None for a view or a copy."""

    tape: Tape
    step: Step | None = None

    def plain(self) -> Any:
        return np.asarray(self) if isinstance(self, np.ndarray) else np.float64(float(self))  # type: ignore[arg-type]

    def retraced(self, value: Any) -> Any:
        """The same values, after a conversion that dropped the trace."""
        return self if np.shape(value) == np.shape(self.plain()) and not isinstance(value, int) else value

    def __array_ufunc__(self, function: np.ufunc, method: str, *arguments: Any, **options: Any) -> Any:
        return self.tape.call(function if method == "__call__" else getattr(function, method), arguments, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        return self.tape.call(function, arguments, options)


class TracedNumber(Traced, np.lib.mixins.NDArrayOperatorsMixin, float):  # type: ignore[misc]
    __hash__, shape, ndim, size, dtype = float.__hash__, (), 0, 1, np.dtype(float)


class TracedArray(Traced, np.ndarray):  # type: ignore[misc]
    def __array_finalize__(self, source: Any) -> None:
        self.tape = getattr(source, "tape", None)  # type: ignore[assignment]

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return (
            found
            if isinstance(found, np.ndarray)
            else self.tape.call(np.take, (self.reshape(-1), self._place(index)), {})
        )

    def _place(self, index: Any) -> int:
        return int(np.arange(self.size).reshape(self.shape)[index])


for _name in ("sum", "mean", "max", "min", "cumsum"):
    setattr(Traced, _name, lambda self, *given, _as=getattr(np, _name), **named: _as(self, *given, **named))


class Replay:
    """Works steps out again from other parameters. A subclass does so in another medium than NumPy."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.parameters, self.used = parameters, set[str]()
        self._values: dict[Step, Any] = {}

    def value(self, step: Step) -> Any:
        if isinstance(step.function, str):
            self.used.add(step.function)
            return self.parameters[step.function]
        if step not in self._values:
            self._values[step] = self.call(step.function, *_mapped(self._operand, (step.arguments, step.options)))
        return self._values[step]

    def _operand(self, traced: Traced) -> Any:
        if traced.step:
            return self.value(traced.step)
        plain = traced.plain()
        result = self.empty_like(plain)
        for pick in traced.tape.picks(plain, np.arange(plain.size)):
            self.put(result, pick)
        return result

    def call(self, function: Any, arguments: Any, options: dict[str, Any]) -> Any:
        return function(*arguments, **options)

    def empty_like(self, example: Array) -> Any:
        return np.empty(example.shape, example.dtype)

    def put(self, target: Any, pick: Pick) -> None:
        target.reshape(-1)[pick.places] = np.ravel(self.value(pick.step))[pick.elements]

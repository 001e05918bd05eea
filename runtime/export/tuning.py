"""Parameters that firmware can set: which constants follow from them, and the code that works those out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..errors import AntiphaseError, GraphError, require
from ..language.design import Design, Unit
from ..language.ports import Array
from ..language.state import Stateful, parts_of
from . import numbers as n
from .arrays import Tensor, View
from .expressions import Expressions
from .form import Member, Term, Type
from .library import reshape
from .tracing import Lost, Pick, Replay, Step, Tape

NUDGE, OTHER_SCALE, OTHER_DELAY = 1e-4, 0.75, 3
CURE = "Derive it with NumPy's functions, not with math, float() or int(), or work it out where it is used."
Address = tuple[str, tuple[str, ...], str]  # a block, the way to one of its parts, and an attribute


class Derived(NamedTuple):
    """A constant that follows from some ``parameters``."""

    unit: Unit
    way: tuple[str, ...]
    owner: Stateful
    attribute: str
    picks: list[Pick]
    parameters: set[str]


def _owners(owner: Stateful, way: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Stateful]]:
    yield way, owner
    for name, part in parts_of(owner):
        yield from _owners(part, (*way, name))


def _numbers_in(design: Design) -> dict[Address, Array]:
    return {
        (name, way, attribute): np.asarray(value)
        for name, unit in design.units.items()
        for way, owner in _owners(unit.running)
        for attribute, value in vars(owner).items()
        if isinstance(value, int | float | complex | np.ndarray)
    }


def _nudged(value: Any, random: np.random.Generator) -> Any:
    """Nearly the same, and no larger, but with elements that are like no other number."""
    change = NUDGE * random.uniform(0.5, 1, np.shape(value))
    return value * (1 - change) + change * NUDGE * (np.abs(value).max() or 1) * (value == 0)


def derived_from(
    parameters: Mapping[str, Any], design: Design, build: Callable[..., Design], *, first_values: bool = False
) -> list[Derived]:
    """``build`` makes the design with other values. What the trace finds is checked on quite different ones.

    A state variable's first value counts if it follows from an array, or with ``first_values`` from any parameter.
    """
    if not parameters:
        return []
    random, tape, listed = np.random.default_rng(0), Tape(), " or ".join(parameters)
    near = {name: _nudged(value, random) for name, value in parameters.items()}
    far = {name: OTHER_SCALE * _nudged(v, random) for name, v in parameters.items()}
    far = {name: np.roll(value, OTHER_DELAY, -1) if np.ndim(value) else value for name, value in far.items()}
    try:
        designs = design, build({name: tape.traced(Step(name, value)) for name, value in near.items()}), build(far)
    except GraphError as error:
        raise AntiphaseError(f"{listed} cannot be tuned, because with another value {error}") from None
    real, traced, other = map(_numbers_in, designs)
    is_alike = all(
        {k: v.shape for k, v in one.items()} == {k: v.shape for k, v in real.items()} for one in (traced, other)
    )
    require(is_alike, f"{listed} cannot be tuned, because the wiring or the size of an array depends on it.")
    found, has_arrays = [], first_values or any(map(np.ndim, parameters.values()))
    for (name, way, attribute), value in traced.items():
        unit, wanted = design.units[name], other[name, way, attribute]
        owner, replay = dict(_owners(unit.running))[way], Replay(far)
        places = np.flatnonzero(
            ((value != wanted) | (value != real[name, way, attribute])) & (value == value)
        )  # not NaN
        if not len(places) or (attribute in owner._initial_state and not has_arrays):
            continue
        try:
            picks, again = list(tape.picks(value, places)), np.array(wanted)
            for pick in picks:
                replay.put(again, pick)
            if not np.allclose(again, wanted, 1e-9, 0, equal_nan=True):
                raise Lost
        except Lost:
            what = ".".join((*way, attribute))
            raise unit.instance.error(
                f"its {what} follows from {listed} in a way that C cannot repeat. {CURE}"
            ) from None
        is_state = attribute in owner._initial_state and attribute not in owner._scratch
        used = {name for name in replay.used if np.ndim(parameters[name]) or first_values or not is_state}
        found.append(Derived(unit, way, owner, attribute, picks, used))
    return found


class InC(Replay):
    """Steps as statements of the typed form."""

    def __init__(self, parameters: Mapping[str, Any], here: Expressions) -> None:
        super().__init__(parameters)
        self.here = here

    def call(self, function: Any, arguments: Any, options: dict[str, Any]) -> Any:
        lifted = self.here.module.lifted
        return self.here.body.held(
            self.here.call(function, lifted(arguments), {k: lifted(v) for k, v in options.items()})
        )

    def empty_like(self, example: Array) -> View:
        return self.here.body.temporary(Type.of(example.dtype), tuple(map(n.number, example.shape)))

    def put(self, target: View | Member, pick: Pick) -> None:
        body, source = self.here.body, self.value(pick.step)
        with body.loop(n.number(len(pick.places))) as k:
            place, value = self._element(target, pick.places, k), self._element(source, pick.elements, k)
            body.assign(place, value)

    def _element(self, holder: Any, indices: Array, k: Term) -> Term:
        if not isinstance(holder, Tensor):
            return holder
        strides = set(np.diff(indices).tolist()) or {0}
        if len(strides) == 1:
            index = n.add(n.number(indices[0]), n.multiply(k, n.number(strides.pop())))
        else:
            index = self.here.module.table(indices, "places").at((k,))
        return reshape(self.here, holder, (n.number(-1),)).at((index,))

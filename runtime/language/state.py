"""The variables of a running block."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np

from ..errors import GraphError, is_ours, require
from .memory import SMALL_BYTES, aligned_copy
from .parameters import own_hints
from .ports import Array

UNSET = ...  # keeps its identity when a block class travels to a worker


def state(initial: Any = UNSET, *, init: Literal[False] = False) -> Any:
    """Declare a variable that changes as the block runs. Without ``initial``, ``setup`` gives it its first value."""
    return dataclasses.field(init=init, repr=False, metadata={"role": "state", "initial": initial})


def learned(initial: Any = UNSET, *, init: Literal[False] = False) -> Any:
    """Declare state that holds what a block has learned, such as its weights. It can be frozen, saved and restored."""
    return dataclasses.field(init=init, repr=False, metadata={"role": "learned", "initial": initial})


def scratch(initial: Any = UNSET, *, init: Literal[False] = False) -> Any:
    """Declare working space: a variable that is written before it is read, so that no checkpoint needs it."""
    return dataclasses.field(init=init, repr=False, metadata={"role": "scratch", "initial": initial})


def temporary(*, init: Literal[False] = False) -> Any:
    """Declare a scratch array that holds nothing between two calls of its block, not even its first value.

    Exported code lays other arrays in its place while it is not needed.
    """
    return dataclasses.field(init=init, repr=False, metadata={"role": "temporary", "initial": UNSET})


def derived(*, init: Literal[False] = False) -> Any:
    """Declare a value that ``setup`` computes from the parameters, and that then stays fixed."""
    return dataclasses.field(init=init, repr=False, metadata={"role": "derived"})


def misfit(held: np.dtype, given: np.dtype) -> str | None:
    """Why a variable cannot take a value without losing part of it."""
    if given.kind == "c" and held.kind != "c":
        return "is real, and is assigned a complex value. Make its first value complex"
    if given.kind == "f" and held.kind in "iu":
        return "holds integers, and is assigned a float. Start it as floats, or assign int(...)"
    return None


class Stateful:
    """Holds state variables. While it runs, assignment behaves as it does in compiled code."""

    _initial_state: dict[str, Any] = {}  # noqa: RUF012 (each subclass gets its own)
    _scratch: frozenset[str] = frozenset()
    _temporary: frozenset[str] = frozenset()
    _learned: frozenset[str] = frozenset()
    _hints: dict[str, Any] = {}  # noqa: RUF012
    _running = False

    def __init_subclass__(cls) -> None:
        bases = [base for base in reversed(cls.__bases__) if issubclass(base, Stateful)]
        cls._initial_state = {name: first for base in bases for name, first in base._initial_state.items()}
        cls._hints = {name: hint for base in bases for name, hint in base._hints.items()} | own_hints(cls)
        declared = {name: field.metadata for name, field in vars(cls).items() if isinstance(field, dataclasses.Field)}
        cls._initial_state |= {name: about["initial"] for name, about in declared.items() if "initial" in about}
        for role in ("scratch", "temporary", "learned"):
            inherited = frozenset[str]().union(*(getattr(base, f"_{role}") for base in bases)).difference(declared)
            setattr(cls, f"_{role}", inherited | {name for name in declared if declared[name].get("role") == role})
        cls._scratch |= cls._temporary

    def __setattr__(self, name: str, value: Any) -> None:
        if not self._running:
            vars(self).pop(name, None)  # keeps the attributes in the order of their last assignment
            object.__setattr__(self, name, value)
            return
        if name not in self._initial_state:
            require(False, f"{type(self).__name__} assigns to '{name}' as it runs. Declare it with state().")
        current = vars(self)[name]
        if value is current:
            return
        is_number = isinstance(value, int)  # which may be too large for NumPy
        if not is_number and (problem := misfit(np.asarray(current).dtype, np.asarray(value).dtype)):
            require(False, f"{type(self).__name__}.{name} {problem}.")
        if isinstance(current, np.ndarray):
            vars(self)[name] = np.empty_like(current)  # a copy, so that keeping an input does not alias its wire
            vars(self)[name][...] = value
        else:
            vars(self)[name] = type(current)(value)

    def saved_state(self) -> dict[str, Array]:
        """What it has learned and heard, for a checkpoint. By default that is every ``state()``, with its parts'.

        Override this and ``restore_state`` to store a form that does not depend on how the state is laid out.
        """
        values = {name: np.array(vars(self)[name]) for name in self._initial_state if name not in self._scratch}
        for name, part in parts_of(self):
            values |= {f"{name}.{inner}": value for inner, value in part.saved_state().items()}
        return values

    def restore_state(self, values: dict[str, Array]) -> None:
        """Take back what ``saved_state`` gave. Arrays are filled in place, because compiled code has their address."""
        for name in self._initial_state.keys() - self._scratch:
            current = vars(self)[name]
            if isinstance(current, np.ndarray):
                current[...] = values[name]
            else:
                vars(self)[name] = type(current)(values[name].item())
        for name, part in parts_of(self):
            part.restore_state(inside(values, f"{name}."))

    def _reset(self) -> None:
        for name, initial in self._initial_state.items():
            if isinstance(initial, list | tuple | np.ndarray):
                vars(self)[name] = np.array(initial, complex if np.iscomplexobj(initial) else float)
            elif initial is not UNSET:
                vars(self)[name] = initial

    def _start(self, copies: dict[int, Any]) -> Self:
        """Settle the types of all variables, make everything but state read-only, and give it parts of its own."""
        values = vars(self)
        for cls in type(self).__mro__[:-1]:  # only a user's class holds an array or a part itself
            for name, value in () if is_ours(cls.__module__) else vars(cls).items():
                if isinstance(value, np.ndarray | Part) and getattr(self, name) is value:
                    values[name] = value
        for name in self._initial_state:
            first = np.asarray(values.get(name))
            if first.dtype.kind not in "biufc":
                require(False, f"{type(self).__name__}.{name} needs a number or an array as its first value.")
            values[name] = aligned_copy(first) if first.ndim else first.item()
        for name, value in values.items():
            value = value.item() if isinstance(value, np.generic) else value
            if not isinstance(value, (int, float)):
                values[name] = value if name in self._initial_state else _fixed(value, copies)
            else:
                values[name] = hint(value) if (hint := self._hints.get(name)) in (float, complex) else value
        values["_running"] = True
        return self


class Part(Stateful):
    """A piece of state with methods, for use inside blocks: a delay line, a network layer.

    ``__init__`` is plain Python. Other methods are compiled with the block that calls them. Attributes declared with
    ``state()`` or ``scratch()`` may change; all others are constants. Each run works on a copy.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        part = super().__new__(cls)
        part._reset()
        return part


def _fixed(value: Any, copies: dict[int, Any]) -> Any:
    """A constant as a running block holds it."""
    if isinstance(value, Part):
        if id(value) not in copies:
            copies[id(value)] = copy.copy(value), value  # the original is held so that its id stays its own
            copies[id(value)][0]._start(copies)
        return copies[id(value)][0]
    if type(value) in (tuple, list) and any(isinstance(item, Part) for item in value):
        return type(value)(_fixed(item, copies) for item in value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        is_shared = value.nbytes > SMALL_BYTES and value.flags.c_contiguous and value.dtype.isnative
        value = value.view() if is_shared else aligned_copy(value)
        value.flags.writeable = False
    return value


def parts_of(owner: Stateful) -> Iterator[tuple[str, Part]]:
    for name, value in vars(owner).items():
        if isinstance(value, Part):
            yield name, value
        elif type(value) in (tuple, list):
            yield from ((f"{name}.{k}", item) for k, item in enumerate(value) if isinstance(item, Part))


def learned_in(owner: Stateful) -> dict[str, Any]:
    """Its own learned variables and its parts', under dotted names."""
    found = {name: vars(owner)[name] for name in sorted(owner._learned)}
    for name, part in parts_of(owner):
        found |= {f"{name}.{inner}": value for inner, value in learned_in(part).items()}
    return found


def inside(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The entries whose names start with a prefix, without it."""
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}


def refuse_views(owner: Stateful) -> None:
    """Every variable gets memory of its own, so a view of one, made in ``setup``, would not follow it."""
    arrays = [entry for entry in _arrays(owner, type(owner).__name__) if entry[1].flags.writeable]
    for (name, array, is_state), (other, later, also_state) in itertools.combinations(arrays, 2):
        if is_state and not (also_state and later is array) and np.shares_memory(array, later):
            raise GraphError(
                f"{other} is a view of the state {name}, and would not follow it. "
                "Take the view in the method that uses it, or make it a copy."
            )


def _arrays(owner: Stateful, prefix: str) -> Iterator[tuple[str, Array, bool]]:
    for name, value in vars(owner).items():
        if isinstance(value, np.ndarray):
            yield f"{prefix}.{name}", value, name in owner._initial_state
        elif isinstance(value, Part):
            yield from _arrays(value, f"{prefix}.{name}")

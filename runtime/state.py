"""The variables of a running block."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from .errors import require

CACHE_LINE = 64
SMALL_BYTES = 2**16  # a larger constant is shared, not copied
UNSET = ...  # keeps its identity when a block class travels to a worker


def state(initial: Any = UNSET, *, init: bool = False) -> Any:
    """Declare a variable that changes as the block runs. Without ``initial``, ``setup`` gives it its first value."""
    return dataclasses.field(init=init, repr=False, metadata={"role": "state", "initial": initial})


def derived(*, init: bool = False) -> Any:
    """Declare a value that ``setup`` computes from the parameters, and that then stays fixed."""
    return dataclasses.field(init=init, repr=False, metadata={"role": "derived"})


def misfit(held: np.dtype, given: np.dtype) -> str | None:
    """Why a variable cannot take a value without losing part of it."""
    if given.kind == "c" and held.kind != "c":
        return "is real, and is assigned a complex value. Make its first value complex"
    if given.kind == "f" and held.kind in "iu":
        return "holds integers, and is assigned a float. Make its first value a float"
    return None


class Stateful:
    """Holds state variables. While it runs, assignment behaves as it does in compiled code."""

    _initial_state: dict[str, Any] = {}  # noqa: RUF012 (each subclass gets its own)
    _running = False

    def __init_subclass__(cls) -> None:
        cls._initial_state = dict(cls._initial_state)
        for name, value in vars(cls).items():
            if isinstance(value, dataclasses.Field) and value.metadata.get("role") == "state":
                initial = value.metadata["initial"]
                is_float = vars(cls).get("__annotations__", {}).get(name) in (float, "float")
                cls._initial_state[name] = float(initial) if is_float and initial is not UNSET else initial

    def __setattr__(self, name: str, value: Any) -> None:
        if not self._running:
            object.__setattr__(self, name, value)
            return
        if name not in self._initial_state:
            require(False, f"{type(self).__name__} assigns to '{name}' as it runs. Declare it with state().")
        current = vars(self)[name]
        if problem := misfit(np.asarray(current).dtype, np.asarray(value).dtype):
            require(False, f"{type(self).__name__}.{name} {problem}.")
        if not isinstance(current, np.ndarray):
            vars(self)[name] = type(current)(value)
        elif value is not current:
            vars(self)[name] = np.empty_like(current)  # a copy, so that keeping an input does not alias its wire
            vars(self)[name][...] = value

    def _reset(self) -> None:
        for name, initial in self._initial_state.items():
            if initial is not UNSET:
                vars(self)[name] = (
                    np.array(initial, float) if isinstance(initial, list | tuple | np.ndarray) else initial
                )

    def _start(self) -> None:
        """Settle the types of all variables, and make everything but state read-only."""
        values = vars(self)
        for name in self._initial_state:
            require(
                name in values, f"{type(self).__name__}.{name} has no first value. Give it one in setup or state()."
            )
        for name, value in values.items():
            if isinstance(value, np.generic):
                values[name] = value.item()
            elif isinstance(value, np.ndarray) and name in self._initial_state:
                values[name] = _aligned(value)
            elif isinstance(value, np.ndarray):
                values[name] = _aligned(value) if value.nbytes <= SMALL_BYTES else np.ascontiguousarray(value).view()
                values[name].flags.writeable = False
            elif isinstance(value, Part) and not value._running:
                value._start()
        values["_running"] = True


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, so that no vector load or store straddles two."""
    if array.dtype.hasobject:
        return array.copy()
    memory = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % CACHE_LINE)
    copy[...] = array
    return copy


class Part(Stateful):
    """A piece of state with methods, for use inside blocks: a delay line, a network layer.

    ``__init__`` is plain Python. Other methods are compiled with the block that calls them. Attributes
    declared with ``state()`` may change; all others are constants.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        part = super().__new__(cls)
        part._reset()
        return part


def variables(owner: Stateful, prefix: str) -> Iterator[tuple[str, Stateful, str]]:
    """Every state variable in and below ``owner``, as (dotted path, holder, attribute)."""
    for name, value in vars(owner).items():
        if isinstance(value, Part):
            yield from variables(value, f"{prefix}.{name}")
        elif name in owner._initial_state:
            yield f"{prefix}.{name}", owner, name

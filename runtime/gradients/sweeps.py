"""Running a program forwards and backwards, in memory that grows only as the square root of the run's length.

The forward pass keeps a checkpoint now and then, and no tape. The backward pass runs each stretch between two again.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numba
import numpy as np

from ..errors import require
from ..export.controller import Field
from ..language.ports import Array
from .program import Program
from .slots import NUMBERS, as_slots, width
from .support import POSITION, ROOM, STOPPED, call, slots_at, whole

# In slots of the tape: the shortest stretch, which fits a processor's cache, and the most that one sample may add.
SHORTEST_STRETCH, LARGEST_SAMPLE, SLACK = 2**18, 2**27, 2**18
ADDRESS, WIDTH, STRIDE, DATA, ADJOINTS, FIRST_ROW = range(6)
CALLBACK = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)


class Outside(Protocol):
    """A block that finds its own gradients. Its ``state`` is never changed in place."""

    state: Any

    def forward(self, x: Array, is_taped: bool) -> Array: ...

    def backward(self, adjoint: Array) -> Array: ...


@numba.njit(cache=True, nogil=True)
def _take(values: Any, port: Array, sample: int) -> None:
    row = slots_at(port[DATA] + 8 * port[WIDTH] * (sample // port[STRIDE] - port[FIRST_ROW]))
    for k in range(port[WIDTH]):
        values[port[ADDRESS] + k] = row[k]


@numba.njit(cache=True, nogil=True)
def _enter(memory: Array, slot: int) -> None:
    values = slots_at(memory[0])
    call(whole(values)[slot], values, slots_at(memory[1]), slots_at(memory[2]))


@numba.njit(cache=True, nogil=True)
def _forward(memory: Array, entries: Array, inputs: Array, outputs: Array, start: int, stop: int, most: int) -> int:
    """Until the tape would hold ``most``. With 0 for that, it keeps the tape and goes to the end. Gives where it
    got."""
    values, used = slots_at(memory[0]), 0
    whole(values)[POSITION] = 0
    for sample in range(start, stop):
        for port in range(len(inputs)):
            _take(values, inputs[port], sample)
        for entry in entries:
            _enter(memory, entry)
            if whole(values)[STOPPED]:
                return stop
        if most:
            for port in range(len(outputs)):
                address, size, stride, data, _, first = outputs[port]
                if sample % stride == 0:
                    row = slots_at(data + 8 * size * (sample // stride - first))
                    for k in range(size):
                        row[k] = values[address + k]
            used, whole(values)[POSITION] = used + whole(values)[POSITION], 0
            if used >= most:
                return sample + 1
    return stop


@numba.njit(cache=True, nogil=True)
def _backward(memory: Array, entries: Array, inputs: Array, outputs: Array, start: int, stop: int) -> None:
    values, adjoints = slots_at(memory[0]), slots_at(memory[1])
    for sample in range(stop - 1, start - 1, -1):
        for port in range(len(outputs)):
            address, size, stride, _, data, first = outputs[port]
            if data and sample % stride == 0:
                row = slots_at(data + 8 * size * (sample // stride - first))
                for k in range(size):
                    adjoints[address + k] += row[k]
        for port in range(len(inputs)):
            _take(values, inputs[port], sample)
        for entry in entries[::-1]:
            _enter(memory, entry + 1)
        for port in range(len(inputs)):
            address, size, stride, _, data, first = inputs[port]
            if data:
                row = slots_at(data + 8 * size * (sample // stride - first))
                for k in range(size):
                    row[k], adjoints[address + k] = row[k] + adjoints[address + k], 0.0


class Checkpoint(NamedTuple):
    sample: int
    values: Array
    outside: list[Any]


class Sweep:
    """One run from ``start`` to ``stop``, from rest or from the ``end`` of an earlier one.

    ``strides`` has the samples between two rows of each input, and then of each output.
    """

    def __init__(
        self, program: Program, outside: Mapping[str, Outside], strides: Sequence[int], start: int, stop: int
    ) -> None:
        self.program, self.outside, self.strides, self.start, self.stop = program, outside, strides, start, stop
        self.values, self.adjoints = program.at_rest.copy(), np.zeros(len(program.at_rest))
        self.entries = np.array([program.entry("output"), program.entry("update")])
        self.is_taped, self.errors = False, list[BaseException]()

    def _slots(self, slots: Array, group: str, field: Field) -> Array:
        first = self.program.slots.places[group + field.name].offset
        own = slots[first : first + width(field.type) * math.prod(field.shape)]
        return own.view(NUMBERS[field.type.kind]).reshape(field.shape)

    def _callbacks(self) -> list[Any]:
        def guarded(work: Callable[..., None], *arguments: Any) -> Any:
            def run(*_: Any) -> None:
                try:
                    work(*arguments)
                except BaseException as error:  # it cannot pass through machine code
                    self.errors.append(error)
                    self.values.view(np.int64)[STOPPED] = 1

            return CALLBACK(run)

        def forward(block: Outside, x: Array, y: Array) -> None:
            y[...] = block.forward(x, self.is_taped)

        def backward(block: Outside, x: Array, y: Array) -> None:
            x += block.backward(y)
            y[...] = 0

        made = []
        for name, fields in self.program.whole.handed.items():
            for side, (work, slots) in enumerate(((forward, self.values), (backward, self.adjoints))):
                made.append(guarded(work, self.outside[name], *(self._slots(slots, "c->outside.", f) for f in fields)))
                address = ctypes.cast(made[-1], ctypes.c_void_p).value or 0
                self.values.view(np.int64)[self.program.slots.entries[f"~{name}"] + side] = address
        return made

    def _prepare(self, stretch: int) -> Array:
        """The tape's pages take no memory until they are used."""
        self._tape = np.empty(stretch + LARGEST_SAMPLE + SLACK)
        self._room, self._called = stretch + LARGEST_SAMPLE, self._callbacks()
        self.values.view(np.int64)[[POSITION, ROOM]] = 0, self._room
        return np.array([array.ctypes.data for array in (self.values, self.adjoints, self._tape)])

    def _ports(self, data: Sequence[Array], adjoints: Sequence[Array | None]) -> tuple[Array, Array]:
        whole, rows = self.program.whole, []
        fields = [*(("in->", f) for f in whole.inputs.values()), *(("out->", f) for f in whole.outputs.values())]
        for (side, field), stride, values, adjoint in zip(fields, self.strides, data, adjoints, strict=True):
            address, size = (
                self.program.slots.places[side + field.name].offset,
                width(field.type) * math.prod(field.shape),
            )
            first = self.start // stride if side == "in->" else -(-self.start // stride)
            rows.append(
                [address, size, stride, values.ctypes.data, 0 if adjoint is None else adjoint.ctypes.data, first]
            )
        return np.array(rows[: len(whole.inputs)], int).reshape(-1, 6), np.array(rows[len(whole.inputs) :], int)

    def _checkpoint(self, sample: int) -> Checkpoint:
        slots = self.program.slots
        return Checkpoint(
            sample, self.values[slots.state : slots.changing].copy(), [b.state for b in self.outside.values()]
        )

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.values[self.program.slots.state : self.program.slots.changing] = checkpoint.values
        for block, state in zip(self.outside.values(), checkpoint.outside, strict=True):
            block.state = state

    def _check(self) -> None:
        if self.errors:
            raise self.errors.pop()
        require(
            not self.values.view(np.int64)[STOPPED],
            f"one sample overwrites over {LARGEST_SAMPLE} values, too many to undo.",
        )

    def _set(self, memory: Array) -> None:
        self.values.view(np.int64)[POSITION] = 0
        for entry in self._setters:
            _enter(memory, entry)
        self._check()

    def forward(self, learned: Sequence[Array], inputs: Sequence[Array], earlier: Checkpoint | None) -> list[Array]:
        """An input's first row is the one in force at the start."""
        program, stretch = self.program, SHORTEST_STRETCH
        memory, fields = self._prepare(0), list(program.whole.outputs.values())
        if earlier:
            self._restore(earlier)
        for field, value in zip(program.learned.values(), learned, strict=True):
            self._slots(self.values, "c->learned.", field)[...] = value
        self._setters = [program.entry(name) for name in (("tune",) if earlier else ("tune", "start"))]
        self._untuned = self._checkpoint(self.start)
        self._set(memory)
        rows = [
            len(range(-self.start % stride, self.stop - self.start, stride)) for stride in self.strides[len(inputs) :]
        ]
        outputs: list[Array] = [
            np.zeros((n, *f.shape), NUMBERS[f.type.kind]) for n, f in zip(rows, fields, strict=True)
        ]
        self._data = [as_slots(x, f.type) for x, f in zip(inputs, program.whole.inputs.values(), strict=True)] + outputs
        ports, sample = self._ports(self._data, [None] * len(self._data)), self.start
        self._checkpoints: list[Checkpoint] = []
        while sample < self.stop:
            if len(self._checkpoints) % 2 == 0 and len(self._checkpoints) * len(self._untuned.values) > 4 * stretch:
                self._checkpoints, stretch = self._checkpoints[::2], 2 * stretch
            self._checkpoints.append(self._checkpoint(sample))
            sample = _forward(memory, self.entries, *ports, sample, self.stop, stretch)
            self._check()
        self.end, self._longest, self._tape = self._checkpoint(self.stop), 4 * stretch, np.zeros(0)
        return outputs

    def backward(self, adjoints: Sequence[Array | None], wanted: Sequence[bool]) -> list[Array | None]:
        """From the outputs' adjoints, those of the learned values and then of the ``wanted`` inputs."""
        program, fields = self.program, list(self.program.whole.inputs.values())
        memory, self.is_taped, self.adjoints[:] = self._prepare(self._longest), True, 0.0
        found = [
            np.zeros_like(data) if is_wanted else None for data, is_wanted in zip(self._data, wanted, strict=False)
        ]
        pairs = zip(adjoints, program.whole.outputs.values(), strict=True)
        given = [None if adjoint is None else as_slots(adjoint, field.type) for adjoint, field in pairs]
        ports, stop = self._ports(self._data, [*found, *given]), self.stop
        for checkpoint in reversed(self._checkpoints):
            self._restore(checkpoint)
            _forward(memory, self.entries, *ports, checkpoint.sample, stop, 0)
            self._check()
            _backward(memory, self.entries, *ports, checkpoint.sample, stop)
            self._check()
            stop = checkpoint.sample
        self._restore(self._untuned)
        self._set(memory)
        for entry in reversed(self._setters):
            _enter(memory, entry + 1)
        self._tape = np.zeros(0)
        return [
            *(self._slots(self.adjoints, "c->learned.", field).copy() for field in program.learned.values()),
            *(
                None if g is None else g.view(NUMBERS[f.type.kind]).reshape(-1, *f.shape)
                for g, f in zip(found, fields, strict=True)
            ),
        ]

"""What a block may learn and declare while it is set up."""

from __future__ import annotations

import hashlib
import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..limits import MAX_VALUES
from .ports import SINGLE_OUTPUT, WireType, number_of

if TYPE_CHECKING:
    from ..errors import GraphError
    from .design import Design
    from .netlist import Instance

Shape = int | tuple[int, ...] | None


class Context:
    """What ``setup`` is given. ``fs`` is the rate in Hz at which this block runs, and ``seed`` is a seed of its own.

    ``is_exported`` says that it will become firmware, where its slowest sample counts and not its average.
    """

    def __init__(self, instance: Instance, design: Design) -> None:
        self.fs, self.is_exported = design.netlist.fs / (instance.period or 1), design.is_exported
        self._instance, self._seed, self._input_type = instance, design.seed, partial(design._input_type, instance)
        self._asked: dict[str, WireType] = {}
        self._produced: dict[str, tuple[tuple[int, ...], type | None, int | None]] = {}
        self._expected: dict[str, tuple[int, ...]] = {}
        self._hop: int | None = None
        self._update_hop: int | None = None
        self._duration: int | None = None

    @property
    def seed(self) -> int:
        """A seed of this block's own, made from the run's seed and the block's name."""
        return int.from_bytes(hashlib.sha256(f"{self._seed}:{self._instance.name}".encode()).digest()[:7])

    def wire_type(self, port: str) -> WireType:
        """The ``number``, ``shape`` and ``hop`` of the wire on an input."""
        self.require(port in self._instance.inputs, f"it has no input '{port}'.")
        self._asked[port] = self._input_type(port)
        return self._asked[port]

    def shape(self, port: str) -> tuple[int, ...]:
        """The shape of an input."""
        return self.wire_type(port).shape

    def dtype(self, port: str) -> type:
        """The kind of number that an input hands to this block: bool, int, float or complex."""
        found = self.wire_type(port).number
        return self._instance.block.interface().inputs[port].number or found

    def length(self, port: str) -> int:
        """The number of values on an input; 1 for a sample."""
        return self.wire_type(port).size

    def zeros(self, port: str) -> Any:
        """Zeros in the shape and type of an input."""
        return np.zeros(self.shape(port), self.dtype(port))[()]

    def broadcast(self, *ports: str, other: tuple[int, ...] = ()) -> tuple[int, ...]:
        """The shape that arithmetic on these inputs, and on an array of shape ``other``, has."""
        types = {port: self.wire_type(port) for port in ports}
        try:
            return np.broadcast_shapes(other, *(found.shape for found in types.values()))
        except ValueError:
            sizes = [f"'{port}' is {found}" for port, found in types.items()]
            raise self.error(", and ".join(sizes + ([f"its array has shape {other}"] if other else [])) + ".") from None

    def expect(self, port: str, length: Shape) -> None:
        """Insist on an input's length or shape. It is checked at the end, so it works in any feedback loop."""
        self._expected[port] = _as_shape(length)

    def same_length(self, first: str, second: str) -> None:
        """Insist that two inputs, unless one is a sample, have one shape."""
        one, other = self.wire_type(first), self.wire_type(second)
        matched = one.shape == other.shape or () in (one.shape, other.shape)
        self.require(matched, f"'{first}' is {one}, and '{second}' is {other}.")

    def produce(self, length: Shape, port: str = SINGLE_OUTPUT, *, dtype: Any = None, bits: int | None = None) -> None:
        """Declare an output's length or shape. Otherwise it is found by calling ``output`` on a copy, with zeros.

        ``output`` may then return the values as a plain vector, row after row. ``bits`` is the word length of
        integers in fixed point.
        """
        shape = _as_shape(length)
        self.require(min(shape, default=1) >= 1, f"its output would have the shape {shape}.")
        self.afford(*shape)
        self._produced[port] = shape, None if dtype is None else number_of(dtype), bits

    def pass_on(self, port: str) -> None:
        """Declare that the output carries what an input does."""
        self.produce(self.shape(port), dtype=self.dtype(port), bits=self.wire_type(port).bits)

    def afford(self, *sizes: float) -> None:
        """Refuse an array of these sizes if it is absurdly large, before any memory is taken."""
        count = math.prod(sizes)
        self.require(count <= MAX_VALUES, f"it would hold {count:.3g} values, and the limit is {MAX_VALUES:.3g}.")

    def fire_every(self, hop: int, *, update: bool = False) -> None:
        """Make ``output`` a frame-rate method: it runs at samples 0, hop, 2 hop, ..., and its value is held between.

        With ``update``, that method runs only then as well.
        """
        self.require(hop >= 1, "a hop must be at least 1 sample.")
        self._hop, self._update_hop = int(hop), int(hop) if update else None

    def lasts(self, samples: int) -> None:
        """Declare a source's natural length, which a run takes when it is given none."""
        self._duration = samples

    def error(self, message: str) -> GraphError:
        """An error that names this block and the line that wired it."""
        return self._instance.error(message)

    def require(self, condition: object, message: str) -> None:
        """Raise such an error, unless the condition holds."""
        if not condition:
            raise self.error(message)


def _as_shape(length: Shape) -> tuple[int, ...]:
    return () if length is None else tuple(map(int, np.atleast_1d(length)))

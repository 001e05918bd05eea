"""When a run counts as diverged."""

from __future__ import annotations

import numpy as np

from ..language.memory import aligned
from ..language.netlist import Netlist, Wire
from ..language.ports import Array
from ..language.wires import first_beyond
from ..limits import DIVERGENCE_LEVEL, OVERFLOW_LEVEL
from .buffers import read_only


class Limits:
    """A graph's own signals may reach 10⁹ times the ``scale``, which is the peak of its sources, or 1.

    A signal inside a wiring may be a power or the inverse of one, so it has no scale, and need only stay a number.
    A ``limit`` that is given holds for every signal, as it is.
    """

    def __init__(self, netlist: Netlist, limit: float | None) -> None:
        self.is_given, self.scale = limit is not None, 1.0
        self._named = {wire for name, wire in netlist.signals.items() if "." not in name}
        self._levels = aligned((2,), float)
        self._levels[:] = limit or DIVERGENCE_LEVEL, limit or OVERFLOW_LEVEL

    @property
    def level(self) -> float:
        return float(self._levels[0])

    def of(self, wire: Wire) -> Array:
        """An array of one value, which compiled code reads as it changes."""
        return read_only(self._levels[:1] if wire in self._named else self._levels[1:])

    def hear(self, values: Array) -> int:
        """Follows a source. Returns the position, from 1, of its first value that is no sound, or else 0."""
        peak, largest = float(np.abs(values).max()), float(self._levels[1])
        if self.scale < peak <= largest:
            self.rise_to(peak)
        return 0 if peak <= largest else first_beyond(values, largest)

    def rise_to(self, scale: float) -> None:
        if not self.is_given:
            self.scale, self._levels[0] = scale, min(DIVERGENCE_LEVEL * scale, OVERFLOW_LEVEL)

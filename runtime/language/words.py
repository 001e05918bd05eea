"""Integers of a fixed length, which saturate."""

from __future__ import annotations

from .parameters import Index
from .state import Part, Stateful, parts_of, state

MOST_COUNTED = 2**27


class Word(Part):
    """Holds integers to the range of ``bits`` bits, and counts how often it had to."""

    saturations: Index = state(0)

    def __init__(self, bits: int) -> None:
        self.bits, self.lowest, self.highest = bits, -(1 << (bits - 1)), (1 << (bits - 1)) - 1

    def fit(self, value: int) -> int:
        fitted = min(max(value, self.lowest), self.highest)
        if fitted != value:
            self.saturations = min(self.saturations + 1, MOST_COUNTED)
        return fitted


def words_of(owner: Stateful) -> list[Word]:
    return [word for _, part in parts_of(owner) for word in ([part] if isinstance(part, Word) else words_of(part))]

"""Telling a burst of interference from the usual sound."""

from __future__ import annotations

from ...runtime import Part, state
from ..signal.parts import TINY

BURST_RATIO = 4.0
LONGEST_BURST_SECONDS = 2.3


class BurstGate(Part):
    """1 in steady sound, and near 0 while the error is far above its usual share of the reference's power.

    The usual share rises slowly, by a factor of e in ``seconds``. A rise that outlasts any burst is taken for a change
    of the plant, and accepted.
    """

    usual: float = state(0.0)
    heard: int = state(0)
    shut: int = state(0)

    def __init__(self, fs: float, seconds: float = 1.0) -> None:
        self.memory, self.patience, self.warm_up = seconds * fs, int(LONGEST_BURST_SECONDS * fs), int(fs / 8)

    def restart(self) -> None:
        self.heard, self.usual = 0, 0.0

    def push(self, error_power: float, reference_power: float) -> float:
        if min(reference_power, error_power) < TINY:
            return 0.0
        share = error_power / reference_power
        self.heard += 1
        if self.heard <= self.warm_up:
            self.usual += (share - self.usual) / min(self.heard, 64)
            return 0.0  # the first samples are too few to normalise a step by
        self.usual += (min(share, 2 * self.usual + 1e-9) - self.usual) / self.memory
        opening = min(1.0, BURST_RATIO * self.usual / (share + TINY)) ** 2
        self.shut = self.shut + 1 if opening < 0.25 else max(self.shut - 4, 0)
        if self.shut > self.patience:
            self.shut = 0
            self.restart()
        return opening

"""Telling a burst of interference from the usual sound."""

from __future__ import annotations

from ...runtime import Part, state
from ..signal.parts import TINY

BURST_RATIO = 4.0
LONGEST_BURST_SECONDS = 2.3
WARM_UP_SECONDS, WARM_UP_MEMORY = 0.125, 64
HIGHEST_HEEDED, LEAST_SHARE = 2.0, 1e-9  # the usual share follows no more than this many times itself, plus the least
SHUT_BELOW, FORGIVEN = 0.25, 4  # an open sample takes this many off the count of shut ones
SLOW_SECONDS = 8.0  # for a gate that must not get used to a long burst


class BurstGate(Part):
    """1 in steady sound, and near 0 while the error is far above its usual share of the reference's power.

    The usual share rises slowly, by a factor of e in ``seconds``. A rise that outlasts any burst is taken for a change
    of the plant, and accepted.
    """

    usual: float = state(0.0)
    heard: int = state(0)
    shut: int = state(0)

    def __init__(self, fs: float, seconds: float = 1.0) -> None:
        self.rate = 1 / (seconds * fs)
        self.patience, self.warm_up = int(LONGEST_BURST_SECONDS * fs), int(WARM_UP_SECONDS * fs)

    def restart(self) -> None:
        self.heard, self.usual = 0, 0.0

    def push(self, error_power: float, reference_power: float) -> float:
        if min(reference_power, error_power) < TINY:
            return 0.0
        share = error_power / reference_power
        self.heard += 1
        if self.heard <= self.warm_up:
            self.usual += (share - self.usual) / min(self.heard, WARM_UP_MEMORY)
            return 0.0  # the first samples are too few to normalise a step by
        self.usual += self.rate * (min(share, HIGHEST_HEEDED * self.usual + LEAST_SHARE) - self.usual)
        allowed = BURST_RATIO * self.usual
        opening = (allowed / share) ** 2 if share > allowed else 1.0
        self.shut = self.shut + 1 if opening < SHUT_BELOW else max(self.shut - FORGIVEN, 0)
        if self.shut > self.patience:
            self.shut = 0
            self.restart()
        return opening

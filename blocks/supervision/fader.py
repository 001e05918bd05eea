"""Changing a drive's gain with less of a click."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime import Array, Part, element, scratch, state, unchecked

SHELVES, SHELF = 2, 0.3  # each passes so much of the bass. Deeper ones would outdo a loudspeaker of the first order


class Fader(Part):
    """F⁻¹(gain F y), where F loses the bass as the loudspeaker does. For a steady gain, that is gain y.

    Where a loudspeaker is weak, a drive can be far larger than its sound. A plain change of gain would spread that
    drive to frequencies which the loudspeaker plays well. Here the bass ebbs away at its own pace.
    """

    lost: Array = state()
    restored: Array = state()
    y: Array = scratch()

    def __init__(self, channels: int, corner: float) -> None:
        """``corner`` is the loudspeaker's, in radians a sample."""
        self.rate, (self.lost, self.restored) = corner / (1 + corner), np.zeros((2, SHELVES, channels))
        self.y = np.zeros(channels)

    @unchecked
    def shape(self, y: Any) -> Array:
        """F y."""
        for k in range(len(self.y)):
            value = element(y, k)
            for shelf in range(SHELVES):
                bass = self.lost[shelf, k]
                self.lost[shelf, k] += self.rate * (value - bass)
                value -= (1 - SHELF) * bass
            self.y[k] = value
        return self.y

    @unchecked
    def restore(self, gain: float) -> Array:
        """F⁻¹ of gain times what was last shaped."""
        for k in range(len(self.y)):
            value = gain * self.y[k]
            for shelf in range(SHELVES):
                bass = self.restored[shelf, k]
                value += (1 - SHELF) * bass
                self.restored[shelf, k] += self.rate * (value - bass)
            self.y[k] = value
        return self.y

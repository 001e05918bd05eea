"""GFANC-Kalman as it runs, without torch."""

from __future__ import annotations

import numpy as np

from ....runtime import Array, Block, Context, Fraction, Frame, NonNegative, Scope, Signal, Vector, Wiring, state
from ...signal.filters import FadingFIR
from ...signal.frames import FrameBuffer, Hold
from ..layers import Conv, Dense, UnitLevel, weights_of
from ..model import TrainedModel

FADES_A_FRAME = 4
STRIDES = (8, 4)


class KalmanSelector(Block):
    """Turns each band's score into on or off, through a Kalman filter that smooths the decisions:

    z = [score ≥ threshold];  P += drift;  K = P / (P + 1);  b += K (z - b);  P *= 1 - K.

    A band is on while b ≥ threshold. The published code rounds b itself, and then a band that turns on never turns off.
    The first frame is empty, and is skipped.

    threshold: The score, between 0 and 1, from which a band counts as wanted.
    drift: How fast the belief may change, as a variance for each frame.

        g.y = b.KalmanSelector()(g.frame)

    Source: Luo and others, "GFANC-Kalman: Generative Fixed-Filter Active Noise Control with CNN-Kalman Filtering".
    """

    threshold: Fraction = 0.3
    drift: NonNegative = 0.5
    belief: Array = state()
    variance: float = state(1.0)
    started: bool = state(False)

    def setup(self, context: Context) -> None:
        self.belief = np.zeros(context.length("scores"))

    def output(self, scores: Frame[Vector]) -> Vector:
        if self.started:
            gain = (self.variance + self.drift) / (self.variance + self.drift + 1)
            self.variance = (self.variance + self.drift) * (1 - gain)
            self.belief += gain * ((scores >= self.threshold) - self.belief)
        self.started = True
        return 1.0 * (self.belief >= self.threshold)


class GFANC(Wiring):
    """A 1-D CNN scores the past second for each band of a fixed filter. The next second plays those that are on:

    y = Σ chosen[k] (band[k] * x), where chosen comes from a KalmanSelector.

    The filter fades in over a quarter of a second. The published one switches at once, which clicks.

    trained: A model from ``train("gfanc-kalman", ...)``.

        g.y = b.GFANC(trained["gfanc-kalman"])(g.x)

    Source: Luo and others, "GFANC-Kalman: Generative Fixed-Filter Active Noise Control with CNN-Kalman Filtering".
    """

    trained: TrainedModel

    def wire(self, g: Scope, x: Signal) -> Signal:
        arrays = self.trained.arrays
        g.frame = UnitLevel()(FrameBuffer(self.trained.settings["frame"])(x)).frame
        g.conv1 = Conv(*weights_of(arrays, "conv1"), STRIDES[0], "relu")(g.frame)
        g.conv2 = Conv(*weights_of(arrays, "conv2"), STRIDES[1], "relu")(g.conv1)
        g.scores = Dense(*weights_of(arrays, "head"), "logistic")(g.conv2)
        g.chosen = KalmanSelector()(g.scores)
        g.taps = Dense(arrays["bands"].T)(g.chosen)
        fade = self.trained.settings["frame"] // FADES_A_FRAME
        return FadingFIR(fade)(x, Hold(fade)(g.taps))

    def caption(self) -> str:
        return "GFANC-Kalman"

"""The CNN-GRU as it runs: a frame at a time, without torch."""

from __future__ import annotations

import numpy as np
import scipy

from ....runtime import Array, Block, Context, Frame, Scope, Signal, Vector, Wiring, derived
from ...signal.frames import FrameBuffer
from ..layers import GRU, CausalAttention, Conv, Dense, UnitLevel, recurrent_weights, weights_of
from ..model import TrainedModel

FRAME = 256
STRIDE = 4
HEADS = 4
ATTENTION_FRAMES = 8
WINDOW_ENERGY = 3 / 8 * FRAME
SPECTRUM_FLOOR = 1e-4
LOG_SPREAD = 3.0  # brings the logarithms to about 0 to 1


class LogSpectrum(Block):
    """The CNN-GRU's features: (ln(|FFT(Hann frame)|² / Σ Hann² + 1e-4) + 3) / 3.

    The frame is padded to twice its length, so there are as many bins as it has samples.

        g.y = b.LogSpectrum()(g.frame)
    """

    window: Array = derived()

    def setup(self, context: Context) -> None:
        window = scipy.signal.get_window("hann", context.length("frame"))
        self.window = window / np.linalg.norm(window)

    def output(self, frame: Frame[Vector]) -> Vector:
        spectrum = np.fft.rfft(self.window * frame, 2 * len(frame))[: len(frame)]
        return (np.log(np.abs(spectrum) ** 2 + SPECTRUM_FLOOR) + LOG_SPREAD) / LOG_SPREAD


class CNNGRU(Wiring):
    """The duct paper's network. Once a frame, from the past 256 samples of x, it gives the control filter's next taps.

    A model trained with ``head="waveform"`` gives the next frame of the control signal itself.

    trained: A model from ``train("cnn-gru", ...)``.

        g.y = b.VariableFIR()(g.x, b.CNNGRU(trained["cnn-gru"])(g.x))

    Source: the duct paper, Table 2.
    """

    trained: TrainedModel

    def wire(self, g: Scope, x: Signal) -> Signal:
        arrays, waveform = self.trained.arrays, self.trained.settings["head"] == "waveform"
        g.frame, g.level = UnitLevel()(FrameBuffer(FRAME)(x))
        g.features = g.frame if waveform else LogSpectrum()(g.frame)
        g.conv1 = Conv(*weights_of(arrays, "conv1"), STRIDE, "relu")(g.features)
        g.conv2 = Conv(*weights_of(arrays, "conv2"), STRIDE, "relu")(g.conv1)
        g.gru1 = GRU(*recurrent_weights(arrays, "gru", 0))(g.conv2)
        g.gru2 = GRU(*recurrent_weights(arrays, "gru", 1))(g.gru1)
        g.conv3 = Conv(*weights_of(arrays, "conv3"), STRIDE, expand_to=FRAME // STRIDE)(g.gru2)
        g.full = Dense(*weights_of(arrays, "full"))(g.conv3)
        g.attention = CausalAttention(HEADS, ATTENTION_FRAMES)(Dense(*weights_of(arrays, "qkv"))(g.full))
        g.head = Dense(*weights_of(arrays, "head"))(g.full + Dense(*weights_of(arrays, "merge"))(g.attention))
        return g.level * g.head if waveform else g.head

    def caption(self) -> str:
        return "CNN-GRU"

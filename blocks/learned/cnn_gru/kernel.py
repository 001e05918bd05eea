"""The CNN-GRU as it runs: a frame at a time, without torch."""

from __future__ import annotations

import math

import numpy as np
import scipy

from ....runtime import Array, Block, Context, Frame, Scope, Signal, Vector, Wiring, derived, rfft_into, state
from ...signal.frames import FrameBuffer
from ..layers import GRU, CausalAttention, Conv, Dense, UnitLevel, recurrent_weights, weights_of
from ..model import TrainedModel

FRAME = 256
STRIDE = 4
HEADS = 4
ATTENTION_FRAMES = 8
WINDOW_ENERGY = 3 / 8 * FRAME
SPECTRUM_FLOOR = 1e-4


class LogSpectrum(Block):
    """(ln(|FFT(Hann frame)|² / Σ Hann² + 1e-4) + 3) / 3, zero-padded twofold, with as many bins as the frame has
    samples.
    """

    window: Array = derived()
    padded: Array = state()
    spectrum: Array = state()
    features: Array = state()

    def setup(self, context: Context) -> None:
        length = context.length("frame")
        window = scipy.signal.get_window("hann", length)
        self.window = window / np.linalg.norm(window)
        self.padded, self.spectrum, self.features = (
            np.zeros(2 * length),
            np.zeros(length + 1, complex),
            np.zeros(length),
        )

    def output(self, frame: Frame[Vector]) -> Vector:
        for n in range(len(frame)):
            self.padded[n] = self.window[n] * frame[n]
        rfft_into(self.spectrum, self.padded)
        for k in range(len(frame)):
            self.features[k] = (math.log(abs(self.spectrum[k]) ** 2 + SPECTRUM_FLOOR) + 3) / 3
        return self.features


class CNNGRU(Wiring):
    """Once a frame, from the past 256 samples of x: the control filter's taps for the next frame.

    A model trained with ``head="waveform"`` gives the next frame of the control signal itself.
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

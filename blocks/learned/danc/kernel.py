"""DANC as it runs, without torch."""

from __future__ import annotations

import numpy as np
import scipy

from ....runtime import Array, Scope, Signal, Wiring
from ...signal.frames import FrameBuffer, FramePlayer
from ...signal.vectors import Stack
from ..layers import LSTM, Conv, Dense, UnitLevel, recurrent_weights, weights_of
from ..model import TrainedModel

DEPTH = 5
GROUPS = 2
LEVEL_HOPS = 8


def bin_counts(hop: int) -> list[int]:
    """The frequency axis before each encoder layer, and after the last."""
    return [hop // 2**layer + 1 for layer in range(DEPTH + 1)]


def transforms(hop: int) -> tuple[Array, Array]:
    """Matrices from a frame of two hops to its real and imaginary spectrum, and from such a spectrum to a frame."""
    spectrum, window = np.fft.rfft(np.eye(2 * hop), axis=0, norm="ortho"), scipy.signal.get_window("hann", 2 * hop)
    analysis = np.concatenate([spectrum.real, spectrum.imag])
    # No analysis window: the newest samples, which a taper would remove, are those that predict the most.
    return analysis, window[:, None] * np.linalg.pinv(analysis)


class DANC(Wiring):
    """Deep ANC: five convolutions, two grouped LSTM layers and five deconvolutions with skip connections:

    frame of y = level Hann IFFT(network(FFT(frame of x / level))), where level is the RMS of the past 80 ms.

    Every 10 ms it hears the past 20 ms and gives the next, so it is causal: it is trained to predict that far ahead.
    The frames of y overlap and add.

    trained: A model from ``train("danc", ...)``.

        g.y = b.DANC(trained["danc"])(g.x)

    Source: Zhang and Wang, "Deep ANC: A deep learning approach to active noise control".
    """

    trained: TrainedModel

    def wire(self, g: Scope, x: Signal) -> Signal:
        arrays, hop = self.trained.arrays, self.trained.settings["hop"]
        analysis, synthesis = transforms(hop)
        g.frame, g.level = UnitLevel()(FrameBuffer(LEVEL_HOPS * hop, hop)(x))
        layers = [Dense(analysis)(g.frame[-2 * hop :])]
        for layer in range(DEPTH):
            layers.append(Conv(*weights_of(arrays, f"encoders.{layer}"), 2, "elu")(layers[-1]))
        value, order = layers[-1].ravel(), np.arange(GROUPS * arrays["memories.0.weight_hh_l0"].shape[1])
        for layer, groups in enumerate((order.reshape(GROUPS, -1), order.reshape(-1, GROUPS).T)):
            cells = (LSTM(*recurrent_weights(arrays, f"memories.{GROUPS * layer + k}")) for k in range(GROUPS))
            value = Stack()(*(cell(value[group]) for cell, group in zip(cells, groups, strict=True)))
        for layer in reversed(range(DEPTH)):
            decoder = Conv(
                *weights_of(arrays, f"decoders.{layer}"), 2, "elu" if layer else "identity", bin_counts(hop)[layer]
            )
            value = decoder(Stack()(value, layers[layer + 1]))
        g.spectrum = value
        return FramePlayer()(g.level * Dense(synthesis)(g.spectrum))

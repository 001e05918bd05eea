"""The CNN-GRU in torch, and its training. Importing it needs torch."""

from __future__ import annotations

import numpy as np
import scipy

from ....runtime import Array, require
from ...plants.plant import Plant
from ..clips import Clips
from ..differentiable import convolve
from ..model import FELL_BACK, WORTHWHILE_DB, TrainedModel
from ..torch_loop import AtAnyLevel, fit, past_frames, torch, unit_level, weights_in
from .kernel import ATTENTION_FRAMES, FRAME, HEADS, LOG_SPREAD, SPECTRUM_FLOOR, STRIDE, WINDOW_ENERGY

KERNEL = 7  # the published 3, with a stride of 4, would skip every fourth input
SHAPED_TAPS = 512
CORRECTION_GAIN = 0.01  # of the size that a control filter would have
WHITENING_FLOOR = 0.01  # of the mean power
SEGMENT_FRAMES, WARM_UP_FRAMES = 12, 3


class Network(torch.nn.Module):
    """The output is ``start + basis @ head``: for taps, a Wiener filter plus a whitened correction."""

    start: torch.Tensor
    basis: torch.Tensor

    def __init__(self, start: Array, basis: Array, waveform: bool) -> None:
        super().__init__()
        nn, self.waveform = torch.nn, waveform
        self.conv1 = nn.Conv1d(1, 4, KERNEL, STRIDE, KERNEL // 2)
        self.conv2 = nn.Conv1d(4, 16, KERNEL, STRIDE, KERNEL // 2)
        self.gru = nn.GRU(FRAME, FRAME, 2, batch_first=True)
        self.conv3 = nn.ConvTranspose1d(16, 4, KERNEL, STRIDE, KERNEL // 2, STRIDE - 1)
        self.full, self.qkv, self.merge = nn.Linear(FRAME, FRAME), nn.Linear(FRAME, 3 * FRAME), nn.Linear(FRAME, FRAME)
        self.head = nn.Linear(FRAME, basis.shape[1])
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("start", torch.tensor(start, dtype=torch.float32))
        self.register_buffer("basis", torch.tensor(basis, dtype=torch.float32))

    def per_frame(self, x: torch.Tensor) -> torch.Tensor:
        features, level = unit_level(past_frames(x, FRAME, FRAME))
        batch, frames = features.shape[:2]
        if not self.waveform:
            spectrum = torch.fft.rfft(features * torch.hann_window(FRAME, device=x.device), 2 * FRAME)[..., :FRAME]
            features = (torch.log(spectrum.abs().square() / WINDOW_ENERGY + SPECTRUM_FLOOR) + LOG_SPREAD) / LOG_SPREAD
        encoded = self.conv2(self.conv1(features.reshape(-1, 1, FRAME)).relu()).relu()
        remembered = self.gru(encoded.reshape(batch, frames, FRAME))[0]
        full = self.full(self.conv3(remembered.reshape(batch * frames, 16, -1)).reshape(batch, frames, FRAME))
        query, key, value = self.qkv(full).reshape(batch, frames, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        visible = torch.ones(frames, frames, dtype=torch.bool, device=x.device).tril().triu(1 - ATTENTION_FRAMES)
        attended = torch.nn.functional.scaled_dot_product_attention(query, key, value, visible)
        result = self.start + self.head(full + self.merge(attended.transpose(1, 2).flatten(2))) @ self.basis.T
        return level * result if self.waveform else result

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result = self.per_frame(x)
        if not self.waveform:
            reach = len(self.start) - 1
            frames_with_past = torch.nn.functional.pad(x, (reach, 0)).unfold(1, reach + FRAME, FRAME)
            result = convolve(frames_with_past, result)[..., reach:]
        return result.flatten(1)

    def export(self) -> dict[str, Array]:
        arrays, basis = weights_in(self), self.basis.numpy()
        return arrays | {
            "head.weight": basis @ arrays["head.weight"],
            "head.bias": basis @ arrays["head.bias"] + self.start.numpy(),
        }


def train_cnn_gru(
    clips: Clips,
    plant: Plant,
    taps: int,
    seed: int = 0,
    *,
    steps: int = 1000,
    head: str = "taps",
    device: str | None = None,
) -> TrainedModel:
    """``head="waveform"`` reads the published network literally, and predicts the next frame of the drive."""
    require(head in ("taps", "waveform"), f"the head is 'taps' or 'waveform', not {head!r}.")
    start, noise = clips.pooled_filter(plant, taps)
    if head == "waveform":
        start, basis = np.zeros(FRAME), np.eye(FRAME) * np.linalg.norm(start)
    else:
        heard = noise.spectrum * np.abs(np.fft.rfft(plant.model, 2 * len(noise.spectrum) - 2)) ** 2
        lags = np.fft.irfft(heard)[: min(taps, SHAPED_TAPS)]
        values, vectors = np.linalg.eigh(scipy.linalg.toeplitz(lags / lags[0]))
        whitening = CORRECTION_GAIN * clips.gain(plant) * (vectors * (values + WHITENING_FLOOR) ** -0.5) @ vectors.T
        basis = np.pad(whitening, [(0, taps - len(lags)), (0, 0)])
    fitted = fit(
        lambda: AtAnyLevel(Network(start, basis, head == "waveform")),
        clips,
        plant,
        length=SEGMENT_FRAMES * FRAME,
        skip=WARM_UP_FRAMES * FRAME,
        steps=steps,
        seed=seed,
        device=device,
    )
    settings = {"head": head, FELL_BACK: head == "taps" and fitted.gain_db < WORTHWHILE_DB}
    return TrainedModel("cnn-gru", plant, taps, fitted.module.network.export(), settings, [fitted.note])

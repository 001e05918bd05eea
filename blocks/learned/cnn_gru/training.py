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
from .kernel import ATTENTION_FRAMES, FRAME, HEADS, SPECTRUM_FLOOR, STRIDE, WINDOW_ENERGY

KERNEL = 7  # the paper's 3, with a stride of 4, would skip every fourth input
SHAPED_TAPS = 512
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
            features = (torch.log(spectrum.abs().square() / WINDOW_ENERGY + SPECTRUM_FLOOR) + 3) / 3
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
            result = convolve(torch.nn.functional.pad(x, (reach, 0)).unfold(1, reach + FRAME, FRAME), result)[
                ..., reach:
            ]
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
    """``head="waveform"`` is the paper's literal reading, which predicts the next frame of the control signal."""
    require(head in ("taps", "waveform"), f"the head is 'taps' or 'waveform', not {head!r}.")
    start, noise = clips.pooled_filter(plant, taps)
    spectrum = noise.spectrum
    if head == "waveform":
        start, basis = np.zeros(FRAME), np.eye(FRAME) * np.linalg.norm(start)
    else:
        lags = np.fft.irfft(spectrum * np.abs(np.fft.rfft(plant.model, 2 * len(spectrum) - 2)) ** 2)[
            : min(taps, SHAPED_TAPS)
        ]
        values, vectors = np.linalg.eigh(scipy.linalg.toeplitz(lags / lags[0]))
        scale = 0.01 * clips.gain(plant)
        basis = np.pad(scale * (vectors * (values + 0.01) ** -0.5) @ vectors.T, [(0, taps - len(lags)), (0, 0)])
    frames = {"length": SEGMENT_FRAMES * FRAME, "skip": WARM_UP_FRAMES * FRAME}
    fitted = fit(
        lambda: AtAnyLevel(Network(start, basis, head == "waveform")),
        clips,
        plant,
        **frames,
        steps=steps,
        seed=seed,
        device=device,
    )
    network = fitted.module.network
    assert isinstance(network, Network)
    settings = {"head": head, FELL_BACK: head == "taps" and fitted.gain_db < WORTHWHILE_DB}
    return TrainedModel("cnn-gru", plant, taps, network.export(), settings, [fitted.note])

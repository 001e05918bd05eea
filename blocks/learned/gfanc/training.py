"""GFANC's CNN in torch, and its training. Importing it needs torch."""

from __future__ import annotations

import math

import numpy as np

from ....runtime import Array, require
from ...plants.plant import Plant
from ..clips import Clips
from ..differentiable import convolve
from ..model import TrainedModel
from ..torch_loop import AtAnyLevel, fit, torch, unit_level, weights_in
from .kernel import STRIDES


class Network(torch.nn.Module):
    """Hears the first ``frame`` samples, and mixes the bands by their scores. No labels are needed."""

    bands: torch.Tensor

    def __init__(self, bands: Array, frame: int) -> None:
        super().__init__()
        self.frame = frame
        self.conv1 = torch.nn.Conv1d(1, 16, 33, STRIDES[0], 16)
        self.conv2 = torch.nn.Conv1d(16, 16, 9, STRIDES[1], 4)
        self.head = torch.nn.Linear(16, len(bands))
        torch.nn.init.constant_(self.head.bias, 2.0)  # so that every band starts on
        self.register_buffer("bands", torch.tensor(bands, dtype=torch.float32))

    def scores(self, frames: torch.Tensor) -> torch.Tensor:
        return self.head(self.conv2(self.conv1(unit_level(frames)[0][:, None]).relu()).relu().mean(-1)).sigmoid()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return convolve(x, self.scores(x[:, : self.frame]) @ self.bands)

    def export(self) -> dict[str, Array]:
        """With the mean over time folded into the last layer."""
        arrays, places = weights_in(self), math.ceil(math.ceil(self.frame / STRIDES[0]) / STRIDES[1])
        return arrays | {
            "head.weight": np.repeat(arrays["head.weight"], places, axis=1) / places,
            "bands": self.bands.numpy(),
        }


def train_gfanc(
    clips: Clips,
    plant: Plant,
    taps: int,
    seed: int = 0,
    *,
    steps: int = 300,
    bands: int = 15,
    device: str | None = None,
) -> TrainedModel:
    """The broadband filter is the Wiener filter for all the clips.

    Its ``bands`` equal slices in frequency add up to it.
    """
    require(1 <= bands <= taps // 2 + 1, "there must be at least one band, and no more than the filter has bins.")
    spectrum, frame = np.fft.rfft(clips.pooled_filter(plant, taps)[0]), round(plant.fs)
    members = np.arange(len(spectrum)) * bands // len(spectrum) == np.arange(bands)[:, None]
    slices = np.fft.irfft(spectrum * members, taps)
    fitted = fit(
        lambda: AtAnyLevel(Network(slices, frame)),
        clips,
        plant,
        length=3 * frame // 2,
        skip=frame,
        steps=steps,
        seed=seed,
        device=device,
        rate=1e-2,
    )
    settings = {"frame": frame}
    return TrainedModel("gfanc-kalman", plant, taps, fitted.module.network.export(), settings, [fitted.note])

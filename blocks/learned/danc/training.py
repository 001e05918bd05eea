"""DANC in torch, and its training. Importing it needs torch."""

from __future__ import annotations

import itertools

from ....runtime import Array, require
from ...plants.plant import Plant
from ..clips import Clips
from ..model import TrainedModel
from ..torch_loop import AtAnyLevel, fit, past_frames, torch, unit_level, weights_in
from .kernel import DEPTH, GROUPS, LEVEL_HOPS, bin_counts, transforms

HOP_SECONDS = 0.01
OUTPUT_GAIN = 0.3  # of the size that a control filter would have
SEGMENT_HOPS, WARM_UP_HOPS = 40, 10


class Network(torch.nn.Module):
    analysis: torch.Tensor
    synthesis: torch.Tensor

    def __init__(self, hop: int, width: int, gain: float) -> None:
        super().__init__()
        nn, self.hop, self.gain = torch.nn, hop, gain
        channels, bins = [2, width, 2 * width, 4 * width, 4 * width, 8 * width], bin_counts(hop)
        pairs, size = list(itertools.pairwise(channels)), channels[-1] * bins[-1] // GROUPS
        self.encoders = nn.ModuleList(nn.Conv1d(a, b, 3, 2, 1) for a, b in pairs)
        self.encoder_norms = nn.ModuleList(nn.BatchNorm1d(b) for _, b in pairs)
        self.memories = nn.ModuleList(nn.LSTM(size, size, batch_first=True) for _ in range(2 * GROUPS))
        self.decoders = nn.ModuleList(
            nn.ConvTranspose1d(2 * b, a, 3, 2, 1, 1 - bins[k] % 2) for k, (a, b) in enumerate(pairs)
        )
        self.decoder_norms = nn.ModuleList(nn.BatchNorm1d(a) for a, _ in pairs[1:])
        for name, matrix in zip(("analysis", "synthesis"), transforms(hop), strict=True):
            self.register_buffer(name, torch.tensor(matrix, dtype=torch.float32))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        elu, hop = torch.nn.functional.elu, self.hop
        frames, level = unit_level(past_frames(x, LEVEL_HOPS * hop, hop))
        layers = [(frames[..., -2 * hop :] @ self.analysis.T).reshape(-1, 2, hop + 1)]
        for encoder, norm in zip(self.encoders, self.encoder_norms, strict=True):
            layers.append(elu(norm(encoder(layers[-1]))))
        value = layers[-1].reshape(*frames.shape[:2], -1)
        value = torch.cat([self.memories[k](part)[0] for k, part in enumerate(value.chunk(GROUPS, -1))], -1)
        value = torch.cat([self.memories[GROUPS + k](value[..., k::GROUPS])[0] for k in range(GROUPS)], -1)
        value = value.reshape(layers[-1].shape)
        for layer in reversed(range(DEPTH)):
            value = self.decoders[layer](torch.cat([value, layers[layer + 1]], 1))
            value = elu(self.decoder_norms[layer - 1](value)) if layer else self.gain * value
        played = level * (value.reshape(*frames.shape[:2], -1) @ self.synthesis.T)
        return (played[..., :hop] + torch.nn.functional.pad(played[:, :-1, hop:], (0, 0, 1, 0))).flatten(1)

    def export(self) -> dict[str, Array]:
        """With each batch norm folded into its convolution."""
        arrays = {name: array for name, array in weights_in(self).items() if "norms" not in name}
        pairs = [(f"encoders.{k}", norm) for k, norm in enumerate(self.encoder_norms)]
        for name, norm in pairs + [(f"decoders.{k}", norm) for k, norm in enumerate(self.decoder_norms, 1)]:
            fused = torch.nn.utils.fuse_conv_bn_eval(self.get_submodule(name), norm, transpose="decoders" in name)  # type: ignore[type-var, arg-type]
            arrays |= {f"{name}.{part}": array for part, array in weights_in(fused).items()}
        return arrays | {f"decoders.0.{part}": self.gain * arrays[f"decoders.0.{part}"] for part in ("weight", "bias")}


def train_danc(
    clips: Clips,
    plant: Plant,
    taps: int,
    seed: int = 0,
    *,
    steps: int = 1200,
    width: int = 8,
    device: str | None = None,
) -> TrainedModel:
    """``width`` is the first layer's channel count; the later ones have 2, 4, 4 and 8 times as many. It has no taps."""
    require(1 <= width <= 256, "the width is from 1 to 256.")
    hop = max(round(HOP_SECONDS * plant.fs), 4)
    gain = OUTPUT_GAIN * clips.gain(plant)
    fitted = fit(
        lambda: AtAnyLevel(Network(hop, width, gain)),
        clips,
        plant,
        length=SEGMENT_HOPS * hop,
        skip=WARM_UP_HOPS * hop,
        steps=steps,
        seed=seed,
        device=device,
        rate=5e-3,
    )
    settings = {"hop": hop, "width": width}
    return TrainedModel("danc", plant, taps, fitted.module.network.export(), settings, [fitted.note])

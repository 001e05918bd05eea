"""The training loop that all networks share. Importing it needs torch."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable

import numpy as np

from ...runtime import AntiphaseError, Array, require
from ...runtime.progress import progress_bar
from ..design.responses import power_of_two
from ..plants.plant import Plant
from .clips import Clip, Clips

try:
    import torch
except ImportError:
    raise AntiphaseError("training a network needs torch. Install it with: pip install torch") from None

CHECKS = 10
EFFORT = 1e-3  # the price of drive, against the error. Without it, a network drives hard where the loudspeaker is deaf
VALIDATION_SEGMENTS = 48


def convolve(signal: torch.Tensor, taps: torch.Tensor) -> torch.Tensor:
    """Causal filtering along the last axis."""
    length = signal.shape[-1]
    size = power_of_two(length + min(taps.shape[-1], length) - 1)
    return torch.fft.irfft(torch.fft.rfft(signal, size) * torch.fft.rfft(taps[..., :length], size), size)[..., :length]


def past_frames(x: torch.Tensor, length: int, hop: int) -> torch.Tensor:
    """What a FrameBuffer gives at samples 0, hop, 2 hop, ...: (batch, frame, sample)."""
    return torch.nn.functional.pad(x, (length, 0))[:, :-1].unfold(1, length, hop)


def unit_level(frames: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    level = frames.square().mean(-1, keepdim=True).sqrt()
    return frames / (level + 1e-20), level


def fit(
    make: Callable[[], torch.nn.Module],
    clips: Clips,
    plant: Plant,
    *,
    length: int,
    skip: int,
    steps: int,
    seed: int,
    device: str | None,
    rate: float = 1e-3,
    batch: int = 16,
) -> tuple[torch.nn.Module, str]:
    """Train a module that maps x to y, both (batch, ``length``), through the loudspeaker and the secondary path's
    model.

    The loss is the mean over segments of 10 log10(Σe²/Σd²), leaving out the first ``skip`` samples. The weights that
    were best on validation sound are kept. Returns the module, and a line on how it did.
    """
    require(steps >= 1, "training needs at least one step.")
    where = _device(device)
    random, path = np.random.default_rng(seed), torch.tensor(plant.model, dtype=torch.float32, device=where)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        module = make().to(where)

    def loss_db(segments: list[Clip]) -> torch.Tensor:
        sides = np.array([segment.x for segment in segments]), np.array([s.disturbance(plant) for s in segments])
        scale = sides[0].std(axis=1, keepdims=True) + 1e-300 if plant.is_linear else 1.0  # well inside float32
        x, d = (torch.tensor(side / scale, dtype=torch.float32, device=where) for side in sides)
        y = module(x).clamp(-plant.drive_limit, plant.drive_limit)
        if plant.speaker_eta2 < math.inf:
            y = math.sqrt(plant.speaker_eta2 * math.pi / 2) * torch.erf(y / math.sqrt(2 * plant.speaker_eta2))
        before, after = (signal[:, skip:].square().sum(1) + 1e-20 for signal in (d, d - convolve(y, path)))
        effort = EFFORT * path.square().sum() * y[:, skip:].square().sum(1)
        return 10 * torch.log10((after + effort * module.training) / before + 1e-7).mean()

    held_out = clips.validation_batch(VALIDATION_SEGMENTS, length)

    def validate() -> tuple[float, dict[str, torch.Tensor]]:
        module.eval()
        with torch.no_grad():
            score = loss_db(held_out).item()
        module.train()
        return score, copy.deepcopy(module.state_dict())

    optimiser = torch.optim.Adam(module.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=max(steps, 10))
    first = best = validate()
    with progress_bar("Training", steps) as report:
        for step in range(1, steps + 1):
            optimiser.zero_grad()
            loss_db(clips.batch(random, batch, length)).backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            if step == steps or step % math.ceil(steps / CHECKS) == 0:
                best = min(best, validate(), key=lambda result: result[0])
            report(step)
    module.load_state_dict(best[1])
    size = sum(parameter.numel() for parameter in module.parameters())
    return (
        module.cpu().eval(),
        f"{size:,} weights, {steps} steps: {first[0]:.1f} dB before and {best[0]:.1f} dB after, on validation sound.",
    )


def weights_in(module: torch.nn.Module) -> dict[str, Array]:
    return {name: parameter.detach().numpy() for name, parameter in module.named_parameters()}


def _device(name: str | None) -> torch.device:
    try:
        return torch.zeros(1, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError):
        raise AntiphaseError(f"torch cannot use the device {name!r} here. Try 'cpu'.") from None

"""The training loop that all networks share. Importing it needs torch."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime import AntiphaseError, Array, require
from ...runtime.progress import progress_bar
from ..plants.plant import Plant
from .clips import Clip, Clips
from .differentiable import DifferentiablePlant, torch

CHECKS = 10
EFFORT = 1e-3  # the price of drive, against the error. Without it, a network drives hard where the loudspeaker is deaf
VALIDATION_SEGMENTS = 48


class Fitted(NamedTuple):
    """``gain_db`` is what training gained on validation sound, and ``note`` says so in words."""

    module: Any
    gain_db: float
    note: str


class AtAnyLevel(torch.nn.Module):
    """Makes a network of one channel, whose output is in proportion to its input, fit for ``fit``."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        unit, level = unit_level(x[:, 0])  # well inside float32
        return (level * self.network(unit))[:, None]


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
) -> Fitted:
    """Train a module that maps x to y, both (batch, channel, ``length``), through the plant as it was measured.

    The loss is the mean over segments of 10 log10(Σe²/Σd²), leaving out the first ``skip`` samples. The weights that
    were best on validation sound are kept.
    """
    require(steps >= 1, "training needs at least one step.")
    where = _device(device)
    random, price = np.random.default_rng(seed), EFFORT * np.square(plant.model).sum() / plant.channels[1]
    listening = DifferentiablePlant(plant.but(primary=None, primary_limit=math.inf, feedback=None))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        module = make().to(where)

    def loss_db(segments: list[Clip]) -> torch.Tensor:
        sides = np.array([s.x.T for s in segments]), np.array([s.disturbance(plant).T for s in segments])
        x, d = (torch.tensor(s.reshape(len(s), -1, length), dtype=torch.float32, device=where) for s in sides)
        y = module(x)
        e, played = listening(x, y, d).e, y.clamp(-plant.drive_limit, plant.drive_limit)
        before, after, drive = (signal[..., skip:].double().square().sum((1, 2)) + 1e-60 for signal in (d, e, played))
        return 10 * torch.log10((after + price * drive * module.training) / before + 1e-7).mean()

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
    return Fitted(
        module.cpu().eval(),
        first[0] - best[0],
        f"{size:,} weights, {steps} steps: {first[0]:.1f} dB before and {best[0]:.1f} dB after, on validation sound.",
    )


def weights_in(module: torch.nn.Module) -> dict[str, Array]:
    return {name: parameter.detach().numpy() for name, parameter in module.named_parameters()}


def _device(name: str | None) -> torch.device:
    try:
        return torch.zeros(1, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError):
        raise AntiphaseError(f"torch cannot use the device {name!r} here. Try 'cpu'.") from None
